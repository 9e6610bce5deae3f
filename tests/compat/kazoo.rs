//! kazoo's own tests, unedited. `consort_harness.py` makes their harness launch Consort.

use std::process::Command;
use std::thread;

use consort_testkit::Port;

use crate::{CONSORT, beside_this_file, in_repository, run};

/// As many as pass against ZooKeeper 3.9.5.
const SERVER_TESTS: usize = 238;
/// The tests mostly sleep, so several ensembles share them out.
const SHARDS: usize = 4;
const PORTS_PER_ENSEMBLE: usize = 15;

fn passed_in(shard: usize) -> usize {
    let dir = tempfile::tempdir().unwrap();
    let ports = [(); PORTS_PER_ENSEMBLE].map(|()| Port::reserve());
    let output = run(Command::new(in_repository("scripts/with-tools"))
        .args(["python", "-B", "-m", "pytest", "--pyargs", "kazoo.tests", "-q", "--timeout=180"])
        .args(["-p", "consort_harness", "-p", "no:cacheprovider", "--disable-warnings"])
        .current_dir(&dir)
        .env("TMPDIR", dir.path())
        .env("PYTHONPATH", beside_this_file(""))
        .env("CONSORT", CONSORT)
        .env("CONSORT_PORTS", ports.each_ref().map(Port::to_string).join(","))
        .env("CONSORT_SHARD", format!("{shard}/{SHARDS}")));
    let summary = output.lines().rev().find_map(|line| line.split_once(" passed"));
    summary.and_then(|(count, _)| count.parse().ok()).unwrap_or_else(|| panic!("{output}"))
}

#[test]
fn kazoo_passes_its_own_suite() {
    let shards: Vec<_> = (0..SHARDS).map(|shard| thread::spawn(move || passed_in(shard))).collect();
    let outcomes: Vec<_> = shards.into_iter().map(|shard| shard.join()).collect();
    let passed = outcomes.into_iter().map(|passed| passed.expect("a shard failed"));
    assert_eq!(passed.sum::<usize>(), SERVER_TESTS);
}
