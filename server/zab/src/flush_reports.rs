//! Lets the member that holds a client count the flushes of that client's write itself.
//!
//! An entry is committed as soon as a majority has it on disk in the entry's own epoch, whoever does
//! the counting. So each voter reports its flush straight to the members whose submissions are in
//! the entry, and they need not wait for the leader to count and pass the result on. With three
//! voters, a write through a follower then takes one round trip instead of two.
//!
//! The leader may thus learn of a commit after a client has. That is safe because `sync` and new
//! sessions go through the log, behind everything that was proposed before them.

use std::collections::{BTreeMap, VecDeque};

use crate::local::Local;
use crate::{Entry, MemberId, Message, Phase, Version, Zxid};

/// What this member and each linked peer have told each other.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FlushReports(BTreeMap<MemberId, Exchange>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Exchange {
    has_our_stream: bool,
    /// The stream of the peer's submissions, once it has named it.
    stream: Option<u64>,
    /// The entries with submissions of the peer whose flush it is yet to hear of.
    owed: VecDeque<Zxid>,
    /// The latest entry that the peer has reported flushed.
    flushed: Zxid,
}

impl FlushReports {
    pub fn link_down(&mut self, peer: MemberId) {
        self.0.remove(&peer);
    }

    pub fn heard_stream(&mut self, peer: MemberId, stream: u64) {
        self.0.entry(peer).or_default().stream = Some(stream);
    }

    pub fn heard_flushed(&mut self, peer: MemberId, zxid: Zxid) {
        self.0.entry(peer).or_default().flushed = zxid;
    }

    /// This member has begun to log `entry`, while it leads or follows in `epoch`.
    pub fn appended(&mut self, entry: &Entry, epoch: u32) {
        // A later leader may still drop an inherited entry, even one that a majority holds.
        if entry.zxid.epoch() != epoch {
            return;
        }
        for exchange in self.0.values_mut() {
            if entry.submissions().iter().any(|each| Some(each.stream) == exchange.stream) {
                exchange.owed.push_back(entry.zxid);
            }
        }
    }

    /// The entries after `zxid` have left the log.
    pub fn forget_after(&mut self, zxid: Zxid) {
        self.0.values_mut().for_each(|exchange| exchange.owed.retain(|owed| *owed <= zxid));
    }

    /// A peer that knows of a commit has no use for reports of the flushes behind it.
    pub fn told_of_commit(&mut self, peer: MemberId, commit: Zxid) {
        if let Some(exchange) = self.0.get_mut(&peer) {
            while exchange.owed.pop_front_if(|owed| *owed <= commit).is_some() {}
        }
    }
}

/// Names this member's stream to new peers, and reports what has reached its disk. `leader` is the
/// member that it follows or is itself.
pub(crate) fn send(local: &mut Local, leader: Option<MemberId>) {
    let version = local.log.ensemble_version();
    let Some(membership) = local.log.membership().filter(|_| version >= Version::V2) else {
        return;
    };
    let (me, durable) = (local.settings.id, local.durable);
    // Among three voters, the leader's flush and the client's member's own are a majority already.
    let is_needed = leader == Some(me) || membership.seats().count() > 3;
    let reports = is_needed && membership.has_vote(me, local.settings.incarnation);
    let mut messages = Vec::new();
    for peer in local.peers.linked().filter(|&id| local.peers.newest_version(id) >= Some(version)) {
        let exchange = local.flush_reports.0.entry(peer).or_default();
        if !std::mem::replace(&mut exchange.has_our_stream, true) {
            messages.push((peer, Message::Stream(local.settings.stream)));
        }
        let flushed = std::iter::from_fn(|| exchange.owed.pop_front_if(|owed| *owed <= durable));
        // The leader gets acknowledgements instead.
        if let Some(zxid) = flushed.last().filter(|_| reports && Some(peer) != leader) {
            messages.push((peer, Message::Flushed(zxid)));
        }
    }
    messages.into_iter().for_each(|(peer, message)| local.send(peer, message));
}

/// How much of its log a follower that is up to date in `epoch` can tell to be committed.
pub(crate) fn committed(local: &Local, epoch: u32) -> Zxid {
    // During a change of voters, only the leader is sure to know which quorums count.
    let settled = local.log.membership().filter(|membership| {
        membership.phase == Phase::Settled && local.log.membership_is_committed(local.commit)
    });
    let Some(membership) = settled.filter(|_| local.commit < local.log.last()) else {
        return Zxid::ZERO;
    };
    let flushed_by = |id, incarnation| {
        let flushed = if (id, incarnation) == (local.settings.id, local.settings.incarnation) {
            local.durable
        } else if local
            .peers
            .notification(id)
            .is_some_and(|notification| notification.incarnation == incarnation)
        {
            local.flush_reports.0.get(&id).map_or(Zxid::ZERO, |exchange| exchange.flushed)
        } else {
            Zxid::ZERO
        };
        // A zxid of another epoch says nothing of which of this epoch's entries a disk holds.
        if flushed.epoch() == epoch { flushed } else { Zxid::ZERO }
    };
    let on_a_majority = membership.quorum_value(flushed_by).min(local.log.last());
    // A peer's word must not make this member commit half of an entry.
    if local.log.can_end_at(on_a_majority) { on_a_majority } else { Zxid::ZERO }
}
