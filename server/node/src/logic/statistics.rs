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

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    /// Not cumulative. What lies beyond the last bound is only in `summary`.
    pub buckets: [u64; BUCKET_BOUNDS_US.len()],
    pub summary: Summary,
}

impl Histogram {
    pub fn record(&mut self, took: Duration, count: u64) {
        let micros = took.as_micros() as u64;
        let index = BUCKET_BOUNDS_US.partition_point(|&bound| bound < micros);
        if let Some(bucket) = self.buckets.get_mut(index) {
            *bucket += count;
        }
        self.summary.record(took, count);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub count: u64,
    pub total_us: u64,
    pub min_us: u64,
    pub max_us: u64,
    pub last_us: u64,
}

impl Summary {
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
    pub received: u64,
    pub sent: u64,
    pub latency: Summary,
}

/// Clients' requests, timed from when they were taken up until their reply was ready.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub by_op: BTreeMap<OpCode, Histogram>,
    pub errors: BTreeMap<(OpCode, ErrorCode), u64>,
    pub watch_events: u64,
    pub sessions_expired: u64,
    pub traffic: Traffic,
}

/// The work of the disk and consensus threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    /// A batch's write and `fdatasync`.
    pub flushes: Histogram,
    /// From logging a proposal to knowing it committed.
    pub commits: Histogram,
    pub snapshots: Histogram,
    /// How many leaders' epochs this member has joined.
    pub elections: u64,
    pub usage: Usage,
}

/// Requests answered in one stretch of work. Alike ones are counted together, so that the clock
/// is read, and the totals are locked, once for all of them.
#[derive(Default)]
pub(crate) struct Tally {
    runs: Vec<(Answered, u64)>,
    pub received: u64,
    pub watch_events: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Answered {
    pub op: OpCode,
    pub outcome: Result<(), ErrorCode>,
    pub arrived: Duration,
}

impl Tally {
    pub fn add(&mut self, answered: Answered) {
        match self.runs.last_mut() {
            Some((last, count)) if *last == answered => *count += 1,
            _ => self.runs.push((answered, 1)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.received == 0 && self.watch_events == 0
    }

    pub fn settle(&mut self, now: Duration, totals: &mut Requests) {
        for (Answered { op, outcome, arrived }, count) in self.runs.drain(..) {
            let took = now.saturating_sub(arrived);
            totals.by_op.entry(op).or_default().record(took, count);
            totals.traffic.latency.record(took, count);
            totals.traffic.sent += count;
            if let Err(error) = outcome {
                *totals.errors.entry((op, error)).or_default() += count;
            }
        }
        totals.traffic.received += std::mem::take(&mut self.received);
        totals.traffic.sent += self.watch_events;
        totals.watch_events += std::mem::take(&mut self.watch_events);
    }
}
