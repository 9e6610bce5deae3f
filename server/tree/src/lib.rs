//! The replicated state: znodes, ACLs, sessions and quotas. No I/O, no clock and no watches.
//!
//! Members that apply the same calls in the same order hold the same state and the same
//! [`Tree::digest`]. Everything that decides an outcome is an argument: the zxid and the time in a
//! [`Stamp`], identities and settings in a [`Caller`]. A call that fails changes nothing.
//!
//! ZooKeeper's rules are in `write` and `read`. They rest on `node_table`, which holds the nodes and
//! keeps every index and total in step with them.

#![warn(missing_docs)]

mod acl;
mod acl_entry;
mod builder;
mod caller;
mod changes;
mod child_table;
mod footprint;
mod frozen;
mod grants;
mod node;
mod node_table;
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

use node::Node;
use node_table::{NodeTable, ROOT};
use session::Sessions;
use slab::Id;

/// What the leader assigns to a transaction, so that every member applies it alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The transaction's id, which becomes the `czxid`, `mzxid` or `pzxid` of what it touches.
    pub zxid: i64,
    /// The leader's clock in milliseconds since 1970, which becomes `ctime` or `mtime`.
    pub time_ms: i64,
}

/// The znodes and the sessions: ZooKeeper's `DataTree` and its table of sessions.
pub struct Tree {
    nodes: NodeTable,
    sessions: Sessions,
    /// The node `/zookeeper/config`.
    config: Id,
    /// The node `/zookeeper/quota`.
    quota: Id,
}

impl Tree {
    /// A tree that holds only the system nodes.
    pub fn new() -> Self {
        let mut nodes = NodeTable::default();
        let mut add = |parent, name, perms, aversion| {
            let acl = nodes.acls.acquire(&[Acl::anyone(perms)]);
            let stat = StoredStat { aversion, ..StoredStat::default() };
            nodes.insert(Node::new(parent, name, Some(&[]), acl, Kind::Persistent, stat))
        };
        let root = add(ROOT, "", perms::ALL, 0);
        let zookeeper = add(root, "zookeeper", perms::ALL, 0);
        let quota = add(zookeeper, "quota", perms::ALL, 0);
        let config = add(zookeeper, "config", perms::READ, -1);
        Self { nodes, sessions: Sessions::default(), config, quota }
    }

    /// A checksum of every znode and session, kept up to date as they change.
    pub fn digest(&self) -> u64 {
        self.nodes.digest().wrapping_add(self.sessions.digest())
    }

    /// About how many bytes of memory the znodes and their ACLs take. Trees with the same contents
    /// give the same figure.
    #[inline]
    pub fn footprint(&self) -> u64 {
        self.nodes.footprint()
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
