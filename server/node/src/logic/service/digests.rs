//! Compares this member's state with the leader's, at zxids that both have reached.
//!
//! A difference does not show which side is wrong. A member that finds one stops extending its
//! lease and disputes the leader's state. A leader that most voters dispute stops; if it does not,
//! the disputing member does.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use consort_zab::{Checkpoint, MemberId, Membership, Zxid};

use crate::Fatal;

/// How many of its own checkpoints a member keeps, for a leader's that arrives late.
const CHECKPOINTS_KEPT: usize = 1024;
/// How long a member that differs waits for the leader to be outvoted, before it stops itself.
const DISPUTE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct DigestChecker {
    own: VecDeque<Checkpoint>,
    /// A checkpoint of the leader's that this member has yet to reach.
    awaited: Option<Checkpoint>,
    /// Where this member differs from the leader.
    difference: Option<Zxid>,
    disputing_since: Option<Duration>,
    /// On the leader: who disputes its state.
    disputers: BTreeSet<MemberId>,
}

impl DigestChecker {
    /// Records this member's checkpoint after an entry.
    pub fn record(&mut self, own: Checkpoint) {
        if self.own.len() == CHECKPOINTS_KEPT {
            self.own.pop_front();
        }
        self.own.push_back(own);
        if let Some(leader) = self.awaited.take() {
            self.compare(leader);
        }
    }

    pub fn differs(&self) -> bool {
        self.difference.is_some()
    }

    /// Called when the leader changes. A dispute with the last one says nothing of the next.
    pub fn forget_leader(&mut self) {
        *self = Self { own: std::mem::take(&mut self.own), ..Self::default() };
    }

    /// Compares the leader's latest checkpoint. Fails once a dispute has lasted too long.
    pub fn check_against_leader(&mut self, leader: Checkpoint, now: Duration) -> Result<(), Fatal> {
        self.compare(leader);
        let Some(zxid) = self.difference else { return Ok(()) };
        let disputing_since = *self.disputing_since.get_or_insert(now);
        if now > disputing_since + DISPUTE_LIMIT { Err(Fatal::Diverged(zxid)) } else { Ok(()) }
    }

    /// On the leader: records that a member's digest differs. Fails once most voters' do.
    pub fn record_dispute(&mut self, id: MemberId, membership: &Membership) -> Result<(), Fatal> {
        self.disputers.insert(id);
        let against = membership.seats().filter(|(id, _)| self.disputers.contains(id)).count();
        let is_outvoted = against > membership.seats().count() / 2;
        match self.own.back() {
            Some(own) if is_outvoted => Err(Fatal::Diverged(own.zxid)),
            _ => Ok(()),
        }
    }

    fn compare(&mut self, leader: Checkpoint) {
        let leader_is_ahead = self.own.back().is_none_or(|latest| latest.zxid < leader.zxid);
        if leader_is_ahead {
            // The first is kept, or a member that always lags would never reach one to compare.
            self.awaited.get_or_insert(leader);
        } else if let Ok(index) = self.own.binary_search_by_key(&leader.zxid, |own| own.zxid)
            && self.own[index] != leader
        {
            self.difference.get_or_insert(leader.zxid);
        }
    }
}

#[cfg(test)]
mod tests {
    use consort_zab::{Identity, Member, Role};

    use super::*;

    const START: Duration = Duration::ZERO;

    fn at(zxid: u64, digest: u64) -> Checkpoint {
        Checkpoint { zxid: Zxid(zxid), digest }
    }

    #[test]
    fn a_difference_is_found_whichever_side_gets_there_first() {
        let mut digests = DigestChecker::default();
        digests.record(at(1, 10));
        digests.record(at(2, 20));
        digests.check_against_leader(at(1, 10), START).unwrap();
        assert!(!digests.differs());
        digests.check_against_leader(at(1, 11), START).unwrap();
        assert!(digests.differs());

        digests.forget_leader();
        digests.check_against_leader(at(4, 41), START).unwrap();
        digests.record(at(3, 30));
        assert!(!digests.differs());
        digests.record(at(4, 40));
        assert!(digests.differs());
    }

    #[test]
    fn a_member_stops_if_the_leader_outlasts_its_dispute() {
        let mut digests = DigestChecker::default();
        digests.record(at(1, 10));
        digests.check_against_leader(at(1, 11), START).unwrap();
        let later = digests.check_against_leader(at(1, 11), DISPUTE_LIMIT * 2);
        assert!(matches!(later, Err(Fatal::Diverged(Zxid(1)))));
    }

    #[test]
    fn a_leader_stops_once_most_voters_dispute_it() {
        let member = |role| Member { role, address: String::new(), incarnation: None };
        let roles = [Role::Voter, Role::Voter, Role::Voter, Role::Observer];
        let identity = Identity { ensemble: 1, predecessor: None };
        let members = Membership::unfounded(identity, (1..).zip(roles.map(member)).collect());
        let mut digests = DigestChecker::default();
        digests.record(at(1, 10));
        for disputer in [1, 1, 4] {
            digests.record_dispute(disputer, &members).unwrap();
        }
        assert!(matches!(digests.record_dispute(2, &members), Err(Fatal::Diverged(_))));
    }
}
