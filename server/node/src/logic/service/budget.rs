//! One budget for the memory that all of a member's clients hold: their input, output and watches.
//!
//! Each connection keeps its own [`Charge`] up to date, in whole units. Buffers seldom change size,
//! so an ordinary request only reads the shared total. Once the total passes the limit, whoever
//! notices [sheds](Budget::shed_heaviest) connections: it closes those that hold the most, and
//! drops their output. Their sessions live on.
//!
//! Before that, large reads [wait for room](Budget::has_room_or_wake), so that clients which all
//! read one large node at once take turns instead of being shed.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Waker;

use consort_wire::ErrorCode;
use parking_lot::Mutex;

use super::Connection;
use crate::logic::memory::Shares;

/// Charges are rounded down to this, so an ordinary connection is charged nothing.
const UNIT_BYTES: usize = 4 << 10;

/// The memory that a member's clients hold, and may hold.
#[derive(Clone, Copy, Debug)]
pub struct ClientMemory {
    /// What all connections are charged for their input, output and watches.
    pub used_bytes: usize,
    /// Beyond this, connections are closed. It is `consort.clientMemory`, or a share of the memory.
    pub limit_bytes: usize,
    /// Connections that were closed to stay within the limit, since the member started.
    pub connections_shed: u64,
}

pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
    connections_shed: AtomicU64,
    max_reply: usize,
    /// Held while a large reply is built. No other lock is taken under it.
    large_reply: Mutex<()>,
    /// The connections whose reads wait for room. No other lock is taken under it.
    waiting: Mutex<Vec<Waker>>,
    has_waiting: AtomicBool,
}

impl Budget {
    pub fn new(shares: &Shares) -> Arc<Self> {
        Arc::new(Self {
            limit: shares.clients,
            used: AtomicUsize::new(0),
            connections_shed: AtomicU64::new(0),
            max_reply: shares.reply,
            large_reply: Mutex::new(()),
            waiting: Mutex::default(),
            has_waiting: AtomicBool::new(false),
        })
    }

    /// Runs a read whose reply may be far larger than its request. `read` is given the most that it
    /// may append, and fails with `BadArguments` if that is too little.
    ///
    /// A reply is charged only once it is whole, so every thread could build a large one at once
    /// and overrun the budget. A read is therefore tried with a small limit first. If that is too
    /// little, it is run again under a lock that lets one such read through at a time.
    pub fn build_large_reply(
        &self,
        mut read: impl FnMut(usize) -> Result<(), ErrorCode>,
    ) -> Result<(), ErrorCode> {
        match read(self.max_reply / 32) {
            Err(ErrorCode::BadArguments) => {
                let _turn = self.large_reply.lock();
                read(self.max_reply)
            }
            outcome => outcome,
        }
    }

    pub fn usage(&self) -> ClientMemory {
        ClientMemory {
            used_bytes: self.used.load(Relaxed),
            limit_bytes: self.limit,
            connections_shed: self.connections_shed.load(Relaxed),
        }
    }

    /// Whether half is spent. Connections then free their empty buffers, so that none is shed for
    /// memory that it does not use.
    #[inline]
    pub fn is_tight(&self) -> bool {
        self.used.load(Relaxed) > self.limit / 2
    }

    /// The last quarter is kept for the replies that are being built, and for small ones.
    fn has_room(&self) -> bool {
        self.used.load(Relaxed) <= self.limit / 4 * 3
    }

    /// Whether a large reply may be built now. If not, `waker` is woken when it is worth asking
    /// again.
    pub fn has_room_or_wake(&self, waker: &Waker) -> bool {
        if self.has_room() {
            return true;
        }
        let mut waiting = self.waiting.lock();
        if !waiting.iter().any(|other| other.will_wake(waker)) {
            waiting.push(waker.clone());
        }
        self.has_waiting.store(true, Relaxed);
        false
    }

    /// Wakes the reads that wait for room. Each tick calls this too, for those that have waited
    /// long enough, and for any that began to wait just after room was made.
    pub fn wake_waiting(&self) {
        if self.has_waiting.swap(false, Relaxed) {
            let waiting = std::mem::take(&mut *self.waiting.lock());
            waiting.into_iter().for_each(Waker::wake);
        }
    }

    #[inline]
    pub fn is_exceeded(&self) -> bool {
        self.used.load(Relaxed) > self.limit
    }

    /// Sheds connections, the heaviest first, until the rest fit. It locks each in turn, so the
    /// caller must hold none.
    #[cold]
    pub fn shed_heaviest<'a>(&self, connections: impl Iterator<Item = &'a Arc<Connection>>) {
        let mut by_weight = Vec::from_iter(connections);
        by_weight.sort_by_cached_key(|connection| Reverse(connection.charged_bytes()));
        // Some room is made, or the very next reply would have every connection weighed again.
        let target = self.limit - self.limit / 16;
        for connection in by_weight {
            if self.used.load(Relaxed) <= target {
                break;
            }
            connection.shed();
        }
    }
}

/// One connection's share of the [`Budget`].
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
    is_cancelled: bool,
}

impl Charge {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, bytes: 0, is_cancelled: false }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Records what the connection holds now. False if that alone is more than the whole budget.
    #[inline]
    pub fn set(&mut self, bytes: usize) -> bool {
        let bytes = bytes - bytes % UNIT_BYTES;
        if bytes == self.bytes || self.is_cancelled {
            return true;
        }
        if bytes > self.bytes {
            self.budget.used.fetch_add(bytes - self.bytes, Relaxed);
        } else {
            let given_back = self.bytes - bytes;
            let before = self.budget.used.fetch_sub(given_back, Relaxed);
            assert!(before >= given_back, "a connection gave back more than all were charged");
            if self.budget.has_waiting.load(Relaxed) && self.budget.has_room() {
                self.budget.wake_waiting();
            }
        }
        self.bytes = bytes;
        bytes <= self.budget.limit
    }

    /// Ends the charge for good. What the connection still holds is about to be freed, and no other
    /// connection must be shed for it meanwhile.
    pub fn cancel(&mut self) {
        self.set(0);
        self.is_cancelled = true;
    }

    /// Cancels the charge of a connection that is shed, and returns how many have been in all.
    pub fn cancel_as_shed(&mut self) -> u64 {
        self.cancel();
        self.budget.connections_shed.fetch_add(1, Relaxed) + 1
    }
}
