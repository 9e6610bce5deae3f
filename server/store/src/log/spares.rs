//! Purged segments that wait to be written over.
//!
//! A flush into blocks that a file already has syncs no metadata and allocates no memory, and a
//! file that is not deleted stalls nobody's flush.

use std::collections::VecDeque;

use super::segment::{Segment, offset_of};

/// This many spares may go unused from one purge to the next, as the rate of writes varies.
const UNUSED_SPARES_KEPT: usize = 2;

/// Oldest first. Each stays a sound part of the log on disk until it is taken, so a restart needs
/// no record of them.
#[derive(Default)]
pub(super) struct SpareSegments(VecDeque<Segment>);

impl SpareSegments {
    pub fn take(&mut self) -> Option<Segment> {
        self.0.pop_front()
    }

    /// Keeps those of the `purged` segments that are about the size that a new one will need, and
    /// returns the segments whose files are to be deleted.
    pub fn restock(&mut self, purged: Vec<Segment>, segment_bytes: u64) -> Vec<Segment> {
        let has_usual_size =
            |it: &Segment| (segment_bytes..2 * segment_bytes).contains(&offset_of(it.end));
        let (reusable, mut unwanted): (Vec<_>, Vec<_>) =
            purged.into_iter().partition(has_usual_size);
        // Unused spares go only one at a time, since the burst of writes that left them may recur.
        if self.0.len() > UNUSED_SPARES_KEPT {
            unwanted.extend(self.0.pop_front());
        }
        self.0.extend(reusable);
        unwanted
    }

    pub fn take_all(&mut self) -> Vec<Segment> {
        self.0.drain(..).collect()
    }
}
