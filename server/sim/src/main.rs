//! Runs the checks for longer than CI does, and replays a seed.

use std::panic;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use consort_sim::model::{Bounds, StartingPoint, explore};
use consort_sim::simulator::{Stats, run_seed};
use consort_sim::{CheckResult, Violation};
use tracing::Level;

const SEEDS_PER_REPORT: u64 = 1000;

#[derive(Parser)]
enum Command {
    /// Checks every run of three members within the bounds.
    Model(Bounds),
    /// Simulates one seed after another, and names each that breaks a promise.
    Run {
        /// The first seed.
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// How many seeds to simulate.
        #[arg(long, default_value_t = 100_000)]
        seeds: u64,
    },
    /// Simulates one seed, and prints what happens.
    Replay {
        /// The seed that a failing test or `run` has named.
        seed: u64,
        /// `trace` adds every message.
        #[arg(long, default_value_t = Level::DEBUG)]
        level: Level,
    },
}

fn main() -> CheckResult {
    match Command::parse() {
        Command::Model(bounds) => {
            for &starting_point in StartingPoint::value_variants() {
                println!("{starting_point:?}: {} states", explore(starting_point, bounds)?);
            }
        }
        Command::Run { from, seeds } => return run(from, seeds),
        Command::Replay { seed, level } => {
            let output = tracing_subscriber::fmt().without_time().with_target(false);
            output.with_max_level(level).init();
            println!("{:?}", run_seed(seed));
        }
    }
    Ok(())
}

fn run(from: u64, seeds: u64) -> CheckResult {
    let began = Instant::now();
    let mut stats = Stats::default();
    let mut failed = Vec::new();
    for (count, seed) in (1..=seeds).zip(from..) {
        panic::set_hook(Box::new(move |panic| eprintln!("seed {seed} {panic}")));
        match panic::catch_unwind(|| run_seed(seed)) {
            Ok(run) => stats += run,
            Err(_) => failed.push(seed),
        }
        if count.is_multiple_of(SEEDS_PER_REPORT) || count == seeds {
            println!(
                "{count} seeds in {:.0?}, {} failed: {stats:?}",
                began.elapsed(),
                failed.len()
            );
        }
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Violation(format!("these seeds failed: {failed:?}")))
    }
}
