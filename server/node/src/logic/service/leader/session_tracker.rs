//! The leader's record of when each session was last active.

use std::time::Duration;

use consort_tree::Tree;
use foldhash::HashMap;

use crate::logic::service::TICK;
use crate::logic::service::lease::EXPIRY_SLACK;
use crate::logic::transaction::Header;

/// A longer wait between checks means that this process was paused, or was not reading renewals.
const MAX_CHECK_GAP: Duration = TICK.saturating_mul(5);

enum Liveness {
    LastActive(Duration),
    /// Its expiry has been submitted, and neither a renewal nor another check changes that.
    Expiring,
}

pub(in crate::logic::service) struct SessionTracker {
    epoch: u32,
    /// A session that is missing gets a full timeout from the next check.
    sessions: HashMap<i64, Liveness>,
    last_check: Duration,
}

impl SessionTracker {
    pub fn new(epoch: u32, now: Duration) -> Self {
        Self { epoch, sessions: HashMap::default(), last_check: now }
    }

    /// Restarts the timeouts of `sessions`.
    pub fn touch(&mut self, sessions: &[i64], now: Duration) {
        for session in sessions {
            if let Some(Liveness::LastActive(last_active)) = self.sessions.get_mut(session) {
                *last_active = now;
            }
        }
    }

    /// The session has ended, or has moved to a new connection and starts its timeout afresh.
    pub fn forget(&mut self, session: i64) {
        self.sessions.remove(&session);
    }

    /// Submits the expiry of each session that has been silent for too long.
    pub fn expire_overdue(&mut self, tree: &Tree, now: Duration, mut submit: impl FnMut(&Header)) {
        let gap = now.saturating_sub(self.last_check);
        self.last_check = now;
        // A leader that was paused could not see renewals. If that time counted, it would expire
        // healthy sessions as soon as it resumed.
        let paused_for = if gap > MAX_CHECK_GAP { gap } else { Duration::ZERO };
        for session in tree.sessions() {
            let liveness = self.sessions.entry(session.id).or_insert(Liveness::LastActive(now));
            let Liveness::LastActive(last_active) = liveness else { continue };
            *last_active = now.min(*last_active + paused_for);
            let timeout = Duration::from_millis(session.timeout_ms as u64);
            if now > *last_active + timeout + EXPIRY_SLACK {
                *liveness = Liveness::Expiring;
                tracing::info!("session {:#x} has expired", session.id);
                submit(&Header::Expire {
                    session: session.id,
                    attachment: session.attachment,
                    epoch: self.epoch,
                });
            }
        }
    }
}
