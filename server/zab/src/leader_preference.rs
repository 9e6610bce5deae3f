//! The recent events that make a member more or less willing to lead.

use std::time::Duration;

/// Feeds this member's [`Priority`](crate::Priority), and paces its hand-overs. It affects who is
/// elected, and never whether that is safe.
///
/// Invariant: a member that is shutting down stays so. The rest lapses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LeaderPreference {
    is_shutting_down: bool,
    is_successor: bool,
    back_off_until: Duration,
    next_hand_over_at: Duration,
}

impl LeaderPreference {
    pub fn begin_shutdown(&mut self) {
        self.is_shutting_down = true;
    }

    pub fn is_shutting_down(&self) -> bool {
        self.is_shutting_down
    }

    /// The outgoing leader has picked this member to win the coming election.
    pub fn become_successor(&mut self) {
        self.is_successor = true;
    }

    /// The pick holds for one election only.
    pub fn on_election_over(&mut self) {
        self.is_successor = false;
    }

    pub fn is_successor(&self) -> bool {
        self.is_successor
    }

    /// Keeps a member that has failed to lead from winning again at once and failing the same way.
    pub fn back_off_until(&mut self, time: Duration) {
        self.back_off_until = time;
    }

    pub fn is_backing_off(&self, now: Duration) -> bool {
        now < self.back_off_until
    }

    /// A member that hands over and is elected all the same is the only one that can lead. Without
    /// a delay it would hand over again at once, and the ensemble would do nothing but elect.
    pub fn delay_next_hand_over_until(&mut self, time: Duration) {
        self.next_hand_over_at = time;
    }

    pub fn may_hand_over(&self, now: Duration) -> bool {
        now >= self.next_hand_over_at
    }
}
