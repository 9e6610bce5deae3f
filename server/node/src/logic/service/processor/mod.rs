//! Processes a connection's requests, in order.
//!
//! A write goes to the consensus queue at once. A read is answered at once unless writes are in
//! flight before it. Then it is deferred, and answered right after the last of them is applied, so
//! that it sees those writes and none that the connection sent later.

mod handshake;

use std::net::SocketAddr;
use std::time::Duration;

use consort_backup::CHUNK_PATH;
use consort_wire::{
    ErrorCode, OpCode, Put, Reconfig, Request, RequestHeader, Stat, reply, split_frame,
};

use super::budget::Budget;
use super::capacity::Capacity;
use super::connection::{AwaitedReply, ConnectionState, Stage};
use super::leaf_locks::LeafLocks;
use super::lease::LeaseStatus;
use super::reads::{RequestInfo, Responder, estimate_reply_bytes};
use super::{Next, Settings, reconfig};
use crate::logic::replica::{Replica, goes_through_log};
use crate::logic::statistics::StatsBatch;
use crate::logic::transaction::Header;

/// Every frame begins with its length.
const LENGTH_BYTES: usize = 4;

/// One pass over a connection's input. The state and the connection stay locked throughout.
pub(super) struct RequestProcessor<'a, 'input> {
    pub settings: &'a Settings,
    pub budget: &'a Budget,
    pub replica: &'a Replica,
    pub capacity: &'a Capacity,
    pub locks: LeafLocks<'a>,
    pub connection: &'a mut ConnectionState,
    pub address: SocketAddr,
    pub lease_status: LeaseStatus,
    pub now: Duration,
    pub stats: &'a mut StatsBatch,
    /// The frames of the writes accepted in this pass, which are submitted together at its end.
    pub writes: Vec<&'input [u8]>,
}

/// What became of one frame.
enum Step {
    Consumed,
    /// It stays in the input, to be tried again.
    Blocked,
    /// It is consumed, and the connection's task has something to do before the next.
    ConsumedThen(Next),
}

