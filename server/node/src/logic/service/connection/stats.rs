//! What the four-letter words show of a connection.

use std::time::Duration;

use consort_wire::OpCode;
use consort_zab::Zxid;

use super::SessionState;
use crate::logic::statistics::Traffic;

/// One connection's line in `cons` and `stat`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ConnectionInfo {
    /// The session's id, or 0 until the handshake is answered.
    pub session: i64,
    /// The negotiated session timeout.
    pub timeout: Duration,
    /// When the client connected, in milliseconds since 1970.
    pub established_ms: i64,
    /// How many requests have been accepted and not yet answered.
    pub outstanding: usize,
    /// The packets received and sent.
    pub traffic: Traffic,
    /// The last request other than a ping.
    pub last_op: Option<OpCode>,
    /// The xid of that request.
    pub last_xid: i32,
    /// The last transaction that was applied when the last reply was made.
    pub last_zxid: i64,
}

/// A connection's counters. No decision depends on them.
#[derive(Default)]
pub(in crate::logic::service) struct ConnectionStats {
    established_ms: i64,
    traffic: Traffic,
    last_op: Option<OpCode>,
    last_xid: i32,
    last_zxid: i64,
}

impl ConnectionStats {
    pub(super) fn new(established_ms: i64) -> Self {
        Self { established_ms, ..Self::default() }
    }

    pub fn count_received(&mut self, packets: u64) {
        self.traffic.received += packets;
    }

    pub(super) fn count_sent(&mut self) {
        self.traffic.sent += 1;
    }

    pub fn record_request(&mut self, op: OpCode, xid: i32) {
        if op != OpCode::Ping {
            self.last_op = Some(op);
            self.last_xid = xid;
        }
    }

    pub fn record_reply(&mut self, zxid: Zxid) {
        self.last_zxid = zxid.0 as i64;
    }

    pub(super) fn reset_traffic(&mut self) {
        self.traffic = Traffic::default();
    }

    pub(super) fn info(&self, session: &SessionState, outstanding: usize) -> ConnectionInfo {
        ConnectionInfo {
            session: session.id(),
            timeout: session.timeout(),
            established_ms: self.established_ms,
            outstanding,
            traffic: self.traffic,
            last_op: self.last_op,
            last_xid: self.last_xid,
            last_zxid: self.last_zxid,
        }
    }
}
