//! Holds the znodes, and keeps every index and total in step with them.
//!
//! It checks none of ZooKeeper's rules. Between [`NodeTable::begin`] and [`NodeTable::commit`] it
//! keeps a journal, so that a multi that fails can be rolled back.

use std::collections::BTreeSet;
use std::sync::Arc;

use consort_wire::Stat;

use crate::acl::{AclList, AclTable};
use crate::child_table::{ChildTable, Usage};
use crate::footprint;
use crate::node::{ChildStat, Cleanup, Node};
use crate::slab::{Id, Pages, Slab};

/// The root is the first node inserted, so it has the first slot.
pub(crate) const ROOT: Id = Id::FIRST;

/// How many entries the journal keeps room for. What an unusually long multi needed is given back.
const KEPT_UNDOS: usize = 1024;

/// What to do in order to take back one step of a transaction.
enum Undo {
    Remove(Id),
    Insert(Node),
    Replace(Id, Node),
    ChildStat(Id, ChildStat),
}

/// All the znodes of one tree.
///
/// Each node, whether in the tree or in the journal, counts as one user of its ACL. Otherwise a
/// multi that deleted an ACL's last node and then failed would bring that node back without it.
#[derive(Default)]
pub(crate) struct NodeTable {
    nodes: Slab<Node>,
    child_tables: Slab<ChildTable>,
    pub acls: AclTable,
    /// Each ephemeral node, by the id of its session.
    ephemerals: BTreeSet<(i64, Id)>,
    /// The nodes that the server may delete by itself, in the order in which they become eligible.
    cleanups: BTreeSet<(Cleanup, Id)>,
    /// The total length of all names.
    name_bytes: usize,
    nodes_footprint: u64,
    /// The sum of the nodes' digests, which does not depend on the order of changes.
    digest: u64,
    in_transaction: bool,
    journal: Vec<Undo>,
}

impl std::ops::Index<Id> for NodeTable {
    type Output = Node;

    #[inline]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

/// Reads.
impl NodeTable {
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
        let child_tables = self.child_tables.len() as u64 * footprint::CHILD_TABLE_BYTES;
        self.nodes_footprint + child_tables + self.acls.footprint()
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
        self.child_table(parent)?.find(name, &self.nodes)
    }

    pub fn children(&self, id: Id) -> impl Iterator<Item = Id> {
        self.child_table(id).into_iter().flat_map(ChildTable::ids)
    }

    #[inline]
    fn child_table(&self, id: Id) -> Option<&ChildTable> {
        self[id].child_table().map(|child_table| &self.child_tables[child_table])
    }

    /// The children's names as a vector on the wire.
    pub fn listing(&self, id: Id) -> &[u8] {
        self.child_table(id).map_or(&[0; 4], |child_table| child_table.listing(&self.nodes))
    }

    /// The node and everything below it.
    pub fn usage(&self, id: Id) -> Usage {
        let descendants =
            self.child_table(id).map_or_else(Usage::default, |child_table| child_table.descendants);
        Usage { nodes: descendants.nodes + 1, bytes: descendants.bytes + self[id].data_len() }
    }

    #[inline]
    pub fn acl(&self, id: Id) -> &Arc<AclList> {
        self.acls.get(self[id].acl)
    }

