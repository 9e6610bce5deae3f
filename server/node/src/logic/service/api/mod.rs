//! The service's methods. Each takes the locks that it needs, and leaves decisions to their owners.
//!
//! Locks are taken in this order: the state, then one connection, then one *leaf* lock (the
//! clients, the lease, the consensus queue or the statistics). The service's fields are private to
//! this module and no other is given the service, so none can reach back for an earlier lock. Code
//! that needs a leaf lock while it holds a connection gets [`LeafLocks`], which lends one at a
//! time.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use consort_admin::TreeMemory;
use consort_zab::{Checkpoint, Entry, Event, Input, MemberStatus, Now, Refusal};
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;

use super::auth::Credentials;
use super::budget::Budget;
use super::connection::ConnectionState;
use super::consensus_queue::ConsensusQueue;
use super::leaf_locks::LeafLocks;
use super::lease::{Lease, LeaseStatus, Renewal};
use super::processor::RequestProcessor;
use super::reads::Responder;
use super::state::State;
use super::timeouts::{self, Action};
use super::{Arrival, ClientMemory, Clock, Connection, Next, Settings, TICK, Watches, reconfig};
use crate::Fatal;
use crate::logic::replica::{FrozenReplica, Replica};
use crate::logic::statistics::{Requests, StatsBatch, Traffic};
use crate::logic::transaction::Header;

/// Everything that a member does for its clients. All of its threads share one.
pub struct Service {
    settings: Settings,
    clock: Clock,
    state: RwLock<State>,
    lease: Mutex<Lease>,
    consensus_queue: Mutex<ConsensusQueue>,
    statistics: Mutex<Requests>,
    budget: Arc<Budget>,
}

impl Service {
    /// Serves from `replica`. Clients wait until a leader has granted this member a lease.
    pub fn new(settings: Settings, replica: Replica, clock: Clock) -> Self {
        Self {
            state: RwLock::new(State::new(&settings, replica)),
            lease: Mutex::new(Lease::new(clock().uptime)),
            consensus_queue: Mutex::new(ConsensusQueue::new(settings.memory.writes)),
            statistics: Mutex::default(),
            budget: Budget::new(&settings.memory),
            settings,
            clock,
        }
    }

    /// Reads the clock that the service was given.
    pub fn now(&self) -> Now {
        (self.clock)()
    }

    /// Queues a transaction that this member makes itself, and that no client sent.
    fn submit(&self, header: &Header) {
        self.consensus_queue.lock().submit(header, []);
    }

    fn record_statistics(&self, batch: &mut StatsBatch) {
        if !batch.is_empty() {
            batch.move_into(self.now().uptime, &mut self.statistics.lock());
        }
    }
}

/// Called by each connection's task.
impl Service {
    /// Registers a new connection. Call [`Self::disconnect`] when its socket has closed.
    pub fn connect(&self, arrival: Arrival) -> Arc<Connection> {
        let address = arrival.address;
        let credentials = Credentials::new(&self.settings, arrival);
        let state = self.state.read();
        let mut clients = state.clients().lock();
        clients.add(|id| Connection::new(id, address, credentials, self.budget.clone(), self.now()))
    }

    /// Takes requests from the front of `input`, and refills `output` if that is empty. `waker` is
    /// woken when there is reason to call again.
    pub fn exchange(
        &self,
        connection: &Arc<Connection>,
        input: &mut &[u8],
        output: &mut Vec<u8>,
        waker: &Waker,
    ) -> Next {
        let next = self.exchange_under_locks(connection, input, output, waker);
        // Shedding locks every connection in turn, so it waits until this one is unlocked.
        if self.budget.is_exceeded() {
            self.budget.shed_heaviest(self.connections().iter());
        }
        next
    }

    fn exchange_under_locks(
        &self,
        connection: &Arc<Connection>,
        input: &mut &[u8],
        output: &mut Vec<u8>,
        waker: &Waker,
    ) -> Next {
        // A task that only collects its replies need not wait for the entry that is being applied.
        let state = if input.is_empty() { None } else { Some(self.state.read()) };
        let mut locked = connection.lock();
        locked.register_waker(waker);
        let next = if !locked.accepts_requests() {
            Next::Wait
        } else if let Some(state) = &state {
            self.process_requests(state, connection, &mut locked, input)
        } else {
            Next::Read
        };
        locked.hand_over_output(output, self.may_keep_buffers(connection));
        if locked.is_done() { Next::Close } else { next }
    }

