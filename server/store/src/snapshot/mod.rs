//! Snapshot files: the caller's bytes, in checksummed blocks.
//!
//! ```text
//! file:   header (zxid u64)  block...  empty block
//! block:  crc u32  length u32  bytes [length]
//! ```

mod reader;
mod staging;
mod writer;

pub use reader::{Chunk, SnapshotReader};
pub use staging::{IncomingSnapshot, StagedSnapshot};
pub use writer::{FinishedSnapshot, SnapshotWriter};

use crate::format::Format;

const FORMAT: Format = Format { magic: b"CNSRTSNP", version: 1 };
const BLOCK_HEADER: usize = 8;
const MAX_BLOCK_BYTES: usize = 16 << 20;

/// Identifies a snapshot, and says how large it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotInfo {
    /// The last transaction that it holds.
    pub zxid: u64,
    /// The size of its file.
    pub bytes: u64,
}
