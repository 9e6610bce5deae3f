//! When members with no history may start an ensemble, and why they wait when they may not.
//!
//! A blank member cannot tell a peer that never started from one that is down with all the data.
//! Founding while such a peer is away would serve an empty tree in place of the real one.

use std::time::Duration;

use crate::local_member::LocalMember;
use crate::{MemberId, Membership, Role};

/// How many of the planned voters must be present and blank for them to found an ensemble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FoundingQuorum {
    /// All of them, which proves that none holds history.
    Everyone,
    /// A majority. Whoever chooses this vouches that the absent voters hold nothing.
    Majority,
}

/// This member's permission to found an ensemble.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FoundingPlan {
    pub founders: Membership,
    pub quorum: FoundingQuorum,
}

/// Why a member has no leader, when more than an election is needed for it to get one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// It is blank, and these members have yet to say that they are blank too.
    ForMembers(Vec<MemberId>),
    /// It is blank, and may not found an ensemble.
    ForHistory,
    /// It is blank, and this peer holds history but has no leader.
    ForQuorumOf(MemberId),
    /// It holds history, and these voters have lost theirs. The rest are too few to elect a leader.
    LostDisks(Vec<MemberId>),
}

/// Whether the planned members that have not spoken allow a founding that has been possible for
/// `waited`. The caller has checked that no peer within reach holds history.
pub(crate) fn absent_members_allow_founding(
    local: &LocalMember,
    planned: &Membership,
    waited: Duration,
) -> bool {
    let have_all_spoken = absent_members(local, planned).next().is_none();
    if have_all_spoken {
        return true;
    }
    let has_waited = waited >= local.settings().peer_timeout;
    has_waited && required_absent_members(local, planned).is_empty()
}

/// The planned members that have sent no notification. Observers count too, as one may hold the
/// last copy of the history.
fn absent_members(
    local: &LocalMember,
    planned: &Membership,
) -> impl Iterator<Item = (MemberId, Role)> {
    let roles = planned.members.iter().map(|(&id, member)| (id, member.role));
    roles.filter(|&(id, _)| id != local.id() && local.peers().notification(id).is_none())
}

/// The absent members without which there is no founding, however long they stay away.
fn required_absent_members(local: &LocalMember, planned: &Membership) -> Vec<MemberId> {
    // A restored history is the data that its user wants served. A founding entry in the log shows
    // that the question was settled when that entry was proposed.
    if local.log().membership().is_some() {
        return Vec::new();
    }
    let needs_every_voter =
        local.founding_plan().is_some_and(|plan| plan.quorum == FoundingQuorum::Everyone);
    let is_required = |&(id, role): &(MemberId, Role)| {
        let is_required_voter = needs_every_voter && role == Role::Voter;
        // Only a member with data takes long to load, so one that is loading is not blank.
        let holds_data = local.peers().is_loading(id, local.uptime());
        is_required_voter || holds_data
    };
    absent_members(local, planned).filter(is_required).map(|(id, _)| id).collect()
}

/// Why a LOOKING member has no leader, unless an election may yet give it one.
pub(crate) fn reason_for_waiting(local: &LocalMember) -> Option<Waiting> {
    if local.log().is_bound() {
        return lost_disks(local, local.founded_membership()?).map(Waiting::LostDisks);
    }
    if let Some((holder, _)) = local.peers().notifications().find(|(_, peer)| peer.bound) {
        return Some(Waiting::ForQuorumOf(holder));
    }
    let Some(plan) = local.founding_plan() else { return Some(Waiting::ForHistory) };
    let required = required_absent_members(local, &plan.founders);
    (!required.is_empty()).then_some(Waiting::ForMembers(required))
}

/// The voters that are back on another disk, if no quorum is possible without their old ones.
fn lost_disks(local: &LocalMember, membership: &Membership) -> Option<Vec<MemberId>> {
    let is_replaced = |id, seated| {
        let peer = local.peers().notification(id);
        peer.is_some_and(|peer| !local.is_foreign(peer) && Some(peer.incarnation) != seated)
    };
    if membership.is_quorum(|id, seated| !is_replaced(id, Some(seated))) {
        return None;
    }
    let replaced = membership.all_seats().filter(|&(id, seated)| is_replaced(id, seated));
    let mut ids = Vec::from_iter(replaced.map(|(id, _)| id));
    ids.sort_unstable();
    ids.dedup();
    Some(ids)
}
