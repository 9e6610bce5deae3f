//! How long a member may answer, given how long its confirmations take.
//!
//! A client believes in its session for two thirds of the timeout after its last answer, and the
//! leader expires a session [`SLACK`](super::SLACK) after a whole timeout without a renewal. So a
//! session may safely be answered until a third of its timeout, plus [`LEASE`], after its last
//! confirmed renewal. Clients ping every third of their timeout, and so a member that stops
//! answering [`LEASE`] after it asked keeps that rule for all of them at once.
//!
//! Where a confirmation takes longer than that, the member stretches its lease, and checks the rule
//! for each session instead. The leader's slack stays the same, so members need agree on nothing.

use std::collections::VecDeque;
use std::time::Duration;

use consort_zab::Zxid;

use super::super::TICK;

pub(super) const LEASE: Duration = Duration::from_millis(600);
/// How long clients are held without a lease, for an election to end, before they are let go.
const PATIENCE: Duration = Duration::from_millis(2500);
/// Neither of those grows beyond this, and a member is never further behind its leader while it
/// answers. It is what ZooKeeper's usual `syncLimit` allows.
pub(super) const LONGEST: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::logic::service) enum Gate {
    Open,
    /// Requests wait.
    Held,
    /// Clients had better try another member.
    Lost,
}

/// A session's timeout, and when its last confirmed renewal was sent.
#[derive(Clone, Copy)]
pub(in crate::logic::service) struct Renewed {
    pub at: Duration,
    pub timeout: Duration,
}

/// A renewal that the leader has confirmed.
pub(super) struct Confirmation {
    pub sent: Duration,
    pub leader_applied: Zxid,
    pub own_applied: Zxid,
}

#[derive(Default)]
pub(super) struct Term {
    /// Every session may be answered until then.
    until: Duration,
    /// Those whose own renewal allows it may be answered until then.
    stretched_until: Duration,
    /// How long the last confirmation took.
    delay: Duration,
    /// The leader's zxids that this member has yet to apply, and when it heard of each.
    behind: VecDeque<(Zxid, Duration)>,
}

impl Term {
    /// One that ends at once, so that the first clients are held until there is a leader.
    pub fn ending(now: Duration) -> Self {
        Self { until: now, stretched_until: now, ..Self::default() }
    }

    /// False if the confirmation is of no use, as it is too late or this member is too far behind.
    pub fn extend(&mut self, confirmation: Confirmation, now: Duration) -> bool {
        let Confirmation { sent, leader_applied, own_applied } = confirmation;
        // A confirmation overtakes proposals, so it does not show that this member keeps up.
        if self.behind.back().is_none_or(|&(awaited, _)| awaited < leader_applied) {
            self.behind.push_back((leader_applied, now));
        }
        while self.behind.pop_front_if(|(awaited, _)| *awaited <= own_applied).is_some() {}
        if self.behind.front().is_some_and(|&(_, since)| now > since + LONGEST) {
            return false;
        }
        self.delay = now.saturating_sub(sent);
        self.until = self.until.max(sent + LEASE);
        // The next confirmation was asked for a tick later, and may take twice as long.
        self.stretched_until = self.until.max(sent + LONGEST.min(TICK + 2 * self.delay));
        now < self.stretched_until
    }

    /// No confirmation is on its way, so there is none to stretch the lease for.
    pub fn stop_stretching(&mut self, now: Duration) {
        self.stretched_until = self.stretched_until.min(now).max(self.until);
    }

    /// Whether the member may answer `session`, or else take on a new client.
    pub fn gate(&self, now: Duration, session: Option<Renewed>) -> Gate {
        if now < self.until {
            return Gate::Open;
        }
        let is_renewed =
            session.is_none_or(|Renewed { at, timeout }| now < at + timeout / 3 + LEASE);
        // An election takes a few round trips, as a confirmation does.
        let patience = (4 * self.delay).clamp(PATIENCE, LONGEST);
        if now < self.stretched_until && is_renewed {
            Gate::Open
        } else if now < self.stretched_until + patience {
            Gate::Held
        } else {
            Gate::Lost
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// A term whose renewal was sent at 0, and confirmed after `delay_ms`.
    fn confirmed_after(delay_ms: u64) -> Term {
        let mut term = Term::ending(ms(0));
        let confirmation =
            Confirmation { sent: ms(0), leader_applied: Zxid(1), own_applied: Zxid(1) };
        assert!(term.extend(confirmation, ms(delay_ms)));
        term
    }

    #[test]
    fn on_a_quick_network_the_lease_is_not_stretched() {
        let gates = [599, 600, 3099, 3100].map(|now| confirmed_after(5).gate(ms(now), None));
        assert_eq!(gates, [Gate::Open, Gate::Held, Gate::Held, Gate::Lost]);
    }

    #[test]
    fn a_stretched_lease_covers_a_session_only_as_far_as_its_own_renewal_does() {
        let term = confirmed_after(2000);
        let gate =
            |now, timeout| term.gate(ms(now), Some(Renewed { at: ms(0), timeout: ms(timeout) }));
        assert_eq!([gate(2599, 6000), gate(2600, 6000)], [Gate::Open, Gate::Held]);
        assert_eq!([gate(4199, 30_000), gate(4200, 30_000)], [Gate::Open, Gate::Held]);
    }

    #[test]
    fn a_member_that_stays_behind_its_leader_gets_no_lease_until_it_catches_up() {
        let mut term = Term::ending(ms(0));
        let mut extend = |now, leader, own| {
            let (leader_applied, own_applied) = (Zxid(leader), Zxid(own));
            term.extend(Confirmation { sent: ms(now), leader_applied, own_applied }, ms(now))
        };
        assert!(extend(0, 5, 1) && extend(10_000, 6, 4));
        assert!(!extend(10_001, 7, 4));
        assert!(extend(10_002, 8, 5));
        assert!(!extend(20_001, 9, 5), "it heard of zxid 6 over ten seconds ago");
    }
}
