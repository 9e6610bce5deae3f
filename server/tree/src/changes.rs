//! The watch events that writes cause. The tree records them, and its caller keeps the watches.

use std::ops::Range;
use std::sync::Arc;

use consort_wire::EventType;

use crate::Readers;
use crate::acl::AclList;

/// One event, for any watch that matches it.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// What happened to the node.
    pub event: EventType,
    /// The node that it happened to. For `ChildrenChanged`, that is the parent.
    pub path: &'a str,
    /// Who may be told: those with READ on the node at that moment.
    pub readers: &'a Readers,
}

/// Events in firing order. The tree only appends, so [`clear`](Self::clear) it after each use.
///
/// Each path is held as what it adds to the one before. One short request, such as the close of a
/// session, can delete many nodes under a long path, and that path is then held once.
#[derive(Debug, Default)]
pub struct Changes {
    events: Vec<Event>,
    suffixes: String,
    /// The last event's path, or nothing if it is no longer known.
    last_path: String,
    ignoring: bool,
}

#[derive(Debug)]
struct Event {
    event: EventType,
    /// How much of the previous event's path this one's starts with.
    shared_bytes: usize,
    /// Where the rest of its path is, in [`Changes::suffixes`].
    suffix: Range<usize>,
    readers: Readers,
}

/// The room that is kept for the next use. What an unusually large write needed is given back.
const KEPT_EVENTS: usize = 1024;
const KEPT_BYTES: usize = 64 << 10;

impl Changes {
    /// Turns the recording of events on or off. It starts on, and a member with no watches saves
    /// the work by turning it off.
    pub fn set_collecting(&mut self, collecting: bool) {
        self.ignoring = !collecting;
    }

    fn is_collecting(&self) -> bool {
        !self.ignoring
    }

    /// Whether no event waits.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// How many events wait.
    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Shows each event to `visit`. Paths are spelled out in `scratch`, one at a time.
    pub fn for_each(&self, scratch: &mut String, mut visit: impl FnMut(Change)) {
        for Event { event, shared_bytes, suffix, readers } in &self.events {
            scratch.truncate(*shared_bytes);
            scratch.push_str(&self.suffixes[suffix.clone()]);
            visit(Change { event: *event, path: scratch, readers });
        }
    }

    /// Forgets all events, and keeps some of their memory for the next write.
    #[inline]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.truncate(0);
        }
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.events.truncate(len);
        self.events.shrink_to(KEPT_EVENTS.max(2 * len));
        self.suffixes.truncate(self.events.last().map_or(0, |last| last.suffix.end));
        self.suffixes.shrink_to(KEPT_BYTES.max(2 * self.suffixes.len()));
        self.last_path.clear();
    }

    #[inline]
    pub(crate) fn push(&mut self, event: EventType, path: &str, acl: &Arc<AclList>) {
        if self.is_collecting() {
            self.collect(event, if path.is_empty() { "/" } else { path }, Readers::of(acl));
        }
    }

    fn collect(&mut self, event: EventType, path: &str, readers: Readers) {
        let shared_bytes = shared_prefix(&self.last_path, path);
        let (start, suffix) = (self.suffixes.len(), &path[shared_bytes..]);
        self.suffixes.push_str(suffix);
        self.last_path.truncate(shared_bytes);
        self.last_path.push_str(suffix);
        let suffix = start..self.suffixes.len();
        self.events.push(Event { event, shared_bytes, suffix, readers });
    }
}

/// The length of a prefix that both have. It compares whole blocks, so it may fall short by one.
fn shared_prefix(left: &str, right: &str) -> usize {
    const BLOCK: usize = 32;
    let blocks = |text| str::as_bytes(text).as_chunks::<BLOCK>().0;
    let same = blocks(left).iter().zip(blocks(right)).take_while(|(left, right)| left == right);
    right.floor_char_boundary(same.count() * BLOCK)
}
