use consort_store::{Access, Error, ErrorKind, MemDisk, Options, Store};

use crate::{
    append, files_named, flush_each, history_after_power_cut, new_store, open, refusal, snapshot,
    zxid,
};

fn log_bytes(disk: &MemDisk) -> u64 {
    let segments = files_named(disk, "log-0");
    disk.files().iter().filter(|(path, _)| segments.contains(path)).map(|(_, bytes)| bytes).sum()
}

#[test]
fn the_state_and_a_flushed_record_outlive_a_power_cut() {
    let disk = MemDisk::new(1);
    let dir = "/data".as_ref();
    let open = || Store::open(disk.mount(), dir, dir, Options::default()).unwrap();
    let mut store = open().replay(|_| Ok::<_, Error>(())).unwrap();
    store.save_state(b"member 1").unwrap();
    store.append(1, &[b"hello"]).unwrap();
    store.flush().unwrap();
    disk.cut_power();

    let recovery = open();
    assert_eq!(recovery.state(), Some(&b"member 1"[..]));
    let mut bodies = Vec::new();
    let replayed = recovery.replay(|record| {
        bodies.push(record.body);
        Ok::<_, Error>(())
    });
    assert_eq!(replayed.unwrap().last(), 1);
    assert_eq!(bodies, ["hello"]);
}

#[test]
fn small_flushes_overwrite_blocks_and_large_ones_are_written_once() {
    let (disk, mut store) = new_store();
    let mut flush = |zxid, bytes| {
        let before = log_bytes(&disk);
        store.append(zxid, &[&vec![1; bytes]]).unwrap();
        store.flush().unwrap();
        log_bytes(&disk) - before
    };
    assert_eq!(flush(1, 10), 512 + 2048);
    assert_eq!(flush(2, 10), 0);
    assert!(flush(3, 100_000) < 103_000);
}

#[test]
fn truncation_across_segments_and_epochs_is_durable() {
    let (disk, mut store) = new_store();
    flush_each(&mut store, (1..=3).flat_map(|epoch| (1..=9).map(move |n| zxid(epoch, n))));
    assert_eq!(store.epoch_ends(), [zxid(1, 9), zxid(2, 9), zxid(3, 9)]);
    store.truncate(zxid(1, 2)).unwrap();
    assert_eq!(store.epoch_ends(), [zxid(1, 2)]);
    assert_eq!(history_after_power_cut(&disk), [zxid(1, 1), zxid(1, 2)]);
}

#[test]
fn a_callers_mistake_changes_nothing() {
    let (disk, mut store) = new_store();
    append(&mut store, [1, 2, 4]).unwrap();
    snapshot(&mut store, &[1, 2]).unwrap();
    let mistakes = [
        store.append(4, &[]),
        store.truncate(3),
        store.truncate(1),
        store.begin_snapshot(5).map(drop),
    ];
    for mistake in mistakes {
        assert_eq!(mistake.unwrap_err().kind(), ErrorKind::Misuse);
    }
    flush_each(&mut store, [5]);
    assert_eq!(history_after_power_cut(&disk), [1, 2, 4, 5]);
}

/// Writes past several segments, then snapshots and purges.
fn write_and_purge(store: &mut Store, history: &mut Vec<u64>) {
    let zxids = history.len() as u64 + 1..=history.len() as u64 + 30;
    flush_each(store, zxids.clone());
    history.extend(zxids);
    snapshot(store, history).unwrap();
    store.purge(None).delete().unwrap();
}

/// A store that has just moved on to the file of a purged segment.
fn store_on_reused_file() -> (MemDisk, Store, Vec<u64>) {
    let ((disk, mut store), mut history) = (new_store(), Vec::new());
    (0..2).for_each(|_| write_and_purge(&mut store, &mut history));
    let before = files_named(&disk, "log-0");
    while files_named(&disk, "log-0") == before {
        history.push(history.len() as u64 + 1);
        flush_each(&mut store, history.last().copied());
    }
    assert_eq!(files_named(&disk, "log-0").len(), before.len(), "an old file has a new name");
    (disk, store, history)
}

#[test]
fn old_records_in_a_reused_file_are_neither_history_nor_damage() {
    let (disk, _store, history) = store_on_reused_file();
    assert_eq!(history_after_power_cut(&disk), history);
}

#[test]
fn a_crash_at_any_step_of_reusing_files_loses_nothing() {
    for (operations, cuts_power) in (0..80).flat_map(|n| [(n, false), (n, true)]) {
        let (disk, mut store, mut history) = store_on_reused_file();
        (0..3).for_each(|_| write_and_purge(&mut store, &mut history));
        disk.crash_after(operations);
        loop {
            let next = history.len() as u64 + 1;
            history.push(next);
            if append(&mut store, [next]).and_then(|()| store.flush()).is_err() {
                break;
            }
        }
        if cuts_power {
            disk.cut_power()
        } else {
            disk.kill()
        }
        let found = open(&disk).unwrap().history;
        assert!(history.starts_with(&found) && found.len() + 1 >= history.len(), "{operations}");
    }
}

#[test]
fn a_lost_write_in_a_reused_file_is_damage() {
    let (disk, mut store, history) = store_on_reused_file();
    let path = files_named(&disk, "log-0").pop().unwrap();
    let file = disk.mount().open(&path, Access::Write).unwrap();
    let mut before = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut before, 0).unwrap();
    store.append(history.len() as u64 + 1, &[b"acknowledged"]).unwrap();
    store.flush().unwrap();
    file.write_at(&before, 0).unwrap();
    assert_eq!(refusal(&disk).kind(), ErrorKind::Damaged);
}

#[test]
fn unused_files_go_one_at_a_time_unless_the_disk_is_short_of_room() {
    let ((disk, mut store), mut history) = (new_store(), Vec::new());
    (0..2).for_each(|_| write_and_purge(&mut store, &mut history));
    let mut files_after_purge = || {
        store.purge(None).delete().unwrap();
        files_named(&disk, "log-0").len()
    };
    let before = files_named(&disk, "log-0").len();
    assert_eq!(files_after_purge(), before - 1);
    disk.set_capacity(Some(0));
    assert!(files_after_purge() < before - 2);
}
