//! The log: a chain of segment files, of which only the newest is written.
//!
//! Every change of shape is the atomic creation of a segment, whose header says which record it
//! follows. That one step starts a new file, cuts a torn tail, truncates, or begins a new history.
//! A segment holds records of one epoch, so the headers alone say where each epoch ends.

mod batch;
mod chain;
mod flush;
mod seal;
mod segment;
mod spares;

pub use batch::{MAX_RECORD_BYTES, Record};
pub(crate) use chain::{Chain, Tail};
pub use flush::{Flush, Flushed};

use crate::dir::{Dir, Garbage, Name, OpenFile};
use crate::fs::SECTOR;
use crate::{Access, Error, Options, Result};
use batch::{Batch, MAX_UNSYNCED_SECTORS, Pending};
use flush::{LogEnd, UnderWay};
use seal::Seal;
use segment::{FIRST_SECTOR, Header, Reader, Segment, offset_of};
use spares::Spares;

/// Bounds what a reader must hold in memory, beyond one record.
const MAX_PENDING_BYTES: usize = 4 << 20;
/// For larger flushes, writing the blocks twice costs more than syncing the file's size.
const MAX_RUNWAY_FLUSH_BYTES: usize = 16 << 10;

pub(crate) struct Log {
    dir: Dir,
    options: Options,
    lineage: u64,
    /// The segments before the active one, oldest first.
    closed: Vec<Segment>,
    active: Segment,
    spares: Spares,
    /// The number of the newest segment that is known to be damaged. It is never the active one.
    damaged: Option<u64>,
    file: OpenFile,
    file_bytes: u64,
    seal: OpenFile,
    pending: Pending,
    sectors: Vec<u8>,
    under_way: UnderWay,
    last: u64,
    /// The last record that is in the file rather than in `pending`.
    in_file: u64,
    /// The end of what would outlive a power cut. It lies in the active segment.
    synced: LogEnd,
    written: u64,
}

impl Log {
    fn resume(
        dir: Dir,
        lineage: u64,
        mut closed: Vec<Segment>,
        seal: OpenFile,
        last: u64,
        written: u64,
        options: &Options,
    ) -> Result<Self> {
        let number = closed.last().map_or(lineage, |newest| newest.number + 1);
        closed.retain(|segment| segment.base < last);
        let active = Segment { number, base: last, end: FIRST_SECTOR };
        let file = create_segment(&dir, lineage, closed.last(), active, None, &seal)?;
        dir.remove_where(|name| match name {
            Name::Segment(n) => n != number && closed.iter().all(|kept| kept.number != n),
            name => matches!(name, Name::Temporary(_)),
        })?;
        let log = Self {
            dir,
            options: *options,
            lineage,
            closed,
            active,
            spares: Spares::default(),
            damaged: None,
            file,
            file_bytes: offset_of(FIRST_SECTOR),
            seal,
            pending: Pending::default(),
            sectors: Vec::new(),
            under_way: UnderWay::default(),
            last,
            in_file: last,
            synced: LogEnd {
                zxid: last,
                sector: FIRST_SECTOR,
                file_bytes: offset_of(FIRST_SECTOR),
            },
            written,
        };
        log.assert_shape();
        Ok(log)
    }

    /// Holds whenever a change to the segments is complete.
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

