//! Files whose checksums hold and whose contents are impossible are damage, and trip no assertion.

use std::path::Path;

use consort_store::{Access, ErrorKind, MemDisk};
use crc32c::{crc32c, crc32c_append};

use crate::{flush_each, new_store, open, refusal};

const FIRST_LOG: &str = "/data/log-0000000001";
const SECOND_LOG: &str = "/data/log-0000000002";
/// Where a log file's header has each field.
const LINEAGE: usize = 28;
const BASE: usize = 36;
const PREVIOUS_END: usize = 52;
const HEADER_END: usize = 60;

/// Records 1 and 2 in one file, and an empty file after it.
fn two_files() -> MemDisk {
    let (disk, mut store) = new_store();
    flush_each(&mut store, [1, 2]);
    disk.kill();
    open(&disk).unwrap();
    disk
}

fn change_sector(disk: &MemDisk, path: &str, index: u64, change: impl FnOnce(&mut [u8])) {
    let file = disk.mount().open(Path::new(path), Access::Write).unwrap();
    let mut sector = [0; 512];
    file.read_at(&mut sector, index * 512).unwrap();
    change(&mut sector);
    file.write_at(&sector, index * 512).unwrap();
}

#[test]
fn a_header_that_contradicts_itself_or_its_neighbour_is_damage() {
    let forgeries = [
        (SECOND_LOG, LINEAGE, 0),
        (SECOND_LOG, LINEAGE, 3),
        (SECOND_LOG, LINEAGE, 2),
        (SECOND_LOG, PREVIOUS_END, 1 << 32),
        (FIRST_LOG, BASE, 2),
    ];
    for (path, field, value) in forgeries {
        let disk = two_files();
        change_sector(&disk, path, 0, |header| {
            header[field..field + 8].copy_from_slice(&u64::to_le_bytes(value));
            let crc = crc32c(&header[16..HEADER_END]);
            header[HEADER_END..HEADER_END + 4].copy_from_slice(&crc.to_le_bytes());
        });
        let error = refusal(&disk);
        assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
        assert!(error.to_string().starts_with("/data/log-0"), "{error}");
    }
}

#[test]
fn a_record_whose_zxid_does_not_rise_is_damage() {
    let (disk, mut store) = new_store();
    store.append(1, &[]).unwrap();
    store.flush().unwrap();
    change_sector(&disk, FIRST_LOG, 1, |sector| {
        sector[20..28].fill(0);
        let first_sector_of_first_file = u128::to_le_bytes(1 << 64 | 1);
        let crc = crc32c_append(crc32c(&first_sector_of_first_file), &sector[4..]);
        sector[..4].copy_from_slice(&crc.to_le_bytes());
    });
    let error = refusal(&disk).to_string();
    assert!(error.contains("a bad record"), "{error}");
}
