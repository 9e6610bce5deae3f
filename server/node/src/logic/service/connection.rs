//! One client connection: its session, the requests that await their turn, and its unsent output.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::BytesMut;
use consort_security::Login;
use consort_tree::Session;
use consort_wire::{ConnectResponse, OpCode};
use consort_zab::{Change, Now};
use parking_lot::Mutex;

use super::auth::Credentials;
use super::budget::{Budget, Charge};
use super::download::Download;
use crate::logic::statistics::Traffic;

/// An empty buffer up to this size is never worth giving back.
const SMALL_BUFFER_BYTES: usize = 1 << 10;
/// A client that has sent nothing for this long gives back its empty buffers.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// What is known of a client before it says anything.
pub struct Arrival {
    pub address: SocketAddr,
    pub host: Option<String>,
    pub x509: Option<Login>,
}

impl From<SocketAddr> for Arrival {
    fn from(address: SocketAddr) -> Self {
        Self { address, host: None, x509: None }
    }
}

/// What a connection's task should do after an [exchange](super::Service::exchange).
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// Every whole request has been taken.
    Read,
    /// Try again when woken, or when the output has been sent.
    Wait,
    /// Have this change made, and report to [`Service::reconfigured`](super::Service::reconfigured).
    Reconfigure(Change),
    /// Send the output, and close.
    Close,
}

pub struct Connection {
    /// Unique within the process.
    pub id: u64,
    pub address: SocketAddr,
    pub(super) inner: Mutex<Inner>,
    /// As of the last tick.
    is_idle: AtomicBool,
}

/// What the four-letter words show of a connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConnectionInfo {
    /// 0 until the handshake is answered.
    pub session: i64,
    pub timeout: Duration,
    /// Milliseconds since 1970.
    pub established_ms: i64,
    pub outstanding: usize,
    pub traffic: Traffic,
    pub last_op: Option<OpCode>,
    pub last_xid: i32,
    pub last_zxid: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Greeting,
    /// The handshake is in the log. Its answer has a read-only byte if the request had one.
    Opening {
        read_only: Option<bool>,
    },
    Attached {
        attachment: u64,
    },
    /// The session exists only here, while this member has no quorum.
    ReadOnly,
}

/// A request whose reply must wait.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    Logged {
        arrived: Duration,
        xid: i32,
    },
    /// A read behind a write. Its frame is the next `length` bytes of `deferred`.
    Read {
        arrived: Duration,
        length: usize,
        /// Roughly the size of its reply.
        weight: usize,
    },
    /// Nothing is taken up behind it.
    Reconfig {
        arrived: Duration,
        xid: i32,
    },
}

pub(super) struct Inner {
    pub stage: Stage,
    pub info: ConnectionInfo,
    pub credentials: Credentials,
    pub pending: VecDeque<Pending>,
    pub deferred: BytesMut,
    /// The sum of the waiting reads' weights.
    pub deferred_weight: usize,
    pub output: Vec<u8>,
    pub download: Option<Box<Download>>,
    /// When the client last showed life.
    pub touched: Duration,
    /// When the last renewal that the leader confirmed was sent.
    pub renewed: Duration,
    /// It has requests that wait for this member's lease or for room in the uplink.
    pub held: bool,
    /// Since when its large reads have found the member's budget nearly spent.
    pub short_of_room_since: Option<Duration>,
    /// No more requests are taken up.
    pub finishing: bool,
    pub closed: bool,
    pub waker: Option<Waker>,
    pub elsewhere: HeldElsewhere,
    charge: Charge,
    /// It was closed to free memory, so its output is not to be sent.
    is_shed: bool,
}

/// The bytes that others hold for a connection, as they last said.
#[derive(Default)]
pub(super) struct HeldElsewhere {
    /// The buffers of the connection's task.
    pub input: usize,
    pub output: usize,
    pub watches: usize,
}

impl Connection {
    pub(super) fn new(
        id: u64,
        address: SocketAddr,
        credentials: Credentials,
        budget: Arc<Budget>,
        now: Now,
    ) -> Self {
        let inner = Inner {
            stage: Stage::Greeting,
            info: ConnectionInfo { established_ms: now.wall_ms, ..ConnectionInfo::default() },
            credentials,
            pending: VecDeque::new(),
            deferred: BytesMut::new(),
            deferred_weight: 0,
            output: Vec::new(),
            download: None,
            touched: now.uptime,
            renewed: now.uptime,
            held: false,
            short_of_room_since: None,
            finishing: false,
            closed: false,
            waker: None,
            elsewhere: HeldElsewhere::default(),
            charge: Charge::new(budget),
            is_shed: false,
        };
        Self { id, address, inner: Mutex::new(inner), is_idle: AtomicBool::new(false) }
    }

    pub fn info(&self) -> ConnectionInfo {
        let inner = self.inner.lock();
        ConnectionInfo { outstanding: inner.pending.len(), ..inner.info }
    }

