//! A whole ensemble and its clients in one thread, on simulated disks, links and clocks.
//!
//! Members run the production consensus layer, dialling, store, tree and session code. The seed
//! decides every delay and every fault, so it replays a run exactly. Promises are checked at every
//! step, and a broken one is a panic that begins with its name in `docs/guarantees.md`.
//!
//! A scenario drives a [`Simulator`] by hand; [`run_seed`] drives one at random.

mod client;
mod host;
mod member_checker;
mod network;
mod peers;
mod plan;
mod process;
mod random_run;
mod scheduler;
mod sockets;

use std::collections::BTreeMap;
use std::time::Duration;

use consort_node::logic::replica::Replica;
use consort_zab::{
    Change, Input, MemberId, MemberStatus, Membership, Phase, Refusal, Role, ServerState, Version,
    Zab,
};
use fastrand::Rng;

pub use self::client::{Client, LOCK, REGISTER, Task};
pub use self::host::Fault;
use self::host::Host;
use self::member_checker::MemberChecker;
pub use self::member_checker::Stats;
pub use self::network::LinkQuality;
use self::network::Network;
pub use self::plan::Plan;
pub use self::random_run::run_seed;
use self::scheduler::{Job, Scheduler};
pub use self::sockets::ClientFault;
use self::sockets::Sockets;

/// How long anything that must happen may take (I6). It allows for a hung disk, which takes five
/// seconds to notice, followed by a candidate that fails.
pub const LIVENESS_TIMEOUT: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_millis(50);
/// More than this many jobs with no time passing means that some of them spin.
const MAX_JOBS_AT_ONCE: u32 = 100_000;

/// An ensemble, its clients and its checkers. Time passes only in the `run_` methods and
/// [`Self::finish`].
pub struct Simulator {
    hosts: Vec<Host>,
    sockets: Sockets,
    world: World,
    changes_asked: u64,
    jobs_at_once: u32,
}

/// All that lies outside any one machine.
struct World {
    plan: Plan,
    scheduler: Scheduler,
    network: Network,
    checker: MemberChecker,
    /// The outcome of each membership change that has been answered.
    changes: BTreeMap<u64, Result<(), Refusal>>,
    /// The member that last took a step of an election, a catch-up or a membership change. A fault
    /// at such a moment is the most likely to expose a bug.
    at_critical_step: Option<MemberId>,
}

impl Simulator {
    /// Creates the members' machines, with blank disks. No member runs until it is started.
    pub fn new(seed: u64, plan: Plan) -> Self {
        let mut world = World {
            plan,
            scheduler: Scheduler::new(Rng::with_seed(seed), plan),
            network: Network::default(),
            checker: MemberChecker::default(),
            changes: BTreeMap::new(),
            at_critical_step: None,
        };
        let hosts = plan.ids().map(|id| Host::new(id, &mut world)).collect();
        Self { hosts, sockets: Sockets::default(), world, changes_asked: 0, jobs_at_once: 0 }
    }

    /// The simulated time since the start.
    pub fn now(&self) -> Duration {
        self.world.scheduler.now
    }

    /// What has happened so far.
    pub fn stats(&self) -> Stats {
        Stats { writes: self.sockets.history.register.newest() as u64, ..self.world.checker.stats }
    }

    fn host(&self, id: MemberId) -> &Host {
        &self.hosts[usize::from(id) - 1]
    }

    fn with_host(&mut self, id: MemberId, act: impl FnOnce(&mut Host, &mut World)) {
        act(&mut self.hosts[usize::from(id) - 1], &mut self.world);
    }

    /// Runs the next job. False if the time has come to `limit` first.
    fn step(&mut self, limit: Duration) -> bool {
        let before = self.now();
        let Some(job) = self.world.scheduler.next(limit) else { return false };
        self.jobs_at_once = if self.now() == before { self.jobs_at_once + 1 } else { 0 };
        assert!(self.jobs_at_once < MAX_JOBS_AT_ONCE, "I6: {job:?} spins");
        let _span = tracing::error_span!("at", ms = self.now().as_millis(), ?job).entered();
        let scheduler = &mut self.world.scheduler;
        match job {
            Job::Tick(id) => {
                scheduler.at(scheduler.now + TICK, job);
                self.dial(id);
                self.with_host(id, Host::tick);
            }
            Job::Consensus(id) | Job::Disk(id) | Job::Snapshot(id) | Job::Apply(id) => {
                self.with_host(id, |host, world| host.run(job, world));
            }
            Job::Socket(id) => self.sockets.run_socket(id, &mut self.hosts, scheduler),
            Job::Client(index) => self.sockets.run_client(index, &mut self.hosts, scheduler),
        }
        while let Some(ended) = self.world.checker.ended_sessions.pop() {
            self.sockets.session_ended(ended, &self.hosts, &mut self.world);
        }
        true
    }