    fn process_requests(
        &self,
        state: &State,
        connection: &Arc<Connection>,
        locked: &mut ConnectionState,
        input: &mut &[u8],
    ) -> Next {
        let now = self.now().uptime;
        let mut lease = self.lease.lock();
        let lease_status = lease.status_for_requests(now, locked.session());
        let is_draining = lease.is_draining();
        drop(lease);
        if is_draining {
            locked.finish();
        }

        let mut stats = StatsBatch::default();
        let processor = RequestProcessor {
            settings: &self.settings,
            budget: &self.budget,
            replica: state.replica(),
            capacity: state.capacity(),
            locks: LeafLocks::new(connection, state.clients(), &self.consensus_queue),
            connection: locked,
            address: connection.address,
            lease_status,
            now,
            stats: &mut stats,
            writes: Vec::new(),
        };
        let next = processor.run(input);
        self.record_statistics(&mut stats);
        next
    }

    /// Records that the client is alive, though its requests cannot be processed yet.
    pub fn touch(&self, connection: &Connection) {
        let now = self.now().uptime;
        connection.lock().session_mut().touch(now);
    }

    /// Whether a connection may keep its empty buffers for its next requests.
    #[inline]
    pub fn may_keep_buffers(&self, connection: &Connection) -> bool {
        !connection.is_idle() && !self.budget.is_tight()
    }

    /// Answers the request behind a [`Next::Reconfigure`].
    pub fn reconfigured(&self, connection: &Connection, outcome: Result<(), Refusal>) {
        let Some(result) = reconfig::result_for_client(outcome) else {
            return connection.close("the outcome of its reconfig is unknown");
        };
        let mut stats = StatsBatch::default();
        let state = self.state.read();
        let mut locked = connection.lock();
        let mut responder = Responder::new(state.replica(), &self.budget, &mut locked, &mut stats);
        reconfig::answer(&mut responder, result);
        drop(locked);
        self.record_statistics(&mut stats);
        connection.wake();
    }

    /// Forgets a connection. Its session lives on until it is closed or expires.
    ///
    /// Returns false if the connection has more watches than are removed at once, and this must be
    /// called again.
    pub fn disconnect(&self, connection: &Connection) -> bool {
        let state = self.state.read();
        let mut locked = connection.lock();
        locked.release();
        state.clients().lock().remove(connection.id, locked.session())
    }
}

/// The exchange with the consensus layer.
impl Service {
    /// Moves what is waiting for the consensus layer to `inputs`. `waker` is woken when there is
    /// more.
    pub fn take_inputs(&self, waker: &Waker, inputs: &mut Vec<Input>) {
        self.consensus_queue.lock().take(waker, inputs);
    }

    /// Handles every event but `Reconfigured`, which goes to whoever asked for the change.
    pub fn handle(&self, event: Event) -> Result<(), Fatal> {
        match event {
            Event::Deliver(entry) => self.deliver(&entry)?,
            Event::StatusChanged(member_status) => self.handle_status_change(member_status),
            Event::ConfirmRequested(renewal) => self.handle_renewal(&renewal)?,
            Event::Confirmed { id, checkpoint } => self.handle_confirmation(id, checkpoint)?,
            Event::Reset(snapshot) => {
                self.reset(snapshot.into_state().expect("the disk loads a snapshot as a replica"));
            }
            Event::Reconfigured { .. } => {
                unreachable!("the service's driver handles {event:?} itself")
            }
        }
        Ok(())
    }

    /// Replaces the replica with one from a snapshot. Clients have missed results and watch events,
    /// so they must reconnect.
    fn reset(&self, replica: Replica) {
        let mut state = self.state.write();
        for connection in state.clients_mut().all() {
            connection.close("the member has caught up by snapshot");
        }
        let throttled = self.consensus_queue.lock().reset();
        wake_all(throttled);
        let old_replica = state.replace_replica(replica);
        // Freeing a large tree takes a while, and needs no lock.
        drop(state);
        drop(old_replica);
    }

