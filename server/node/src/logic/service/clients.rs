//! This member's connections, their watches, and the ways to find them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::budget::Budget;
use super::connection::SessionState;
use super::{Connection, Watches};

/// About a millisecond's work, for which writes wait.
const WATCHES_REMOVED_AT_ONCE: usize = 4096;

#[derive(Default)]
pub(super) struct Clients {
    /// Ordered, so that a simulation repeats itself.
    by_id: BTreeMap<u64, Arc<Connection>>,
    /// Those of `by_id` that hold a session's current attachment.
    by_session: HashMap<i64, Arc<Connection>>,
    watches: Watches,
    /// Sessions that were active, and then lost their connection before the leader was told.
    sessions_to_renew: Vec<i64>,
    /// Whoever waits for each barrier that is on its way through the log.
    barriers: HashMap<u64, oneshot::Sender<()>>,
    /// Connections and barriers are numbered from the same sequence.
    last_id: u64,
}

impl Clients {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Arc<Connection>> {
        self.by_id.values()
    }

    pub fn by_id(&self, id: u64) -> Option<&Arc<Connection>> {
        self.by_id.get(&id)
    }

    /// The connection that holds `session`, and the watches, which its deferred reads may add to.
    pub fn by_session_with_watches(&mut self, session: i64) -> Option<(&Connection, &mut Watches)> {
        let connection = self.by_session.get(&session)?;
        Some((connection, &mut self.watches))
    }

    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    pub fn watches_mut(&mut self) -> &mut Watches {
        &mut self.watches
    }

    /// Registers the connection that `create` makes from a new id.
    pub fn add(&mut self, create: impl FnOnce(u64) -> Connection) -> Arc<Connection> {
        let id = self.next_id();
        let connection = Arc::new(create(id));
        self.by_id.insert(id, connection.clone());
        connection
    }

    /// Forgets a connection and a batch of its watches. True if none of its watches are left.
    pub fn remove(&mut self, id: u64, session: &SessionState) -> bool {
        self.by_id.remove(&id);
        // The client may have reconnected already, and its new connection must keep the session.
        let holds_session = self.by_session.get(&session.id()).is_some_and(|held| held.id == id);
        if holds_session {
            self.by_session.remove(&session.id());
            if session.is_attached() && session.has_unconfirmed_activity() {
                self.renew_once_more(session.id());
            }
        }
        self.watches.remove_connection(id, WATCHES_REMOVED_AT_ONCE)
    }

    /// Has the next renewal name a session that has lost its connection. Otherwise the leader would
    /// count its timeout from before its last request, and expire it earlier than its client
    /// expects.
    pub fn renew_once_more(&mut self, session: i64) {
        self.sessions_to_renew.push(session);
    }

    pub fn take_sessions_to_renew(&mut self) -> Vec<i64> {
        std::mem::take(&mut self.sessions_to_renew)
    }

    /// Routes a session's replies to a connection, unless that has gone.
    pub fn attach_session(&mut self, session: i64, connection: u64) {
        if let Some(connection) = self.by_id.get(&connection) {
            self.by_session.insert(session, connection.clone());
        }
    }

    /// Returns the connection that held the session, if it is one of this member's.
    pub fn detach_session(&mut self, session: i64) -> Option<Arc<Connection>> {
        self.by_session.remove(&session)
    }

    /// Sheds connections if they hold more than `budget` allows. That locks each in turn, so the
    /// caller must hold none, and must have the state to itself.
    #[inline]
    pub fn shed_if_over(&self, budget: &Budget) {
        if budget.is_exceeded() {
            budget.shed_heaviest(self.all());
        }
    }

    /// Returns the id under which to submit the barrier.
    pub fn add_barrier(&mut self, waiter: oneshot::Sender<()>) -> u64 {
        // Without a quorum no barrier completes, and those that were given up would pile up.
        self.barriers.retain(|_, waiter| !waiter.is_closed());
        let id = self.next_id();
        self.barriers.insert(id, waiter);
        id
    }

    pub fn complete_barrier(&mut self, id: u64) {
        if let Some(waiter) = self.barriers.remove(&id) {
            waiter.send(()).ok();
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
