//! The leader's clock work: expiring sessions, and reaping container and TTL nodes.

mod reaper;

use std::time::Duration;

use consort_tree::Tree;
use consort_zab::Now;
use foldhash::HashMap;
use parking_lot::Mutex;

use self::reaper::Reaper;
use super::lease::SLACK;
use super::uplink::Uplink;
use super::{Service, State, TICK};
use crate::logic::transaction::Header;

/// A longer wait between sweeps means that this process was not running, or not listening.
const LONGEST_GAP: Duration = TICK.saturating_mul(5);

pub(super) struct Expiry {
    epoch: u32,
    /// When each session last showed life; `None` once its end has been proposed. A session that
    /// is missing gets a full timeout from the next sweep.
    alive: HashMap<i64, Option<Duration>>,
    swept: Duration,
    reaper: Reaper,
}

impl Expiry {
    pub fn new(epoch: u32, now: Duration) -> Self {
        Self { epoch, alive: HashMap::default(), swept: now, reaper: Reaper::default() }
    }

    pub fn renew(&mut self, sessions: impl Iterator<Item = i64>, now: Duration) {
        for session in sessions {
            if let Some(Some(alive)) = self.alive.get_mut(&session) {
                *alive = now;
            }
        }
    }

    /// The session has ended, or has been attached anew.
    pub fn forget(&mut self, session: i64) {
        self.alive.remove(&session);
    }

    pub fn reaped(&mut self) {
        self.reaper.reaped();
    }

    pub fn sweep(&mut self, tree: &Tree, Now { uptime: now, .. }: Now, uplink: &Mutex<Uplink>) {
        let gap = now.saturating_sub(std::mem::replace(&mut self.swept, now));
        let excused = if gap > LONGEST_GAP { gap } else { Duration::ZERO };
        for session in tree.sessions() {
            let slot = self.alive.entry(session.id).or_insert(Some(now));
            let Some(alive) = slot else { continue };
            *alive = now.min(*alive + excused);
            if now > *alive + Duration::from_millis(session.timeout_ms as u64) + SLACK {
                *slot = None;
                tracing::info!("session {:#x} has expired", session.id);
                let (attachment, epoch) = (session.attachment, self.epoch);
                uplink
                    .lock()
                    .submit(&Header::Expire { session: session.id, attachment, epoch }, []);
            }
        }
    }
}

impl Service {
    /// How often [`Self::reap`] must be called. TTL nodes go within this time of expiring.
    pub fn reap_period(check_interval: Duration) -> Duration {
        check_interval.min(TICK)
    }

    /// On the leader, deletes expired TTL nodes, and containers that have been empty for
    /// `check_interval`.
    pub fn reap(&self, check_interval: Duration) {
        let State { replica, expiry, .. } = &mut *self.state.write();
        if let Some(Expiry { reaper, .. }) = expiry {
            let propose = |header: &Header| self.uplink.lock().submit(header, []);
            reaper.sweep(replica, self.now(), check_interval, propose);
        }
    }
}
