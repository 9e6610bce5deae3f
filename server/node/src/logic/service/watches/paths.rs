//! The watched paths, each held once and known by a number.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;

pub(super) type PathId = usize;

/// A table with room for about this many paths is not worth shrinking.
const SMALL_TABLE: usize = 1024;

#[derive(Default)]
pub(super) struct Paths {
    texts: Slab<Box<str>>,
    /// Holds each hash, so that it grows without visiting the texts while writes wait.
    index: HashTable<(u64, PathId)>,
    hasher: RandomState,
}

impl Paths {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (PathId, &str)> {
        self.texts.iter().map(|(id, text)| (id, &**text))
    }

    pub fn text(&self, id: PathId) -> &str {
        &self.texts[id]
    }

    pub fn find(&self, path: &str) -> Option<PathId> {
        let found = self.index.find(self.hasher.hash_one(path), |&(_, id)| self.text(id) == path);
        found.map(|&(_, id)| id)
    }

    pub fn find_or_add(&mut self, path: &str) -> PathId {
        self.find(path).unwrap_or_else(|| {
            let (hash, id) = (self.hasher.hash_one(path), self.texts.insert(path.into()));
            self.index.insert_unique(hash, (hash, id), |&(hash, _)| hash);
            id
        })
    }

    pub fn remove(&mut self, id: PathId) {
        let hash = self.hasher.hash_one(&*self.texts.remove(id));
        let entry = self.index.find_entry(hash, |&(_, other)| other == id);
        entry.expect("every path is in the index").remove();
    }

    /// Shrinks tables that are mostly empty.
    pub fn trim(&mut self) {
        let oversized = 8 * self.texts.len().max(SMALL_TABLE);
        if self.index.capacity() > oversized {
            self.index.shrink_to(2 * self.texts.len(), |&(hash, _)| hash);
        }
        if self.texts.capacity() > oversized {
            self.texts.shrink_to_fit();
        }
    }
}
