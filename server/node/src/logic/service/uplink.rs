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
/// Progress is reported along with other inputs, or else after this much.
const REPORT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Uplink {
    /// Clients are held back while this much of what they sent has yet to be applied.
    max_unapplied_bytes: usize,
    inputs: Vec<Input>,
    payload: Vec<u8>,
    count: u32,
    resets: u64,
    unapplied_bytes: usize,
    unreported_bytes: usize,
    applied: Option<Checkpoint>,
    waker: Option<Waker>,
    held: Vec<Arc<Connection>>,
}

impl Uplink {
    pub fn new(max_unapplied_bytes: usize) -> Self {
        Self { max_unapplied_bytes, ..Self::default() }
    }

    /// `parts` follow the header.
    pub fn submit<'a>(&mut self, header: &Header, parts: impl IntoIterator<Item = &'a [u8]>) {
        let before = self.payload.len();
        codec::append(header, &mut self.payload);
        parts.into_iter().for_each(|part| self.payload.extend_from_slice(part));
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

    pub fn push(&mut self, input: Input) {
        self.inputs.push(input);
        self.wake();
    }

    /// If there is no room, `connection` is woken once there is.
    pub fn has_room(&mut self, connection: &Arc<Connection>) -> bool {
        let has_room = self.unapplied_bytes < self.max_unapplied_bytes;
        if !has_room && self.held.iter().all(|held| held.id != connection.id) {
            self.held.push(connection.clone());
        }
        has_room
    }

    /// Gives back the connections to wake. Fails if more has been applied than was submitted.
    pub fn applied(
        &mut self,
        entry: &Entry,
        stream: u64,
        at: Checkpoint,
    ) -> Result<Vec<Arc<Connection>>, Fatal> {
        let ours = entry.submissions().iter().filter(|submission| submission.stream == stream);
        let released = ours.map(|submission| submission.payload.len()).sum();
        // What was submitted before a reset is no longer counted, and may still be committed.
        if released > self.unapplied_bytes && self.resets == 0 {
            return Err(Fatal::NotSubmitted(entry.zxid));
        }
        self.unapplied_bytes = self.unapplied_bytes.saturating_sub(released);
        self.applied = Some(at);
        self.unreported_bytes += entry.size();
        if self.unreported_bytes >= REPORT_BYTES {
            self.wake();
        }
        let has_room = self.unapplied_bytes < self.max_unapplied_bytes;
        Ok(if has_room { std::mem::take(&mut self.held) } else { Vec::new() })
    }

    /// Forgets all that was submitted, as the consensus layer has. Gives back whom to wake.
    pub fn reset(&mut self) -> Vec<Arc<Connection>> {
        self.close_submission();
        self.resets += 1;
        self.unapplied_bytes = 0;
        std::mem::take(&mut self.held)
    }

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
            // An exact copy, since the consensus layer's cache is bounded by length.
            let payload = bytes::Bytes::copy_from_slice(&self.payload);
            self.payload.clear();
            self.payload.shrink_to(2 * SUBMISSION_BYTES);
            self.inputs.push(Input::Submit { resets: self.resets, count, payload });
        }
    }

    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}