    #[inline]
    pub fn stat(&self, id: Id) -> Stat {
        let (node, num_children) =
            (&self[id], self.child_table(id).map_or(0, ChildTable::len) as i32);
        let ChildStat { created, pzxid } = node.child_stat();
        Stat {
            czxid: node.czxid,
            mzxid: node.mzxid,
            ctime: node.ctime,
            mtime: node.mtime,
            version: node.version,
            // ZooKeeper counts creates plus deletes, and deletes are creates less the children left.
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

    /// The childless nodes whose [`Node::cleanup`] lies in this range, both ends included.
    pub fn cleanups_between(&self, first: Cleanup, last: Cleanup) -> impl Iterator<Item = Id> {
        self.cleanups.range((first, Id::FIRST)..=(last, Id::LAST)).map(|&(_, id)| id)
    }
}

/// Changes.
impl NodeTable {
    /// Adds a childless node, whose name its parent must not have yet.
    pub fn insert(&mut self, node: Node) -> Id {
        let (parent, bytes) = (node.parent, node.data_len());
        let id = self.nodes.insert(node);
        self.add_to_indexes(id);
        if id != ROOT {
            let table = self[parent].child_table().unwrap_or_else(|| self.add_child_table(parent));
            self.child_tables[table].insert(self.nodes[id].name(), id);
            self.add_usage(parent, Usage { nodes: 1, bytes });
        }
        self.record_undo(Undo::Remove(id));
        id
    }

    /// Gives a node the table for its first child.
    fn add_child_table(&mut self, id: Id) -> Id {
        let parent_table = self[self[id].parent].child_table();
        let table = ChildTable::new(self[id].czxid as u64, parent_table);
        let table = self.child_tables.insert(table);
        self.edit_child_fields(id, |node| node.set_child_table(Some(table)));
        table
    }

    /// Removes a childless node.
    pub fn remove(&mut self, id: Id) {
        self.remove_from_indexes(id);
        let node = self.nodes.remove(id);
        self.add_usage(node.parent, Usage { nodes: -1, bytes: -node.data_len() });
        let child_table = self[node.parent].child_table().expect("a parent has a child table");
        let was_last_child = self.child_tables[child_table].len() == 1;
        if was_last_child {
            self.child_tables.remove(child_table);
            self.edit_child_fields(node.parent, |parent| parent.set_child_table(None));
        } else {
            self.child_tables[child_table].remove(node.name(), id);
        }
        self.record_undo(Undo::Insert(node));
    }

    /// Replaces a node with one of the same name, which takes over its children.
    pub fn replace(&mut self, id: Id, mut node: Node) {
        node.set_child_table(self[id].child_table());
        let old = self.edit(id, |held| std::mem::replace(held, node));
        self.record_undo(Undo::Replace(id, old));
    }

    /// Replaces a node's data, and lets `edit` update its stat. `edit` must leave the ACL alone.
    pub fn set_data(&mut self, id: Id, data: Option<&[u8]>, edit: impl FnOnce(&mut Node)) {
        if self.in_transaction {
            // The copy in the journal is one more user of the ACL.
            self.acls.share(self[id].acl);
            self.record_undo(Undo::Replace(id, self[id].clone()));
        }
        self.edit(id, |node| {
            node.set_data(data);
            edit(node);
        });
    }

    /// Records that a child was created or deleted.
    pub fn set_child_stat(&mut self, id: Id, child_stat: ChildStat) {
        self.record_undo(Undo::ChildStat(id, self[id].child_stat()));
        self.digest = self.digest.wrapping_sub(self[id].child_stat_digest());
        self.edit_child_fields(id, |node| node.set_child_stat(child_stat));
        self.digest = self.digest.wrapping_add(self[id].child_stat_digest());
    }

    /// Starts a transaction: changes from here on can be rolled back.
    pub fn begin(&mut self) {
        self.in_transaction = true;
    }

    /// Ends a transaction, and keeps its changes.
    pub fn commit(&mut self) {
        self.in_transaction = false;
        while let Some(undo) = self.journal.pop() {
            self.discard_undo(undo);
        }
        self.journal.shrink_to(KEPT_UNDOS);
    }

    /// Ends a transaction, and undoes its changes, last first. In that order a deleted node gets
    /// its old slot back, which the earlier entries of the journal refer to.
    pub fn roll_back(&mut self) {
        self.in_transaction = false;
        while let Some(undo) = self.journal.pop() {
            match undo {
                Undo::Remove(id) => self.remove(id),
                Undo::Insert(node) => _ = self.insert(node),
                Undo::Replace(id, node) => self.replace(id, node),
                Undo::ChildStat(id, child_stat) => self.set_child_stat(id, child_stat),
            }
        }
        self.journal.shrink_to(KEPT_UNDOS);
    }

    #[inline]
    fn record_undo(&mut self, undo: Undo) {
        if self.in_transaction {
            self.journal.push(undo);
        } else {
            self.discard_undo(undo);
        }
    }

    /// Drops a step that will never be undone. A node that it holds stops using its ACL.
    #[inline]
    fn discard_undo(&mut self, undo: Undo) {
        match undo {
            Undo::Insert(node) | Undo::Replace(_, node) => self.acls.release(node.acl),
            Undo::Remove(_) | Undo::ChildStat(..) => {}
        }
    }

    /// Lets `change` alter anything of a node except its name and parent, and updates the indexes.
    fn edit<T>(&mut self, id: Id, change: impl FnOnce(&mut Node) -> T) -> T {
        self.remove_from_indexes(id);
        let node = &mut self.nodes[id];
        let parent = node.parent;
        let bytes_before = node.data_len();
        let outcome = change(node);
        let bytes_added = node.data_len() - bytes_before;
        self.add_to_indexes(id);
        if bytes_added != 0 && id != ROOT {
            self.add_usage(parent, Usage { nodes: 0, bytes: bytes_added });
        }
        outcome
    }

    /// Adds a node to the indexes and totals.
    fn add_to_indexes(&mut self, id: Id) {
        let node = &self.nodes[id];
        self.digest = self.digest.wrapping_add(node.digest(self.acls.get(node.acl).hash));
        self.name_bytes += node.name().len();
        self.nodes_footprint += footprint::of_node(node);
        self.ephemerals.extend(node.kind().session().map(|session| (session, id)));
        self.cleanups.extend(node.cleanup().map(|at| (at, id)));
    }

    fn remove_from_indexes(&mut self, id: Id) {
        let node = &self.nodes[id];
        self.digest = self.digest.wrapping_sub(node.digest(self.acls.get(node.acl).hash));
        self.name_bytes -= node.name().len();
        self.nodes_footprint -= footprint::of_node(node);
        if let Some(session) = node.kind().session() {
            self.ephemerals.remove(&(session, id));
        }
        if let Some(at) = node.cleanup() {
            self.cleanups.remove(&(at, id));
        }
    }

    /// Changes what a node records of its children, which decides whether the server may clean it
    /// up. Unlike [`Self::edit`], it does not hash the node's data again.
    fn edit_child_fields(&mut self, id: Id, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id];
        if let Some(at) = node.cleanup() {
            self.cleanups.remove(&(at, id));
        }
        change(node);
        self.cleanups.extend(node.cleanup().map(|at| (at, id)));
    }

    /// Adds `change` to the totals of `parent` and of each of its ancestors.
    fn add_usage(&mut self, parent: Id, change: Usage) {
        let mut next = self[parent].child_table();
        while let Some(id) = next {
            let table = &mut self.child_tables[id];
            table.descendants.nodes += change.nodes;
            table.descendants.bytes += change.bytes;
            next = table.parent_table;
        }
    }
}
