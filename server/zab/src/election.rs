//! The LOOKING state: picks a leader from what the peers last said.
//!
//! A member stands only while a quorum within its reach could back it, and votes only for members
//! that it reaches itself. A candidate that is cut off from most voters thus blocks nobody. Votes
//! are recomputed from the latest notices, so there are no rounds to keep apart.

use std::time::Duration;

use crate::founding::absent_members_allow;
use crate::local::Local;
use crate::{ElectionState, Incarnation, MemberId, Membership, Notification, Priority, Role, Zxid};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Election {
    asked_voters: Vec<MemberId>,
    vote: Option<MemberId>,
    /// Since when a quorum has backed this member.
    backed_since: Option<Duration>,
    /// Since when enough blank members to found an ensemble have been in reach.
    founders_since: Option<Duration>,
}

/// This member has won, and may try to lead.
pub(crate) struct Victory {
    pub epoch: u32,
    /// The first membership, if the ensemble is to be founded.
    pub founders: Option<Membership>,
}

/// Orders histories: the greater one must not be replaced by the lesser.
type Weight = (bool, Zxid);

/// Compares members' histories with this member's.
pub(crate) struct Scales<'a> {
    local: &'a Local,
    /// The ensemble that is known to exist. Its history outweighs any unfinished founding's.
    existing: Option<u64>,
}

impl<'a> Scales<'a> {
    pub fn new(local: &'a Local) -> Self {
        let existing = if local.log.is_bound() {
            local.identity()
        } else {
            local.peers.notifications().filter(|(_, n)| n.bound).find_map(|(_, n)| n.identity)
        };
        Self { local, existing: existing.map(|identity| identity.ensemble) }
    }

    fn weigh(&self, ensemble: Option<u64>, last: Zxid) -> Weight {
        (ensemble.is_some() && ensemble == self.existing, last)
    }

    pub fn own(&self) -> Weight {
        self.weigh(self.local.identity().map(|identity| identity.ensemble), self.local.log.last())
    }

    pub fn of(&self, peer: &Notification) -> Weight {
        self.weigh(peer.identity.map(|identity| identity.ensemble), peer.last)
    }
}

/// The peers that may have a say in an election.
fn electors(local: &Local) -> impl Iterator<Item = (MemberId, &Notification)> {
    local.peers.notifications().filter(|&(id, notification)| {
        !local.is_foreign(notification)
            && !local.peers.is_rolled_back(id)
            && notification.priority != Priority::Ineligible
    })
}

fn elector(local: &Local, seat: (MemberId, Incarnation)) -> Option<&Notification> {
    electors(local)
        .find(|(id, notification)| (*id, notification.incarnation) == seat)
        .map(|(_, notification)| notification)
}

/// The leader to follow, and its epoch, if some peer leads in an epoch above `above`.
pub(crate) fn leader_to_follow(local: &Local, above: u32) -> Option<(MemberId, u32)> {
    let leaders = local.peers.notifications().filter_map(|(id, notification)| {
        let ElectionState::Leading { epoch, agreed } = notification.election_state else {
            return None;
        };
        let allowed = epoch > above && epoch >= local.promise.accepted_epoch;
        // Only an agreed leader has shown that what it lacks was never committed.
        let complete = || {
            let scales = Scales::new(local);
            agreed || scales.of(notification) >= scales.own() && !local.peers.is_rolled_back(id)
        };
        let ours = !local.log.is_bound() || notification.identity == local.identity();
        (allowed && ours && complete()).then_some((epoch, id))
    });
    leaders
        .max()
        .map(|(epoch, id)| (id, epoch))
        .filter(|_| local.priority() != Priority::Ineligible)
}

impl Election {
    pub fn election_state(&self) -> ElectionState {
        ElectionState::Looking { asked_voters: self.asked_voters.clone(), vote: self.vote }
    }

