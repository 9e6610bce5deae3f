//! The ensemble version: the one way in which the protocol, the rules and the formats change.
//!
//! Three things can differ between releases: peer messages, what a log entry means, and what is
//! stored. Each change to them belongs to a version, and a member uses it only once that version
//! is in force.
//!
//! - The version in force is part of the [`Membership`](crate::Membership). It is replicated, and
//!   rises at one place in the log, so every member applies each entry under the same version.
//! - The leader raises it once every member, observers included, has caught up and supports a
//!   later one. Until then any member can go back to the release before.
//! - It never falls. A member keeps no link to a peer that could not read its log.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::MemberId;

/// An ensemble version. All the changes between two releases share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version(pub u32);

impl Version {
    /// That of release 0.1.0.
    pub const V1: Self = Self(1);
    /// That of release 0.2.0. `docs/upgrading.md` lists what it changes.
    pub const V2: Self = Self(2);

    /// The earliest version that this release speaks to its peers.
    pub const OLDEST: Self = Self::V1;
    /// The latest version that this release knows.
    pub const NEWEST: Self = Self::V2;
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A member that keeps the leader from raising the version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HeldBackBy {
    /// It supports no later version than the one in force.
    OlderRelease(MemberId),
    /// It is down or still catching up, so it may yet turn out to run an older release.
    NotCaughtUp(MemberId),
}
