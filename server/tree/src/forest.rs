//! The nodes, and the indexes and totals that follow from them. It knows none of ZooKeeper's rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use consort_wire::Stat;

use crate::acl::{AclList, AclTable};
use crate::directory::{Directory, Usage};
use crate::footprint;
use crate::node::{Due, Node, Offspring};
use crate::slab::{Id, Pages, Slab};

/// The first node linked.
pub(crate) const ROOT: Id = Id::FIRST;

/// The room that the journal keeps. What an unusually long transaction needed is given back.
const KEPT_UNDOS: usize = 1024;

/// How to take back one step of a transaction.
enum Undo {
    Unlink(Id),
    Link(Node),
    Swap(Id, Node),
    Offspring(Id, Offspring),
}

/// Each node, whether in the tree or in the journal, counts as one user of its ACL.
#[derive(Default)]
pub(crate) struct Forest {
    nodes: Slab<Node>,
    directories: Slab<Directory>,
    pub acls: AclTable,
    /// By owning session.
    ephemerals: BTreeSet<(i64, Id)>,
    /// By [`Node::due`].
    due: BTreeSet<(Due, Id)>,
    name_bytes: usize,
    nodes_footprint: u64,
    digest: u64,
    in_transaction: bool,
    journal: Vec<Undo>,
}

impl std::ops::Index<Id> for Forest {
    type Output = Node;

    #[inline]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

/// Looking.
impl Forest {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    pub fn name_bytes(&self) -> usize {
        self.name_bytes
    }

    #[inline]
    pub fn footprint(&self) -> u64 {
        let directories = self.directories.len() as u64 * footprint::DIRECTORY_BYTES;
        self.nodes_footprint + directories + self.acls.footprint()
    }

    pub fn pages(&self) -> &Pages<Node> {
        self.nodes.pages()
    }

