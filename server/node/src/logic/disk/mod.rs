//! Carries out the consensus layer's disk operations, and takes snapshots.
//!
//! It has no thread of its own: whoever calls it waits for the disk.

mod catch_up;
mod pace;
mod policy;
mod prepared;

use std::collections::VecDeque;

use consort_store::{
    Error, ErrorKind, FinishedSnapshot, Flush, Flushed, IncomingSnapshot, ObsoleteFiles,
    SnapshotWriter, Store, Usage,
};
use consort_zab::{Body, DiskOp, DiskReply, LoadedSnapshot, Membership, SnapshotChunk, Zxid};

use self::catch_up::CatchUpReader;
pub use self::catch_up::TreeSize;
pub(crate) use self::pace::Pace;
use self::policy::Growth;
pub use self::policy::SnapshotPolicy;
pub(crate) use self::prepared::MARKER;
pub use self::prepared::require_prepared;
use crate::Fatal;
use crate::logic::codec;
use crate::logic::durable::{self, StateFile};
use crate::logic::replica::FrozenReplica;

/// A follower that catches up holds back the purge, but by no more snapshots than this: a stuck
/// one must not fill the leader's disk.
const MAX_PINNED_SNAPSHOTS: usize = 6;

/// A member's store, as the consensus layer uses it.
pub struct Disk {
    store: Store,
    state: StateFile,
    incoming: Option<IncomingSnapshot>,
    transactions_since_snapshot: u64,
    /// The zxids of the latest snapshots, oldest first.
    pinnable: VecDeque<u64>,
    catch_up: CatchUpReader,
    /// A frozen replica whose last entries were committed by other members' disks, and have yet to reach
    /// this one. The log must be able to go on from a snapshot.
    awaiting_log: Option<FrozenReplica>,
    /// For each flush that is under way, its last zxid and how many operations it completes.
    unreported: VecDeque<(u64, usize)>,
    scratch: Vec<u8>,
}

/// A snapshot to be written, on any thread.
pub struct SnapshotJob {
    frozen: FrozenReplica,
    writer: SnapshotWriter,
}

impl SnapshotJob {
    /// Writes and flushes the file, for [`Disk::finish_snapshot`] to take into use.
    pub fn run(mut self) -> Result<FinishedSnapshot, Fatal> {
        durable::write_snapshot(self.frozen, &mut self.writer)?;
        Ok(self.writer.finish()?)
    }
}

impl Disk {
    pub(crate) fn new(store: Store, state: StateFile) -> Self {
        Self {
            store,
            state,
            incoming: None,
            transactions_since_snapshot: 0,
            pinnable: VecDeque::new(),
            catch_up: CatchUpReader::default(),
            awaiting_log: None,
            unreported: VecDeque::new(),
            scratch: Vec::new(),
        }
    }

    /// Call this before [`Self::execute`]. If a follower among `ops` may be sent a snapshot in
    /// place of the log, it learns from `measure` how large one would be.
    pub fn prepare_for(&mut self, ops: &[DiskOp], measure: impl FnOnce() -> TreeSize) {
        if ops.iter().any(|op| matches!(op, DiskOp::ReadLog { or_snapshot: true, .. })) {
            self.catch_up.set_tree_size(measure());
        }
    }

    /// Does all of `ops` with one flush. After an error nothing may be acknowledged.
    pub fn execute(&mut self, ops: Vec<DiskOp>) -> Result<Vec<DiskReply>, Fatal> {
        let count = ops.len();
        let mut replies = Vec::new();
        for op in ops {
            self.carry_out(op, &mut replies)?;
        }
        self.store.flush()?;
        assert_eq!(self.store.durable(), self.store.last(), "what is acknowledged is on disk");
        let earlier: usize = self.unreported.drain(..).map(|(_, count)| count).sum();
        replies.push(DiskReply::Done(earlier + count));
        Ok(replies)
    }

    /// Whether `ops` may go to [`Self::begin_flush`] instead of [`Self::execute`].
    pub fn may_overlap(&self, ops: &[DiskOp]) -> bool {
        let only_appends = ops.iter().all(|op| matches!(op, DiskOp::Append(_)));
        only_appends && !ops.is_empty() && self.store.may_begin_flush()
    }

    /// Writes `ops`, and does not wait for the disk. Run the flush on any thread.
    pub fn begin_flush(&mut self, ops: Vec<DiskOp>) -> Result<Flush, Fatal> {
        assert!(self.may_overlap(&ops), "these operations must wait for the disk");
        let count = ops.len();
        ops.into_iter().try_for_each(|op| self.carry_out(op, &mut Vec::new()))?;
        self.unreported.push_back((self.store.last(), count));
        Ok(self.store.begin_flush()?)
    }

    /// Takes outcomes in any order. After an error nothing may be acknowledged.
    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<Vec<DiskReply>, Fatal> {
        self.store.finish_flush(flushed)?;
        // A flush that ends before an earlier one does not move this: its entries are of no use
        // while a power cut could still leave a hole before them.
        let durable = self.store.durable();
        let mut count = 0;
        while let Some((_, ops)) = self.unreported.pop_front_if(|(last, _)| *last <= durable) {
            count += ops;
        }
        Ok(if count > 0 { vec![DiskReply::Done(count)] } else { Vec::new() })
    }

