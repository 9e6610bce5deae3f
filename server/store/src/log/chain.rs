//! The log as it is found on disk, before anything is changed.

use std::ops::Range;
use std::path::PathBuf;

use super::seal::Seal;
use super::segment::{FIRST_SECTOR, Header, Predecessor, Segment, SegmentReader, offset_of};
use super::{Log, Record};
use crate::dir::{Dir, FileName};
use crate::{Access, Error, Options, Result};

/// The lineage of a log that began in an empty directory.
const FIRST_LINEAGE: u64 = 1;

/// The newest segment, and those that its header leads back to. Any other is left over from a
/// truncation, purge or install.
pub(crate) struct Chain {
    dir: Dir,
    lineage: u64,
    /// Oldest first. The end of the last is unknown until it has been scanned.
    segments: Vec<Segment>,
    seal: Option<Seal>,
    /// The file before the oldest segment, if damage to its header is why the chain ends there.
    unreadable_predecessor: Option<DamagedFile>,
}

struct DamagedFile {
    path: PathBuf,
    cause: String,
}

/// Where a scan found the log to end.
#[derive(Default)]
pub(crate) struct Tail {
    /// The zxid of the last whole record.
    last: u64,
    /// The sectors of the last whole batch in the newest segment.
    last_batch: Option<Range<u32>>,
    /// The size of the batches after the snapshot, which counts towards taking the next one.
    replayed_bytes: u64,
    /// The segment in which the scan skipped damage, because the snapshot holds those records too.
    damaged: Option<u64>,
}

impl Tail {
    /// Moves over one segment's batches, and visits the records that follow the zxid `after`.
    ///
    /// It stops at the first blank sector, or at `next_base`, where the next segment takes over.
    /// Any record in this file beyond that zxid was truncated, and must not come back.
    fn scan_segment<E: From<Error>>(
        &mut self,
        segment: &Segment,
        reader: &mut SegmentReader,
        after: u64,
        next_base: Option<u64>,
        visit: &mut impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        self.last = segment.base;
        self.last_batch = None;
        while Some(self.last) != next_base {
            let start = reader.position();
            let outcome = reader.next_batch();

            // Damage to records that the snapshot holds too need not keep the member from starting.
            let is_unreadable = matches!(outcome, Ok(None) | Err(Error::Damaged { .. }));
            let is_before_snapshot = self.last < after;
            if is_unreadable
                && is_before_snapshot
                && let Some(previous) = reader.skip_past(start, after)?
            {
                self.last = previous;
                self.damaged = Some(segment.number);
                continue;
            }

            let Some(batch) = outcome? else { break };
            if batch.previous != self.last {
                return Err(reader.damaged("a gap", start).into());
            }
            for record in batch.records {
                if Some(self.last) == next_base {
                    break;
                }
                let previous = std::mem::replace(&mut self.last, record.zxid);
                if previous >= after {
                    visit(record)?;
                } else if record.zxid > after {
                    // The log has no record at the snapshot's zxid, so they are of two histories.
                    return Err(reader.damaged("a gap after the snapshot", start).into());
                }
            }
            self.last_batch = Some(start..reader.position());
            if self.last > after {
                self.replayed_bytes += offset_of(reader.position() - start);
            }
        }
        Ok(())
    }
}

impl Chain {
    /// Reads the seal and the segments' headers, from the newest segment backwards.
    pub fn load(dir: Dir) -> Result<Self> {
        let mut numbers = Vec::new();
        let mut seal = None;
        for (name, _) in dir.list()? {
            match name {
                FileName::Segment(number) => numbers.push(number),
                FileName::Seal => seal = Some(Seal::read(&dir)?),
                _ => {}
            }
        }
        // Without this check, the loss of the newest file would pass for a log that ends earlier.
        if let Some(Seal { segment, .. }) = seal
            && segment > numbers.last().copied().unwrap_or(0)
        {
            let path = dir.path_of(FileName::Segment(segment));
            return Err(Error::damaged(&path, "the newest file of the log is missing"));
        }

        let mut chain = Self {
            dir,
            lineage: FIRST_LINEAGE,
            segments: Vec::new(),
            seal,
            unreadable_predecessor: None,
        };
        let mut next = numbers.last().map(|&number| Predecessor { number, end: FIRST_SECTOR });
        // The oldest segment's header may name a predecessor that has since been purged.
        let exists = |segment: &Predecessor| numbers.binary_search(&segment.number).is_ok();
        while let Some(Predecessor { number, end }) = next.filter(exists) {
            let header = match chain.read_earlier_header(number) {
                Ok(header) => header,
                // The file may be a spare, or hold only what a snapshot does too. If it is
                // needed, recovery finds that no snapshot reaches the rest of the log.
                Err(Error::Damaged { path, cause }) if !chain.is_empty() => {
                    chain.unreadable_predecessor = Some(DamagedFile { path, cause });
                    break;
                }
                Err(error) => return Err(error),
            };
            chain.lineage = header.lineage;
            chain.segments.push(Segment { number, base: header.base, end });
            next = header.previous;
        }
        chain.segments.reverse();
        Ok(chain)
    }

