//! Serves clients from a replica: ordering, sessions and watches. No I/O.
//!
//! Two kinds of caller drive it. Each connection's task calls [`Service::exchange`], which answers
//! reads on the spot and passes writes to the [uplink](Service::take_inputs). One task calls
//! [`Service::handle`] with the consensus layer's events, and [`Service::tick`].
//!
//! Locks are taken in this order: `state`, a connection, then any one of the others.

mod auth;
mod budget;
mod capacity;
mod clients;
mod connection;
mod delivery;
mod digests;
mod download;
mod expiry;
mod intake;
mod lease;
mod reads;
mod reconfig;
mod settings;
mod uplink;
mod watches;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use consort_admin::TreeMemory;
use consort_tree::Rules;
use consort_zab::{Entry, Event, Input, MemberStatus, Now, ServerState, Version};
use parking_lot::{Mutex, RwLock};

use self::budget::Budget;
pub use self::budget::ClientMemory;
use self::capacity::Capacity;
use self::clients::Clients;
pub use self::connection::{Arrival, Connection, ConnectionInfo, Next};
use self::delivery::Delivery;
use self::digests::Digests;
use self::expiry::Expiry;
use self::lease::{Gate, Lease};
pub use self::settings::Settings;
use self::uplink::Uplink;
pub use self::watches::Watches;
use crate::Fatal;
use crate::logic::replica::{Image, Replica};
use crate::logic::statistics::{Requests, Tally, Traffic};
use crate::logic::transaction::TreeLimit;

/// How often [`Service::tick`] must be called.
pub const TICK: Duration = Duration::from_millis(200);

pub type Clock = Box<dyn Fn() -> Now + Send + Sync>;

pub struct Service {
    settings: Settings,
    clock: Clock,
    state: RwLock<State>,
    lease: Mutex<Lease>,
    uplink: Mutex<Uplink>,
    requests: Mutex<Requests>,
    budget: Arc<Budget>,
}

struct State {
    replica: Replica,
    /// Readers of the tree change this too, when they set watches.
    clients: Mutex<Clients>,
    member_status: MemberStatus,
    /// Present while this member leads.
    expiry: Option<Expiry>,
    digests: Digests,
    capacity: Capacity,
}

impl State {
    /// The rules for a write that is submitted now. Those of an ensemble version wait until it is
    /// in force, when every member can read them.
    fn rules(&self, settings: &Settings) -> Rules {
        let mut rules = settings.rules;
        if self.replica.version() >= Version::V2 {
            rules.enforce_quota |= settings.quotas_from_version_2;
            rules.max_path_bytes = Some(settings.max_path);
            rules.max_footprint = Some(self.capacity.limit_bytes());
        }
        rules
    }

    fn tree_memory(&self, settings: &Settings) -> TreeMemory {
        TreeMemory {
            bytes: self.replica.tree.footprint(),
            capacity_bytes: settings.memory.tree,
            limit_bytes: self.rules(settings).max_footprint,
        }
    }
}

impl Service {
    pub fn new(settings: Settings, replica: Replica, clock: Clock) -> Self {
        let (clients, member_status, digests) = Default::default();
        let capacity =
            Capacity::new(TreeLimit { member: settings.id, bytes: settings.memory.tree });
        Self {
            lease: Mutex::new(Lease::new(clock().uptime)),
            uplink: Mutex::new(Uplink::new(settings.memory.writes)),
            budget: Budget::new(&settings.memory),
            settings,
            clock,
            state: RwLock::new(State {
                replica,
                clients,
                member_status,
                expiry: None,
                digests,
                capacity,
            }),
            requests: Mutex::default(),
        }
    }

    pub fn now(&self) -> Now {
        (self.clock)()
    }

    /// Moves what is waiting for the consensus layer to `inputs`. `waker` hears when there is more.
    pub fn take_inputs(&self, waker: &Waker, inputs: &mut Vec<Input>) {
        self.uplink.lock().take(waker, inputs);
    }

    /// Takes every event but `Reset`, which goes to [`Self::reset`], and `Reconfigured`.
    pub fn handle(&self, event: Event) -> Result<(), Fatal> {
        match event {
            Event::Deliver(entry) => self.deliver(&entry)?,
            Event::StatusChanged(member_status) => self.take_member_status(member_status),
            Event::Noted(note) => self.take_note(&note)?,
            Event::Confirmed { id, checkpoint } => {
                let mut state = self.state.write();
                state.digests.heed(checkpoint, self.now().uptime)?;
                if !state.digests.differs() {
                    let own_applied = state.replica.zxid;
                    drop(state);
                    self.extend_lease(id, checkpoint.zxid, own_applied);
                }
            }
            Event::Reset | Event::Reconfigured { .. } => {
                unreachable!("the service's driver handles {event:?} itself")
            }
        }
        Ok(())
    }

    /// Replaces the state. Clients have missed results and watch events, so they must reconnect.
    pub fn reset(&self, replica: Replica) {
        let mut state = self.state.write();
        for connection in state.clients.get_mut().all() {
            connection.close("the member has caught up by snapshot");
        }
        let held = self.uplink.lock().reset();
        held.into_iter().for_each(|connection| connection.wake());
        state.digests = Digests::default();
        let old = std::mem::replace(&mut state.replica, replica);
        // Freeing a large tree takes a while, and needs no lock.
        drop(state);
        drop(old);
    }

