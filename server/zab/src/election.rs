//! The LOOKING state: picks a leader from the peers' latest notifications.
//!
//! A member is a candidate only while a quorum within its reach could vote for it, and it votes
//! only for members that it reaches itself. A candidate that is cut off from most voters thus
//! blocks nobody. Votes are recomputed from the latest notifications, so unlike ZooKeeper's
//! election this one has no rounds.

use std::time::Duration;

use crate::founding::absent_members_allow_founding;
use crate::local_member::LocalMember;
use crate::vote_order::{HistoryOrder, VoteRank};
use crate::{ElectionState, MemberId, Membership, Notification, Priority, Role};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Election {
    /// The voters whose votes this member asks for. Empty unless it is a candidate.
    asked_voters: Vec<MemberId>,
    vote: Option<MemberId>,
    /// Since when a quorum has voted for this member.
    has_quorum_since: Option<Duration>,
    /// Since when enough blank members to found an ensemble have been in reach.
    could_found_since: Option<Duration>,
}

/// This member has won the election. It is what ZAB calls the prospective leader.
pub(crate) struct Elected {
    /// The epoch that it will ask a quorum to accept.
    pub epoch: u32,
    /// The first membership, if the ensemble is yet to be founded.
    pub founders: Option<Membership>,
}

impl Election {
    pub fn election_state(&self) -> ElectionState {
        ElectionState::Looking { asked_voters: self.asked_voters.clone(), vote: self.vote }
    }

    /// Reconsiders this member's candidacy and its vote, and says whether it has won.
    pub fn poll(&mut self, local: &LocalMember) -> Option<Elected> {
        let me = local.id();
        let order = HistoryOrder::new(local);
        let candidacy = self.candidacy(local, &order);
        self.asked_voters =
            candidacy.iter().flat_map(Membership::all_seats).map(|(id, _)| id).collect();
        self.vote = best_candidate(local, &order, candidacy.is_some());

        let won = candidacy.filter(|voters| {
            self.vote == Some(me) && has_quorum_with(local, voters, |peer| peer.votes_for(me))
        });
        let Some(voters) = won else {
            self.has_quorum_since = None;
            return None;
        };

        let has_quorum_since = *self.has_quorum_since.get_or_insert(local.uptime());
        let has_waited = local.uptime() >= has_quorum_since + local.settings().finalize_wait;
        if !has_waited && result_may_change(local, &order, &voters) {
            return None;
        }
        // A peer would refuse an epoch below one that it has accepted, even from a failed
        // candidate.
        let highest_accepted = eligible_peers(local)
            .map(|(_, peer)| peer.accepted_epoch)
            .fold(local.accepted_epoch(), u32::max);
        Some(Elected {
            epoch: highest_accepted.checked_add(1)?,
            founders: local.founded_membership().is_none().then_some(voters),
        })
    }

    /// The membership that this member would lead, if it may be a candidate now.
    fn candidacy(&mut self, local: &LocalMember, order: &HistoryOrder) -> Option<Membership> {
        // The wait before a founding starts over whenever this member stops being viable.
        let could_found_since = self.could_found_since.take();
        let voters = match local.founded_membership() {
            Some(membership) => Membership::clone(membership),
            None => seat_founders(local)?,
        };
        let could_vote_for_me =
            |peer: &Notification| peer.is_looking() && !order.peer_is_ahead(peer);
        let is_viable = local.priority() > Priority::BackingOff
            && voters.has_vote(local.id(), local.incarnation())
            && has_quorum_with(local, &voters, could_vote_for_me);
        if !is_viable {
            return None;
        }
        let ensemble_exists = local.founded_membership().is_some() && local.log().is_bound();
        if ensemble_exists {
            return Some(voters);
        }

        // Winning would found an ensemble, and serve an empty tree in place of any history that a
        // peer holds. So no peer may be known to hold one, and absent members get time to speak.
        let a_peer_holds_history = local
            .peers()
            .notifications()
            .any(|(_, peer)| peer.bound && !local.is_foreign(peer) && order.peer_is_ahead(peer));
        let since = could_found_since.unwrap_or(local.uptime());
        self.could_found_since = Some(since);
        let waited = local.uptime().saturating_sub(since);
        let may_found =
            !a_peer_holds_history && absent_members_allow_founding(local, &voters, waited);
        may_found.then_some(voters)
    }
}

