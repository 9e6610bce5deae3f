//! ZooKeeper's client records, opcodes and errors.
//!
//! Decoding borrows from the frame and allocates nothing; encoding appends to a `Vec<u8>`.
//! A server splits its input with [`split_frame`], reads a [`RequestHeader`] and a [`Request`],
//! and answers with [`reply`]. A client calls [`Request::encode`], then reads a [`ReplyHeader`]
//! and a [`Reply`].

#![warn(missing_docs)]

mod codec;
mod codes;
mod frame;
mod list;
mod records;
mod reply;
mod request;

pub use codec::{Malformed, Put, Reader, Record};
pub use codes::{CreateMode, ErrorCode, EventType, OpCode, WatchKind, WatchMode, perms, xid};
pub use frame::{BadLength, MAX_FRAME, frame, split_frame};
pub use list::List;
pub use records::{
    Acl, ClientInfo, ConnectRequest, ConnectResponse, MultiHeader, Password, Stat, WatchEvent,
};
pub use reply::{Entry, Reply, ReplyHeader, reply};
pub use request::{Create, Reconfig, Request, RequestHeader, SetWatches};
