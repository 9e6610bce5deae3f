//! The state file: a header whose fields are the caller's bytes.

use crate::Result;
use crate::dir::{Dir, Name};
use crate::format::{Format, encode_header, read_header};

const FORMAT: Format = Format { magic: b"CNSRTSTA", version: 1 };

pub(crate) fn save(dir: &Dir, state: &[u8]) -> Result<()> {
    dir.write_atomically(Name::State, &encode_header(FORMAT, state))
}

pub(crate) fn load(dir: &Dir) -> Result<Vec<u8>> {
    read_header(&dir.open(Name::State)?, FORMAT)
}
