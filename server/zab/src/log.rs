//! The shape of the log, with its newest entries in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::{Body, Entry, Membership, Phase, Version, Zxid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Log {
    /// Whether the log began with the ensemble rather than with a snapshot.
    from_the_start: bool,
    epoch_ends: Vec<Zxid>,
    /// The zxid just before `entries`.
    before_entries: Zxid,
    /// Every undelivered entry, and some delivered ones.
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
    /// The membership as of `delivered`.
    delivered_membership: Option<Arc<Membership>>,
    later_memberships: VecDeque<(Zxid, Arc<Membership>)>,
    delivered: Zxid,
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
            later_memberships: VecDeque::new(),
            delivered,
        };
        log.end_at(delivered);
        log
    }

    pub fn last(&self) -> Zxid {
        self.epoch_ends.last().copied().unwrap_or_default()
    }

    pub fn delivered(&self) -> Zxid {
        self.delivered
    }

    pub fn epoch_ends(&self) -> &[Zxid] {
        &self.epoch_ends
    }

    /// The latest membership, committed or not.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.later_memberships.back().map(|(_, m)| m).or(self.delivered_membership())
    }

    pub fn delivered_membership(&self) -> Option<&Arc<Membership>> {
        self.delivered_membership.as_ref()
    }

    /// The version that it takes to read the whole log, committed or not.
    pub fn ensemble_version(&self) -> Version {
        self.membership().map_or(Version::OLDEST, |membership| membership.ensemble_version)
    }

    /// Whether the latest membership is committed, given the commit point.
    pub fn membership_is_committed(&self, commit: Zxid) -> bool {
        self.later_memberships.back().is_none_or(|(zxid, _)| *zxid <= commit)
    }

    /// Whether the log holds more than a founding entry, and so belongs to its ensemble for good.
    pub fn is_bound(&self) -> bool {
        !self.from_the_start || self.membership().is_some_and(|m| m.phase != Phase::Founding)
    }

    pub fn append(&mut self, entry: Arc<Entry>) {
        assert!(entry.zxid > self.last(), "{} does not follow {}", entry.zxid, self.last());
        self.end_at(entry.zxid);
        if let Body::Membership(membership) = &entry.body {
            self.later_memberships.push_back((entry.zxid, membership.clone()));
        }
        self.bytes += entry.size();
        self.entries.push_back(entry);
    }

    /// Whether the log could be cut back to `zxid` without losing anything delivered.
    pub fn can_end_at(&self, zxid: Zxid) -> bool {
        zxid == self.delivered
            || zxid > self.delivered && self.entries.binary_search_by_key(&zxid, |e| e.zxid).is_ok()
    }

    pub fn truncate(&mut self, after: Zxid) {
        assert!(self.can_end_at(after), "the log cannot be cut back to {after}");
        while let Some(entry) = self.entries.pop_back_if(|entry| entry.zxid > after) {
            self.bytes -= entry.size();
        }
        self.later_memberships.retain(|(zxid, _)| *zxid <= after);
        self.end_at(after);
    }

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

    /// The entries after `zxid`; `None` if the first of them is no longer in memory.
    pub fn after(&self, zxid: Zxid) -> Option<impl Iterator<Item = &Arc<Entry>>> {
        let start = self.entries.partition_point(|entry| entry.zxid <= zxid);
        (zxid >= self.before_entries).then(|| self.entries.range(start..))
    }

    /// Takes the next entry for delivery, unless it lies beyond `limit`.
    pub fn deliver(&mut self, limit: Zxid) -> Option<Arc<Entry>> {
        let entry = self.after(self.delivered)?.next().filter(|e| e.zxid <= limit)?.clone();
        self.delivered = entry.zxid;
        if let Some((_, membership)) = self.later_memberships.pop_front_if(|m| m.0 == entry.zxid) {
            self.delivered_membership = Some(membership);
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

/// The sizes of entries that have been passed on and not yet acknowledged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    sizes: VecDeque<(Zxid, usize)>,
    bytes: usize,
}

impl Window {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, entry: &Entry) {
        let size = entry.size();
        self.bytes += size;
        self.sizes.push_back((entry.zxid, size));
    }

    pub fn release_through(&mut self, zxid: Zxid) {
        while let Some((_, size)) = self.sizes.pop_front_if(|(at, _)| *at <= zxid) {
            self.bytes -= size;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(pairs: &[(u32, u32)]) -> Vec<Zxid> {
        pairs.iter().map(|&(epoch, counter)| Zxid::new(epoch, counter)).collect()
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
