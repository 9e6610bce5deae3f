//! What a member does once its files are damaged.

use std::path::Path;
use std::sync::Arc;

use consort_node::Fatal;
use consort_node::logic::disk::{Disk, SnapshotPolicy};
use consort_node::logic::durable::{DataLocation, Opened};
use consort_node::logic::replica::Replica;
use consort_store::{MemDisk, Options, Store};
use consort_tree::Tree;
use consort_zab::{Body, DiskOp, DiskReply, Entry, Identity, Membership, Zxid};

const SECTOR: u64 = 512;
const NEVER: SnapshotPolicy = SnapshotPolicy { log_bytes: u64::MAX, transactions: None };

fn take_snapshot(disk: &mut Disk, zxid: u64) {
    let identity = Identity { ensemble: 1, predecessor: None };
    let membership = Arc::new(Membership::unfounded(identity, Default::default()));
    let frozen = Replica::new(Tree::new(), Zxid(zxid), Some(membership)).freeze().unwrap();
    let finished = disk.begin_snapshot(|| Some(frozen)).unwrap().unwrap().run().unwrap();
    disk.finish_snapshot(finished, None).unwrap().delete().unwrap();
}

fn offered_snapshot(disk: &mut Disk) -> Option<Zxid> {
    let done = disk.execute(vec![DiskOp::ReadSnapshot { peer: 2, at: None, max_bytes: 1 << 20 }]);
    match &done.unwrap()[0] {
        DiskReply::Chunk { chunk, .. } => chunk.as_ref().map(|chunk| chunk.zxid),
        other => panic!("{other:?}"),
    }
}

fn open(files: &MemDisk) -> Result<Opened, Fatal> {
    let dir = Path::new("/data");
    DataLocation { fs: files.mount(), data_dir: dir, log_dir: dir, options: Options::default() }
        .open(1, 1)
}

/// Entries 1 to 6, each in a sector of its own.
fn disk_with_entries() -> (MemDisk, Disk) {
    let files = MemDisk::new(0);
    let mut disk = open(&files).unwrap().disk;
    for zxid in (1..=6).map(Zxid) {
        let entry = Entry { zxid, committed: Zxid::ZERO, time_ms: 0, body: Body::Data(Vec::new()) };
        disk.execute(vec![DiskOp::Append(Arc::new(entry))]).unwrap();
    }
    (files, disk)
}

#[test]
fn a_snapshot_that_a_follower_keeps_rejecting_is_replaced() {
    let (_, mut disk) = disk_with_entries();
    take_snapshot(&mut disk, 2);
    take_snapshot(&mut disk, 6);
    let offers = [(); 4].map(|()| offered_snapshot(&mut disk).unwrap().0);
    assert_eq!(offers, [6, 6, 6, 2]);
    assert!(disk.is_snapshot_due(NEVER));
    take_snapshot(&mut disk, 6);
    assert_eq!(offered_snapshot(&mut disk), Some(Zxid(6)));
}

#[test]
fn a_follower_that_damage_has_stranded_gets_no_snapshot_that_is_behind_it() {
    let (files, mut disk) = disk_with_entries();
    take_snapshot(&mut disk, 2);
    assert_eq!(offered_snapshot(&mut disk), Some(Zxid(2)));
    assert!(files.flip_byte(Path::new("/data/log-0000000001"), 4 * SECTOR + 20));

    let (peer, after) = (2, Zxid(3));
    let read = DiskOp::ReadLog { peer, after, max_bytes: 1000, or_snapshot: false };
    let done = disk.execute(vec![read]).unwrap();
    assert_eq!(done[0], DiskReply::Entries { peer, after, entries: None });
    assert_eq!(offered_snapshot(&mut disk), None);

    // The last entry may be one that cannot commit until this follower has it.
    take_snapshot(&mut disk, 5);
    assert_eq!(offered_snapshot(&mut disk), Some(Zxid(5)));
    assert!(disk.is_snapshot_due(NEVER), "a restart would still need the damaged file");
    take_snapshot(&mut disk, 6);
    assert!(!disk.is_snapshot_due(NEVER));
}

#[test]
fn a_log_that_holds_an_unfounded_membership_is_refused() {
    let (files, mut disk) = disk_with_entries();
    let identity = Identity { ensemble: 1, predecessor: None };
    let body = Body::Membership(Arc::new(Membership::unfounded(identity, Default::default())));
    let entry = Entry { zxid: Zxid(7), committed: Zxid::ZERO, time_ms: 0, body };
    disk.execute(vec![DiskOp::Append(Arc::new(entry))]).unwrap();
    files.kill();
    assert!(matches!(open(&files), Err(Fatal::UnreadableTransaction(Zxid(7)))));
}

#[test]
fn an_entry_under_another_zxid_than_its_own_is_refused() {
    let (files, _disk) = disk_with_entries();
    files.kill();
    let dir = Path::new("/data");
    let recovery = Store::open(files.mount(), dir, dir, Options::default()).unwrap();
    let mut store = recovery.replay(|_| Ok::<_, consort_store::Error>(())).unwrap();
    let first = store.read(0, 1).unwrap().unwrap().remove(0);
    store.append(7, &[&first.body]).unwrap();
    store.flush().unwrap();
    files.kill();
    assert!(matches!(open(&files), Err(Fatal::UnreadableTransaction(Zxid(7)))));
}
