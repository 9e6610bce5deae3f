//! Makes a tree from a list of znodes, as a restore does.

use crate::node::Node;
use crate::{AclEntry, Kind, Tree, Znode, path};

/// Why a znode cannot be added. Each holds its path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// ZooKeeper would not accept its path.
    #[error("{0:?} is not a valid path")]
    InvalidPath(String),
    /// Its parent has not been added.
    #[error("{0:?} comes before its parent")]
    NoParent(String),
    /// A node with its path has been added already.
    #[error("{0:?} is listed twice")]
    Duplicate(String),
    /// It is ephemeral, so it would have no session to end it.
    #[error("{0:?} is ephemeral, and sessions are not restored")]
    Ephemeral(String),
    /// It is a system node of a kind that the server would delete.
    #[error("{0:?} is a system node, so it must be persistent")]
    SystemNode(String),
    /// Its TTL does not fit the 40 bits that files have for one.
    #[error("{0:?} has a TTL that is negative or too long")]
    Ttl(String),
}

/// Builds a tree, znode by znode. It starts with the system nodes, and a znode with the path of one
/// replaces it.
#[derive(Debug, Default)]
pub struct Builder(Tree);

impl Builder {
    /// A builder that holds only the system nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fails for a znode that no tree can be built with, whatever else it holds.
    pub fn check(&Znode { path, kind, .. }: &Znode) -> Result<(), BuildError> {
        path::validate(path).map_err(|_| BuildError::InvalidPath(path.into()))?;
        match kind {
            Kind::Persistent => Ok(()),
            Kind::Ephemeral { .. } => Err(BuildError::Ephemeral(path.into())),
            _ if path::is_system(path) => Err(BuildError::SystemNode(path.into())),
            _ if kind.has_impossible_ttl() => Err(BuildError::Ttl(path.into())),
            _ => Ok(()),
        }
    }

    /// Adds a znode, whose parent must have been added before it.
    pub fn add(&mut self, znode: Znode) -> Result<(), BuildError> {
        Self::check(&znode)?;
        let Znode { path, data, acl, kind, stat } = znode;
        let nodes = &mut self.0.nodes;
        let (parent, name) = path::split(path).map_err(|_| BuildError::InvalidPath(path.into()))?;
        let parent = nodes.find(parent).ok_or_else(|| BuildError::NoParent(path.into()))?;
        let replaced =
            if name.is_empty() { Some(parent) } else { nodes.child(parent, name.as_bytes()) };
        if replaced.is_some() && !path::is_system(path) {
            return Err(BuildError::Duplicate(path.into()));
        }
        let acl = nodes.acls.acquire(&acl.iter().map(AclEntry::as_wire).collect::<Vec<_>>());
        let node = Node::new(parent, name, data, acl, kind, stat);
        match replaced {
            Some(id) => nodes.replace(id, node),
            None => _ = nodes.insert(node),
        }
        Ok(())
    }

    /// Gives the tree, with its quota statistics recounted: the stored ones may include nodes that
    /// were left out.
    pub fn finish(mut self) -> Tree {
        self.0.refresh_all_quotas();
        self.0
    }
}
