//! How long a member may answer, given how long its confirmations take.
//!
//! A client believes in its session for two thirds of the timeout after its last answer, and the
//! leader expires a session [a little](super::EXPIRY_SLACK) after a whole timeout without a
//! renewal. So a session may safely be answered until a third of its timeout, plus [`LEASE`], after
//! its last confirmed renewal. Clients ping every third of their timeout, and so a member that
//! stops answering [`LEASE`] after it asked keeps that rule for all of them at once.
//!
//! Where a confirmation takes longer than that, the member stretches its lease, and checks the rule
//! for each session instead. The leader's slack stays the same, so members need agree on nothing.

use std::collections::VecDeque;
use std::time::Duration;

use consort_zab::Zxid;

use crate::logic::service::TICK;

/// How long after it sent a confirmed renewal a member may answer every session.
pub(super) const LEASE: Duration = Duration::from_millis(600);
/// How long, at least, clients stay connected without a lease, so that they outlast an election.
const MIN_GRACE_PERIOD: Duration = Duration::from_millis(2500);
/// Neither the lease nor the grace period is stretched beyond this. A member that is further behind
/// its leader gets no lease. It is what ZooKeeper's usual `syncLimit` allows.
pub(super) const MAX_LEASE: Duration = Duration::from_secs(10);

/// What the lease allows at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::logic::service) enum LeaseStatus {
    /// Requests are answered.
    Valid,
    /// It has just run out. Requests wait, as it may soon be renewed.
    Lapsed,
    /// The grace period is over too. Connections are closed, so that clients try another member.
    Lost,
}

/// A session's timeout, and when its last confirmed renewal was sent.
#[derive(Clone, Copy)]
pub(in crate::logic::service) struct SessionRenewal {
    pub sent: Duration,
    pub timeout: Duration,
}

/// A renewal that the leader has confirmed.
pub(super) struct Confirmation {
    pub sent: Duration,
    pub leader_applied: Zxid,
    pub own_applied: Zxid,
}

#[derive(Default)]
pub(super) struct Validity {
    /// Every session may be answered until then.
    until: Duration,
    /// A session whose own renewal is recent enough may be answered until then.
    stretched_until: Duration,
    /// How long the last confirmation took.
    delay: Duration,
    /// The leader's zxids that this member has yet to apply, oldest first.
    unapplied: VecDeque<LeaderProgress>,
}

struct LeaderProgress {
    zxid: Zxid,
    learned_at: Duration,
}

impl Validity {
    /// A lease that has just lapsed, so that the first clients wait for a leader instead of being
    /// refused.
    pub fn ending_at(now: Duration) -> Self {
        Self { until: now, stretched_until: now, ..Self::default() }
    }

    /// False if the confirmation is of no use, as it is too late or this member is too far behind.
    pub fn extend(&mut self, confirmation: Confirmation, now: Duration) -> bool {
        let Confirmation { sent, leader_applied, own_applied } = confirmation;
        // A confirmation overtakes proposals, so it does not show that this member keeps up.
        // Without this check, a member that applied nothing could serve ever staler reads.
        if self.unapplied.back().is_none_or(|latest| latest.zxid < leader_applied) {
            self.unapplied.push_back(LeaderProgress { zxid: leader_applied, learned_at: now });
        }
        while self.unapplied.pop_front_if(|oldest| oldest.zxid <= own_applied).is_some() {}
        let is_too_far_behind =
            self.unapplied.front().is_some_and(|oldest| now > oldest.learned_at + MAX_LEASE);
        if is_too_far_behind {
            return false;
        }
        self.delay = now.saturating_sub(sent);
        self.until = self.until.max(sent + LEASE);
        // The next confirmation was asked for a tick later, and may take twice as long.
        self.stretched_until = self.until.max(sent + MAX_LEASE.min(TICK + 2 * self.delay));
        now < self.stretched_until
    }

    /// Ends the stretched part of the lease now, if it has not ended already.
    pub fn stop_stretching(&mut self, now: Duration) {
        self.stretched_until = self.stretched_until.min(now).max(self.until);
    }

    /// Whether the member may answer `session`, or else take on a new client.
    pub fn status(&self, now: Duration, session: Option<SessionRenewal>) -> LeaseStatus {
        if now < self.until {
            return LeaseStatus::Valid;
        }
        let is_renewed =
            session.is_none_or(|SessionRenewal { sent, timeout }| now < sent + timeout / 3 + LEASE);
        // An election takes a few round trips, as a confirmation does.
        let grace_period = (4 * self.delay).clamp(MIN_GRACE_PERIOD, MAX_LEASE);
        if now < self.stretched_until && is_renewed {
            LeaseStatus::Valid
        } else if now < self.stretched_until + grace_period {
            LeaseStatus::Lapsed
        } else {
            LeaseStatus::Lost
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// A lease whose renewal was sent at 0, and confirmed after `delay_ms`.
    fn confirmed_after(delay_ms: u64) -> Validity {
        let mut validity = Validity::ending_at(ms(0));
        let confirmation =
            Confirmation { sent: ms(0), leader_applied: Zxid(1), own_applied: Zxid(1) };
        assert!(validity.extend(confirmation, ms(delay_ms)));
        validity
    }

    #[test]
    fn on_a_quick_network_the_lease_is_not_stretched() {
        let statuses = [599, 600, 3099, 3100].map(|now| confirmed_after(5).status(ms(now), None));
        assert_eq!(
            statuses,
            [LeaseStatus::Valid, LeaseStatus::Lapsed, LeaseStatus::Lapsed, LeaseStatus::Lost]
        );
    }

    #[test]
    fn a_stretched_lease_covers_a_session_only_as_far_as_its_own_renewal_does() {
        let validity = confirmed_after(2000);
        let status = |now, timeout| {
            validity.status(ms(now), Some(SessionRenewal { sent: ms(0), timeout: ms(timeout) }))
        };
        assert_eq!(
            [status(2599, 6000), status(2600, 6000)],
            [LeaseStatus::Valid, LeaseStatus::Lapsed]
        );
        assert_eq!(
            [status(4199, 30_000), status(4200, 30_000)],
            [LeaseStatus::Valid, LeaseStatus::Lapsed]
        );
    }

    #[test]
    fn a_member_that_stays_behind_its_leader_gets_no_lease_until_it_catches_up() {
        let mut validity = Validity::ending_at(ms(0));
        let mut extend = |now, leader, own| {
            let (leader_applied, own_applied) = (Zxid(leader), Zxid(own));
            validity.extend(Confirmation { sent: ms(now), leader_applied, own_applied }, ms(now))
        };
        assert!(extend(0, 5, 1) && extend(10_000, 6, 4));
        assert!(!extend(10_001, 7, 4));
        assert!(extend(10_002, 8, 5));
        assert!(!extend(20_001, 9, 5), "it heard of zxid 6 over ten seconds ago");
    }
}
