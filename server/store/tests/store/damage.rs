//! Damage to what was synced is survived or reported, and never shortens history.

use std::path::Path;

use consort_store::{Access, ErrorKind, MemDisk};

use crate::{
    body, files_named, flush_each, history_after_power_cut, new_store, open, refusal, snapshot,
    zxid,
};

fn assert_damaged(disk: &MemDisk, path: &Path) {
    let before = disk.operations();
    let error = refusal(disk);
    assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    assert!(error.to_string().starts_with(path.to_str().unwrap()), "{error}");
    assert_eq!(disk.operations(), before, "a refusal changes nothing");
}

/// Two snapshots, at 10 and 20, and a log that goes from before the first to 30.
fn purged_disk() -> (MemDisk, Vec<u64>) {
    let (disk, mut store) = new_store();
    let history: Vec<_> = (1..=30).collect();
    flush_each(&mut store, history.clone());
    snapshot(&mut store, &history[..10]).unwrap();
    snapshot(&mut store, &history[..20]).unwrap();
    // With room it would keep the files for reuse, and with them the log's start.
    disk.set_capacity(Some(0));
    store.purge(None).delete().unwrap();
    disk.set_capacity(None);
    assert!((1..=10).contains(&store.base()));
    (disk, history)
}

#[test]
fn any_flipped_byte_is_harmless_or_reported_with_its_file() {
    let (mut harmless, mut reported) = (0, 0);
    for (path, size) in purged_disk().0.files() {
        for offset in (0..size).step_by(if size < 512 { 1 } else { 101 }) {
            let (disk, history) = purged_disk();
            disk.flip_byte(&path, offset);
            disk.kill();
            if let Ok(opened) = open(&disk) {
                assert_eq!((opened.history, opened.state), (history, Some(b"state".to_vec())));
                harmless += 1;
            } else {
                assert_damaged(&disk, &path);
                reported += 1;
            }
        }
    }
    assert!(harmless > 0 && reported > 0);
}

#[test]
fn a_flipped_bit_in_the_last_record_is_not_a_torn_tail_even_after_a_power_cut() {
    let (disk, mut store) = new_store();
    store.append(1, &[b"acknowledged"]).unwrap();
    store.flush().unwrap();
    disk.cut_power();
    disk.mount().remove(Path::new("/data/log-seal")).unwrap();
    let segment = &files_named(&disk, "log-0")[0];
    disk.flip_byte(segment, 512 + 35);
    assert_damaged(&disk, segment);
}

#[test]
fn a_zeroed_record_is_not_a_torn_tail() {
    // The seal gives away the last record, and a later record gives away any other.
    for (sector, keep_seal) in [(2, true), (1, false)] {
        let (disk, mut store) = new_store();
        flush_each(&mut store, (1..).filter(|&zxid| body(zxid).len() < 100).take(2));
        let (fs, segment) = (disk.mount(), &files_named(&disk, "log-0")[0]);
        fs.open(segment, Access::Write).unwrap().write_at(&[0; 512], sector * 512).unwrap();
        if !keep_seal {
            fs.remove(Path::new("/data/log-seal")).unwrap();
        }
        assert_damaged(&disk, segment);
    }
}

#[test]
fn any_missing_file_is_harmless_or_reported() {
    for (path, _) in purged_disk().0.files() {
        let (disk, history) = purged_disk();
        disk.mount().remove(&path).unwrap();
        disk.kill();
        match open(&disk) {
            Ok(opened) => assert_eq!((opened.history, opened.state.is_some()), (history, true)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Damaged, "{error}"),
        }
    }
}

#[test]
fn a_bad_newest_snapshot_gives_way_to_the_one_before() {
    let (disk, history) = purged_disk();
    disk.flip_byte(&files_named(&disk, "snapshot")[1], 60);
    assert_eq!(history_after_power_cut(&disk), history);
}

#[test]
fn a_log_without_its_base_is_an_error_and_not_an_empty_tree() {
    let (disk, _) = purged_disk();
    for path in files_named(&disk, "snapshot") {
        disk.mount().remove(&path).unwrap();
    }
    assert_damaged(&disk, Path::new("/data"));
}

#[test]
fn nothing_is_written_after_a_failed_sync() {
    let (disk, mut store) = new_store();
    store.append(zxid(1, 1), &[]).unwrap();
    disk.fail_sync_after(0);
    assert_eq!(store.flush().unwrap_err().kind(), ErrorKind::Disk);
    let before = disk.operations();
    assert!(store.flush().is_err() && store.save_state(b"").is_err());
    assert_eq!((store.durable(), disk.operations()), (0, before));
}

#[test]
fn a_full_disk_says_how_to_carry_on() {
    let (disk, mut store) = new_store();
    flush_each(&mut store, [1]);
    disk.set_capacity(Some(0));
    store.append(2, &[&[7; 100_000]]).unwrap();
    let message = store.flush().unwrap_err().to_string();
    assert!(message.starts_with("/data/log-") && message.contains("Free some space"), "{message}");
    disk.set_capacity(None);
    assert_eq!(history_after_power_cut(&disk), [1]);
}
