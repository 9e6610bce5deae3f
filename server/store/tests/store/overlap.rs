//! Flushes that overlap: what they make durable, and how a torn tail is then told from damage.

use std::path::Path;

use consort_store::{Access, DirectoryFormat, ErrorKind, Flush, MemDisk, Options, Store};

use crate::{SMALL, append, body, files_named, history_after_power_cut, open_with, refusal};

const REAL_PAGES: Options =
    Options { page_bytes: 4096, preallocate_bytes: 128 << 10, segment_bytes: 16 << 20, ..SMALL };

/// Zxids whose batches each fit in a page, the first of them beside the file's header.
fn short_records() -> Vec<u64> {
    (1..).filter(|&zxid| body(zxid).len() < 100).take(8).collect()
}

fn new_store(seed: u64) -> (MemDisk, Store) {
    let disk = MemDisk::new(seed);
    let mut store = open_with(&disk, "/data", REAL_PAGES).unwrap().store;
    store.raise_format(DirectoryFormat::V2, b"state").unwrap();
    (disk, store)
}

fn begin(store: &mut Store, zxid: u64) -> Flush {
    append(store, [zxid]).unwrap();
    store.begin_flush().unwrap()
}

/// A store that has synced one batch and the zeros behind it, so that the next flushes overlap.
fn store_after_first_batch(seed: u64) -> (MemDisk, Store) {
    let (disk, mut store) = new_store(seed);
    let flushed = begin(&mut store, short_records()[0]).run();
    store.finish_flush(flushed).unwrap();
    (disk, store)
}

/// Blanks batches from the second on, and loses the seal that would give that away.
fn blank_batches(disk: &MemDisk, count: usize) {
    let (fs, segment) = (disk.mount(), &files_named(disk, "log-0")[0]);
    let file = fs.open(segment, Access::Write).unwrap();
    file.write_at(&vec![0; count * REAL_PAGES.page_bytes], REAL_PAGES.page_bytes as u64).unwrap();
    file.sync().unwrap();
    fs.remove(Path::new("/data/log-seal")).unwrap();
    disk.kill();
}

#[test]
fn a_flush_is_durable_only_once_all_before_it_are() {
    let ((_, mut store), zxids) = (store_after_first_batch(0), short_records());
    let [second, third] = [1, 2].map(|index| begin(&mut store, zxids[index]));
    store.finish_flush(third.run()).unwrap();
    assert_eq!(store.durable(), zxids[0]);
    store.finish_flush(second.run()).unwrap();
    assert_eq!(store.durable(), zxids[2]);
}

#[test]
fn a_later_flush_does_not_hide_that_an_earlier_one_failed() {
    let ((disk, mut store), zxids) = (store_after_first_batch(0), short_records());
    disk.fail_sync_after(0);
    let failed = begin(&mut store, zxids[1]).run();
    let succeeded = begin(&mut store, zxids[2]).run();
    store.finish_flush(succeeded).unwrap();
    assert!(store.flush().is_err() && store.finish_flush(failed).is_err());
    assert_eq!(store.durable(), zxids[0]);
}

#[test]
fn a_hole_before_flushes_that_overlapped_it_is_a_torn_tail() {
    let ((disk, mut store), zxids) = (store_after_first_batch(0), short_records());
    let _under_way = Vec::from_iter(zxids[1..].iter().map(|&zxid| begin(&mut store, zxid)));
    blank_batches(&disk, 1);
    assert_eq!(open_with(&disk, "/data", REAL_PAGES).unwrap().history, zxids[..1]);
}

#[test]
fn a_hole_of_any_length_before_a_flush_that_began_after_it_was_synced_is_damage() {
    for blanked in [1, 6] {
        let ((disk, mut store), zxids) = (store_after_first_batch(0), short_records());
        let mut under_way = Vec::from_iter(zxids[1..7].iter().map(|&zxid| begin(&mut store, zxid)));
        store.finish_flush(under_way.remove(0).run()).unwrap();
        let _last = begin(&mut store, zxids[7]);
        blank_batches(&disk, blanked);
        assert_eq!(refusal(&disk).kind(), ErrorKind::Damaged);
    }
}

#[test]
fn all_that_a_restart_finds_after_a_failed_sync_outlives_a_power_cut() {
    for seed in 0..20 {
        let ((disk, mut store), zxids) = (store_after_first_batch(seed), short_records());
        let mut under_way = Vec::from_iter(zxids[1..].iter().map(|&zxid| begin(&mut store, zxid)));
        disk.fail_sync_after(0);
        assert!(store.finish_flush(under_way.remove(0).run()).is_err());
        disk.kill();
        assert_eq!(open_with(&disk, "/data", REAL_PAGES).unwrap().history, zxids);
        assert_eq!(history_after_power_cut(&disk), zxids);
    }
}

#[test]
fn a_flush_waits_for_zeros_that_are_being_synced_where_it_goes_and_for_no_others() {
    let (_, mut store) = new_store(0);
    let mut previous = begin(&mut store, 1);
    for zxid in 2..200 {
        let next = begin(&mut store, zxid);
        // Only the first flush wrote zeros right behind its own records.
        assert_eq!(store.durable(), if zxid == 2 { 1 } else { zxid - 2 });
        store.finish_flush(std::mem::replace(&mut previous, next).run()).unwrap();
    }
}

#[test]
fn a_flush_waits_once_a_megabyte_is_under_way() {
    let (_, mut store) = new_store(0);
    store.append(1, &[&[7; 1 << 20]]).unwrap();
    let _under_way = (store.begin_flush().unwrap(), begin(&mut store, 2));
    assert_eq!(store.durable(), 1);
}

#[test]
fn padding_counts_towards_the_limit_of_a_read() {
    let (_, mut store) = new_store(0);
    let _under_way = Vec::from_iter(short_records().into_iter().map(|it| begin(&mut store, it)));
    assert_eq!(store.read(0, 10_000).unwrap().unwrap().len(), 3);
}

#[test]
fn flushes_do_not_overlap_in_a_directory_that_the_last_release_may_open() {
    let (_, mut store) = crate::new_store();
    append(&mut store, [1]).unwrap();
    assert!(!store.may_begin_flush() && store.begin_flush().is_err());
}

#[test]
fn large_flushes_use_up_the_zeros_and_add_none() {
    let (disk, mut store) = store_after_first_batch(0);
    let size = || disk.files().into_iter().map(|(_, bytes)| bytes).max();
    let before = size();
    store.append(store.last() + 1, &[&[7; 100_000]]).unwrap();
    let _under_way = store.begin_flush().unwrap();
    assert_eq!(size(), before);
}
