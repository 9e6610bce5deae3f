//! Real members stay up on slow links and slow disks.
//!
//! These are debug builds on a machine that may be busy, so each bound lies far from both the right
//! behaviour and the wrong one. `make bench ARGS=distance` gives the figures.

mod disks;
mod links;

use std::time::Duration;

use consort_testkit::distance::Tally;
use consort_testkit::{Builder, Ensemble, MEMORY_DIR, Program};

/// Their files are in memory, so that only the test decides how long a flush takes.
fn members() -> Builder {
    Ensemble::builder(Program::consort(env!("CARGO_BIN_EXE_consort-under-test")))
        .apart()
        .under(MEMORY_DIR)
}

const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Requires that there were requests, that none failed, and that none took as long as `limit`.
#[track_caller]
fn assert_answered_within(limit: Duration, what: &str, tally: &Tally) {
    println!("{what}: {tally}");
    assert_eq!(tally.failures, 0, "{what}: {tally}");
    let slowest = tally.slowest().unwrap_or_else(|| panic!("{what}: {tally}"));
    assert!(slowest < limit, "{what}: {tally}, and the limit is {limit:?}");
}
