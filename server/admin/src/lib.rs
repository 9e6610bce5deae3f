//! Types and client of a member's admin API: all that the operator may know of the server.
//!
//! The API is JSON over HTTP/1.1 with mutual TLS. A refusal has a 4xx or 5xx status and a
//! [`Refusal`] as its body.

#![warn(missing_docs)]

mod client;
mod types;

pub use client::{Client, Credentials, Error, PlainClient};
pub use types::*;

/// The DNS name that a certificate must carry to join the peer network of a managed ensemble.
pub const MEMBER_NAME: &str = "member.consort.internal";
/// The DNS name that a certificate must carry to call the admin API.
pub const ADMIN_NAME: &str = "admin.consort.internal";

/// The routes of the admin API.
pub mod route {
    /// `GET`: a [`Status`](crate::Status).
    pub const STATUS: &str = "/v1/status";
    /// `POST` a [`Founding`](crate::Founding) to each first voter. Repeating it is harmless.
    pub const FOUND: &str = "/v1/found";
    /// `POST` a [`MembershipChange`](crate::MembershipChange) to any serving member. Answers with
    /// the settled [`Membership`](crate::Membership).
    pub const MEMBERSHIP: &str = "/v1/membership";
    /// `POST` a [`HandOver`](crate::HandOver) to the leader. Answers once the hand-over has begun.
    pub const HAND_OVER: &str = "/v1/hand-over";
    /// `POST` [`Addresses`](crate::Addresses) to any member, so that it need not wait for DNS.
    pub const ADDRESSES: &str = "/v1/addresses";
    /// `GET`: a backup file, streamed.
    pub const BACKUP: &str = "/v1/backup";
}
