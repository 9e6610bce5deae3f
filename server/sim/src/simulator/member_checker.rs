//! Checks each member's disk, restarts and tree from outside, and panics at the first broken
//! promise.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use consort_node::logic::replica::Replica;
use consort_zab::{
    Body, DiskOp, DiskReply, Entry, Incarnation, MemberId, Membership, Phase, Recovered, Seats,
    Version, Zxid,
};

use crate::history_checker::HistoryChecker;

/// What happened in a run, to show that it tested something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Writes to the register that clients have seen take effect.
    pub writes: u64,
    /// Epochs in which an entry was proposed.
    pub epochs: u64,
    /// Times that a member dropped the end of its log.
    pub truncations: u64,
    /// Times that a member caught up by snapshot.
    pub snapshots_installed: u64,
    /// Changes of voters that were proposed.
    pub voter_changes: u64,
    /// Sessions that expired while their client still wanted them.
    pub expiries: u64,
    /// Times that a member stopped over an error of its disk.
    pub disk_failures: u64,
    /// Runs in which lost disks left no quorum, so that only safety could be checked.
    pub quorums_lost: u64,
}

impl std::ops::AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.writes += other.writes;
        self.epochs += other.epochs;
        self.truncations += other.truncations;
        self.snapshots_installed += other.snapshots_installed;
        self.voter_changes += other.voter_changes;
        self.expiries += other.expiries;
        self.disk_failures += other.disk_failures;
        self.quorums_lost += other.quorums_lost;
    }
}

/// What a data directory has reported to be durable, and so must still hold after any crash.
#[derive(Default)]
struct DurableState {
    accepted_epoch: u32,
    /// It holds all that was committed up to here, and then `entries`.
    base: Zxid,
    entries: Vec<Zxid>,
}

impl DurableState {
    fn last(&self) -> Zxid {
        self.entries.last().copied().unwrap_or(self.base)
    }
}

#[derive(Default)]
pub(super) struct MemberChecker {
    pub history: HistoryChecker,
    pub stats: Stats,
    disks: BTreeMap<Incarnation, DurableState>,
    /// The tree's digest at each zxid, from the first member to get there.
    digests: BTreeMap<Zxid, u64>,
    /// When each epoch's first entry was proposed.
    epochs: BTreeMap<u32, Duration>,
    /// Every membership that was logged, committed or not.
    memberships: BTreeMap<Zxid, Arc<Membership>>,
    /// The sessions in the tree that is furthest along.
    sessions: BTreeSet<i64>,
    /// Sessions that have just ended, for the simulator to check against their clients.
    pub ended_sessions: Vec<EndedSession>,
}

pub(super) struct EndedSession {
    pub id: i64,
    /// When the epoch in which it ended began. The new leader owed it a full timeout from then.
    pub epoch_began: Duration,
}

impl MemberChecker {
    /// A member has begun to write an entry to its log.
    pub fn logged(&mut self, member: MemberId, entry: &Arc<Entry>, now: Duration) {
        self.history.logged(member, entry).unwrap();
        self.epochs.entry(entry.zxid.epoch()).or_insert(now);
        self.stats.epochs = self.epochs.len() as u64;
        if let Body::Membership(membership) = &entry.body
            && self.memberships.insert(entry.zxid, membership.clone()).is_none()
        {
            self.stats.voter_changes += u64::from(matches!(membership.phase, Phase::Joint(_)));
        }
    }

    /// A member whose state was at `previous` has been handed an entry.
    pub fn delivered(&mut self, member: MemberId, previous: Zxid, entry: &Arc<Entry>) {
        let holds = |_, disk| {
            self.disks
                .get(&disk)
                .is_some_and(|disk| disk.entries.binary_search(&entry.zxid).is_ok())
        };
        self.history.delivered(member, previous, entry, holds).unwrap();
    }

    /// A proposal says that `zxid` is committed. A restart would apply that much even if nobody has
    /// delivered it, so it is checked as a delivery.
    pub fn declared_committed(&mut self, member: MemberId, zxid: Zxid) {
        while zxid.epoch() == self.history.last().epoch()
            && let Some(entry) = self.history.next_in_epoch().filter(|entry| entry.zxid <= zxid)
        {
            self.delivered(member, self.history.last(), &entry);
        }
    }

