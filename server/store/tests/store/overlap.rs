//! Flushes that overlap: what they make durable, and how a torn tail is then told from damage.

use std::path::Path;

use consort_store::{
    Access, DirectoryFormat, ErrorKind, Flush, MAX_FLUSHES_UNDER_WAY, MemDisk, Store,
};

use crate::{ROOMY, append, body, files_named, history_after_power_cut, open_with, refusal};

/// Zxids whose batches each fit in a page, the first of them beside the file's header.
fn short_records() -> Vec<u64> {
    (1..).filter(|&zxid| body(zxid).len() < 100).take(MAX_FLUSHES_UNDER_WAY).collect()
}

fn new_store(seed: u64) -> (MemDisk, Store) {
    let disk = MemDisk::new(seed);
    let mut store = open_with(&disk, "/data", ROOMY).unwrap().store;
    store.raise_format(DirectoryFormat::V2, b"state").unwrap();
    (disk, store)
}

fn begin(store: &mut Store, zxid: u64) -> Flush {
    append(store, [zxid]).unwrap();
    store.begin_flush().unwrap()
}

/// Blanks the second batch, and loses the seal that would give that away.
fn blank_second_batch(disk: &MemDisk) {
    let (fs, segment) = (disk.mount(), &files_named(disk, "log-0")[0]);
    let file = fs.open(segment, Access::Write).unwrap();
    file.write_at(&vec![0; ROOMY.page_bytes], ROOMY.page_bytes as u64).unwrap();
    file.sync().unwrap();
    fs.remove(Path::new("/data/log-seal")).unwrap();
    disk.kill();
}

#[test]
fn a_flush_is_durable_only_once_all_before_it_are() {
    let (_, mut store) = new_store(0);
    let [first, second] = [1, 2].map(|zxid| begin(&mut store, zxid));
    store.finish_flush(second.run()).unwrap();
    assert_eq!(store.durable(), 0);
    store.finish_flush(first.run()).unwrap();
    assert_eq!(store.durable(), 2);
}

#[test]
fn a_later_flush_does_not_hide_that_an_earlier_one_failed() {
    let (disk, mut store) = new_store(0);
    disk.fail_sync_after(0);
    let failed = begin(&mut store, 1).run();
    let succeeded = begin(&mut store, 2).run();
    store.finish_flush(succeeded).unwrap();
    assert!(store.flush().is_err() && store.finish_flush(failed).is_err());
    assert_eq!(store.durable(), 0);
}

#[test]
fn a_hole_before_flushes_that_overlapped_it_is_a_torn_tail() {
    let (disk, mut store) = new_store(0);
    let zxids = short_records();
    let _under_way = Vec::from_iter(zxids.iter().map(|&zxid| begin(&mut store, zxid)));
    assert!(!store.may_begin_flush());
    blank_second_batch(&disk);
    assert_eq!(open_with(&disk, "/data", ROOMY).unwrap().history, zxids[..1]);
}

#[test]
fn a_hole_before_a_flush_that_began_after_it_was_synced_is_damage() {
    let (disk, mut store) = new_store(0);
    let zxids = short_records();
    let [first, second, _third] = [0, 1, 2].map(|index| begin(&mut store, zxids[index]));
    store.finish_flush(first.run()).unwrap();
    store.finish_flush(second.run()).unwrap();
    let _fourth = begin(&mut store, zxids[3]);
    blank_second_batch(&disk);
    assert_eq!(refusal(&disk).kind(), ErrorKind::Damaged);
}

#[test]
fn all_that_a_restart_finds_after_a_failed_sync_outlives_a_power_cut() {
    for seed in 0..20 {
        let (disk, mut store) = new_store(seed);
        let zxids = short_records();
        let mut under_way = Vec::from_iter(zxids.iter().map(|&zxid| begin(&mut store, zxid)));
        disk.fail_sync_after(0);
        assert!(store.finish_flush(under_way.remove(0).run()).is_err());
        disk.kill();
        assert_eq!(open_with(&disk, "/data", ROOMY).unwrap().history, zxids);
        assert_eq!(history_after_power_cut(&disk), zxids);
    }
}

#[test]
fn flushes_do_not_overlap_in_a_directory_that_the_last_release_may_open() {
    let (_, mut store) = crate::new_store();
    append(&mut store, [1]).unwrap();
    assert!(!store.may_begin_flush() && store.begin_flush().is_err());
}
