//! Purged segments that wait to be written over.
//!
//! A flush into blocks that a file already has syncs no metadata and allocates no memory, and a
//! file that is not deleted stalls nobody's flush.

use std::collections::VecDeque;

use super::segment::{Segment, offset_of};
use crate::dir::{Dir, Garbage, Name};

/// The log needs a few more files between some purges than between others.
const SLACK: usize = 2;

/// Oldest first. Each stays a sound part of the log on disk until it is taken, so a restart needs
/// no record of them.
#[derive(Default)]
pub(super) struct Spares(VecDeque<Segment>);

impl Spares {
    pub fn take(&mut self) -> Option<Segment> {
        self.0.pop_front()
    }

    /// Keeps `spent` if it is about the size that a segment will need.
    pub fn offer(&mut self, spent: Segment, segment_bytes: u64, dir: &Dir, garbage: &mut Garbage) {
        if (segment_bytes..2 * segment_bytes).contains(&offset_of(spent.end)) {
            self.0.push_back(spent);
        } else {
            garbage.add(dir, Name::Segment(spent.number));
        }
    }

    /// Gives up those that went unused since the last purge. While the disk has room they go one at
    /// a time, as the load that needed them may return.
    pub fn trim(&mut self, has_room: bool, dir: &Dir, garbage: &mut Garbage) {
        let surplus = if has_room { usize::from(self.0.len() > SLACK) } else { self.0.len() };
        self.0.drain(..surplus).for_each(|spare| garbage.add(dir, Name::Segment(spare.number)));
    }
}
