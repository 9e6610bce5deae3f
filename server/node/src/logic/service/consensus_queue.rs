//! What waits for the consensus layer. Whatever gathers before it looks goes as one submission.

use std::sync::Arc;
use std::task::Waker;

use consort_zab::{Checkpoint, Entry, Input};

use super::Connection;
use crate::Fatal;
use crate::logic::codec;
use crate::logic::transaction::Header;

/// A submission is closed at this size.
const SUBMISSION_BYTES: usize = 256 << 10;
/// The consensus layer learns what has been applied whenever it takes inputs. After this many bytes
/// it is woken for that alone, or a member with no writers of its own would seldom tell it.
const REPORT_BYTES: usize = 1 << 20;

/// It also throttles writers, so that they cannot fill the memory while the log is slow.
#[derive(Default)]
pub(super) struct ConsensusQueue {
    /// Clients are throttled while this much of what they sent has yet to be applied.
    max_unapplied_bytes: usize,
    inputs: Vec<Input>,
    /// The submission that is being gathered, and how many transactions it holds.
    payload: Vec<u8>,
    count: u32,
    /// Each submission carries this, so that one made before a reset can be told apart.
    resets: u64,
    unapplied_bytes: usize,
    unreported_bytes: usize,
    /// The latest progress, until it is reported.
    applied: Option<Checkpoint>,
    waker: Option<Waker>,
    /// The connections to wake once there is room.
    throttled: Vec<Arc<Connection>>,
}

impl ConsensusQueue {
    pub fn new(max_unapplied_bytes: usize) -> Self {
        Self { max_unapplied_bytes, ..Self::default() }
    }

    /// Adds `header`, followed by `parts`, to the submission that is being gathered.
    pub fn submit<'a>(&mut self, header: &Header, parts: impl IntoIterator<Item = &'a [u8]>) {
        let before = self.payload.len();
        codec::append(header, &mut self.payload);
        for part in parts {
            self.payload.extend_from_slice(part);
        }
        self.unapplied_bytes += self.payload.len() - before;
        self.count += match *header {
            Header::Requests { count, .. } => count,
            _ => 1,
        };
        if self.payload.len() >= SUBMISSION_BYTES {
            self.close_submission();
        }
        self.wake();
    }

    /// Queues an input that does not go into the log.
    pub fn push(&mut self, input: Input) {
        self.inputs.push(input);
        self.wake();
    }

    /// Whether more writes may be submitted. If not, `connection` is woken once they may.
    pub fn has_room_or_wake(&mut self, connection: &Arc<Connection>) -> bool {
        if self.has_room() {
            return true;
        }
        let is_listed = self.throttled.iter().any(|other| other.id == connection.id);
        if !is_listed {
            self.throttled.push(connection.clone());
        }
        false
    }

    fn has_room(&self) -> bool {
        self.unapplied_bytes < self.max_unapplied_bytes
    }

    /// Frees the room that this member's part of `entry` took, and returns the connections to wake.
    /// Fails if more has been applied than was submitted.
    pub fn record_applied(
        &mut self,
        entry: &Entry,
        stream: u64,
        checkpoint: Checkpoint,
    ) -> Result<Vec<Arc<Connection>>, Fatal> {
        let ours = entry.submissions().iter().filter(|submission| submission.stream == stream);
        let released = ours.map(|submission| submission.payload.len()).sum();
        // What was submitted before a reset is no longer counted, and may still be committed.
        if released > self.unapplied_bytes && self.resets == 0 {
            return Err(Fatal::NotSubmitted(entry.zxid));
        }
        self.unapplied_bytes = self.unapplied_bytes.saturating_sub(released);
        self.applied = Some(checkpoint);
        self.unreported_bytes += entry.size();
        if self.unreported_bytes >= REPORT_BYTES {
            self.wake();
        }
        Ok(if self.has_room() { std::mem::take(&mut self.throttled) } else { Vec::new() })
    }

    /// Forgets all that was submitted, as the consensus layer has. Returns the connections to wake.
    pub fn reset(&mut self) -> Vec<Arc<Connection>> {
        self.close_submission();
        self.resets += 1;
        self.unapplied_bytes = 0;
        std::mem::take(&mut self.throttled)
    }

    /// Moves everything that waits to `inputs`. `waker` is woken when there is more.
    pub fn take(&mut self, waker: &Waker, inputs: &mut Vec<Input>) {
        self.close_submission();
        self.unreported_bytes = 0;
        inputs.extend(self.applied.take().map(Input::Applied));
        inputs.append(&mut self.inputs);
        self.waker.get_or_insert_with(|| waker.clone());
    }

    fn close_submission(&mut self) {
        if self.count > 0 {
            let count = std::mem::take(&mut self.count);
            // The consensus layer bounds its cache by length, so spare capacity would go uncounted.
            let payload = bytes::Bytes::copy_from_slice(&self.payload);
            self.payload.clear();
            self.payload.shrink_to(2 * SUBMISSION_BYTES);
            self.inputs.push(Input::Submit { resets: self.resets, count, payload });
        }
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}
