//! How a replica reports what each transaction did.

use consort_tree::{Changes, Session, Tree};
use consort_wire::{ErrorCode, OpCode};
use consort_zab::Zxid;

use crate::logic::transaction::TreeLimit;

/// Is told of each transaction as it is applied. It cannot change the result.
pub(crate) trait ApplyListener {
    /// The stream of this member's own submissions. Replies are built only for those.
    fn own_stream(&self) -> Option<u64>;

    /// Changes to znodes are collected only while somebody watches.
    fn has_watches(&self) -> bool;

    /// `is_own` says whether the transaction came from [`Self::own_stream`].
    fn on_applied(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        changes: &Changes,
        outcome: Outcome,
        is_own: bool,
    );
}

/// For a replay of the log, which has no clients to tell.
impl ApplyListener for () {
    fn own_stream(&self) -> Option<u64> {
        None
    }

    fn has_watches(&self) -> bool {
        false
    }

    fn on_applied(&mut self, _: &Tree, _: Zxid, _: &Changes, _: Outcome, _: bool) {}
}

/// What a transaction did, beside any changes to znodes. A `connection` is the id that the
/// submitting member gave it.
pub(crate) enum Outcome<'a> {
    Request(RequestOutcome<'a>),
    /// A handshake created the session, or moved it to this connection.
    SessionAttached {
        connection: u64,
        session: Session,
    },
    /// A handshake named an unknown session, or gave the wrong password.
    SessionInvalid {
        connection: u64,
    },
    /// The client has seen a zxid that this ensemble has yet to reach, or has since attached its
    /// session to another connection.
    HandshakeRefused {
        connection: u64,
    },
    SessionExpired {
        session: i64,
    },
    /// A container or TTL node was deleted, or turned out to be no longer due.
    Reaped,
    BarrierReached {
        id: u64,
    },
    TreeLimitAnnounced(TreeLimit),
    MembershipChanged,
}

/// The result of a client's write, `sync` or `closeSession`.
pub(crate) struct RequestOutcome<'a> {
    pub session: i64,
    pub op: OpCode,
    pub result: Result<(), ErrorCode>,
    /// A whole frame if this member submitted the request, and otherwise empty.
    pub reply: &'a [u8],
}
