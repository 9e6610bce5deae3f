//! A member's data directory: the log, its seal, the state file and how they fit the snapshots.
//!
//! Each piece is a file's name, a line feed, and its contents.

use std::path::Path;

use bstr::ByteSlice;
use consort_store::{Access, Error, MemDisk, Store};

use crate::member::{Member, STORE_OPTIONS, Step};
use crate::{checksums, pieces, workload};

/// The tag of a file whose checksums are to stay as they are.
const UNMENDED: u8 = 0xff;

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
    let disk = MemDisk::new(0);
    for (tag, body) in pieces::split(input) {
        let Some((name, contents)) = body.split_once_str("\n") else { continue };
        let Some(name) = name.to_str().ok().filter(|name| consort_store::is_store_file(name))
        else {
            continue;
        };
        let mut contents = contents.to_vec();
        if tag != UNMENDED {
            checksums::mend(&mut contents);
        }
        let file = disk.mount().open(&Path::new("/data").join(name), Access::Create).unwrap();
        file.write_at(&contents, 0).unwrap();
    }
    disk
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
            let name = path.file_name().unwrap().as_encoded_bytes();
            pieces::push(&mut input, 0, &[name, b"\n", &contents].concat());
        }
        Member::alone(disk_with(&input)).expect("mending a sound directory changes nothing");
        input
    };
    [&[][..], &workload::administration(), &workload::writes(), &with_snapshot]
        .map(directory_after)
        .into()
}
