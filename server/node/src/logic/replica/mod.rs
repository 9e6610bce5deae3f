//! The replicated state, and the one way in which it changes. The same entries give the same state
//! on every member, whoever is listening.

mod apply;
mod listener;

use std::io;
use std::sync::Arc;

use consort_backup::Export;
use consort_tree::{Changes, Frozen, Tree};
use consort_wire::Request;
use consort_zab::{Checkpoint, Entry, Membership, Version, Zxid};

use self::apply::EntryApplier;
pub(crate) use self::listener::{ApplyListener, Outcome, RequestOutcome};
use crate::Fatal;
use crate::logic::disk::TreeSize;

/// One member's copy of the replicated state. It corresponds to ZooKeeper's `ZKDatabase`.
#[derive(Default)]
pub struct Replica {
    /// The znodes and sessions.
    pub tree: Tree,
    /// The last transaction applied.
    pub zxid: Zxid,
    /// The ensemble's members at `zxid`. `None` until there is history.
    pub membership: Option<Arc<Membership>>,
    /// Buffers that are reused from one transaction to the next.
    changes: Changes,
    reply: Vec<u8>,
}

/// A snapshot that is still in memory: a replica at one zxid, for another thread to write out.
pub struct FrozenReplica {
    /// The znodes and sessions, which later writes do not change.
    pub tree: Frozen,
    /// The last transaction that `tree` includes.
    pub zxid: Zxid,
    /// The ensemble's members at `zxid`.
    pub membership: Arc<Membership>,
}

impl FrozenReplica {
    /// This state as a backup file.
    pub(crate) fn export(self) -> io::Result<Export> {
        let header = consort_backup::Header::now(self.membership.identity.ensemble, self.zxid.0);
        Export::new(self.tree, header)
    }
}

impl Replica {
    /// A replica that carries on from a snapshot taken at `zxid`.
    pub fn new(tree: Tree, zxid: Zxid, membership: Option<Arc<Membership>>) -> Self {
        Self { tree, zxid, membership, changes: Changes::default(), reply: Vec::new() }
    }

    /// The ensemble version that is in force at [`Self::zxid`].
    pub fn version(&self) -> Version {
        self.membership.as_ref().map_or(Version::OLDEST, |members| members.ensemble_version)
    }

    /// The tree's footprint, for the disk to weigh a snapshot against the log.
    pub fn tree_size(&self) -> TreeSize {
        TreeSize { zxid: self.zxid, bytes: self.tree.footprint() }
    }

    /// The last zxid and the tree's digest there, which members compare to detect divergence.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { zxid: self.zxid, digest: self.tree.digest() }
    }

    /// Takes a snapshot that shares its memory with the live tree. `None` until there is history.
    pub fn freeze(&self) -> Option<FrozenReplica> {
        let membership = self.membership.clone()?;
        Some(FrozenReplica { tree: self.tree.freeze(), zxid: self.zxid, membership })
    }

    /// Applies each transaction of a committed entry, and tells `listener` what it did.
    pub(crate) fn apply(
        &mut self,
        entry: &Entry,
        listener: &mut impl ApplyListener,
    ) -> Result<(), Fatal> {
        assert!(entry.zxid > self.zxid, "{} is applied after {}", entry.zxid, self.zxid);
        EntryApplier::apply(self, entry, listener)?;
        self.zxid = entry.zxid;
        Ok(())
    }
}

/// Whether a request is ordered through the log. A `sync` is, because a leader that has been
/// deposed without knowing it would otherwise answer one, and its client would then read stale
/// data.
pub(crate) fn goes_through_log(request: &Request) -> bool {
    request.op().is_write() || matches!(request, Request::Sync { .. } | Request::CloseSession)
}
