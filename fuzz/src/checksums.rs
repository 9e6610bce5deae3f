//! Puts right the checksums in a member's files, whose formats are in `docs/storage.md`.

use crc32c::{crc32c, crc32c_append};

/// The unit in which a log file is written and checksummed.
pub const SECTOR_BYTES: usize = 512;
/// Where a header's fields begin.
const FIELDS: usize = 20;

fn length_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// Mends a file as far as its lengths make sense.
pub fn recompute(file: &mut [u8]) -> Option<()> {
    let header_end = FIELDS + length_at(file, 16)?;
    let crc = crc32c(&file[..12]);
    file[12..16].copy_from_slice(&crc.to_le_bytes());
    let crc = crc32c(file.get(16..header_end)?);
    file.get_mut(header_end..header_end + 4)?.copy_from_slice(&crc.to_le_bytes());

    // The first field is a log file's number or a snapshot's zxid, which their checksums cover.
    let number = u64::from_le_bytes(*file[FIELDS..].first_chunk()?);
    if file.starts_with(b"CNSRTLOG") {
        for (index, sector) in file.chunks_exact_mut(SECTOR_BYTES).enumerate().skip(1) {
            if sector != [0; SECTOR_BYTES] {
                mend_part(number, index, sector);
            }
        }
    } else if file.starts_with(b"CNSRTSNP") {
        let mut offset = header_end + 4;
        loop {
            let end = offset + 8 + length_at(file, offset + 4)?;
            mend_part(number, offset, file.get_mut(offset..end)?);
            offset = end;
        }
    }
    Some(())
}

/// Mends a sector or a block, which begins with its checksum.
fn mend_part(file: u64, position: usize, part: &mut [u8]) {
    let place = (position as u128) << 64 | u128::from(file);
    let crc = crc32c_append(crc32c(&place.to_le_bytes()), &part[4..]);
    part[..4].copy_from_slice(&crc.to_le_bytes());
}
