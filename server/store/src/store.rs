//! The open store: what the disk thread calls.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::dir::{Dir, FileName, ObsoleteFiles};
use crate::log::{Flush, Flushed, Log, Record};
use crate::snapshot::{
    Chunk, FinishedSnapshot, IncomingSnapshot, SnapshotInfo, SnapshotReader, SnapshotWriter,
    StagedSnapshot,
};
use crate::{DirLock, DirectoryFormat, Error, Fs, Recovery, Result, state};

/// The disk has room while it could hold this many more snapshots, or runs of four segments.
const ROOM_FACTOR: u64 = 16;

/// Sizes and counts. Tests shrink them so that their limits are reached.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many snapshots [`Store::purge`] keeps; at least one.
    pub snapshots_kept: usize,
    /// The log moves on to a new file past this size.
    pub segment_bytes: u64,
    /// How many zeros are written ahead of small flushes, which then sync no metadata. ZooKeeper
    /// calls this `preAllocSize`.
    pub preallocate_bytes: usize,
    /// The unit in which the kernel caches and writes files; a multiple of 512.
    pub page_bytes: usize,
    /// A snapshot is checksummed in blocks of this size.
    pub snapshot_block_bytes: usize,
    /// A snapshot is synced in steps of this size, so that a flush never waits behind more.
    pub snapshot_sync_bytes: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            snapshots_kept: 3,
            segment_bytes: 16 << 20,
            preallocate_bytes: 256 << 10,
            page_bytes: 4 << 10,
            snapshot_block_bytes: 256 << 10,
            snapshot_sync_bytes: 2 << 20,
        }
    }
}

/// How much space the store takes, and how much is left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The total size of the snapshot files.
    pub snapshot_bytes: u64,
    /// The total size of the log files, including those that wait to be reused.
    pub log_bytes: u64,
    /// The lesser of the free space under the two directories.
    pub free_bytes: u64,
}

/// A locked and recovered data directory.
///
/// Once a change has failed, what is on disk is unknown, so every later change fails too.
pub struct Store {
    pub(crate) data: Dir,
    pub(crate) log: Log,
    pub(crate) options: Options,
    pub(crate) format: DirectoryFormat,
    /// Oldest first. The log reaches back to each.
    pub(crate) snapshots: Vec<SnapshotInfo>,
    /// The zxids of snapshots that were found damaged, and whose files are yet to be deleted.
    pub(crate) damaged_snapshots: BTreeSet<u64>,
    /// What `log.bytes_written()` was when the newest snapshot began.
    pub(crate) written_at_snapshot: u64,
    /// Numbers the temporary files, so that snapshots being written at once do not share a name.
    pub(crate) temporary_files_created: u64,
    /// A write or sync has failed. See [`Store::unless_stopped`].
    pub(crate) stopped: bool,
    pub(crate) _locks: Vec<DirLock>,
}

impl Store {
    /// Locks the directories, creating them if need be, and picks the newest sound snapshot.
    /// They may be the same directory. No file changes until [`Recovery::replay`] has succeeded.
    pub fn open(
        fs: Arc<dyn Fs>,
        data_dir: &Path,
        log_dir: &Path,
        options: Options,
    ) -> Result<Recovery> {
        Recovery::begin(fs, data_dir, log_dir, options)
    }

    /// Replaces the state, atomically and durably. Save one before the first record or snapshot.
    pub fn save_state(&mut self, state: &[u8]) -> Result<()> {
        self.unless_stopped(|store| state::save(&store.data, store.format, state))
    }

    /// Marks the directory as having at least this format, and saves `state` with the mark. Call it
    /// before storing what needs that format: an older release then refuses the directory and says
    /// why, instead of taking what it cannot read for damage.
    pub fn raise_format(&mut self, format: DirectoryFormat, state: &[u8]) -> Result<()> {
        if format <= self.format {
            return Ok(());
        }
        self.format = format;
        self.save_state(state)
    }

    /// Buffers a record whose body is `parts`, joined. Zxids must rise.
    ///
    /// Earlier records are flushed first if several megabytes wait, or if this one opens an epoch.
    pub fn append(&mut self, zxid: u64, parts: &[&[u8]]) -> Result<()> {
        self.unless_stopped(|store| store.log.append(zxid, parts))
    }

    /// Makes every appended record durable, with one write and one `fdatasync`.
    pub fn flush(&mut self) -> Result<()> {
        self.unless_stopped(|store| store.log.flush())
    }

