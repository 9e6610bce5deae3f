//! What a connection's lock guards.
//!
//! Its parts keep their own invariants. This type keeps those that span them: every packet that is
//! sent is counted and charged to the budget, and a closed connection never opens again.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use bytes::Buf;
use consort_tree::Session;
use consort_wire::ConnectResponse;
use consort_zab::Now;

use super::memory::MemoryAccount;
use super::queue::RequestQueue;
use super::session::{SessionState, Stage};
use super::stats::{ConnectionInfo, ConnectionStats};
use crate::logic::service::auth::Credentials;
use crate::logic::service::budget::Budget;
use crate::logic::service::download::BackupDownload;

/// No request is accepted while this much output waits, so that a client that does not read its
/// socket cannot fill the memory with replies.
const OUTPUT_HIGH_WATER: usize = 128 << 10;
/// An empty buffer up to this size is never worth freeing.
const SMALL_BUFFER_BYTES: usize = 1 << 10;

/// It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifecycle {
    Open,
    /// No more requests are accepted, but the outstanding ones are answered.
    Finishing,
    Closed,
}

pub(in crate::logic::service) struct ConnectionState {
    id: u64,
    lifecycle: Lifecycle,
    session: SessionState,
    credentials: Credentials,
    queue: RequestQueue,
    /// Packets that the connection's task has yet to collect.
    output: Vec<u8>,
    memory: MemoryAccount,
    stats: ConnectionStats,
    download: BackupDownload,
    /// Wakes the connection's task. It is absent from then until that task calls again.
    waker: Option<Waker>,
}

/// The parts.
impl ConnectionState {
    pub(super) fn new(id: u64, credentials: Credentials, budget: Arc<Budget>, now: Now) -> Self {
        Self {
            id,
            lifecycle: Lifecycle::Open,
            session: SessionState::new(now.uptime),
            credentials,
            queue: RequestQueue::default(),
            output: Vec::new(),
            memory: MemoryAccount::new(budget),
            stats: ConnectionStats::new(now.wall_ms),
            download: BackupDownload::default(),
            waker: None,
        }
    }

    /// The same as [`Connection::id`](super::Connection::id).
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn session(&self) -> &SessionState {
        &self.session
    }

    pub fn session_mut(&mut self) -> &mut SessionState {
        &mut self.session
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub fn credentials_mut(&mut self) -> &mut Credentials {
        &mut self.credentials
    }

    pub fn queue(&self) -> &RequestQueue {
        &self.queue
    }

    pub fn queue_mut(&mut self) -> &mut RequestQueue {
        &mut self.queue
    }

    pub fn stats_mut(&mut self) -> &mut ConnectionStats {
        &mut self.stats
    }

    pub fn download_mut(&mut self) -> &mut BackupDownload {
        &mut self.download
    }

    pub(super) fn info(&self) -> ConnectionInfo {
        self.stats.info(&self.session, self.queue.len())
    }

    /// Keeps the waker that is there, if any, to save a clone on every call.
    pub fn register_waker(&mut self, waker: &Waker) {
        self.waker.get_or_insert_with(|| waker.clone());
    }

    pub(super) fn replace_waker(&mut self, waker: &Waker) {
        self.waker = Some(waker.clone());
    }

    /// The caller must wake it, and should unlock the connection first.
    pub fn take_waker(&mut self) -> Option<Waker> {
        self.waker.take()
    }
}

/// Opening and closing.
impl ConnectionState {
    /// Answers the handshake with a session.
    pub fn establish_session(&mut self, session: Session, stage: Stage, read_only: Option<bool>) {
        self.session.establish(&session, stage);
        let Session { id: session_id, timeout_ms, password, .. } = session;
        let response = ConnectResponse { timeout_ms, session_id, password, read_only };
        self.send(|out| response.encode(out));
    }

    /// The session's id, if the next renewal of the lease should tell the leader that it is alive.
    pub fn session_to_renew(&self) -> Option<i64> {
        let holds_session = self.session.is_attached() && !self.is_closed();
        // A client's pings queue behind its requests, so it must not expire while those wait here.
        let waits_for_member = self.session.is_throttled() || !self.queue.is_empty();
        let is_alive = self.session.has_unconfirmed_activity() || waits_for_member;
        (holds_session && is_alive).then_some(self.session.id())
    }

    pub fn accepts_requests(&self) -> bool {
        self.lifecycle == Lifecycle::Open
    }

    pub fn is_closed(&self) -> bool {
        self.lifecycle == Lifecycle::Closed
    }

    /// Whether nothing more will be added to the output, so that the socket can be closed.
    pub fn is_done(&self) -> bool {
        match self.lifecycle {
            Lifecycle::Open => false,
            Lifecycle::Finishing => {
                let awaits_session = matches!(self.session.stage(), Stage::Connecting { .. });
                self.queue.is_empty() && !awaits_session
            }
            Lifecycle::Closed => true,
        }
    }

