//! One file of the log: a header in sector 0, then batches, then perhaps blank sectors.

use std::ops::Range;

use bytes::Buf;

use super::batch::{Batch, Sector};
use crate::dir::{Dir, FileName, OpenFile};
use crate::format::{Format, encode_numbers, read_numbers};
use crate::fs::SECTOR;
use crate::{Access, Error, Result};

const FRESH: Format = Format { magic: b"CNSRTLOG", version: 1 };
/// Adds the number of the segment whose sectors the file still holds.
const REUSED: Format = Format { version: 2, ..FRESH };
/// In sectors.
const MAX_READ_AHEAD: u32 = 512;
/// A segment number from here up is damage. No log gets this far, and a forged number near
/// `u64::MAX` would overflow when the next segment is numbered.
const MAX_NUMBER: u64 = 1 << 62;

/// The sector at which a segment's batches begin.
pub(super) const FIRST_SECTOR: u32 = 1;

/// The byte at which a sector starts.
pub(super) fn offset_of(sector: u32) -> u64 {
    u64::from(sector) * SECTOR as u64
}

/// One file of the log.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub number: u64,
    /// The zxid of the record before its first. Any later record in an earlier segment was
    /// truncated, and no longer counts.
    pub base: u64,
    /// The sector after its last batch.
    pub end: u32,
}

/// Which segment comes before another, and where that one ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Predecessor {
    pub number: u64,
    /// The sector after its last batch.
    pub end: u32,
}

/// What sector 0 of a segment holds.
pub(super) struct Header {
    pub number: u64,
    /// The number of the segment that began this history.
    pub lineage: u64,
    pub base: u64,
    /// The segment that holds the record `base`, unless the log starts here.
    pub previous: Option<Predecessor>,
    /// The segment that last had this file, if it is reused.
    pub former: Option<u64>,
}

impl Header {
    /// Makes a new file for the segment, atomically and durably.
    pub fn create(&self, dir: &Dir) -> Result<()> {
        dir.write_atomically(FileName::Segment(self.number), &self.sector())
    }

    /// Takes over the file of `spare`. The file is renamed away before it is changed, or a crash
    /// could leave it under the spare's name with another segment's header, which would read as
    /// damage.
    pub fn reuse(self, dir: &Dir, spare: Segment) -> Result<()> {
        assert!(spare.number < self.number, "a spare is older than the file that replaces it");
        let header = Self { former: Some(spare.number), ..self };
        dir.rename(FileName::Segment(spare.number), FileName::SCRATCH)?;
        let file = dir.open_for(FileName::SCRATCH, Access::Write)?;
        file.write_at(&header.sector(), 0)?;
        // Past its end lie sectors of still earlier segments, which would read as damage.
        let end = offset_of(spare.end);
        file.write_at(&vec![0; file.size()?.saturating_sub(end) as usize], end)?;
        file.sync()?;
        dir.rename(FileName::SCRATCH, FileName::Segment(header.number))
    }

    fn sector(&self) -> Vec<u8> {
        let Predecessor { number: previous, end } = self.previous.unwrap_or_default();
        let mut fields = vec![self.number, self.lineage, self.base, previous, end.into()];
        fields.extend(self.former);
        let mut sector = encode_numbers(self.former.map_or(FRESH, |_| REUSED), &fields);
        sector.resize(SECTOR, 0);
        sector
    }

    pub fn read(dir: &Dir, expected: u64) -> Result<Self> {
        Self::read_from(&dir.open(FileName::Segment(expected))?, expected)
    }

    fn read_from(file: &OpenFile, expected: u64) -> Result<Self> {
        let [number, lineage, base, previous, end, former] = read_numbers(file, REUSED)?;
        if number != expected {
            return Err(
                file.damaged(format!("the file was written as {}", FileName::Segment(number)))
            );
        }
        let is_possible = number < MAX_NUMBER
            && (1..=number).contains(&lineage)
            && previous < number
            && end <= u32::MAX.into();
        if !is_possible {
            return Err(file.damaged("the header's numbers contradict each other"));
        }
        let previous = (previous != 0).then_some(Predecessor { number: previous, end: end as u32 });
        Ok(Self { number, lineage, base, previous, former: (former != 0).then_some(former) })
    }
}

/// Reads a segment's batches in order.
pub(super) struct SegmentReader {
    file: OpenFile,
    number: u64,
    former: Option<u64>,
    sectors: u32,
    /// Where the next batch starts.
    position: u32,
    buffer: Vec<u8>,
    buffered: Range<u32>,
}

impl SegmentReader {
    pub fn open(dir: &Dir, number: u64) -> Result<Self> {
        let file = dir.open(FileName::Segment(number))?;
        let sectors = u32::try_from(file.size()? / SECTOR as u64).unwrap_or(u32::MAX);
        let (former, position) = (Header::read_from(&file, number)?.former, FIRST_SECTOR);
        Ok(Self { file, number, former, sectors, position, buffer: Vec::new(), buffered: 0..0 })
    }