    fn dial(&mut self, id: MemberId) {
        let listening = self.world.plan.ids().filter(|&peer| self.host(peer).is_running());
        let listening = Vec::from_iter(listening);
        self.with_host(id, |host, world| {
            if let Some(process) = host.running(world.scheduler.now) {
                process.peers.dial(&listening, world);
            }
        });
    }

    /// Lets this much simulated time pass.
    pub fn run_for(&mut self, time: Duration) {
        let limit = self.now() + time;
        while self.step(limit) {}
    }

    /// Runs until the condition holds. Panics, naming `what`, if that takes longer than
    /// [`LIVENESS_TIMEOUT`].
    #[track_caller]
    pub fn run_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let limit = self.now() + LIVENESS_TIMEOUT;
        while !holds(self) {
            assert!(self.step(limit), "I6: waited in vain for {what}\n{}", self.describe());
        }
    }

    fn describe(&self) -> String {
        let member = |id| format!("{id}: {:?}\n", self.zab(id).map(Zab::notification));
        self.world.plan.ids().map(member).collect::<String>() + &format!("{:?}", self.membership())
    }

    /// Starts these members if they are down, and ends their faults.
    pub fn repair(&mut self, ids: impl IntoIterator<Item = MemberId>) {
        for id in ids {
            self.with_host(id, Host::repair);
            self.sockets.wake_sockets_of(id, &mut self.world.scheduler);
        }
    }

    /// Starts a member if it is down, with any faults that its disk still has.
    pub fn start(&mut self, id: MemberId) {
        self.with_host(id, Host::start);
    }

    /// Gives each of these members the fault.
    pub fn inflict(&mut self, fault: Fault, ids: impl IntoIterator<Item = MemberId>) {
        for id in ids {
            self.with_host(id, |host, world| host.inflict(fault, world));
        }
    }

    /// Kills these members, and starts them again as a release that supports up to `version`.
    pub fn install_release(&mut self, version: Version, ids: impl IntoIterator<Item = MemberId>) {
        for id in ids {
            self.with_host(id, |host, world| {
                host.inflict(Fault::Kill, world);
                host.release = version;
                host.start(world);
            });
        }
    }

    /// Tells the running members that `id` has opened its port and is loading its data.
    pub fn announce_loading(&mut self, id: MemberId) {
        for process in self.hosts.iter_mut().filter_map(|host| host.process.as_mut()) {
            process.inputs.push(Input::Loading(id));
        }
    }

    /// Keeps a copy of the member's disk, for [`Fault::RollBack`].
    pub fn copy_disk(&mut self, id: MemberId) {
        self.with_host(id, Host::copy_disk);
    }

    /// Holds back, or lets through, all that `senders` send to `receivers`.
    pub fn set_blocked(&mut self, senders: &[MemberId], receivers: &[MemberId], blocked: bool) {
        tracing::debug!("{senders:?} to {receivers:?} blocked: {blocked}");
        for &from in senders {
            receivers.iter().for_each(|&to| self.world.network.set_blocked(from, to, blocked));
        }
    }

    /// Changes the links between `side` and `other`, in both directions.
    pub fn set_links(&mut self, side: &[MemberId], other: &[MemberId], quality: LinkQuality) {
        tracing::debug!("the links between {side:?} and {other:?} are {quality:?}");
        for &a in side {
            for &b in other {
                self.world.network.set_quality(a, b, quality, self.now());
                self.world.network.set_quality(b, a, quality, self.now());
            }
        }
    }

    /// Blocks all traffic between `side` and `other`, in both directions.
    pub fn partition(&mut self, side: &[MemberId], other: &[MemberId]) {
        self.set_blocked(side, other, true);
        self.set_blocked(other, side, true);
    }

    /// Breaks the connections between two members, and loses what was on its way.
    pub fn reset_link(&mut self, a: MemberId, b: MemberId) {
        tracing::debug!("the link between {a} and {b} is reset");
        self.world.network.reset(a, b, self.now());
    }

    /// Ends every fault, and starts every member.
    pub fn repair_all(&mut self) {
        let all = Vec::from_iter(self.world.plan.ids());
        self.set_blocked(&all, &all, false);
        self.set_links(&all, &all, LinkQuality::default());
        self.repair(all);
    }

    /// Asks `via` to give members these roles, or none. Returns the number for [`Self::outcome`].
    pub fn reconfigure(&mut self, via: MemberId, roles: &[(MemberId, Option<Role>)]) -> u64 {
        tracing::debug!("member {via} is asked for {roles:?}");
        let mut change = Change::default();
        for &(id, role) in roles {
            match role {
                Some(role) => change.set.extend([(id, (role, plan::address(id)))]),
                None => change.remove.push(id),
            }
        }
        self.changes_asked += 1;
        if let Some(process) = &mut self.hosts[usize::from(via) - 1].process {
            process.inputs.push(Input::Reconfigure { id: self.changes_asked, change });
            self.world.scheduler.wake(Job::Consensus(via));
        }
        self.changes_asked
    }

    /// The answer to a [`Self::reconfigure`]; `None` until it has come.
    pub fn outcome(&self, change: u64) -> Option<&Result<(), Refusal>> {
        self.world.changes.get(&change)
    }

    /// Asks `from` to hand its leadership over, as [`Zab::hand_over`] does.
    pub fn hand_over(&mut self, from: MemberId, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        tracing::debug!("member {from} is asked to hand over to {to:?}");
        self.world.scheduler.wake(Job::Consensus(from));
        let process = self.hosts[usize::from(from) - 1].running(self.world.scheduler.now);
        process.ok_or(Refusal::NotLeader)?.zab.hand_over(to)
    }

    /// Adds a client that connects to any of `members`, and returns its number.
    pub fn add_client(&mut self, members: &[MemberId], timeout: Duration) -> usize {
        self.sockets.add(members.into(), timeout, &mut self.world.scheduler)
    }

    /// The client of this number, from [`Self::add_client`].
    pub fn client(&self, client: usize) -> &Client {
        self.sockets.client(client)
    }

    /// How many connections the client has opened.
    pub fn connections(&self, client: usize) -> u64 {
        self.sockets.connections(client)
    }

    /// Changes the members that the client connects to from now on.
    pub fn set_client_members(&mut self, client: usize, members: &[MemberId]) {
        self.sockets.set_members(client, members.into());
    }

    /// Has the client begin a task. Does nothing unless it [is ready](Client::is_ready).
    pub fn begin(&mut self, client: usize, task: Task) {
        self.sockets.begin(client, task, &mut self.world.scheduler);
    }

    /// Gives the client the fault.
    pub fn inflict_on_client(&mut self, client: usize, fault: ClientFault) {
        self.sockets.inflict(client, fault, &mut self.world.scheduler);
    }

    /// The member's consensus layer; `None` while the member is down.
    pub fn zab(&self, id: MemberId) -> Option<&Zab> {
        self.host(id).process.as_ref().map(|process| &process.zab)
    }

    /// The member's status. One that is down counts as LOOKING.
    pub fn member_status(&self, id: MemberId) -> MemberStatus {
        self.zab(id).map(Zab::member_status).unwrap_or_default()
    }

    /// The running member that leads in the highest epoch.
    pub fn leader(&self) -> Option<MemberId> {
        let leads = |&id: &_| {
            self.host(id).is_running() && self.member_status(id).state == ServerState::Leading
        };
        self.world.plan.ids().filter(leads).max_by_key(|&id| self.member_status(id).epoch)
    }

    /// The committed membership.
    pub fn membership(&self) -> Option<&Membership> {
        self.world.checker.history.membership().map(|membership| &**membership)
    }

    /// Looks at the member's tree. Panics if the member is down.
    pub fn inspect<T>(&self, id: MemberId, look: impl FnOnce(&Replica) -> T) -> T {
        self.host(id).process.as_ref().expect("the member is up").service.inspect(look)
    }

    /// Whether the membership is settled, and all its members serve with all that is committed.
    pub fn is_settled(&self) -> bool {
        let last = self.world.checker.history.last();
        let is_current = |&id: &MemberId| {
            self.member_status(id).serving && self.inspect(id, |replica| replica.zxid == last)
        };
        self.membership().is_some_and(|membership| {
            membership.phase == Phase::Settled && membership.members.keys().all(is_current)
        })
    }

    /// Repairs everything, waits until it has settled, and checks all that clients have seen.
    #[track_caller]
    pub fn finish(&mut self) {
        self.repair_all();
        self.run_until("all members to settle", Self::is_settled);
        self.check_clients();
    }

    fn check_clients(&self) {
        let members = &self.membership().expect("the ensemble is founded").members;
        let member = *members.keys().next().expect("an ensemble has a member");
        let mut walk = self.inspect(member, |replica| replica.tree.freeze().znodes());
        let (mut journal, prefix) = (Vec::new(), format!("{REGISTER}/"));
        while let Some(znode) = walk.next_znode() {
            journal.extend(znode.path.strip_prefix(&prefix).map(str::to_owned));
        }
        self.sockets.history.register.check(&journal).unwrap();
    }
}
