//! Which directories a store will use, on the real file system.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use consort_store::{Error, ErrorKind, Options, RealFs, Result, Store};

use crate::{checked_zxid, flush_each};

fn open(data: &Path, log: &Path) -> Result<(Store, Vec<u64>)> {
    let mut zxids = Vec::new();
    let store = Store::open(Arc::new(RealFs), data, log, Options::default())?.replay(|record| {
        zxids.push(checked_zxid(&record));
        Ok::<_, Error>(())
    })?;
    Ok((store, zxids))
}

fn used_directory() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    let (mut store, _) = open(dir.path(), dir.path()).unwrap();
    store.save_state(b"state").unwrap();
    flush_each(&mut store, 1..=3);
    dir
}

fn assert_refused(data: &Path, log: &Path, words: &str) {
    let error = open(data, log).err().expect("the directory must be refused");
    assert_eq!(error.kind(), ErrorKind::Configuration);
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn records_are_there_after_a_restart_and_other_files_are_left_alone() {
    let dir = used_directory();
    fs::write(dir.path().join("log.1"), "rotated output").unwrap();
    let (store, zxids) = open(dir.path(), dir.path()).unwrap();
    assert_eq!(zxids, [1, 2, 3]);
    assert!(dir.path().join("log.1").exists());
    let usage = store.usage().unwrap();
    assert!(usage.log_bytes > 0 && usage.free_bytes > 0 && usage.snapshot_bytes == 0);
}

#[test]
fn a_directory_has_one_user_at_a_time() {
    let (dir, other) = (used_directory(), tempfile::tempdir().unwrap());
    let _first = open(dir.path(), dir.path()).unwrap();
    assert_refused(dir.path(), dir.path(), "another process");
    assert_refused(other.path(), dir.path(), "another process");
}

#[test]
fn zookeepers_files_are_refused_and_left_alone() {
    let (dir, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let inner = dir.path().join("version-2");
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("snapshot.1f.gz"), "").unwrap();
    for (data, log) in [(dir.path(), dir.path()), (&inner, &inner), (other.path(), dir.path())] {
        assert_refused(data, log, "consort import");
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn a_later_format_is_refused() {
    let dir = used_directory();
    let path = dir.path().join("state");
    let mut bytes = fs::read(&path).unwrap();
    bytes[8] = 3;
    let crc = crc32c::crc32c(&bytes[..12]);
    bytes[12..16].copy_from_slice(&crc.to_le_bytes());
    fs::write(&path, bytes).unwrap();
    assert_refused(dir.path(), dir.path(), "format version 3");
}

#[test]
fn a_new_log_directory_does_not_hide_the_old_log() {
    let (dir, log) = (used_directory(), tempfile::tempdir().unwrap());
    assert_refused(dir.path(), log.path(), "Move the log-* files");
}

#[test]
fn a_file_is_not_a_directory() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_refused(file.path(), file.path(), "must be a directory");
}
