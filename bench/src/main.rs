//! `make bench`: Consort and Apache ZooKeeper in turns, and how the figures stand to the targets.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};
use consort_testkit::{is_isolated, isolated_self};
use humantime::Duration;

use crate::lab::Server;
use crate::results::Results;
use crate::targets::{FREEZE, KILL, STOP, WORKLOADS};

mod chart;
mod lab;
mod latency;
mod measure;
mod results;
mod stay_up;
mod tables;
mod targets;
mod wide;

/// Measures three members of Consort and of Apache ZooKeeper 3.9.5 on this machine, in turns.
#[derive(Parser)]
struct Options {
    /// Whole tables or single rows to measure; all but distance, stability and wide by default
    #[arg(value_parser = row_names())]
    rows: Vec<String>,
    #[arg(long, value_delimiter = ',', default_value = "consort,zookeeper")]
    servers: Vec<Server>,
    /// Rounds of each workload and each failover
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each workload is measured in each round
    #[arg(long, default_value = "3s")]
    duration: Duration,
    /// How long ZooKeeper is warmed up, over all the workloads
    #[arg(long, default_value = "40s")]
    warm_up: Duration,
    /// How many znodes size and stability start by creating
    #[arg(long, default_value_t = 1_000_000)]
    znodes: u64,
    /// Rounds of size, which cost ZooKeeper over a minute each
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    size_rounds: u32,
    /// How long stability lasts
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    stability: Duration,
    /// The binary that serves and that makes the load
    #[arg(long, default_value = "target/release/consort", value_name = "FILE")]
    consort: PathBuf,
    /// Where the results go, and the members' data while they run
    #[arg(long, default_value = "target/bench", value_name = "DIR")]
    out: PathBuf,
}

fn row_names() -> PossibleValuesParser {
    let tables = ["throughput", "size", "failover", "stability", "wide"].into_iter();
    let faults = [KILL, STOP, FREEZE].map(|fault| fault.name);
    tables
        .chain(WORKLOADS.map(|workload| workload.name))
        .chain(faults)
        .chain(wide::INPUTS.map(|(name, ..)| name))
        .chain(distance_names())
        .into()
}

/// The tables and rows whose members are apart, on a private network.
fn distance_names() -> Vec<&'static str> {
    let tables = ["distance", "round-trips", "flushes", "stay-up"].into_iter();
    tables.chain(stay_up::SITUATIONS.map(|situation| situation.name)).collect()
}

impl Options {
    fn wants(&self, table: &str, row: &str) -> bool {
        self.rows.is_empty() || self.rows.iter().any(|wanted| wanted == table || wanted == row)
    }

    /// For what is measured only on request.
    fn names_any(&self, names: &[&str]) -> bool {
        self.rows.iter().any(|row| names.contains(&row.as_str()))
    }
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    if options.names_any(&distance_names()) && !is_isolated() {
        let status = isolated_self().args(env::args_os().skip(1)).status()?;
        ensure!(status.success(), "the isolated run failed");
        return Ok(());
    }
    let out = options.out.display().to_string();
    fs::create_dir_all(&options.out).with_context(|| format!("cannot create {out}"))?;
    options.out = options.out.canonicalize()?;

    let mut results = Results::new(&options);
    // What was measured before a failure is still reported.
    let outcome = measure_all(&options, &mut results);
    let tables = tables::render(&results);
    println!("\n{tables}");
    let files = [
        ("results.md", Some(tables)),
        ("results.json", Some(serde_json::to_string_pretty(&results)? + "\n")),
        ("throughput.svg", chart::render(&results)),
    ];
    for (name, text) in files {
        let Some(text) = text else { continue };
        fs::write(options.out.join(name), text).with_context(|| format!("writing {out}/{name}"))?;
        eprintln!("Wrote {out}/{name}");
    }
    outcome
}

fn measure_all(options: &Options, results: &mut Results) -> Result<()> {
    results.throughput = measure::throughput(options)?;
    results.size = measure::size(options)?;
    results.failover = measure::failover(options)?;
    results.stability = measure::stability(options)?;
    wide::measure(options, &mut results.wide)?;
    latency::measure(options, &mut results.latency)?;
    stay_up::measure(options, &mut results.stay_up);
    Ok(())
}
