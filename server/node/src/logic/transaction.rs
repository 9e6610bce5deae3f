//! What members submit for ordering. This is stored in the log, so it changes only with the
//! ensemble version: add a variant at the end, and submit it only once that version is in force.
//!
//! A payload is a sequence of [`Header`]s in postcard. Clients' writes follow theirs as they came
//! off the socket.

use consort_wire::Password;
use serde::{Deserialize, Serialize};

/// The start of one transaction, or of a batch of one client's requests.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Header<'a> {
    /// Followed by the encoded caller, then by `count` request frames, which take a zxid each.
    Requests {
        session: i64,
        /// The zxid of the handshake that gave the session to the sending connection. The requests
        /// are skipped if the session has since moved to another.
        attachment: u64,
        caller_bytes: u32,
        count: u32,
    },
    /// A client's `ConnectRequest`.
    Handshake(Handshake),
    /// Ends a session that has timed out. It has no effect in any other epoch, whose leader has
    /// granted fresh timeouts, or once the session has moved to a new connection.
    Expire { session: i64, attachment: u64, epoch: u32 },
    /// Deletes an expired TTL node. In version 1 it also deletes an emptied container.
    Reap { path: &'a str },
    /// Changes nothing. Once its member has applied it, that member has every earlier write.
    Barrier { id: u64 },
    /// Since version 2. Deletes a container, unless it has had a child after the zxid
    /// `empty_since`.
    ReapContainer { path: &'a str, empty_since: u64 },
    /// Since version 2. Changes nothing, and tells members which limit to put on their writes.
    Limit(TreeLimit),
}

/// The largest [footprint](consort_tree::Tree::footprint) that a member has memory for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TreeLimit {
    pub member: u8,
    pub bytes: u64,
}

/// Opens a session, or gives one to a new connection.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Handshake {
    /// The member that holds the connection.
    pub member: u8,
    /// The submitting member's own number for the connection.
    pub connection: u64,
    /// 0 opens a new session.
    pub session: i64,
    /// The one that the client gave, or for a new session the one that the member chose.
    pub password: Password,
    /// Already clamped to the member's limits.
    pub timeout_ms: i32,
    /// The latest zxid that the client has seen, from any member.
    pub last_zxid_seen: i64,
    /// The zxid that the member had applied when it submitted this. A handshake can wait out a
    /// partition, and must not then take the session from a connection that has attached it since.
    pub asked_at: u64,
}
