//! Every sample of a run, as it is saved.

use std::collections::BTreeMap;
use std::fs;

use serde::Serialize;

use crate::Options;
use crate::lab::Server;
use crate::targets::{Limit, Workload};

/// One figure: a sample for each round, by server.
#[derive(Default, Serialize)]
pub struct Series(BTreeMap<Server, Vec<f64>>);

impl Series {
    pub fn push(&mut self, server: Server, sample: f64) {
        self.0.entry(server).or_default().push(sample);
    }

    pub fn samples(&self, server: Server) -> &[f64] {
        self.0.get(&server).map_or(&[], Vec::as_slice)
    }

    pub fn median(&self, server: Server) -> Option<f64> {
        let mut sorted = self.samples(server).to_vec();
        sorted.sort_by(f64::total_cmp);
        let upper = *sorted.get(sorted.len() / 2)?;
        Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
    }

    /// Consort's median over ZooKeeper's.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.median(Server::Consort)? / self.median(Server::Zookeeper)?)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Throughput {
    #[serde(flatten)]
    pub workload: Workload,
    /// Connections x requests in flight on each.
    pub load: String,
    pub per_second: Series,
    pub p99_ms: Series,
}

#[derive(Serialize)]
pub struct Size {
    #[serde(flatten)]
    pub limit: Limit,
    pub samples: Series,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failover {
    #[serde(flatten)]
    pub limit: Limit,
    pub pause_ms: Series,
    pub dropped: Series,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stability {
    pub seconds: f64,
    pub writes_per_second: f64,
    pub reads_per_second: f64,
    /// By the member that wrote the fewest.
    pub snapshots: u64,
    pub elections: u64,
}

#[derive(Serialize)]
pub struct Wide {
    pub label: &'static str,
    pub figures: Vec<String>,
}

#[derive(Serialize)]
pub struct StayUp {
    pub label: &'static str,
    pub outcomes: BTreeMap<Server, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub label: String,
    /// What a write waits for: round trips or flushes.
    pub unit: &'static str,
    /// How long one of those takes.
    pub unit_ms: u64,
    /// How many of those a write should take.
    pub target: f64,
    pub p50_ms: Series,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    pub machine: String,
    pub method: String,
    pub znodes: u64,
    pub throughput: Vec<Throughput>,
    pub size: Vec<Size>,
    pub failover: Vec<Failover>,
    pub stability: Option<Stability>,
    pub wide: Vec<Wide>,
    pub latency: Vec<Latency>,
    pub stay_up: Vec<StayUp>,
}

impl Results {
    pub fn new(options: &Options) -> Self {
        let Options { rounds, duration, warm_up, .. } = options;
        Self {
            machine: machine(),
            method: format!("Medians of {rounds} x {duration}, after {warm_up} to warm ZooKeeper"),
            znodes: options.znodes,
            throughput: Vec::new(),
            size: Vec::new(),
            failover: Vec::new(),
            stability: None,
            wide: Vec::new(),
            latency: Vec::new(),
            stay_up: Vec::new(),
        }
    }
}

fn machine() -> String {
    let field = |file, key| {
        let text = fs::read_to_string(file).ok()?;
        let line = text.lines().find(|line| line.starts_with(key))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let model = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let memory = field("/proc/meminfo", "MemTotal");
    let kib = memory.and_then(|text| text.trim_end_matches(" kB").parse().ok()).unwrap_or(0_u64);
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    format!("{cores} cores of {model}, {} GiB, Linux {kernel}", kib >> 20)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_of_medians_and_needs_both_servers() {
        let mut series = Series::default();
        [900.0, 10.0, 30.0].into_iter().for_each(|sample| series.push(Server::Consort, sample));
        assert_eq!((series.median(Server::Consort), series.ratio()), (Some(30.0), None));
        [8.0, 4.0].into_iter().for_each(|sample| series.push(Server::Zookeeper, sample));
        assert_eq!(series.ratio(), Some(5.0));
    }
}
