//! The leader's deletion of emptied containers and expired TTL nodes.
//!
//! A container goes only once it has stayed empty for the check interval. Recipes create their
//! parents and then the child in separate requests, and fail if a parent vanishes in between.

use std::collections::VecDeque;
use std::time::Duration;

use consort_zab::{Now, Version, Zxid};

use crate::logic::replica::Replica;
use crate::logic::transaction::Header;

/// A sweep proposes about this many bytes of each kind, so that clients' writes get their turn.
const BYTES_PER_SWEEP: usize = 1 << 20;
/// Roughly what a deletion takes beside its path.
const BYTES_PER_REAP: usize = 64;

/// A new leader starts with a new one, and so gives every container a whole interval.
#[derive(Default)]
pub(super) struct Reaper {
    /// When this leader first saw each zxid applied, for those within the last interval.
    recent: VecDeque<(Duration, Zxid)>,
    /// The latest zxid that was applied at least an interval ago.
    settled: Option<Zxid>,
    in_flight: usize,
}

impl Reaper {
    /// One of the deletions that it proposed has been applied.
    pub fn reaped(&mut self) {
        self.in_flight = self.in_flight.saturating_sub(1);
    }

    /// Proposes the deletions that are due, unless the last sweep's are still on their way.
    pub fn sweep(
        &mut self,
        replica: &Replica,
        now: Now,
        check_interval: Duration,
        mut propose: impl FnMut(&Header),
    ) {
        self.note_progress(replica.zxid, now.uptime, check_interval);
        if self.in_flight > 0 {
            return;
        }
        for path in one_sweep_of(replica.tree.expired_ttl_nodes(now.wall_ms)) {
            self.in_flight += 1;
            propose(&Header::Reap { path: &path });
        }
        let Some(Zxid(empty_since)) = self.settled else { return };
        for path in one_sweep_of(replica.tree.containers_empty_since(empty_since as i64)) {
            self.in_flight += 1;
            if replica.version() >= Version::V2 {
                propose(&Header::ReapContainer { path: &path, empty_since });
            } else {
                propose(&Header::Reap { path: &path });
            }
        }
    }

    fn note_progress(&mut self, applied: Zxid, now: Duration, check_interval: Duration) {
        let latest = self.recent.back().map(|&(_, zxid)| zxid).or(self.settled);
        if latest != Some(applied) {
            self.recent.push_back((now, applied));
        }
        let is_old = |(seen, _): &mut (Duration, Zxid)| now.saturating_sub(*seen) >= check_interval;
        while let Some((_, zxid)) = self.recent.pop_front_if(is_old) {
            self.settled = Some(zxid);
        }
    }
}

fn one_sweep_of(paths: impl Iterator<Item = String>) -> impl Iterator<Item = String> {
    let mut bytes = 0;
    paths.take_while(move |path| {
        let has_room = bytes < BYTES_PER_SWEEP;
        bytes += BYTES_PER_REAP + path.len();
        has_room
    })
}
