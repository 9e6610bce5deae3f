//! Watches every member from outside, and panics at the first broken promise.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use consort_node::logic::replica::Replica;
use consort_zab::{
    Body, DiskOp, DiskReply, Entry, Incarnation, MemberId, Membership, Phase, Recovered, Seats,
    Version, Zxid,
};

use crate::ledger::Ledger;

/// What happened in a run, to show that it tested something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub writes: u64,
    pub epochs: u64,
    pub truncations: u64,
    pub snapshots_installed: u64,
    pub voter_changes: u64,
    pub expiries: u64,
    pub disk_failures: u64,
    /// Runs in which lost disks left no quorum, so that only safety could be checked.
    pub quorums_lost: u64,
}

impl std::ops::AddAssign for Tally {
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

/// What a data directory has said is durable.
#[derive(Default)]
struct Vouched {
    accepted_epoch: u32,
    /// It holds all that was committed up to here, and then `entries`.
    base: Zxid,
    entries: Vec<Zxid>,
}

impl Vouched {
    fn last(&self) -> Zxid {
        self.entries.last().copied().unwrap_or(self.base)
    }
}

#[derive(Default)]
pub(super) struct Audit {
    pub ledger: Ledger,
    pub tally: Tally,
    disks: BTreeMap<Incarnation, Vouched>,
    digests: BTreeMap<Zxid, u64>,
    /// When each epoch's first entry was proposed.
    epochs: BTreeMap<u32, Duration>,
    memberships: BTreeMap<Zxid, Arc<Membership>>,
    sessions: BTreeSet<i64>,
    /// Sessions that have just ended, and when the epoch in which they did so began.
    pub ended: Vec<(i64, Duration)>,
}

impl Audit {
    pub fn logged(&mut self, member: MemberId, entry: &Arc<Entry>, now: Duration) {
        self.ledger.logged(member, entry).unwrap();
        self.epochs.entry(entry.zxid.epoch()).or_insert(now);
        self.tally.epochs = self.epochs.len() as u64;
        if let Body::Membership(membership) = &entry.body
            && self.memberships.insert(entry.zxid, membership.clone()).is_none()
        {
            self.tally.voter_changes += u64::from(matches!(membership.phase, Phase::Joint(_)));
        }
    }

    pub fn delivered(&mut self, member: MemberId, previous: Zxid, entry: &Arc<Entry>) {
        let holds = |_, disk| {
            self.disks
                .get(&disk)
                .is_some_and(|disk| disk.entries.binary_search(&entry.zxid).is_ok())
        };
        self.ledger.delivered(member, previous, entry, holds).unwrap();
    }

    /// A proposal says that `zxid` is committed, which a restart acts on even if nobody has
    /// delivered it.
    pub fn declared_committed(&mut self, member: MemberId, zxid: Zxid) {
        while zxid.epoch() == self.ledger.last().epoch()
            && let Some(entry) = self.ledger.next_in_epoch().filter(|entry| entry.zxid <= zxid)
        {
            self.delivered(member, self.ledger.last(), &entry);
        }
    }

    /// From here on a crash may or may not leave what these operations remove.
    pub fn disk_begins(&mut self, disk: Incarnation, ops: &[DiskOp]) {
        for op in ops {
            if let DiskOp::Truncate(after) = *op {
                self.tally.truncations += 1;
                self.disks.entry(disk).or_default().entries.retain(|zxid| *zxid <= after);
            } else if let DiskOp::Receive(chunk) = op
                && chunk.is_last
            {
                self.disks.entry(disk).or_default().entries.retain(|zxid| *zxid <= chunk.zxid);
            }
        }
    }

    pub fn disk_done(&mut self, disk: Incarnation, ops: &[DiskOp], replies: &[DiskReply]) {
        let vouched = self.disks.entry(disk).or_default();
        for op in ops {
            match op {
                DiskOp::Append(entry) => vouched.entries.push(entry.zxid),
                DiskOp::Truncate(after) => vouched.entries.retain(|zxid| zxid <= after),
                DiskOp::Save(promise) => vouched.accepted_epoch = promise.accepted_epoch,
                _ => {}
            }
        }
        for reply in replies {
            if let DiskReply::Installed { zxid, .. } = *reply {
                self.tally.snapshots_installed += 1;
                (vouched.base, vouched.entries) = (zxid, Vec::new());
            }
        }
    }

    pub fn recovered(&mut self, member: MemberId, disk: Incarnation, recovered: &Recovered) {
        let found = Vouched {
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

    pub fn forget(&mut self, disk: Incarnation) {
        self.disks.remove(&disk);
    }

    /// Whether more than a founding has reached this disk.
    pub fn holds_history(&self, disk: Incarnation) -> bool {
        self.disks.get(&disk).is_some_and(|disk| disk.last().counter() > 0)
    }

    pub fn reached(&mut self, member: MemberId, Replica { zxid, tree, .. }: &Replica) {
        assert!(self.ledger.is_committed(*zxid), "I2: {member} applied {zxid:?}, uncommitted");
        let is_furthest = self.digests.last_key_value().is_none_or(|(last, _)| last < zxid);
        let digest = *self.digests.entry(*zxid).or_insert(tree.digest());
        assert_eq!(tree.digest(), digest, "I2: {member} differs from the others at {zxid:?}");
        if !is_furthest {
            return;
        }
        for (owner, path) in tree.ephemerals() {
            assert!(tree.session(owner).is_some(), "C1: {path} has outlived its session");
        }
        // A restart or a snapshot may have passed over the epoch in which a session ended.
        let previous = self.digests.range(..zxid).next_back().map(|(zxid, _)| zxid.epoch());
        let began = previous.and_then(|epoch| self.epochs.get(&epoch)).copied().unwrap_or_default();
        let ended = self.sessions.extract_if(.., |&session| tree.session(session).is_none());
        self.ended.extend(ended.map(|session| (session, began)));
        self.sessions.extend(tree.sessions().map(|session| session.id));
    }

    /// Each set of voters whose majority may yet be needed; none before the founding.
    pub fn electorates(&self) -> Vec<Seats> {
        let committed = self.memberships.range(..=self.ledger.last()).rev();
        let mut in_force = committed.filter(|(zxid, _)| self.ledger.is_committed(**zxid));
        let since = in_force.next().map_or(Zxid::ZERO, |(zxid, _)| *zxid);
        self.memberships.range(since..).flat_map(|(_, m)| crate::ledger::electorates(m)).collect()
    }
}
