//! A member's right to answer clients, which it must keep renewing.
//!
//! Each tick it sends the leader a [`Renewal`], which names the sessions that have been active.
//! Once a quorum has confirmed that leader, the member may answer for a [time](validity) that runs
//! from when it asked. The leader waits [`EXPIRY_SLACK`] beyond a session's timeout, which covers
//! the answers that a cut-off member gives before it notices.

mod renewal;
mod validity;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use consort_zab::Zxid;

pub(super) use self::renewal::Renewal;
pub(super) use self::validity::LeaseStatus;
use self::validity::{Confirmation, LEASE, MAX_LEASE, SessionRenewal, Validity};
use super::connection::SessionState;
use super::{Connection, TICK};

/// How long the leader waits beyond a session's timeout before it expires the session.
pub(super) const EXPIRY_SLACK: Duration = LEASE.saturating_add(TICK);
/// Older renewals could not extend the lease anyway.
const RENEWALS_KEPT: usize = (MAX_LEASE.as_millis() / TICK.as_millis()) as usize;

/// Whether this member may serve clients: by its lease, and by how far it is into a shutdown.
#[derive(Default)]
pub(super) struct Lease {
    validity: Validity,
    last_renewal_id: u64,
    unconfirmed: VecDeque<SentRenewal>,
    /// A connection may be waiting for the lease to become valid.
    has_waiters: bool,
    /// The last confirmation was of no use, and the log has said so.
    is_lagging: bool,
    unreadable_renewals: u64,
    is_retiring: bool,
    is_draining: bool,
}

struct SentRenewal {
    id: u64,
    sent: Duration,
    connections: Vec<Arc<Connection>>,
}

/// What is left to do for a confirmed renewal. It needs connections' locks, which must not be taken
/// under the lease's.
pub(super) struct ConfirmedRenewal {
    pub sent: Duration,
    /// Those whose sessions the renewal named.
    pub connections: Vec<Arc<Connection>>,
    /// Some connection may be waiting for the lease, so all must be woken.
    pub has_waiters: bool,
}

impl Lease {
    pub fn new(now: Duration) -> Self {
        Self { validity: Validity::ending_at(now), ..Self::default() }
    }

    /// Whether the member may take on new clients.
    pub fn status(&self, now: Duration) -> LeaseStatus {
        self.validity.status(now, None)
    }

    /// Whether the member may answer the connection that has this session.
    pub fn status_for_session(&self, now: Duration, session: &SessionState) -> LeaseStatus {
        let renewal = SessionRenewal { sent: session.last_renewed(), timeout: session.timeout() };
        self.validity.status(now, session.is_attached().then_some(renewal))
    }

    /// As [`Self::status_for_session`], for a connection that has requests to process. If they must
    /// wait, the next confirmation wakes it.
    pub fn status_for_requests(&mut self, now: Duration, session: &SessionState) -> LeaseStatus {
        let status = self.status_for_session(now, session);
        self.has_waiters |= status != LeaseStatus::Valid;
        status
    }

    /// Records a renewal that names the sessions of `connections`, and returns its id.
    pub fn begin_renewal(&mut self, sent: Duration, connections: Vec<Arc<Connection>>) -> u64 {
        self.last_renewal_id += 1;
        let id = self.last_renewal_id;
        if self.unconfirmed.len() == RENEWALS_KEPT {
            self.unconfirmed.pop_front();
        }
        self.unconfirmed.push_back(SentRenewal { id, sent, connections });
        id
    }

    /// Extends the lease by renewal `id`, given how far the leader and this member have applied.
    /// `None` if that renewal is too old to be remembered, or a later one was confirmed first.
    pub fn confirm(
        &mut self,
        id: u64,
        leader_applied: Zxid,
        own_applied: Zxid,
        now: Duration,
    ) -> Option<ConfirmedRenewal> {
        self.unconfirmed.retain(|renewal| renewal.id >= id);
        let SentRenewal { sent, connections, .. } =
            self.unconfirmed.pop_front_if(|renewal| renewal.id == id)?;
        let confirmation = Confirmation { sent, leader_applied, own_applied };
        let is_lagging = !self.validity.extend(confirmation, now);
        if is_lagging && !self.is_lagging {
            tracing::warn!(
                "this member is over {MAX_LEASE:?} behind its leader, so its clients wait"
            );
        }
        self.is_lagging = is_lagging;
        let has_waiters = std::mem::take(&mut self.has_waiters);
        Some(ConfirmedRenewal { sent, connections, has_waiters })
    }

    /// The member has no leader, so no slow confirmation is on its way to stretch the lease for.
    pub fn stop_stretching(&mut self, now: Duration) {
        self.validity.stop_stretching(now);
    }

    /// On the leader: counts another member's renewal that could not be decoded.
    pub fn count_unreadable_renewal(&mut self, error: postcard::Error) {
        self.unreadable_renewals += 1;
        // Renewals come five times a second, and must not flood the log.
        if self.unreadable_renewals.is_power_of_two() {
            tracing::error!(
                unreadable_renewals = self.unreadable_renewals,
                "cannot read a member's lease renewal, so its clients' sessions may expire: {error}"
            );
        }
    }

    pub fn unreadable_renewals(&self) -> u64 {
        self.unreadable_renewals
    }

    /// The member is about to stop, so new clients should go elsewhere.
    pub fn retire(&mut self) {
        self.is_retiring = true;
    }

    pub fn is_retiring(&self) -> bool {
        self.is_retiring
    }

    /// The member accepts no more requests, even from a client that connects after this.
    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining
    }
}
