//! The leader's deletion of emptied containers and expired TTL nodes.
//!
//! A container goes only once it has stayed empty for the check interval. Recipes create their
//! parents and then the child in separate requests, and fail if a parent vanishes in between.

use std::collections::VecDeque;
use std::time::Duration;

use consort_zab::{Now, Version, Zxid};

use crate::logic::replica::Replica;
use crate::logic::transaction::Header;

/// A sweep submits about this many bytes of each kind, so that clients' writes get their turn.
const BYTES_PER_SWEEP: usize = 1 << 20;
/// Roughly what a deletion takes beside its path.
const BYTES_PER_REAP: usize = 64;

/// It corresponds to ZooKeeper's `ContainerManager`.
#[derive(Default)]
pub(in crate::logic::service) struct Reaper {
    /// How far this leader had applied at its sweeps within the last interval.
    recent: VecDeque<Progress>,
    /// The latest zxid that was applied at least an interval ago.
    applied_an_interval_ago: Option<Zxid>,
    /// How many deletions have been submitted and not yet applied.
    in_flight: usize,
}

struct Progress {
    zxid: Zxid,
    first_seen: Duration,
}

impl Reaper {
    /// One of the deletions that it submitted has been applied.
    pub fn record_applied(&mut self) {
        self.in_flight = self.in_flight.saturating_sub(1);
    }

    /// Submits the deletions that are due, unless the last sweep's are still on their way.
    pub fn sweep(
        &mut self,
        replica: &Replica,
        now: Now,
        check_interval: Duration,
        mut submit: impl FnMut(&Header),
    ) {
        self.record_progress(replica.zxid, now.uptime, check_interval);
        // Their znodes are still in the tree, and would be submitted a second time.
        if self.in_flight > 0 {
            return;
        }
        for path in one_sweep_of(replica.tree.expired_ttl_nodes(now.wall_ms)) {
            self.in_flight += 1;
            submit(&Header::Reap { path: &path });
        }
        let Some(Zxid(empty_since)) = self.applied_an_interval_ago else { return };
        for path in one_sweep_of(replica.tree.containers_empty_since(empty_since as i64)) {
            self.in_flight += 1;
            if replica.version() >= Version::V2 {
                submit(&Header::ReapContainer { path: &path, empty_since });
            } else {
                submit(&Header::Reap { path: &path });
            }
        }
    }

    fn record_progress(&mut self, applied: Zxid, now: Duration, check_interval: Duration) {
        let latest =
            self.recent.back().map(|progress| progress.zxid).or(self.applied_an_interval_ago);
        if latest != Some(applied) {
            self.recent.push_back(Progress { zxid: applied, first_seen: now });
        }
        let is_old =
            |progress: &mut Progress| now.saturating_sub(progress.first_seen) >= check_interval;
        while let Some(progress) = self.recent.pop_front_if(is_old) {
            self.applied_an_interval_ago = Some(progress.zxid);
        }
    }
}

/// The first of `paths`, up to [`BYTES_PER_SWEEP`].
fn one_sweep_of(paths: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let mut bytes = 0;
    paths.take_while(move |path| {
        let has_room = bytes < BYTES_PER_SWEEP;
        bytes += BYTES_PER_REAP + path.len();
        has_room
    })
}
