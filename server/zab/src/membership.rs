//! Who belongs to the ensemble, and what makes a quorum of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::membership_format::StoredMembership;
use crate::{Version, Zxid};

/// A member's `myid`.
pub type MemberId = u8;

/// The random identity of one data directory. A vote belongs to a directory rather than to an id,
/// because a wiped disk has forgotten what its id promised and acknowledged.
pub type Incarnation = u64;

/// Each voter, and the directory that holds its vote. A vacant seat still counts in the size of a
/// quorum.
pub type Seats = BTreeMap<MemberId, Option<Incarnation>>;

/// Tells one ensemble's history from every other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// Names the ensemble. Each founding or forced recovery makes a new one.
    pub ensemble: u64,
    /// The ensemble that this one was recovered from, and whose members it fences out.
    pub predecessor: Option<u64>,
}

/// Whether a member counts in quorums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// It votes, acknowledges proposals and may lead. ZooKeeper's `participant`.
    Voter,
    /// It is sent only what is committed.
    Observer,
}

/// One member's line in the [`Membership`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    /// Whether it counts in quorums.
    pub role: Role,
    /// Where to find it. Opaque to this crate.
    pub address: String,
    /// The directory that holds a voter's seat.
    pub incarnation: Option<Incarnation>,
}

/// How far along a founding or a change of voters is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// No members yet: a restored history, or the plan for a founding.
    Unfounded,
    /// The first entry of a new ensemble. Until more follows, a rival founding may replace it.
    Founding,
    /// A change of voters is under way, and every decision needs a quorum of these too.
    Joint(Seats),
    /// No change is under way.
    Settled,
}

/// The members of an ensemble, which ZooKeeper calls its dynamic configuration. It is replicated
/// through the log.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredMembership", into = "StoredMembership")]
pub struct Membership {
    /// The ensemble that they belong to.
    pub identity: Identity,
    /// The zxid of the entry that brought these members. Settling keeps it.
    pub version: Zxid,
    /// The voters and observers, once any change under way is done.
    pub members: BTreeMap<MemberId, Member>,
    /// Whether a change is under way.
    pub phase: Phase,
    /// The protocol, rules and formats that are in force from this membership on.
    pub ensemble_version: Version,
}

/// A request to change the members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    /// Refuse the change unless the membership has this version.
    pub expected_version: Option<Zxid>,
    /// Members to add or alter, with their role and address.
    pub set: BTreeMap<MemberId, (Role, String)>,
    /// Members to remove.
    pub remove: Vec<MemberId>,
    /// Also remove every member that `set` does not name.
    pub remove_others: bool,
}

/// Why a request about membership or leadership failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The member is LOOKING. The request may be repeated later.
    #[error("this member has no leader")]
    NoLeader,
    /// Only an established leader can hand over.
    #[error("this member is not the leader")]
    NotLeader,
    /// A membership change or a hand-over must finish first.
    #[error("another change is under way")]
    InProgress,
    /// [`Change::expected_version`] did not match. This is the current version.
    #[error("the membership has moved on to version {0}")]
    StaleVersion(Zxid),
    /// An ensemble needs at least one voter.
    #[error("the change would leave no voter")]
    NoVoters,
    /// This member must catch up before it can become a voter or the leader.
    #[error("member {0} is not connected and caught up")]
    NotCaughtUp(MemberId),
    /// Nothing could commit after the change.
    #[error("the voters that would result have no caught-up majority")]
    NoQuorum,
    /// There is nobody to hand over to.
    #[error("no other voter is caught up and able to lead")]
    NoSuccessor,
    /// The outcome is unknown, so read the membership before trying again.
    #[error("the leader changed meanwhile; the change may or may not have been made")]
    Interrupted,
    /// A founding would overwrite the history of this other ensemble.
    #[error("this member already holds the history of ensemble {0:016x}")]
    OtherHistory(u64),
    /// A founding must name every voter's data directory, this member's included.
    #[error("the founding does not give this member's data directory a seat")]
    NotAFounder,
}

impl Membership {
    /// Members that are yet to be founded.
    pub fn unfounded(identity: Identity, members: BTreeMap<MemberId, Member>) -> Self {
        let (version, ensemble_version) = (Zxid::ZERO, Version::OLDEST);
        Self { identity, version, members, phase: Phase::Unfounded, ensemble_version }
    }

    /// The voters once any change under way is done.
    pub fn seats(&self) -> impl Iterator<Item = (MemberId, Option<Incarnation>)> + Clone {
        let voters = self.members.iter().filter(|(_, member)| member.role == Role::Voter);
        voters.map(|(&id, member)| (id, member.incarnation))
    }