    /// Whether the directory's format allows [`begin_flush`](Self::begin_flush).
    pub fn may_begin_flush(&self) -> bool {
        self.format >= DirectoryFormat::V2
    }

    /// Writes the buffered records, of which there must be at least one, and returns their sync for
    /// another thread to run. It sometimes blocks on the flushes in flight, as when a file is full.
    pub fn begin_flush(&mut self) -> Result<Flush> {
        self.unless_stopped(|store| {
            // A release that knows only format 1 would take an overlapping flush for damage.
            if !store.may_begin_flush() {
                return Err(Error::Misuse("flushes of format 1 cannot overlap".into()));
            }
            store.log.begin_flush()
        })
    }

    /// Takes the outcome of a [`Flush`]. Outcomes may come in any order: a flush's records are
    /// [durable](Self::durable) once it and all the flushes before it have finished.
    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<()> {
        self.unless_stopped(|store| store.log.finish_flush(flushed))
    }

    /// Atomically and durably drops the records after `after`, and flushes the rest.
    /// `after` is [`base`](Self::base) or a record's zxid, and no snapshot may be later.
    pub fn truncate(&mut self, after: u64) -> Result<()> {
        self.unless_stopped(|store| match store.snapshot() {
            Some(SnapshotInfo { zxid, .. }) if zxid > after => Err(Error::Misuse(format!(
                "cannot truncate to {after:#x}, before the snapshot at {zxid:#x}"
            ))),
            _ => store.log.truncate(after),
        })
    }

    /// The records that follow `after`, flushed or not, until their bodies reach `max_bytes`: at
    /// least one, unless `after` is the last. `None` if `after` is neither [`base`](Self::base)
    /// nor the zxid of a record that the log still holds.
    pub fn read(&self, after: u64, max_bytes: usize) -> Result<Option<Vec<Record>>> {
        self.log.read(after, max_bytes)
    }

    /// The zxid just before the oldest record held; 0 if the log is whole from its beginning.
    pub fn base(&self) -> u64 {
        self.log.base()
    }

    /// The zxid of the last record appended, or the base if there is none.
    pub fn last(&self) -> u64 {
        self.log.last()
    }

    /// The zxid up to which the log would outlive a power cut.
    pub fn durable(&self) -> u64 {
        self.log.durable()
    }

    /// The last zxid of each epoch from the base (unless that is 0) to the last record, rising.
    pub fn epoch_ends(&self) -> Vec<u64> {
        self.log.epoch_ends()
    }

    /// Whether the records after `after`, up to `through`, fill more than a log file and take more
    /// than `bytes`. It counts only whole files, so it may answer no when they barely do.
    pub fn is_log_larger_than(&self, bytes: u64, after: u64, through: u64) -> bool {
        self.log.bytes_between(after, through) > bytes.max(self.options.segment_bytes)
    }

    /// The newest snapshot.
    pub fn snapshot(&self) -> Option<SnapshotInfo> {
        self.snapshots.last().copied()
    }

    /// How many bytes the log has grown by since the newest snapshot began.
    pub fn logged_since_snapshot(&self) -> u64 {
        self.log.bytes_written() - self.written_at_snapshot
    }

    /// Begins a snapshot of the state at `zxid`, a committed record of this log, which is flushed
    /// first if need be. Fill and finish the writer on any thread, then [`add_snapshot`](Self::add_snapshot).
    pub fn begin_snapshot(&mut self, zxid: u64) -> Result<SnapshotWriter> {
        // Otherwise a power cut could leave a snapshot that the log does not reach.
        if zxid > self.durable() {
            self.flush()?;
        }
        match self.log.require_record(zxid) {
            // A damaged log must not prevent a snapshot, since a snapshot is what repairs it.
            Ok(()) | Err(Error::Damaged { .. }) => self.begin_replacement(zxid),
            Err(error) => Err(error),
        }
    }

    /// Begins a snapshot that is not part of this log's history, as a restore does. Fill the
    /// writer, [`stage`](SnapshotWriter::stage) it, then [`install`](Self::install).
    pub fn begin_replacement(&mut self, zxid: u64) -> Result<SnapshotWriter> {
        let temporary = self.next_temporary_name();
        let (lineage, written) = (self.log.lineage(), self.log.bytes_written());
        SnapshotWriter::create(&self.data, temporary, zxid, lineage, written, &self.options)
    }

