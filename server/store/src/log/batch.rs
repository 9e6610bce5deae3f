//! A batch: the records of one flush, laid over whole sectors.
//!
//! ```text
//! sector:  crc u32  first sector of the batch u32  length of the batch u32  payload [500]
//! batch:   zxid of the record before u64  record...
//! record:  zxid u64  length u32  body [length]
//! ```
//!
//! A disk writes a sector whole or not at all, and no segment writes one twice with different
//! records. So a power cut leaves each sector valid or blank, and anything else is damage. In a
//! reused file, a sector that is valid for the file's former segment counts as blank.

use bytes::{Buf, BufMut, Bytes};

use crate::format::checksum_at;
use crate::fs::SECTOR;

const SECTOR_HEADER: usize = 12;
const PAYLOAD: usize = SECTOR - SECTOR_HEADER;

/// The largest body that a record may have.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub zxid: u64,
    /// Shares its allocation with the other records of the same flush.
    pub body: Bytes,
}

/// The records that wait for the next flush.
#[derive(Default)]
pub(super) struct Pending(Vec<u8>);

impl Pending {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, previous: u64, zxid: u64, parts: &[&[u8]]) {
        if self.0.is_empty() {
            self.0.put_u64_le(previous);
        }
        self.0.put_u64_le(zxid);
        self.0.put_u32_le(parts.iter().map(|part| part.len() as u32).sum());
        parts.iter().for_each(|part| self.0.put_slice(part));
    }

    pub fn clear(&mut self, keep_capacity: usize) {
        self.0.clear();
        self.0.shrink_to(keep_capacity);
    }

    pub fn to_batch(&self) -> Option<Batch> {
        Batch::parse(Bytes::copy_from_slice(&self.0))
    }

    /// Adds to `out` the sectors that hold these records, from sector `first` of a segment.
    pub fn frame(&self, segment: u64, first: u32, out: &mut Vec<u8>) {
        assert!(!self.0.is_empty(), "a flush has records to write");
        let length = u32::try_from(self.0.len()).expect("a batch is flushed well before 4 GiB");
        for (payload, index) in self.0.chunks(PAYLOAD).zip(first..) {
            let start = out.len();
            out.put_u32_le(0);
            out.put_u32_le(first);
            out.put_u32_le(length);
            out.put_slice(payload);
            out.put_bytes(0, PAYLOAD - payload.len());
            let crc = checksum_at(segment, index.into(), &out[start + 4..]);
            out[start..start + 4].copy_from_slice(&crc.to_le_bytes());
        }
    }
}

pub(super) enum Sector<'a> {
    Valid { batch_start: u32, batch_bytes: usize, payload: &'a [u8] },
    Blank,
    Damaged,
}

impl<'a> Sector<'a> {
    pub fn parse(segment: u64, former: Option<u64>, index: u32, mut bytes: &'a [u8]) -> Self {
        if bytes == [0; SECTOR] {
            return Self::Blank;
        }
        let crc = bytes.get_u32_le();
        let is_of = |segment| crc == checksum_at(segment, index.into(), bytes);
        if !is_of(segment) {
            return if former.is_some_and(is_of) { Self::Blank } else { Self::Damaged };
        }
        let (batch_start, batch_bytes) = (bytes.get_u32_le(), bytes.get_u32_le() as usize);
        Self::Valid { batch_start, batch_bytes, payload: bytes }
    }
}

pub(super) struct Batch {
    /// The zxid of the record before the first.
    pub previous: u64,
    pub records: Vec<Record>,
}

impl Batch {
    /// `None` unless it holds at least one record, and their zxids rise.
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let previous = bytes.try_get_u64_le().ok()?;
        let (mut records, mut last) = (Vec::new(), previous);
        while !bytes.is_empty() {
            let zxid = bytes.try_get_u64_le().ok().filter(|&zxid| zxid > last)?;
            last = zxid;
            let length = bytes.try_get_u32_le().ok()? as usize;
            let body = (length <= bytes.len()).then(|| bytes.split_to(length))?;
            records.push(Record { zxid, body });
        }
        (!records.is_empty()).then_some(Self { previous, records })
    }
}
