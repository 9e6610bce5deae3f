//! What only the leader does as time passes: it expires sessions, and deletes container and TTL
//! nodes. It decides by its own clock, and submits each decision to the log like any other write.

mod reaper;
mod session_tracker;

use std::time::Duration;

use self::reaper::Reaper;
use self::session_tracker::SessionTracker;

/// Each leader starts afresh, so every session gets a whole timeout after an election, and every
/// container a whole check interval.
pub(super) struct LeaderTasks {
    pub sessions: SessionTracker,
    pub reaper: Reaper,
}

impl LeaderTasks {
    pub fn new(epoch: u32, now: Duration) -> Self {
        Self { sessions: SessionTracker::new(epoch, now), reaper: Reaper::default() }
    }
}