    /// Takes a finished snapshot into use. If an install or a purge has made it obsolete while it
    /// was being written, it is deleted instead, and the answer is `false`.
    pub fn add_snapshot(&mut self, finished: FinishedSnapshot) -> Result<bool> {
        let FinishedSnapshot { info, lineage, log_written } = finished;
        let history_was_replaced = lineage != self.log.lineage();
        let log_no_longer_reaches_it = info.zxid < self.base();
        if history_was_replaced || log_no_longer_reaches_it {
            self.data.remove(FileName::Snapshot { lineage, zxid: info.zxid })?;
            return Ok(false);
        }
        self.snapshots.retain(|other| other.zxid != info.zxid);
        self.damaged_snapshots.remove(&info.zxid);
        self.snapshots.push(info);
        self.snapshots.sort_by_key(|snapshot| snapshot.zxid);
        self.written_at_snapshot = self.written_at_snapshot.max(log_written);
        self.assert_snapshots_fit_log();
        Ok(true)
    }

    /// Gives up all but the configured number of snapshots, and the log before the oldest one kept.
    /// Most of the log's files are kept for reuse. Delete the obsolete ones on another thread.
    ///
    /// While a follower is being caught up, pass the zxid that it needs as `pinned`. That keeps any
    /// snapshot at or after that zxid, and the log after it.
    ///
    /// A damaged file goes as soon as a snapshot covers it, pinned or not, and so does all the log
    /// before it.
    pub fn purge(&mut self, pinned: Option<u64>) -> ObsoleteFiles {
        let mut obsolete = ObsoleteFiles::default();
        let lineage = self.log.lineage();
        let Some(newest) = self.snapshot() else { return obsolete };
        for zxid in self.damaged_snapshots.extract_if(..newest.zxid, |_| true) {
            obsolete.add(&self.data, FileName::Snapshot { lineage, zxid });
        }
        let Some(keep_from) = self.oldest_zxid_to_keep(newest, pinned) else { return obsolete };
        for SnapshotInfo { zxid, .. } in self.snapshots.extract_if(.., |s| s.zxid < keep_from) {
            obsolete.add(&self.data, FileName::Snapshot { lineage, zxid });
        }
        self.log.purge(keep_from, self.has_spare_space(), &mut obsolete);
        assert_eq!(self.snapshot(), Some(newest), "a purge keeps the newest snapshot");
        self.assert_snapshots_fit_log();
        obsolete
    }

    /// The zxid before which a purge may drop history, or `None` if it must keep all of it.
    fn oldest_zxid_to_keep(&self, newest: SnapshotInfo, pinned: Option<u64>) -> Option<u64> {
        // Until there are enough snapshots, the whole log is kept in case they are all damaged.
        let surplus = self.snapshots.len().checked_sub(self.options.snapshots_kept.max(1));
        let by_retention = surplus.map(|surplus| {
            let oldest_retained = self.snapshots[surplus].zxid;
            pinned.map_or(oldest_retained, |pinned| pinned.min(oldest_retained))
        });
        // Nothing can be replayed across damage, so what lies before it is of no use.
        let by_damage = self.log.damaged_through().filter(|&zxid| zxid <= newest.zxid);
        by_retention.into_iter().chain(by_damage).max()
    }

    /// Stops relying on the snapshot or log file that a read has reported as [`Error::Damaged`].
    /// The caller still has the state in memory, and should take a snapshot of it while
    /// [`needs_snapshot`](Self::needs_snapshot). False if the damage was known already.
    pub fn mark_damaged(&mut self, path: &Path) -> Result<bool> {
        self.unless_stopped(|store| match FileName::of(path) {
            Some(FileName::Segment(number)) => store.log.mark_damaged(number),
            Some(FileName::Snapshot { zxid, .. }) => Ok(store.mark_snapshot_damaged(zxid)),
            _ => Err(Error::Misuse(format!("{} holds no history", path.display()))),
        })
    }

    /// As [`mark_damaged`](Self::mark_damaged), for a snapshot that is in doubt for some other reason.
    pub fn mark_snapshot_damaged(&mut self, zxid: u64) -> bool {
        self.snapshots.retain(|snapshot| snapshot.zxid != zxid);
        self.damaged_snapshots.insert(zxid)
    }

