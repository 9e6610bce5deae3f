//! One znode: its stored form, and its compact layout in memory.

use triomphe::{Arc, UniqueArc};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::slab::{Id, Pages};
use crate::{AclEntry, ROOT, Stamp};

/// ZooKeeper's files and backups have 40 bits for a TTL.
pub(crate) const MAX_TTL_MS: i64 = (1 << 40) - 1;

/// What ends a node's life, other than a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Lasts until it is deleted.
    Persistent,
    /// Is deleted when its session ends, and cannot have children.
    Ephemeral {
        /// The session's id: ZooKeeper's `ephemeralOwner`.
        session: i64,
    },
    /// Is deleted by the server some time after its last child is.
    Container,
    /// Is deleted by the server once it has no children and has gone unmodified for a time.
    Ttl {
        /// That time, in milliseconds since `mtime`; less than 2^40.
        millis: i64,
    },
}

impl Kind {
    /// The tag and the value by which snapshots and digests know this kind.
    pub(crate) fn to_numbers(self) -> (u8, i64) {
        match self {
            Self::Persistent => (0, 0),
            Self::Ephemeral { session } => (1, session),
            Self::Container => (2, 0),
            Self::Ttl { millis } => (3, millis),
        }
    }

    pub(crate) fn from_numbers(tag: u8, value: i64) -> Option<Self> {
        let kinds = [
            Self::Persistent,
            Self::Ephemeral { session: value },
            Self::Container,
            Self::Ttl { millis: value },
        ];
        kinds.get(usize::from(tag)).copied().filter(|kind| !kind.has_impossible_ttl())
    }

    pub(crate) fn has_impossible_ttl(self) -> bool {
        matches!(self, Self::Ttl { millis } if !(0..=MAX_TTL_MS).contains(&millis))
    }

    pub(crate) fn session(self) -> Option<i64> {
        match self {
            Self::Ephemeral { session } => Some(session),
            _ => None,
        }
    }
}

/// The part of a `Stat` that cannot be worked out from the rest of the tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoredStat {
    /// The transaction that created the node.
    pub czxid: i64,
    /// The transaction that last set its data.
    pub mzxid: i64,
    /// When it was created, in milliseconds since 1970.
    pub ctime: i64,
    /// When its data was last set, in milliseconds since 1970.
    pub mtime: i64,
    /// How many times its data has been set.
    pub version: i32,
    /// How many children it has ever had, which is the next sequence number. ZooKeeper's files
    /// store this as `cversion`.
    pub children_created: i32,
    /// How many times its ACL has been set.
    pub aversion: i32,
    /// The transaction that last created or deleted a child, or else `czxid`.
    pub pzxid: i64,
}

impl StoredStat {
    pub(crate) fn created(Stamp { zxid, time_ms }: Stamp) -> Self {
        let (czxid, mzxid, pzxid) = (zxid, zxid, zxid);
        Self { czxid, mzxid, pzxid, ctime: time_ms, mtime: time_ms, ..Self::default() }
    }
}

/// All that is stored of a znode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Znode<'a> {
    /// Its absolute path.
    pub path: &'a str,
    /// Its data. `None` is null, which clients can tell from empty.
    pub data: Option<&'a [u8]>,
    /// Its access control list, shared with the nodes that have the same one.
    pub acl: &'a std::sync::Arc<[AclEntry]>,
    /// Whether it is persistent, ephemeral, a container or a TTL node.
    pub kind: Kind,
    /// Its zxids, times and versions.
    pub stat: StoredStat,
}

/// The part of a node's stat that changes when a child is created or deleted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct ChildStat {
    /// How many children it has ever had, which is the next sequence number.
    pub created: i32,
    pub pzxid: i64,
}

/// Why and from when the server may delete a childless node, as ZooKeeper's `ContainerManager` does.
///
/// All containers sort before all TTL nodes, and each kind sorts oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cleanup {
    /// A container whose last child was deleted at this zxid.
    EmptyContainer { since_zxid: i64 },
    /// A TTL node, and the first moment at which its time has run out.
    Ttl { expires_at_ms: i64 },
}

