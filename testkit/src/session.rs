//! A bare blocking session, which never hides a lost connection by making another.

use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Result, ensure};
use consort_wire::{ConnectRequest, ConnectResponse, ErrorCode, ReplyHeader, Request, xid};

/// A server that says nothing for this long is taken to have dropped the session.
const SILENCE: Duration = Duration::from_secs(60);
/// Few enough that their replies never make the server stop reading.
const IN_FLIGHT: usize = 1000;

/// It sends no pings, so it lasts for its timeout after its last request.
pub struct Session(BufReader<TcpStream>);

/// A session that has been asked for.
pub struct Opening(Session);

impl Opening {
    /// Connects and asks, without waiting for the answer.
    pub fn new(address: &str, timeout: Duration) -> Result<Self> {
        let request = ConnectRequest {
            last_zxid_seen: 0,
            timeout_ms: timeout.as_millis().try_into()?,
            session_id: 0,
            password: &[0; 16],
            read_only: None,
        };
        let (mut stream, mut bytes) = (TcpStream::connect(address)?, Vec::new());
        stream.set_read_timeout(Some(SILENCE))?;
        stream.set_nodelay(true)?;
        request.encode(&mut bytes);
        stream.write_all(&bytes)?;
        Ok(Self(Session(BufReader::new(stream))))
    }

    /// Waits until the session is granted.
    pub fn finish(mut self) -> Result<Session> {
        let granted = ConnectResponse::decode(&self.0.frame()?)?.timeout_ms > 0;
        ensure!(granted, "a session was refused");
        Ok(self.0)
    }
}

impl Session {
    /// Opens one with the longest timeout that a member grants.
    pub fn open(address: &str) -> Result<Self> {
        Opening::new(address, Duration::from_secs(40))?.finish()
    }

    /// Makes one request for each of `paths`, and requires each to come to `expected`.
    pub fn each(
        &mut self,
        paths: &[String],
        request: impl Fn(&str) -> Request,
        expected: Result<(), ErrorCode>,
    ) -> Result<()> {
        for chunk in paths.chunks(IN_FLIGHT) {
            let mut bytes = Vec::new();
            chunk.iter().for_each(|path| request(path).encode(1, &mut bytes));
            self.0.get_mut().write_all(&bytes)?;
            for path in chunk {
                let outcome = ReplyHeader::decode(&self.frame()?)?.0.outcome;
                ensure!(outcome == expected, "a request for {path} came to {outcome:?}");
            }
        }
        Ok(())
    }

    /// Makes one request, and requires it to succeed.
    pub fn call(&mut self, request: Request) -> Result<()> {
        let mut bytes = Vec::new();
        request.encode(1, &mut bytes);
        self.0.get_mut().write_all(&bytes)?;
        let outcome = ReplyHeader::decode(&self.frame()?)?.0.outcome;
        ensure!(outcome.is_ok(), "a request came to {outcome:?}");
        Ok(())
    }

    /// Waits for a watch to fire. No request may be in flight.
    pub fn await_event(&mut self) -> Result<()> {
        let xid = ReplyHeader::decode(&self.frame()?)?.0.xid;
        ensure!(xid == xid::WATCH_EVENT, "a reply with xid {xid} came in place of an event");
        Ok(())
    }

    /// Ends the session, and waits until the server has done so.
    pub fn close(mut self) -> Result<()> {
        self.call(Request::CloseSession)
    }

    /// Throws away what arrives, on a thread of its own, until the server goes.
    pub fn drain(mut self) {
        std::thread::spawn(move || io::copy(&mut self.0, &mut io::sink()));
    }

    fn frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame).map(|()| frame)
    }
}
