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
    Persistent,
    Ephemeral { session: i64 },
    Container,
    Ttl { millis: i64 },
}

impl Kind {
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
    pub czxid: i64,
    pub mzxid: i64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    /// The next sequence number.
    pub children_created: i32,
    pub aversion: i32,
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
    pub path: &'a str,
    pub data: Option<&'a [u8]>,
    pub acl: &'a std::sync::Arc<[AclEntry]>,
    pub kind: Kind,
    pub stat: StoredStat,
}

/// What a node remembers of its children's comings and goings.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Offspring {
    pub created: i32,
    pub pzxid: i64,
}

/// Orders the childless nodes that the server deletes by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Due {
    /// A container, whose last child went at this zxid.
    Emptied { zxid: i64 },
    /// A TTL node, and the first moment at which its time has run out.
    Expires { at_ms: i64 },
}

/// What a persistent node does without until it has had a child or a new ACL.
#[derive(Clone)]
struct Extra {
    kind: Kind,
    offspring: Offspring,
    aversion: i32,
    directory: Option<Id>,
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
    shape: u32,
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
        let offspring = Offspring { created: stat.children_created, pzxid: stat.pzxid };
        let is_plain = kind == Kind::Persistent
            && offspring == Offspring { created: 0, pzxid: czxid }
            && aversion == 0;
        let extra =
            (!is_plain).then(|| Arc::new(Extra { kind, offspring, aversion, directory: None }));
        let (shape, payload) = pack(name.as_bytes(), data);
        Self { czxid, mzxid, ctime, mtime, version, parent, acl, shape, payload, extra }
    }

    /// Data of the same length is written over, unless a snapshot or a journal shares it.
    pub fn set_data(&mut self, data: Option<&[u8]>) {
        if let Some(new) = data
            && self.data().is_some_and(|old| old.len() == new.len())
            && let Some(payload) = Arc::get_mut(&mut self.payload)
        {
            payload[self.shape as usize / 2..].copy_from_slice(new);
        } else {
            (self.shape, self.payload) = pack(self.name(), data);
        }
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.payload[..self.shape as usize / 2]
    }

    #[inline]
    pub fn data(&self) -> Option<&[u8]> {
        (self.shape % 2 == 1).then(|| &self.payload[self.shape as usize / 2..])
    }

    #[inline]
    pub fn data_len(&self) -> i64 {
        self.payload.len() as i64 - i64::from(self.shape / 2)
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.extra.as_ref().map_or(Kind::Persistent, |extra| extra.kind)
    }

    #[inline]
    pub fn offspring(&self) -> Offspring {
        self.extra.as_ref().map_or(Offspring { created: 0, pzxid: self.czxid }, |e| e.offspring)
    }

    #[inline]
    pub fn aversion(&self) -> i32 {
        self.extra.as_ref().map_or(0, |extra| extra.aversion)
    }

    /// Present while it has children.
    #[inline]
    pub fn directory(&self) -> Option<Id> {
        self.extra.as_ref()?.directory
    }

    pub fn set_offspring(&mut self, offspring: Offspring) {
        self.extra_mut().offspring = offspring;
    }

    pub fn set_aversion(&mut self, aversion: i32) {
        self.extra_mut().aversion = aversion;
    }

    pub fn set_directory(&mut self, directory: Option<Id>) {
        if directory != self.directory() {
            self.extra_mut().directory = directory;
        }
    }

    fn extra_mut(&mut self) -> &mut Extra {
        let offspring = self.offspring();
        let plain = Extra { kind: Kind::Persistent, offspring, aversion: 0, directory: None };
        Arc::make_mut(self.extra.get_or_insert_with(|| Arc::new(plain)))
    }

    #[inline]
    pub fn stored_stat(&self) -> StoredStat {
        let Self { czxid, mzxid, ctime, mtime, version, .. } = *self;
        let aversion = self.aversion();
        let Offspring { created: children_created, pzxid } = self.offspring();
        StoredStat { czxid, mzxid, ctime, mtime, version, children_created, aversion, pzxid }
    }

    /// Why and from when the server may delete it, if it may.
    #[inline]
    pub fn due(&self) -> Option<Due> {
        let Offspring { created, pzxid } = self.offspring();
        match self.kind() {
            _ if self.directory().is_some() => None,
            Kind::Container if created != 0 => Some(Due::Emptied { zxid: pzxid }),
            Kind::Ttl { millis } => {
                Some(Due::Expires { at_ms: self.mtime.saturating_add(millis).saturating_add(1) })
            }
            _ => None,
        }
    }

    /// Its share of the tree's digest. Working it out again costs less than the memory to keep it.
    pub fn digest(&self, acl_hash: u64) -> u64 {
        let (tag, value) = self.kind().to_numbers();
        let versions = i64::from(self.version) << 32 | i64::from(self.aversion() as u32);
        let shape = i64::from(self.shape) << 8 | i64::from(tag);
        let fields = [self.czxid, self.mzxid, self.ctime, self.mtime, versions, shape, value];
        let content = xxh3_64_with_seed(&self.payload, hash_numbers(fields, acl_hash));
        content.wrapping_add(self.offspring_digest())
    }

    /// The term of [`Node::digest`] that children change, apart so that they need not hash the data.
    pub fn offspring_digest(&self) -> u64 {
        let Offspring { created, pzxid } = self.offspring();
        hash_numbers([created.into(), pzxid], self.czxid as u64)
    }
}

/// The same on every platform, as members compare the results.
pub(crate) fn hash_numbers<const N: usize>(numbers: [i64; N], seed: u64) -> u64 {
    let mut bytes = [[0; 8]; N];
    bytes.iter_mut().zip(numbers).for_each(|(bytes, number)| *bytes = number.to_le_bytes());
    xxh3_64_with_seed(bytes.as_flattened(), seed)
}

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
    pub fn lineage(&self, id: Id) -> impl Iterator<Item = &Node> {
        let mut next = id;
        std::iter::from_fn(move || {
            let node = (next != ROOT).then(|| &self[next])?;
            next = node.parent;
            Some(node)
        })
    }

    pub fn path(&self, id: Id) -> String {
        let mut end = self.lineage(id).map(|node| node.name().len() + 1).sum();
        let mut path = vec![b'/'; usize::max(end, 1)];
        for name in self.lineage(id).map(Node::name) {
            path[end - name.len()..end].copy_from_slice(name);
            end -= name.len() + 1;
        }
        String::from_utf8(path).expect("every name came from a string")
    }
}
