//! Stepping down on purpose: the leader stops proposing, lets its successor catch up, and calls
//! an election that the successor wins at once. With itself as successor, it gets a new epoch.

use std::time::Duration;

use super::Leader;
use crate::local::Local;
use crate::{LeaderMessage, MemberId, Priority, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HandOver {
    to: MemberId,
    /// When to step down even if the successor is behind.
    deadline: Duration,
}

impl Leader {
    /// Begins handing over to `to`, or else to the voter that is furthest along.
    pub fn hand_over(&mut self, local: &Local, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        let able = self.followers.iter().filter(|&(&id, progress)| {
            to.is_none_or(|wanted| wanted == id)
                && progress.is_synced()
                && self.membership.keeps_vote(id, progress.incarnation)
                && local
                    .peers
                    .notification(id)
                    .is_some_and(|notification| notification.priority >= Priority::Normal)
        });
        let (&successor, _) = able
            .max_by_key(|(_, progress)| progress.acked)
            .ok_or(to.map_or(Refusal::NoSuccessor, Refusal::NotCaughtUp))?;
        self.begin_hand_over(local, successor);
        Ok(successor)
    }

    pub(super) fn renew_epoch(&mut self, local: &Local) {
        self.begin_hand_over(local, local.settings.id);
    }

    fn begin_hand_over(&mut self, local: &Local, to: MemberId) {
        let deadline = local.now.uptime + local.settings.silence / 2;
        self.hand_over = Some(HandOver { to, deadline });
    }

    pub(super) fn plan_hand_over(&mut self, local: &Local) {
        let leaving =
            local.priority() == Priority::Leaving && local.now.uptime >= local.stuck_leading_until;
        if self.hand_over.is_some() || leaving && self.hand_over(local, None).is_ok() {
            return;
        }
        // A peer that accepted a failed candidate's epoch may follow only a yet higher one.
        let outbid = local.peers.notifications().any(|(_, notification)| {
            notification.accepted_epoch > self.epoch
                && notification.priority != Priority::Ineligible
                && !local.is_foreign(notification)
        });
        if outbid || local.log.last().counter() >= local.settings.counter_limit {
            self.renew_epoch(local);
        }
    }

    pub(super) fn finish_hand_over(&mut self, local: &mut Local) -> Result<(), &'static str> {
        let Some(HandOver { to, deadline }) = self.hand_over else { return Ok(()) };
        let (successor, last) = (self.followers.get(&to), local.log.last());
        let drained = local.commit == last && successor.is_none_or(|p| p.acked == last);
        if !drained && local.now.uptime < deadline {
            return Ok(());
        }
        if to == local.settings.id {
            local.chosen = true;
            return Err("it needs a new epoch");
        }
        if let Some(progress) = successor {
            progress.body(local, LeaderMessage::TakeOver);
        }
        if local.priority() == Priority::Leaving {
            local.stuck_leading_until = local.now.uptime + local.settings.silence;
        }
        Err("it has handed over")
    }
}
