//! Writes a snapshot file, block by block.

use std::io::{self, Write};

use super::staging::{StagedSnapshot, Unfinished};
use super::{BLOCK_HEADER, FORMAT, MAX_BLOCK_BYTES, SnapshotInfo};
use crate::dir::{Dir, FileName};
use crate::format::{checksum_at, encode_numbers};
use crate::{Options, Result};

/// Writes a snapshot, on any thread. It buffers, and dropping it leaves no trace.
pub struct SnapshotWriter {
    file: Unfinished,
    lineage: u64,
    log_written: u64,
    /// The block being filled, after room for its header.
    block: Vec<u8>,
    full_block: usize,
}

/// A snapshot that is whole and durable, for [`Store::add_snapshot`](crate::Store::add_snapshot).
#[derive(Debug)]
#[must_use = "the store does not use a snapshot until it adopts it"]
pub struct FinishedSnapshot {
    pub(crate) info: SnapshotInfo,
    pub(crate) lineage: u64,
    pub(crate) log_written: u64,
}

impl FinishedSnapshot {
    /// The snapshot's zxid and size.
    pub fn info(&self) -> SnapshotInfo {
        self.info
    }
}

impl SnapshotWriter {
    pub(crate) fn create(
        dir: &Dir,
        temporary: FileName,
        zxid: u64,
        lineage: u64,
        log_written: u64,
        options: &Options,
    ) -> Result<Self> {
        let mut file = Unfinished::create(dir, temporary, zxid, options)?;
        file.append(&encode_numbers(FORMAT, &[zxid]))?;
        let full_block = BLOCK_HEADER + options.snapshot_block_bytes.clamp(1, MAX_BLOCK_BYTES);
        Ok(Self { file, lineage, log_written, block: vec![0; BLOCK_HEADER], full_block })
    }

    /// Ends a snapshot from [`Store::begin_snapshot`](crate::Store::begin_snapshot).
    pub fn finish(self) -> Result<FinishedSnapshot> {
        let (lineage, log_written) = (self.lineage, self.log_written);
        let staged = self.stage()?;
        let info = staged.info();
        staged.publish(lineage)?;
        Ok(FinishedSnapshot { info, lineage, log_written })
    }

    /// Ends a snapshot from [`Store::begin_replacement`](crate::Store::begin_replacement).
    pub fn stage(mut self) -> Result<StagedSnapshot> {
        if self.block.len() > BLOCK_HEADER {
            self.write_block()?;
        }
        self.write_block()?;
        self.file.stage()
    }

    fn write_block(&mut self) -> Result<()> {
        let SnapshotInfo { zxid, bytes: offset } = self.file.info();
        let length = (self.block.len() - BLOCK_HEADER) as u32;
        assert!(length as usize <= MAX_BLOCK_BYTES, "no reader accepts a block of {length} bytes");
        self.block[4..BLOCK_HEADER].copy_from_slice(&length.to_le_bytes());
        let crc = checksum_at(zxid, offset, &self.block[4..]);
        self.block[..4].copy_from_slice(&crc.to_le_bytes());
        self.file.append(&self.block)?;
        self.block.truncate(BLOCK_HEADER);
        Ok(())
    }
}

impl Write for SnapshotWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == self.full_block {
            self.write_block()?;
        }
        let count = bytes.len().min(self.full_block - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Does nothing: no part of a snapshot is of use before it is finished.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
