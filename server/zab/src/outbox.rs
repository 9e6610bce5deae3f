//! This member's submissions, from when they are made until they are delivered.
//!
//! A link and a log both lose only suffixes, so what has been delivered is always a prefix of the
//! outbox. After catching up with a leader, the rest is known to be lost and is sent again.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::{Entry, Submission};

/// Invariant: `undelivered` is in the order of submission and has no gaps, and the first `sent` of
/// them are those that the current leader has been sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Outbox {
    stream: u64,
    last_sequence: u64,
    undelivered: VecDeque<Submission>,
    /// How many of them the current leader has been sent, and their size.
    sent: usize,
    sent_bytes: usize,
    /// How many times a snapshot has emptied the outbox.
    resets: u64,
}

impl Outbox {
    pub fn new(stream: u64) -> Self {
        Self {
            stream,
            last_sequence: 0,
            undelivered: VecDeque::new(),
            sent: 0,
            sent_bytes: 0,
            resets: 0,
        }
    }

    /// Takes an [`Input::Submit`](crate::Input::Submit).
    pub fn submit(&mut self, resets_seen: u64, count: u32, payload: Bytes) {
        // A reset has dropped the submissions before this one. Keeping it could apply a session's
        // later write without its earlier one.
        let predates_reset = resets_seen != self.resets;
        if predates_reset || count == 0 {
            return;
        }
        self.last_sequence += 1;
        let (stream, sequence) = (self.stream, self.last_sequence);
        self.undelivered.push_back(Submission { stream, sequence, count, payload });
    }

    /// The next submission for the leader, while less than `window_bytes` is on its way.
    pub fn next_to_send(&mut self, window_bytes: usize) -> Option<Submission> {
        let next = self.undelivered.get(self.sent).filter(|_| self.sent_bytes < window_bytes)?;
        self.sent += 1;
        self.sent_bytes += next.size();
        Some(next.clone())
    }

    /// Counts nothing as sent. The caller must not send again before it has caught up.
    pub fn rewind(&mut self) {
        self.sent = 0;
        self.sent_bytes = 0;
    }

    /// Drops everything. A snapshot does not say which submissions it holds, so sending any of them
    /// again could apply it twice.
    pub fn reset(&mut self) {
        self.resets += 1;
        self.undelivered.clear();
        self.rewind();
    }

    /// Drops the submissions that the entry holds, and all before them.
    pub fn on_delivered(&mut self, entry: &Entry) {
        let Some(ours) = entry.submissions().iter().rfind(|s| s.stream == self.stream) else {
            return;
        };
        while let Some(done) = self.undelivered.pop_front_if(|s| s.sequence <= ours.sequence) {
            if self.sent > 0 {
                self.sent -= 1;
                self.sent_bytes -= done.size();
            }
        }
    }
}
