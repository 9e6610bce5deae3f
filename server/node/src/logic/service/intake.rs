//! Takes up a connection's requests, in order.
//!
//! A write goes to the uplink at once. A read is answered at once unless writes are in flight
//! before it; then it waits, and is answered right after the last of them is applied, so that it
//! sees those writes and none that the connection sent later.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use consort_backup::CHUNK_PATH;
use consort_tree::Session;
use consort_wire::{
    ConnectRequest, ConnectResponse, ErrorCode, OpCode, Request, RequestHeader, reply, split_frame,
};
use parking_lot::MutexGuard;

use super::connection::{Inner, Pending, Stage};
use super::lease::Gate;
use super::reads::{Asked, Reading};
use super::{Connection, Next, Service, State, reconfig};
use crate::logic::replica::is_logged;
use crate::logic::statistics::Tally;
use crate::logic::transaction::{Handshake, Header};

/// No request is taken up while this much output waits.
const OUTPUT_HIGH_WATER: usize = 128 << 10;
const MAX_PENDING: usize = 4096;
/// Reads behind a write are answered whether or not the client reads, so their replies are bounded
/// by an estimate. The least weight allows for nodes that the write is about to enlarge.
const MAX_DEFERRED_WEIGHT: usize = 1 << 20;
const MIN_READ_WEIGHT: usize = MAX_DEFERRED_WEIGHT / 64;
/// A read whose reply is this large waits while the clients' budget is nearly spent.
const LARGE_REPLY_BYTES: usize = 32 << 10;
/// Room that does not come within this time is held by clients that have stopped reading. The read
/// then goes ahead, and they are shed. It is shorter than any usual client waits for a reply.
const ROOM_PATIENCE: Duration = Duration::from_secs(2);
/// A guess at a child's name, with its length.
const NAME_BYTES: usize = 32;

impl Service {
    /// Takes requests from the front of `input`, and refills `output` if that is empty. `waker`
    /// hears when there is reason to call again.
    pub fn exchange(
        &self,
        connection: &Arc<Connection>,
        input: &mut &[u8],
        output: &mut Vec<u8>,
        waker: &Waker,
    ) -> Next {
        let next = self.take_up(connection, input, output, waker);
        if self.budget.is_exceeded() {
            self.budget.shed_heaviest(self.connections().iter());
        }
        next
    }

    fn take_up(
        &self,
        connection: &Arc<Connection>,
        input: &mut &[u8],
        output: &mut Vec<u8>,
        waker: &Waker,
    ) -> Next {
        let state = (!input.is_empty()).then(|| self.state.read());
        let inner = &mut *connection.inner.lock();
        inner.waker.get_or_insert_with(|| waker.clone());
        let next = match &state {
            _ if inner.finishing || inner.closed => Next::Wait,
            Some(state) => Intake::new(self, state, connection, inner).run(input),
            None => Next::Read,
        };
        if output.is_empty() && !inner.output.is_empty() {
            std::mem::swap(output, &mut inner.output);
        }
        if inner.is_over() {
            output.append(&mut inner.output);
        }
        if inner.is_over() || !self.may_keep_buffers(connection) {
            inner.give_back_buffers(output);
        }
        inner.elsewhere.output = output.capacity();
        inner.recharge();
        if inner.is_over() { Next::Close } else { next }
    }
}

struct Intake<'a, 'input> {
    service: &'a Service,
    state: &'a State,
    connection: &'a Arc<Connection>,
    inner: &'a mut Inner,
    now: Duration,
    tally: Tally,
    /// Whole frames that are yet to go to the uplink.
    writes: Vec<&'input [u8]>,
}

/// What became of one frame.
enum Step {
    Taken,
    /// It stays in the input.
    Left,
    /// It is taken, and the connection's task has something to do.
    Then(Next),
}

