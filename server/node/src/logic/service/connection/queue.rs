//! A connection's outstanding requests, in the order in which they must be answered.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::BytesMut;

const MAX_OUTSTANDING: usize = 4096;
/// Deferred reads are answered whether or not the client reads its socket, so their replies could
/// fill the memory. This bounds their estimated size.
pub(in crate::logic::service) const MAX_DEFERRED_BYTES: usize = 1 << 20;
/// No read is estimated at less, since the write before it may be about to enlarge its znode.
const MIN_READ_ESTIMATE_BYTES: usize = MAX_DEFERRED_BYTES / 64;

/// A request that has been passed on to the leader.
#[derive(Clone, Copy)]
pub(in crate::logic::service) struct AwaitedReply {
    pub xid: i32,
    pub arrived: Duration,
}

/// A read that waits for an earlier write of the same connection.
#[derive(Clone, Copy)]
pub(super) struct DeferredRead {
    pub arrived: Duration,
    pub frame_bytes: usize,
    estimated_bytes: usize,
}

#[derive(Clone, Copy)]
enum Outstanding {
    /// Any request that goes through the log, which includes `sync` and `closeSession`.
    Write {
        xid: i32,
        arrived: Duration,
    },
    Read(DeferredRead),
    /// It is alone in the queue.
    Reconfig {
        xid: i32,
        arrived: Duration,
    },
}

#[derive(Default)]
pub(in crate::logic::service) struct RequestQueue {
    requests: VecDeque<Outstanding>,
    /// The frames of the deferred reads, end to end and in the order of `requests`.
    read_frames: BytesMut,
    /// The sum of the deferred reads' estimates.
    deferred_bytes: usize,
}

impl RequestQueue {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    /// Whether another request may be accepted. None may behind a `reconfig`, whose answer does not
    /// come through the log and so could be overtaken.
    pub(super) fn has_room(&self) -> bool {
        let awaits_reconfig = matches!(self.requests.back(), Some(Outstanding::Reconfig { .. }));
        self.requests.len() < MAX_OUTSTANDING && !awaits_reconfig
    }

    pub fn push_write(&mut self, AwaitedReply { xid, arrived }: AwaitedReply) {
        self.requests.push_back(Outstanding::Write { xid, arrived });
    }

    pub fn push_reconfig(&mut self, AwaitedReply { xid, arrived }: AwaitedReply) {
        self.requests.push_back(Outstanding::Reconfig { xid, arrived });
    }

    /// Queues a read whose reply should take about `reply_bytes`. False if there is no room for it.
    pub fn try_defer_read(&mut self, frame: &[u8], reply_bytes: usize, arrived: Duration) -> bool {
        let frame_bytes = frame.len();
        let estimated_bytes = (frame_bytes + reply_bytes).max(MIN_READ_ESTIMATE_BYTES);
        if self.deferred_bytes + estimated_bytes > MAX_DEFERRED_BYTES {
            return false;
        }
        self.deferred_bytes += estimated_bytes;
        self.read_frames.extend_from_slice(frame);
        let read = DeferredRead { arrived, frame_bytes, estimated_bytes };
        self.requests.push_back(Outstanding::Read(read));
        true
    }

    /// Removes the oldest request. `None` if that was not a write, which the member cannot survive.
    pub fn pop_write(&mut self) -> Option<AwaitedReply> {
        match self.requests.pop_front()? {
            Outstanding::Write { xid, arrived } => Some(AwaitedReply { xid, arrived }),
            _ => None,
        }
    }

    /// Removes the oldest request. `None` if that was not a `reconfig`, which is a bug.
    pub fn pop_reconfig(&mut self) -> Option<AwaitedReply> {
        match self.requests.pop_front()? {
            Outstanding::Reconfig { xid, arrived } => Some(AwaitedReply { xid, arrived }),
            _ => None,
        }
    }

    pub(super) fn has_deferred_reads(&self) -> bool {
        self.deferred_bytes > 0
    }

    /// Removes the oldest request if it is a read. Its frame is first among the lent frames.
    pub(super) fn pop_read(&mut self) -> Option<DeferredRead> {
        let Some(&Outstanding::Read(read)) = self.requests.front() else { return None };
        self.requests.pop_front();
        self.deferred_bytes -= read.estimated_bytes;
        Some(read)
    }

    /// Lends out the frames, so that a read can borrow its own while it changes the connection.
    pub(super) fn lend_read_frames(&mut self) -> BytesMut {
        std::mem::take(&mut self.read_frames)
    }

    /// Takes back the frames of the reads that are still queued.
    pub(super) fn return_read_frames(&mut self, frames: BytesMut) {
        let has_frames = !frames.is_empty();
        assert_eq!(
            has_frames,
            self.has_deferred_reads(),
            "deferred reads differ from their frames"
        );
        self.read_frames = frames;
    }

    pub(super) fn allocated_bytes(&self) -> usize {
        self.read_frames.capacity() + self.requests.capacity() * size_of::<Outstanding>()
    }

    /// If the queue is empty, frees all but about `kept_bytes` of its memory.
    pub(super) fn shrink_if_empty(&mut self, kept_bytes: usize) {
        if self.requests.is_empty() {
            self.requests.shrink_to(kept_bytes / size_of::<Outstanding>());
            self.read_frames = BytesMut::new();
        }
    }
}