/// The fields that most nodes do not need, kept apart to save memory. A persistent node has none
/// until it has had a child or a new ACL.
#[derive(Clone)]
struct Extra {
    kind: Kind,
    child_stat: ChildStat,
    aversion: i32,
    child_table: Option<Id>,
}

/// Most of a tree's memory is these and their payloads. A clone shares the payload.
#[derive(Clone)]
pub(crate) struct Node {
    pub czxid: i64,
    pub mzxid: i64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    /// The root is its own parent.
    pub parent: Id,
    pub acl: Id,
    /// Twice the name's length, plus one unless the data is null.
    layout: u32,
    /// The name, then the data.
    payload: Arc<[u8]>,
    extra: Option<Arc<Extra>>,
}

const _: () = assert!(size_of::<Option<Node>>() <= 72);

impl Node {
    pub fn new(
        parent: Id,
        name: &str,
        data: Option<&[u8]>,
        acl: Id,
        kind: Kind,
        stat: StoredStat,
    ) -> Self {
        let StoredStat { czxid, mzxid, ctime, mtime, version, aversion, .. } = stat;
        let child_stat = ChildStat { created: stat.children_created, pzxid: stat.pzxid };
        let is_plain = kind == Kind::Persistent
            && child_stat == ChildStat { created: 0, pzxid: czxid }
            && aversion == 0;
        let extra =
            (!is_plain).then(|| Arc::new(Extra { kind, child_stat, aversion, child_table: None }));
        let (layout, payload) = pack(name.as_bytes(), data);
        Self { czxid, mzxid, ctime, mtime, version, parent, acl, layout, payload, extra }
    }

    /// Data of the same length is written over, unless a snapshot or a journal shares it.
    pub fn set_data(&mut self, data: Option<&[u8]>) {
        if let Some(new) = data
            && self.data().is_some_and(|old| old.len() == new.len())
            && let Some(payload) = Arc::get_mut(&mut self.payload)
        {
            payload[self.layout as usize / 2..].copy_from_slice(new);
        } else {
            (self.layout, self.payload) = pack(self.name(), data);
        }
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.payload[..self.layout as usize / 2]
    }

    #[inline]
    pub fn data(&self) -> Option<&[u8]> {
        (self.layout % 2 == 1).then(|| &self.payload[self.layout as usize / 2..])
    }

    #[inline]
    pub fn data_len(&self) -> i64 {
        self.payload.len() as i64 - i64::from(self.layout / 2)
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.extra.as_ref().map_or(Kind::Persistent, |extra| extra.kind)
    }

    #[inline]
    pub fn child_stat(&self) -> ChildStat {
        self.extra.as_ref().map_or(ChildStat { created: 0, pzxid: self.czxid }, |e| e.child_stat)
    }

    #[inline]
    pub fn aversion(&self) -> i32 {
        self.extra.as_ref().map_or(0, |extra| extra.aversion)
    }

    /// The table of its children. `None` exactly when it has none.
    #[inline]
    pub fn child_table(&self) -> Option<Id> {
        self.extra.as_ref()?.child_table
    }

    pub fn set_child_stat(&mut self, child_stat: ChildStat) {
        self.extra_mut().child_stat = child_stat;
    }

    pub fn set_aversion(&mut self, aversion: i32) {
        self.extra_mut().aversion = aversion;
    }

    pub fn set_child_table(&mut self, child_table: Option<Id>) {
        if child_table != self.child_table() {
            self.extra_mut().child_table = child_table;
        }
    }

    fn extra_mut(&mut self) -> &mut Extra {
        let child_stat = self.child_stat();
        let plain = Extra { kind: Kind::Persistent, child_stat, aversion: 0, child_table: None };
        Arc::make_mut(self.extra.get_or_insert_with(|| Arc::new(plain)))
    }

