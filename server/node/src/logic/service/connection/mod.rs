//! One client connection, as its task and the rest of the member share it.
//!
//! What changes is behind one lock, in [`ConnectionState`], whose parts have a file each.

mod memory;
mod queue;
mod session;
mod state;
mod stats;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use consort_security::Login;
use consort_zab::{Change, Now};
use parking_lot::{Mutex, MutexGuard};

pub(super) use self::queue::{AwaitedReply, MAX_DEFERRED_BYTES};
pub(super) use self::session::{SessionState, Stage};
pub(super) use self::state::ConnectionState;
pub use self::stats::ConnectionInfo;
use super::auth::Credentials;
use super::budget::Budget;

/// A client that has sent nothing for this long has its empty buffers freed.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// What is known of a client before it sends its first request.
pub struct Arrival {
    /// The client's end of the socket.
    pub address: SocketAddr,
    /// The client's host name, for ACLs in the `host` scheme.
    pub host: Option<String>,
    /// The identity in the client's TLS certificate.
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
    /// Read more from the socket: every whole request has been taken.
    Read,
    /// Try again when woken, or when the output has been sent.
    Wait,
    /// Have this change made, and report to
    /// [`Service::reconfigured`](super::Service::reconfigured).
    Reconfigure(Change),
    /// Send the output, and close.
    Close,
}

/// A client's connection, without its socket. It corresponds to ZooKeeper's `ServerCnxn`.
pub struct Connection {
    /// Unique within the process.
    pub id: u64,
    /// The client's end of the socket.
    pub address: SocketAddr,
    state: Mutex<ConnectionState>,
    /// As of the last tick.
    is_idle: AtomicBool,
}

impl Connection {
    pub(super) fn new(
        id: u64,
        address: SocketAddr,
        credentials: Credentials,
        budget: Arc<Budget>,
        now: Now,
    ) -> Self {
        let state = Mutex::new(ConnectionState::new(id, credentials, budget, now));
        Self { id, address, state, is_idle: AtomicBool::new(false) }
    }

    /// The connection's session and statistics, for `cons` and `stat`.
    pub fn info(&self) -> ConnectionInfo {
        self.lock().info()
    }

    /// Zeroes the connection's packet counts, for `crst`.
    pub fn reset_traffic(&self) {
        self.lock().stats_mut().reset_traffic();
    }

    /// Closes the connection once the requests accepted so far are answered.
    pub fn finish(&self) {
        self.lock().finish();
        self.wake();
    }

    /// The client has closed its side while its input still waits.
    ///
    /// If that input is its handshake, the client has given up and gone to another member. Submitted
    /// later, the handshake would take the session away from the connection that it has there.
    pub fn client_hung_up(&self) {
        let awaits_handshake = self.lock().session().stage() == Stage::AwaitingHandshake;
        if awaits_handshake {
            self.close("its client gave up waiting for a session");
        }
    }

    /// Charges the connection for the input buffer of its task, which now takes `bytes`.
    pub fn charge_for_input(&self, bytes: usize) {
        let mut state = self.lock();
        state.charge_for_input(bytes);
        if state.is_shed() {
            drop(state);
            self.wake();
        }
    }

    /// Ready once the connection has been closed to free memory. Its task must then drop its
    /// buffers, without trying to send them.
    pub fn poll_shed(&self, cx: &mut Context) -> Poll<()> {
        let mut state = self.lock();
        state.replace_waker(cx.waker());
        if state.is_shed() { Poll::Ready(()) } else { Poll::Pending }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, ConnectionState> {
        self.state.lock()
    }

    pub(super) fn charged_bytes(&self) -> usize {
        self.lock().charged_bytes()
    }

    /// Closes the connection to free its memory, and drops its unsent output.
    pub(super) fn shed(&self) {
        self.lock().shed();
        self.wake();
    }

    pub(super) fn is_idle(&self) -> bool {
        self.is_idle.load(Relaxed)
    }

    /// Wakes a connection that has just gone idle, so that it frees its empty buffers.
    pub(super) fn update_idleness(&self, silent_for: Duration) {
        let is_idle = silent_for > IDLE_AFTER;
        if is_idle != self.is_idle() {
            self.is_idle.store(is_idle, Relaxed);
            if is_idle && self.charged_bytes() > 0 {
                self.wake();
            }
        }
    }

    pub(super) fn close(&self, why: &'static str) {
        self.lock().close(why);
        self.wake();
    }

    /// Has the connection's task call [`exchange`](super::Service::exchange) again.
    pub(super) fn wake(&self) {
        let waker = self.lock().take_waker();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}
