//! The children of one node.

use std::sync::OnceLock;

use consort_wire::Put;
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::node::Node;
use crate::slab::{Id, Slab};

/// Listings up to this long are sorted. No order is promised, but ZooKeeper's often happens to be
/// alphabetical for a few similar names, and programs come to lean on that.
const SORTED_UP_TO: usize = 64;

/// The size of part of the tree, or a change in it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Usage {
    pub nodes: i64,
    pub bytes: i64,
}

/// Holds its own hash, so that a table grows without visiting the nodes.
#[derive(Clone, Copy)]
struct Child {
    hash: u32,
    id: Id,
}

/// Finds one node's children by name. A node has one only while it has children.
#[derive(Clone)]
pub(crate) struct ChildTable {
    children: HashTable<Child>,
    /// Each table hashes differently. Otherwise a client that copied one node's children to
    /// another, in the order listed, would fill neighbouring buckets and make every insert slow.
    seed: u64,
    /// The names as getChildren sends them, from the first read until the next change.
    listing: OnceLock<Box<[u8]>>,
    /// The table in which this table's own node is a child. `None` for the root's.
    pub parent_table: Option<Id>,
    /// The totals of everything below the node, which quotas and getAllChildrenNumber use.
    pub descendants: Usage,
}

/// Repeats a hash in both halves, because the table uses both the highest and the lowest bits.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl ChildTable {
    pub fn new(seed: u64, parent_table: Option<Id>) -> Self {
        Self {
            children: HashTable::new(),
            seed,
            listing: OnceLock::new(),
            parent_table,
            descendants: Usage::default(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.children.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.children.iter().map(|child| child.id)
    }

    #[inline]
    fn hash(&self, name: &[u8]) -> u32 {
        xxh3_64_with_seed(name, self.seed) as u32
    }

    #[inline]
    pub fn find(&self, name: &[u8], nodes: &Slab<Node>) -> Option<Id> {
        let hash = self.hash(name);
        let named = |child: &Child| child.hash == hash && nodes[child.id].name() == name;
        self.children.find(widen(hash), named).map(|child| child.id)
    }

    pub fn insert(&mut self, name: &[u8], id: Id) {
        let hash = self.hash(name);
        self.children.insert_unique(widen(hash), Child { hash, id }, |child| widen(child.hash));
        self.listing.take();
    }

    pub fn remove(&mut self, name: &[u8], id: Id) {
        if let Ok(entry) = self.children.find_entry(widen(self.hash(name)), |child| child.id == id)
        {
            entry.remove();
        }
        // A queue that was once long must not keep its memory for ever.
        let is_mostly_empty = self.children.capacity() > 8 * self.len().max(4);
        if is_mostly_empty {
            self.children.shrink_to(2 * self.len(), |child| widen(child.hash));
        }
        self.listing.take();
    }

    pub fn listing(&self, nodes: &Slab<Node>) -> &[u8] {
        self.listing.get_or_init(|| {
            let mut names: Vec<_> = self.ids().map(|id| nodes[id].name()).collect();
            if names.len() <= SORTED_UP_TO {
                names.sort_unstable();
            }
            let length = 4 + names.iter().map(|name| 4 + name.len()).sum::<usize>();
            let mut listing = Vec::with_capacity(length);
            listing.put_int(names.len() as i32);
            for name in names {
                listing.put_buffer(Some(name));
            }
            listing.into()
        })
    }
}
