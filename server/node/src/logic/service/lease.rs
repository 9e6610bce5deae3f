//! The right to answer clients, which a member must keep earning.
//!
//! Each tick it tells the leader which sessions have shown life. Once a quorum has confirmed that
//! leader, the member may answer for a [term](term) that runs from when it asked. The leader waits
//! [`SLACK`] beyond a session's timeout, which covers the answers that a cut-off member gives before
//! it notices.

mod term;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use consort_zab::{Input, ServerState, Version, Zxid};
use serde::{Deserialize, Serialize};

pub(super) use self::term::Gate;
use self::term::{Confirmation, LEASE, LONGEST, Renewed, Term};
use super::capacity::Report;
use super::connection::{Inner, Stage};
use super::{Connection, Service, State, TICK};
use crate::Fatal;
use crate::logic::codec;
use crate::logic::transaction::Header;

pub(super) const SLACK: Duration = LEASE.saturating_add(TICK);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// Older renewals could not extend the lease anyway.
const RENEWALS_KEPT: usize = (LONGEST.as_millis() / TICK.as_millis()) as usize;

#[derive(Default)]
pub(super) struct Lease {
    term: Term,
    last_id: u64,
    renewals: VecDeque<Renewal>,
    /// A connection may be waiting for the gate to change.
    has_waiters: bool,
    /// The last confirmation was of no use.
    is_late: bool,
    unreadable_notes: u64,
    pub retiring: bool,
    pub draining: bool,
}

struct Renewal {
    id: u64,
    sent: Duration,
    connections: Vec<Arc<Connection>>,
}

impl Lease {
    pub fn new(now: Duration) -> Self {
        Self { term: Term::ending(now), ..Self::default() }
    }

    /// Whether the member may take on new clients.
    pub fn gate(&self, now: Duration) -> Gate {
        self.term.gate(now, None)
    }

    /// Whether the member may answer this connection.
    fn gate_for(&self, now: Duration, connection: &Inner) -> Gate {
        let is_attached = matches!(connection.stage, Stage::Attached { .. });
        let session = Renewed { at: connection.renewed, timeout: connection.info.timeout };
        self.term.gate(now, is_attached.then_some(session))
    }

    /// As [`Self::gate_for`], for a connection that is to be woken if it must wait.
    pub fn knock(&mut self, now: Duration, connection: &Inner) -> Gate {
        let gate = self.gate_for(now, connection);
        self.has_waiters |= gate != Gate::Open;
        gate
    }
}

/// What a member tells the leader each tick. From ensemble version 2 a [`Report`] follows it.
#[derive(Serialize, Deserialize)]
struct Note {
    alive: Vec<i64>,
    /// The member's id, if its state differs from the leader's.
    disputer: Option<u8>,
}

fn read_note(bytes: &[u8]) -> postcard::Result<(Note, Option<Report>)> {
    let (note, rest) = postcard::take_from_bytes(bytes)?;
    let report = if rest.is_empty() { None } else { Some(postcard::from_bytes(rest)?) };
    Ok((note, report))
}

impl Service {
    pub(super) fn take_note(&self, note: &[u8]) -> Result<(), Fatal> {
        let (note, report) = match read_note(note) {
            Ok(read) => read,
            Err(error) => {
                self.count_unreadable_note(error);
                return Ok(());
            }
        };
        let State { replica, expiry, digests, capacity, .. } = &mut *self.state.write();
        // A note can arrive before this member is told that it leads. Sessions get a full timeout
        // from that moment, and the sender repeats the rest.
        let Some(expiry) = expiry else { return Ok(()) };
        expiry.renew(note.alive.into_iter(), self.now().uptime);
        if let (Some(report), Some(membership)) = (report, &replica.membership)
            && replica.version() >= Version::V2
            && let Some(limit) = capacity.hear(report, membership.seats().map(|(id, _)| id))
        {
            self.uplink.lock().submit(&Header::Limit(limit), []);
        }
        match note.disputer.zip(replica.membership.as_ref()) {
            Some((id, membership)) => digests.disputed_by(id, membership),
            None => Ok(()),
        }
    }

    /// A note comes from a peer, so a bad one must not stop this member. It comes five times a
    /// second, so it must not flood the log either.
    fn count_unreadable_note(&self, error: postcard::Error) {
        let mut lease = self.lease.lock();
        lease.unreadable_notes += 1;
        if lease.unreadable_notes.is_power_of_two() {
            tracing::error!(
                unreadable_notes = lease.unreadable_notes,
                "cannot read a member's lease renewal, so its clients' sessions may expire: {error}"
            );
        }
    }

    /// How many renewals of other members' leases this one could not read while it led.
    pub fn unreadable_notes(&self) -> u64 {
        self.lease.lock().unreadable_notes
    }

