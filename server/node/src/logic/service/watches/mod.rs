//! Who watches what. Watches belong to a connection, and to this member alone.

mod kinds;
mod paths;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use consort_wire::EventType;
use foldhash::HashMap;

pub(super) use self::kinds::Kinds;
use self::paths::{PathId, Paths};

/// Roughly what a watch takes beside its path.
const OVERHEAD_BYTES: usize = 160;

/// Every watch of this member's clients. It corresponds to ZooKeeper's `WatchManager`.
///
/// The maps are B-trees, which grow a node at a time. A hash table would make some write wait while
/// a million watches were rehashed.
#[derive(Default)]
pub struct Watches {
    paths: Paths,
    /// Each path's watchers, by [`Connection::id`](super::Connection::id).
    by_path: BTreeMap<(PathId, u64), Kinds>,
    /// The recursive ones again, since a change looks at every ancestor for those alone.
    recursive: BTreeSet<(PathId, u64)>,
    by_connection: BTreeSet<(u64, PathId)>,
    /// The memory that each connection's watches take. A connection without any has no entry.
    bytes: HashMap<u64, usize>,
    count: usize,
}

/// The keys of every connection's watches on `path`.
fn keys_of(path: PathId) -> RangeInclusive<(PathId, u64)> {
    (path, 0)..=(path, u64::MAX)
}

impl Watches {
    /// How many watches there are. Each kind that a connection has on a path counts as one.
    pub fn count(&self) -> usize {
        self.count
    }

    /// How many connections watch something.
    pub fn watchers(&self) -> usize {
        self.bytes.len()
    }

