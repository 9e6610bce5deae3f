//! The replicated state: znodes, ACLs, sessions and quotas. No I/O, no clock and no watches.
//!
//! Members that apply the same calls in the same order hold the same state and the same
//! [`Tree::digest`]. Everything that decides an outcome is an argument: the zxid and the time in a
//! [`Stamp`], identities and settings in a [`Caller`]. A call that fails changes nothing.
//!
//! ZooKeeper's rules are in `write` and `read`. They rest on `forest`, which holds the nodes and
//! keeps every index and total in step with them.

mod acl;
mod acl_entry;
mod builder;
mod caller;
mod changes;
mod directory;
mod footprint;
mod forest;
mod frozen;
mod grants;
mod node;
mod order;
mod path;
mod quota;
mod read;
mod session;
mod slab;
mod snapshot;
mod write;

use consort_wire::{Acl, perms};

pub use acl::Readers;
pub use acl_entry::{AclEntry, Principals};
pub use builder::{BuildError, Builder};
pub use caller::{Caller, Identity, Rules, Scheme};
pub use changes::{Change, Changes};
pub use frozen::{Frozen, Walk};
pub use node::{Kind, StoredStat, Znode};
pub use path::{CONFIG, QUOTA};
pub use quota::ExceededQuota;
pub use read::Counts;
pub use session::Session;
pub use snapshot::SnapshotError;

use forest::{Forest, ROOT};
use node::Node;
use session::Sessions;
use slab::Id;

/// What the leader puts on a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub zxid: i64,
    pub time_ms: i64,
}

/// The znodes and the sessions.
pub struct Tree {
    forest: Forest,
    sessions: Sessions,
    config: Id,
    quota: Id,
}

impl Tree {
    /// A tree that holds only the system nodes.
    pub fn new() -> Self {
        let mut forest = Forest::default();
        let mut add = |parent, name, perms, aversion| {
            let acl = forest.acls.acquire(&[Acl::anyone(perms)]);
            let stat = StoredStat { aversion, ..StoredStat::default() };
            forest.link(Node::new(parent, name, Some(&[]), acl, Kind::Persistent, stat))
        };
        let root = add(ROOT, "", perms::ALL, 0);
        let zookeeper = add(root, "zookeeper", perms::ALL, 0);
        let quota = add(zookeeper, "quota", perms::ALL, 0);
        let config = add(zookeeper, "config", perms::READ, -1);
        Self { forest, sessions: Sessions::default(), config, quota }
    }

    /// A checksum of every znode and session, kept up to date as they change.
    pub fn digest(&self) -> u64 {
        self.forest.digest().wrapping_add(self.sessions.digest())
    }

    /// About how many bytes of memory the znodes and their ACLs take. Trees with the same contents
    /// give the same figure.
    #[inline]
    pub fn footprint(&self) -> u64 {
        self.forest.footprint()
    }
}

impl Default for Tree {
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Tree {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Tree").field(&self.counts()).finish()
    }
}