impl<'a, 'input> Intake<'a, 'input> {
    fn new(
        service: &'a Service,
        state: &'a State,
        connection: &'a Arc<Connection>,
        inner: &'a mut Inner,
    ) -> Self {
        let (now, tally, writes) = (service.now().uptime, Tally::default(), Vec::new());
        Self { service, state, connection, inner, now, tally, writes }
    }

    fn run(mut self, input: &mut &'input [u8]) -> Next {
        let (gate, draining) = {
            let mut lease = self.service.lease.lock();
            (lease.knock(self.now, self.inner), lease.draining)
        };
        self.inner.finishing |= draining;
        self.inner.held = false;
        let next = loop {
            if self.inner.finishing || self.inner.closed {
                break Next::Wait;
            }
            let mut rest = *input;
            let frame = match split_frame(&mut rest, self.service.settings.max_frame) {
                Ok(Some(_)) => &input[..input.len() - rest.len()],
                Ok(None) => break Next::Read,
                Err(error) => {
                    let from = self.connection.address;
                    tracing::info!(%from, "closing a connection: {error}, beyond jute.maxbuffer");
                    self.inner.finishing = true;
                    continue;
                }
            };
            let step = self.take(frame, gate);
            if matches!(step, Step::Left) {
                break Next::Wait;
            }
            *input = rest;
            self.tally.received += 1;
            if let Step::Then(next) = step {
                break next;
            }
        };
        self.submit_writes();
        if self.tally.received > 0 {
            self.inner.touched = self.now;
            self.inner.info.traffic.received += self.tally.received;
        }
        self.service.settle(&mut self.tally);
        next
    }

    /// `frame` includes its length.
    fn take(&mut self, frame: &'input [u8], gate: Gate) -> Step {
        match (self.inner.stage, gate) {
            (Stage::Opening { .. }, _) => Step::Left,
            (Stage::ReadOnly, _) | (Stage::Attached { .. }, Gate::Open) => self.request(frame),
            (Stage::Greeting, Gate::Open | Gate::Lost) => self.handshake(&frame[4..], gate),
            _ => self.hold(),
        }
    }

    fn hold(&mut self) -> Step {
        self.inner.held = true;
        Step::Left
    }

    fn close(&mut self, why: &'static str) -> Step {
        self.inner.close(why);
        Step::Taken
    }

    fn handshake(&mut self, frame: &[u8], gate: Gate) -> Step {
        let Ok(request) = ConnectRequest::decode(frame) else {
            return self.close("its handshake is malformed");
        };
        let settings = &self.service.settings;
        let timeouts = &settings.timeouts_ms;
        let timeout_ms = request.timeout_ms.max(*timeouts.start()).min(*timeouts.end());
        if gate == Gate::Lost {
            return self.open_read_only(&request, timeout_ms);
        }
        let read_only = request.read_only.map(|_| false);
        let password = match (request.session_id, request.password.try_into()) {
            (0, _) => (settings.passwords)(),
            (_, Ok(password)) => password,
            (_, Err(_)) => {
                self.inner.send(|out| ConnectResponse::expired(read_only).encode(out));
                return self.close("its password is wrong");
            }
        };
        let mut uplink = self.service.uplink.lock();
        if !uplink.has_room(self.connection) {
            return self.hold();
        }
        let handshake = Handshake {
            member: settings.id,
            connection: self.connection.id,
            session: request.session_id,
            password,
            timeout_ms,
            last_zxid_seen: request.last_zxid_seen,
            asked_at: self.state.replica.zxid.0,
        };
        uplink.submit(&Header::Handshake(handshake), []);
        (self.inner.stage, self.inner.renewed) = (Stage::Opening { read_only }, self.now);
        Step::Taken
    }