    /// The disk begins these operations. From here on, a crash may rightly lose what they remove.
    pub fn disk_begins(&mut self, disk: Incarnation, ops: &[DiskOp]) {
        for op in ops {
            if let DiskOp::Truncate(after) = *op {
                self.stats.truncations += 1;
                self.disks.entry(disk).or_default().entries.retain(|zxid| *zxid <= after);
            } else if let DiskOp::Receive(chunk) = op
                && chunk.is_last
            {
                self.disks.entry(disk).or_default().entries.retain(|zxid| *zxid <= chunk.zxid);
            }
        }
    }

    /// The disk has reported these operations done. From here on, no crash may undo them.
    pub fn disk_done(&mut self, disk: Incarnation, ops: &[DiskOp], replies: &[DiskReply]) {
        let durable = self.disks.entry(disk).or_default();
        for op in ops {
            match op {
                DiskOp::Append(entry) => durable.entries.push(entry.zxid),
                DiskOp::Truncate(after) => durable.entries.retain(|zxid| zxid <= after),
                DiskOp::Save(promise) => durable.accepted_epoch = promise.accepted_epoch,
                _ => {}
            }
        }
        for reply in replies {
            if let DiskReply::Installed { snapshot, .. } = reply {
                self.stats.snapshots_installed += 1;
                durable.base = snapshot.zxid();
                durable.entries.clear();
            }
        }
    }

    /// A member has started. It must have all that its disk reported done.
    pub fn recovered(&mut self, member: MemberId, disk: Incarnation, recovered: &Recovered) {
        let found = DurableState {
            accepted_epoch: recovered.promise.accepted_epoch,
            base: recovered.applied,
            entries: recovered.tail.iter().map(|entry| entry.zxid).collect(),
        };
        let before = self.disks.entry(disk).or_default();
        let (last, epoch) = (before.last(), before.accepted_epoch);
        assert!(found.last() >= last, "I3: {member} flushed {last:?} and has {:?}", found.last());
        assert!(found.accepted_epoch >= epoch, "I1: {member} forgot its promise of epoch {epoch}");
        *before = found;
    }

    /// Whether any member has logged a membership of this version.
    pub fn has_logged(&self, version: Version) -> bool {
        self.memberships.values().any(|membership| membership.ensemble_version == version)
    }

    /// Stops holding a disk to what it reported, because the scenario has rolled it back.
    pub fn forget(&mut self, disk: Incarnation) {
        self.disks.remove(&disk);
    }

    /// Whether more than a founding has reached this disk.
    pub fn holds_history(&self, disk: Incarnation) -> bool {
        self.disks.get(&disk).is_some_and(|disk| disk.last().counter() > 0)
    }

    /// A member has applied an entry or loaded a snapshot. Its tree must equal the others' there.
    pub fn reached(&mut self, member: MemberId, replica: &Replica) {
        let Replica { zxid, tree, .. } = replica;
        assert!(self.history.is_committed(*zxid), "I2: {member} applied {zxid:?}, uncommitted");
        let is_furthest = self.digests.last_key_value().is_none_or(|(last, _)| last < zxid);
        let digest = *self.digests.entry(*zxid).or_insert(tree.digest());
        assert_eq!(tree.digest(), digest, "I2: {member} differs from the others at {zxid:?}");
        if is_furthest {
            self.check_sessions(replica);
        }
    }

    /// Checks a tree that is further along than any before it, and notes the sessions that have
    /// ended.
    fn check_sessions(&mut self, Replica { zxid, tree, .. }: &Replica) {
        for (owner, path) in tree.ephemerals() {
            assert!(tree.session(owner).is_some(), "C1: {path} has outlived its session");
        }
        // A restart or a snapshot may have skipped the epoch in which a session ended, so this
        // takes the earliest that it can have been.
        let previous = self.digests.range(..zxid).next_back().map(|(zxid, _)| zxid.epoch());
        let began = previous.and_then(|epoch| self.epochs.get(&epoch)).copied().unwrap_or_default();
        let ended = self.sessions.extract_if(.., |&session| tree.session(session).is_none());
        self.ended_sessions.extend(ended.map(|id| EndedSession { id, epoch_began: began }));
        self.sessions.extend(tree.sessions().map(|session| session.id));
    }

    /// Each set of voters whose majority may yet be needed; none before the founding.
    pub fn voter_sets(&self) -> Vec<Seats> {
        let committed = self.memberships.range(..=self.history.last()).rev();
        let mut in_force = committed.filter(|(zxid, _)| self.history.is_committed(**zxid));
        let since = in_force.next().map_or(Zxid::ZERO, |(zxid, _)| *zxid);
        self.memberships
            .range(since..)
            .flat_map(|(_, m)| crate::history_checker::voter_sets(m))
            .collect()
    }
}
