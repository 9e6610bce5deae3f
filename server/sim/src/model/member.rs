//! One member of the model: the real [`Zab`] over the simplest disk that keeps its promises.

use std::sync::Arc;
use std::time::Duration;

use consort_zab::{
    Body, DiskOp, DiskReply, Entry, Incarnation, Input, MemberId, Now, Promise, Recovered,
    Settings, Version, Zab, Zxid,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ModelMember {
    pub id: MemberId,
    pub incarnation: Incarnation,
    /// `None` while the power is off.
    pub zab: Option<Zab>,
    pub delivered: Zxid,
    /// Operations that the disk has been given and has not done.
    pub queued: Vec<DiskOp>,
    pub log: Vec<Arc<Entry>>,
    promise: Promise,
    starts: u64,
}

impl ModelMember {
    /// What a peer is told of a new link to this member.
    pub fn link_up(&self) -> Input {
        Input::LinkUp { peer: self.id, boot: self.boot(), newest_version: Version::NEWEST }
    }

    /// Unique to this start of this data directory.
    fn boot(&self) -> u64 {
        self.incarnation << 8 | self.starts
    }

    pub fn blank(id: MemberId, incarnation: Incarnation) -> Self {
        Self {
            id,
            incarnation,
            zab: None,
            delivered: Zxid::ZERO,
            queued: Vec::new(),
            log: Vec::new(),
            promise: Promise::default(),
            starts: 0,
        }
    }

    /// Recovers from the log as production does: it applies whatever some entry says is committed.
    pub fn start(&mut self) -> &mut Zab {
        self.starts += 1;
        // The clock stands still. Every wait is over at once, which allows more than real timing
        // does, and a link that times out is a link that is cut.
        let settings = Settings {
            peer_timeout: Duration::ZERO,
            finalize_wait: Duration::ZERO,
            ..Settings::new(self.id, self.incarnation, self.boot())
        };
        self.delivered = self.log.iter().map(|entry| entry.committed).max().unwrap_or_default();
        let (applied, tail) = self.log.split_at(self.count_through(self.delivered));
        let epochs = applied.chunk_by(|a, b| a.zxid.epoch() == b.zxid.epoch());
        let recovered = Recovered {
            promise: self.promise,
            base: Zxid::ZERO,
            epoch_ends: epochs.filter_map(|epoch| Some(epoch.last()?.zxid)).collect(),
            applied: self.delivered,
            membership: applied.iter().rev().find_map(|entry| match &entry.body {
                Body::Membership(membership) => Some(membership.clone()),
                Body::Data(_) => None,
            }),
            tail: tail.to_vec(),
        };
        self.zab.insert(Zab::new(settings, recovered, Now::default()))
    }

    /// How many entries of the log lie at or before `zxid`.
    fn count_through(&self, zxid: Zxid) -> usize {
        self.log.partition_point(|entry| entry.zxid <= zxid)
    }

    /// Does every queued operation.
    pub fn flush(&mut self) -> Vec<DiskReply> {
        let queued = std::mem::take(&mut self.queued);
        let done = DiskReply::Done(queued.len());
        queued.into_iter().filter_map(|op| self.execute(op)).chain([done]).collect()
    }

    /// Cuts the power once the disk has done this many more operations.
    pub fn cut_power(&mut self, completed_ops: usize) {
        self.queued.truncate(completed_ops);
        self.flush();
        self.zab = None;
    }

    fn execute(&mut self, op: DiskOp) -> Option<DiskReply> {
        match op {
            DiskOp::Append(entry) => self.log.push(entry),
            DiskOp::Truncate(after) => self.log.truncate(self.count_through(after)),
            DiskOp::Save(promise) => self.promise = promise,
            DiskOp::AwaitEarlier => {}
            DiskOp::ReadLog { peer, after, .. } => {
                let entries = Some(self.log[self.count_through(after)..].to_vec());
                return Some(DiskReply::Entries { peer, after, entries });
            }
            DiskOp::Receive(_) | DiskOp::ReadSnapshot { .. } => {
                unreachable!("a log that is never purged needs no snapshot")
            }
        }
        None
    }
}
