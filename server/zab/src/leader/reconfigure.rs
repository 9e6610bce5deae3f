//! Membership changes, by joint consensus.
//!
//! A change of voters takes two entries. From the first, every decision needs a quorum of both the
//! old voters and the new. Once that is committed, the second settles on the new ones. Only a
//! leader that stays a voter writes the second; any other hands over.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Leader;
use super::progress::Progress;
use crate::local_member::LocalMember;
use crate::{Body, Change, Incarnation, Member, MemberId, Membership, Phase, Refusal, Role, Zxid};

impl Leader {
    /// Proposes a change, and returns the version that it will have.
    ///
    /// A change that alters nothing still gets a new version. The operator relies on that to shut
    /// out changes that were planned on the old one.
    pub fn reconfigure(
        &mut self,
        local: &mut LocalMember,
        change: Change,
    ) -> Result<Zxid, Refusal> {
        let current = &self.membership;
        // With two changes under way, the first and last voters could form quorums that share
        // nobody. And during a hand-over the log must not grow, or the successor could never catch
        // up.
        if !self.is_membership_settled(local) || self.hand_over.is_some() {
            return Err(Refusal::InProgress);
        }
        // The caller worked out its change from members that someone else has changed since.
        if change.expected_version.is_some_and(|expected| expected != current.version) {
            return Err(Refusal::StaleVersion(current.version));
        }
        let mut members = current.members.clone();
        members.retain(|id, _| !change.remove_others && !change.remove.contains(id));
        for (id, (role, address)) in change.set {
            let incarnation = match (role, current.members.get(&id)) {
                (Role::Observer, _) => None,
                (Role::Voter, Some(old)) if old.role == Role::Voter => old.incarnation,
                // A new voter that is absent or behind would enlarge the quorum without helping it.
                (Role::Voter, _) => {
                    Some(self.synced_incarnation(id).ok_or(Refusal::NotCaughtUp(id))?)
                }
            };
            members.insert(id, Member { role, address, incarnation });
        }
        if members.values().all(|member| member.role != Role::Voter) {
            return Err(Refusal::NoVoters);
        }
        self.propose_members(local, members)
    }

    /// Whether no change is under way, so that another may begin.
    pub(super) fn is_membership_settled(&self, local: &LocalMember) -> bool {
        self.membership.phase == Phase::Settled && local.log().is_membership_committed()
    }

    /// The data directory of a follower, if that follower has caught up.
    pub(super) fn synced_incarnation(&self, id: MemberId) -> Option<Incarnation> {
        self.followers.get(&id).filter(|progress| progress.is_synced()).map(Progress::incarnation)
    }

    fn propose_members(
        &mut self,
        local: &mut LocalMember,
        members: BTreeMap<MemberId, Member>,
    ) -> Result<Zxid, Refusal> {
        // If the epoch's counter is used up, a new epoch is about to begin, and the caller may try
        // again then.
        let version = self.next_zxid(local, 1).ok_or(Refusal::InProgress)?;
        let next = self.membership.changed_to(members, version);
        // A membership governs from the moment that it is logged. If its voters had no live quorum,
        // nothing could commit any more, not even a change back.
        let has_live_quorum = next.is_quorum(|id, incarnation| {
            local.is_me(id, incarnation) || self.synced_incarnation(id) == Some(incarnation)
        });
        if !has_live_quorum {
            return Err(Refusal::NoQuorum);
        }
        self.propose(local, version, Body::Membership(Arc::new(next)));
        Ok(version)
    }

    /// Makes the membership changes that nobody has to ask for, one at a time.
    pub(super) fn advance_membership(&mut self, local: &mut LocalMember) {
        if !local.log().is_membership_committed() {
            return;
        }
        if self.membership.phase == Phase::Settled {
            self.seat_voter_on_new_disk(local);
        } else {
            self.settle_membership(local);
        }
    }

    /// Proposes the second entry of a change of voters, or of a founding.
    fn settle_membership(&mut self, local: &mut LocalMember) {
        // A leader that is losing its vote leaves this to its successor. The change is then
        // answered only when another member leads, and the removed one can be stopped at no cost.
        let stays_a_voter = self.membership.keeps_vote(local.id(), local.incarnation());
        if stays_a_voter && let Some(zxid) = self.next_zxid(local, 1) {
            let settled =
                Membership { phase: Phase::Settled, ..Membership::clone(&self.membership) };
            self.propose(local, zxid, Body::Membership(Arc::new(settled)));
        }
    }

    /// Gives a seat to a voter that has caught up on another disk than the seat names.
    fn seat_voter_on_new_disk(&mut self, local: &mut LocalMember) {
        let unseated = self.membership.seats().find_map(|(id, holder)| {
            let present = self.synced_incarnation(id)?;
            (Some(present) != holder).then_some((id, present))
        });
        let Some((id, incarnation)) = unseated else { return };
        let mut members = self.membership.members.clone();
        members.entry(id).and_modify(|member| member.incarnation = Some(incarnation));
        if self.propose_members(local, members).is_ok() {
            tracing::info!("member {id} has caught up on a new disk, and gets its vote");
        }
    }
}
