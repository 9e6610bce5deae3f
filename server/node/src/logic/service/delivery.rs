//! Tells this member's clients what each transaction did: watch events first, then the reply, then
//! the reads that waited for it.

use std::task::Waker;

use bytes::Buf;
use consort_tree::{Change, Changes, Session, Tree};
use consort_wire::{
    ConnectResponse, ErrorCode, OpCode, ReplyHeader, Request, RequestHeader, WatchEvent,
};
use consort_zab::Zxid;

use super::Settings;
use super::budget::Budget;
use super::capacity::Capacity;
use super::clients::Clients;
use super::connection::{Inner, Pending, Stage};
use super::expiry::Expiry;
use super::reads::{Asked, Reading};
use super::watches::Watches;
use crate::logic::replica::{Audience, Outcome};
use crate::logic::statistics::{Answered, Tally};

const OUT_OF_STEP: &str = "the log holds an answer that it did not wait for";

pub(super) struct Delivery<'a> {
    stream: u64,
    budget: &'a Budget,
    capacity: &'a mut Capacity,
    clients: &'a mut Clients,
    expiry: Option<&'a mut Expiry>,
    told: Vec<u64>,
    path: String,
    pub tally: Tally,
    pub expired: u64,
    /// The entry holds a result for a client of this member that is not waiting for it.
    pub is_unexpected: bool,
    /// Woken once the entry is done, so that each connection sends all its replies at once.
    pub wakers: Vec<Waker>,
}

impl Audience for Delivery<'_> {
    fn stream(&self) -> Option<u64> {
        Some(self.stream)
    }

    fn has_watches(&self) -> bool {
        self.clients.watches.count() > 0
    }

    #[inline]
    fn hear(&mut self, tree: &Tree, zxid: Zxid, changes: &Changes, outcome: Outcome, ours: bool) {
        if !changes.is_empty() {
            let mut path = std::mem::take(&mut self.path);
            changes.for_each(&mut path, |change| self.fire_watches(zxid, change));
            self.path = path;
        }
        match outcome {
            Outcome::Answered { session, op, result, reply } => {
                if ours {
                    self.answer(tree, zxid, session, (op, result), reply);
                    self.clients.keep_within(self.budget);
                }
                if op == OpCode::CloseSession {
                    self.detach(session, "its session is closed");
                }
            }
            Outcome::Attached { connection, session } => {
                self.detach(session.id, "its session has moved");
                if ours {
                    self.attach(connection, session);
                }
            }
            Outcome::Denied { connection } if ours => {
                self.end_handshake(connection, |inner, read_only| {
                    inner.send(|out| ConnectResponse::expired(read_only).encode(out));
                    inner.close("its session is unknown, or its password is wrong");
                })
            }
            Outcome::TurnedAway { connection } if ours => {
                self.end_handshake(connection, |inner, _| {
                    inner.close("it is ahead of this member");
                })
            }
            Outcome::Expired { session } => {
                self.expired += 1;
                self.detach(session, "its session has expired");
            }
            Outcome::Passed { barrier } if ours => self.clients.pass_barrier(barrier),
            Outcome::Reaped if ours => self.expiry.iter_mut().for_each(|expiry| expiry.reaped()),
            Outcome::Limited(limit) => self.capacity.adopt(limit),
            // These concern only the member that submitted them.
            Outcome::Denied { .. }
            | Outcome::TurnedAway { .. }
            | Outcome::Passed { .. }
            | Outcome::Reaped => {}
            Outcome::Silent => {}
        }
    }
}

impl<'a> Delivery<'a> {
    pub fn new(
        settings: &Settings,
        budget: &'a Budget,
        capacity: &'a mut Capacity,
        clients: &'a mut Clients,
        expiry: Option<&'a mut Expiry>,
    ) -> Self {
        Self {
            stream: settings.stream,
            budget,
            capacity,
            clients,
            expiry,
            told: Vec::new(),
            path: String::new(),
            tally: Tally::default(),
            expired: 0,
            is_unexpected: false,
            wakers: Vec::new(),
        }
    }

    fn fire_watches(&mut self, zxid: Zxid, change: Change) {
        let event = WatchEvent { event: change.event, path: change.path };
        self.clients.watches.fire(event.event, event.path, &mut self.told);
        // The watches of a connection that has gone are forgotten a slice at a time.
        for connection in self.told.iter().filter_map(|id| self.clients.by_id.get(id)) {
            let mut inner = connection.inner.lock();
            inner.elsewhere.watches = self.clients.watches.bytes_of(connection.id);
            if !inner.closed && change.readers.include(&inner.credentials.caller) {
                inner.send(|out| event.encode(zxid.0 as i64, out));
                self.tally.watch_events += 1;
                self.wakers.extend(inner.waker.take());
            }
            drop(inner);
            self.clients.keep_within(self.budget);
        }
    }