    fn carry_out(&mut self, op: DiskOp, replies: &mut Vec<DiskReply>) -> Result<(), Fatal> {
        match op {
            DiskOp::Append(entry) => {
                // A transfer that was abandoned must not keep its space.
                self.incoming = None;
                if let Body::Membership(membership) = &entry.body {
                    self.raise_format_for(membership)?;
                }
                self.scratch.clear();
                codec::append(&entry, &mut self.scratch);
                self.store.append(entry.zxid.0, &[&self.scratch])?;
                self.transactions_since_snapshot += entry.zxid.0 - entry.first_zxid().0 + 1;
            }
            DiskOp::Truncate(after) => self.store.truncate(after.0)?,
            DiskOp::Save(promise) => {
                self.state.promise = promise;
                self.store.save_state(&codec::to_vec(&self.state))?;
            }
            DiskOp::AwaitEarlier => {}
            DiskOp::Receive(chunk) => match self.receive(&chunk, replies) {
                Err(error) if error.kind() == ErrorKind::Transfer => {
                    tracing::warn!("{error}");
                    replies.extend(chunk.is_last.then_some(DiskReply::Rejected));
                }
                outcome => outcome?,
            },
            DiskOp::ReadLog { peer, after, max_bytes, or_snapshot } => {
                let records = if or_snapshot && self.catch_up.prefers_snapshot(&self.store, after) {
                    None
                } else {
                    self.catch_up.read_log(&mut self.store, after, max_bytes)?
                };
                let entries = records.map(|all| all.iter().map(durable::read_entry).collect());
                replies.push(DiskReply::Entries { peer, after, entries: entries.transpose()? });
            }
            DiskOp::ReadSnapshot { peer, at, max_bytes } => {
                let chunk = self.catch_up.read_chunk(&mut self.store, peer, at, max_bytes)?;
                replies.push(DiskReply::Chunk { peer, at, chunk });
            }
        }
        Ok(())
    }

    /// Comes before history of this membership's version reaches the disk.
    fn raise_format_for(&mut self, membership: &Membership) -> Result<(), Error> {
        let format = durable::directory_format(membership.ensemble_version);
        self.store.raise_format(format, &codec::to_vec(&self.state))
    }

    fn receive(
        &mut self,
        chunk: &SnapshotChunk,
        replies: &mut Vec<DiskReply>,
    ) -> Result<(), Error> {
        let zxid = chunk.zxid;
        let bad = |cause: &str| Error::BadTransfer { zxid: zxid.0, cause: cause.to_owned() };
        let mut incoming = match self.incoming.take().filter(|_| chunk.offset > 0) {
            Some(incoming) => incoming,
            None => self.store.receive_snapshot(zxid.0)?,
        };
        incoming.write_chunk(chunk.offset, &chunk.bytes)?;
        if !chunk.is_last {
            self.incoming = Some(incoming);
            return Ok(());
        }
        let staged = incoming.finish()?;
        let replica = durable::read_snapshot(staged.reader()?).map_err(|error| match error {
            Error::Damaged { cause, .. } => bad(&cause),
            other => other,
        })?;
        let membership = replica.membership.clone().ok_or_else(|| bad("it names no members"))?;
        self.raise_format_for(&membership)?;
        self.store.install(staged)?;
        assert_eq!(replica.zxid.0, self.store.last(), "the log goes on from the installed state");
        self.catch_up = CatchUpReader::default();
        self.awaiting_log = None;
        tracing::info!("installed the leader's snapshot at {zxid}");
        self.transactions_since_snapshot = 0;
        let snapshot = LoadedSnapshot::new(zxid, replica);
        replies.push(DiskReply::Installed { snapshot, membership });
        Ok(())
    }

    /// Whether the log has grown enough, a file is damaged, or a follower waits for a snapshot.
    pub fn is_snapshot_due(&self, policy: SnapshotPolicy) -> bool {
        let growth = Growth {
            last_snapshot_bytes: self.store.snapshot().map_or(0, |snapshot| snapshot.bytes),
            bytes: self.store.logged_since_snapshot(),
            transactions: self.transactions_since_snapshot,
        };
        self.store.needs_snapshot()
            || self.catch_up.awaits_snapshot(&self.store)
            || policy.is_due(growth, || self.store.has_spare_space())
    }

    /// `freeze` gives the current state. `None` if the store has a snapshot at least as new
    /// already, or if that state is ahead of the log on disk: then call again after the next batch.
    pub fn begin_snapshot(
        &mut self,
        freeze: impl FnOnce() -> Option<FrozenReplica>,
    ) -> Result<Option<SnapshotJob>, Fatal> {
        let Some(frozen) = self.awaiting_log.take().or_else(freeze) else { return Ok(None) };
        if frozen.zxid.0 > self.store.last() {
            // Under load, every newer state would be ahead of the log too.
            self.awaiting_log = Some(frozen);
            return Ok(None);
        }
        let is_covered = self.store.snapshot().is_some_and(|newest| newest.zxid >= frozen.zxid.0);
        // This may be the state that an install has just replaced.
        if is_covered || frozen.zxid.0 < self.store.base() {
            return Ok(None);
        }
        self.transactions_since_snapshot = 0;
        Ok(Some(SnapshotJob { writer: self.store.begin_snapshot(frozen.zxid.0)?, frozen }))
    }

    /// Takes the snapshot into use, and gives back the files that are no longer needed.
    /// `needed_after` is [`Zab::log_needed_after`](consort_zab::Zab::log_needed_after).
    pub fn finish_snapshot(
        &mut self,
        finished: FinishedSnapshot,
        needed_after: Option<Zxid>,
    ) -> Result<ObsoleteFiles, Fatal> {
        self.pinnable.push_back(finished.info().zxid);
        let is_full = self.pinnable.len() >= MAX_PINNED_SNAPSHOTS;
        let floor = self.pinnable.pop_front_if(|_| is_full).unwrap_or(0);
        self.store.add_snapshot(finished)?;
        Ok(self.store.purge(needed_after.map(|zxid| zxid.0.max(floor))))
    }

    /// How much of the disk is used, for metrics.
    pub fn usage(&self) -> Result<Usage, Error> {
        self.store.usage()
    }
}
