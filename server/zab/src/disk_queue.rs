//! The disk operations that a member has asked for and not yet seen done, and what their pace says
//! about the disk.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{DiskOp, Zxid};

/// Installing a snapshot is one disk operation, which may take this many times as long as another.
const INSTALL_TIMEOUT_FACTOR: u32 = 60;

/// Numbers disk operations in the order that they were issued.
pub(crate) type Ticket = u64;

/// Invariants:
///
/// - Operations finish in the order of their tickets, and `done <= issued`.
/// - `appends` holds only entries that are still in the log. So a flush that began before a
///   truncation or a snapshot never vouches for an entry that has since been dropped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DiskQueue {
    issued: Ticket,
    done: Ticket,
    /// The appends that wait for a flush, and their total size.
    appends: VecDeque<Append>,
    append_bytes: usize,
    last_truncation: Ticket,
    is_installing: bool,
    wants_next_flush: bool,
    stall_timeout: Duration,
    /// When the disk last finished something, or was last idle.
    progressed_at: Duration,
    /// A disk that has been slow counts as slow until then, even while it is idle.
    slow_until: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Append {
    ticket: Ticket,
    zxid: Zxid,
    bytes: usize,
}

impl DiskQueue {
    pub fn new(stall_timeout: Duration) -> Self {
        Self { stall_timeout, ..Self::default() }
    }

    pub fn issue(&mut self, op: &DiskOp, now: Duration) -> Ticket {
        if self.is_idle() {
            self.progressed_at = now;
        }
        self.issued += 1;
        match op {
            DiskOp::Append(entry) => {
                let bytes = entry.size();
                self.append_bytes += bytes;
                self.appends.push_back(Append { ticket: self.issued, zxid: entry.zxid, bytes });
                self.wants_next_flush = false;
            }
            DiskOp::Truncate(after) => {
                self.last_truncation = self.issued;
                self.forget_appends_after(*after);
            }
            DiskOp::Receive(chunk) => self.is_installing = chunk.is_last,
            _ => {}
        }
        self.issued
    }

    /// The disk has finished `count` more operations. Returns the last entry among them.
    pub fn complete(&mut self, count: usize, now: Duration) -> Option<Zxid> {
        if self.is_nearly_stalled(now) {
            self.slow_until = now + self.stall_timeout;
        }
        self.done += count as u64;
        assert!(self.done <= self.issued, "the disk reports more operations than it was given");
        self.progressed_at = now;
        let mut flushed = None;
        while let Some(append) = self.appends.pop_front_if(|append| append.ticket <= self.done) {
            self.append_bytes -= append.bytes;
            flushed = Some(append.zxid);
        }
        flushed
    }

    pub fn on_wants_next_flush(&mut self) {
        self.wants_next_flush = true;
    }

    pub fn on_snapshot_installed(&mut self, now: Duration) {
        self.is_installing = false;
        self.forget_appends_after(Zxid::ZERO);
        // Loading a large snapshot takes long on any disk, and must not mark this one as slow.
        self.discount(self.time_without_progress(now));
    }

    pub fn on_snapshot_rejected(&mut self) {
        self.is_installing = false;
    }

    /// Does not count this much time against the disk.
    pub fn discount(&mut self, time: Duration) {
        self.progressed_at += time;
    }

    fn forget_appends_after(&mut self, zxid: Zxid) {
        while let Some(append) = self.appends.pop_back_if(|append| append.zxid > zxid) {
            self.append_bytes -= append.bytes;
        }
    }

    pub fn is_done(&self, ticket: Ticket) -> bool {
        ticket <= self.done
    }

    fn is_idle(&self) -> bool {
        self.issued == self.done
    }

    /// Whether the disk may still hold entries that the log in memory has dropped.
    pub fn is_truncating(&self) -> bool {
        !self.is_done(self.last_truncation)
    }

    /// Whether a snapshot is being installed. The disk may yet reject it, so until the disk
    /// answers, nobody knows where the log ends.
    pub fn is_installing(&self) -> bool {
        self.is_installing
    }

    /// Whether the disk has said, since the last append, that it would begin another flush at once.
    pub fn wants_next_flush(&self) -> bool {
        self.wants_next_flush
    }

    /// The size of the entries that wait for a flush.
    pub fn unflushed_bytes(&self) -> usize {
        self.append_bytes
    }

    /// Whether the disk has had work for the whole timeout, and has finished none of it.
    pub fn is_stalled(&self, now: Duration) -> bool {
        self.time_without_progress(now) > self.current_timeout()
    }

    /// Whether flushes take seconds, or did so lately.
    pub fn is_slow(&self, now: Duration) -> bool {
        self.is_nearly_stalled(now) || now < self.slow_until
    }

    /// A disk counts as slow a while before it counts as stalled. When all disks slow down at once,
    /// each member thus hears of the others' in time, and does not step aside for them.
    fn is_nearly_stalled(&self, now: Duration) -> bool {
        self.time_without_progress(now) > self.current_timeout() * 4 / 5
    }

    fn current_timeout(&self) -> Duration {
        if self.is_installing {
            self.stall_timeout * INSTALL_TIMEOUT_FACTOR
        } else {
            self.stall_timeout
        }
    }

    fn time_without_progress(&self, now: Duration) -> Duration {
        if self.is_idle() { Duration::ZERO } else { now.saturating_sub(self.progressed_at) }
    }
}
