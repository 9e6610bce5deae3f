//! What a member counts as it works. Metrics and four-letter words are drawn from it.

use std::collections::BTreeMap;
use std::time::Duration;

use consort_store::Usage;
use consort_wire::{ErrorCode, OpCode};

/// The upper bounds of a [`Histogram`]'s buckets, in microseconds.
pub const BUCKET_BOUNDS_US: [u64; 16] = [
    50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 10_000_000,
];

/// How many operations took how long, in the buckets of a Prometheus histogram.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// A count for each of [`BUCKET_BOUNDS_US`], not cumulative. What lies beyond the last bound is
    /// only in `summary`.
    pub buckets: [u64; BUCKET_BOUNDS_US.len()],
    /// The count, total and extremes of every operation.
    pub summary: Summary,
}

impl Histogram {
    /// Adds `count` operations that each `took` as long.
    pub fn record(&mut self, took: Duration, count: u64) {
        let micros = took.as_micros() as u64;
        let index = BUCKET_BOUNDS_US.partition_point(|&bound| bound < micros);
        if let Some(bucket) = self.buckets.get_mut(index) {
            *bucket += count;
        }
        self.summary.record(took, count);
    }
}

/// What ZooKeeper's minimum, average and maximum latency are computed from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    /// How many operations were recorded.
    pub count: u64,
    /// Their durations added up, in microseconds.
    pub total_us: u64,
    /// The shortest, in microseconds, or 0 if there were none.
    pub min_us: u64,
    /// The longest, in microseconds.
    pub max_us: u64,
    /// The most recent, in microseconds.
    pub last_us: u64,
}

impl Summary {
    /// Adds `count` operations that each `took` as long.
    pub fn record(&mut self, took: Duration, count: u64) {
        self.last_us = took.as_micros() as u64;
        self.min_us = if self.count == 0 { self.last_us } else { self.min_us.min(self.last_us) };
        self.max_us = self.max_us.max(self.last_us);
        self.total_us += self.last_us * count;
        self.count += count;
    }
}

/// Messages and latency, since the start or since a four-letter word reset them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Packets from clients, including handshakes and pings.
    pub received: u64,
    /// Packets to clients: replies and watch events.
    pub sent: u64,
    /// How long requests took to answer.
    pub latency: Summary,
}

/// Clients' requests, timed from when they were accepted until their reply was ready.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    /// The latency of each kind of request, whether it succeeded or failed.
    pub by_op: BTreeMap<OpCode, Histogram>,
    /// How many requests of each kind failed with each error.
    pub errors: BTreeMap<(OpCode, ErrorCode), u64>,
    /// How many watch events were sent to clients.
    pub watch_events: u64,
    /// How many expiries this member has applied, of any member's sessions.
    pub sessions_expired: u64,
    /// The totals that `srvr` shows and `srst` resets.
    pub traffic: Traffic,
}

/// The work of the disk and consensus threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    /// A batch's write and `fdatasync`.
    pub flushes: Histogram,
    /// From logging a proposal to knowing it committed.
    pub commits: Histogram,
    /// How long each snapshot took to write.
    pub snapshots: Histogram,
    /// How many leaders' epochs this member has joined.
    pub elections: u64,
    /// The size of the log and the snapshots, and the free space on their disks.
    pub usage: Usage,
}

/// The requests answered in one stretch of work. They are gathered here so that the clock is read,
/// and the totals are locked, once for all of them.
#[derive(Default)]
pub(crate) struct StatsBatch {
    /// Consecutive requests that are alike share an element, which has their count.
    runs: Vec<(AnsweredRequest, u64)>,
    pub received: u64,
    pub watch_events: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct AnsweredRequest {
    pub op: OpCode,
    pub result: Result<(), ErrorCode>,
    pub arrived: Duration,
}

impl StatsBatch {
    pub fn add(&mut self, answered: AnsweredRequest) {
        match self.runs.last_mut() {
            Some((last, count)) if *last == answered => *count += 1,
            _ => self.runs.push((answered, 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.received == 0 && self.watch_events == 0
    }

    /// Adds the batch to `totals` and empties it. Every request in it is taken to have ended `now`.
    pub fn move_into(&mut self, now: Duration, totals: &mut Requests) {
        for (AnsweredRequest { op, result, arrived }, count) in self.runs.drain(..) {
            let took = now.saturating_sub(arrived);
            totals.by_op.entry(op).or_default().record(took, count);
            totals.traffic.latency.record(took, count);
            totals.traffic.sent += count;
            if let Err(error) = result {
                *totals.errors.entry((op, error)).or_default() += count;
            }
        }
        totals.traffic.received += std::mem::take(&mut self.received);
        totals.traffic.sent += self.watch_events;
        totals.watch_events += std::mem::take(&mut self.watch_events);
    }
}
