//! Tells this member's clients what each transaction did: watch events first, then the reply, then
//! the reads that waited for it. So a client learns of a change before it can read the new data.

use std::task::Waker;

use consort_tree::{Change, Changes, Session, Tree};
use consort_wire::{ConnectResponse, OpCode, ReplyHeader, Request, RequestHeader, WatchEvent};
use consort_zab::Zxid;

use super::budget::Budget;
use super::capacity::Capacity;
use super::clients::Clients;
use super::connection::{ConnectionState, Stage};
use super::leader::LeaderTasks;
use super::reads::{RequestInfo, Responder};
use crate::Fatal;
use crate::logic::replica::{ApplyListener, Outcome, RequestOutcome};
use crate::logic::statistics::{AnsweredRequest, StatsBatch};

const UNEXPECTED_RESULT: &str = "the log holds an answer that it did not wait for";

/// Listens while one entry is applied. It locks one connection at a time, and nothing else.
pub(super) struct Notifier<'a> {
    stream: u64,
    budget: &'a Budget,
    capacity: &'a mut Capacity,
    clients: &'a mut Clients,
    leader: Option<&'a mut LeaderTasks>,
    /// Buffers that are reused from one change to the next.
    watchers: Vec<u64>,
    path: String,
    /// The entry holds a result for a client of this member that is not waiting for it.
    has_unexpected_result: bool,
    notified: Notified,
}

/// What is left to do for an entry once the state is unlocked.
#[derive(Default)]
pub(super) struct Notified {
    pub stats: StatsBatch,
    pub sessions_expired: u64,
    /// They are woken only then, so that each connection sends all its replies at once.
    pub wakers: Vec<Waker>,
}

impl ApplyListener for Notifier<'_> {
    fn own_stream(&self) -> Option<u64> {
        Some(self.stream)
    }

    fn has_watches(&self) -> bool {
        self.clients.watches().count() > 0
    }

    #[inline]
    fn on_applied(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        changes: &Changes,
        outcome: Outcome,
        is_own: bool,
    ) {
        if !changes.is_empty() {
            let mut path = std::mem::take(&mut self.path);
            changes.for_each(&mut path, |change| self.fire_watches(zxid, change));
            self.path = path;
        }
        match outcome {
            Outcome::Request(request) => {
                if is_own {
                    self.answer_write(tree, zxid, &request);
                    self.clients.shed_if_over(self.budget);
                }
                if request.op == OpCode::CloseSession {
                    self.detach_session(request.session, "its session is closed");
                }
            }
            Outcome::SessionAttached { connection, session } => {
                self.detach_session(session.id, "its session has moved");
                if is_own {
                    self.attach_session(connection, session);
                }
            }
            Outcome::SessionExpired { session } => {
                self.notified.sessions_expired += 1;
                self.detach_session(session, "its session has expired");
            }
            Outcome::TreeLimitAnnounced(limit) => self.capacity.set_limit(limit),
            Outcome::MembershipChanged => {}

            // The rest concern only the member that submitted them.
            Outcome::SessionInvalid { connection } if is_own => {
                self.end_handshake(connection, |connection, read_only_flag| {
                    connection.send(|out| ConnectResponse::expired(read_only_flag).encode(out));
                    connection.close("its session is unknown, or its password is wrong");
                });
            }
            // It gets no response, so that it keeps its session and tries another member.
            Outcome::HandshakeRefused { connection } if is_own => {
                self.end_handshake(connection, |connection, _| {
                    connection.close("it has seen a later zxid, or its session has since moved");
                });
            }
            Outcome::BarrierReached { id } if is_own => self.clients.complete_barrier(id),
            Outcome::Reaped if is_own => {
                if let Some(leader) = &mut self.leader {
                    leader.reaper.record_applied();
                }
            }
            Outcome::SessionInvalid { .. }
            | Outcome::HandshakeRefused { .. }
            | Outcome::BarrierReached { .. }
            | Outcome::Reaped => {}
        }
    }
}

impl<'a> Notifier<'a> {
    pub fn new(
        stream: u64,
        budget: &'a Budget,
        capacity: &'a mut Capacity,
        clients: &'a mut Clients,
        leader: Option<&'a mut LeaderTasks>,
    ) -> Self {
        Self {
            stream,
            budget,
            capacity,
            clients,
            leader,
            watchers: Vec::new(),
            path: String::new(),
            has_unexpected_result: false,
            notified: Notified::default(),
        }
    }

