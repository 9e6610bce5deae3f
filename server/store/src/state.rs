//! The state file: a header whose fields are the caller's bytes.
//!
//! It is the first file that is read, so its version is that of the data directory as a whole.

use crate::Result;
use crate::dir::{Dir, FileName};
use crate::format::{Format, encode_header, read_versioned_header};

const MAGIC: &[u8; 8] = b"CNSRTSTA";

/// What a release must know in order to read the records and snapshots in a data directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DirectoryFormat {
    /// A new directory has this format.
    #[default]
    V1 = 1,
    /// The files may hold history of ensemble version 2, and the log may hold flushes that
    /// overlapped.
    V2 = 2,
}

pub(crate) fn save(dir: &Dir, format: DirectoryFormat, state: &[u8]) -> Result<()> {
    let format = Format { magic: MAGIC, version: format as u32 };
    dir.write_atomically(FileName::State, &encode_header(format, state))
}

pub(crate) fn load(dir: &Dir) -> Result<(DirectoryFormat, Vec<u8>)> {
    let newest = Format { magic: MAGIC, version: DirectoryFormat::V2 as u32 };
    let (version, state) = read_versioned_header(&dir.open(FileName::State)?, newest)?;
    let format = if version < 2 { DirectoryFormat::V1 } else { DirectoryFormat::V2 };
    Ok((format, state))
}