    /// Reads the header of the segment before those that are loaded so far, newest first.
    fn read_earlier_header(&self, number: u64) -> Result<Header> {
        let header = Header::read(&self.dir, number)?;
        let leads_to = |later: &Segment| header.lineage == self.lineage && header.base < later.base;
        if !self.segments.last().is_none_or(leads_to) {
            let path = self.dir.path_of(FileName::Segment(number));
            return Err(Error::damaged(&path, "the file belongs to another history"));
        }
        Ok(header)
    }

    /// The damage that keeps the log from reaching further back, if any.
    pub fn damage_at_start(&self) -> Option<Error> {
        self.unreadable_predecessor.as_ref().map(|file| Error::damaged(&file.path, &file.cause))
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    pub fn lineage(&self) -> u64 {
        self.lineage
    }

    /// The zxid before the oldest record.
    pub fn base(&self) -> u64 {
        self.segments.first().map_or(0, |oldest| oldest.base)
    }

    /// Whether the log alone holds all of history.
    pub fn starts_from_nothing(&self) -> bool {
        self.lineage == FIRST_LINEAGE && self.base() == 0
    }

    /// Visits the records that follow `after`, which must be the base or a record's zxid. Fails if
    /// any record that may have been acknowledged is missing.
    pub fn scan<E: From<Error>>(
        &self,
        after: u64,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<Tail, E> {
        let first = self.segments.partition_point(|s| s.base <= after).saturating_sub(1);
        let mut tail = Tail::default();
        for (index, segment) in self.segments.iter().enumerate().skip(first) {
            let next_base = self.segments.get(index + 1).map(|next| next.base);
            let mut reader = SegmentReader::open(&self.dir, segment.number)?;
            tail.scan_segment(segment, &mut reader, after, next_base, &mut visit)?;
            let is_complete = match next_base {
                Some(next_base) => tail.last == next_base,
                None => {
                    // A snapshot is only taken of records that are durable.
                    let reaches_snapshot = tail.last >= after;
                    reaches_snapshot && !self.was_synced_beyond(segment, &mut reader)?
                }
            };
            if !is_complete {
                return Err(reader.missing_records().into());
            }
        }
        Ok(tail)
    }

    /// Whether the seal or a later batch shows that the log once went on past where `reader`
    /// stopped. To cut that off as a torn write would drop acknowledged records.
    fn was_synced_beyond(&self, segment: &Segment, reader: &mut SegmentReader) -> Result<bool> {
        Ok(self.seal_covers(segment, reader.position() + 1)
            || reader.later_batch_proves_synced()?)
    }

    /// Makes what the scan found durable, and carries on in a new segment. Whatever a torn write
    /// left in the old one then lies past that segment's end, and is never read.
    pub fn resume(mut self, tail: Tail, options: &Options) -> Result<Log> {
        self.dir.sync()?;
        if let (Some(&newest), Some(sectors)) = (self.segments.last(), tail.last_batch) {
            // The last batch may have been read from the page cache alone, if the process died
            // before its sync. The member is about to claim these records as durable.
            if !self.seal_covers(&newest, sectors.end) {
                let from =
                    SegmentReader::open(&self.dir, newest.number)?.synced_before(sectors.start)?;
                self.rewrite(&newest, from..sectors.end)?;
            }
            self.segments.pop();
            self.segments.push(Segment { end: sectors.end, ..newest });
        }
        let seal_access = if self.seal.is_some() { Access::Write } else { Access::Create };
        let seal = self.dir.open_for(FileName::Seal, seal_access)?;
        let Self { dir, lineage, segments, unreadable_predecessor, .. } = self;
        if let Some(DamagedFile { path, cause }) = unreadable_predecessor {
            tracing::warn!("{}: {cause}. Nothing in it is needed, so it goes", path.display());
        }
        let mut log =
            Log::resume(dir, lineage, segments, seal, tail.last, tail.replayed_bytes, options)?;
        if let Some(number) = tail.damaged {
            let path = log.dir().path_of(FileName::Segment(number));
            tracing::warn!("{}: passed over damage that the snapshot makes up for", path.display());
            log.mark_damaged(number)?;
        }
        Ok(log)
    }

    /// Whether the seal says that `segment` was synced up to the sector `end`.
    fn seal_covers(&self, segment: &Segment, end: u32) -> bool {
        self.seal >= Some(Seal { segment: segment.number, end: end.into() })
    }

    /// Writes these sectors again, and syncs them. After a failed sync, Linux keeps the bytes in
    /// its cache but marks them clean, so a sync alone would not write them. Only the last batch,
    /// and those that it overlapped, can be in that state.
    fn rewrite(&self, segment: &Segment, sectors: Range<u32>) -> Result<()> {
        let file = self.dir.open_for(FileName::Segment(segment.number), Access::Write)?;
        let mut bytes = vec![0; offset_of(sectors.end - sectors.start) as usize];
        file.read_at(&mut bytes, offset_of(sectors.start))?;
        file.write_at(&bytes, offset_of(sectors.start))?;
        file.sync()
    }
}