    /// The root is both `/` and the empty string. A malformed path finds nothing.
    #[inline]
    pub fn find(&self, path: &str) -> Option<Id> {
        match path.as_bytes() {
            [] | [b'/'] => Some(ROOT),
            [b'/', names @ ..] => {
                names.split(|&byte| byte == b'/').try_fold(ROOT, |id, name| self.child(id, name))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn child(&self, parent: Id, name: &[u8]) -> Option<Id> {
        self.directory(parent)?.find(name, &self.nodes)
    }

    pub fn children(&self, id: Id) -> impl Iterator<Item = Id> {
        self.directory(id).into_iter().flat_map(Directory::ids)
    }

    #[inline]
    fn directory(&self, id: Id) -> Option<&Directory> {
        self[id].directory().map(|directory| &self.directories[directory])
    }

    /// The children's names as a vector on the wire.
    pub fn listing(&self, id: Id) -> &[u8] {
        self.directory(id).map_or(&[0; 4], |directory| directory.listing(&self.nodes))
    }

    /// The node and everything below it.
    pub fn usage(&self, id: Id) -> Usage {
        let below = self.directory(id).map_or_else(Usage::default, |directory| directory.below);
        Usage { nodes: below.nodes + 1, bytes: below.bytes + self[id].data_len() }
    }

    #[inline]
    pub fn acl(&self, id: Id) -> &Arc<AclList> {
        self.acls.get(self[id].acl)
    }

    #[inline]
    pub fn stat(&self, id: Id) -> Stat {
        let (node, num_children) = (&self[id], self.directory(id).map_or(0, Directory::len) as i32);
        let Offspring { created, pzxid } = node.offspring();
        Stat {
            czxid: node.czxid,
            mzxid: node.mzxid,
            ctime: node.ctime,
            mtime: node.mtime,
            version: node.version,
            // Creates plus deletes.
            cversion: created.wrapping_mul(2).wrapping_sub(num_children),
            aversion: node.aversion(),
            ephemeral_owner: node.kind().session().unwrap_or(0),
            data_length: node.data_len() as i32,
            num_children,
            pzxid,
        }
    }

    pub fn ephemerals(&self) -> &BTreeSet<(i64, Id)> {
        &self.ephemerals
    }

    pub fn owned_by(&self, session: i64) -> impl Iterator<Item = Id> {
        self.ephemerals.range((session, Id::FIRST)..=(session, Id::LAST)).map(|&(_, id)| id)
    }

    /// The childless nodes whose [`Node::due`] lies in this range, both ends included.
    pub fn due_between(&self, first: Due, last: Due) -> impl Iterator<Item = Id> {
        self.due.range((first, Id::FIRST)..=(last, Id::LAST)).map(|&(_, id)| id)
    }
}

/// Changing.
impl Forest {
    /// Adds a childless node, whose name its parent must not have yet.
    pub fn link(&mut self, node: Node) -> Id {
        let (parent, bytes) = (node.parent, node.data_len());
        let id = self.nodes.insert(node);
        self.enter(id);
        if id != ROOT {
            let directory = self[parent].directory().unwrap_or_else(|| {
                let above = self[self[parent].parent].directory();
                let directory = Directory::new(self[parent].czxid as u64, above);
                let directory = self.directories.insert(directory);
                self.adjust(parent, |parent| parent.set_directory(Some(directory)));
                directory
            });
            self.directories[directory].insert(self.nodes[id].name(), id);
            self.grow(parent, Usage { nodes: 1, bytes });
        }
        self.record(Undo::Unlink(id));
        id
    }

    /// Removes a childless node.
    pub fn unlink(&mut self, id: Id) {
        self.leave(id);
        let node = self.nodes.remove(id);
        self.grow(node.parent, Usage { nodes: -1, bytes: -node.data_len() });
        let directory = self[node.parent].directory().expect("a parent has a directory");
        if self.directories[directory].len() == 1 {
            self.directories.remove(directory);
            self.adjust(node.parent, |parent| parent.set_directory(None));
        } else {
            self.directories[directory].remove(node.name(), id);
        }
        self.record(Undo::Link(node));
    }

    /// Replaces a node with one of the same name, which takes over its children.
    pub fn swap(&mut self, id: Id, mut node: Node) {
        node.set_directory(self[id].directory());
        let old = self.replace(id, |held| std::mem::replace(held, node));
        self.record(Undo::Swap(id, old));
    }

    /// Replaces a node's data, and whatever else `edit` changes but for the ACL.
    pub fn rewrite(&mut self, id: Id, data: Option<&[u8]>, edit: impl FnOnce(&mut Node)) {
        if self.in_transaction {
            self.acls.share(self[id].acl);
            self.record(Undo::Swap(id, self[id].clone()));
        }
        self.replace(id, |node| {
            node.set_data(data);
            edit(node);
        });
    }

    pub fn set_offspring(&mut self, id: Id, offspring: Offspring) {
        self.record(Undo::Offspring(id, self[id].offspring()));
        self.digest = self.digest.wrapping_sub(self[id].offspring_digest());
        self.adjust(id, |node| node.set_offspring(offspring));
        self.digest = self.digest.wrapping_add(self[id].offspring_digest());
    }

    /// Changes from here on can be taken back.
    pub fn begin(&mut self) {
        self.in_transaction = true;
    }

    pub fn commit(&mut self) {
        self.in_transaction = false;
        while let Some(undo) = self.journal.pop() {
            self.record(undo);
        }
        self.journal.shrink_to(KEPT_UNDOS);
    }

    pub fn roll_back(&mut self) {
        self.in_transaction = false;
        while let Some(undo) = self.journal.pop() {
            match undo {
                Undo::Unlink(id) => self.unlink(id),
                Undo::Link(node) => _ = self.link(node),
                Undo::Swap(id, node) => self.swap(id, node),
                Undo::Offspring(id, offspring) => self.set_offspring(id, offspring),
            }
        }
        self.journal.shrink_to(KEPT_UNDOS);
    }

    #[inline]
    fn record(&mut self, undo: Undo) {
        match undo {
            undo if self.in_transaction => self.journal.push(undo),
            Undo::Link(node) | Undo::Swap(_, node) => self.acls.release(node.acl),
            _ => {}
        }
    }

    /// Makes any change to a node but to its name and place.
    fn replace<T>(&mut self, id: Id, change: impl FnOnce(&mut Node) -> T) -> T {
        self.leave(id);
        let node = &mut self.nodes[id];
        let (parent, before, outcome) = (node.parent, node.data_len(), change(node));
        let bytes = node.data_len() - before;
        self.enter(id);
        if bytes != 0 && id != ROOT {
            self.grow(parent, Usage { nodes: 0, bytes });
        }
        outcome
    }

    /// Adds a node to the indexes and totals.
    fn enter(&mut self, id: Id) {
        let node = &self.nodes[id];
        self.digest = self.digest.wrapping_add(node.digest(self.acls.get(node.acl).hash));
        self.name_bytes += node.name().len();
        self.nodes_footprint += footprint::of_node(node);
        self.ephemerals.extend(node.kind().session().map(|session| (session, id)));
        self.due.extend(node.due().map(|at| (at, id)));
    }

    fn leave(&mut self, id: Id) {
        let node = &self.nodes[id];
        self.digest = self.digest.wrapping_sub(node.digest(self.acls.get(node.acl).hash));
        self.name_bytes -= node.name().len();
        self.nodes_footprint -= footprint::of_node(node);
        if let Some(session) = node.kind().session() {
            self.ephemerals.remove(&(session, id));
        }
        if let Some(at) = node.due() {
            self.due.remove(&(at, id));
        }
    }

    /// Makes a change that may move the moment at which a node is due.
    fn adjust(&mut self, id: Id, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id];
        if let Some(at) = node.due() {
            self.due.remove(&(at, id));
        }
        change(node);
        self.due.extend(node.due().map(|at| (at, id)));
    }

    /// Counts a change among the children of `parent` there and in every ancestor.
    fn grow(&mut self, parent: Id, change: Usage) {
        let mut next = self[parent].directory();
        while let Some(directory) = next {
            let Directory { above, below, .. } = &mut self.directories[directory];
            below.nodes += change.nodes;
            below.bytes += change.bytes;
            next = *above;
        }
    }
}