    #[inline]
    pub fn stored_stat(&self) -> StoredStat {
        let Self { czxid, mzxid, ctime, mtime, version, .. } = *self;
        let aversion = self.aversion();
        let ChildStat { created: children_created, pzxid } = self.child_stat();
        StoredStat { czxid, mzxid, ctime, mtime, version, children_created, aversion, pzxid }
    }

    /// Why and from when the server may delete it, if it may.
    #[inline]
    pub fn cleanup(&self) -> Option<Cleanup> {
        if self.child_table().is_some() {
            return None;
        }
        match self.kind() {
            Kind::Container => {
                // A new container is empty too, and must survive until its first child is made.
                let ChildStat { created, pzxid } = self.child_stat();
                (created != 0).then_some(Cleanup::EmptyContainer { since_zxid: pzxid })
            }
            Kind::Ttl { millis } => {
                let expires_at_ms = self.mtime.saturating_add(millis).saturating_add(1);
                Some(Cleanup::Ttl { expires_at_ms })
            }
            Kind::Persistent | Kind::Ephemeral { .. } => None,
        }
    }

    /// Its share of the tree's digest. Working it out again costs less than the memory to keep it.
    pub fn digest(&self, acl_hash: u64) -> u64 {
        let (tag, value) = self.kind().to_numbers();
        let versions = i64::from(self.version) << 32 | i64::from(self.aversion() as u32);
        let layout = i64::from(self.layout) << 8 | i64::from(tag);
        let fields = [self.czxid, self.mzxid, self.ctime, self.mtime, versions, layout, value];
        let content = xxh3_64_with_seed(&self.payload, hash_numbers(fields, acl_hash));
        content.wrapping_add(self.child_stat_digest())
    }

    /// The term of [`Node::digest`] that covers [`ChildStat`]. It is separate so that creating a
    /// child does not hash the parent's data again.
    pub fn child_stat_digest(&self) -> u64 {
        let ChildStat { created, pzxid } = self.child_stat();
        hash_numbers([created.into(), pzxid], self.czxid as u64)
    }
}

/// The same on every platform, as members compare the results.
pub(crate) fn hash_numbers<const N: usize>(numbers: [i64; N], seed: u64) -> u64 {
    let mut bytes = [[0; 8]; N];
    bytes.iter_mut().zip(numbers).for_each(|(bytes, number)| *bytes = number.to_le_bytes());
    xxh3_64_with_seed(bytes.as_flattened(), seed)
}

/// Joins a name and data into a node's `layout` and `payload`.
fn pack(name: &[u8], data: Option<&[u8]>) -> (u32, Arc<[u8]>) {
    let bytes = data.unwrap_or_default();
    let mut payload: UniqueArc<[u8]> = std::iter::repeat_n(0, name.len() + bytes.len()).collect();
    let (head, tail) = payload.split_at_mut(name.len());
    head.copy_from_slice(name);
    tail.copy_from_slice(bytes);
    (name.len() as u32 * 2 + u32::from(data.is_some()), payload.shareable())
}

impl Pages<Node> {
    /// A node and its ancestors, nearest first and without the root.
    pub fn self_and_ancestors(&self, id: Id) -> impl Iterator<Item = &Node> {
        let mut next = id;
        std::iter::from_fn(move || {
            let node = (next != ROOT).then(|| &self[next])?;
            next = node.parent;
            Some(node)
        })
    }

    pub fn path(&self, id: Id) -> String {
        let mut end = self.self_and_ancestors(id).map(|node| node.name().len() + 1).sum();
        let mut path = vec![b'/'; usize::max(end, 1)];
        for name in self.self_and_ancestors(id).map(Node::name) {
            path[end - name.len()..end].copy_from_slice(name);
            end -= name.len() + 1;
        }
        String::from_utf8(path).expect("every name came from a string")
    }
}
