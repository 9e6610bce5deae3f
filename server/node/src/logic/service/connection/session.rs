//! A connection's session: how far its handshake has come, and when it was last renewed.

use std::time::Duration;

use consort_tree::Session;

/// How far a connection has come in getting a session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::logic::service) enum Stage {
    /// The client's `ConnectRequest` has not been processed yet.
    AwaitingHandshake,
    /// The handshake is on its way through the log.
    Connecting {
        /// For the `ConnectResponse`, which has this field only if the request had it.
        read_only_flag: Option<bool>,
    },
    /// The connection holds a replicated session.
    Attached {
        /// The zxid of the handshake. Writes carry it, and are ignored once the session has moved.
        attachment: u64,
    },
    /// The session exists only on this member, and only while it has no quorum.
    ReadOnly,
}

#[derive(Clone, Copy)]
pub(in crate::logic::service) struct SessionState {
    stage: Stage,
    /// 0 until the handshake is answered.
    id: i64,
    timeout: Duration,
    /// When the client last showed that it is alive.
    last_heard: Duration,
    /// When the last renewal that the leader confirmed was sent. Before the first, it is when the
    /// handshake was submitted, and before that, when the client connected.
    last_renewed: Duration,
    /// The client has a request that waits for this member's lease, consensus queue or memory.
    is_throttled: bool,
}

impl SessionState {
    pub(super) fn new(now: Duration) -> Self {
        Self {
            stage: Stage::AwaitingHandshake,
            id: 0,
            timeout: Duration::ZERO,
            last_heard: now,
            last_renewed: now,
            is_throttled: false,
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.stage, Stage::Attached { .. })
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn last_renewed(&self) -> Duration {
        self.last_renewed
    }

    pub fn silent_for(&self, now: Duration) -> Duration {
        now.saturating_sub(self.last_heard)
    }

    /// Whether the client has been heard from since the last renewal that the leader confirmed.
    pub fn has_unconfirmed_activity(&self) -> bool {
        self.last_heard > self.last_renewed
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.is_throttled
    }

    pub fn set_throttled(&mut self, is_throttled: bool) {
        self.is_throttled = is_throttled;
    }

    /// Records that the client is alive.
    pub fn touch(&mut self, now: Duration) {
        self.last_heard = now;
    }

    /// The leader has confirmed a renewal that named this session, and was `sent` at that time.
    pub fn confirm_renewal(&mut self, sent: Duration) {
        self.last_renewed = sent;
    }

    /// The handshake has been submitted. It counts as a renewal, as the leader restarts the
    /// session's timeout when it applies it.
    pub fn start_connecting(&mut self, read_only_flag: Option<bool>, now: Duration) {
        self.stage = Stage::Connecting { read_only_flag };
        self.last_renewed = now;
    }

    pub(super) fn establish(&mut self, session: &Session, stage: Stage) {
        self.stage = stage;
        self.id = session.id;
        self.timeout = Duration::from_millis(session.timeout_ms as u64);
    }
}
