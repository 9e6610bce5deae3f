//! The replicated state, and the one way in which it changes. The same entries give the same state
//! on every member, whoever is listening.

use std::io;
use std::sync::Arc;

use consort_backup::Export;
use consort_tree::{Caller, Changes, Frozen, Session, Stamp, Tree};
use consort_wire::{self as wire, ErrorCode, OpCode, Reader, Record, Request, RequestHeader};
use consort_zab::{Body, Checkpoint, Entry, Membership, Version, Zxid};

use crate::Fatal;
use crate::logic::disk::TreeSize;
use crate::logic::roster;
use crate::logic::transaction::{Handshake, Header, TreeLimit};

/// The top byte of a session id is its member's, but this one marks a TTL in place of an owner.
const TTL_MARK: u8 = 0xff;

#[derive(Default)]
pub struct Replica {
    pub tree: Tree,
    /// The last transaction applied.
    pub zxid: Zxid,
    /// `None` until there is history.
    pub membership: Option<Arc<Membership>>,
    changes: Changes,
    reply: Vec<u8>,
}

/// A replica at one zxid, for another thread to write out.
pub struct Image {
    pub tree: Frozen,
    pub zxid: Zxid,
    pub membership: Arc<Membership>,
}

impl Image {
    /// The image as a backup file.
    pub(crate) fn export(self) -> io::Result<Export> {
        let header = consort_backup::Header::now(self.membership.identity.ensemble, self.zxid.0);
        Export::new(self.tree, header)
    }
}

/// Whoever must know what each transaction did.
pub(crate) trait Audience {
    /// The submissions for which replies are wanted.
    fn stream(&self) -> Option<u64>;
    fn has_watches(&self) -> bool;
    /// `ours` says whether the transaction came from [`Self::stream`].
    fn hear(&mut self, tree: &Tree, zxid: Zxid, changes: &Changes, outcome: Outcome, ours: bool);
}

/// Nobody listens to a replay.
impl Audience for () {
    fn stream(&self) -> Option<u64> {
        None
    }

    fn has_watches(&self) -> bool {
        false
    }

    fn hear(&mut self, _: &Tree, _: Zxid, _: &Changes, _: Outcome, _: bool) {}
}

pub(crate) enum Outcome<'a> {
    /// A client's request. `reply` is a whole frame, and is empty unless the request is ours.
    Answered {
        session: i64,
        op: OpCode,
        result: Result<(), ErrorCode>,
        reply: &'a [u8],
    },
    Attached {
        connection: u64,
        session: Session,
    },
    /// The session is unknown, or the password is wrong.
    Denied {
        connection: u64,
    },
    /// The client has seen a zxid that this ensemble has yet to reach, or has attached elsewhere.
    TurnedAway {
        connection: u64,
    },
    Expired {
        session: i64,
    },
    Reaped,
    Passed {
        barrier: u64,
    },
    Limited(TreeLimit),
    /// Nothing beyond any changes to znodes.
    Silent,
}

impl Replica {
    pub fn new(tree: Tree, zxid: Zxid, membership: Option<Arc<Membership>>) -> Self {
        Self { tree, zxid, membership, changes: Changes::default(), reply: Vec::new() }
    }

    /// The ensemble version that is in force at [`Self::zxid`].
    pub fn version(&self) -> Version {
        self.membership.as_ref().map_or(Version::OLDEST, |members| members.ensemble_version)
    }

    pub fn tree_size(&self) -> TreeSize {
        TreeSize { zxid: self.zxid, bytes: self.tree.footprint() }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { zxid: self.zxid, digest: self.tree.digest() }
    }

    /// `None` until there is history.
    pub fn freeze(&self) -> Option<Image> {
        let membership = self.membership.clone()?;
        Some(Image { tree: self.tree.freeze(), zxid: self.zxid, membership })
    }

    pub(crate) fn apply(
        &mut self,
        entry: &Entry,
        audience: &mut impl Audience,
    ) -> Result<(), Fatal> {
        let next = entry.first_zxid();
        assert!(entry.zxid > self.zxid, "{} is applied after {}", entry.zxid, self.zxid);
        let mut cursor =
            Cursor { replica: self, audience, time_ms: entry.time_ms, next, ours: false };
        match &entry.body {
            Body::Membership(membership) => cursor.membership(membership),
            Body::Data(submissions) => {
                for submission in submissions {
                    let end = cursor.next.0.saturating_add(submission.count.into());
                    cursor.ours = cursor.audience.stream() == Some(submission.stream);
                    let applied = cursor.payload(&submission.payload);
                    // Any other number of transactions would give some of them another's zxid.
                    let applied = applied.filter(|()| cursor.next.0 == end);
                    applied.ok_or(Fatal::UnreadableTransaction(cursor.next))?;
                }
            }
        }
        self.zxid = entry.zxid;
        Ok(())
    }
}

/// A place within one entry.
struct Cursor<'a, A> {
    replica: &'a mut Replica,
    audience: &'a mut A,
    time_ms: i64,
    next: Zxid,
    ours: bool,
}

