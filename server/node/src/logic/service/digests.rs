//! Compares this member's state with the leader's, at zxids that both have reached.
//!
//! A difference does not show which side is wrong. A member that finds one stops renewing its lease
//! and disputes the leader's state. A leader that most voters dispute stops; if it does not, the
//! disputing member does.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use consort_zab::{Checkpoint, MemberId, Membership, Zxid};

use crate::Fatal;

const KEPT: usize = 1024;
/// How long a member waits for the leader to be outvoted.
const DISPUTE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Digests {
    own: VecDeque<Checkpoint>,
    /// The leader's, while it lies ahead of this member.
    awaited: Option<Checkpoint>,
    /// Where this member differs from the leader.
    difference: Option<Zxid>,
    disputing_since: Option<Duration>,
    /// On the leader: who disputes its state.
    disputers: BTreeSet<MemberId>,
}

impl Digests {
    pub fn record(&mut self, own: Checkpoint) {
        if self.own.len() == KEPT {
            self.own.pop_front();
        }
        self.own.push_back(own);
        if let Some(leaders) = self.awaited.take() {
            self.compare(leaders);
        }
    }

    pub fn differs(&self) -> bool {
        self.difference.is_some()
    }

    /// Whatever was disputed was the last leader's state.
    pub fn change_leader(&mut self) {
        *self = Self { own: std::mem::take(&mut self.own), ..Self::default() };
    }

    /// Takes the leader's latest checkpoint.
    pub fn heed(&mut self, leaders: Checkpoint, now: Duration) -> Result<(), Fatal> {
        self.compare(leaders);
        match self.difference {
            Some(zxid) if now > *self.disputing_since.get_or_insert(now) + DISPUTE_LIMIT => {
                Err(Fatal::Diverged(zxid))
            }
            _ => Ok(()),
        }
    }

    pub fn disputed_by(&mut self, id: MemberId, membership: &Membership) -> Result<(), Fatal> {
        self.disputers.insert(id);
        let against = membership.seats().filter(|(id, _)| self.disputers.contains(id)).count();
        match self.own.back() {
            Some(own) if against > membership.seats().count() / 2 => Err(Fatal::Diverged(own.zxid)),
            _ => Ok(()),
        }
    }

    fn compare(&mut self, leaders: Checkpoint) {
        if self.own.back().is_none_or(|latest| latest.zxid < leaders.zxid) {
            self.awaited.get_or_insert(leaders);
        } else if let Ok(at) = self.own.binary_search_by_key(&leaders.zxid, |own| own.zxid)
            && self.own[at] != leaders
        {
            self.difference.get_or_insert(leaders.zxid);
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
        let mut digests = Digests::default();
        digests.record(at(1, 10));
        digests.record(at(2, 20));
        digests.heed(at(1, 10), START).unwrap();
        assert!(!digests.differs());
        digests.heed(at(1, 11), START).unwrap();
        assert!(digests.differs());

        digests.change_leader();
        digests.heed(at(4, 41), START).unwrap();
        digests.record(at(3, 30));
        assert!(!digests.differs());
        digests.record(at(4, 40));
        assert!(digests.differs());
    }

    #[test]
    fn a_member_stops_if_the_leader_outlasts_its_dispute() {
        let mut digests = Digests::default();
        digests.record(at(1, 10));
        digests.heed(at(1, 11), START).unwrap();
        let later = digests.heed(at(1, 11), DISPUTE_LIMIT * 2);
        assert!(matches!(later, Err(Fatal::Diverged(Zxid(1)))));
    }

    #[test]
    fn a_leader_stops_once_most_voters_dispute_it() {
        let member = |role| Member { role, address: String::new(), incarnation: None };
        let roles = [Role::Voter, Role::Voter, Role::Voter, Role::Observer];
        let identity = Identity { ensemble: 1, predecessor: None };
        let members = Membership::unfounded(identity, (1..).zip(roles.map(member)).collect());
        let mut digests = Digests::default();
        digests.record(at(1, 10));
        for disputer in [1, 1, 4] {
            digests.disputed_by(disputer, &members).unwrap();
        }
        assert!(matches!(digests.disputed_by(2, &members), Err(Fatal::Diverged(_))));
    }
}
