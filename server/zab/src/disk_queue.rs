//! The disk operations that a member has asked for and not yet seen done.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{DiskOp, Zxid};

/// Numbers disk operations in the order that they were issued.
pub(crate) type Ticket = u64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DiskQueue {
    issued: Ticket,
    done: Ticket,
    /// When it last finished something, or was last idle.
    moved_at: Duration,
    appends: VecDeque<Append>,
    append_bytes: usize,
    last_truncation: Ticket,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Append {
    ticket: Ticket,
    zxid: Zxid,
    bytes: usize,
}

impl DiskQueue {
    pub fn issue(&mut self, op: &DiskOp, now: Duration) -> Ticket {
        if self.issued == self.done {
            self.moved_at = now;
        }
        self.issued += 1;
        match op {
            DiskOp::Append(entry) => {
                let bytes = entry.size();
                self.append_bytes += bytes;
                self.appends.push_back(Append { ticket: self.issued, zxid: entry.zxid, bytes });
            }
            DiskOp::Truncate(after) => {
                self.last_truncation = self.issued;
                self.forget_appends_after(*after);
            }
            _ => {}
        }
        self.issued
    }

    /// A flush that is under way must not vouch for entries that have since left the log.
    pub fn forget_appends_after(&mut self, zxid: Zxid) {
        while let Some(append) = self.appends.pop_back_if(|append| append.zxid > zxid) {
            self.append_bytes -= append.bytes;
        }
    }

    /// Takes the disk's word for `count` more operations. Returns the last entry among them.
    pub fn complete(&mut self, count: usize, now: Duration) -> Option<Zxid> {
        self.done += count as u64;
        assert!(self.done <= self.issued, "the disk reports more operations than it was given");
        self.moved_at = now;
        let mut flushed = None;
        while let Some(append) = self.appends.pop_front_if(|append| append.ticket <= self.done) {
            self.append_bytes -= append.bytes;
            flushed = Some(append.zxid);
        }
        flushed
    }

    pub fn is_done(&self, ticket: Ticket) -> bool {
        ticket <= self.done
    }

    /// Whether the disk may still hold entries that the log in memory has dropped.
    pub fn is_truncating(&self) -> bool {
        !self.is_done(self.last_truncation)
    }

    /// The size of the entries that wait for a flush.
    pub fn unflushed_bytes(&self) -> usize {
        self.append_bytes
    }

    /// How long the disk has had work and finished none of it.
    pub fn waited(&self, now: Duration) -> Duration {
        if self.issued == self.done { Duration::ZERO } else { now.saturating_sub(self.moved_at) }
    }

    /// Leaves this much time out of [`Self::waited`].
    pub fn excuse(&mut self, time: Duration) {
        self.moved_at += time;
    }
}
