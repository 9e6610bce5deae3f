//! Purged segments that wait to be written over.
//!
//! A flush into blocks that a file already has syncs no metadata and allocates no memory, and a
//! file that is not deleted stalls nobody's flush.

use std::collections::VecDeque;

use super::segment::{Segment, offset_of};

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

    /// Adds those of `spent` that are about the size that a segment will need, and gives back all
    /// that are to be deleted. Spares that went unused go one at a time, as their load may return.
    pub fn restock(&mut self, spent: Vec<Segment>, segment_bytes: u64) -> Vec<Segment> {
        let surplus = usize::from(self.0.len() > SLACK);
        let fits = |it: &Segment| (segment_bytes..2 * segment_bytes).contains(&offset_of(it.end));
        let (fitting, mut unwanted): (Vec<_>, Vec<_>) = spent.into_iter().partition(fits);
        unwanted.extend(self.0.drain(..surplus));
        self.0.extend(fitting);
        unwanted
    }

    pub fn take_all(&mut self) -> Vec<Segment> {
        self.0.drain(..).collect()
    }
}
