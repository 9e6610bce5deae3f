//! Confirms to members that this leader still had a quorum after they asked.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::Leader;
use crate::local::Local;
use crate::{Event, LeaderMessage, MemberId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Confirmations {
    /// The latest probe, and when it was sent.
    round: u64,
    probed_at: Duration,
    waiting: VecDeque<Request>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Request {
    from: MemberId,
    id: u64,
    /// The first probe that was sent after the request came.
    round: u64,
}

impl Confirmations {
    pub fn forget(&mut self, member: MemberId) {
        self.waiting.retain(|request| request.from != member);
    }
}

impl Leader {
    pub fn confirm(&mut self, local: &mut Local, from: MemberId, id: u64, note: Bytes) {
        local.emit(Event::Noted(note));
        let round = self.confirmations.round + 1;
        self.confirmations.waiting.push_back(Request { from, id, round });
    }

    pub(super) fn poll_confirmations(&mut self, local: &mut Local) {
        let Some(newest) = self.confirmations.waiting.back().map(|request| request.round) else {
            return;
        };
        let answered = self.quorum_value(local, u64::MAX, |progress| progress.probed);
        let Confirmations { round, probed_at, waiting } = &mut self.confirmations;
        while let Some(Request { from, id, .. }) = waiting.pop_front_if(|r| r.round <= answered) {
            let checkpoint = local.applied;
            match self.followers.get(&from) {
                Some(progress) => progress.body(local, LeaderMessage::Confirmed { id, checkpoint }),
                None => local.emit(Event::Confirmed { id, checkpoint }),
            }
        }
        // One probe at a time serves every request, unless the voters that got it have left.
        let overdue = local.now.uptime >= *probed_at + local.settings.heartbeat;
        if newest > answered && (*round <= answered || overdue) {
            (*round, *probed_at) = (*round + 1, local.now.uptime);
            for (&id, progress) in &self.followers {
                if self.membership.has_vote(id, progress.incarnation) {
                    progress.body(local, LeaderMessage::Probe(*round));
                }
            }
        }
    }
}