    fn answer(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        session: i64,
        (op, outcome): (OpCode, Result<(), ErrorCode>),
        reply: &[u8],
    ) {
        let Clients { by_session, watches, .. } = &mut *self.clients;
        // The client may have hung up since it sent the request.
        let Some(connection) = by_session.get(&session) else { return };
        let inner = &mut *connection.inner.lock();
        let Some(Pending::Logged { arrived, xid }) = inner.pending.pop_front() else {
            self.is_unexpected = true;
            return inner.close(OUT_OF_STEP);
        };
        // A catch-up by snapshot skips results, and closes the connections that waited for them.
        if !inner.closed {
            let answered = ReplyHeader::decode(&reply[4..]).map(|(header, _)| header.xid);
            if answered != Ok(xid) {
                self.is_unexpected = true;
                return inner.close(OUT_OF_STEP);
            }
            inner.send(|out| out.extend_from_slice(reply));
            inner.info.last_zxid = zxid.0 as i64;
            self.tally.add(Answered { op, outcome, arrived });
        }
        self.wakers.extend(inner.waker.take());
        if inner.deferred_weight > 0 {
            let (budget, tally) = (self.budget, &mut self.tally);
            answer_deferred(
                Reading { tree, zxid, connection: connection.id, budget, inner, tally },
                watches,
            );
        }
    }

    fn attach(&mut self, connection: u64, session: Session) {
        let Some(holder) = self.clients.by_id.get(&connection) else { return };
        self.clients.by_session.insert(session.id, holder.clone());
        self.end_handshake(connection, |inner, read_only| {
            inner.welcome(session, Stage::Attached { attachment: session.attachment }, read_only);
        });
    }

    /// `conclude` is given the read-only byte to answer with, unless the client has gone.
    fn end_handshake(&mut self, connection: u64, conclude: impl FnOnce(&mut Inner, Option<bool>)) {
        if let Some(connection) = self.clients.by_id.get(&connection) {
            let mut inner = connection.inner.lock();
            let Stage::Opening { read_only } = inner.stage else {
                self.is_unexpected = true;
                return inner.close(OUT_OF_STEP);
            };
            if !inner.closed {
                conclude(&mut inner, read_only);
            }
            self.wakers.extend(inner.waker.take());
        }
    }

    /// The session has ended or moved, so whichever connection held it here is done.
    fn detach(&mut self, session: i64, why: &'static str) {
        self.expiry.iter_mut().for_each(|expiry| expiry.forget(session));
        if let Some(connection) = self.clients.by_session.remove(&session) {
            let mut inner = connection.inner.lock();
            inner.close(why);
            self.wakers.extend(inner.waker.take());
        }
    }
}

/// Answers the reads at the head of the connection's queue.
fn answer_deferred(mut reading: Reading, watches: &mut Watches) {
    let mut frames = std::mem::take(&mut reading.inner.deferred);
    while let Some(&Pending::Read { arrived, length, weight }) = reading.inner.pending.front() {
        reading.inner.pending.pop_front();
        reading.inner.deferred_weight -= weight;
        let Ok((RequestHeader { xid, op: Some(op) }, body)) =
            RequestHeader::decode(&frames[..length])
        else {
            unreachable!("a read's header was checked before it was put off");
        };
        if !reading.inner.closed {
            let asked = Asked { xid, op, request: Request::decode(op, body), arrived };
            reading.answer(&asked, || &mut *watches);
        }
        frames.advance(length);
    }
    let is_drained = reading.inner.deferred_weight == 0;
    assert_eq!(frames.is_empty(), is_drained, "the reads put off differ from their frames");
    reading.inner.deferred = frames;
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;
    use std::sync::Arc;
    use std::time::Duration;

    use consort_config::Config;
    use consort_security::Users;
    use consort_zab::{Body, Entry, Event, Now, Submission};

    use super::*;
    use crate::Fatal;
    use crate::logic::codec;
    use crate::logic::replica::Replica;
    use crate::logic::service::Service;
    use crate::logic::transaction::{Handshake, Header};

    const STREAM: u64 = 7;

    fn service() -> Service {
        let config = Config::from_pairs([("dataDir", "/none"), ("clientPort", "1")], Some(1));
        let config = config.unwrap();
        let settings = Settings::new(&config, Users::load(&config.auth).unwrap(), STREAM);
        let clock = Box::new(|| Now { uptime: Duration::ZERO, wall_ms: 0 });
        Service::new(settings, Replica::default(), clock)
    }

    fn deliver_as_its_own(service: &Service, header: &Header) -> Result<(), Fatal> {
        let mut payload = Vec::new();
        codec::append(header, &mut payload);
        let submission =
            Submission { stream: STREAM, sequence: 1, count: 1, payload: payload.into() };
        let body = Body::Data(vec![submission]);
        let entry = Entry { zxid: Zxid(1), committed: Zxid(0), time_ms: 0, body };
        service.handle(Event::Deliver(Arc::new(entry)))
    }

    #[test]
    fn a_transaction_that_this_member_never_submitted_stops_it_with_an_error() {
        let outcome = deliver_as_its_own(&service(), &Header::Barrier { id: 1 });
        assert!(matches!(outcome, Err(Fatal::NotSubmitted(Zxid(1)))), "{outcome:?}");
    }

    #[test]
    fn a_handshake_for_a_connection_that_sent_none_stops_the_member_with_an_error() {
        let service = service();
        let connection = service.connect(SocketAddr::from(([10, 0, 0, 1], 1024)).into());
        let handshake = Header::Handshake(Handshake {
            member: 1,
            connection: connection.id,
            session: 0,
            password: [0; 16],
            timeout_ms: 4000,
            last_zxid_seen: 0,
            asked_at: 0,
        });
        // The bytes add up, so only the connection can tell that something is wrong.
        service.uplink.lock().submit(&handshake, []);
        let outcome = deliver_as_its_own(&service, &handshake);
        assert!(matches!(outcome, Err(Fatal::NotSubmitted(Zxid(1)))), "{outcome:?}");
    }
}