    /// Renews sessions, lets clients go if the lease has run out, and on the leader expires
    /// sessions and reaps nodes.
    pub fn tick(&self) {
        self.renew_lease();
        self.let_clients_go();
        self.budget.wake_waiting();
        let mut state = self.state.write();
        let memory = state.tree_memory(&self.settings);
        let State { replica, clients, expiry, capacity, .. } = &mut *state;
        capacity.warn(memory, self.now().uptime);
        clients.get_mut().watches.trim();
        if let Some(expiry) = expiry {
            expiry.sweep(&replica.tree, self.now(), &self.uplink);
        }
    }

    fn deliver(&self, entry: &Entry) -> Result<(), Fatal> {
        let mut state = self.state.write();
        let State { replica, clients, expiry, digests, capacity, .. } = &mut *state;
        assert!(entry.zxid > replica.zxid, "{} was delivered after {}", entry.zxid, replica.zxid);
        let mut delivery = Delivery::new(
            &self.settings,
            &self.budget,
            capacity,
            clients.get_mut(),
            expiry.as_mut(),
        );
        replica.apply(entry, &mut delivery)?;
        let Delivery { mut tally, wakers, expired, is_unexpected, .. } = delivery;
        if is_unexpected {
            return Err(Fatal::NotSubmitted(entry.zxid));
        }
        let checkpoint = replica.checkpoint();
        digests.record(checkpoint);
        drop(state);

        let held = self.uplink.lock().applied(entry, self.settings.stream, checkpoint)?;
        self.settle(&mut tally);
        if expired > 0 {
            self.requests.lock().sessions_expired += expired;
        }
        wakers.into_iter().for_each(Waker::wake);
        held.into_iter().for_each(|connection| connection.wake());
        Ok(())
    }

    fn take_member_status(&self, member_status: MemberStatus) {
        let mut state = self.state.write();
        let old = std::mem::replace(&mut state.member_status, member_status);
        if (old.state, old.epoch) != (member_status.state, member_status.epoch) {
            state.digests.change_leader();
            state.capacity.change_leader();
            let leads = member_status.state == ServerState::Leading;
            state.expiry = leads.then(|| Expiry::new(member_status.epoch, self.now().uptime));
        }
        drop(state);
        self.renew_lease();
    }

    fn settle(&self, tally: &mut Tally) {
        if !tally.is_empty() {
            tally.settle(self.now().uptime, &mut self.requests.lock());
        }
    }

    /// `None` until there is history.
    pub fn freeze(&self) -> Option<Image> {
        self.inspect(Replica::freeze)
    }

    /// Writes wait while `look` runs.
    pub fn inspect<T>(&self, look: impl FnOnce(&Replica) -> T) -> T {
        look(&self.state.read().replica)
    }

    /// Writes wait while `look` runs, and it must not ask anything of a connection.
    pub fn inspect_watches<T>(&self, look: impl FnOnce(&Watches) -> T) -> T {
        look(&self.state.read().clients.lock().watches)
    }

    pub fn connections(&self) -> Vec<Arc<Connection>> {
        self.state.read().clients.lock().all().cloned().collect()
    }

    pub fn connection_count(&self) -> usize {
        self.state.read().clients.lock().all().len()
    }

    /// Requests taken up and not yet answered.
    pub fn outstanding(&self) -> usize {
        self.connections().iter().map(|connection| connection.info().outstanding).sum()
    }

    /// What the tree takes, and how far it may grow.
    pub fn tree_memory(&self) -> TreeMemory {
        self.state.read().tree_memory(&self.settings)
    }

    /// What this member's clients hold, and may hold.
    pub fn client_memory(&self) -> ClientMemory {
        self.budget.figures()
    }

    pub fn requests(&self) -> Requests {
        self.requests.lock().clone()
    }

    pub fn reset_traffic(&self) {
        self.requests.lock().traffic = Traffic::default();
    }

    /// It holds a lease and is not stopping.
    pub fn welcomes_clients(&self) -> bool {
        let lease = self.lease.lock();
        !lease.retiring && lease.gate(self.now().uptime) == Gate::Open
    }

    /// It has no quorum, and serves those clients that will settle for that.
    pub fn is_read_only(&self) -> bool {
        self.may_serve_read_only(&self.state.read())
            && self.lease.lock().gate(self.now().uptime) == Gate::Lost
    }

    fn may_serve_read_only(&self, state: &State) -> bool {
        self.settings.read_only_mode && state.replica.membership.is_some()
    }

    /// Stops welcoming clients, and goes on serving them.
    pub fn retire(&self) {
        self.lease.lock().retiring = true;
    }

    /// Closes each connection once its requests in flight are answered.
    pub fn drain(&self) {
        self.lease.lock().draining = true;
        self.connections().iter().for_each(|connection| connection.finish());
    }

    pub fn close_all(&self, why: &'static str) {
        self.connections().iter().for_each(|connection| connection.close(why));
    }
}
