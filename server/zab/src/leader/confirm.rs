//! Confirms to members that this leader still had a quorum after they asked. Their leases rest on
//! this: without it, a deposed leader and its remaining followers would go on serving clients.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;

use super::Leader;
use super::progress::Progress;
use crate::local_member::LocalMember;
use crate::{Event, LeaderMessage, MemberId};

/// Invariant: a request is confirmed only by a round of probes that was sent after it came. An
/// earlier round would show only that this member used to lead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Confirmations {
    /// The latest round of probes, and when it was sent.
    round: u64,
    probed_at: Duration,
    waiting: VecDeque<Request>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Request {
    from: MemberId,
    id: u64,
    /// The first round that is sent after the request came.
    round: u64,
}

impl Confirmations {
    pub fn remove_requests_of(&mut self, member: MemberId) {
        self.waiting.retain(|request| request.from != member);
    }
}

impl Leader {
    /// Takes a member's [`Input::Confirm`](crate::Input::Confirm), which may be the leader's own.
    pub fn confirm(&mut self, local: &mut LocalMember, from: MemberId, id: u64, note: Bytes) {
        local.emit(Event::ConfirmRequested(note));
        let round = self.confirmations.round + 1;
        self.confirmations.waiting.push_back(Request { from, id, round });
    }

    pub(super) fn poll_confirmations(&mut self, local: &mut LocalMember) {
        if self.confirmations.waiting.is_empty() {
            return;
        }
        // The leader counts as having answered every round.
        let answered = self.quorum_value(local, u64::MAX, Progress::answered_probe);
        let Confirmations { round, probed_at, waiting } = &mut self.confirmations;
        while let Some(request) = waiting.pop_front_if(|request| request.round <= answered) {
            let id = request.id;
            let checkpoint = local.apply_queue().applied();
            match self.followers.get(&request.from) {
                Some(progress) => progress.send(local, LeaderMessage::Confirmed { id, checkpoint }),
                // A follower's requests leave with it, so this one is the leader's own.
                None => local.emit(Event::Confirmed { id, checkpoint }),
            }
        }

        // One round at a time serves every request. But if the voters that were sent the last one
        // have left, it will never be answered.
        let last_round_is_answered = *round <= answered;
        let last_round_is_overdue = local.uptime() >= *probed_at + local.settings().heartbeat;
        if !waiting.is_empty() && (last_round_is_answered || last_round_is_overdue) {
            *round += 1;
            *probed_at = local.uptime();
            for (&id, progress) in &self.followers {
                if self.membership.has_vote(id, progress.incarnation()) {
                    progress.send(local, LeaderMessage::Probe(*round));
                }
            }
        }
    }
}
