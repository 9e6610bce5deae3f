//! The log as it is found on disk, before anything is changed.

use std::ops::Range;
use std::path::PathBuf;

use super::seal::Seal;
use super::segment::{FIRST_SECTOR, Header, Reader, Segment, offset_of};
use super::{Log, Record};
use crate::dir::{Dir, Name};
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
    /// The file before the oldest segment and what is wrong with it, if damage ends the chain.
    cut_by: Option<(PathBuf, String)>,
}

/// Where a scan found the log to end.
#[derive(Default)]
pub(crate) struct Tail {
    last: u64,
    /// The sectors of the last whole batch in the newest segment.
    last_batch: Option<Range<u32>>,
    replayed_bytes: u64,
    /// The segment in which it passed over damage that the snapshot makes up for.
    damaged: Option<u64>,
}

impl Chain {
    pub fn load(dir: Dir) -> Result<Self> {
        let mut numbers = Vec::new();
        let mut seal = None;
        for (name, _) in dir.list()? {
            match name {
                Name::Segment(number) => numbers.push(number),
                Name::Seal => seal = Some(Seal::read(&dir)?),
                _ => {}
            }
        }
        if let Some(Seal { segment, .. }) = seal
            && segment > numbers.last().copied().unwrap_or(0)
        {
            let path = dir.path_of(Name::Segment(segment));
            return Err(Error::damaged(&path, "the newest file of the log is missing"));
        }

        let mut chain =
            Self { dir, lineage: FIRST_LINEAGE, segments: Vec::new(), seal, cut_by: None };
        let mut next = numbers.last().map(|&number| (number, FIRST_SECTOR));
        while let Some((number, end)) = next.filter(|(n, _)| numbers.binary_search(n).is_ok()) {
            let header = match chain.read_earlier_header(number) {
                Ok(header) => header,
                // The file may be a spare, or hold only what a snapshot does too. If it is
                // needed, recovery finds that no snapshot reaches the rest of the log.
                Err(Error::Damaged { path, cause }) if !chain.is_absent() => {
                    chain.cut_by = Some((path, cause));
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
            let path = self.dir.path_of(Name::Segment(number));
            return Err(Error::damaged(&path, "the file belongs to another history"));
        }
        Ok(header)
    }

    /// The damage that keeps the log from reaching further back, if any.
    pub fn damage_at_start(&self) -> Option<Error> {
        self.cut_by.as_ref().map(|(path, cause)| Error::damaged(path, cause))
    }

    pub fn is_absent(&self) -> bool {
        self.segments.is_empty()
    }

    pub fn lineage(&self) -> u64 {
        self.lineage
    }

    pub fn base(&self) -> u64 {
        self.segments.first().map_or(0, |oldest| oldest.base)
    }

    /// Whether the log alone holds all of history.
    pub fn starts_from_nothing(&self) -> bool {
        self.lineage == FIRST_LINEAGE && self.base() == 0
    }

    /// Visits the records that follow `after`, which must be the base or a record's zxid.
    pub fn scan<E: From<Error>>(
        &self,
        after: u64,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<Tail, E> {
        let first = self.segments.partition_point(|s| s.base <= after).saturating_sub(1);
        let mut tail = Tail::default();
        for (index, segment) in self.segments.iter().enumerate().skip(first) {
            let limit = self.segments.get(index + 1).map(|next| next.base);
            let mut reader = Reader::open(&self.dir, segment.number)?;
            (tail.last, tail.last_batch) = (segment.base, None);
            while Some(tail.last) != limit {
                let start = reader.position();
                let batch = match reader.next_batch() {
                    Ok(Some(batch)) => batch,
                    // Records that the snapshot holds too are not needed.
                    Ok(None) | Err(Error::Damaged { .. })
                        if tail.last < after
                            && let Some(previous) = reader.skip_past(start, after)? =>
                    {
                        (tail.last, tail.damaged) = (previous, Some(segment.number));
                        continue;
                    }
                    Ok(None) => break,
                    Err(error) => return Err(error.into()),
                };
                if batch.previous != tail.last {
                    return Err(reader.damaged("a gap", start).into());
                }
                for record in batch.records {
                    if Some(tail.last) == limit {
                        break;
                    }
                    let previous = std::mem::replace(&mut tail.last, record.zxid);
                    if previous >= after {
                        visit(record)?;
                    } else if record.zxid > after {
                        return Err(reader.damaged("a gap after the snapshot", start).into());
                    }
                }
                tail.last_batch = Some(start..reader.position());
                if tail.last > after {
                    tail.replayed_bytes += offset_of(reader.position() - start);
                }
            }
            let whole = match limit {
                Some(limit) => tail.last == limit,
                None => {
                    tail.last >= after
                        && !self.is_sealed(segment, reader.position() + 1)
                        && !reader.is_vouched_for_by_later_batch()?
                }
            };
            if !whole {
                return Err(reader.missing_records().into());
            }
        }
        Ok(tail)
    }

    /// Makes what the scan found durable, and carries on in a new segment, which voids whatever
    /// a torn write left in the old one.
    pub fn resume(mut self, tail: Tail, options: &Options) -> Result<Log> {
        self.dir.sync()?;
        if let (Some(&newest), Some(sectors)) = (self.segments.last(), tail.last_batch) {
            if !self.is_sealed(&newest, sectors.end) {
                let from = Reader::open(&self.dir, newest.number)?.synced_before(sectors.start)?;
                self.rewrite(&newest, from..sectors.end)?;
            }
            self.segments.pop();
            self.segments.push(Segment { end: sectors.end, ..newest });
        }
        let seal_access = if self.seal.is_some() { Access::Write } else { Access::Create };
        let seal = self.dir.open_for(Name::Seal, seal_access)?;
        let Self { dir, lineage, segments, cut_by, .. } = self;
        if let Some((path, cause)) = cut_by {
            tracing::warn!("{}: {cause}. Nothing in it is needed, so it goes", path.display());
        }
        let mut log =
            Log::resume(dir, lineage, segments, seal, tail.last, tail.replayed_bytes, options)?;
        if let Some(number) = tail.damaged {
            let path = log.dir().path_of(Name::Segment(number));
            tracing::warn!("{}: passed over damage that the snapshot makes up for", path.display());
            log.distrust(number)?;
        }
        Ok(log)
    }

    fn is_sealed(&self, segment: &Segment, end: u32) -> bool {
        self.seal >= Some(Seal { segment: segment.number, end: end.into() })
    }

    /// After a failed sync the cache holds bytes that no later sync will write, so syncing is not
    /// enough. Only the last batch, and those that it overlapped, can be in that state.
    fn rewrite(&self, segment: &Segment, sectors: Range<u32>) -> Result<()> {
        let file = self.dir.open_for(Name::Segment(segment.number), Access::Write)?;
        let mut bytes = vec![0; offset_of(sectors.end - sectors.start) as usize];
        file.read_at(&mut bytes, offset_of(sectors.start))?;
        file.write_at(&bytes, offset_of(sectors.start))?;
        file.sync()
    }
}
