//! Lets the member that holds a client count the flushes of that client's write itself.
//!
//! An entry is committed as soon as a majority has it on disk in the entry's own epoch, whoever
//! does the counting. So each voter reports its flush straight to the members whose submissions are
//! in the entry, and they need not wait for the leader to count and pass the result on. With three
//! voters, a write through a follower then takes one round trip instead of two.
//!
//! The leader may thus learn of a commit after a client has. That is safe because `sync` and new
//! sessions go through the log, behind everything that was proposed before them.

use std::collections::{BTreeMap, VecDeque};

use crate::local_member::LocalMember;
use crate::log::Log;
use crate::peers::Peers;
use crate::{Effect, Entry, Incarnation, MemberId, Message, Phase, Settings, Version, Zxid};

/// What this member and each linked peer have told each other of their flushes.
///
/// Invariant: an entry is reported only if it was logged in its own epoch, is still in the log, and
/// is on disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FlushReports(BTreeMap<MemberId, PeerReports>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct PeerReports {
    /// The peer has been told the stream of this member's submissions.
    knows_our_stream: bool,
    /// The stream of the peer's submissions, once it has named it.
    stream: Option<u64>,
    /// The entries that hold submissions of the peer, and whose flush it is yet to hear of.
    unreported: VecDeque<Zxid>,
    /// The latest entry that the peer has reported flushed.
    flushed: Zxid,
}

impl FlushReports {
    pub fn link_down(&mut self, peer: MemberId) {
        self.0.remove(&peer);
    }

    pub fn on_stream(&mut self, peer: MemberId, stream: u64) {
        self.0.entry(peer).or_default().stream = Some(stream);
    }

    pub fn on_flushed(&mut self, peer: MemberId, zxid: Zxid) {
        self.0.entry(peer).or_default().flushed = zxid;
    }

    /// This member has begun to log `entry`, while it leads or follows in `epoch`.
    pub fn appended(&mut self, entry: &Entry, epoch: u32) {
        // A later leader may still drop an inherited entry, even one that a majority holds. A
        // report of it could make the peer answer a write that is then lost.
        if entry.zxid.epoch() != epoch {
            return;
        }
        for peer in self.0.values_mut() {
            if entry.submissions().iter().any(|submission| Some(submission.stream) == peer.stream) {
                peer.unreported.push_back(entry.zxid);
            }
        }
    }

    /// The entries after `zxid` have left the log.
    pub fn forget_after(&mut self, zxid: Zxid) {
        for peer in self.0.values_mut() {
            peer.unreported.retain(|unreported| *unreported <= zxid);
        }
    }

    /// A peer that has been sent a commit has no use for reports of the flushes behind it.
    pub fn on_commit_sent(&mut self, peer: MemberId, commit: Zxid) {
        if let Some(peer) = self.0.get_mut(&peer) {
            peer.take_through(commit);
        }
    }

    /// Names this member's stream to new peers, and reports what has reached its disk. `leader` is
    /// the member that it follows, or itself.
    pub fn send_due(
        &mut self,
        settings: &Settings,
        log: &Log,
        peers: &Peers,
        leader: Option<MemberId>,
        effects: &mut Vec<Effect>,
    ) {
        let Some(membership) = log.membership() else { return };
        let version = membership.ensemble_version;
        if version < Version::V2 {
            return;
        }
        // The leader always reports. Followers need to only with over three voters: among three, the
        // leader and the client's own member are a majority.
        let is_needed = leader == Some(settings.id) || membership.seats().count() > 3;
        let should_report = is_needed && membership.has_vote(settings.id, settings.incarnation);
        // A peer of an older release could not decode these messages.
        for id in peers.linked().filter(|&id| peers.supports(id, version)) {
            let peer = self.0.entry(id).or_default();
            if !peer.knows_our_stream {
                peer.knows_our_stream = true;
                effects.push(Effect::Send(id, Message::Stream(settings.stream)));
            }
            let newly_flushed = peer.take_through(log.durable());
            let gets_acks_instead = Some(id) == leader;
            if let Some(zxid) = newly_flushed
                && should_report
                && !gets_acks_instead
            {
                effects.push(Effect::Send(id, Message::Flushed(zxid)));
            }
        }
    }

    fn flushed_by(&self, peer: MemberId) -> Zxid {
        self.0.get(&peer).map_or(Zxid::ZERO, |peer| peer.flushed)
    }
}

impl PeerReports {
    /// Removes the unreported entries up to `zxid`, and returns the last of them.
    fn take_through(&mut self, zxid: Zxid) -> Option<Zxid> {
        let mut last = None;
        while let Some(taken) = self.unreported.pop_front_if(|unreported| *unreported <= zxid) {
            last = Some(taken);
        }
        last
    }
}

/// The zxid that the reports show to be committed, for a follower that is up to date in `epoch`.
/// It is zero if they show nothing.
pub(crate) fn flushed_by_quorum(local: &LocalMember, epoch: u32) -> Zxid {
    let log = local.log();
    let Some(membership) = log.membership() else { return Zxid::ZERO };
    // During a change of voters, only the leader is sure to know which quorums count.
    let voters_are_settled = membership.phase == Phase::Settled && log.is_membership_committed();
    let has_uncommitted = log.committed() < log.last();
    if !voters_are_settled || !has_uncommitted {
        return Zxid::ZERO;
    }
    let on_a_quorum = membership.quorum_value(|id, incarnation| {
        let flushed = flushed_by_voter(local, id, incarnation);
        // A zxid of another epoch says nothing of which of this epoch's entries a disk holds.
        if flushed.epoch() == epoch { flushed } else { Zxid::ZERO }
    });
    let committed = on_a_quorum.min(log.last());
    // A faulty peer's report must not make this member commit half of an entry.
    if log.can_end_at(committed) { committed } else { Zxid::ZERO }
}

fn flushed_by_voter(local: &LocalMember, id: MemberId, incarnation: Incarnation) -> Zxid {
    if local.is_me(id, incarnation) {
        return local.log().durable();
    }
    // A peer that is back on a new disk must not be counted in the place of its old one.
    let holds_the_seat =
        local.peers().notification(id).is_some_and(|peer| peer.incarnation == incarnation);
    if holds_the_seat { local.flush_reports().flushed_by(id) } else { Zxid::ZERO }
}
