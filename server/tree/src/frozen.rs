//! An image of a tree that later writes do not disturb.

use crate::acl::SharedAcl;
use crate::node::Node;
use crate::session::Sessions;
use crate::slab::{Id, Pages};
use crate::{Counts, ROOT, Tree, Znode};

/// A tree at one moment. It shares the tree's memory: a write copies the page of nodes that it
/// touches, once, and never the data of its neighbours.
#[derive(Clone)]
pub struct Frozen {
    pub(crate) nodes: Pages<Node>,
    pub(crate) acls: Pages<SharedAcl>,
    pub(crate) sessions: Sessions,
    counts: Counts,
    digest: u64,
}

impl Tree {
    /// The tree as it is at this moment, for a snapshot or a backup. It copies one pointer per page
    /// of nodes, and no node.
    pub fn freeze(&self) -> Frozen {
        Frozen {
            nodes: self.nodes.pages().clone(),
            acls: self.nodes.acls.pages().clone(),
            sessions: self.sessions.clone(),
            counts: self.counts(),
            digest: self.digest(),
        }
    }
}

impl Frozen {
    /// What [`Tree::counts`] gave at that moment.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// What [`Tree::digest`] gave at that moment.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Every znode, each after its parent. System and ephemeral nodes are among them.
    pub fn znodes(self) -> Walk {
        let order = ParentsFirst::new(&self.nodes);
        Walk { image: self, order, path: String::new(), parent: ROOT, parent_len: 0 }
    }
}

/// A cursor over a [`Frozen`] tree's znodes.
pub struct Walk {
    image: Frozen,
    order: ParentsFirst,
    path: String,
    /// The node whose path is the first `parent_len` bytes of `path`. Siblings tend to be adjacent.
    parent: Id,
    parent_len: usize,
}

impl Walk {
    /// The next znode, or `None` after the last. This is no `Iterator`, because the znode borrows
    /// its path from the cursor.
    pub fn next_znode(&mut self) -> Option<Znode<'_>> {
        let Frozen { nodes, acls, .. } = &self.image;
        let node = &nodes[self.order.next(nodes)?];
        if node.parent != self.parent {
            self.path = nodes.path(node.parent);
            self.parent = node.parent;
            self.parent_len = self.path.trim_end_matches('/').len();
        }
        self.path.truncate(self.parent_len);
        self.path.extend(["/", &String::from_utf8_lossy(node.name())]);
        Some(Znode {
            path: &self.path,
            data: node.data(),
            acl: &acls[node.acl].list.entries,
            kind: node.kind(),
            stat: node.stored_stat(),
        })
    }
}

/// Visits slots in order, which is kind to the cache, but takes a node's ancestors early if a
/// reused slot has put it ahead of them.
pub(crate) struct ParentsFirst {
    /// Every slot before this one has been visited.
    pub cursor: usize,
    ancestors: Vec<Id>,
    /// For each slot, the id that it would have if nodes were numbered in the order visited.
    pub renumbered: Vec<Option<Id>>,
    visited: u32,
}

impl ParentsFirst {
    pub fn new(nodes: &Pages<Node>) -> Self {
        let renumbered = vec![None; nodes.capacity()];
        Self { cursor: 0, ancestors: Vec::new(), renumbered, visited: 0 }
    }

    pub fn next(&mut self, nodes: &Pages<Node>) -> Option<Id> {
        while self.ancestors.is_empty() {
            self.renumbered.get(self.cursor)?;
            let mut id = Id::at(self.cursor as u32);
            while self.renumbered[id.index()].is_none()
                && let Some(node) = nodes.get(id)
            {
                self.ancestors.push(id);
                if id == ROOT {
                    break;
                }
                id = node.parent;
            }
            self.cursor += usize::from(self.ancestors.is_empty());
        }
        let id = self.ancestors.pop()?;
        self.renumbered[id.index()] = Some(Id::at(self.visited));
        self.visited += 1;
        Some(id)
    }
}
