//! What is measured, and what Consort must reach.

use serde::Serialize;

/// A workload of `consort bench`.
#[derive(Clone, Copy, Serialize)]
pub struct Workload {
    pub name: &'static str,
    pub label: &'static str,
    /// The least multiple of ZooKeeper's throughput.
    pub target: f64,
}

const fn workload(name: &'static str, label: &'static str, target: f64) -> Workload {
    Workload { name, label, target }
}

pub const WORKLOADS: [Workload; 12] = [
    workload("set", "setData, 128 B", 10.0),
    workload("create", "create, 100 B", 10.0),
    workload("get", "getData, 128 B", 8.0),
    workload("mixed", "90% get, 10% set, 1 KiB", 6.0),
    workload("multi", "multi of 10 sets", 6.0),
    workload("set-medium", "setData, 1 KiB", 4.0),
    workload("set-blocking", "setData, blocking clients", 4.0),
    workload("children", "getChildren of 1,000", 4.0),
    workload("get-blocking", "getData, blocking clients", 2.0),
    workload("set-serial", "setData, one client on a follower", 2.0),
    workload("set-large", "setData, 100 kB", 1.5),
    workload("watch", "one write wakes 1,000 watchers", 1.5),
];

/// The most that Consort's 99th percentile may be, as a share of ZooKeeper's.
pub const P99_SHARE: f64 = 0.5;

/// How many round trips a write through a follower should take with three voters.
pub const ROUND_TRIPS_OF_THREE: f64 = 1.0;
/// The same with five voters.
pub const ROUND_TRIPS_OF_FIVE: f64 = 1.5;
/// How many flushes a write should take among other blocking clients.
pub const FLUSHES_PER_WRITE: f64 = 1.3;

/// A figure that must not pass `most`.
#[derive(Clone, Copy, Serialize)]
pub struct Limit {
    pub name: &'static str,
    pub label: &'static str,
    pub most: f64,
    pub unit: &'static str,
}

const fn limit(name: &'static str, label: &'static str, most: f64, unit: &'static str) -> Limit {
    Limit { name, label, most, unit }
}

pub const SIZE: [Limit; 4] = [
    limit("idle", "Resident memory, idle", 15.0, "MB"),
    limit("slowest-write", "Slowest write while filling", 100.0, "ms"),
    limit("filled", "Resident memory, filled", 300.0, "MB"),
    limit("restart", "All members killed, until serving", 3.0, "s"),
];

pub const KILL: Limit = limit("kill", "is killed", 100.0, "ms");
pub const STOP: Limit = limit("stop", "is stopped on purpose", 50.0, "ms");
pub const FREEZE: Limit = limit("freeze", "goes silent (SIGSTOP)", 1500.0, "ms");
