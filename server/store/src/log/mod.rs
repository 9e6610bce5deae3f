//! The log: a chain of segment files, of which only the newest is written.
//!
//! A record passes through three stages. [`Log::append`] puts it in the pending batch, in memory.
//! [`Log::write_pending`] writes that batch to the active segment. A sync makes it durable, and
//! only then may it be acknowledged.
//!
//! No record is ever erased in place. To roll the log, cut a torn tail, truncate, or begin a new
//! history, the log atomically creates a segment whose header says which record it follows. So a
//! crash leaves either the old log or the new one.
//!
//! A segment holds records of one epoch, so the headers alone say where each epoch ends.

mod batch;
mod chain;
mod collector;
mod flush;
mod seal;
mod segment;
mod spares;

pub use batch::{MAX_RECORD_BYTES, Record};
pub(crate) use chain::{Chain, Tail};
pub use flush::{Flush, Flushed};

use crate::dir::{Dir, FileName, ObsoleteFiles, OpenFile};
use crate::fs::SECTOR;
use crate::{Access, Error, Options, Result};
use batch::{MAX_UNSYNCED_SECTORS, PendingBatch};
use collector::Collector;
use flush::{FlushesInFlight, LogEnd};
use seal::Seal;
use segment::{FIRST_SECTOR, Header, Predecessor, Segment, SegmentReader, offset_of};
use spares::SpareSegments;

/// A batch is flushed once it has reached this size, because a reader holds a whole batch in
/// memory.
const MAX_PENDING_BYTES: usize = 4 << 20;
/// Zeros are written ahead only of flushes up to this size. For larger ones, writing the blocks
/// twice costs more than syncing the file's new size.
const SMALL_FLUSH_BYTES: usize = 16 << 10;

/// The open transaction log. It keeps `base() <= durable() <= last_written <= last`.
pub(crate) struct Log {
    dir: Dir,
    options: Options,
    /// Which history this is: the number of the segment that began it. Installing a snapshot begins
    /// a new one, and snapshots of any other are ignored.
    lineage: u64,
    /// The segments before the active one, oldest first.
    closed: Vec<Segment>,
    /// The segment that is being written.
    active: Segment,
    spares: SpareSegments,
    /// The number of the newest segment that is known to be damaged. It is never the active one.
    damaged: Option<u64>,
    /// The active segment's file.
    file: OpenFile,
    /// The size of that file, including the zeros that were written ahead.
    file_bytes: u64,
    seal: OpenFile,
    /// The records that are appended and not yet written.
    pending: PendingBatch,
    /// Where a batch is laid out in sectors. It is kept so that a flush need not allocate.
    write_buffer: Vec<u8>,
    in_flight: FlushesInFlight,
    /// The zxid of the last record appended.
    last: u64,
    /// The last record that is in the file rather than in `pending`.
    last_written: u64,
    /// The end of what would outlive a power cut. It lies in the active segment.
    synced: LogEnd,
    /// The bytes replayed at recovery and written since, which decide when a snapshot is due.
    bytes_written: u64,
}

impl Log {
    /// Continues a recovered log in a new segment that follows the record `last`, and deletes the
    /// files that are no part of it.
    fn resume(
        dir: Dir,
        lineage: u64,
        mut closed: Vec<Segment>,
        seal: OpenFile,
        last: u64,
        bytes_written: u64,
        options: &Options,
    ) -> Result<Self> {
        let number = closed.last().map_or(lineage, |newest| newest.number + 1);
        closed.retain(|segment| segment.base < last);
        let active = Segment { number, base: last, end: FIRST_SECTOR };
        let file = create_segment(&dir, lineage, closed.last(), active, None, &seal)?;
        dir.remove_where(|name| match name {
            FileName::Segment(n) => n != number && closed.iter().all(|kept| kept.number != n),
            name => matches!(name, FileName::Temporary(_)),
        })?;
        let log = Self {
            dir,
            options: *options,
            lineage,
            closed,
            active,
            spares: SpareSegments::default(),
            damaged: None,
            file,
            file_bytes: offset_of(FIRST_SECTOR),
            seal,
            pending: PendingBatch::default(),
            write_buffer: Vec::new(),
            in_flight: FlushesInFlight::default(),
            last,
            last_written: last,
            synced: LogEnd {
                zxid: last,
                sector: FIRST_SECTOR,
                file_bytes: offset_of(FIRST_SECTOR),
            },
            bytes_written,
        };
        log.assert_shape();
        Ok(log)
    }

