//! A blocking client of ZooKeeper's protocol that hides nothing from a test.
//!
//! It never retries, reconnects or pings, and it sends and reads only when it is told to. A lost
//! connection is an error for the caller to judge. A server that breaks the protocol is a panic.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use consort_wire::{
    ConnectRequest, ConnectResponse, ErrorCode, OpCode, Password, Put, ReplyHeader, Request, frame,
    xid,
};

use crate::{Member, PATIENCE};

/// A request that owns its bytes, so that a test can keep it and send it to several servers.
#[derive(Clone, Debug)]
pub struct EncodedRequest {
    /// The kind of request, which says how to read the body.
    pub op: OpCode,
    /// What follows the request's header.
    pub body: Vec<u8>,
}

impl From<Request<'_>> for EncodedRequest {
    fn from(request: Request) -> Self {
        let mut body = Vec::new();
        request.write_body(&mut body);
        Self { op: request.op(), body }
    }
}

/// A reply or a watch event.
#[derive(Debug)]
pub struct Message {
    /// The kind of request that this answers, or `None` for a watch event.
    pub op: Option<OpCode>,
    /// Its xid, zxid and outcome.
    pub header: ReplyHeader,
    /// What follows the header.
    pub body: Vec<u8>,
}

/// A request that has been sent and not yet answered.
struct Pending {
    xid: i32,
    op: OpCode,
}

/// A session that has been asked for. A test can have many handshakes in flight with these.
pub struct Opening {
    stream: BufReader<TcpStream>,
}

impl Opening {
    /// Connects and asks for a new session, without waiting for the answer.
    pub fn new(address: &str, timeout: Duration) -> io::Result<Self> {
        Self::send_handshake(address, timeout, 0, &Password::default())
    }

    fn send_handshake(
        address: &str,
        timeout: Duration,
        session_id: i64,
        password: &Password,
    ) -> io::Result<Self> {
        let timeout_ms = timeout.as_millis().try_into().unwrap_or(i32::MAX);
        let mut bytes = Vec::new();
        ConnectRequest { last_zxid_seen: 0, timeout_ms, session_id, password, read_only: None }
            .encode(&mut bytes);

        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        stream.write_all(&bytes)?;
        Ok(Self { stream: BufReader::new(stream) })
    }

    /// Waits until the session is granted.
    pub fn finish(mut self) -> io::Result<Session> {
        let frame = read_frame(&mut self.stream)?;
        let granted = ConnectResponse::decode(&frame).expect("a well-formed handshake");
        if granted.timeout_ms <= 0 {
            return Err(io::Error::other("the server says that the session has expired"));
        }
        Ok(Session { stream: self.stream, granted, last_xid: 0, pending: VecDeque::new() })
    }
}

/// A session on one connection. It lasts for its timeout after its last request.
pub struct Session {
    stream: BufReader<TcpStream>,
    granted: ConnectResponse,
    last_xid: i32,
    /// Oldest first, which is the order that the replies must come in.
    pending: VecDeque<Pending>,
}

impl Session {
    /// Opens one with the longest timeout that the member grants.
    pub fn open(member: &Member) -> io::Result<Self> {
        Opening::new(&member.address(), Duration::MAX)?.finish()
    }

    /// Takes this session up on a new connection, as a client does when it moves to another member.
    pub fn resume_at(&self, member: &Member) -> io::Result<Self> {
        let ConnectResponse { session_id, password, .. } = self.granted;
        Opening::send_handshake(&member.address(), Duration::MAX, session_id, &password)?.finish()
    }

    /// The id that the server gave it, as ephemeral nodes and four-letter words show it.
    pub fn id(&self) -> i64 {
        self.granted.session_id
    }

    /// This end of the connection, which the server reports as the client's address.
    pub fn local_address(&self) -> SocketAddr {
        self.stream.get_ref().local_addr().expect("a connected socket has an address")
    }

    /// Makes one request and returns its outcome, passing over any watch event.
    /// A connection that closes or stays silent is `ConnectionLoss`.
    pub fn call(&mut self, request: Request) -> Result<(), ErrorCode> {
        match self.pipeline([request]) {
            Ok(outcomes) => *outcomes.last().expect("the request has an outcome"),
            Err(_) => Err(ErrorCode::ConnectionLoss),
        }
    }

    /// Sends the requests at once and returns their outcomes, passing over any watch event.
    pub fn pipeline<'a>(
        &mut self,
        requests: impl IntoIterator<Item = Request<'a>>,
    ) -> io::Result<Vec<Result<(), ErrorCode>>> {
        let replies = self.exchange(requests)?.into_iter().filter(|message| message.op.is_some());
        Ok(replies.map(|reply| reply.header.outcome).collect())
    }

    /// Sends the requests at once, and returns all that arrives up to the last one's reply.
    pub fn exchange(
        &mut self,
        requests: impl IntoIterator<Item = impl Into<EncodedRequest>>,
    ) -> io::Result<Vec<Message>> {
        self.send(requests)?;
        self.receive_until_answered()
    }

    /// Sends the requests in one write, and reads nothing.
    pub fn send(
        &mut self,
        requests: impl IntoIterator<Item = impl Into<EncodedRequest>>,
    ) -> io::Result<()> {
        let bytes = self.prepare(requests);
        self.send_bytes(&bytes)
    }

    /// Returns the bytes of the requests, and from then on expects their replies. This lets a test
    /// send a request in parts, with [`send_bytes`](Self::send_bytes).
    pub fn prepare(
        &mut self,
        requests: impl IntoIterator<Item = impl Into<EncodedRequest>>,
    ) -> Vec<u8> {
        let mut bytes = Vec::new();
        for request in requests {
            let EncodedRequest { op, body } = request.into();
            self.last_xid += 1;
            let xid = match op {
                OpCode::Auth => xid::AUTH,
                OpCode::Ping => xid::PING,
                OpCode::SetWatches | OpCode::SetWatches2 => xid::SET_WATCHES,
                _ => self.last_xid,
            };
            frame(&mut bytes, |out| out.put_int(xid).put_record(&op).extend(body));
            self.pending.push_back(Pending { xid, op });
        }
        bytes
    }

    /// Sends any bytes as they are, whether or not they make a request.
    pub fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)
    }

    /// Waits for the next reply or watch event. Panics at a reply that comes out of turn.
    pub fn receive(&mut self) -> io::Result<Message> {
        let frame = read_frame(&mut self.stream)?;
        let (header, body) = ReplyHeader::decode(&frame).expect("a well-formed reply header");
        if header.xid == xid::WATCH_EVENT {
            return Ok(Message { op: None, header, body: body.into() });
        }
        match self.pending.pop_front() {
            Some(Pending { xid, op }) if xid == header.xid => {
                Ok(Message { op: Some(op), header, body: body.into() })
            }
            _ => panic!("{header:?} is out of turn"),
        }
    }

    /// Returns all that arrives until every request has been answered.
    pub fn receive_until_answered(&mut self) -> io::Result<Vec<Message>> {
        let mut messages = Vec::new();
        while !self.pending.is_empty() {
            messages.push(self.receive()?);
        }
        Ok(messages)
    }

    /// Throws away what arrives, until the server closes the connection.
    pub fn discard_until_closed(mut self) -> io::Result<()> {
        io::copy(&mut self.stream, &mut io::sink()).map(drop)
    }
}

fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    Ok(frame)
}
