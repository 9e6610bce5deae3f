//! The shape of the log, with its newest entries in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::{Body, Entry, Membership, Phase, Version, Zxid};

/// Invariants:
///
/// - `delivered <= committed <= last`, and neither of the first two ever falls. Nothing that is
///   committed is truncated, or replaced by an older snapshot.
/// - `durable <= last`. It may lie on either side of `committed`, because a quorum can flush an
///   entry before this member does.
/// - Zxids rise along the log, and every undelivered entry is in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Log {
    /// Whether the log began with the ensemble rather than with a snapshot.
    from_the_start: bool,
    /// The last zxid of each epoch, in order.
    epoch_ends: Vec<Zxid>,
    /// The zxid just before `entries`.
    before_entries: Zxid,
    /// Every undelivered entry, and some delivered ones.
    entries: VecDeque<Arc<Entry>>,
    /// The size of `entries`.
    bytes: usize,
    /// The membership as of `delivered`.
    delivered_membership: Option<Arc<Membership>>,
    undelivered_memberships: VecDeque<LoggedMembership>,
    delivered: Zxid,
    committed: Zxid,
    durable: Zxid,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct LoggedMembership {
    zxid: Zxid,
    membership: Arc<Membership>,
}

impl Log {
    /// A log whose entries up to `delivered` are on disk only.
    pub fn new(
        base: Zxid,
        epoch_ends: Vec<Zxid>,
        delivered: Zxid,
        membership: Option<Arc<Membership>>,
    ) -> Self {
        let mut log = Self {
            from_the_start: base == Zxid::ZERO,
            epoch_ends,
            before_entries: delivered,
            entries: VecDeque::new(),
            bytes: 0,
            delivered_membership: membership,
            undelivered_memberships: VecDeque::new(),
            delivered,
            committed: delivered,
            durable: delivered,
        };
        log.end_at(delivered);
        log
    }

    pub fn last(&self) -> Zxid {
        self.epoch_ends.last().copied().unwrap_or_default()
    }

    /// The last entry that the state machine has been handed.
    pub fn delivered(&self) -> Zxid {
        self.delivered
    }

    /// The log is known to be committed up to here.
    pub fn committed(&self) -> Zxid {
        self.committed
    }

    /// The log is on this member's disk up to here.
    pub fn durable(&self) -> Zxid {
        self.durable
    }

    /// Raises the commit point to `zxid`, unless it is there already.
    pub fn commit_through(&mut self, zxid: Zxid) {
        let last = self.last();
        assert!(zxid <= last, "{zxid} is committed, but the log ends at {last}");
        self.committed = self.committed.max(zxid);
    }

    pub fn mark_durable(&mut self, zxid: Zxid) {
        let last = self.last();
        assert!(zxid <= last, "{zxid} is on disk, but the log ends at {last}");
        self.durable = zxid;
    }

    pub fn epoch_ends(&self) -> &[Zxid] {
        &self.epoch_ends
    }

