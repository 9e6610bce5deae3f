//! How far the state machine lags behind delivery.

use crate::window::Window;
use crate::{Checkpoint, Entry};

/// The entries that the state machine has been handed and has not yet applied.
///
/// Invariant: an entry counts from its delivery until a checkpoint covers it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ApplyQueue {
    applied: Checkpoint,
    unapplied: Window,
}

impl ApplyQueue {
    /// The latest checkpoint that the state machine has reported.
    pub fn applied(&self) -> Checkpoint {
        self.applied
    }

    pub fn unapplied_bytes(&self) -> usize {
        self.unapplied.bytes()
    }

    pub fn on_delivered(&mut self, entry: &Entry) {
        self.unapplied.add(entry);
    }

    pub fn on_applied(&mut self, checkpoint: Checkpoint) {
        self.applied = checkpoint;
        self.unapplied.release_through(checkpoint.zxid);
    }
}
