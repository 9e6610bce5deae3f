//! The locks that a request may need while its connection is locked.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::clients::Clients;
use super::consensus_queue::ConsensusQueue;
use super::{Connection, Watches};
use crate::logic::transaction::Header;

/// Takes a lock only when a request needs it, so that a plain read takes neither.
///
/// Every method borrows `self` mutably, so the compiler rejects code that would hold both locks.
pub(super) struct LeafLocks<'a> {
    /// Already locked by the caller. It is kept here so that nothing can lock it a second time.
    connection: &'a Arc<Connection>,
    clients: &'a Mutex<Clients>,
    consensus_queue: &'a Mutex<ConsensusQueue>,
}

impl<'a> LeafLocks<'a> {
    pub fn new(
        connection: &'a Arc<Connection>,
        clients: &'a Mutex<Clients>,
        consensus_queue: &'a Mutex<ConsensusQueue>,
    ) -> Self {
        Self { connection, clients, consensus_queue }
    }

    pub fn watches(&mut self) -> MappedMutexGuard<'_, Watches> {
        MutexGuard::map(self.clients.lock(), Clients::watches_mut)
    }

    /// Whether the consensus queue takes more writes. If not, the connection is woken once it does.
    pub fn has_room_or_wake(&mut self) -> bool {
        self.consensus_queue.lock().has_room_or_wake(self.connection)
    }

    /// Queues `header`, followed by `parts`, for the consensus layer.
    pub fn submit<'p>(&mut self, header: &Header, parts: impl IntoIterator<Item = &'p [u8]>) {
        self.consensus_queue.lock().submit(header, parts);
    }

    /// Queues `header` if there is room. If not, the connection is woken once there is.
    pub fn try_submit(&mut self, header: &Header) -> bool {
        let mut queue = self.consensus_queue.lock();
        let has_room = queue.has_room_or_wake(self.connection);
        if has_room {
            queue.submit(header, []);
        }
        has_room
    }
}
