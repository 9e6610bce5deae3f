//! A member's data directory: the log, its seal, the state file and how they fit the snapshots.
//!
//! A log file is given sector by sector, less the zeros that end each, so that most mutations land
//! on bytes that matter and none moves the sectors that follow.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;
use consort_store::{Access, Error, MemDisk, Store};

use crate::checksums::SECTOR_BYTES;
use crate::member::{Member, STORE_OPTIONS, Step};
use crate::{checksums, pieces, workload};

/// Begins a file. The body is its name.
const FILE: u8 = 0;
/// Adds the body as it is.
const BYTES: u8 = 1;
/// Puts right the checksums in what the file holds so far. Any other tag adds one sector.
const RECOMPUTE_CHECKSUMS: u8 = 2;
const SECTOR: u8 = 3;

/// A directory may be refused. One that is accepted must take writes, and open again afterwards.
pub fn run(input: &[u8]) {
    read_every_record(&disk_with(input)).ok();
    let Ok(mut member) = Member::alone(disk_with(input)) else { return };
    let writes = workload::writes();
    if pieces::split(&writes).take(2).try_for_each(|(tag, body)| member.step(tag, body)).is_ok() {
        member.files.kill();
        open(&member.files).expect("what opened once opens again");
    }
}

fn open(disk: &MemDisk) -> Result<Store, Error> {
    let dir = Path::new("/data");
    Store::open(disk.mount(), dir, dir, STORE_OPTIONS)?.replay(|_| Ok(()))
}

/// Reads from each record on, as a leader does for a follower.
fn read_every_record(disk: &MemDisk) -> Result<(), Error> {
    let store = open(disk)?;
    let mut after = store.base();
    while let Some(record) = store.read(after, 1)?.unwrap_or_default().pop() {
        assert!(record.zxid > after, "zxids rise");
        after = record.zxid;
    }
    Ok(())
}

fn disk_with(input: &[u8]) -> MemDisk {
    let (mut files, mut name) = (BTreeMap::<_, Vec<u8>>::new(), "state");
    for (tag, body) in pieces::split(input) {
        if tag == FILE {
            name = body.to_str().ok().filter(|it| consort_store::is_store_file(it)).unwrap_or(name);
            continue;
        }
        let file = files.entry(name).or_default();
        match tag {
            BYTES => file.extend_from_slice(body),
            RECOMPUTE_CHECKSUMS => _ = checksums::recompute(file),
            _ => {
                let end = file.len() + SECTOR_BYTES;
                file.extend_from_slice(body);
                file.resize(end, 0);
            }
        }
    }
    let disk = MemDisk::new(0);
    for (name, contents) in files {
        let file = disk.mount().open(&Path::new("/data").join(name), Access::Create).unwrap();
        file.write_at(&contents, 0).unwrap();
    }
    disk
}

fn push_file(input: &mut Vec<u8>, name: &str, contents: &[u8]) {
    pieces::push(input, FILE, name.as_bytes());
    if contents.starts_with(b"CNSRTLOG") {
        for sector in contents.chunks(SECTOR_BYTES) {
            let used = sector.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            pieces::push(input, SECTOR, &sector[..used]);
        }
    } else {
        pieces::push(input, BYTES, contents);
    }
    pieces::push(input, RECOMPUTE_CHECKSUMS, &[]);
}

/// The directory of a member that is new, that has a long log, and that has a snapshot.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut with_snapshot = workload::writes();
    pieces::push(&mut with_snapshot, Step::Snapshot.tag(0), &[]);
    with_snapshot.extend(workload::administration());
    let directory_after = |steps: &[u8]| {
        let (disk, mut input) = (workload::member_after(steps).files, Vec::new());
        for (path, size) in disk.files() {
            let mut contents = vec![0; size as usize];
            disk.mount().open(&path, Access::Read).unwrap().read_at(&mut contents, 0).unwrap();
            push_file(&mut input, path.file_name().unwrap().to_str().unwrap(), &contents);
        }
        Member::alone(disk_with(&input)).expect("mending a sound directory changes nothing");
        input
    };
    [&[][..], &workload::administration(), &workload::writes(), &with_snapshot]
        .map(directory_after)
        .into()
}
