//! What a simulated ensemble consists of, and how slow and small its parts are.

use std::ops::RangeInclusive;
use std::time::Duration;

use consort_node::logic::disk::SnapshotPolicy;
use consort_store::Options;
use consort_zab::{
    FoundingQuorum, Identity, Incarnation, Member, MemberId, Membership, Role, Settings, Version,
};
use fastrand::Rng;

/// The ensemble, delays and limits of one simulation. It is fixed for the whole run.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// Voters get the ids from 1 up, then come observers, then spares.
    pub voters: u8,
    /// How many observers the ensemble is founded with.
    pub observers: u8,
    /// They run from the start, and belong to the ensemble only once they are added.
    pub spares: u8,
    /// Founded on named disks, as the operator does it, rather than from a plain `zoo.cfg`.
    pub managed: bool,
    /// From a plain `zoo.cfg`, how many blank voters it takes.
    pub founding_quorum: FoundingQuorum,
    /// The latest ensemble version that the members support until another release is installed.
    pub first_release: Version,
    /// How long a container must stay empty before it is deleted.
    pub container_check_interval: Duration,
    /// The longest that a message usually takes.
    pub network_ms: u64,
    /// The longest that a flush usually takes.
    pub disk_ms: u64,
    /// The longest that a thread takes to wake up.
    pub thread_ms: u64,
    /// The chance that a message or a flush takes far longer.
    pub spikes: f32,
    /// Whether members overlap their flushes where they may.
    pub overlaps_flushes: bool,
    /// Overrides [`Settings::batch_bytes`].
    pub batch_bytes: usize,
    /// Overrides [`Settings::window_bytes`].
    pub window_bytes: usize,
    /// Overrides [`Settings::cache_bytes`].
    pub cache_bytes: usize,
    /// Overrides [`Settings::counter_limit`].
    pub counter_limit: u32,
    /// When members take snapshots.
    pub snapshots: SnapshotPolicy,
    /// The sizes of members' files, and how many snapshots they keep.
    pub store: Options,
}

impl Plan {
    /// Quick, steady machines, with limits that a few hundred writes reach.
    pub fn voters(voters: u8) -> Self {
        Self {
            voters,
            observers: 0,
            spares: 0,
            managed: false,
            founding_quorum: FoundingQuorum::Everyone,
            first_release: Version::NEWEST,
            container_check_interval: Duration::from_millis(1),
            network_ms: 1,
            disk_ms: 1,
            thread_ms: 0,
            spikes: 0.0,
            overlaps_flushes: false,
            batch_bytes: 1000,
            window_bytes: 8000,
            cache_bytes: 2000,
            counter_limit: u32::MAX,
            snapshots: SnapshotPolicy { log_bytes: u64::MAX, transactions: Some(100) },
            store: Options {
                snapshots_kept: 1,
                segment_bytes: 4096,
                preallocate_bytes: 1024,
                page_bytes: 1024,
                snapshot_block_bytes: 1024,
                snapshot_sync_bytes: 2048,
            },
        }
    }

    /// A plan for a random run. A value that is listed several times is that much more likely.
    pub fn random(rng: &mut Rng) -> Self {
        let base = Self::voters(pick(rng, [1, 2, 3, 3, 3, 3, 3, 3, 4, 5, 5, 6, 7]));
        Self {
            observers: pick(rng, [0, 0, 0, 1, 1, 2]),
            spares: pick(rng, [0, 0, 1]),
            managed: rng.bool(),
            founding_quorum: pick(rng, [FoundingQuorum::Everyone, FoundingQuorum::Majority]),
            first_release: pick(rng, [Version::OLDEST, Version::NEWEST]),
            network_ms: pick(rng, [1, 3, 20]),
            disk_ms: pick(rng, [1, 5, 30]),
            thread_ms: pick(rng, [0, 1, 5]),
            spikes: pick(rng, [0.0, 0.002, 0.02]),
            overlaps_flushes: rng.bool(),
            batch_bytes: pick(rng, [200, 1000, 1 << 20]),
            window_bytes: pick(rng, [500, 2000, 8000, 8 << 20]),
            cache_bytes: pick(rng, [0, 2000, 2 << 20]),
            counter_limit: pick(rng, [25, 100, u32::MAX, u32::MAX]),
            snapshots: SnapshotPolicy {
                transactions: pick(rng, [Some(10), Some(40), None]),
                ..base.snapshots
            },
            store: Options {
                snapshots_kept: pick(rng, [1, 1, 2]),
                segment_bytes: pick(rng, [1024, 4096, 1 << 20]),
                preallocate_bytes: pick(rng, [512, 4096, 16 << 10]),
                ..base.store
            },
            ..base
        }
    }

    /// The ids of all members, spares included.
    pub fn ids(&self) -> RangeInclusive<MemberId> {
        1..=self.voters + self.observers + self.spares
    }

    pub(super) fn settings(&self, id: MemberId, disk: Incarnation, stream: u64) -> Settings {
        let Self { batch_bytes, window_bytes, cache_bytes, counter_limit, .. } = *self;
        let defaults = Settings::new(id, disk, stream);
        Settings { batch_bytes, window_bytes, cache_bytes, counter_limit, ..defaults }
    }

    /// The members to found the ensemble with. From a `zoo.cfg`, each process makes up an identity
    /// of its own, for which its `stream` serves.
    pub(super) fn founders(&self, stream: u64) -> Membership {
        let members = (1..=self.voters + self.observers).map(|id| {
            let role = if id <= self.voters { Role::Voter } else { Role::Observer };
            let named = self.managed && role == Role::Voter;
            (id, Member { role, address: address(id), incarnation: named.then(|| first_disk(id)) })
        });
        let ensemble = if self.managed { 1 } else { stream };
        Membership::unfounded(Identity { ensemble, predecessor: None }, members.collect())
    }
}

/// The incarnation of a member's first data directory. Each wipe adds one.
pub(super) fn first_disk(id: MemberId) -> Incarnation {
    u64::from(id) * 100
}

pub(super) fn address(id: MemberId) -> String {
    format!("member{id}:2888:3888")
}

pub(super) fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
