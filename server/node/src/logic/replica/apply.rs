//! Decodes the transactions of one log entry, and carries each out on the tree.

use std::sync::Arc;

use consort_tree::{Caller, Session, Stamp};
use consort_wire::{self as wire, OpCode, Reader, Record, RequestHeader};
use consort_zab::{Body, Entry, Membership, Submission, Zxid};

use super::{ApplyListener, Outcome, Replica, RequestOutcome};
use crate::Fatal;
use crate::logic::roster;
use crate::logic::transaction::{Handshake, Header};

/// An `ephemeralOwner` with this top byte holds a TTL, so no session id may begin with it.
const TTL_MARK: u8 = 0xff;

/// The methods that return an `Option` return `None` for bytes that cannot be decoded.
pub(super) struct EntryApplier<'a, L> {
    replica: &'a mut Replica,
    listener: &'a mut L,
    time_ms: i64,
    next_zxid: Zxid,
    /// The current submission is this member's own.
    is_own: bool,
}

impl<'a, L: ApplyListener> EntryApplier<'a, L> {
    pub fn apply(
        replica: &'a mut Replica,
        entry: &Entry,
        listener: &'a mut L,
    ) -> Result<(), Fatal> {
        let mut applier = Self {
            replica,
            listener,
            time_ms: entry.time_ms,
            next_zxid: entry.first_zxid(),
            is_own: false,
        };
        match &entry.body {
            Body::Membership(membership) => applier.apply_membership(membership),
            Body::Data(submissions) => {
                for submission in submissions {
                    applier.apply_submission(submission)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the next transaction its zxid. Every transaction takes one, even if it has no effect.
    fn begin_transaction(&mut self) -> Stamp {
        let replica = &mut *self.replica;
        replica.zxid = self.next_zxid;
        self.next_zxid.0 += 1;
        replica.changes.clear();
        replica.changes.set_collecting(self.listener.has_watches());
        Stamp { zxid: replica.zxid.0 as i64, time_ms: self.time_ms }
    }

    fn notify(&mut self, outcome: Outcome) {
        let Replica { tree, zxid, changes, .. } = &*self.replica;
        self.listener.on_applied(tree, *zxid, changes, outcome, self.is_own);
    }

    fn apply_membership(&mut self, membership: &Arc<Membership>) {
        let stamp = self.begin_transaction();
        let Replica { tree, changes, .. } = &mut *self.replica;
        let text = roster::config_text(membership);
        // A change that clients cannot see must not fire their watches on `/zookeeper/config`.
        if tree.config() != text.as_bytes() {
            tree.set_config(stamp, &text, changes);
        }
        self.replica.membership = Some(membership.clone());
        self.notify(Outcome::MembershipChanged);
    }

    fn apply_submission(&mut self, submission: &Submission) -> Result<(), Fatal> {
        let expected_end = self.next_zxid.0.saturating_add(submission.count.into());
        self.is_own = self.listener.own_stream() == Some(submission.stream);
        let is_readable = self.apply_payload(&submission.payload).is_some();
        // The leader set aside `count` zxids. With any other number of transactions, some would get
        // the zxid of another.
        if is_readable && self.next_zxid.0 == expected_end {
            Ok(())
        } else {
            Err(Fatal::UnreadableTransaction(self.next_zxid))
        }
    }

    fn apply_payload(&mut self, mut payload: &[u8]) -> Option<()> {
        while !payload.is_empty() {
            let header;
            (header, payload) = postcard::take_from_bytes(payload).ok()?;
            match header {
                Header::Requests { session, attachment, caller_bytes, count } => {
                    let caller =
                        Caller::decode(payload.split_off(..caller_bytes as usize)?).ok()?;
                    // One look-up serves all these requests, as only `closeSession` can change it.
                    let mut is_attached = self.is_attached(session, attachment);
                    for _ in 0..count {
                        let frame = wire::split_frame(&mut payload, usize::MAX).ok()??;
                        let session = is_attached.then_some(session);
                        if self.apply_request(session, &caller, frame)? == OpCode::CloseSession {
                            is_attached = false;
                        }
                    }
                }
                Header::Handshake(handshake) => self.apply_handshake(handshake),
                Header::Expire { session, attachment, epoch } => {
                    self.expire_session(session, attachment, epoch);
                }
                Header::Reap { path } => {
                    let stamp = self.begin_transaction();
                    self.replica.tree.reap(stamp, path, &mut self.replica.changes);
                    self.notify(Outcome::Reaped);
                }
                Header::ReapContainer { path, empty_since } => {
                    self.reap_container(path, empty_since);
                }
                Header::Limit(limit) => {
                    self.begin_transaction();
                    self.notify(Outcome::TreeLimitAnnounced(limit));
                }
                Header::Barrier { id } => {
                    self.begin_transaction();
                    self.notify(Outcome::BarrierReached { id });
                }
            }
        }
        Some(())
    }

    /// Whether the session exists, and still belongs to the connection that got `attachment`.
    fn is_attached(&self, session: i64, attachment: u64) -> bool {
        self.replica.tree.session(session).is_some_and(|session| session.attachment == attachment)
    }

    /// `session` is `None` if it has ended or moved. The request is then skipped, or it could undo
    /// a later write from the client's new connection. The connection that sent it has been closed,
    /// so no reply is owed.
    fn apply_request(
        &mut self,
        session: Option<i64>,
        caller: &Caller,
        frame: &[u8],
    ) -> Option<OpCode> {
        let stamp = self.begin_transaction();
        let (RequestHeader { xid, op }, body) = RequestHeader::decode(frame).ok()?;
        let op = op?;
        let Some(session) = session else { return Some(op) };
        let Replica { tree, changes, reply, .. } = &mut *self.replica;
        let mut carry_out = |reply_body: Option<&mut Vec<u8>>| match op {
            OpCode::Sync => {
                let path = Reader::new(body).string()?;
                if let Some(out) = reply_body {
                    path.write(out);
                }
                Ok(())
            }
            OpCode::CloseSession => {
                tree.close_session(stamp, session, changes);
                Ok(())
            }
            _ => tree.write(stamp, session, caller, op, body, reply_body, changes),
        };
        reply.clear();
        let result = if self.is_own {
            wire::reply(reply, xid, stamp.zxid, |out| carry_out(Some(out)))
        } else {
            carry_out(None)
        };
        let Replica { tree, zxid, changes, reply, .. } = &*self.replica;
        let outcome = Outcome::Request(RequestOutcome { session, op, result, reply });
        self.listener.on_applied(tree, *zxid, changes, outcome, self.is_own);
        Some(op)
    }

    fn apply_handshake(&mut self, handshake: Handshake) {
        let Handshake { connection, password, timeout_ms, .. } = handshake;
        let Stamp { zxid, .. } = self.begin_transaction();
        let tree = &mut self.replica.tree;
        let existing = tree.session(handshake.session);

        // The client has seen history that this ensemble lacks, and must not be taken back in time.
        let client_is_ahead = handshake.last_zxid_seen >= zxid;
        // The handshake was delayed, and must not take the session from a newer connection.
        let is_superseded = existing.is_some_and(|session| session.attachment > handshake.asked_at);
        if client_is_ahead || is_superseded {
            return self.notify(Outcome::HandshakeRefused { connection });
        }

        // No zxid comes twice, so neither does an attachment or a new session's id.
        let attachment = zxid as u64;
        let is_new = handshake.session == 0;
        let id = if is_new { new_session_id(handshake.member, zxid) } else { handshake.session };
        let is_granted = if is_new {
            tree.create_session(id, timeout_ms, password, attachment)
        } else {
            let knows_password = existing.is_some_and(|session| session.has_password(&password));
            knows_password && tree.attach_session(id, timeout_ms, attachment)
        };
        if is_granted {
            let session = Session { id, timeout_ms, password, attachment };
            self.notify(Outcome::SessionAttached { connection, session });
        } else {
            self.notify(Outcome::SessionInvalid { connection });
        }
    }

    fn expire_session(&mut self, session: i64, attachment: u64, decided_in_epoch: u32) {
        let stamp = self.begin_transaction();
        // A new leader gives every session a fresh timeout, which an old decision must not cut
        // short.
        let is_same_leader = decided_in_epoch == self.replica.zxid.epoch();
        // A client that reconnected in the meantime has been told that its session is alive.
        if is_same_leader && self.is_attached(session, attachment) {
            self.replica.tree.close_session(stamp, session, &mut self.replica.changes);
            self.notify(Outcome::SessionExpired { session });
        }
    }

    fn reap_container(&mut self, path: &str, empty_since: u64) {
        let stamp = self.begin_transaction();
        let Replica { tree, changes, .. } = &mut *self.replica;
        // If a child has come or gone since the leader decided, the container is still in use.
        let stayed_empty =
            tree.lookup(path).is_some_and(|(stat, _)| stat.pzxid <= empty_since as i64);
        if stayed_empty {
            tree.reap(stamp, path, changes);
        }
        self.notify(Outcome::Reaped);
    }
}

/// As in ZooKeeper, the top byte is the member's id. The rest is the low bits of the zxid.
fn new_session_id(member: u8, zxid: i64) -> i64 {
    let top_byte = member.min(TTL_MARK - 1);
    i64::from(top_byte) << 56 | zxid & ((1 << 56) - 1)
}