    /// Whether a file is damaged, and no snapshot covers it yet.
    pub fn needs_snapshot(&self) -> bool {
        let damage = self.damaged_snapshots.last().copied().into_iter();
        let Some(damaged_through) = damage.chain(self.log.damaged_through()).max() else {
            return false;
        };
        self.snapshot().is_none_or(|newest| newest.zxid < damaged_through)
    }

    /// The next part of a snapshot's file, for a peer's [`IncomingSnapshot`]. `offset` is 0 or
    /// where the last part ended. A part is whole blocks, until they reach `max_bytes`.
    /// `None` if the snapshot is gone.
    pub fn read_snapshot_chunk(
        &self,
        zxid: u64,
        offset: u64,
        max_bytes: usize,
    ) -> Result<Option<Chunk>> {
        if self.snapshots.iter().all(|snapshot| snapshot.zxid != zxid) {
            return Ok(None);
        }
        let file = self.data.open(FileName::Snapshot { lineage: self.log.lineage(), zxid })?;
        SnapshotReader::new(file, zxid)?.chunk_at(offset, max_bytes).map(Some)
    }

    /// Begins to receive a peer's snapshot. Dropping the result leaves no trace.
    pub fn receive_snapshot(&mut self, zxid: u64) -> Result<IncomingSnapshot> {
        let temporary = self.next_temporary_name();
        IncomingSnapshot::create(&self.data, temporary, zxid, &self.options)
    }

    /// Replaces all history with `staged` and an empty log based on it. After a crash the
    /// directories hold either all of the old history or only the new.
    pub fn install(&mut self, staged: StagedSnapshot) -> Result<()> {
        self.unless_stopped(|store| {
            let (info, lineage) = (staged.info(), store.log.lineage());
            // Recovery ignores a snapshot until a log of its lineage exists. So a crash between
            // these two steps leaves the old history, and never the new snapshot with the old log.
            staged.publish(store.log.next_lineage())?;
            store.log.reset(info.zxid)?;
            store.written_at_snapshot = store.log.bytes_written();
            let mut obsolete = std::mem::take(&mut store.damaged_snapshots);
            obsolete.extend(store.snapshots.drain(..).map(|old| old.zxid));
            store.snapshots.push(info);
            store.assert_snapshots_fit_log();
            obsolete
                .into_iter()
                .try_for_each(|zxid| store.data.remove(FileName::Snapshot { lineage, zxid }))
        })
    }

    /// Measures the store's files and the free space. It lists the directories, so call it now and
    /// then rather than with every flush.
    pub fn usage(&self) -> Result<Usage> {
        let logs = self.log.dir();
        Ok(Usage {
            snapshot_bytes: self.data.bytes(|name| matches!(name, FileName::Snapshot { .. }))?,
            log_bytes: logs.bytes(|name| matches!(name, FileName::Segment(_)))?,
            free_bytes: self.free_bytes()?,
        })
    }

    /// Whether so much space is free that some may be spent on speed, as by keeping purged log
    /// files for reuse.
    pub fn has_spare_space(&self) -> bool {
        let unit = self.snapshot().map_or(0, |it| it.bytes).max(4 * self.options.segment_bytes);
        self.free_bytes().is_ok_and(|free| free / ROOM_FACTOR > unit)
    }

    /// A restart can begin from any snapshot, so the durable log must go on from each.
    pub(crate) fn assert_snapshots_fit_log(&self) {
        let (held, snapshots) = (self.base()..=self.durable(), &self.snapshots);
        let fit = snapshots.iter().all(|snapshot| held.contains(&snapshot.zxid));
        assert!(fit, "the log holds {held:x?}, and the snapshots are {snapshots:x?}");
        assert!(snapshots.is_sorted_by(|a, b| a.zxid < b.zxid), "out of order: {snapshots:x?}");
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.data.free_bytes()?.min(self.log.dir().free_bytes()?))
    }

    fn next_temporary_name(&mut self) -> FileName {
        self.temporary_files_created += 1;
        FileName::Temporary(self.temporary_files_created)
    }

    /// Makes a change on disk, unless an earlier one has failed.
    ///
    /// After a failed sync Linux gives up on the unwritten pages, and lets the next sync succeed.
    /// To carry on would then acknowledge records that lie behind a hole.
    fn unless_stopped<T>(&mut self, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.stopped {
            return Err(Error::Stopped { dir: self.data.path().to_owned() });
        }
        let outcome = change(self);
        if let Err(error) = &outcome {
            // Misuse is found before anything is written.
            self.stopped = !matches!(error, Error::Misuse(_));
        }
        outcome
    }
}
