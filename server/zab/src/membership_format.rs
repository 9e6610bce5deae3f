//! How a [`Membership`] is written, in the log, in snapshots and to peers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Identity, Member, MemberId, Membership, Phase, Seats, Version, Zxid};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredMembership {
    identity: Identity,
    version: Zxid,
    members: BTreeMap<MemberId, Member>,
    phase: StoredPhase,
}

/// Version 1 wrote a bare [`Phase`], and the first four variants repeat its encoding. Later
/// versions use a variant rather than a further field, because a reader of version 1 fails on an
/// unknown variant but would skip a field without noticing.
#[derive(Serialize, Deserialize)]
enum StoredPhase {
    Unfounded,
    Founding,
    Joint(Seats),
    Settled,
    Versioned(Version, Phase),
}

impl From<Membership> for StoredMembership {
    fn from(membership: Membership) -> Self {
        let Membership { identity, version, members, phase, ensemble_version } = membership;
        let phase = match (ensemble_version, phase) {
            (Version::V1, Phase::Unfounded) => StoredPhase::Unfounded,
            (Version::V1, Phase::Founding) => StoredPhase::Founding,
            (Version::V1, Phase::Joint(outgoing)) => StoredPhase::Joint(outgoing),
            (Version::V1, Phase::Settled) => StoredPhase::Settled,
            (later, phase) => StoredPhase::Versioned(later, phase),
        };
        Self { identity, version, members, phase }
    }
}

impl From<StoredMembership> for Membership {
    fn from(StoredMembership { identity, version, members, phase }: StoredMembership) -> Self {
        let (ensemble_version, phase) = match phase {
            StoredPhase::Unfounded => (Version::V1, Phase::Unfounded),
            StoredPhase::Founding => (Version::V1, Phase::Founding),
            StoredPhase::Joint(outgoing) => (Version::V1, Phase::Joint(outgoing)),
            StoredPhase::Settled => (Version::V1, Phase::Settled),
            StoredPhase::Versioned(later, phase) => (later, phase),
        };
        Self { identity, version, members, phase, ensemble_version }
    }
}
