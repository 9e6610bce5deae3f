//! Carries the state of a received snapshot from the disk to the state machine.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use crate::Zxid;

/// The state that the driver has loaded from the leader's snapshot. Like a payload, it means
/// nothing to this crate, which only puts it in order among the entries that it delivers.
///
/// Inputs and effects can be cloned and compared, and a whole tree cannot. So clones share one
/// state, and two snapshots are equal if their zxids are.
#[derive(Clone)]
pub struct LoadedSnapshot {
    zxid: Zxid,
    state: Arc<Mutex<Option<Box<dyn Any + Send>>>>,
}

impl LoadedSnapshot {
    /// Wraps the state that history had at `zxid`.
    pub fn new(zxid: Zxid, state: impl Any + Send) -> Self {
        Self { zxid, state: Arc::new(Mutex::new(Some(Box::new(state)))) }
    }

    /// The zxid that the snapshot was taken at.
    pub fn zxid(&self) -> Zxid {
        self.zxid
    }

    /// Gives back what [`Self::new`] was given. `None` if that is no `T`, or a clone has taken it.
    pub fn into_state<T: Any>(self) -> Option<T> {
        let state = self.state.lock().ok()?.take()?;
        state.downcast().ok().map(|state| *state)
    }
}

impl PartialEq for LoadedSnapshot {
    fn eq(&self, other: &Self) -> bool {
        self.zxid == other.zxid
    }
}

impl Eq for LoadedSnapshot {}

impl Hash for LoadedSnapshot {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.zxid.hash(hasher);
    }
}

impl fmt::Debug for LoadedSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snapshot at {}", self.zxid)
    }
}