/// A peer that leads, or has been elected to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LeadingPeer {
    pub epoch: u32,
    pub id: MemberId,
}

/// The peer that this member should follow: the one that leads in the highest epoch, if that is
/// above the `current_epoch` in which this member leads or follows.
pub(crate) fn leader_to_follow(local: &LocalMember, current_epoch: u32) -> Option<LeadingPeer> {
    let leaders = local.peers().notifications().filter_map(|(id, peer)| {
        let ElectionState::Leading { epoch, agreed } = peer.election_state else { return None };
        if epoch <= current_epoch {
            return None;
        }
        // A leader of a lower epoch may be deposed, and an ack could let it commit behind the back
        // of the leader that this member has promised.
        let keeps_promise = epoch >= local.accepted_epoch();
        // Another ensemble's leader would overwrite this member's history with its own.
        let is_same_ensemble = !local.log().is_bound() || peer.identity == local.identity();
        // Until a quorum has agreed to its epoch, a leader has not shown that what it lacks was
        // never committed. Helping it could lose a write that only this member still holds.
        let holds_every_commit = agreed
            || (!HistoryOrder::new(local).peer_is_behind(peer)
                && !local.peers().is_rolled_back(id));
        (keeps_promise && is_same_ensemble && holds_every_commit)
            .then_some(LeadingPeer { epoch, id })
    });
    leaders.max().filter(|_| local.is_eligible())
}

/// The peers that may have a say in an election.
fn eligible_peers(local: &LocalMember) -> impl Iterator<Item = (MemberId, &Notification)> {
    local.peers().notifications().filter(|&(id, peer)| {
        // A rolled-back disk has forgotten what it acknowledged, and could elect a leader without
        // it.
        !local.is_foreign(peer) && !local.peers().is_rolled_back(id) && peer.is_eligible()
    })
}

fn eligible_peer(local: &LocalMember, id: MemberId) -> Option<&Notification> {
    eligible_peers(local).find(|(peer_id, _)| *peer_id == id).map(|(_, peer)| peer)
}

/// Whom this member votes for: the best of those who ask for its vote, itself included.
fn best_candidate(
    local: &LocalMember,
    order: &HistoryOrder,
    is_candidate: bool,
) -> Option<MemberId> {
    let others = eligible_peers(local)
        // A candidate that is behind this member may lack a committed write.
        .filter(|(_, peer)| peer.asks_for_vote_of(local.id()) && !order.peer_is_behind(peer))
        .filter(|_| local.is_eligible())
        .map(|(id, peer)| VoteRank::of_peer(order, id, peer));
    let own = is_candidate.then(|| VoteRank::of_local(order, local));
    others.chain(own).max().map(|rank| rank.id)
}

/// Whether some voter is yet to join the election, or would make a better leader than this member.
/// Waiting for it spares the ensemble a second election.
fn result_may_change(local: &LocalMember, order: &HistoryOrder, voters: &Membership) -> bool {
    let own_rank = VoteRank::of_local(order, local);
    eligible_peers(local).any(|(id, peer)| {
        let is_better_candidate =
            VoteRank::of_peer(order, id, peer) > own_rank && peer.priority > Priority::BackingOff;
        voters.has_vote(id, peer.incarnation) && (!peer.is_looking() || is_better_candidate)
    })
}

/// Whether this member and the eligible peers that pass `test` make a quorum of `voters`.
fn has_quorum_with(
    local: &LocalMember,
    voters: &Membership,
    test: impl Fn(&Notification) -> bool,
) -> bool {
    voters.is_quorum(|id, incarnation| {
        local.is_me(id, incarnation)
            || eligible_peer(local, id)
                .is_some_and(|peer| peer.incarnation == incarnation && test(peer))
    })
}

/// The planned founders, with each vacant seat given to the member of that id if it is in reach.
fn seat_founders(local: &LocalMember) -> Option<Membership> {
    let mut founders = local.founding_plan()?.founders.clone();
    // A restored history keeps its own identity.
    founders.identity = local.identity().unwrap_or(founders.identity);
    let voters = founders.members.iter_mut().filter(|(_, member)| member.role == Role::Voter);
    for (&id, member) in voters {
        let present = if id == local.id() {
            Some(local.incarnation())
        } else {
            eligible_peer(local, id).map(|peer| peer.incarnation)
        };
        member.incarnation = member.incarnation.or(present);
    }
    Some(founders)
}