    pub(super) fn renew_lease(&self) {
        let state = self.state.read();
        if state.member_status.state == ServerState::Looking {
            self.lease.lock().term.stop_stretching(self.now().uptime);
            return;
        }
        let mut sessions = std::mem::take(&mut state.clients.lock().departed);
        let disputer = state.digests.differs().then_some(self.settings.id);
        let report = (state.replica.version() >= Version::V2).then(|| state.capacity.report());
        drop(state);
        let (sent, mut connections) = (self.now().uptime, self.connections());
        connections.retain(|connection| {
            let inner = connection.inner.lock();
            // A client that waits for us need not speak.
            let is_alive = inner.touched > inner.renewed || inner.held || !inner.pending.is_empty();
            let renews = is_alive && !inner.closed && matches!(inner.stage, Stage::Attached { .. });
            sessions.extend(renews.then_some(inner.info.session));
            renews
        });
        let mut lease = self.lease.lock();
        lease.last_id += 1;
        let id = lease.last_id;
        if lease.renewals.len() == RENEWALS_KEPT {
            lease.renewals.pop_front();
        }
        lease.renewals.push_back(Renewal { id, sent, connections });
        drop(lease);
        let mut note = codec::to_vec(&Note { alive: sessions, disputer });
        if let Some(report) = report {
            codec::append(&report, &mut note);
        }
        self.uplink.lock().push(Input::Confirm { id, note: note.into() });
    }

    /// Takes the confirmation of renewal `id`, and how far the leader and this member had come.
    pub(super) fn extend_lease(&self, id: u64, leader_applied: Zxid, own_applied: Zxid) {
        let mut lease = self.lease.lock();
        lease.renewals.retain(|renewal| renewal.id >= id);
        let Some(renewal) = lease.renewals.pop_front_if(|renewal| renewal.id == id) else { return };
        let confirmation = Confirmation { sent: renewal.sent, leader_applied, own_applied };
        let is_late = !lease.term.extend(confirmation, self.now().uptime);
        if is_late && !lease.is_late {
            tracing::warn!(
                "this member is over {LONGEST:?} behind its leader, so its clients wait"
            );
        }
        lease.is_late = is_late;
        let has_waiters = std::mem::take(&mut lease.has_waiters);
        drop(lease);
        for connection in renewal.connections {
            connection.inner.lock().renewed = renewal.sent;
        }
        if has_waiters {
            self.connections().iter().for_each(|connection| connection.wake());
        }
    }

    pub(super) fn let_clients_go(&self) {
        let now = self.now().uptime;
        for connection in self.connections() {
            let inner = connection.inner.lock();
            let gate = self.lease.lock().gate_for(now, &inner);
            let (stage, timeout) = (inner.stage, inner.info.timeout);
            let (silent, unrenewed) =
                (now.saturating_sub(inner.touched), now.saturating_sub(inner.renewed));
            drop(inner);
            connection.check_idleness(silent);
            let why = match (stage, gate) {
                (Stage::Greeting, _) if unrenewed > HANDSHAKE_LIMIT => "it sent no handshake",
                (Stage::Greeting, Gate::Lost) => {
                    connection.wake();
                    continue;
                }
                (Stage::ReadOnly, Gate::Open) => "the member has a quorum again",
                (Stage::ReadOnly, _) if silent > timeout => "its local session has expired",
                (Stage::Opening { .. } | Stage::Attached { .. }, Gate::Lost) => {
                    "there is no quorum"
                }
                // Early enough for a lock holder to hear of it while the lock is still its own.
                (Stage::Attached { .. }, Gate::Held) if unrenewed > timeout * 5 / 6 => {
                    "its session could not be renewed"
                }
                _ => continue,
            };
            connection.close(why);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use consort_config::Config;
    use consort_security::Users;
    use consort_zab::{Event, Identity, MemberStatus, Membership, Now};

    use super::*;
    use crate::logic::replica::Replica;
    use crate::logic::service::Settings;

    /// Member 1, which follows a leader and may use 64 MiB.
    fn service(ensemble_version: Version) -> Service {
        let keys = [("dataDir", "/none"), ("clientPort", "1"), ("consort.memoryLimit", "64Mi")];
        let config = Config::from_pairs(keys, Some(1)).unwrap();
        let settings = Settings::new(&config, Users::load(&config.auth).unwrap(), 0);
        let unfounded =
            Membership::unfounded(Identity { ensemble: 1, predecessor: None }, [].into());
        let mut replica = Replica::default();
        replica.membership = Some(Arc::new(Membership { ensemble_version, ..unfounded }));
        let clock = Box::new(|| Now { uptime: Duration::ZERO, wall_ms: 0 });
        let service = Service::new(settings, replica, clock);
        service.state.write().clients.get_mut().departed.push(300);
        let member_status =
            MemberStatus { state: ServerState::Following, ..MemberStatus::default() };
        service.handle(Event::StatusChanged(member_status)).unwrap();
        service
    }

    #[test]
    fn a_note_is_sent_as_it_was_released_until_version_2_adds_a_report() {
        let released = "01d80400";
        let report = "01b2e6cc09".repeat(2);
        for (version, expected) in
            [(Version::V1, released.to_owned()), (Version::V2, format!("{released}{report}"))]
        {
            let mut inputs = Vec::new();
            service(version).take_inputs(Waker::noop(), &mut inputs);
            let [Input::Confirm { note, .. }] = &inputs[..] else { panic!("{inputs:?}") };
            assert_eq!(hex::encode(note), expected);
            let (note, report) = read_note(note).unwrap();
            assert_eq!((note.alive, report.is_some()), (vec![300], version == Version::V2));
        }
    }

    #[test]
    fn a_note_that_cannot_be_read_is_counted_and_stops_nothing() {
        let service = service(Version::V2);
        for note in [&b""[..], b"\xff\xff", b"\x00\x00\x01"] {
            service.handle(Event::Noted(note.into())).unwrap();
        }
        assert_eq!(service.unreadable_notes(), 3);
    }
}