    fn open_read_only(&mut self, request: &ConnectRequest, timeout_ms: i32) -> Step {
        let (settings, replica) = (&self.service.settings, &self.state.replica);
        let allowed = self.service.may_serve_read_only(self.state)
            && request.read_only == Some(true)
            && request.session_id == 0
            && request.last_zxid_seen <= replica.zxid.0 as i64;
        if !allowed {
            return self.close("there is no quorum");
        }
        // No replicated session has an epoch of 0 in its id.
        let id = i64::from(settings.id) << 56 | i64::from(self.connection.id as u32);
        let session = Session { id, timeout_ms, password: (settings.passwords)(), attachment: 0 };
        self.inner.welcome(session, Stage::ReadOnly, Some(true));
        Step::Taken
    }

    fn request(&mut self, frame: &'input [u8]) -> Step {
        let inner = &*self.inner;
        let is_full = inner.output.len() >= OUTPUT_HIGH_WATER || inner.pending.len() >= MAX_PENDING;
        if is_full || matches!(inner.pending.back(), Some(Pending::Reconfig { .. })) {
            return Step::Left;
        }
        let is_first = inner.pending.is_empty();
        let Ok((RequestHeader { xid, op }, body)) = RequestHeader::decode(&frame[4..]) else {
            self.inner.finishing = true;
            return Step::Taken;
        };
        let Some(op) = op else { return self.refuse(xid, ErrorCode::Unimplemented) };
        if !inner.credentials.suffice && !matches!(op, OpCode::Auth | OpCode::Sasl) {
            return self.refuse(xid, ErrorCode::AuthRequired);
        }
        let asked = Asked { xid, op, request: Request::decode(op, body), arrived: self.now };
        let step = match &asked.request {
            Ok(request) if is_logged(request) => self.write(&asked, frame),
            // These change what later requests mean, so earlier ones must be out of the way.
            Ok(Request::Auth { .. } | Request::Sasl { .. } | Request::Reconfig(_)) if !is_first => {
                Step::Left
            }
            Ok(Request::Auth { .. } | Request::Sasl { .. }) => self.authenticate(&asked),
            Ok(Request::Reconfig(request)) => self.reconfig(&asked, request),
            Ok(Request::GetData { path, .. }) if path.starts_with(CHUNK_PATH) => {
                self.backup(&asked, &path[CHUNK_PATH.len()..])
            }
            _ if is_first && self.must_wait_for_room(&asked) => self.hold(),
            _ if is_first => {
                let clients = &self.state.clients;
                let watches = || MutexGuard::map(clients.lock(), |clients| &mut clients.watches);
                self.reading().answer(&asked, watches);
                Step::Taken
            }
            _ => self.defer(&asked, &frame[4..]),
        };
        if op != OpCode::Ping && !matches!(step, Step::Left) {
            (self.inner.info.last_op, self.inner.info.last_xid) = (Some(op), xid);
        }
        step
    }

    /// Answers with `error` once its turn has come, and closes.
    fn refuse(&mut self, xid: i32, error: ErrorCode) -> Step {
        if !self.inner.pending.is_empty() {
            return Step::Left;
        }
        let zxid = self.state.replica.zxid.0 as i64;
        self.inner.send(|out| reply(out, xid, zxid, |_| Err(error))).ok();
        self.close("its request was refused")
    }

    fn write(&mut self, asked: &Asked, frame: &'input [u8]) -> Step {
        let closes = asked.op == OpCode::CloseSession;
        if self.inner.stage == Stage::ReadOnly {
            self.reading().reply(asked, |_| closes.then_some(()).ok_or(ErrorCode::NotReadOnly));
        } else if self.writes.is_empty() && !self.service.uplink.lock().has_room(self.connection) {
            return self.hold();
        } else {
            self.writes.push(frame);
            self.inner.pending.push_back(Pending::Logged { arrived: self.now, xid: asked.xid });
        }
        self.inner.finishing |= closes;
        Step::Taken
    }

