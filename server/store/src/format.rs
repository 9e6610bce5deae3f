//! The header that every file starts with.
//!
//! ```text
//! magic [8]  version u32  crc u32  |  length u32  fields [length]  crc u32
//! ```
//!
//! The first 16 bytes keep their meaning in every version. They have their own checksum, so that
//! a flipped bit is not taken for a newer format. Integers are little-endian throughout.

use bytes::{Buf, BufMut};
use crc32c::crc32c;

use crate::dir::OpenFile;
use crate::{Error, Result};

const FIXED_BYTES: usize = 20;

/// A kind of file at one version. A reader of it also reads every earlier version.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub magic: &'static [u8; 8],
    pub version: u32,
}

pub(crate) const fn header_bytes(field_bytes: usize) -> usize {
    FIXED_BYTES + field_bytes + 4
}

pub(crate) fn encode_header(format: Format, fields: &[u8]) -> Vec<u8> {
    let mut header = Vec::with_capacity(header_bytes(fields.len()));
    header.put_slice(format.magic);
    header.put_u32_le(format.version);
    header.put_u32_le(crc32c(&header));
    header.put_u32_le(fields.len() as u32);
    header.put_slice(fields);
    header.put_u32_le(crc32c(&header[16..]));
    header
}

pub(crate) fn encode_numbers(format: Format, numbers: &[u64]) -> Vec<u8> {
    encode_header(format, &numbers.iter().flat_map(|n| n.to_le_bytes()).collect::<Vec<_>>())
}

/// Reads a header's version and its fields.
pub(crate) fn read_versioned_header(file: &OpenFile, format: Format) -> Result<(u32, Vec<u8>)> {
    let mut fixed = [0; FIXED_BYTES];
    file.read_at(&mut fixed, 0)?;
    let mut rest = &fixed[8..];
    let (version, crc, length) = (rest.get_u32_le(), rest.get_u32_le(), rest.get_u32_le() as usize);
    if !fixed.starts_with(format.magic) || crc != crc32c(&fixed[..12]) {
        return Err(bad_header(file));
    }
    if version > format.version {
        let path = file.path().to_owned();
        return Err(Error::NewerFormat { path, found: version, supported: format.version });
    }
    if header_bytes(length) as u64 > file.size()? {
        return Err(bad_header(file));
    }
    let mut checked = vec![0; 4 + length + 4];
    file.read_at(&mut checked, 16)?;
    let (checked, mut crc) = checked.split_at(4 + length);
    if crc.get_u32_le() != crc32c(checked) {
        return Err(bad_header(file));
    }
    Ok((version, checked[4..].to_vec()))
}

/// Reads a header whose fields are `N` numbers. Each version adds one, which is 0 in those before.
pub(crate) fn read_numbers<const N: usize>(file: &OpenFile, format: Format) -> Result<[u64; N]> {
    let (_, fields) = read_versioned_header(file, format)?;
    let mut counts = N + 1 - format.version as usize..=N;
    if !counts.any(|count| fields.len() == 8 * count) {
        return Err(bad_header(file));
    }
    let mut fields = &fields[..];
    Ok(std::array::from_fn(|_| fields.try_get_u64_le().unwrap_or(0)))
}

/// A checksum that also fails if the bytes turn up in another file, or elsewhere in this one.
pub(crate) fn checksum_at(file: u64, position: u64, bytes: &[u8]) -> u32 {
    let place = u128::from(position) << 64 | u128::from(file);
    crc32c::crc32c_append(crc32c(&place.to_le_bytes()), bytes)
}

fn bad_header(file: &OpenFile) -> Error {
    file.damaged("the header fails its checksum")
}