    /// Each watched path, with the ids of the connections that watch it.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, impl Iterator<Item = u64>)> {
        let watchers = |id| self.by_path.range(keys_of(id)).map(|(&(_, watcher), _)| watcher);
        self.paths.iter().map(move |(id, path)| (path, watchers(id)))
    }

    /// Roughly the memory that a connection's watches take.
    pub(super) fn bytes_of(&self, connection: u64) -> usize {
        self.bytes.get(&connection).copied().unwrap_or(0)
    }

    /// Frees the memory of paths that are no longer watched.
    pub(super) fn trim(&mut self) {
        self.paths.trim();
    }

    /// Sets a watch, and returns the connection's new [`Self::bytes_of`].
    pub(super) fn add(&mut self, connection: u64, path: &str, kind: Kinds) -> usize {
        let path = if path.is_empty() { "/" } else { path };
        let id = self.paths.find_or_add(path);
        let kinds = self.by_path.entry((id, connection)).or_default();
        if !kinds.intersects(kind) {
            self.count += 1;
        }
        *kinds = kinds.union(kind);
        if kind == Kinds::RECURSIVE {
            self.recursive.insert((id, connection));
        }
        let bytes = self.bytes.entry(connection).or_default();
        if self.by_connection.insert((connection, id)) {
            *bytes += path.len() + OVERHEAD_BYTES;
        }
        *bytes
    }

    pub(super) fn has(&self, connection: u64, path: &str, kinds: Kinds) -> bool {
        let held = self.paths.find(path).and_then(|id| self.by_path.get(&(id, connection)));
        held.is_some_and(|held| held.intersects(kinds))
    }

    /// False if there was no such watch.
    pub(super) fn remove(&mut self, connection: u64, path: &str, kinds: Kinds) -> bool {
        self.paths.find(path).is_some_and(|id| self.remove_by_id(connection, id, kinds))
    }

    fn remove_by_id(&mut self, connection: u64, id: PathId, kinds: Kinds) -> bool {
        let Entry::Occupied(mut held) = self.by_path.entry((id, connection)) else { return false };
        let removed = held.get().intersection(kinds);
        *held.get_mut() = held.get().without(kinds);
        self.count -= removed.len();
        if removed.intersects(Kinds::RECURSIVE) {
            self.recursive.remove(&(id, connection));
        }
        if held.get().is_empty() {
            held.remove();
            self.release(connection, id);
        }
        !removed.is_empty()
    }

    /// The connection's last watch on the path has gone.
    fn release(&mut self, connection: u64, id: PathId) {
        let was_listed = self.by_connection.remove(&(connection, id));
        assert!(was_listed, "a watch was listed by its path and not by its connection");
        let bytes = self.bytes.get_mut(&connection).expect("every watch is counted");
        *bytes -= self.paths.text(id).len() + OVERHEAD_BYTES;
        if *bytes == 0 {
            self.bytes.remove(&connection);
        }
        if self.by_path.range(keys_of(id)).next().is_none() {
            self.paths.remove(id);
        }
    }

    /// Removes the connection's watches on up to `max_paths` paths. True if none are left.
    pub(super) fn remove_connection(&mut self, connection: u64, max_paths: usize) -> bool {
        let held = self.by_connection.range((connection, 0)..=(connection, PathId::MAX));
        for id in Vec::from_iter(held.take(max_paths).map(|&(_, id)| id)) {
            self.remove_by_id(connection, id, Kinds::ALL);
        }
        !self.bytes.contains_key(&connection)
    }

    /// Removes the one-shot watches that an event fires, and lists each connection to notify, once.
    pub(super) fn fire(&mut self, event: EventType, path: &str, to_notify: &mut Vec<u64>) {
        let fired = Kinds::fired_by(event);
        to_notify.clear();
        if let Some(id) = self.paths.find(path) {
            let watchers = self.by_path.range(keys_of(id));
            let triggered = watchers.filter(|(_, held)| held.intersects(fired));
            to_notify.extend(triggered.map(|(&(_, connection), _)| connection));
            for &connection in to_notify.iter() {
                self.remove_by_id(connection, id, fired.intersection(Kinds::ONE_SHOT));
            }
        }
        if !self.recursive.is_empty() && fired.intersects(Kinds::RECURSIVE) {
            let ancestors = path.match_indices('/').map(|(at, _)| &path[..at.max(1)]);
            let watched = ancestors.filter_map(|ancestor| self.paths.find(ancestor));
            let watchers = watched.flat_map(|id| self.recursive.range(keys_of(id)));
            to_notify.extend(watchers.map(|&(_, connection)| connection));
            to_notify.sort_unstable();
            to_notify.dedup();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fire(watches: &mut Watches, event: EventType, path: &str) -> Vec<u64> {
        let mut to_notify = Vec::new();
        watches.fire(event, path, &mut to_notify);
        to_notify
    }

    #[test]
    fn a_connection_hears_once_and_loses_only_its_one_shot_watches() {
        let mut watches = Watches::default();
        for kind in [Kinds::DATA, Kinds::CHILDREN, Kinds::PERSISTENT] {
            watches.add(1, "/a/b", kind);
        }
        watches.add(1, "/", Kinds::RECURSIVE);
        watches.add(2, "/a/b", Kinds::DATA);
        watches.add(3, "/a", Kinds::RECURSIVE);
        assert_eq!(fire(&mut watches, EventType::DataChanged, "/a/b"), [1, 2, 3]);
        assert_eq!(fire(&mut watches, EventType::DataChanged, "/a/b"), [1, 3]);
        assert_eq!(fire(&mut watches, EventType::ChildrenChanged, "/a/b"), [1]);
        assert_eq!(fire(&mut watches, EventType::Created, "/ab"), [1]);
        assert_eq!(watches.count(), 3);
    }

    #[test]
    fn nothing_is_left_of_a_connection_that_has_gone() {
        let mut watches = Watches::default();
        watches.add(1, "/a", Kinds::RECURSIVE);
        watches.add(1, "/a", Kinds::DATA);
        watches.add(1, "/b", Kinds::DATA);
        watches.add(2, "/b", Kinds::DATA);
        assert!(!watches.remove_connection(1, 1));
        assert!(watches.remove_connection(1, 1));
        let left = Vec::from_iter(watches.iter().map(|(path, ids)| (path, Vec::from_iter(ids))));
        assert_eq!(left, [("/b", vec![2])]);
        assert_eq!((watches.count(), watches.watchers(), watches.recursive.len()), (1, 1, 0));
    }
}
