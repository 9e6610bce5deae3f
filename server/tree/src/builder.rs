//! Makes a tree from a list of znodes, as a restore does.

use crate::node::Node;
use crate::{AclEntry, Kind, Tree, Znode, path};

/// Why a znode cannot be added. Each holds its path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    #[error("{0:?} is not a valid path")]
    InvalidPath(String),
    #[error("{0:?} comes before its parent")]
    NoParent(String),
    #[error("{0:?} is listed twice")]
    Duplicate(String),
    #[error("{0:?} is ephemeral, and sessions are not restored")]
    Ephemeral(String),
    #[error("{0:?} is a system node, so it must be persistent")]
    SystemNode(String),
    #[error("{0:?} has a TTL that is negative or too long")]
    Ttl(String),
}

/// Starts from the system nodes, any of which a znode of the same path replaces.
#[derive(Debug, Default)]
pub struct Builder(Tree);

impl Builder {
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

    /// Its parent must have been added.
    pub fn add(&mut self, znode: Znode) -> Result<(), BuildError> {
        Self::check(&znode)?;
        let (Znode { path, data, acl, kind, stat }, forest) = (znode, &mut self.0.forest);
        let (parent, name) = path::split(path).map_err(|_| BuildError::InvalidPath(path.into()))?;
        let parent = forest.find(parent).ok_or_else(|| BuildError::NoParent(path.into()))?;
        let replaced =
            if name.is_empty() { Some(parent) } else { forest.child(parent, name.as_bytes()) };
        if replaced.is_some() && !path::is_system(path) {
            return Err(BuildError::Duplicate(path.into()));
        }
        let acl = forest.acls.acquire(&acl.iter().map(AclEntry::as_wire).collect::<Vec<_>>());
        let node = Node::new(parent, name, data, acl, kind, stat);
        match replaced {
            Some(id) => forest.swap(id, node),
            None => _ = forest.link(node),
        }
        Ok(())
    }

    /// Recounts the quotas' statistics, which may include nodes that were left out.
    pub fn finish(mut self) -> Tree {
        self.0.refresh_all_quotas();
        self.0
    }
}