    /// The latest membership, committed or not.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        let undelivered = self.undelivered_memberships.back().map(|logged| &logged.membership);
        undelivered.or(self.delivered_membership())
    }

    pub fn delivered_membership(&self) -> Option<&Arc<Membership>> {
        self.delivered_membership.as_ref()
    }

    /// The version that it takes to read the whole log, committed or not.
    pub fn ensemble_version(&self) -> Version {
        self.membership().map_or(Version::OLDEST, |membership| membership.ensemble_version)
    }

    /// Whether the latest membership is committed.
    pub fn is_membership_committed(&self) -> bool {
        self.undelivered_memberships.back().is_none_or(|logged| logged.zxid <= self.committed)
    }

    /// Whether the log holds more than a founding entry, and so belongs to its ensemble for good.
    pub fn is_bound(&self) -> bool {
        let began_with_snapshot = !self.from_the_start;
        began_with_snapshot
            || self.membership().is_some_and(|membership| membership.phase != Phase::Founding)
    }

    pub fn append(&mut self, entry: Arc<Entry>) {
        assert!(entry.zxid > self.last(), "{} does not follow {}", entry.zxid, self.last());
        self.end_at(entry.zxid);
        if let Body::Membership(membership) = &entry.body {
            let logged = LoggedMembership { zxid: entry.zxid, membership: membership.clone() };
            self.undelivered_memberships.push_back(logged);
        }
        self.bytes += entry.size();
        self.entries.push_back(entry);
    }

    /// Whether `zxid` is the end of an entry, and no delivered entry follows it.
    pub fn can_end_at(&self, zxid: Zxid) -> bool {
        if zxid <= self.delivered {
            zxid == self.delivered
        } else {
            self.entries.binary_search_by_key(&zxid, |entry| entry.zxid).is_ok()
        }
    }

    pub fn truncate(&mut self, after: Zxid) {
        assert!(after >= self.committed, "a truncation to {after} would drop {}", self.committed);
        assert!(self.can_end_at(after), "the log cannot be cut back to {after}");
        while let Some(entry) = self.entries.pop_back_if(|entry| entry.zxid > after) {
            self.bytes -= entry.size();
        }
        self.undelivered_memberships.retain(|logged| logged.zxid <= after);
        self.end_at(after);
        self.durable = self.durable.min(after);
    }

    /// Starts afresh from a snapshot that is on disk.
    pub fn replace_with_snapshot(&mut self, zxid: Zxid, membership: Arc<Membership>) {
        let committed = self.committed;
        assert!(zxid >= committed, "the snapshot at {zxid} is behind the commit {committed}");
        *self = Self::new(zxid, Vec::new(), zxid, Some(membership));
    }

    /// Makes `zxid` the last of `epoch_ends`.
    fn end_at(&mut self, zxid: Zxid) {
        while self.epoch_ends.pop_if(|end| end.epoch() >= zxid.epoch()).is_some() {}
        if zxid != Zxid::ZERO {
            self.epoch_ends.push(zxid);
        }
    }

    /// The last zxid that this log shares with another; `None` if it does not reach back that far.
    ///
    /// An epoch's entries all come from one leader, so two logs that both hold part of an epoch
    /// agree up to where the shorter part ends.
    pub fn common_end(&self, their_epoch_ends: &[Zxid]) -> Option<Zxid> {
        let shared = their_epoch_ends.iter().rev().find_map(|theirs| {
            let at = self.epoch_ends.binary_search_by_key(&theirs.epoch(), |end| end.epoch());
            Some(self.epoch_ends[at.ok()?].min(*theirs))
        });
        shared.or(self.from_the_start.then_some(Zxid::ZERO))
    }

    /// The entry that follows `zxid`; `None` if there is none, or it is no longer in memory.
    pub fn entry_after(&self, zxid: Zxid) -> Option<&Arc<Entry>> {
        if zxid < self.before_entries {
            return None;
        }
        self.entries.get(self.entries.partition_point(|entry| entry.zxid <= zxid))
    }

    /// Takes the next entry for delivery, unless it is uncommitted or lies beyond `limit`.
    pub fn deliver_next(&mut self, limit: Zxid) -> Option<Arc<Entry>> {
        let limit = limit.min(self.committed);
        let entry = self.entry_after(self.delivered).filter(|entry| entry.zxid <= limit)?.clone();
        self.delivered = entry.zxid;
        if let Some(logged) =
            self.undelivered_memberships.pop_front_if(|next| next.zxid == entry.zxid)
        {
            self.delivered_membership = Some(logged.membership);
        }
        Some(entry)
    }

    /// Forgets delivered entries until the rest fit `cache_bytes`.
    pub fn shrink_to(&mut self, cache_bytes: usize) {
        while self.bytes > cache_bytes
            && let Some(entry) = self.entries.pop_front_if(|entry| entry.zxid <= self.delivered)
        {
            self.bytes -= entry.size();
            self.before_entries = entry.zxid;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(pairs: &[(u32, u32)]) -> Vec<Zxid> {
        pairs.iter().map(|&(epoch, counter)| Zxid::new(epoch, counter)).collect()
    }

    /// A log of the entries 1:1 to 1:3, all of them on disk and none committed.
    fn three_durable_entries() -> Log {
        let mut log = Log::new(Zxid::ZERO, Vec::new(), Zxid::ZERO, None);
        for counter in 1..=3 {
            let zxid = Zxid::new(1, counter);
            let body = Body::Data(Vec::new());
            log.append(Arc::new(Entry { zxid, committed: Zxid::ZERO, time_ms: 0, body }));
        }
        log.mark_durable(log.last());
        log
    }

    #[test]
    fn delivery_stops_at_the_commit_point_which_never_falls() {
        let mut log = three_durable_entries();
        log.commit_through(Zxid::new(1, 2));
        log.commit_through(Zxid::new(1, 1));
        while log.deliver_next(log.last()).is_some() {}
        assert_eq!(log.delivered(), Zxid::new(1, 2));
    }

    #[test]
    fn truncated_entries_no_longer_count_as_durable() {
        let mut log = three_durable_entries();
        log.truncate(Zxid::new(1, 1));
        assert_eq!(log.durable(), Zxid::new(1, 1));
    }

    #[test]
    #[should_panic(expected = "would drop")]
    fn a_committed_entry_cannot_be_truncated() {
        let mut log = three_durable_entries();
        log.commit_through(Zxid::new(1, 2));
        log.truncate(Zxid::new(1, 1));
    }

    #[test]
    fn logs_meet_in_the_last_epoch_that_both_hold() {
        let log = Log::new(Zxid::ZERO, ends(&[(1, 5), (3, 2)]), Zxid::new(3, 2), None);
        assert_eq!(log.common_end(&ends(&[(1, 9)])), Some(Zxid::new(1, 5)));
        assert_eq!(log.common_end(&ends(&[(1, 4), (2, 7)])), Some(Zxid::new(1, 4)));
        assert_eq!(log.common_end(&[]), Some(Zxid::ZERO));
    }

    #[test]
    fn a_log_that_starts_at_a_snapshot_cannot_speak_for_earlier_epochs() {
        let log = Log::new(Zxid::new(3, 1), Vec::new(), Zxid::new(3, 1), None);
        assert_eq!(log.common_end(&ends(&[(1, 9)])), None);
        assert_eq!(log.common_end(&[]), None);
    }
}