    /// Checks what must hold whenever a change to the segments is complete.
    fn assert_shape(&self) {
        for (earlier, later) in self.segments().zip(self.segments().skip(1)) {
            let is_ordered = earlier.number < later.number && earlier.base < later.base;
            assert!(is_ordered, "the log has {earlier:?} before {later:?}");
        }
        let Self { active, synced: LogEnd { zxid: durable, .. }, last, lineage, .. } = self;
        assert!(active.base <= *durable && durable <= last, "{active:?}, {durable:#x}, {last:#x}");
        assert!(*lineage <= active.number, "lineage {lineage} begins after {active:?}");
        assert!(self.damaged < Some(active.number), "the log is written to a damaged file");
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn lineage(&self) -> u64 {
        self.lineage
    }

    /// The lineage that [`reset`](Self::reset) would begin.
    pub fn next_lineage(&self) -> u64 {
        self.active.number + 1
    }

    pub fn base(&self) -> u64 {
        self.closed.first().unwrap_or(&self.active).base
    }

    pub fn last(&self) -> u64 {
        self.last
    }

    pub fn durable(&self) -> u64 {
        self.synced.zxid
    }

    /// The bytes replayed at recovery and flushed since.
    pub fn bytes_written(&self) -> u64 {
        self.bytes_written
    }

    /// The size of the segments whose records all lie after `after` and no later than `through`.
    pub fn bytes_between(&self, after: u64, through: u64) -> u64 {
        let ends = self.segments().skip(1).map(|next| next.base).chain([self.last]);
        let within =
            self.segments().zip(ends).filter(|(it, end)| it.base >= after && *end <= through);
        within.map(|(segment, _)| offset_of(segment.end)).sum()
    }

    pub fn epoch_ends(&self) -> Vec<u64> {
        let bases = self.closed.iter().chain([&self.active]).map(|segment| segment.base);
        let mut ends: Vec<_> = bases.chain([self.last]).filter(|&zxid| zxid != 0).rev().collect();
        ends.dedup_by_key(|zxid| epoch(*zxid));
        ends.reverse();
        ends
    }

    /// Adds a record to the pending batch.
    pub fn append(&mut self, zxid: u64, parts: &[&[u8]]) -> Result<()> {
        let last = self.last;
        let bytes = parts.iter().map(|part| part.len()).sum::<usize>();
        if zxid <= last || bytes > MAX_RECORD_BYTES {
            let what = format!("cannot append {bytes} bytes at {zxid:#x} after {last:#x}");
            return Err(Error::Misuse(what));
        }
        // An epoch's first record tells other members that this one holds all the history before
        // it. That history is flushed first, so that a power cut cannot keep only the claim.
        let opens_epoch = epoch(zxid) != epoch(last);
        let batch_is_full = self.pending.bytes() >= MAX_PENDING_BYTES;
        if opens_epoch || batch_is_full {
            self.flush()?;
        }
        // Each segment holds one epoch, which `epoch_ends` relies on.
        let active_has_records = self.active.base != last;
        if opens_epoch && active_has_records {
            self.start_segment(last)?;
        }
        self.pending.push(last, zxid, parts);
        self.last = zxid;
        Ok(())
    }

    /// Writes the pending batch, and blocks until every record is durable.
    pub fn flush(&mut self) -> Result<()> {
        if self.has_pending() {
            self.roll_if_full()?;
            self.write_pending()?;
        }
        self.sync()
    }

    /// Writes the pending batch, and returns its sync for another thread to run.
    pub fn begin_flush(&mut self) -> Result<Flush> {
        if !self.has_pending() {
            return Err(Error::Misuse("no record waits for a flush".into()));
        }
        self.roll_if_full()?;
        // The file is opened before the write, or its sync might not be told that the write failed.
        let file = self.dir.open_for(FileName::Segment(self.active.number), Access::Write)?;
        // The kernel has only one write of a page in flight at a time, so two flushes that shared
        // a page would run one after the other.
        self.pending.pad(self.active.end, self.options.page_bytes / SECTOR);
        let is_small = offset_of(self.pending.sectors()) <= SMALL_FLUSH_BYTES as u64;
        self.write_pending()?;
        if is_small {
            self.preallocate_early()?;
        }
        let end = self.end();
        Ok(self.in_flight.begin(end, file))
    }

    /// Takes the outcome of a sync from [`begin_flush`](Self::begin_flush).
    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<()> {
        flushed.outcome?;
        if let Some(end) = self.in_flight.finish(flushed.number) {
            self.become_durable(end)?;
        }
        Ok(())
    }

    /// The end of what has been written, whether or not it is synced.
    fn end(&self) -> LogEnd {
        LogEnd { zxid: self.last_written, sector: self.active.end, file_bytes: self.file_bytes }
    }

    /// Writes more zeros ahead of the log once half of the last ones are used. They are then synced
    /// before a batch reaches them, so that batch need not wait for the flushes in flight.
    fn preallocate_early(&mut self) -> Result<()> {
        let zeros_left = self.file_bytes - offset_of(self.active.end);
        // With none left, the next small batch brings its own: see `zeros_after`.
        let is_running_low =
            zeros_left > 0 && zeros_left < self.options.preallocate_bytes as u64 / 2;
        if is_running_low {
            let zeros = vec![0; self.options.preallocate_bytes.next_multiple_of(SECTOR)];
            self.file.write_at(&zeros, self.file_bytes)?;
            self.file_bytes += zeros.len() as u64;
        }
        Ok(())
    }

    /// Whether the pending records can be written only once the flushes in flight are synced.
    fn must_wait_for_flushes(&self) -> bool {
        // A sector's header could not say how far behind it the synced log ends.
        let is_too_far_ahead = self.active.end - self.synced.sector > MAX_UNSYNCED_SECTORS;

        // Zeros that are not synced may be on their way to the disk at this moment. A sector that
        // changed meanwhile could land half written, and recovery would take that for damage.
        let batch_start = offset_of(self.active.end);
        let batch_end = offset_of(self.active.end + self.pending.sectors());
        let unsynced_zeros = self.synced.file_bytes.max(batch_start)..self.file_bytes;
        let overwrites_unsynced_zeros =
            !unsynced_zeros.is_empty() && batch_end > unsynced_zeros.start;

        is_too_far_ahead || overwrites_unsynced_zeros
    }

    fn has_pending(&self) -> bool {
        let has_pending = self.last_written != self.last;
        assert_eq!(has_pending, self.pending.bytes() > 0, "exactly the unwritten records wait");
        has_pending
    }

    /// Starts a new segment for the pending records, if the active one is full.
    fn roll_if_full(&mut self) -> Result<()> {
        let is_empty = self.active.end == FIRST_SECTOR;
        let has_room = offset_of(self.active.end) < self.options.segment_bytes;
        if is_empty || has_room {
            return Ok(());
        }
        // The new header will name the last record of this segment. If a power cut then lost that
        // record, recovery would find a gap.
        self.sync()?;
        // The segment just filled stays cached, for followers that lag.
        if let Some(older) = self.closed.last() {
            self.dir.open(FileName::Segment(older.number))?.uncache();
        }
        let spare = self.spares.take();
        self.replace_segments(self.closed.len() + 1, self.synced.zxid, spare)?;
        self.assert_shape();
        Ok(())
    }

    /// Writes the pending batch at the end of the active segment, with one call. The caller must
    /// sync it.
    fn write_pending(&mut self) -> Result<()> {
        if self.must_wait_for_flushes() {
            self.sync()?;
        }
        let Segment { number, end, .. } = self.active;
        let offset = offset_of(end);
        self.write_buffer.clear();
        self.pending.frame(number, end, self.synced.sector, &mut self.write_buffer);
        let bytes = self.write_buffer.len();
        // A later flush must not share a sector with this one, or a torn write could damage both.
        assert!(bytes.is_multiple_of(SECTOR), "a flush of {bytes} bytes ends within a sector");
        self.write_buffer.resize(bytes + self.zeros_after(offset, bytes), 0);
        self.file.write_at(&self.write_buffer, offset)?;

        self.file_bytes = self.file_bytes.max(offset + self.write_buffer.len() as u64);
        self.active.end += (bytes / SECTOR) as u32;
        self.bytes_written += bytes as u64;
        self.last_written = self.last;
        self.pending.clear(2 * MAX_PENDING_BYTES);
        self.write_buffer.clear();
        self.write_buffer.shrink_to(2 * MAX_PENDING_BYTES);
        Ok(())
    }

    /// Makes all that is written durable, including the flushes in flight. `self.file` was opened
    /// before any of their writes, so Linux reports their failures to it too.
    fn sync(&mut self) -> Result<()> {
        if self.synced.zxid == self.last_written {
            return Ok(());
        }
        self.file.sync()?;
        self.in_flight.clear();
        self.become_durable(self.end())
    }

    /// Records that the log is synced up to `end`. The seal is written only after the sync, or a
    /// power cut could leave it ahead of the log, and a torn tail would be taken for damage.
    fn become_durable(&mut self, end: LogEnd) -> Result<()> {
        self.synced = end;
        seal_of(Segment { end: end.sector, ..self.active }).write(&self.seal)
    }

    /// How many zeros to write behind a batch of `bytes` at `offset`, to make this flush or the
    /// next ones cheaper.
    fn zeros_after(&self, offset: u64, bytes: usize) -> usize {
        let end = offset + bytes as u64;
        if end <= self.file_bytes {
            // Fill the page. To write part of an uncached page, the kernel must first read it.
            let page_end = end.next_multiple_of(self.options.page_bytes as u64);
            (page_end.min(self.file_bytes) - end) as usize
        } else if bytes <= SMALL_FLUSH_BYTES {
            // Preallocate, so that the next flushes do not grow the file and need sync no metadata.
            self.options.preallocate_bytes.next_multiple_of(SECTOR)
        } else {
            0
        }
    }

    /// Drops the records that follow `after`, as ZooKeeper's TRUNC does.
    pub fn truncate(&mut self, after: u64) -> Result<()> {
        self.require_record(after)?;
        // The new segment's header will name `after`, so that record must be durable first.
        self.flush()?;
        if after < self.last {
            self.start_segment(after)?;
            self.last = after;
            self.last_written = after;
        }
        self.assert_shape();
        Ok(())
    }

    /// Replaces the log with an empty one of a new lineage.
    pub fn reset(&mut self, base: u64) -> Result<()> {
        self.lineage = self.next_lineage();
        self.replace_segments(0, base, None)?;
        self.pending.clear(0);
        self.in_flight.clear();
        self.last = base;
        self.last_written = base;
        self.damaged = None;
        self.assert_shape();
        Ok(())
    }

    /// Notes that a segment is damaged, and writes no more to it. Returns false if this segment or
    /// a later one was already known to be damaged.
    pub fn mark_damaged(&mut self, number: u64) -> Result<bool> {
        if self.damaged >= Some(number) {
            return Ok(false);
        }
        self.flush()?;
        if self.active.number == number {
            self.start_segment(self.last)?;
        }
        self.damaged = Some(number);
        self.assert_shape();
        Ok(true)
    }

    /// The last zxid of the newest damaged segment, if there is one. A snapshot at or after that
    /// zxid makes the segment unnecessary.
    pub fn damaged_through(&self) -> Option<u64> {
        let damaged = self.damaged?;
        self.segments().find(|segment| segment.number > damaged).map(|segment| segment.base)
    }

    /// Gives up the segments that hold nothing after `keep_after`. If the disk has room, their
    /// files are kept for reuse.
    pub fn purge(&mut self, keep_after: u64, has_room: bool, obsolete: &mut ObsoleteFiles) {
        let count = self.segments().skip(1).take_while(|next| next.base <= keep_after).count();
        let purged = Vec::from_iter(self.closed.drain(..count));
        assert!(purged.is_empty() || self.base() <= keep_after, "a purge took records it needs");
        let oldest = self.closed.first().unwrap_or(&self.active).number;
        let purged_damage = self.damaged.take_if(|damaged| *damaged < oldest).is_some();
        // A purge that drops a damaged file keeps no file for reuse, so that new records do not
        // land on blocks that have gone bad.
        let unwanted = if has_room && !purged_damage {
            self.spares.restock(purged, self.options.segment_bytes)
        } else {
            [self.spares.take_all(), purged].concat()
        };
        for segment in unwanted {
            obsolete.add(&self.dir, FileName::Segment(segment.number));
        }
    }

    /// Fails unless `zxid` is the base or a record's.
    pub fn require_record(&self, zxid: u64) -> Result<()> {
        let absent = || Error::Misuse(format!("the log holds no record at {zxid:#x}"));
        self.read(zxid, 0)?.map(drop).ok_or_else(absent)
    }

    /// The records that follow `after`, from the files and then from the pending batch. `None` if
    /// `after` is neither the base nor a record's zxid.
    pub fn read(&self, after: u64, max_bytes: usize) -> Result<Option<Vec<Record>>> {
        if !(self.base()..=self.last).contains(&after) {
            return Ok(None);
        }
        let mut collector = Collector::new(after, max_bytes);
        // A segment's records count only up to the next one's base. Any beyond were truncated.
        let limits = self.segments().skip(1).map(|next| next.base).chain([self.last_written]);
        for (segment, limit) in self.segments().zip(limits) {
            if !collector.wants_up_to(limit) {
                continue;
            }
            let mut reader = SegmentReader::open(&self.dir, segment.number)?;
            if collector.last() > segment.base {
                reader.seek(collector.last(), segment.end)?;
            }
            while collector.wants_up_to(limit) {
                if collector.take(reader.expect_batch()?, limit).is_err() {
                    return Ok(None);
                }
            }
        }
        if collector.wants_up_to(self.last) {
            let Some(batch) = self.pending.to_batch() else { return Ok(None) };
            if collector.take(batch, self.last).is_err() {
                return Ok(None);
            }
        }
        Ok(Some(collector.into_records()))
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.closed.iter().chain([&self.active])
    }

    /// Carries on in a new segment that follows `base`. Any later record on disk no longer counts.
    fn start_segment(&mut self, base: u64) -> Result<()> {
        self.replace_segments(self.segments().take_while(|s| s.base < base).count(), base, None)
    }

    /// Replaces all but the first `kept` segments with a new one, in the file of `spare` if given.
    fn replace_segments(&mut self, kept: usize, base: u64, spare: Option<Segment>) -> Result<()> {
        let next = Segment { number: self.active.number + 1, base, end: FIRST_SECTOR };
        let previous = self.segments().take(kept).last();
        self.file = create_segment(&self.dir, self.lineage, previous, next, spare, &self.seal)?;
        self.file_bytes = self.file.size()?;
        self.synced = LogEnd { zxid: base, sector: FIRST_SECTOR, file_bytes: self.file_bytes };
        self.closed.push(std::mem::replace(&mut self.active, next));
        // The new header does not lead to these, so it is harmless if a crash brings them back.
        for dropped in self.closed.drain(kept..) {
            self.dir.remove(FileName::Segment(dropped.number))?;
        }
        Ok(())
    }
}

/// Durably creates the file of `segment`, which makes it the newest of the log, and opens it.
fn create_segment(
    dir: &Dir,
    lineage: u64,
    previous: Option<&Segment>,
    segment: Segment,
    spare: Option<Segment>,
    seal: &OpenFile,
) -> Result<OpenFile> {
    let previous = previous.map(|it| Predecessor { number: it.number, end: it.end });
    let header =
        Header { number: segment.number, lineage, base: segment.base, previous, former: None };
    match spare {
        Some(spare) => header.reuse(dir, spare)?,
        None => header.create(dir)?,
    }
    seal_of(segment).write(seal)?;
    dir.open_for(FileName::Segment(segment.number), Access::Write)
}

fn seal_of(segment: Segment) -> Seal {
    Seal { segment: segment.number, end: segment.end.into() }
}

fn epoch(zxid: u64) -> u64 {
    zxid >> 32
}
