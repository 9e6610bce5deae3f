//! What one connection costs the member's [`Budget`].

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::logic::service::budget::{Budget, Charge};

/// A read whose reply is this large waits while the budget is nearly spent.
const LARGE_REPLY_BYTES: usize = 32 << 10;
/// Memory that is not freed within this time is held by clients that have stopped reading. The read
/// then goes ahead, and they are shed. It is shorter than any usual client waits for a reply.
const MAX_WAIT_FOR_MEMORY: Duration = Duration::from_secs(2);
/// Beyond this many shed connections, the log mentions only those at a power of two.
const SHEDS_ALWAYS_LOGGED: u64 = 64;

pub(super) struct MemoryAccount {
    charge: Charge,
    /// The buffers of the connection's task, as it last reported them.
    task_input_bytes: usize,
    task_output_bytes: usize,
    /// The connection's part of the member's watch table.
    watch_bytes: usize,
    /// Since when its large reads have found the budget nearly spent.
    waiting_since: Option<Duration>,
    /// It was closed to free memory, so its output is not to be sent.
    is_shed: bool,
}

impl MemoryAccount {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self {
            charge: Charge::new(budget),
            task_input_bytes: 0,
            task_output_bytes: 0,
            watch_bytes: 0,
            waiting_since: None,
            is_shed: false,
        }
    }

    pub fn charged_bytes(&self) -> usize {
        self.charge.bytes()
    }

    pub fn is_shed(&self) -> bool {
        self.is_shed
    }

    pub fn set_task_input_bytes(&mut self, bytes: usize) {
        self.task_input_bytes = bytes;
    }

    pub fn set_task_output_bytes(&mut self, bytes: usize) {
        self.task_output_bytes = bytes;
    }

    pub fn set_watch_bytes(&mut self, bytes: usize) {
        self.watch_bytes = bytes;
    }

    /// Charges for `own_bytes` and for what others hold on the connection's behalf. False if that
    /// alone is more than the whole budget.
    #[inline]
    pub fn update_charge(&mut self, own_bytes: usize) -> bool {
        let held_by_others = self.task_input_bytes + self.task_output_bytes + self.watch_bytes;
        self.charge.set(own_bytes + held_by_others)
    }

    pub fn cancel_charge(&mut self) {
        self.charge.cancel();
    }

    /// Whether a read must wait for other clients to free memory. If so, `waker` will be woken.
    /// `reply_bytes` is called only when memory is short, as it looks into the tree.
    #[inline]
    pub fn must_wait(
        &mut self,
        budget: &Budget,
        waker: Option<&Waker>,
        now: Duration,
        reply_bytes: impl FnOnce() -> usize,
    ) -> bool {
        if !budget.is_tight() {
            self.waiting_since = None;
            return false;
        }
        let Some(waker) = waker else { return false };
        if reply_bytes() < LARGE_REPLY_BYTES {
            return false;
        }
        if budget.has_room_or_wake(waker) {
            self.waiting_since = None;
            return false;
        }
        let waiting_since = *self.waiting_since.get_or_insert(now);
        now < waiting_since + MAX_WAIT_FOR_MEMORY
    }

    /// Cancels the charge of a connection that is closed to free memory, and logs why it was.
    pub fn mark_shed(&mut self, session: i64) {
        let bytes = self.charge.bytes();
        let connections_shed = self.charge.cancel_as_shed();
        self.is_shed = true;
        // A client that is shed may come straight back, and must not flood the log.
        if connections_shed <= SHEDS_ALWAYS_LOGGED || connections_shed.is_power_of_two() {
            tracing::warn!(
                connections_shed,
                "closing the connection of session {session:#x}: clients hold more memory than \
                 consort.clientMemory allows, and it holds the most, {bytes} bytes, of which {} \
                 are watches",
                self.watch_bytes
            );
        }
    }
}
