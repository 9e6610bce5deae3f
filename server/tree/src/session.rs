//! The sessions that the ensemble has agreed on. When they expire is the leader's concern.

use std::collections::BTreeMap;
use std::sync::Arc;

use consort_wire::Password;
use subtle::ConstantTimeEq;
use xxhash_rust::xxh3::xxh3_64;

use crate::node::hash_numbers;
use crate::{Changes, Stamp, Tree, order};

/// A client's session, as every member knows it. `Debug` leaves the password out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Session {
    /// The id that the client was given, which also marks its ephemeral nodes.
    pub id: i64,
    /// The negotiated timeout.
    pub timeout_ms: i32,
    /// What a client must present to resume the session on another connection.
    pub password: Password,
    /// Names the connection that holds the session. The tree only stores it.
    pub attachment: u64,
}

impl Session {
    /// Whether `presented` is the session's password. It compares in constant time.
    pub fn has_password(&self, presented: &[u8]) -> bool {
        self.password.ct_eq(presented).into()
    }

    fn digest(&self) -> u64 {
        let numbers = [self.id, self.timeout_ms.into(), self.attachment as i64];
        hash_numbers(numbers, xxh3_64(&self.password))
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Session({:#x}, {} ms, {:#x})", self.id, self.timeout_ms, self.attachment)
    }
}

/// A clone does not see later changes.
#[derive(Clone, Default)]
pub(crate) struct Sessions {
    by_id: Arc<BTreeMap<i64, Session>>,
    digest: u64,
}

impl Sessions {
    pub fn digest(&self) -> u64 {
        self.digest
    }

    #[inline]
    pub fn get(&self, id: i64) -> Option<&Session> {
        self.by_id.get(&id)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Session> {
        self.by_id.values()
    }

    pub fn insert(&mut self, session: Session) {
        self.remove(session.id);
        self.digest = self.digest.wrapping_add(session.digest());
        Arc::make_mut(&mut self.by_id).insert(session.id, session);
    }

    fn remove(&mut self, id: i64) -> Option<Session> {
        let session = Arc::make_mut(&mut self.by_id).remove(&id)?;
        self.digest = self.digest.wrapping_sub(session.digest());
        Some(session)
    }
}

impl Tree {
    /// The open session with this id.
    #[inline]
    pub fn session(&self, id: i64) -> Option<&Session> {
        self.sessions.get(id)
    }

    /// The open sessions, in order of id.
    pub fn sessions(&self) -> impl ExactSizeIterator<Item = &Session> {
        self.sessions.iter()
    }

    /// Opens a session. Returns false, and changes nothing, if the id is taken.
    pub fn create_session(
        &mut self,
        id: i64,
        timeout_ms: i32,
        password: Password,
        attachment: u64,
    ) -> bool {
        let is_new = self.session(id).is_none();
        if is_new {
            self.sessions.insert(Session { id, timeout_ms, password, attachment });
        }
        is_new
    }

    /// Gives a session to another connection. Returns false if there is no such session.
    pub fn attach_session(&mut self, id: i64, timeout_ms: i32, attachment: u64) -> bool {
        let Some(&session) = self.session(id) else { return false };
        self.sessions.insert(Session { timeout_ms, attachment, ..session });
        true
    }

    /// Ends a session and deletes its ephemeral nodes. Returns false if there is no such session.
    pub fn close_session(&mut self, stamp: Stamp, id: i64, changes: &mut Changes) -> bool {
        let pages = self.nodes.pages();
        // The nodes go in order of path. Their slot numbers differ between members, and clients of
        // different members must see the same order of events.
        for node in order::by_path(pages, self.nodes.owned_by(id)) {
            let path = self.nodes.pages().path(node);
            self.remove(stamp, node, &path, changes);
        }
        self.sessions.remove(id).is_some()
    }
}