    /// The lineage that [`restart`](Self::restart) would begin.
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
    pub fn written(&self) -> u64 {
        self.written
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

    pub fn append(&mut self, zxid: u64, parts: &[&[u8]]) -> Result<()> {
        let (last, bytes) = (self.last, parts.iter().map(|part| part.len()).sum::<usize>());
        if zxid <= last || bytes > MAX_RECORD_BYTES {
            let what = format!("cannot append {bytes} bytes at {zxid:#x} after {last:#x}");
            return Err(Error::Misuse(what));
        }
        let opens_epoch = epoch(zxid) != epoch(last);
        if opens_epoch || self.pending.bytes() >= MAX_PENDING_BYTES {
            self.flush()?;
        }
        if opens_epoch && self.active.base != last {
            self.start_segment(last)?;
        }
        self.pending.push(last, zxid, parts);
        self.last = zxid;
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.has_pending() {
            self.move_on_if_full()?;
            self.write_pending()?;
        }
        self.sync()
    }

    pub fn begin_flush(&mut self) -> Result<Flush> {
        if !self.has_pending() {
            return Err(Error::Misuse("no record waits for a flush".into()));
        }
        self.move_on_if_full()?;
        let file = self.dir.open_for(Name::Segment(self.active.number), Access::Write)?;
        // The kernel writes a page once at a time, so flushes that shared one could not overlap.
        self.pending.pad(self.active.end, self.options.page_bytes / SECTOR);
        let is_small = offset_of(self.pending.sectors()) <= MAX_RUNWAY_FLUSH_BYTES as u64;
        self.write_pending()?;
        if is_small {
            self.extend_runway_early()?;
        }
        let end = self.end();
        Ok(self.under_way.begin(end, file))
    }

    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<()> {
        flushed.outcome?;
        self.under_way.finish(flushed.number).map_or(Ok(()), |end| self.become_durable(end))
    }

    fn end(&self) -> LogEnd {
        LogEnd { zxid: self.in_file, sector: self.active.end, file_bytes: self.file_bytes }
    }

    /// Adds zeros while flushes still have half of the last ones to go, so that none need wait
    /// for them to be synced.
    fn extend_runway_early(&mut self) -> Result<()> {
        let left = self.file_bytes - offset_of(self.active.end);
        if (1..self.options.runway_bytes as u64 / 2).contains(&left) {
            let zeros = vec![0; self.options.runway_bytes.next_multiple_of(SECTOR)];
            self.file.write_at(&zeros, self.file_bytes)?;
            self.file_bytes += zeros.len() as u64;
        }
        Ok(())
    }

    /// Whether the pending records can be written only once the flushes under way are synced.
    fn must_wait_for_flushes(&self) -> bool {
        let is_too_far_ahead = self.active.end - self.synced.sector > MAX_UNSYNCED_SECTORS;
        // A sector that changed while the disk was reading it could land half written.
        let unsynced_zeros =
            self.synced.file_bytes.max(offset_of(self.active.end))..self.file_bytes;
        let end = offset_of(self.active.end + self.pending.sectors());
        is_too_far_ahead || !unsynced_zeros.is_empty() && end > unsynced_zeros.start
    }

    fn has_pending(&self) -> bool {
        let has_pending = self.in_file != self.last;
        assert_eq!(has_pending, self.pending.bytes() > 0, "exactly the unwritten records wait");
        has_pending
    }

    /// Starts a new segment for the pending records, if the active one is full.
    fn move_on_if_full(&mut self) -> Result<()> {
        if self.active.end == FIRST_SECTOR
            || offset_of(self.active.end) < self.options.segment_bytes
        {
            return Ok(());
        }
        self.sync()?;
        // The segment just filled stays cached, for followers that lag.
        if let Some(older) = self.closed.last() {
            self.dir.open(Name::Segment(older.number))?.uncache();
        }
        let spare = self.spares.take();
        self.replace_segments(self.closed.len() + 1, self.synced.zxid, spare)?;
        self.assert_shape();
        Ok(())
    }

    fn write_pending(&mut self) -> Result<()> {
        if self.must_wait_for_flushes() {
            self.sync()?;
        }
        let Segment { number, end, .. } = self.active;
        let offset = offset_of(end);
        self.sectors.clear();
        self.pending.frame(number, end, self.synced.sector, &mut self.sectors);
        let bytes = self.sectors.len();
        // A later flush must not share a sector with this one, or a torn write could damage both.
        assert!(bytes.is_multiple_of(SECTOR), "a flush of {bytes} bytes ends within a sector");
        self.sectors.resize(bytes + self.blanks_after(offset, bytes), 0);
        self.file.write_at(&self.sectors, offset)?;

        self.file_bytes = self.file_bytes.max(offset + self.sectors.len() as u64);
        self.active.end += (bytes / SECTOR) as u32;
        self.written += bytes as u64;
        self.in_file = self.last;
        self.pending.clear(2 * MAX_PENDING_BYTES);
        self.sectors.clear();
        self.sectors.shrink_to(2 * MAX_PENDING_BYTES);
        Ok(())
    }

    /// Makes all that is in the file durable, including the flushes that are under way. This file
    /// was opened before any of them, so it hears of their failures too.
    fn sync(&mut self) -> Result<()> {
        if self.synced.zxid == self.in_file {
            return Ok(());
        }
        self.file.sync()?;
        self.under_way.forget();
        self.become_durable(self.end())
    }

    fn become_durable(&mut self, end: LogEnd) -> Result<()> {
        self.synced = end;
        seal_of(Segment { end: end.sector, ..self.active }).write(&self.seal)
    }

    /// How many zeros to write behind a flush of `bytes` at `offset`, to make it or the next cheaper.
    fn blanks_after(&self, offset: u64, bytes: usize) -> usize {
        let end = offset + bytes as u64;
        if end <= self.file_bytes {
            // To write part of a page that is not cached, the kernel must first read it.
            (end.next_multiple_of(self.options.page_bytes as u64).min(self.file_bytes) - end)
                as usize
        } else if bytes <= MAX_RUNWAY_FLUSH_BYTES {
            self.options.runway_bytes.next_multiple_of(SECTOR)
        } else {
            0
        }
    }

    pub fn truncate(&mut self, after: u64) -> Result<()> {
        self.require(after)?;
        self.flush()?;
        if after < self.last {
            self.start_segment(after)?;
            (self.last, self.in_file) = (after, after);
        }
        self.assert_shape();
        Ok(())
    }

    /// Replaces the log with an empty one of a new lineage.
    pub fn restart(&mut self, base: u64) -> Result<()> {
        self.lineage = self.next_lineage();
        self.replace_segments(0, base, None)?;
        self.pending.clear(0);
        self.under_way.forget();
        (self.last, self.in_file, self.damaged) = (base, base, None);
        self.assert_shape();
        Ok(())
    }

    /// Notes that a segment is damaged, and writes no more to it. False if that is nothing new.
    pub fn distrust(&mut self, number: u64) -> Result<bool> {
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

    /// The zxid after which no damage is known, if any is. A snapshot there makes up for it.
    pub fn damaged_through(&self) -> Option<u64> {
        let damaged = self.damaged?;
        self.segments().find(|segment| segment.number > damaged).map(|segment| segment.base)
    }

    /// Gives up the segments that hold nothing after `keep_after`. With room, it keeps their files.
    pub fn purge(&mut self, keep_after: u64, has_room: bool, garbage: &mut Garbage) {
        let spent = self.segments().skip(1).take_while(|next| next.base <= keep_after).count();
        let spent = Vec::from_iter(self.closed.drain(..spent));
        assert!(spent.is_empty() || self.base() <= keep_after, "a purge took records it needs");
        // Blocks that have gone bad once are not written over.
        let oldest = self.closed.first().unwrap_or(&self.active).number;
        let drops_damage = self.damaged.take_if(|damaged| *damaged < oldest).is_some();
        let unwanted = match has_room && !drops_damage {
            true => self.spares.restock(spent, self.options.segment_bytes),
            false => [self.spares.take_all(), spent].concat(),
        };
        unwanted.iter().for_each(|segment| garbage.add(&self.dir, Name::Segment(segment.number)));
    }

    /// Fails unless `zxid` is the base or a record's.
    pub fn require(&self, zxid: u64) -> Result<()> {
        let absent = || Error::Misuse(format!("the log holds no record at {zxid:#x}"));
        self.read(zxid, 0)?.map(drop).ok_or_else(absent)
    }

    pub fn read(&self, after: u64, max_bytes: usize) -> Result<Option<Vec<Record>>> {
        if !(self.base()..=self.last).contains(&after) {
            return Ok(None);
        }
        let mut found = Found { records: Vec::new(), last: after, bytes: 0, max_bytes };
        let limits = self.segments().skip(1).map(|next| next.base).chain([self.in_file]);
        for (segment, limit) in self.segments().zip(limits) {
            if !found.wants_up_to(limit) {
                continue;
            }
            let mut reader = Reader::open(&self.dir, segment.number)?;
            if found.last > segment.base {
                reader.seek(found.last, segment.end)?;
            }
            while found.wants_up_to(limit) {
                if !found.take(reader.expect_batch()?, limit) {
                    return Ok(None);
                }
            }
        }
        if found.wants_up_to(self.last)
            && !self.pending.to_batch().is_some_and(|batch| found.take(batch, self.last))
        {
            return Ok(None);
        }
        Ok(Some(found.records))
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.closed.iter().chain([&self.active])
    }

    /// Carries on in a new segment that follows `base`, voiding any later record on disk.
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
        self.closed.drain(kept..).try_for_each(|void| self.dir.remove(Name::Segment(void.number)))
    }
}

/// What a read has gathered so far.
struct Found {
    records: Vec<Record>,
    last: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Found {
    fn wants_up_to(&self, limit: u64) -> bool {
        self.last < limit && (self.records.is_empty() || self.bytes < self.max_bytes)
    }

    /// Takes what it wants of a batch. False if the batch passes over the last zxid found.
    fn take(&mut self, batch: Batch, limit: u64) -> bool {
        let mut previous = batch.previous;
        for record in batch.records {
            let zxid = record.zxid;
            if zxid > self.last && self.wants_up_to(limit) {
                if previous != self.last {
                    return false;
                }
                (self.last, self.bytes) = (zxid, self.bytes + record.body.len());
                self.records.push(record);
            }
            previous = zxid;
        }
        // The records keep the whole batch in memory.
        self.bytes += batch.padding_bytes;
        true
    }
}

fn create_segment(
    dir: &Dir,
    lineage: u64,
    previous: Option<&Segment>,
    segment: Segment,
    spare: Option<Segment>,
    seal: &OpenFile,
) -> Result<OpenFile> {
    let previous = previous.map(|previous| (previous.number, previous.end));
    let header =
        Header { number: segment.number, lineage, base: segment.base, previous, former: None };
    match spare {
        Some(spare) => header.reuse(dir, spare)?,
        None => header.create(dir)?,
    }
    seal_of(segment).write(seal)?;
    dir.open_for(Name::Segment(segment.number), Access::Write)
}

fn seal_of(segment: Segment) -> Seal {
    Seal { segment: segment.number, end: segment.end.into() }
}

fn epoch(zxid: u64) -> u64 {
    zxid >> 32
}