    fn submit_writes(&mut self) {
        if self.writes.is_empty() {
            return;
        }
        let Stage::Attached { attachment } = self.inner.stage else {
            unreachable!("writes were taken from a connection that holds no session");
        };
        let session = self.inner.info.session;
        let caller = self.inner.credentials.encode_under(self.state.rules(&self.service.settings));
        let (caller_bytes, count) = (caller.len() as u32, self.writes.len() as u32);
        let header = Header::Requests { session, attachment, caller_bytes, count };
        let parts = [caller].into_iter().chain(self.writes.iter().copied());
        self.service.uplink.lock().submit(&header, parts);
    }

    /// Roughly the size of a read's reply.
    fn reply_bytes(&self, asked: &Asked) -> usize {
        let stat =
            |path| self.state.replica.tree.lookup(path).map(|found| found.0).unwrap_or_default();
        match asked.request {
            Ok(Request::GetData { path, .. }) => stat(path).data_length as usize,
            Ok(Request::GetChildren { path, .. }) => stat(path).num_children as usize * NAME_BYTES,
            Ok(Request::MultiRead(_) | Request::GetEphemerals { .. }) => MAX_DEFERRED_WEIGHT,
            _ => 0,
        }
    }

    #[inline]
    fn must_wait_for_room(&mut self, asked: &Asked) -> bool {
        let budget = &self.service.budget;
        if !budget.is_tight() {
            self.inner.short_of_room_since = None;
            return false;
        }
        let Some(waker) = &self.inner.waker else { return false };
        if self.reply_bytes(asked) < LARGE_REPLY_BYTES {
            return false;
        }
        if budget.has_room_or_wake(waker) {
            self.inner.short_of_room_since = None;
            return false;
        }
        self.now < *self.inner.short_of_room_since.get_or_insert(self.now) + ROOM_PATIENCE
    }

    fn defer(&mut self, asked: &Asked, frame: &[u8]) -> Step {
        let weight = (frame.len() + self.reply_bytes(asked)).max(MIN_READ_WEIGHT);
        let inner = &mut *self.inner;
        if inner.deferred_weight + weight > MAX_DEFERRED_WEIGHT {
            return Step::Left;
        }
        inner.deferred_weight += weight;
        inner.deferred.extend_from_slice(frame);
        inner.pending.push_back(Pending::Read { arrived: self.now, length: frame.len(), weight });
        Step::Taken
    }

    fn authenticate(&mut self, asked: &Asked) -> Step {
        let (settings, Inner { credentials, output, .. }) =
            (&self.service.settings, &mut *self.inner);
        let outcome = match asked.request {
            Ok(Request::Auth { scheme, credential }) => {
                credentials.authenticate(settings, asked.xid, (scheme, credential), output)
            }
            Ok(Request::Sasl { token }) => {
                credentials.step_sasl(settings, asked.xid, token, output)
            }
            _ => Err(ErrorCode::AuthFailed),
        };
        self.reading().count(asked, outcome);
        if outcome.is_ok() { Step::Taken } else { self.close("it failed to authenticate") }
    }

    fn reconfig(&mut self, asked: &Asked, request: &consort_wire::Reconfig) -> Step {
        match reconfig::plan(&self.service.settings, &self.state.replica, self.inner, request) {
            Ok(change) => {
                self.inner
                    .pending
                    .push_back(Pending::Reconfig { arrived: self.now, xid: asked.xid });
                Step::Then(Next::Reconfigure(change))
            }
            Err(error) => {
                self.reading().reply(asked, |_| Err(error));
                Step::Taken
            }
        }
    }

    fn backup(&mut self, asked: &Asked, chunk: &str) -> Step {
        if !self.inner.pending.is_empty() {
            return Step::Left;
        }
        let replica = &self.state.replica;
        self.reading().answer_backup(asked, replica, chunk);
        Step::Taken
    }

    fn reading(&mut self) -> Reading<'_> {
        let (replica, connection) = (&self.state.replica, self.connection.id);
        let (inner, tally) = (&mut *self.inner, &mut self.tally);
        let budget = &*self.service.budget;
        Reading { tree: &replica.tree, zxid: replica.zxid, connection, budget, inner, tally }
    }
}
