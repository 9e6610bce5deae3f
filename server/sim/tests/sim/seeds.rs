//! A fixed batch of seeds. `consort-sim replay SEED` shows what happens in one.

use std::ops::Range;

use consort_sim::simulator::{Stats, run_seed};

fn check(seeds: Range<u64>) {
    let mut stats = Stats::default();
    for seed in seeds {
        println!("seed {seed}");
        stats += run_seed(seed);
    }
    let Stats { truncations, snapshots_installed, voter_changes, expiries, disk_failures, .. } =
        stats;
    let reached = [truncations, snapshots_installed, voter_changes, expiries, disk_failures];
    assert!(!reached.contains(&0), "the batch leaves something untested: {stats:?}");
}

#[test]
fn promises_hold_in_the_first_half_of_the_batch() {
    check(0..150);
}

#[test]
fn promises_hold_in_the_second_half_of_the_batch() {
    check(150..300);
}

#[test]
fn a_seed_replays_the_same_run() {
    for seed in 0..10 {
        assert_eq!(run_seed(seed), run_seed(seed));
    }
}
