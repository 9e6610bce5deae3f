//! A member's identity, timeouts and size limits.

use std::time::Duration;

use crate::{Incarnation, MemberId, Version};

/// Who a member is, and its limits. The driver sets those in bytes from its memory. Only tests
/// change the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    /// This member's `myid`.
    pub id: MemberId,
    /// The identity of this member's data directory.
    pub incarnation: Incarnation,
    /// Tells this process's submissions from all others. Random, and new at every start.
    pub stream: u64,
    /// The latest version that this member agrees to. A later one in its own log overrides it.
    pub newest_version: Version,
    /// The longest that the driver may go without polling.
    pub tick: Duration,
    /// How often a member repeats its notification, so that silence means trouble.
    pub heartbeat: Duration,
    /// A peer that says nothing for this long is disconnected.
    pub peer_timeout: Duration,
    /// How long a winner waits for voters that have not joined the election, or that outrank it, as
    /// with ZooKeeper's `finalizeWait`.
    pub finalize_wait: Duration,
    /// How long the disk, or agreement on an epoch, may make no progress.
    pub stall_timeout: Duration,
    /// A proposal stops growing at this size.
    pub batch_bytes: usize,
    /// The most that may be unacknowledged on one link, or logged and not yet applied.
    pub window_bytes: usize,
    /// How much applied history stays in memory for followers that lag.
    pub cache_bytes: usize,
    /// The counter at which the leader moves to a new epoch.
    pub counter_limit: u32,
}

impl Settings {
    /// The production timeouts and limits, for this process.
    pub fn new(id: MemberId, incarnation: Incarnation, stream: u64) -> Self {
        Self {
            id,
            incarnation,
            stream,
            newest_version: Version::NEWEST,
            tick: Duration::from_millis(50),
            heartbeat: Duration::from_millis(150),
            peer_timeout: Duration::from_secs(1),
            finalize_wait: Duration::from_millis(150),
            stall_timeout: Duration::from_secs(5),
            batch_bytes: 1 << 20,
            window_bytes: 8 << 20,
            cache_bytes: 2 << 20,
            counter_limit: 0xff00_0000,
        }
    }
}