    fn outgoing_seats(&self) -> impl Iterator<Item = (MemberId, Option<Incarnation>)> + Clone {
        let outgoing = match &self.phase {
            Phase::Joint(seats) => Some(seats),
            _ => None,
        };
        outgoing.into_iter().flatten().map(|(&id, &incarnation)| (id, incarnation))
    }

    /// Every seat that has a say now, in the new voters or the outgoing ones.
    pub(crate) fn all_seats(&self) -> impl Iterator<Item = (MemberId, Option<Incarnation>)> {
        self.seats().chain(self.outgoing_seats())
    }

    /// Whether this directory has a say now, if only among the outgoing voters.
    pub fn has_vote(&self, id: MemberId, incarnation: Incarnation) -> bool {
        self.all_seats().any(|seat| seat == (id, Some(incarnation)))
    }

    /// Whether this directory votes once any change under way is done.
    pub fn keeps_vote(&self, id: MemberId, incarnation: Incarnation) -> bool {
        self.seats().any(|seat| seat == (id, Some(incarnation)))
    }

    /// The highest value that a quorum has reached, given how far each seat has come.
    pub(crate) fn quorum_value<T: Ord + Copy + Default>(
        &self,
        reached: impl Fn(MemberId, Incarnation) -> T,
    ) -> T {
        let new = majority_value(self.seats(), &reached).unwrap_or_default();
        majority_value(self.outgoing_seats(), &reached).map_or(new, |old| old.min(new))
    }

    /// Whether the seats that pass `counts` are a majority, during a change of both sets of voters.
    pub(crate) fn is_quorum(&self, counts: impl Fn(MemberId, Incarnation) -> bool) -> bool {
        self.quorum_value(counts)
    }

    /// The membership that takes this one to `members`.
    pub(crate) fn changed_to(&self, members: BTreeMap<MemberId, Member>, version: Zxid) -> Self {
        let mut next = Self { version, members, phase: Phase::Settled, ..*self };
        if !next.seats().eq(self.seats()) {
            next.phase = Phase::Joint(self.seats().collect());
        }
        next
    }
}

/// The highest value that more than half of the seats have reached; `None` if there are no seats.
fn majority_value<T: Ord + Copy + Default>(
    seats: impl Iterator<Item = (MemberId, Option<Incarnation>)> + Clone,
    reached: impl Fn(MemberId, Incarnation) -> T,
) -> Option<T> {
    let value_of_seat = |(id, holder)| match holder {
        Some(incarnation) => reached(id, incarnation),
        None => T::default(),
    };
    let mut values: Vec<T> = seats.map(value_of_seat).collect();
    values.sort_unstable();
    // The seats from the lower median upwards are the smallest majority.
    let lower_median = values.len().checked_sub(1)? / 2;
    values.get(lower_median).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Voters whose incarnation equals their id.
    fn voters(ids: &[MemberId]) -> Membership {
        let voter = |id: MemberId| Member {
            role: Role::Voter,
            address: String::new(),
            incarnation: Some(id.into()),
        };
        let identity = Identity { ensemble: 1, predecessor: None };
        Membership::unfounded(identity, ids.iter().map(|&id| (id, voter(id))).collect())
    }

    fn is_quorum(membership: &Membership, ids: &[MemberId]) -> bool {
        membership.is_quorum(|id, incarnation| ids.contains(&id) && incarnation == u64::from(id))
    }

    #[test]
    fn a_quorum_is_more_than_half() {
        assert!(is_quorum(&voters(&[1, 2, 3]), &[1, 3]));
        assert!(!is_quorum(&voters(&[1, 2, 3]), &[1, 7]));
        assert!(!is_quorum(&voters(&[1, 2, 3, 4]), &[1, 2]));
        assert!(!is_quorum(&voters(&[]), &[1]));
        assert_eq!(voters(&[1, 2, 3, 4]).quorum_value(|id, _| id), 2);
        assert_eq!(voters(&[1, 2, 3, 4, 5]).quorum_value(|id, _| id), 3);
    }

    #[test]
    fn a_change_of_voters_needs_both_majorities() {
        let joint = voters(&[1, 2, 3]).changed_to(voters(&[3, 4, 5]).members, Zxid(9));
        assert!(!is_quorum(&joint, &[1, 2]));
        assert!(!is_quorum(&joint, &[4, 5]));
        assert!(is_quorum(&joint, &[1, 3, 5]));
    }

    #[test]
    fn a_seat_held_by_another_directory_counts_only_in_the_size() {
        let mut membership = voters(&[1, 2, 3]);
        membership.members.get_mut(&2).unwrap().incarnation = Some(99);
        membership.members.get_mut(&3).unwrap().incarnation = None;
        assert!(!is_quorum(&membership, &[1, 2, 3]));
    }
}
