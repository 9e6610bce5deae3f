//! A directory with a gap or damage gives the whole tree or an error, never a smaller tree.

use std::fs;
use std::path::{Path, PathBuf};

use consort_backup::import::{Error, Options};
use consort_testkit::Program;

use crate::{Tree, connect, files, import, workload, zookeeper};

struct Source {
    options: Options,
    whole: Tree,
    logs: Vec<PathBuf>,
    snapshots: Vec<PathBuf>,
}

/// Runs `check` while these files are out of the way.
fn without<T>(paths: &[PathBuf], check: impl FnOnce() -> T) -> T {
    let aside = |path: &Path| path.with_added_extension("aside");
    paths.iter().for_each(|path| fs::rename(path, aside(path)).unwrap());
    let outcome = check();
    paths.iter().for_each(|path| fs::rename(aside(path), path).unwrap());
    outcome
}

/// Runs `check` while a file has been changed.
fn with_changed<T>(path: &Path, change: impl FnOnce(&mut Vec<u8>), check: impl FnOnce() -> T) -> T {
    let original = fs::read(path).unwrap();
    let mut changed = original.clone();
    change(&mut changed);
    fs::write(path, changed).unwrap();
    let outcome = check();
    fs::write(path, original).unwrap();
    outcome
}

/// Where the records of a log end, and its padding begins.
fn used_bytes(log: &Path) -> usize {
    fs::read(log).unwrap().iter().rposition(|&byte| byte != 0).unwrap() + 1
}

impl Source {
    fn refusal(&self) -> String {
        import(&self.options).map(|_| ()).expect_err("the import must fail").to_string()
    }

    fn assert_refusal_names(&self, path: &Path) {
        let refusal = self.refusal();
        assert!(refusal.contains(path.to_str().unwrap()), "{refusal}");
    }

    fn assert_whole(&self) {
        assert!(import(&self.options).unwrap().0 == self.whole);
    }

    fn any_snapshot_will_do(&self) {
        for kept in 0..self.snapshots.len() {
            without(&self.snapshots[kept..], || self.assert_whole());
        }
    }

    /// That includes the last log of an epoch, whose absence only the digests show.
    fn a_missing_log_is_noticed(&self) {
        without(&self.snapshots[1..], || {
            for pair in self.logs.windows(2) {
                without(&pair[..1], || self.assert_refusal_names(&pair[1]));
            }
        });
        without(&self.snapshots, || {
            without(&self.logs[..1], || self.assert_refusal_names(&self.logs[1]));
        });
        without(&self.logs, || assert!(self.refusal().contains("--log-dir")));
    }

    fn a_flipped_bit_in_a_log_is_noticed(&self) {
        // The last log has no successor to show a gap.
        let log = self.logs.last().unwrap();
        let end = used_bytes(log);
        without(&self.snapshots[self.snapshots.len() - 1..], || {
            for offset in (16..end.min(100)).chain(end.saturating_sub(100).max(16)..end) {
                let flip = |bytes: &mut Vec<u8>| bytes[offset] ^= 1 << (offset % 8);
                with_changed(log, flip, || self.assert_refusal_names(log));
            }
        });
    }

    /// The record is sound in itself, as it is on a member whose tree has come to differ.
    fn a_wrong_final_digest_is_refused_unless_it_is_ignored(&self) {
        let log = self.logs.last().unwrap();
        let change_last_digest = |bytes: &mut Vec<u8>| {
            let length_at = |bytes: &[u8], start: usize| {
                u32::from_be_bytes(*bytes[start + 8..].first_chunk().unwrap()) as usize
            };
            let (mut start, used) = (16, used_bytes(log));
            while start + 12 + length_at(bytes, start) + 1 < used {
                start += 12 + length_at(bytes, start) + 1;
            }
            bytes[used - 2] ^= 1;
            let checksum = u64::from(adler2::adler32_slice(&bytes[start + 12..used - 1]));
            bytes[start..start + 8].copy_from_slice(&checksum.to_be_bytes());
        };
        without(&self.snapshots[1..], || {
            with_changed(log, change_last_digest, || {
                assert!(self.refusal().contains("does not have the digest"));
                let ignoring = Options { ignore_digest: true, ..self.options.clone() };
                let (tree, summary) = import(&ignoring).unwrap();
                assert!(tree == self.whole && summary.warnings[0].contains("digest"));
            });
        });
    }

    fn a_torn_record_is_left_out_with_a_warning(&self) {
        let log = self.logs.last().unwrap();
        let end = used_bytes(log);
        let torn = |bytes: &mut Vec<u8>| bytes.copy_within(16..40, end);
        let (tree, summary) = with_changed(log, torn, || import(&self.options).unwrap());
        assert!(tree == self.whole && summary.warnings[0].contains("unfinished record"));
    }

    fn a_damaged_snapshot_needs_the_files_before_it(&self) {
        let (newest, older) = self.snapshots.split_last().unwrap();
        let faults: [fn(&mut Vec<u8>); 3] =
            [|bytes| bytes[300] ^= 1, |bytes| bytes.truncate(bytes.len() - 1), Vec::clear];
        for fault in faults {
            with_changed(newest, fault, || {
                self.assert_whole();
                without(&[older, &self.logs[..1]].concat(), || self.assert_refusal_names(newest));
            });
        }
    }
}

#[tokio::test]
async fn damage_and_gaps_never_give_a_smaller_tree() {
    let mut ensemble = zookeeper(Program::zookeeper()).voters(1).config("snapCount=100").start();
    workload::prepare(&connect(&ensemble).await, 1).await;
    for epoch in 1..=2 {
        let client = connect(&ensemble).await;
        workload::run(&client, workload::Server::Later, epoch, 12).await;
        // A log of only failed writes could go missing without changing the tree.
        client.set_data("/parent-0", b"the last write of its epoch", None).await.unwrap();
        ensemble.kill();
        drop(client);
        if epoch == 1 {
            ensemble.start();
        }
    }
    let data_dir = ensemble[1].data_dir();
    let (logs, snapshots) = (files(&data_dir, "log"), files(&data_dir, "snapshot"));
    assert!(logs.len() >= 4 && snapshots.len() >= 3, "{logs:?} {snapshots:?}");
    let options = Options { data_dir, ..Options::default() };
    let (whole, summary) = import(&options).unwrap();
    assert_eq!((summary.zxid >> 32, summary.digest_matches), (2, Some(true)));

    let source = Source { options, whole, logs, snapshots };
    source.any_snapshot_will_do();
    source.a_missing_log_is_noticed();
    source.a_flipped_bit_in_a_log_is_noticed();
    source.a_wrong_final_digest_is_refused_unless_it_is_ignored();
    source.a_torn_record_is_left_out_with_a_warning();
    source.a_damaged_snapshot_needs_the_files_before_it();
}

#[test]
fn a_directory_of_something_else_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let options = Options { data_dir: dir.path().into(), ..Options::default() };
    assert!(matches!(import(&options), Err(Error::NoData { .. })));
}
