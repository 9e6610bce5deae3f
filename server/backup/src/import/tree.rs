//! The tree under replay.
//!
//! A snapshot is written while writes go on, so it may already hold any part of the transactions
//! that follow it. No change here checks a version, and one that cannot apply is passed over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use consort_tree::{AclEntry, Builder, CONFIG, Kind, StoredStat, Znode};
use consort_wire::{Acl, perms};
use foldhash::{HashMap, HashSet};

use super::digest;

pub(super) struct Node {
    pub data: Option<Box<[u8]>>,
    /// `None` if it is newer than the snapshot's table of ACLs. The log then supplies it.
    pub acl: Option<Arc<[AclEntry]>>,
    pub stat: StoredStat,
    pub kind: Kind,
}

#[derive(Default)]
pub(super) struct Tree {
    /// Flat, since a node can outlive its parent for part of a replay. Parents sort first.
    nodes: BTreeMap<Box<str>, Node>,
    sessions: HashSet<i64>,
    ephemerals: HashMap<i64, BTreeSet<Box<str>>>,
    acls: HashSet<Arc<[AclEntry]>>,
    digest: i64,
}

/// What [`Tree::end_sessions`] dropped.
pub(super) struct EndedSessions {
    pub sessions: u64,
    pub ephemerals: u64,
}

pub(super) fn open_acl() -> Arc<[AclEntry]> {
    [AclEntry::from(Acl::anyone(perms::ALL))].into()
}

impl Tree {
    /// The tree of a server that has never been written to.
    pub fn initial() -> Self {
        let mut tree = Self::default();
        for path in ["/", "/zookeeper", "/zookeeper/quota"] {
            let (data, acl) = (Some([].into()), Some(open_acl()));
            tree.insert(
                path,
                Node { data, acl, stat: StoredStat::default(), kind: Kind::Persistent },
            );
        }
        tree
    }

    pub fn digest(&self) -> i64 {
        self.digest
    }

    pub fn get(&self, path: &str) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// The nodes under `path`, which is not the root.
    pub fn descendants(&self, path: &str) -> impl Iterator<Item = (&str, &Node)> {
        // In ASCII, `0` follows `/`.
        let (first, end): (Box<str>, _) = (format!("{path}/").into(), format!("{path}0").into());
        self.nodes.range(first..end).map(|(path, node)| (&**path, node))
    }

    pub fn insert(&mut self, path: &str, node: Node) {
        if let Kind::Ephemeral { session } = node.kind {
            self.ephemerals.entry(session).or_default().insert(path.into());
        }
        self.digest = self.digest.wrapping_add(digest::of_node(path, &node));
        self.nodes.insert(path.into(), node);
    }

    /// `children_created` is the parent's new count, which the oldest logs do not give.
    pub fn create(&mut self, path: &str, mut node: Node, children_created: Option<i32>) {
        let parent_exists = self.change(parent_of(path), |parent| {
            let count = children_created.unwrap_or(parent.stat.children_created.wrapping_add(1));
            if count > parent.stat.children_created {
                (parent.stat.children_created, parent.stat.pzxid) = (count, node.stat.czxid);
            }
        });
        node.acl = node.acl.map(|acl| self.share(acl));
        match self.nodes.get_mut(path) {
            Some(existing) if parent_exists => existing.acl = node.acl,
            None if parent_exists => self.insert(path, node),
            _ => {}
        }
    }

    pub fn delete(&mut self, path: &str, zxid: i64) {
        self.change(parent_of(path), |parent| parent.stat.pzxid = parent.stat.pzxid.max(zxid));
        let Some(node) = self.nodes.remove(path) else { return };
        self.digest = self.digest.wrapping_sub(digest::of_node(path, &node));
        if let Kind::Ephemeral { session } = node.kind
            && let Some(paths) = self.ephemerals.get_mut(&session)
        {
            paths.remove(path);
        }
    }

    pub fn set_acl(&mut self, path: &str, acl: Arc<[AclEntry]>, aversion: i32) {
        let acl = Some(self.share(acl));
        self.change(path, |node| (node.acl, node.stat.aversion) = (acl, aversion));
    }

    /// False if there is no such node.
    pub fn change(&mut self, path: &str, change: impl FnOnce(&mut Node)) -> bool {
        let Some(node) = self.nodes.get_mut(path) else { return false };
        let without = self.digest.wrapping_sub(digest::of_node(path, node));
        change(node);
        self.digest = without.wrapping_add(digest::of_node(path, node));
        true
    }