    /// Returns a receiver that is answered once this member has applied every write that was
    /// acknowledged, anywhere, before this call. Without a quorum, or after an [`Event::Reset`],
    /// it may never be answered.
    pub fn barrier(&self) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        let state = self.state.read();
        let id = state.clients().lock().add_barrier(sender);
        self.submit(&Header::Barrier { id });
        receiver
    }

    fn deliver(&self, entry: &Entry) -> Result<(), Fatal> {
        let mut state = self.state.write();
        let (mut notified, checkpoint) = state.apply(entry, &self.settings, &self.budget)?;
        drop(state);

        let stream = self.settings.stream;
        let throttled = self.consensus_queue.lock().record_applied(entry, stream, checkpoint)?;
        self.record_statistics(&mut notified.stats);
        if notified.sessions_expired > 0 {
            self.statistics.lock().sessions_expired += notified.sessions_expired;
        }
        notified.wakers.into_iter().for_each(Waker::wake);
        wake_all(throttled);
        Ok(())
    }

    fn handle_status_change(&self, member_status: MemberStatus) {
        let mut state = self.state.write();
        state.set_member_status(member_status, self.now().uptime);
        drop(state);
        // Clients that waited through an election should not wait for the next tick as well.
        self.renew_lease();
    }

    /// On the leader: handles a member's request to renew its lease.
    fn handle_renewal(&self, bytes: &[u8]) -> Result<(), Fatal> {
        match Renewal::decode(bytes) {
            Ok(renewal) => {
                let mut state = self.state.write();
                state.handle_renewal(renewal, self.now().uptime, |header| self.submit(header))
            }
            // It comes from a peer, so a bad one must not stop this member.
            Err(error) => {
                self.lease.lock().count_unreadable_renewal(error);
                Ok(())
            }
        }
    }

    /// Extends the lease, as the leader has confirmed renewal `id`.
    fn handle_confirmation(&self, id: u64, leader: Checkpoint) -> Result<(), Fatal> {
        let mut state = self.state.write();
        state.check_digest(leader, self.now().uptime)?;
        // The tree may be corrupt, so the lease is left to run out, and clients then wait.
        if state.differs_from_leader() {
            return Ok(());
        }
        let own_applied = state.replica().zxid;
        drop(state);

        let confirmed = self.lease.lock().confirm(id, leader.zxid, own_applied, self.now().uptime);
        let Some(confirmed) = confirmed else { return Ok(()) };
        for connection in confirmed.connections {
            connection.lock().session_mut().confirm_renewal(confirmed.sent);
        }
        if confirmed.has_waiters {
            wake_all(self.connections());
        }
        Ok(())
    }
}

/// Periodic work.
impl Service {
    /// Renews the lease, closes connections that have timed out, and on the leader expires
    /// sessions.
    pub fn tick(&self) {
        self.renew_lease();
        self.check_timeouts();
        self.budget.wake_waiting();
        let mut state = self.state.write();
        state.tick(&self.settings, self.now().uptime, |header| self.submit(header));
    }

    /// How often [`Self::reap`] must be called. TTL nodes go within this time of expiring.
    pub fn reap_period(check_interval: Duration) -> Duration {
        check_interval.min(TICK)
    }

    /// On the leader, deletes expired TTL nodes, and containers that have been empty for
    /// `check_interval`.
    pub fn reap(&self, check_interval: Duration) {
        let mut state = self.state.write();
        state.reap(self.now(), check_interval, |header| self.submit(header));
    }

    /// Asks the leader to extend the lease, and tells it which sessions are active.
    fn renew_lease(&self) {
        let state = self.state.read();
        if state.is_looking() {
            self.lease.lock().stop_stretching(self.now().uptime);
            return;
        }
        let disconnected_sessions = state.clients().lock().take_sessions_to_renew();
        let mut renewal = state.renewal(self.settings.id, disconnected_sessions);
        drop(state);

        let sent = self.now().uptime;
        let mut connections = self.connections();
        connections.retain(|connection| {
            let session = connection.lock().session_to_renew();
            renewal.active_sessions.extend(session);
            session.is_some()
        });
        let id = self.lease.lock().begin_renewal(sent, connections);
        let note = renewal.encode();
        self.consensus_queue.lock().push(Input::Confirm { id, note: note.into() });
    }

