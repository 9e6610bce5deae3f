//! Which of two members is further along, and which makes the better leader.

use crate::local_member::LocalMember;
use crate::{Identity, MemberId, Notification, Priority, Zxid};

/// Orders candidates, as ZooKeeper's `totalOrderPredicate` does. The fields compare in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VoteRank {
    history: HistoryRank,
    priority: Priority,
    pub id: MemberId,
}

impl VoteRank {
    pub fn of_local(order: &HistoryOrder, local: &LocalMember) -> Self {
        Self { history: order.own, priority: local.priority(), id: local.id() }
    }

    pub fn of_peer(order: &HistoryOrder, id: MemberId, peer: &Notification) -> Self {
        Self { history: order.rank_of(peer), priority: peer.priority, id }
    }
}

/// Orders histories: a lesser one must never replace a greater. The fields compare in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HistoryRank {
    /// Failed foundings can run up higher epochs than the real ensemble has. If only zxids were
    /// compared, such an empty history could win and replace the real one.
    is_of_existing_ensemble: bool,
    last: Zxid,
}

impl HistoryRank {
    fn new(identity: Option<Identity>, last: Zxid, existing_ensemble: Option<u64>) -> Self {
        let is_of_existing_ensemble =
            identity.is_some_and(|identity| Some(identity.ensemble) == existing_ensemble);
        Self { is_of_existing_ensemble, last }
    }
}

/// Compares peers' histories with this member's, as it is when this is made.
pub(crate) struct HistoryOrder {
    /// The ensemble that this member or a peer is bound to, if any.
    existing_ensemble: Option<u64>,
    own: HistoryRank,
}

impl HistoryOrder {
    pub fn new(local: &LocalMember) -> Self {
        let existing = if local.log().is_bound() {
            local.identity()
        } else {
            let mut bound_peers = local.peers().notifications().filter(|(_, peer)| peer.bound);
            bound_peers.find_map(|(_, peer)| peer.identity)
        };
        let existing_ensemble = existing.map(|identity| identity.ensemble);
        let own = HistoryRank::new(local.identity(), local.log().last(), existing_ensemble);
        Self { existing_ensemble, own }
    }

    /// Whether the peer is ahead of this member.
    pub fn peer_is_ahead(&self, peer: &Notification) -> bool {
        self.rank_of(peer) > self.own
    }

    /// Whether the peer is behind this member.
    pub fn peer_is_behind(&self, peer: &Notification) -> bool {
        self.rank_of(peer) < self.own
    }

    fn rank_of(&self, peer: &Notification) -> HistoryRank {
        HistoryRank::new(peer.identity, peer.last, self.existing_ensemble)
    }
}
