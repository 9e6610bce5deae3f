//! Stepping down on purpose: the leader stops proposing, lets its successor catch up, and calls
//! an election that the successor wins at once. With itself as successor, it gets a new epoch.

use std::time::Duration;

use super::progress::Progress;
use super::{Leader, StepDownReason};
use crate::local_member::LocalMember;
use crate::{LeaderMessage, MemberId, Priority, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HandOver {
    to: MemberId,
    /// When to step down even if the successor is behind. Writes wait until then, so a successor
    /// that has hung must not hold them up for longer.
    deadline: Duration,
}

impl Leader {
    /// Begins handing over to `to`, or else to the voter that is furthest along.
    pub fn hand_over(
        &mut self,
        local: &LocalMember,
        to: Option<MemberId>,
    ) -> Result<MemberId, Refusal> {
        let furthest_along = self
            .followers
            .iter()
            .filter(|&(&id, _)| to.is_none_or(|wanted| wanted == id))
            .filter(|&(&id, progress)| self.can_take_over(local, id, progress))
            .max_by_key(|(_, progress)| progress.acked());
        let Some((&successor, _)) = furthest_along else {
            return Err(to.map_or(Refusal::NoSuccessor, Refusal::NotCaughtUp));
        };
        self.begin_hand_over(local, successor);
        Ok(successor)
    }

    fn can_take_over(&self, local: &LocalMember, id: MemberId, progress: &Progress) -> bool {
        let is_willing =
            local.peers().notification(id).is_some_and(|peer| peer.priority >= Priority::Normal);
        let stays_a_voter = self.membership.keeps_vote(id, progress.incarnation());
        progress.is_synced() && stays_a_voter && is_willing
    }

    /// Only an election can give a new epoch, so the leader hands over to itself.
    pub(super) fn move_to_new_epoch(&mut self, local: &LocalMember) {
        self.begin_hand_over(local, local.id());
    }

    fn begin_hand_over(&mut self, local: &LocalMember, to: MemberId) {
        // A caller that asks again and again must not make writes wait for longer each time.
        let deadline = match &self.hand_over {
            Some(under_way) => under_way.deadline,
            None => local.uptime() + local.settings().peer_timeout / 2,
        };
        self.hand_over = Some(HandOver { to, deadline });
    }

    /// Begins a hand-over if this member is leaving, or if it needs a new epoch.
    pub(super) fn begin_hand_over_if_due(&mut self, local: &LocalMember) {
        if self.hand_over.is_some() {
            return;
        }
        let wants_to_leave = local.priority() == Priority::Leaving
            && local.preference().may_hand_over(local.uptime());
        if wants_to_leave && self.hand_over(local, None).is_ok() {
            return;
        }
        // A peer that accepted a failed candidate's higher epoch may follow only a yet higher one.
        // It would be left out for as long as this epoch lasts.
        let a_peer_is_locked_out = local.peers().notifications().any(|(_, peer)| {
            peer.accepted_epoch > self.epoch && peer.is_eligible() && !local.is_foreign(peer)
        });
        let counter_is_running_out = local.log().last().counter() >= local.settings().counter_limit;
        if a_peer_is_locked_out || counter_is_running_out {
            self.move_to_new_epoch(local);
        }
    }

    /// Steps down once the successor holds the whole log, or the deadline has passed.
    pub(super) fn finish_hand_over(
        &mut self,
        local: &mut LocalMember,
    ) -> Result<(), StepDownReason> {
        let Some(HandOver { to, deadline }) = self.hand_over else { return Ok(()) };
        let successor = self.followers.get(&to);
        let last = local.log().last();
        // Being picked only breaks ties, so a successor with a shorter log would lose the election.
        // There is nobody to wait for if the successor is this member, or has gone.
        let successor_has_everything = successor.is_none_or(|progress| progress.acked() == last);
        let is_drained = local.log().committed() == last && successor_has_everything;
        if !is_drained && local.uptime() < deadline {
            return Ok(());
        }
        if to == local.id() {
            local.preference_mut().become_successor();
            return Err("it needs a new epoch");
        }
        if let Some(progress) = successor {
            progress.send(local, LeaderMessage::TakeOver);
        }
        if local.priority() == Priority::Leaving {
            let until = local.uptime() + local.settings().peer_timeout;
            local.preference_mut().delay_next_hand_over_until(until);
        }
        Err("it has handed over")
    }
}