    pub fn position(&self) -> u32 {
        self.position
    }

    /// Moves to the batch that holds the record following `after`, by bisecting the file.
    pub fn seek(&mut self, after: u64, end: u32) -> Result<()> {
        let (mut low, mut high) = (FIRST_SECTOR, end);
        while low < high {
            let middle = low + (high - low) / 2;
            let start = self.start_of_batch(middle)?;
            if self.zxid_before_batch(start)? <= after {
                self.position = start;
                low = middle + 1;
            } else {
                high = start.min(middle);
            }
        }
        Ok(())
    }

    /// The next batch, or `None` if a sector of it is blank.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let start = self.position;
        let bytes_in_file = offset_of(self.sectors) as usize;
        let mut bytes = Vec::new();
        let mut index = start;
        loop {
            match self.sector(index)? {
                Sector::Blank => return Ok(None),
                Sector::Valid { batch_start, batch_bytes, payload, .. } if batch_start == start => {
                    let missing = batch_bytes.saturating_sub(bytes.len());
                    if index == start {
                        // A forged length must not make us allocate more than the file holds.
                        bytes.reserve_exact(missing.min(bytes_in_file));
                    }
                    bytes.extend_from_slice(&payload[..missing.min(payload.len())]);
                    index += 1;
                    if bytes.len() >= batch_bytes {
                        break;
                    }
                }
                _ => return Err(self.damaged("a bad checksum", index)),
            }
        }
        self.position = index;
        Batch::parse(bytes.into()).map(Some).ok_or_else(|| self.damaged("a bad record", start))
    }

    /// Moves to the first batch that starts beyond sector `bad`, provided that this passes over no
    /// record after `needed_after`. Gives the zxid of the record before that batch.
    pub fn skip_past(&mut self, bad: u32, needed_after: u64) -> Result<Option<u64>> {
        for index in bad + 1..self.sectors {
            if let Sector::Valid { batch_start, mut payload, .. } = self.sector(index)?
                && batch_start == index
            {
                let previous = payload.get_u64_le();
                if previous > needed_after {
                    break;
                }
                self.position = index;
                return Ok(Some(previous));
            }
        }
        Ok(None)
    }

    /// The next batch, where one is known to have been synced.
    pub fn expect_batch(&mut self) -> Result<Batch> {
        self.next_batch()?.ok_or_else(|| self.missing_records())
    }

    /// Whether a later batch records that the one at the current position had been synced. If so, a
    /// blank sector here is lost history and not a torn write.
    pub fn later_batch_proves_synced(&mut self) -> Result<bool> {
        let position = self.position;
        for index in position..self.sectors {
            if let Sector::Valid { synced_end, .. } = self.sector(index)?
                && synced_end > position
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How far the segment had been synced when the batch at sector `start` was written.
    pub fn synced_before(&mut self, start: u32) -> Result<u32> {
        match self.sector(start)? {
            Sector::Valid { synced_end, .. } => Ok(synced_end.max(FIRST_SECTOR)),
            _ => Err(self.damaged("a bad checksum", start)),
        }
    }

    pub fn missing_records(&self) -> Error {
        self.damaged("records are missing", self.position)
    }

    pub fn damaged(&self, what: &str, sector: u32) -> Error {
        let offset = offset_of(sector);
        self.file.damaged(format!("{what} at byte {offset}, in history that may be acknowledged"))
    }

    /// The first sector of the batch that sector `index` is part of.
    fn start_of_batch(&mut self, index: u32) -> Result<u32> {
        match self.sector(index)? {
            Sector::Valid { batch_start, .. } => Ok(batch_start),
            _ => Err(self.damaged("a bad checksum", index)),
        }
    }

    /// The zxid of the record before the batch that begins at sector `start`.
    fn zxid_before_batch(&mut self, start: u32) -> Result<u64> {
        match self.sector(start)? {
            Sector::Valid { mut payload, .. } => Ok(payload.get_u64_le()),
            _ => Err(self.damaged("a bad checksum", start)),
        }
    }

    fn sector(&mut self, index: u32) -> Result<Sector<'_>> {
        if index >= self.sectors {
            return Ok(Sector::Blank);
        }
        if !self.buffered.contains(&index) {
            // Read further ahead the longer that the reading stays sequential.
            let run = if index == self.buffered.end { self.buffered.len() as u32 } else { 0 };
            let count = (run * 4).clamp(1, MAX_READ_AHEAD).min(self.sectors - index);
            self.buffer.resize(count as usize * SECTOR, 0);
            self.file.read_at(&mut self.buffer, offset_of(index))?;
            self.buffered = index..index + count;
        }
        let start = (index - self.buffered.start) as usize * SECTOR;
        Ok(Sector::parse(self.number, self.former, index, &self.buffer[start..start + SECTOR]))
    }
}
