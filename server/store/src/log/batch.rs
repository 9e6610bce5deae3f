//! A batch: the records of one flush, laid over whole sectors.
//!
//! ```text
//! sector:  crc u32  first sector of the batch u24  unsynced blocks u8  length of the batch u32  payload [500]
//! batch:   zxid of the record before u64  record...  zeros
//! record:  zxid u64  length u32  body [length]
//! ```
//!
//! `unsynced blocks` says how far before the batch the log was known to be synced when the batch was
//! written, in blocks of 4 KiB and rounded up. It is 0, and there are no zeros, unless flushes overlap.
//!
//! A disk writes a sector whole or not at all, and no segment writes one twice with different
//! records. So a power cut leaves each sector valid or blank, and anything else is damage. In a
//! reused file, a sector that is valid for the file's former segment counts as blank.

use bytes::{Buf, BufMut, Bytes};

use crate::format::checksum_at;
use crate::fs::SECTOR;

const SECTOR_HEADER: usize = 12;
const PAYLOAD: usize = SECTOR - SECTOR_HEADER;
const BLOCK_SECTORS: u32 = 8;
/// The furthest that a batch may start from the end of what is synced, since a sector's header
/// holds that distance in one byte.
pub(super) const MAX_UNSYNCED_SECTORS: u32 = u8::MAX as u32 * BLOCK_SECTORS;

/// The largest body that a record may have.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

/// One entry of the transaction log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// Its place in history: the epoch in the high 32 bits, and a counter in the low 32.
    pub zxid: u64,
    /// The bytes that were appended. They share an allocation with the other records of the same
    /// flush.
    pub body: Bytes,
}

/// The records that wait for the next flush.
#[derive(Default)]
pub(super) struct PendingBatch(Vec<u8>);

impl PendingBatch {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Adds a record. `previous` is the zxid of the one before it, with which a batch begins.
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

    /// How many sectors the records will fill.
    pub fn sectors(&self) -> u32 {
        self.0.len().div_ceil(PAYLOAD) as u32
    }

    /// Adds zeros, so that a batch from sector `first` ends at a multiple of `sectors`.
    pub fn pad(&mut self, first: u32, sectors: usize) {
        let end = (first + self.sectors()) as usize;
        self.0.resize((end.next_multiple_of(sectors) - first as usize) * PAYLOAD, 0);
    }

    /// Adds to `out` the sectors that hold these records, from sector `first` of a segment that is
    /// synced up to sector `synced_end`.
    pub fn frame(&self, segment: u64, first: u32, synced_end: u32, out: &mut Vec<u8>) {
        let unsynced_blocks = u8::try_from((first - synced_end).div_ceil(BLOCK_SECTORS))
            .expect("the log is synced before so much is under way");
        assert!(!self.0.is_empty(), "a flush has records to write");
        assert!(first < 1 << 24, "a segment is full long before 8 GiB");
        let length = u32::try_from(self.0.len()).expect("a batch is flushed well before 4 GiB");
        for (payload, index) in self.0.chunks(PAYLOAD).zip(first..) {
            let start = out.len();
            out.put_u32_le(0);
            out.put_uint_le(first.into(), 3);
            out.put_u8(unsynced_blocks);
            out.put_u32_le(length);
            out.put_slice(payload);
            out.put_bytes(0, PAYLOAD - payload.len());
            let crc = checksum_at(segment, index.into(), &out[start + 4..]);
            out[start..start + 4].copy_from_slice(&crc.to_le_bytes());
        }
    }
}

/// What one sector of a segment turns out to hold.
pub(super) enum Sector<'a> {
    Valid {
        batch_start: u32,
        /// All sectors before this one had been synced when the batch was written.
        synced_end: u32,
        batch_bytes: usize,
        payload: &'a [u8],
    },
    Blank,
    Damaged,
}

impl<'a> Sector<'a> {
    /// Reads sector `index` of `segment`. `former` is the segment that last had the file, if it is
    /// reused.
    pub fn parse(segment: u64, former: Option<u64>, index: u32, mut bytes: &'a [u8]) -> Self {
        if bytes == [0; SECTOR] {
            return Self::Blank;
        }
        let crc = bytes.get_u32_le();
        let belongs_to = |segment| crc == checksum_at(segment, index.into(), bytes);
        if !belongs_to(segment) {
            let is_left_from_former_use = former.is_some_and(belongs_to);
            return if is_left_from_former_use { Self::Blank } else { Self::Damaged };
        }
        let batch_start = bytes.get_uint_le(3) as u32;
        let synced_end = batch_start.saturating_sub(u32::from(bytes.get_u8()) * BLOCK_SECTORS);
        let batch_bytes = bytes.get_u32_le() as usize;
        Self::Valid { batch_start, synced_end, batch_bytes, payload: bytes }
    }
}

pub(super) struct Batch {
    /// The zxid of the record before the first.
    pub previous: u64,
    pub records: Vec<Record>,
    pub padding_bytes: usize,
}

impl Batch {
    /// `None` unless it holds at least one record, and their zxids rise.
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let previous = bytes.try_get_u64_le().ok()?;
        let (mut records, mut last) = (Vec::new(), previous);
        while bytes.iter().any(|&byte| byte != 0) {
            let zxid = bytes.try_get_u64_le().ok().filter(|&zxid| zxid > last)?;
            last = zxid;
            let length = bytes.try_get_u32_le().ok()? as usize;
            let body = (length <= bytes.len()).then(|| bytes.split_to(length))?;
            records.push(Record { zxid, body });
        }
        (!records.is_empty()).then_some(Self { previous, records, padding_bytes: bytes.len() })
    }
}
