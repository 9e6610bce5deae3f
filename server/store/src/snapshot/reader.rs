//! Reads a snapshot file, block by block.

use std::io::{self, BufRead, Read};
use std::path::Path;

use bytes::{Buf, Bytes};

use super::{BLOCK_HEADER, FORMAT, MAX_BLOCK_BYTES};
use crate::Result;
use crate::dir::OpenFile;
use crate::format::{checksum_at, header_bytes, read_numbers};

/// Gives the bytes that a snapshot's writer was given, each only once its block is verified.
pub struct SnapshotReader {
    file: OpenFile,
    zxid: u64,
    /// Where the next block starts; `None` after the last.
    next: Option<u64>,
    /// The current block, less its checksum.
    block: Vec<u8>,
    unread: std::ops::Range<usize>,
}

/// A stretch of a snapshot's file, whose checksums have just been verified.
#[derive(Debug)]
pub struct Chunk {
    /// The file's own bytes, with their headers and checksums.
    pub bytes: Bytes,
    /// The file ends with it.
    pub is_last: bool,
}

impl SnapshotReader {
    pub(crate) fn new(file: OpenFile, zxid: u64) -> Result<Self> {
        let [found] = read_numbers(&file, FORMAT)?;
        if found != zxid {
            return Err(file.damaged(format!("the file is a snapshot at zxid {found:#x}")));
        }
        let next = Some(header_bytes(8) as u64);
        Ok(Self { file, zxid, next, block: Vec::new(), unread: 0..0 })
    }

    /// The last transaction that the snapshot holds.
    pub fn zxid(&self) -> u64 {
        self.zxid
    }

    /// The snapshot's file, for the caller to name in its own errors about the contents.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) fn verify(mut self) -> Result<()> {
        while let Some(offset) = self.next {
            self.load_block(offset)?;
        }
        Ok(())
    }

    /// The file from `offset`, which is 0 or where a block starts, in whole blocks until they reach
    /// `max_bytes`: at least one.
    pub(crate) fn chunk_at(mut self, offset: u64, max_bytes: usize) -> Result<Chunk> {
        let mut end = offset.max(header_bytes(8) as u64);
        let is_last = loop {
            self.load_block(end)?;
            end += (BLOCK_HEADER + self.unread.len()) as u64;
            if self.next.is_none() || end - offset >= max_bytes as u64 {
                break self.next.is_none();
            }
        };
        let mut bytes = vec![0; (end - offset) as usize];
        self.file.read_at(&mut bytes, offset)?;
        Ok(Chunk { bytes: bytes.into(), is_last })
    }

    fn load_block(&mut self, offset: u64) -> Result<()> {
        let bad_checksum = || self.file.damaged(format!("a bad checksum at byte {offset}"));
        let mut header = [0; BLOCK_HEADER];
        self.file.read_at(&mut header, offset)?;
        let mut header = &header[..];
        let (crc, length) = (header.get_u32_le(), header.get_u32_le() as usize);
        if length > MAX_BLOCK_BYTES {
            return Err(bad_checksum());
        }
        self.block.resize(4 + length, 0);
        self.file.read_at(&mut self.block, offset + 4)?;
        if crc != checksum_at(self.zxid, offset, &self.block) {
            return Err(bad_checksum());
        }
        self.unread = 4..self.block.len();
        self.next = (length > 0).then_some(offset + (BLOCK_HEADER + length) as u64);
        Ok(())
    }
}

impl BufRead for SnapshotReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty()
            && let Some(offset) = self.next
        {
            self.unread = 0..0;
            self.load_block(offset)?;
        }
        Ok(&self.block[self.unread.clone()])
    }

    fn consume(&mut self, amount: usize) {
        self.unread.start = self.unread.end.min(self.unread.start + amount);
    }
}

impl Read for SnapshotReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
