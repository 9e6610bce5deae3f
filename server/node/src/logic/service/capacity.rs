//! How large the tree may grow: no larger than the smallest voter has memory for.
//!
//! Each member tells the leader, with every renewal of its lease, what it can hold and which limit
//! it applies. If that is not the smallest voter's, the leader announces the right one through the
//! log. Until then a member applies its own, so members of one size need no announcement.
//!
//! None of this is replicated state. The limit that decides a write is the one that its member put
//! in the write's [`Rules`](consort_tree::Rules).

use std::collections::BTreeMap;
use std::time::Duration;

use consort_admin::TreeMemory;
use consort_zab::MemberId;
use serde::{Deserialize, Serialize};

use crate::logic::transaction::TreeLimit;

const WARNING_PERIOD: Duration = Duration::from_secs(600);

/// What a member tells the leader.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct CapacityReport {
    /// What the member has memory for.
    own: TreeLimit,
    /// The limit that it puts on its clients' writes.
    in_force: TreeLimit,
}

pub(super) struct Capacity {
    own: TreeLimit,
    in_force: TreeLimit,
    /// On the leader: what each member can hold.
    known: BTreeMap<MemberId, u64>,
    /// When the log last said that the tree is nearly full, and that it is full.
    warned_nearly_full: Option<Duration>,
    warned_full: Option<Duration>,
}

impl Capacity {
    pub fn new(own: TreeLimit) -> Self {
        let known = BTreeMap::new();
        Self { own, in_force: own, known, warned_nearly_full: None, warned_full: None }
    }

    pub fn limit_bytes(&self) -> u64 {
        self.in_force.bytes
    }

    pub fn report(&self) -> CapacityReport {
        CapacityReport { own: self.own, in_force: self.in_force }
    }

    /// Applies the limit that the leader has announced.
    pub fn set_limit(&mut self, limit: TreeLimit) {
        self.in_force = limit;
    }

    /// Called when the leader changes. Members may restart with other limits while another member
    /// leads, so the reports would be stale if this one led again.
    pub fn forget_reports(&mut self) {
        self.known.clear();
    }

    /// On the leader: records a member's report. Returns the limit to announce, if that member
    /// applies the wrong one.
    pub fn handle_report(
        &mut self,
        CapacityReport { own, in_force }: CapacityReport,
        voters: impl Iterator<Item = MemberId>,
    ) -> Option<TreeLimit> {
        self.known.insert(own.member, own.bytes);
        // The smallest voter may be down when a new leader is elected, and must still fit when it
        // returns. What others remember of it counts until it sends a report of its own.
        for remembered in [in_force, self.in_force] {
            self.known.entry(remembered.member).or_insert(remembered.bytes);
        }
        let limit_of = |member| Some(TreeLimit { member, bytes: *self.known.get(&member)? });
        let smallest = voters.filter_map(limit_of).min_by_key(|limit| limit.bytes)?;
        let has_wrong_size = in_force.bytes != smallest.bytes;
        // The member that the limit names has been resized. If the old figure stayed in force, the
        // next leader would take it for that member's.
        let is_outdated = limit_of(in_force.member) != Some(in_force);
        (has_wrong_size || is_outdated).then_some(smallest)
    }

    /// Says in the log, now and then, that the tree is full or soon will be.
    pub fn warn_if_full(&mut self, memory: TreeMemory, now: Duration) {
        let is_due = |last: &mut Option<Duration>| {
            let is_due = last.is_none_or(|last| now > last + WARNING_PERIOD);
            if is_due {
                *last = Some(now);
            }
            is_due
        };
        let bytes = memory.bytes;
        if memory.is_full() && is_due(&mut self.warned_full) {
            tracing::error!(
                "the tree is full: it takes {bytes} bytes, and member {} has memory for {}. Writes \
                 that would grow it fail with QuotaExceeded. Delete znodes, or give the voters \
                 more memory",
                self.in_force.member,
                self.in_force.bytes
            );
        } else if memory.is_nearly_full() && is_due(&mut self.warned_nearly_full) {
            tracing::warn!(
                "the tree takes {bytes} of the {} bytes that this member has memory for. Delete \
                 znodes, or give it more memory",
                memory.capacity_bytes
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(member: MemberId, bytes: u64) -> TreeLimit {
        TreeLimit { member, bytes }
    }

    fn handle_report(
        leader: &mut Capacity,
        own: TreeLimit,
        in_force: TreeLimit,
    ) -> Option<TreeLimit> {
        leader.handle_report(CapacityReport { own, in_force }, 1..=3)
    }

    #[test]
    fn members_of_one_size_need_no_announcement() {
        let mut leader = Capacity::new(limit(1, 50));
        for member in [1, 2, 3, 101] {
            assert_eq!(handle_report(&mut leader, limit(member, 50), limit(member, 50)), None);
        }
    }

    #[test]
    fn a_small_observer_is_told_the_voters_limit() {
        let mut leader = Capacity::new(limit(1, 50));
        assert_eq!(handle_report(&mut leader, limit(101, 9), limit(101, 9)), Some(limit(1, 50)));
    }

    #[test]
    fn the_smallest_voter_counts_while_it_is_down_and_no_longer_once_it_has_grown() {
        let (mut leader, small) = (Capacity::new(limit(1, 50)), limit(3, 20));
        assert_eq!(handle_report(&mut leader, limit(2, 60), small), None);
        assert_eq!(handle_report(&mut leader, limit(1, 50), limit(1, 50)), Some(small));
        leader.set_limit(small);
        assert_eq!(handle_report(&mut leader, limit(3, 70), limit(3, 70)), Some(limit(1, 50)));
        assert_eq!(handle_report(&mut leader, limit(2, 60), small), Some(limit(1, 50)));
    }
}
