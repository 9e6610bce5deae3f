//! This member's connections, and the ways to find them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::auth::Credentials;
use super::budget::Budget;
use super::connection::Stage;
use super::{Arrival, Connection, Service, Watches};

/// About a millisecond's work, for which writes wait.
const WATCHES_FORGOTTEN_AT_ONCE: usize = 4096;

#[derive(Default)]
pub(super) struct Clients {
    /// Ordered, so that a simulation repeats itself.
    pub by_id: BTreeMap<u64, Arc<Connection>>,
    /// The connections that hold a session's current attachment.
    pub by_session: HashMap<i64, Arc<Connection>>,
    pub watches: Watches,
    /// Sessions whose connection went before their last sign of life was passed on.
    pub departed: Vec<i64>,
    barriers: HashMap<u64, oneshot::Sender<()>>,
    last_id: u64,
}

impl Clients {
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Arc<Connection>> {
        self.by_id.values()
    }

    /// Sheds connections if they hold more than `budget` allows. No connection may be locked.
    #[inline]
    pub fn keep_within(&self, budget: &Budget) {
        if budget.is_exceeded() {
            budget.shed_heaviest(self.all());
        }
    }

    pub fn add_barrier(&mut self, passed: oneshot::Sender<()>) -> u64 {
        self.barriers.retain(|_, passed| !passed.is_closed());
        self.last_id += 1;
        self.barriers.insert(self.last_id, passed);
        self.last_id
    }

    pub fn pass_barrier(&mut self, id: u64) {
        if let Some(passed) = self.barriers.remove(&id) {
            passed.send(()).ok();
        }
    }
}

impl Service {
    /// Call [`Self::disconnect`] when the socket has closed.
    pub fn connect(&self, arrival: Arrival) -> Arc<Connection> {
        let (address, credentials) = (arrival.address, Credentials::new(&self.settings, arrival));
        let state = self.state.read();
        let mut clients = state.clients.lock();
        clients.last_id += 1;
        let (id, budget) = (clients.last_id, self.budget.clone());
        let connection = Arc::new(Connection::new(id, address, credentials, budget, self.now()));
        clients.by_id.insert(connection.id, connection.clone());
        connection
    }

    /// The client has shown life, though its requests cannot be taken up yet.
    pub fn touch(&self, connection: &Connection) {
        connection.inner.lock().touched = self.now().uptime;
    }

    /// Whether a connection may keep its empty buffers for its next requests.
    #[inline]
    pub fn may_keep_buffers(&self, connection: &Connection) -> bool {
        !connection.is_idle() && !self.budget.is_tight()
    }

    /// The session lives on until it is closed or expires. False if the connection has more
    /// watches than are removed at once, and this must be called again.
    pub fn disconnect(&self, connection: &Connection) -> bool {
        let state = self.state.read();
        let mut inner = connection.inner.lock();
        inner.release();
        let (session, mut clients) = (inner.info.session, state.clients.lock());
        clients.by_id.remove(&connection.id);
        if clients.by_session.get(&session).is_some_and(|holder| holder.id == connection.id) {
            clients.by_session.remove(&session);
            if inner.touched > inner.renewed && matches!(inner.stage, Stage::Attached { .. }) {
                clients.departed.push(session);
            }
        }
        clients.watches.forget(connection.id, WATCHES_FORGOTTEN_AT_ONCE)
    }
}
