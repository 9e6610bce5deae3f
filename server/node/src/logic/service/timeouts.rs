//! When a member gives up on a connection. Each tick checks every one.

use std::time::Duration;

use super::connection::{SessionState, Stage};
use super::lease::LeaseStatus;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum Action {
    Keep,
    /// Have its task try its input again.
    Wake,
    /// Close it, for the reason given.
    Close(&'static str),
}

pub(super) fn check(session: &SessionState, lease: LeaseStatus, now: Duration) -> Action {
    let since_renewal = now.saturating_sub(session.last_renewed());
    match session.stage() {
        Stage::AwaitingHandshake => {
            if since_renewal > HANDSHAKE_TIMEOUT {
                Action::Close("it sent no handshake")
            } else if lease == LeaseStatus::Lost {
                // A handshake that waited for the lease can now be refused, or served read-only.
                Action::Wake
            } else {
                Action::Keep
            }
        }
        Stage::Connecting { .. } => {
            if lease == LeaseStatus::Lost {
                Action::Close("there is no quorum")
            } else {
                Action::Keep
            }
        }
        Stage::Attached { .. } => {
            // The holder of a lock must learn of the trouble before the leader can expire its
            // session, and give the lock to another client. The last sixth of the timeout is a
            // margin for ticks and for the network. Under a valid lease an old renewal only means
            // that the client is silent, and its expiry is the leader's business.
            let may_expire_soon = since_renewal > session.timeout() * 5 / 6;
            if lease == LeaseStatus::Lost {
                Action::Close("there is no quorum")
            } else if lease == LeaseStatus::Lapsed && may_expire_soon {
                Action::Close("its session could not be renewed")
            } else {
                Action::Keep
            }
        }
        Stage::ReadOnly => {
            if lease == LeaseStatus::Valid {
                // The client reconnects, and gets a session that can write.
                Action::Close("the member has a quorum again")
            } else if session.silent_for(now) > session.timeout() {
                // No leader knows of this session, so none will expire it.
                Action::Close("its local session has expired")
            } else {
                Action::Keep
            }
        }
    }
}