    fn check_timeouts(&self) {
        let now = self.now().uptime;
        for connection in self.connections() {
            let locked = connection.lock();
            let session = *locked.session();
            let lease_status = self.lease.lock().status_for_session(now, &session);
            drop(locked);
            connection.update_idleness(session.silent_for(now));
            match timeouts::check(&session, lease_status, now) {
                Action::Keep => {}
                Action::Wake => connection.wake(),
                Action::Close(why) => connection.close(why),
            }
        }
    }
}

/// Views for snapshots, probes, metrics and four-letter words.
impl Service {
    /// The replica as it is, for a snapshot or a backup. `None` until there is history.
    pub fn freeze(&self) -> Option<FrozenReplica> {
        self.inspect(Replica::freeze)
    }

    /// Shows the replica to `look`. Writes wait while it runs.
    pub fn inspect<T>(&self, look: impl FnOnce(&Replica) -> T) -> T {
        look(self.state.read().replica())
    }

    /// Shows the watches to `look`. Writes wait while it runs. It runs under a leaf lock, so it
    /// must not call the service or a [`Connection`], or it could deadlock with a read.
    pub fn inspect_watches<T>(&self, look: impl FnOnce(&Watches) -> T) -> T {
        look(self.state.read().clients().lock().watches())
    }

    /// This member's client connections, oldest first.
    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.state.read().clients().lock().all().cloned().collect()
    }

    /// The length of [`Self::connections`], without the cost of listing them.
    pub fn connection_count(&self) -> usize {
        self.state.read().clients().lock().all().len()
    }

    /// How many requests have been accepted and not yet answered.
    pub fn outstanding(&self) -> usize {
        self.connections().iter().map(|connection| connection.info().outstanding).sum()
    }

    /// The memory that the tree takes, and how far it may grow.
    pub fn tree_memory(&self) -> TreeMemory {
        self.state.read().tree_memory(&self.settings)
    }

    /// The memory that this member's clients hold, and may hold.
    pub fn client_memory(&self) -> ClientMemory {
        self.budget.usage()
    }

    /// A copy of the statistics on clients' requests.
    pub fn requests(&self) -> Requests {
        self.statistics.lock().clone()
    }

    /// Zeroes the member's packet counts and latencies, for `srst`.
    pub fn reset_traffic(&self) {
        self.statistics.lock().traffic = Traffic::default();
    }

    /// How many renewals of other members' leases this one could not read while it led.
    pub fn unreadable_renewals(&self) -> u64 {
        self.lease.lock().unreadable_renewals()
    }

    /// Whether new clients should be sent here: the member holds a lease and is not stopping.
    pub fn welcomes_clients(&self) -> bool {
        let lease = self.lease.lock();
        !lease.is_retiring() && lease.status(self.now().uptime) == LeaseStatus::Valid
    }

    /// Whether the member has no quorum, and serves the clients that accept read-only mode.
    pub fn is_read_only(&self) -> bool {
        let is_allowed = self.settings.may_serve_read_only(self.state.read().replica());
        is_allowed && self.lease.lock().status(self.now().uptime) == LeaseStatus::Lost
    }
}

/// The steps of a shutdown, in order.
impl Service {
    /// Makes [`Self::welcomes_clients`] false, and goes on serving.
    pub fn retire(&self) {
        self.lease.lock().retire();
    }

    /// Closes each connection once its requests in flight are answered.
    pub fn drain(&self) {
        self.lease.lock().drain();
        for connection in self.connections() {
            connection.finish();
        }
    }

    /// Closes every connection without waiting for its requests in flight. `why` is for the log.
    pub fn close_all(&self, why: &'static str) {
        for connection in self.connections() {
            connection.close(why);
        }
    }
}

/// Waking a connection locks it. This takes a list, so that it runs once the leaf lock that guarded
/// the list has been released.
fn wake_all(connections: Vec<Arc<Connection>>) {
    for connection in connections {
        connection.wake();
    }
}