    /// Fails if the log and this member disagree on what it submitted. To carry on could give a
    /// client the reply to another request.
    pub fn finish(self, zxid: Zxid) -> Result<Notified, Fatal> {
        if self.has_unexpected_result { Err(Fatal::NotSubmitted(zxid)) } else { Ok(self.notified) }
    }

    fn fire_watches(&mut self, zxid: Zxid, change: Change) {
        let event = WatchEvent { event: change.event, path: change.path };
        self.clients.watches_mut().fire(event.event, event.path, &mut self.watchers);
        for &id in &self.watchers {
            // The watches of a connection that has gone are removed in batches, and may remain.
            let Some(connection) = self.clients.by_id(id) else { continue };
            let mut connection = connection.lock();
            connection.record_remaining_watches(self.clients.watches().bytes_of(id));
            // An event would tell the client about a znode that its ACL may hide from it.
            if !connection.is_closed() && change.readers.include(connection.credentials().caller())
            {
                connection.send(|out| event.encode(zxid.0 as i64, out));
                self.notified.stats.watch_events += 1;
                self.notified.wakers.extend(connection.take_waker());
            }
            drop(connection);
            // One change can notify every client, so the budget cannot wait until all are done.
            self.clients.shed_if_over(self.budget);
        }
    }

    /// Sends the reply to a write, and then answers the reads that were deferred behind it.
    fn answer_write(&mut self, tree: &Tree, zxid: Zxid, write: &RequestOutcome) {
        // The client may have hung up since it sent the request.
        let Some((connection, watches)) = self.clients.by_session_with_watches(write.session)
        else {
            return;
        };
        let mut connection = connection.lock();
        let Some(awaited) = connection.queue_mut().pop_write() else {
            self.has_unexpected_result = true;
            return connection.close(UNEXPECTED_RESULT);
        };
        let stats = &mut self.notified.stats;
        // A catch-up by snapshot skips results, and closes the connections that waited for them.
        // So the xids of a closed connection need not match.
        if !connection.is_closed() {
            let answered_xid = ReplyHeader::decode(&write.reply[4..]).map(|(header, _)| header.xid);
            if answered_xid != Ok(awaited.xid) {
                self.has_unexpected_result = true;
                return connection.close(UNEXPECTED_RESULT);
            }
            connection.send(|out| out.extend_from_slice(write.reply));
            connection.stats_mut().record_reply(zxid);
            stats.add(AnsweredRequest {
                op: write.op,
                result: write.result,
                arrived: awaited.arrived,
            });
        }
        self.notified.wakers.extend(connection.take_waker());

        let budget = self.budget;
        connection.drain_ready_reads(|connection, frame, arrived| {
            let Ok((RequestHeader { xid, op: Some(op) }, body)) = RequestHeader::decode(frame)
            else {
                unreachable!("a read's header was checked before it was deferred");
            };
            let decoded = Request::decode(op, body);
            let info = RequestInfo { xid, op, arrived };
            let mut responder = Responder { tree, zxid, budget, connection, stats };
            responder.answer(info, decoded.as_ref().ok(), || &mut *watches);
        });
    }

    fn attach_session(&mut self, connection: u64, session: Session) {
        self.clients.attach_session(session.id, connection);
        self.end_handshake(connection, |connection, read_only_flag| {
            let stage = Stage::Attached { attachment: session.attachment };
            connection.establish_session(session, stage, read_only_flag);
        });
    }

    /// Unless the client has gone, calls `respond` with the read-only flag for its response.
    fn end_handshake(&mut self, id: u64, respond: impl FnOnce(&mut ConnectionState, Option<bool>)) {
        let Some(connection) = self.clients.by_id(id) else { return };
        let mut connection = connection.lock();
        let Stage::Connecting { read_only_flag } = connection.session().stage() else {
            self.has_unexpected_result = true;
            return connection.close(UNEXPECTED_RESULT);
        };
        if !connection.is_closed() {
            respond(&mut connection, read_only_flag);
        }
        self.notified.wakers.extend(connection.take_waker());
    }

    /// The session has ended or moved, so whichever connection held it here is closed.
    fn detach_session(&mut self, session: i64, why: &'static str) {
        if let Some(leader) = &mut self.leader {
            leader.sessions.forget(session);
        }
        if let Some(connection) = self.clients.detach_session(session) {
            let mut connection = connection.lock();
            connection.close(why);
            self.notified.wakers.extend(connection.take_waker());
        }
    }
}
