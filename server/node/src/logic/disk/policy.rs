//! When a snapshot falls due.

/// Replay costs by the transaction far more than by the byte. So while the disk has room, a log of
/// transactions that average this size may grow to [`LARGE_LOG_FACTOR`] times the last snapshot.
const LARGE_TRANSACTION_BYTES: u64 = 2 << 10;
const LARGE_LOG_FACTOR: u64 = 4;

/// How much may be logged before a snapshot is taken.
#[derive(Clone, Copy, Debug)]
pub struct SnapshotPolicy {
    /// The log must have grown by this much, and by the size of the last snapshot, so that
    /// snapshots never cost more than the log does.
    pub log_bytes: u64,
    /// Or else by this many transactions.
    pub transactions: Option<u64>,
}

/// What has been logged since the last snapshot.
pub(super) struct Growth {
    pub last_snapshot_bytes: u64,
    pub bytes: u64,
    pub transactions: u64,
}

impl SnapshotPolicy {
    pub(super) fn is_due(self, growth: Growth, has_room: impl Fn() -> bool) -> bool {
        let Growth { last_snapshot_bytes, bytes, transactions } = growth;
        let may_wait = || {
            bytes / LARGE_LOG_FACTOR < last_snapshot_bytes
                && bytes / LARGE_TRANSACTION_BYTES >= transactions
                && has_room()
        };
        bytes >= self.log_bytes.max(last_snapshot_bytes) && !may_wait()
            || self.transactions.is_some_and(|limit| transactions >= limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_large_transactions_on_a_roomy_disk_put_a_snapshot_off() {
        let is_due = |megabytes: u64, transactions, has_room| {
            let growth =
                Growth { last_snapshot_bytes: 100 << 20, bytes: megabytes << 20, transactions };
            let policy = SnapshotPolicy { log_bytes: 64 << 20, transactions: Some(1_000_000) };
            policy.is_due(growth, || has_room)
        };
        assert!(!is_due(99, 500_000, true) && is_due(100, 500_000, true));
        assert!(!is_due(399, 4000, true) && is_due(400, 4000, true));
        assert!(is_due(100, 1000, false));
        assert!(is_due(50, 1_000_000, true));
    }
}