    pub fn open_session(&mut self, session: i64) {
        self.sessions.insert(session);
    }

    pub fn close_session(&mut self, session: i64, zxid: i64) {
        self.sessions.remove(&session);
        for path in self.ephemerals.remove(&session).unwrap_or_default() {
            self.delete(&path, zxid);
        }
    }

    /// Counts the sessions and their nodes, and drops them. No other node changes.
    pub fn end_sessions(&mut self) -> EndedSessions {
        let paths = self.ephemerals.drain().flat_map(|(_, paths)| paths);
        let dropped = paths.filter_map(|path| self.nodes.remove(&path)).count();
        EndedSessions { sessions: self.sessions.drain().count() as u64, ephemerals: dropped as u64 }
    }

    /// What a backup holds, parents first. An error says why the tree cannot be whole.
    pub fn znodes(&self) -> impl Iterator<Item = Result<Znode<'_>, String>> {
        let mut known_parent = "";
        self.nodes.iter().filter(|(path, _)| &***path != CONFIG).map(move |(path, node)| {
            let parent = parent_of(path);
            if parent != known_parent && !self.nodes.contains_key(parent) {
                return Err(format!("{path} has no parent"));
            }
            known_parent = parent;
            let acl = node.acl.as_ref().ok_or_else(|| format!("the ACL of {path} is missing"))?;
            let (data, kind, stat) = (node.data.as_deref(), node.kind, node.stat);
            let znode = Znode { path, data, acl, kind, stat };
            Builder::check(&znode).map_err(|error| error.to_string())?;
            Ok(znode)
        })
    }

    fn share(&mut self, acl: Arc<[AclEntry]>) -> Arc<[AclEntry]> {
        self.acls.get(&acl).cloned().unwrap_or_else(|| {
            self.acls.insert(acl.clone());
            acl
        })
    }
}

fn parent_of(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) | None => "/",
        Some((parent, _)) => parent,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(czxid: i64, acl: Option<Arc<[AclEntry]>>) -> Node {
        Node {
            data: None,
            acl,
            stat: StoredStat { czxid, ..StoredStat::default() },
            kind: Kind::Persistent,
        }
    }

    fn listing(tree: &Tree) -> Result<Vec<(&str, i32)>, String> {
        let nodes = tree.znodes().map(|node| node.map(|n| (n.path, n.stat.children_created)));
        nodes.filter(|node| !matches!(node, Ok((path, _)) if !path.starts_with("/a"))).collect()
    }

    /// ZooKeeper itself leaves such a child out of its parent's list.
    #[test]
    fn a_child_survives_the_replay_of_its_parents_deletion_and_return() {
        let mut tree = Tree::initial();
        tree.insert("/a", node(3, Some(open_acl())));
        tree.insert("/a/b", node(4, Some(open_acl())));
        tree.delete("/a", 2);
        assert_eq!(listing(&tree), Err("/a/b has no parent".into()));
        tree.create("/a", node(3, Some(open_acl())), Some(2));
        tree.create("/a/b", node(4, Some(open_acl())), Some(1));
        assert_eq!(listing(&tree), Ok(vec![("/a", 1), ("/a/b", 0)]));
    }

    #[test]
    fn a_node_that_a_restore_would_refuse_is_refused_now() {
        let mut tree = Tree::initial();
        tree.insert("/a\u{1}", node(1, Some(open_acl())));
        assert_eq!(listing(&tree), Err(r#""/a\u{1}" is not a valid path"#.into()));
    }

    #[test]
    fn a_ttl_that_a_backup_cannot_hold_is_refused() {
        for millis in [-(1 << 50), 1 << 40] {
            let mut tree = Tree::initial();
            tree.insert("/a", Node { kind: Kind::Ttl { millis }, ..node(1, Some(open_acl())) });
            assert_eq!(
                listing(&tree),
                Err(r#""/a" has a TTL that is negative or too long"#.into())
            );
        }
    }

    #[test]
    fn an_acl_that_is_newer_than_the_snapshots_table_comes_from_the_log() {
        let mut tree = Tree::initial();
        tree.insert("/a", node(1, None));
        assert_eq!(listing(&tree), Err("the ACL of /a is missing".into()));
        tree.create("/a", node(1, Some(open_acl())), Some(1));
        assert_eq!(listing(&tree), Ok(vec![("/a", 0)]));
    }
}
