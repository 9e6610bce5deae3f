//! Damage to files that a member can do without stops nothing, and does not stay.

use std::path::{Path, PathBuf};

use consort_store::{Error, ErrorKind, MemDisk, Result, Store};

use crate::{
    body, files_named, flush_each, history_after_power_cut, new_store, open, refusal, snapshot,
};

const SECTOR: u64 = 512;

/// The file that a read found to be damaged.
#[track_caller]
fn damaged_file<T>(read: Result<T>) -> PathBuf {
    match read {
        Err(Error::Damaged { path, .. }) => path,
        _ => panic!("the damage went unnoticed"),
    }
}

fn send_snapshot(store: &Store, zxid: u64) -> Result<()> {
    let mut offset = 0;
    loop {
        let chunk = store.read_snapshot_chunk(zxid, offset, 100)?.unwrap();
        offset += chunk.bytes.len() as u64;
        if chunk.is_last {
            return Ok(());
        }
    }
}

fn store_with(history: &[u64], snapshots: &[usize]) -> (MemDisk, Store) {
    let (disk, mut store) = new_store();
    flush_each(&mut store, history.iter().copied());
    for &end in snapshots {
        snapshot(&mut store, &history[..end]).unwrap();
    }
    (disk, store)
}

/// Zxids whose records take one sector each, so that the first few share a file.
fn short_records(count: usize) -> Vec<u64> {
    (1..).filter(|&zxid| body(zxid).len() < 100).take(count).collect()
}

fn exists(disk: &MemDisk, path: &Path) -> bool {
    disk.files().iter().any(|(other, _)| other == path)
}

#[test]
fn any_flipped_byte_of_a_snapshot_is_noticed_as_it_is_sent_and_the_file_is_replaced() {
    let history: Vec<_> = (1..=20).collect();
    for offset in 0.. {
        let (disk, mut store) = store_with(&history, &[20]);
        let path = &files_named(&disk, "snapshot")[0];
        if !disk.flip_byte(path, offset) {
            assert!(offset > 160);
            return;
        }
        assert_eq!(&damaged_file(send_snapshot(&store, 20)), path);
        assert!(store.mark_damaged(path).unwrap());
        assert!(store.needs_snapshot() && store.snapshot().is_none());

        // Nothing has been written since, so the new snapshot has the same name.
        snapshot(&mut store, &history).unwrap();
        store.purge(None).delete().unwrap();
        assert!(!store.needs_snapshot());
        send_snapshot(&store, 20).unwrap();
    }
}

#[test]
fn a_damaged_snapshot_stays_until_a_newer_one_is_there() {
    let history: Vec<_> = (1..=30).collect();
    let (disk, mut store) = store_with(&history, &[10, 20]);
    let path = &files_named(&disk, "snapshot")[1];
    store.mark_damaged(path).unwrap();
    store.purge(None).delete().unwrap();
    assert!(exists(&disk, path) && store.snapshot().unwrap().zxid == 10);

    snapshot(&mut store, &history).unwrap();
    store.purge(None).delete().unwrap();
    assert!(!exists(&disk, path) && !store.needs_snapshot());
    assert_eq!(history_after_power_cut(&disk), history);
}

#[test]
fn a_damaged_log_file_goes_once_a_snapshot_holds_all_of_it() {
    let history = short_records(6);
    let (disk, mut store) = store_with(&history[..5], &[1]);
    let path = &files_named(&disk, "log-0")[0];
    disk.flip_byte(path, 3 * SECTOR + 20);
    assert_eq!(&damaged_file(store.read(0, usize::MAX)), path);
    assert!(store.mark_damaged(path).unwrap() && !store.mark_damaged(path).unwrap());
    flush_each(&mut store, [history[5]]);

    snapshot(&mut store, &history[..4]).unwrap();
    store.purge(None).delete().unwrap();
    assert!(exists(&disk, path) && store.needs_snapshot(), "it holds a record that is needed");

    snapshot(&mut store, &history[..5]).unwrap();
    store.purge(Some(0)).delete().unwrap();
    assert!(!exists(&disk, path) && !store.needs_snapshot());
    assert_eq!(history_after_power_cut(&disk), history);
}

#[test]
fn a_restart_passes_over_exactly_those_damaged_records_that_the_snapshot_holds() {
    let history = short_records(6);
    for record in 1..=6 {
        let (disk, _store) = store_with(&history, &[3]);
        disk.flip_byte(&files_named(&disk, "log-0")[0], record * SECTOR + 20);
        if record > 3 {
            assert_eq!(refusal(&disk).kind(), ErrorKind::Damaged);
            continue;
        }
        disk.kill();
        let opened = open(&disk).unwrap();
        assert_eq!(opened.history, history);
        assert!(opened.store.needs_snapshot());
    }
}

#[test]
fn a_rotted_header_stops_a_restart_only_if_its_file_is_needed() {
    let history: Vec<_> = (1..=40).collect();
    let with_spares = || {
        let (disk, mut store) = store_with(&history, &[20, 25]);
        store.purge(None).delete().unwrap();
        disk.kill();
        disk
    };
    let mut opens = Vec::new();
    for path in files_named(&with_spares(), "log-0") {
        let disk = with_spares();
        disk.flip_byte(&path, 30);
        match open(&disk) {
            Ok(opened) => assert!(opened.history == history && !exists(&disk, &path)),
            Err(error) => assert_eq!(damaged_file::<()>(Err(error)), path),
        }
        opens.push(!exists(&disk, &path));
    }
    let unneeded = opens.iter().take_while(|&&opened| opened).count();
    assert!(unneeded >= 3 && !opens[unneeded..].contains(&true), "{opens:?}");
    assert!(unneeded < opens.len());
}
