//! Membership changes, by joint consensus.
//!
//! A change of voters takes two entries. From the first, every decision needs a quorum of both the
//! old voters and the new. Once that is committed, the second settles on the new ones. Only a
//! leader that stays a voter writes the second; any other hands over.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Leader;
use crate::local::Local;
use crate::{Body, Change, Incarnation, Member, MemberId, Membership, Phase, Refusal, Role, Zxid};

impl Leader {
    /// Proposes a change, and returns the version that it will have.
    pub fn reconfigure(&mut self, local: &mut Local, change: Change) -> Result<Zxid, Refusal> {
        let current = &self.membership;
        if !self.is_membership_settled(local) || self.hand_over.is_some() {
            return Err(Refusal::InProgress);
        }
        if change.expected_version.is_some_and(|expected| expected != current.version) {
            return Err(Refusal::StaleVersion(current.version));
        }
        let mut members = current.members.clone();
        members.retain(|id, _| !change.remove_others && !change.remove.contains(id));
        for (id, (role, address)) in change.set {
            let incarnation = match (role, current.members.get(&id)) {
                (Role::Observer, _) => None,
                (Role::Voter, Some(old)) if old.role == Role::Voter => old.incarnation,
                (Role::Voter, _) => Some(self.caught_up(id).ok_or(Refusal::NotCaughtUp(id))?),
            };
            members.insert(id, Member { role, address, incarnation });
        }
        if members.values().all(|member| member.role != Role::Voter) {
            return Err(Refusal::NoVoters);
        }
        self.propose_members(local, members)
    }

    /// Whether no change is under way, so that another may begin.
    pub(super) fn is_membership_settled(&self, local: &Local) -> bool {
        self.membership.phase == Phase::Settled && local.log.membership_is_committed(local.commit)
    }

    pub(super) fn caught_up(&self, id: MemberId) -> Option<Incarnation> {
        self.followers.get(&id).filter(|p| p.is_synced()).map(|progress| progress.incarnation)
    }

    fn propose_members(
        &mut self,
        local: &mut Local,
        members: BTreeMap<MemberId, Member>,
    ) -> Result<Zxid, Refusal> {
        let version = self.next_zxid(local, 1).ok_or(Refusal::InProgress)?;
        let next = self.membership.changed_to(members, version);
        let me = (local.settings.id, local.settings.incarnation);
        if !next.is_quorum(|id, held| (id, held) == me || self.caught_up(id) == Some(held)) {
            return Err(Refusal::NoQuorum);
        }
        self.propose(local, version, Body::Membership(Arc::new(next)));
        Ok(version)
    }

    /// Finishes a committed change, or else seats a voter that has caught up on a new disk.
    pub(super) fn tend_membership(&mut self, local: &mut Local) {
        let current = &self.membership;
        if !local.log.membership_is_committed(local.commit) {
            return;
        }
        if current.phase != Phase::Settled {
            if current.keeps_vote(local.settings.id, local.settings.incarnation)
                && let Some(zxid) = self.next_zxid(local, 1)
            {
                let settled = Membership { phase: Phase::Settled, ..Membership::clone(current) };
                self.propose(local, zxid, Body::Membership(Arc::new(settled)));
            }
            return;
        }
        let newcomer = current.seats().find_map(|(id, holder)| {
            self.caught_up(id).filter(|&present| Some(present) != holder).map(|new| (id, new))
        });
        if let Some((id, incarnation)) = newcomer {
            let mut members = current.members.clone();
            members.entry(id).and_modify(|member| member.incarnation = Some(incarnation));
            if self.propose_members(local, members).is_ok() {
                tracing::info!("member {id} has caught up on a new disk, and gets its vote");
            }
        }
    }
}
