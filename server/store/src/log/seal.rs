//! The seal: how far the log is known to have been synced.
//!
//! It is rewritten after every flush and never synced itself, so it costs no disk access. It can
//! lag after a power cut but never runs ahead. A log that ends before it has lost synced records,
//! however much its end looks like a torn write.

use crate::dir::{Dir, FileName, OpenFile};
use crate::format::{Format, encode_numbers, read_numbers};
use crate::{Error, Result};

const FORMAT: Format = Format { magic: b"CNSRTSEA", version: 1 };

/// A position in the log. Positions compare by segment, and then by sector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seal {
    /// The number of the segment that was being written.
    pub segment: u64,
    /// The sector after the last synced batch in that segment.
    pub end: u64,
}

impl Seal {
    /// A power cut can leave the file empty or torn. That reads as the start of the log, which
    /// claims nothing.
    pub fn read(dir: &Dir) -> Result<Self> {
        match read_numbers(&dir.open(FileName::Seal)?, FORMAT) {
            Ok([segment, end]) => Ok(Self { segment, end }),
            Err(Error::Damaged { .. }) => Ok(Self::default()),
            Err(error) => Err(error),
        }
    }

    pub fn write(self, file: &OpenFile) -> Result<()> {
        file.write_at(&encode_numbers(FORMAT, &[self.segment, self.end]), 0)
    }
}