    /// Reconsiders this member's candidacy and vote.
    pub fn poll(&mut self, local: &Local) -> Option<Victory> {
        let me = local.settings.id;
        let scales = Scales::new(local);
        let electorate = self.candidacy(local, &scales);
        self.asked_voters =
            electorate.iter().flat_map(Membership::all_seats).map(|s| s.0).collect();

        let own_rank = (scales.own(), local.priority(), me);
        let rivals = electors(local).filter(|(_, notification)| {
            matches!(&notification.election_state, ElectionState::Looking { asked_voters, .. } if asked_voters.contains(&me))
                && scales.of(notification) >= scales.own()
                && local.priority() != Priority::Ineligible
        });
        let ranks =
            rivals.map(|(id, notification)| (scales.of(notification), notification.priority, id));
        self.vote = ranks.chain(electorate.is_some().then_some(own_rank)).max().map(|rank| rank.2);

        let backs_me = |notification: &Notification| matches!(notification.election_state, ElectionState::Looking { vote, .. } if vote == Some(me));
        let Some(electorate) = electorate
            .filter(|voters| self.vote == Some(me) && has_quorum_with(local, voters, backs_me))
        else {
            self.backed_since = None;
            return None;
        };

        // A voter that has yet to speak, or that outranks this one, may still change the result.
        let undecided = electors(local).any(|(id, notification)| {
            let outranks = (scales.of(notification), notification.priority, id) > own_rank;
            electorate.has_vote(id, notification.incarnation)
                && (!matches!(notification.election_state, ElectionState::Looking { .. })
                    || outranks && notification.priority > Priority::BackingOff)
        });
        let backed_since = *self.backed_since.get_or_insert(local.now.uptime);
        if undecided && local.now.uptime < backed_since + local.settings.settle {
            return None;
        }
        let accepted = electors(local).map(|(_, notification)| notification.accepted_epoch);
        Some(Victory {
            epoch: accepted.fold(local.promise.accepted_epoch, u32::max).checked_add(1)?,
            founders: local.founded_membership().is_none().then_some(electorate),
        })
    }

    /// The voters that this member would lead, if it may stand now.
    fn candidacy(&mut self, local: &Local, scales: &Scales) -> Option<Membership> {
        let founders_since = self.founders_since.take();
        let founded = local.founded_membership();
        let electorate = founded.map(|m| Membership::clone(m)).or_else(|| seat_founders(local))?;
        let could_back = |notification: &Notification| {
            matches!(notification.election_state, ElectionState::Looking { .. })
                && scales.of(notification) <= scales.own()
        };
        let viable = local.priority() > Priority::BackingOff
            && electorate.has_vote(local.settings.id, local.settings.incarnation)
            && has_quorum_with(local, &electorate, could_back);
        if !viable || founded.is_some() && local.log.is_bound() {
            return viable.then_some(electorate);
        }

        // Founding must not bury a history that some peer holds, so absent voters get time to speak.
        let history_in_reach = local.peers.notifications().any(|(_, notification)| {
            notification.bound
                && !local.is_foreign(notification)
                && scales.of(notification) > scales.own()
        });
        let since = *self.founders_since.insert(founders_since.unwrap_or(local.now.uptime));
        let waited = local.now.uptime.saturating_sub(since);
        (!history_in_reach && absent_members_allow(local, &electorate, waited))
            .then_some(electorate)
    }
}

/// Whether this member and the peers that pass `test` make a quorum.
fn has_quorum_with(
    local: &Local,
    voters: &Membership,
    test: impl Fn(&Notification) -> bool,
) -> bool {
    let me = (local.settings.id, local.settings.incarnation);
    voters.is_quorum(|id, incarnation| {
        (id, incarnation) == me || elector(local, (id, incarnation)).is_some_and(&test)
    })
}

/// The planned founders, with each vacant seat given to the member of that id if it is in reach.
fn seat_founders(local: &Local) -> Option<Membership> {
    let mut founders = local.founding.as_ref()?.founders.clone();
    founders.identity = local.identity().unwrap_or(founders.identity);
    for (&id, member) in founders.members.iter_mut().filter(|(_, m)| m.role == Role::Voter) {
        let present = if id == local.settings.id {
            Some(local.settings.incarnation)
        } else {
            electors(local)
                .find(|(peer, _)| *peer == id)
                .map(|(_, notification)| notification.incarnation)
        };
        member.incarnation = member.incarnation.or(present);
    }
    Some(founders)
}
