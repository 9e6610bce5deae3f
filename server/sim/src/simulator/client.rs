//! A ZooKeeper client that checks every frame that it gets against what it has been promised.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use consort_wire::{
    ConnectRequest, ConnectResponse, Create, CreateMode, Entry, ErrorCode, List, OpCode, Password,
    Reply, ReplyHeader, Request, SetWatches, xid,
};

use crate::register::{Answer, Ask, Call, Register};

/// The znode that all clients read and write; see [`crate::register`].
pub const REGISTER: &str = "/register";
/// The ephemeral znode whose owner holds the lock.
pub const LOCK: &str = "/lock";

/// What all clients have seen between them.
#[derive(Default)]
pub(super) struct ClientHistory {
    pub register: Register,
    /// The highest `czxid` that any holder of the lock has had, which is its fencing token.
    highest_token: i64,
    /// Every session id that has been given out.
    sessions: BTreeSet<i64>,
}

/// Something for a client to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Writes the register, whatever its version.
    Write,
    /// Writes the register if it still has the version that the client last saw.
    CompareAndSet,
    /// Reads the register.
    Read,
    /// Sends `sync`, and then reads the register.
    SyncedRead,
    /// Reads the register and leaves a watch on it.
    Watch,
    /// Takes the lock, or lets it go.
    Lock,
    /// Creates a znode. The reply is not checked; the members' trees must only stay equal.
    Create(&'static str, CreateMode),
    /// Deletes a znode. The reply is not checked.
    Delete(&'static str),
    /// Ends the session. The client then opens another.
    CloseSession,
}

/// A request that is yet to be answered.
struct InFlight {
    xid: i32,
    op: OpCode,
    expected: Expected,
}

/// What a reply is checked against.
#[derive(Clone, Copy, Debug)]
enum Expected {
    Register,
    Write(Call),
    Read { call: Call, watch: bool },
    Lock { highest_token: i64 },
    Close,
    Anything,
}

#[derive(Clone, Copy)]
struct Session {
    id: i64,
    password: Password,
    /// The register's version when a watch that has not fired was set.
    watching: Option<i32>,
    holds_lock: bool,
    is_closing: bool,
}

/// One client's session and requests. Its connections are made in `sockets.rs`.
#[derive(Default)]
pub struct Client {
    session: Option<Session>,
    /// Its session timeout: the one asked for, until a member has granted one.
    pub timeout: Duration,
    /// The handshake on its current connection has been answered.
    pub is_connected: bool,
    /// Frames that are yet to be sent.
    pub(super) output: Vec<u8>,
    in_flight: VecDeque<InFlight>,
    last_xid: i32,
    last_zxid: i64,
    /// The register's version as last seen; `None` until the register is known to exist.
    pub version: Option<i32>,
}

impl Client {
    pub(super) fn new(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// Its session, unless it has asked for that to end.
    pub fn session_id(&self) -> Option<i64> {
        self.session.filter(|session| !session.is_closing).map(|session| session.id)
    }

    /// Whether it is connected and all its requests have been answered.
    pub fn is_idle(&self) -> bool {
        self.is_connected && self.in_flight.is_empty()
    }

    /// How many of its requests are yet to be answered.
    pub fn outstanding(&self) -> usize {
        self.in_flight.len()
    }

    /// Whether it believes that it holds the lock, which after an expiry may be wrong.
    pub fn holds_lock(&self) -> bool {
        self.session.is_some_and(|session| session.holds_lock)
    }

    /// Whether it has a watch that has not fired.
    pub fn is_watching(&self) -> bool {
        self.session.is_some_and(|session| session.watching.is_some())
    }

    /// Whether it can begin a task: it is connected, has a session, and knows that the register
    /// exists.
    pub fn is_ready(&self) -> bool {
        self.is_connected && self.version.is_some() && self.session_id().is_some()
    }

    pub(super) fn send_connect_request(&mut self) {
        let (session_id, password) =
            self.session.map(|session| (session.id, session.password)).unwrap_or_default();
        ConnectRequest {
            last_zxid_seen: self.last_zxid,
            timeout_ms: self.timeout.as_millis() as i32,
            session_id,
            password: &password,
            read_only: Some(false),
        }
        .encode(&mut self.output);
    }

    pub(super) fn lose_connection(&mut self) {
        self.is_connected = false;
        self.output.clear();
        self.in_flight.clear();
        self.session.take_if(|session| session.is_closing);
    }

    /// Leaves its session to expire.
    pub(super) fn forget_session(&mut self) {
        self.session = None;
    }

    pub(super) fn ping(&mut self) {
        Request::Ping.encode(xid::PING, &mut self.output);
    }

    fn send(&mut self, request: Request, expected: Expected) {
        self.last_xid += 1;
        request.encode(self.last_xid, &mut self.output);
        self.in_flight.push_back(InFlight { xid: self.last_xid, op: request.op(), expected });
    }

    /// Does nothing unless it [is ready](Self::is_ready).
    pub(super) fn begin(&mut self, task: Task, history: &mut ClientHistory) {
        let ready = self.is_ready();
        let Some(session) = self.session.as_mut().filter(|_| ready) else { return };
        let id = session.id;
        match task {
            Task::Write => self.write(history.register.ask(id, Ask::Write), -1),
            Task::CompareAndSet => {
                let version = self.version.unwrap_or_default();
                self.write(history.register.ask(id, Ask::CompareAndSet(version)), version);
            }
            Task::Read | Task::Watch => {
                self.read(history.register.ask(id, Ask::Read), task == Task::Watch);
            }
            Task::SyncedRead => {
                self.send(Request::Sync { path: REGISTER }, Expected::Anything);
                self.read(history.register.ask(id, Ask::SyncedRead), false);
            }
            Task::Lock if session.holds_lock => {
                session.holds_lock = false;
                self.send(Request::Delete { path: LOCK, version: -1 }, Expected::Anything);
            }
            Task::Lock => {
                let create = Create::new(LOCK, &[], CreateMode::Ephemeral);
                let expected = Expected::Lock { highest_token: history.highest_token };
                self.send(Request::Create(Create { op: OpCode::Create2, ..create }), expected);
            }
            Task::Create(path, mode) => {
                let create = Create::new(path, &[7; 100], mode);
                let ttl_ms = if create.op == OpCode::CreateTtl { 300 } else { -1 };
                self.send(Request::Create(Create { ttl_ms, ..create }), Expected::Anything);
            }
            Task::Delete(path) => {
                self.send(Request::Delete { path, version: -1 }, Expected::Anything);
            }
            Task::CloseSession => {
                session.is_closing = true;
                self.send(Request::CloseSession, Expected::Close);
            }
        }
    }

    fn read(&mut self, call: Call, watch: bool) {
        self.send(Request::GetData { path: REGISTER, watch }, Expected::Read { call, watch });
    }

    /// The create comes first, so that a bad version has something to undo (C10).
    fn write(&mut self, call: Call, version: i32) {
        let (data, child) = (call.to_string(), format!("{REGISTER}/{call}"));
        let entries = [
            Request::Create(Create::new(&child, &[], CreateMode::PersistentSequential)),
            Request::SetData { path: REGISTER, data: Some(data.as_bytes()), version },
        ];
        self.send(Request::Multi(List::of(&entries)), Expected::Write(call));
    }

    /// False if the connection is of no more use.
    pub(super) fn receive(&mut self, frame: &[u8], history: &mut ClientHistory) -> bool {
        if !self.is_connected {
            return self.on_connect_response(ConnectResponse::decode(frame).unwrap(), history);
        }
        let (header, body) = ReplyHeader::decode(frame).unwrap();
        let session = self.session.as_mut().expect("a connected client has a session");
        if header.xid == xid::WATCH_EVENT {
            let version = session.watching.take().expect("C9: an event came without a watch");
            history.register.hear_of(version + 1);
            return true;
        }
        if header.xid < 0 {
            return true;
        }
        let InFlight { xid, op, expected } =
            self.in_flight.pop_front().expect("I5: a reply to nothing");
        assert_eq!(header.xid, xid, "I5: replies are out of order");
        if let Err(
            ErrorCode::SessionExpired | ErrorCode::SessionMoved | ErrorCode::ConnectionLoss,
        ) = header.outcome
        {
            return false;
        }
        assert!(header.zxid >= self.last_zxid, "I5: {header:?} follows {:#x}", self.last_zxid);
        self.last_zxid = header.zxid;
        match (expected, header.outcome.map(|()| Reply::decode(op, body).unwrap())) {
            (Expected::Register, Ok(_) | Err(ErrorCode::NodeExists)) => self.version = Some(0),
            (Expected::Write(call), Ok(Reply::Multi(entries))) => match entries.iter().last() {
                Some(Entry::Done(_, Reply::Stat(stat))) => {
                    self.observe_version(stat.version);
                    history.register.answer(call, Answer::Written { version: stat.version });
                }
                Some(Entry::Failed(ErrorCode::BadVersion)) => {
                    history.register.answer(call, Answer::BadVersion);
                }
                _ => panic!("I5: a write was answered by {entries:?}"),
            },
            (Expected::Read { call, watch }, Ok(Reply::Data(data, stat))) => {
                let (version, data) = (stat.version, data.unwrap_or_default().into());
                self.observe_version(version);
                history.register.answer(call, Answer::Read { version, data });
                if let Some(session) = self.session.as_mut().filter(|_| watch) {
                    session.watching = Some(version);
                }
            }
            (Expected::Lock { highest_token }, Ok(Reply::Created(_, stat))) => {
                assert!(stat.czxid > highest_token, "C5: a fencing token went back");
                history.highest_token = history.highest_token.max(stat.czxid);
                session.holds_lock = true;
            }
            (Expected::Lock { .. }, Err(ErrorCode::NodeExists)) | (Expected::Anything, _) => {}
            (Expected::Close, Ok(_)) => return false,
            (expected, reply) => panic!("I5: {expected:?} was answered by {reply:?}"),
        }
        true
    }

    /// A reply has shown this version. If that is a change, any watch must have fired first.
    fn observe_version(&mut self, version: i32) {
        let watched = self.session.and_then(|session| session.watching);
        assert!(watched.is_none_or(|at| at == version), "C9: a change came before its event");
        self.version = Some(version);
    }

    fn on_connect_response(
        &mut self,
        response: ConnectResponse,
        history: &mut ClientHistory,
    ) -> bool {
        let ConnectResponse { session_id: id, password, timeout_ms, .. } = response;
        if timeout_ms == 0 {
            assert!(self.session.take().is_some(), "C7: a new session was called expired");
            return false;
        }
        let session = self.session.get_or_insert_with(|| {
            assert!(history.sessions.insert(id), "C7: session {id:#x} was given out twice");
            Session { id, password, watching: None, holds_lock: false, is_closing: false }
        });
        assert_eq!(session.id, id, "C7: a session was quietly replaced");
        self.is_connected = true;
        self.timeout = Duration::from_millis(timeout_ms as u64);
        if session.watching.is_some() {
            let (zxid, data, none) = (self.last_zxid, List::of(&[REGISTER]), List::EMPTY);
            let watches = SetWatches {
                zxid,
                data,
                exist: none,
                child: none,
                persistent: none,
                recursive: none,
            };
            Request::SetWatches(watches).encode(xid::SET_WATCHES, &mut self.output);
        }
        if self.version.is_none() {
            let create = Create::new(REGISTER, &[], CreateMode::Persistent);
            self.send(Request::Create(create), Expected::Register);
        }
        true
    }
}