    /// Accepts no more requests, and closes once the outstanding ones are answered.
    pub fn finish(&mut self) {
        if self.lifecycle == Lifecycle::Open {
            self.lifecycle = Lifecycle::Finishing;
        }
    }

    /// Gives up on the outstanding requests. The caller must see that the connection's task wakes.
    pub fn close(&mut self, why: &'static str) {
        if !self.is_closed() {
            self.lifecycle = Lifecycle::Closed;
            tracing::debug!("closing the connection of session {:#x}: {why}", self.session.id());
        }
    }

    /// Closes the connection and frees its output. Other queues may still point at the connection,
    /// and must not keep that memory alive.
    pub fn release(&mut self) {
        self.lifecycle = Lifecycle::Closed;
        self.output = Vec::new();
        self.download = BackupDownload::default();
        self.memory.cancel_charge();
    }
}

/// Requests and replies.
impl ConnectionState {
    pub fn has_room_for_request(&self) -> bool {
        self.output.len() < OUTPUT_HIGH_WATER && self.queue.has_room()
    }

    /// Adds the one packet that `write` appends to the output.
    #[inline]
    pub fn send<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.send_with_credentials(|out, _| write(out))
    }

    /// As [`Self::send`], for a reply that checks the client's identities or adds to them.
    #[inline]
    pub fn send_with_credentials<T>(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>, &mut Credentials) -> T,
    ) -> T {
        let result = write(&mut self.output, &mut self.credentials);
        self.stats.count_sent();
        self.update_charge();
        result
    }

    /// Removes the reads that no longer have a write before them. `answer` is given each one's
    /// frame and time of arrival, unless the connection has closed.
    #[inline]
    pub fn drain_ready_reads(&mut self, mut answer: impl FnMut(&mut Self, &[u8], Duration)) {
        if !self.queue.has_deferred_reads() {
            return;
        }
        let mut frames = self.queue.lend_read_frames();
        while let Some(read) = self.queue.pop_read() {
            if !self.is_closed() {
                answer(self, &frames[..read.frame_bytes], read.arrived);
            }
            frames.advance(read.frame_bytes);
        }
        self.queue.return_read_frames(frames);
    }

    /// Gives the output to the connection's task, if that has sent all of `task_output`.
    pub fn hand_over_output(&mut self, task_output: &mut Vec<u8>, may_keep_buffers: bool) {
        if task_output.is_empty() && !self.output.is_empty() {
            std::mem::swap(task_output, &mut self.output);
        }
        let is_done = self.is_done();
        // The task will not call again, so the last replies must go with it now.
        if is_done {
            task_output.append(&mut self.output);
        }
        if is_done || !may_keep_buffers {
            free_if_empty(task_output);
            free_if_empty(&mut self.output);
            self.queue.shrink_if_empty(SMALL_BUFFER_BYTES);
        }
        self.memory.set_task_output_bytes(task_output.capacity());
        self.update_charge();
    }
}

/// Memory.
impl ConnectionState {
    pub(super) fn charged_bytes(&self) -> usize {
        self.memory.charged_bytes()
    }

    pub(super) fn is_shed(&self) -> bool {
        self.memory.is_shed()
    }

    pub(super) fn charge_for_input(&mut self, bytes: usize) {
        self.memory.set_task_input_bytes(bytes);
        self.update_charge();
    }

    /// The connection has set a watch, and its watches take `bytes` in all.
    pub fn charge_for_watches(&mut self, bytes: usize) {
        self.memory.set_watch_bytes(bytes);
        self.update_charge();
    }

    /// Watches have fired or been removed, and the rest take `bytes`. The charge falls with the
    /// next packet, which usually follows at once.
    pub fn record_remaining_watches(&mut self, bytes: usize) {
        self.memory.set_watch_bytes(bytes);
    }

    /// See [`MemoryAccount::must_wait`].
    #[inline]
    pub fn must_wait_for_memory(
        &mut self,
        budget: &Budget,
        now: Duration,
        reply_bytes: impl FnOnce() -> usize,
    ) -> bool {
        self.memory.must_wait(budget, self.waker.as_ref(), now, reply_bytes)
    }

    /// Closes the connection to free its memory, unless it is charged nothing. The caller must see
    /// that the connection's task wakes.
    #[cold]
    pub(super) fn shed(&mut self) {
        if self.memory.charged_bytes() > 0 {
            self.memory.mark_shed(self.session.id());
            self.release();
        }
    }

    #[inline]
    fn update_charge(&mut self) {
        let own_bytes =
            self.output.capacity() + self.queue.allocated_bytes() + self.credentials.memory_bytes();
        let fits_in_budget = self.memory.update_charge(own_bytes);
        if !fits_in_budget {
            self.shed();
        }
    }
}

fn free_if_empty(buffer: &mut Vec<u8>) {
    if buffer.is_empty() && buffer.capacity() > SMALL_BUFFER_BYTES {
        *buffer = Vec::new();
    }
}