impl<A: Audience> Cursor<'_, A> {
    /// Moves on to the next transaction.
    fn begin(&mut self) -> Stamp {
        let replica = &mut *self.replica;
        replica.zxid = self.next;
        self.next.0 += 1;
        replica.changes.clear();
        replica.changes.set_collecting(self.audience.has_watches());
        Stamp { zxid: replica.zxid.0 as i64, time_ms: self.time_ms }
    }

    fn tell(&mut self, outcome: Outcome) {
        let Replica { tree, zxid, changes, .. } = &*self.replica;
        self.audience.hear(tree, *zxid, changes, outcome, self.ours);
    }

    fn membership(&mut self, membership: &Arc<Membership>) {
        let stamp = self.begin();
        let Replica { tree, changes, .. } = &mut *self.replica;
        let text = roster::config_text(membership);
        if tree.config() != text.as_bytes() {
            tree.set_config(stamp, &text, changes);
        }
        self.replica.membership = Some(membership.clone());
        self.tell(Outcome::Silent);
    }

    fn payload(&mut self, mut payload: &[u8]) -> Option<()> {
        while !payload.is_empty() {
            let header;
            (header, payload) = postcard::take_from_bytes(payload).ok()?;
            match header {
                Header::Requests { session, attachment, caller_bytes, count } => {
                    let caller =
                        Caller::decode(payload.split_off(..caller_bytes as usize)?).ok()?;
                    // Of these requests, only one that closes the session can change this.
                    let mut is_held = self.is_held(session, attachment);
                    for _ in 0..count {
                        let frame = wire::split_frame(&mut payload, usize::MAX).ok()??;
                        let op = self.request(is_held.then_some(session), &caller, frame)?;
                        is_held &= op != OpCode::CloseSession;
                    }
                }
                Header::Handshake(handshake) => self.handshake(handshake),
                Header::Expire { session, attachment, epoch } => {
                    let stamp = self.begin();
                    if epoch == self.replica.zxid.epoch() && self.is_held(session, attachment) {
                        self.replica.tree.close_session(stamp, session, &mut self.replica.changes);
                        self.tell(Outcome::Expired { session });
                    }
                }
                Header::Reap { path } => {
                    let stamp = self.begin();
                    self.replica.tree.reap(stamp, path, &mut self.replica.changes);
                    self.tell(Outcome::Reaped);
                }
                Header::ReapContainer { path, empty_since } => {
                    let stamp = self.begin();
                    let Replica { tree, changes, .. } = &mut *self.replica;
                    if tree.lookup(path).is_some_and(|(stat, _)| stat.pzxid <= empty_since as i64) {
                        tree.reap(stamp, path, changes);
                    }
                    self.tell(Outcome::Reaped);
                }
                Header::Limit(limit) => {
                    self.begin();
                    self.tell(Outcome::Limited(limit));
                }
                Header::Barrier { id } => {
                    self.begin();
                    self.tell(Outcome::Passed { barrier: id });
                }
            }
        }
        Some(())
    }

    fn is_held(&self, session: i64, attachment: u64) -> bool {
        self.replica.tree.session(session).is_some_and(|held| held.attachment == attachment)
    }

    /// `session` is `None` if it has ended or moved. The connection that sent this was closed then.
    fn request(&mut self, session: Option<i64>, caller: &Caller, frame: &[u8]) -> Option<OpCode> {
        let stamp = self.begin();
        let (RequestHeader { xid, op }, body) = RequestHeader::decode(frame).ok()?;
        let op = op?;
        let Some(session) = session else { return Some(op) };
        let Replica { tree, changes, reply, .. } = &mut *self.replica;
        let mut carry_out = |out: Option<&mut Vec<u8>>| match op {
            OpCode::Sync => {
                let path = Reader::new(body).string()?;
                out.into_iter().for_each(|out| path.write(out));
                Ok(())
            }
            OpCode::CloseSession => {
                tree.close_session(stamp, session, changes);
                Ok(())
            }
            _ => tree.write(stamp, session, caller, op, body, out, changes),
        };
        reply.clear();
        let result = match self.ours {
            true => wire::reply(reply, xid, stamp.zxid, |out| carry_out(Some(out))),
            false => carry_out(None),
        };
        let Replica { tree, zxid, changes, reply, .. } = &*self.replica;
        let outcome = Outcome::Answered { session, op, result, reply };
        self.audience.hear(tree, *zxid, changes, outcome, self.ours);
        Some(op)
    }

    fn handshake(&mut self, handshake: Handshake) {
        let Handshake { member, connection, password, timeout_ms, last_zxid_seen, .. } = handshake;
        let Stamp { zxid, .. } = self.begin();
        let held = self.replica.tree.session(handshake.session);
        if last_zxid_seen >= zxid || held.is_some_and(|held| held.attachment > handshake.asked_at) {
            return self.tell(Outcome::TurnedAway { connection });
        }
        // No zxid comes twice, so neither does a session id or an attachment.
        let (tree, attachment) = (&mut self.replica.tree, zxid as u64);
        let fresh = i64::from(member.min(TTL_MARK - 1)) << 56 | zxid & ((1 << 56) - 1);
        let (id, granted) = match handshake.session {
            0 => (fresh, tree.create_session(fresh, timeout_ms, password, attachment)),
            id => {
                let known = tree.session(id).is_some_and(|held| held.has_password(&password));
                (id, known && tree.attach_session(id, timeout_ms, attachment))
            }
        };
        let session = Session { id, timeout_ms, password, attachment };
        self.tell(match granted {
            true => Outcome::Attached { connection, session },
            false => Outcome::Denied { connection },
        });
    }
}

/// Whether a request is ordered through the log. A `sync` is, which proves that its leader leads.
pub(crate) fn is_logged(request: &Request) -> bool {
    request.op().is_write() || matches!(request, Request::Sync { .. } | Request::CloseSession)
}