    pub fn reset_traffic(&self) {
        self.inner.lock().info.traffic = Traffic::default();
    }

    /// Closes the connection once the requests taken up so far are answered.
    pub fn finish(&self) {
        self.inner.lock().finishing = true;
        self.wake();
    }

    /// Tells the member how large the buffer for this connection's input has become.
    pub fn hold_input(&self, bytes: usize) {
        let mut inner = self.inner.lock();
        inner.elsewhere.input = bytes;
        inner.recharge();
        if inner.is_shed {
            drop(inner);
            self.wake();
        }
    }

    /// Ready once the connection has been closed to free memory. Its task must then drop its
    /// buffers, without trying to send them.
    pub fn poll_shed(&self, cx: &mut Context) -> Poll<()> {
        let mut inner = self.inner.lock();
        inner.waker = Some(cx.waker().clone());
        if inner.is_shed { Poll::Ready(()) } else { Poll::Pending }
    }

    pub(super) fn charged_bytes(&self) -> usize {
        self.inner.lock().charge.bytes()
    }

    pub(super) fn shed(&self) {
        self.inner.lock().shed();
        self.wake();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_idle.load(Relaxed)
    }

    /// Wakes a connection that has just gone idle, for it to give back its empty buffers.
    pub(super) fn check_idleness(&self, silent_for: Duration) {
        let is_idle = silent_for > IDLE_AFTER;
        if is_idle != self.is_idle() {
            self.is_idle.store(is_idle, Relaxed);
            if is_idle && self.charged_bytes() > 0 {
                self.wake();
            }
        }
    }

    pub(super) fn close(&self, why: &'static str) {
        self.inner.lock().close(why);
        self.wake();
    }

    pub(super) fn wake(&self) {
        let waker = self.inner.lock().waker.take();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Inner {
    /// The caller must see to it that the connection's task wakes.
    pub fn close(&mut self, why: &'static str) {
        if !std::mem::replace(&mut self.closed, true) {
            tracing::debug!("closing the connection of session {:#x}: {why}", self.info.session);
        }
    }

    pub fn is_over(&self) -> bool {
        let is_idle = self.pending.is_empty() && !matches!(self.stage, Stage::Opening { .. });
        self.closed || self.finishing && is_idle
    }

    /// Answers the handshake.
    pub fn welcome(&mut self, session: Session, stage: Stage, read_only: Option<bool>) {
        let Session { id: session_id, timeout_ms, password, .. } = session;
        self.stage = stage;
        self.info.session = session_id;
        self.info.timeout = Duration::from_millis(timeout_ms as u64);
        self.send(|out| {
            ConnectResponse { timeout_ms, session_id, password, read_only }.encode(out)
        });
    }

    /// Adds one message to the output.
    pub fn send<T>(&mut self, message: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let result = message(&mut self.output);
        self.count_sent();
        result
    }

    /// Accounts for a message that has just been added to the output.
    pub fn count_sent(&mut self) {
        self.info.traffic.sent += 1;
        self.recharge();
    }

    /// Brings the connection's share of the member's budget up to date.
    #[inline]
    pub fn recharge(&mut self) {
        let HeldElsewhere { input, output, watches } = self.elsewhere;
        let waiting = self.deferred.capacity() + self.pending.capacity() * size_of::<Pending>();
        let identities = 2 * self.credentials.encoded.len();
        let bytes = input + output + watches + waiting + identities + self.output.capacity();
        if !self.charge.set(bytes) {
            self.shed();
        }
    }

    /// Frees those of its buffers that are empty, and `output`, its task's, if that is.
    pub fn give_back_buffers(&mut self, output: &mut Vec<u8>) {
        for buffer in [output, &mut self.output] {
            if buffer.is_empty() && buffer.capacity() > SMALL_BUFFER_BYTES {
                *buffer = Vec::new();
            }
        }
        if self.pending.is_empty() {
            self.pending.shrink_to(SMALL_BUFFER_BYTES / size_of::<Pending>());
            self.deferred = BytesMut::new();
        }
    }

    /// The socket has closed. Queues may still point at the connection, and must not keep its memory.
    pub fn release(&mut self) {
        self.closed = true;
        self.output = Vec::new();
        self.download = None;
        self.charge.cancel();
    }

    /// The caller must see to it that the connection's task wakes.
    #[cold]
    fn shed(&mut self) {
        let bytes = self.charge.bytes();
        if bytes == 0 {
            return;
        }
        let connections_shed = self.charge.write_off();
        self.is_shed = true;
        self.release();
        // A client that is shed may come straight back, and must not flood the log.
        if connections_shed <= 64 || connections_shed.is_power_of_two() {
            tracing::warn!(
                connections_shed,
                "closing the connection of session {:#x}: clients hold more memory than \
                 consort.clientMemory allows, and it holds the most, {bytes} bytes, of which {} \
                 are watches",
                self.info.session,
                self.elsewhere.watches
            );
        }
    }
}