impl<'input> RequestProcessor<'_, 'input> {
    /// Consumes frames from the front of `input` until one must wait or none is left.
    pub fn run(mut self, input: &mut &'input [u8]) -> Next {
        self.connection.session_mut().set_throttled(false);
        let next = self.process_frames(input);
        self.submit_writes();
        if self.stats.received > 0 {
            self.connection.session_mut().touch(self.now);
            self.connection.stats_mut().count_received(self.stats.received);
        }
        next
    }

    fn process_frames(&mut self, input: &mut &'input [u8]) -> Next {
        while self.connection.accepts_requests() {
            let mut rest = *input;
            let frame = match split_frame(&mut rest, self.settings.max_frame) {
                Ok(Some(_)) => &input[..input.len() - rest.len()],
                Ok(None) => return Next::Read,
                Err(error) => {
                    let from = self.address;
                    tracing::info!(%from, "closing a connection: {error}, beyond jute.maxbuffer");
                    self.connection.finish();
                    return Next::Wait;
                }
            };
            let step = self.process_frame(frame);
            if matches!(step, Step::Blocked) {
                return Next::Wait;
            }
            *input = rest;
            self.stats.received += 1;
            if let Step::ConsumedThen(next) = step {
                return next;
            }
        }
        Next::Wait
    }

    /// `frame` includes its length.
    fn process_frame(&mut self, frame: &'input [u8]) -> Step {
        match self.connection.session().stage() {
            Stage::AwaitingHandshake if self.lease_status == LeaseStatus::Lapsed => self.throttle(),
            Stage::AwaitingHandshake => self.handshake(&frame[LENGTH_BYTES..]),
            Stage::Connecting { .. } => Step::Blocked,
            // Without a lease this member may be cut off, and the leader may have expired the
            // session. An answer would let the client go on believing that it holds its locks.
            Stage::Attached { .. } if self.lease_status != LeaseStatus::Valid => self.throttle(),
            Stage::Attached { .. } | Stage::ReadOnly => self.request(frame),
        }
    }

    /// Leaves the frame in the input because of this member, and not through the client's fault.
    fn throttle(&mut self) -> Step {
        self.connection.session_mut().set_throttled(true);
        Step::Blocked
    }

    fn close(&mut self, why: &'static str) -> Step {
        self.connection.close(why);
        Step::Consumed
    }

    /// Whether every earlier request has been answered, so that a reply now would be in order.
    fn is_first_in_line(&self) -> bool {
        self.connection.queue().is_empty()
    }

    fn request(&mut self, frame: &'input [u8]) -> Step {
        if !self.connection.has_room_for_request() {
            return Step::Blocked;
        }
        let Ok((RequestHeader { xid, op }, body)) = RequestHeader::decode(&frame[LENGTH_BYTES..])
        else {
            // Without an xid there is no way to answer it.
            self.connection.finish();
            return Step::Consumed;
        };
        let Some(op) = op else { return self.refuse(xid, ErrorCode::Unimplemented) };
        let is_authentication = matches!(op, OpCode::Auth | OpCode::Sasl);
        if self.connection.credentials().lacks_required_scheme() && !is_authentication {
            return self.refuse(xid, ErrorCode::AuthRequired);
        }

        let info = RequestInfo { xid, op, arrived: self.now };
        let is_first = self.is_first_in_line();
        let decoded = Request::decode(op, body);
        let step = match &decoded {
            Ok(request) if goes_through_log(request) => self.write(info, frame),
            // These change what other requests mean. Earlier ones must be out of the way, or they
            // would be judged by identities that the client added after it sent them.
            Ok(Request::Auth { .. } | Request::Sasl { .. } | Request::Reconfig(_)) if !is_first => {
                Step::Blocked
            }
            Ok(request @ (Request::Auth { .. } | Request::Sasl { .. })) => {
                self.authenticate(info, request)
            }
            Ok(Request::Reconfig(request)) => self.reconfig(info, request),
            Ok(Request::GetData { path, .. }) if path.starts_with(CHUNK_PATH) => {
                self.download_backup(info, &path[CHUNK_PATH.len()..])
            }
            // What is left is a read, or has a malformed body and is answered with an error.
            _ if is_first => self.read(info, decoded.as_ref().ok()),
            _ => self.defer_read(decoded.as_ref().ok(), &frame[LENGTH_BYTES..]),
        };
        if !matches!(step, Step::Blocked) {
            self.connection.stats_mut().record_request(op, xid);
        }
        step
    }

    /// Answers with `error` once the request's turn has come, and closes.
    fn refuse(&mut self, xid: i32, error: ErrorCode) -> Step {
        if !self.is_first_in_line() {
            return Step::Blocked;
        }
        let zxid = self.replica.zxid.0 as i64;
        self.connection.send(|out| reply(out, xid, zxid, |_| Err(error))).ok();
        self.close("its request was refused")
    }

    fn write(&mut self, info: RequestInfo, frame: &'input [u8]) -> Step {
        let closes_session = info.op == OpCode::CloseSession;
        if self.connection.session().stage() == Stage::ReadOnly {
            // The session is local, so closing it needs no quorum.
            let result = if closes_session { Ok(()) } else { Err(ErrorCode::NotReadOnly) };
            self.responder().reply(info, |_| result);
        } else {
            // Only the first write of a pass asks for room, which saves a lock for each other one.
            if self.writes.is_empty() && !self.locks.has_room_or_wake() {
                return self.throttle();
            }
            self.writes.push(frame);
            let awaited = AwaitedReply { xid: info.xid, arrived: info.arrived };
            self.connection.queue_mut().push_write(awaited);
        }
        if closes_session {
            self.connection.finish();
        }
        Step::Consumed
    }

    fn submit_writes(&mut self) {
        if self.writes.is_empty() {
            return;
        }
        let Stage::Attached { attachment } = self.connection.session().stage() else {
            unreachable!("writes were taken from a connection that holds no session");
        };
        let session = self.connection.session().id();
        let rules = self.settings.write_rules(self.replica.version(), self.capacity.limit_bytes());
        let caller = self.connection.credentials_mut().encoded_caller(rules);
        let header = Header::Requests {
            session,
            attachment,
            caller_bytes: caller.len() as u32,
            count: self.writes.len() as u32,
        };
        let parts = [caller].into_iter().chain(self.writes.iter().copied());
        self.locks.submit(&header, parts);
    }

    /// `request` is `None` if its body is malformed.
    #[inline]
    fn read(&mut self, info: RequestInfo, request: Option<&Request>) -> Step {
        let reply_bytes = || estimate_reply_bytes(&self.replica.tree, request);
        if self.connection.must_wait_for_memory(self.budget, self.now, reply_bytes) {
            return self.throttle();
        }
        let mut responder = Responder::new(self.replica, self.budget, self.connection, self.stats);
        responder.answer(info, request, || self.locks.watches());
        Step::Consumed
    }

    fn defer_read(&mut self, request: Option<&Request>, frame: &[u8]) -> Step {
        let reply_bytes = estimate_reply_bytes(&self.replica.tree, request);
        if self.connection.queue_mut().try_defer_read(frame, reply_bytes, self.now) {
            Step::Consumed
        } else {
            Step::Blocked
        }
    }

    fn authenticate(&mut self, info: RequestInfo, request: &Request) -> Step {
        let settings = self.settings;
        let result = self.responder().send_reply(info, |out, credentials| match *request {
            Request::Auth { scheme, credential } => {
                credentials.authenticate(settings, info.xid, scheme, credential, out)
            }
            Request::Sasl { token } => credentials.step_sasl(settings, info.xid, token, out),
            _ => Err(ErrorCode::AuthFailed),
        });
        if result.is_ok() { Step::Consumed } else { self.close("it failed to authenticate") }
    }

    fn reconfig(&mut self, info: RequestInfo, request: &Reconfig) -> Step {
        match reconfig::validate(self.settings, self.replica, self.connection, request) {
            Ok(change) => {
                let awaited = AwaitedReply { xid: info.xid, arrived: info.arrived };
                self.connection.queue_mut().push_reconfig(awaited);
                Step::ConsumedThen(Next::Reconfigure(change))
            }
            Err(error) => {
                self.responder().reply(info, |_| Err(error));
                Step::Consumed
            }
        }
    }

    /// Answers a `getData` of [`CHUNK_PATH`] followed by `number`.
    fn download_backup(&mut self, info: RequestInfo, number: &str) -> Step {
        if !self.is_first_in_line() {
            return Step::Blocked;
        }
        // A backup holds every znode, whatever its ACL.
        let chunk = if self.connection.credentials().is_super_user() {
            self.connection.download_mut().read_chunk(self.replica, number)
        } else {
            Err(ErrorCode::NoAuth)
        };
        self.responder().reply(info, |out| {
            out.put_buffer(Some(&chunk?)).put_record(&Stat::default());
            Ok(())
        });
        Step::Consumed
    }

    fn responder(&mut self) -> Responder<'_> {
        Responder::new(self.replica, self.budget, self.connection, self.stats)
    }
}
