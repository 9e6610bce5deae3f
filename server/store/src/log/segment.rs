//! One file of the log: a header in sector 0, then batches, then perhaps blank sectors.

use std::ops::Range;

use bytes::Buf;

use super::batch::{Batch, Sector};
use crate::dir::{Dir, Name, OpenFile};
use crate::format::{Format, encode_numbers, read_numbers};
use crate::fs::SECTOR;
use crate::{Access, Error, Result};

const FRESH: Format = Format { magic: b"CNSRTLOG", version: 1 };
/// Adds the number of the segment whose sectors the file still holds.
const REUSED: Format = Format { version: 2, ..FRESH };
const MAX_READ_AHEAD: u32 = 512;
/// No log gets this far, and counting on from here cannot overflow.
const MAX_NUMBER: u64 = 1 << 62;

/// The sector at which a segment's batches begin.
pub(super) const FIRST_SECTOR: u32 = 1;

pub(super) fn offset_of(sector: u32) -> u64 {
    u64::from(sector) * SECTOR as u64
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub number: u64,
    /// The zxid of the record before its first. Later records in earlier segments are void.
    pub base: u64,
    /// The sector after its last batch.
    pub end: u32,
}

pub(super) struct Header {
    pub number: u64,
    /// The number of the segment that began this history.
    pub lineage: u64,
    pub base: u64,
    /// The number and the end of the segment that holds `base`.
    pub previous: Option<(u64, u32)>,
    /// The segment that last had this file, if it is reused.
    pub former: Option<u64>,
}

impl Header {
    pub fn create(&self, dir: &Dir) -> Result<()> {
        dir.write_atomically(Name::Segment(self.number), &self.sector())
    }

    /// Takes over the file of `spare`. Under its old name it must stay as it is.
    pub fn reuse(self, dir: &Dir, spare: Segment) -> Result<()> {
        assert!(spare.number < self.number, "a spare is older than the file that replaces it");
        let header = Self { former: Some(spare.number), ..self };
        dir.rename(Name::Segment(spare.number), Name::IN_HAND)?;
        let file = dir.open_for(Name::IN_HAND, Access::Write)?;
        file.write_at(&header.sector(), 0)?;
        // Past its end lie sectors of still earlier segments, which would read as damage.
        let end = offset_of(spare.end);
        file.write_at(&vec![0; file.size()?.saturating_sub(end) as usize], end)?;
        file.sync()?;
        dir.rename(Name::IN_HAND, Name::Segment(header.number))
    }

    fn sector(&self) -> Vec<u8> {
        let (previous, end) = self.previous.unwrap_or_default();
        let mut fields = vec![self.number, self.lineage, self.base, previous, end.into()];
        fields.extend(self.former);
        let mut sector = encode_numbers(self.former.map_or(FRESH, |_| REUSED), &fields);
        sector.resize(SECTOR, 0);
        sector
    }

    pub fn read(dir: &Dir, expected: u64) -> Result<Self> {
        Self::read_from(&dir.open(Name::Segment(expected))?, expected)
    }

    fn read_from(file: &OpenFile, expected: u64) -> Result<Self> {
        let [number, lineage, base, previous, end, former] = read_numbers(file, REUSED)?;
        if number != expected {
            return Err(file.damaged(format!("the file was written as {}", Name::Segment(number))));
        }
        let is_possible = number < MAX_NUMBER
            && (1..=number).contains(&lineage)
            && previous < number
            && end <= u32::MAX.into();
        if !is_possible {
            return Err(file.damaged("the header's numbers contradict each other"));
        }
        let previous = (previous != 0).then_some((previous, end as u32));
        Ok(Self { number, lineage, base, previous, former: (former != 0).then_some(former) })
    }
}

/// Reads a segment's batches in order.
pub(super) struct Reader {
    file: OpenFile,
    number: u64,
    former: Option<u64>,
    sectors: u32,
    /// Where the next batch starts.
    position: u32,
    buffer: Vec<u8>,
    buffered: Range<u32>,
}

impl Reader {
    pub fn open(dir: &Dir, number: u64) -> Result<Self> {
        let file = dir.open(Name::Segment(number))?;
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
            let (start, _) = self.probe(middle)?;
            let (_, previous) = self.probe(start)?;
            if previous <= after {
                (self.position, low) = (start, middle + 1);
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
                        // Memory follows the size of the file, not the length that is claimed.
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

    /// Whether a later batch shows that the one at the current position had been synced.
    pub fn is_vouched_for_by_later_batch(&mut self) -> Result<bool> {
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

    /// The start of a sector's batch, and the first number in its payload.
    fn probe(&mut self, index: u32) -> Result<(u32, u64)> {
        match self.sector(index)? {
            Sector::Valid { batch_start, mut payload, .. } => {
                Ok((batch_start, payload.get_u64_le()))
            }
            _ => Err(self.damaged("a bad checksum", index)),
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
