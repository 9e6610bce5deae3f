//! One seed's run. The seed picks the ensemble, the clients and the kinds of fault. Then:
//!
//! 1. Faults may hit any member. Only safety is checked, as nothing need make progress.
//! 2. One quorum is repaired and protected, while faults go on elsewhere. It must commit a write.
//! 3. Everything is repaired. All members must converge, and the clients' history is checked.

use std::time::Duration;

use consort_wire::CreateMode;
use consort_zab::{FoundingQuorum, MemberId, Phase, Role, Version};
use fastrand::Rng;

use super::plan::{first_disk, pick};
use super::{ClientFault, Fault, LIVENESS_TIMEOUT, LinkQuality, Plan, Simulator, Stats, Task};

/// What clients pick from. A task that is listed several times is that much more likely.
const TASKS: [Task; 20] = [
    Task::Write,
    Task::Write,
    Task::Write,
    Task::Write,
    Task::CompareAndSet,
    Task::CompareAndSet,
    Task::Read,
    Task::Read,
    Task::SyncedRead,
    Task::SyncedRead,
    Task::Watch,
    Task::Watch,
    Task::Lock,
    Task::Lock,
    Task::Create("/box", CreateMode::Container),
    Task::Create("/box/item", CreateMode::Ephemeral),
    Task::Delete("/box/item"),
    Task::Create("/brief", CreateMode::Ttl),
    Task::Create("/here-", CreateMode::EphemeralSequential),
    Task::Create("/brief/child", CreateMode::Ephemeral),
];

/// The kinds of fault that a seed picks from. Each use draws its own details.
#[derive(Clone, Copy, Debug)]
enum FaultKind {
    Crash,
    CrashAll,
    /// It crashes again while it recovers.
    CrashTwice,
    Stop,
    Freeze,
    Disk,
    LoseDisk,
    Clock,
    Partition,
    OneWay,
    ResetLink,
    /// Some or all of a member's links become long, thin or both.
    SlowLinks,
    SlowDisks,
    /// A link is reset while what came over it still waits.
    ResetWithBacklog,
    HandOver,
    Reconfigure,
    /// Some members are upgraded, or one goes back to the older release.
    Release,
    Client,
}

/// A kind that is listed twice is twice as likely.
const FAULT_KINDS: [FaultKind; 24] = [
    FaultKind::Crash,
    FaultKind::Crash,
    FaultKind::CrashAll,
    FaultKind::CrashTwice,
    FaultKind::Stop,
    FaultKind::Freeze,
    FaultKind::Disk,
    FaultKind::LoseDisk,
    FaultKind::Clock,
    FaultKind::Partition,
    FaultKind::Partition,
    FaultKind::OneWay,
    FaultKind::ResetLink,
    FaultKind::SlowLinks,
    FaultKind::SlowLinks,
    FaultKind::SlowDisks,
    FaultKind::ResetWithBacklog,
    FaultKind::HandOver,
    FaultKind::Reconfigure,
    FaultKind::Reconfigure,
    FaultKind::Release,
    FaultKind::Release,
    FaultKind::Client,
    FaultKind::Client,
];

/// What is to be done some time after a fault.
enum FollowUp {
    Repair(MemberId),
    ResetLink(MemberId),
    Unblock(Vec<MemberId>, Vec<MemberId>),
}

struct RandomRun {
    sim: Simulator,
    rng: Rng,
    all: Vec<MemberId>,
    /// The quorum that no more faults hit, nor the links within it. Empty in stage 1.
    protected: Vec<MemberId>,
    /// How many clients are given tasks.
    clients: usize,
    /// The kinds that this run uses. Leaving some out lets the others reach deeper states.
    fault_kinds: Vec<FaultKind>,
    /// The longest time between two faults.
    fault_gap_ms: u64,
    /// The longest time between two bursts of tasks.
    task_gap_ms: u64,
    /// The chance of a fault just as a member votes, truncates, installs a snapshot or logs a
    /// membership.
    critical_fault_chance: f32,
    next_fault: Duration,
    next_task: Duration,
    follow_ups: Vec<(Duration, FollowUp)>,
}

/// Simulates one seed, and says what happened in it. Panics if a promise is broken.
pub fn run_seed(seed: u64) -> Stats {
    let mut rng = Rng::with_seed(seed);
    let plan = Plan::random(&mut rng);
    let mut run = RandomRun {
        sim: Simulator::new(rng.u64(..), plan),
        all: plan.ids().collect(),
        protected: Vec::new(),
        clients: rng.usize(1..=4),
        fault_kinds: (0..pick(&mut rng, [2, 4, 8, 24]))
            .map(|_| pick(&mut rng, FAULT_KINDS))
            .collect(),
        fault_gap_ms: pick(&mut rng, [150, 500, 1500, 3000]),
        task_gap_ms: pick(&mut rng, [30, 100, 300]),
        critical_fault_chance: pick(&mut rng, [0.0, 0.05, 0.3]),
        next_fault: Duration::ZERO,
        next_task: Duration::ZERO,
        follow_ups: Vec::new(),
        rng,
    };
    tracing::debug!("{plan:?} with {:?}", run.fault_kinds);
    run.run_with_faults_everywhere();
    run.finish_upgrade();
    if run.check_quorum_commits() {
        run.sim.repair_all();
        run.check_convergence();
    } else {
        run.sim.world.checker.stats.quorums_lost += 1;
    }
    run.sim.stats()
}

impl RandomRun {
    /// Stage 1: starts the members and clients, and lets faults hit anywhere for some seconds.
    fn run_with_faults_everywhere(&mut self) {
        self.sim.repair_all();
        // One extra client only pings, so nothing but its member can tell it that it is cut off.
        for _ in 0..=self.clients {
            let timeout = Duration::from_millis(pick(&mut self.rng, [900, 1500, 4500]));
            // A client that knows only one member is cut off along with that member.
            let members =
                if self.rng.bool() { vec![self.random_member()] } else { self.all.clone() };
            self.sim.add_client(&members, timeout);
        }
        // Three runs in four have no faults until the founding is done, so as to get further.
        if self.rng.u8(..4) > 0 {
            self.sim.run_until("the first session", |sim| sim.client(0).is_ready());
        }
        let end = self.sim.now() + Duration::from_millis(self.rng.u64(2000..9000));
        while self.step(end) {}
    }

    /// A member that went back after the version rose stays locked out until it is upgraded again.
    fn finish_upgrade(&mut self) {
        let is_old = |&id: &MemberId| self.sim.host(id).release < Version::NEWEST;
        let old = Vec::from_iter(self.all.iter().copied().filter(is_old));
        let some_are_upgraded = old.len() < self.all.len();
        let version_may_have_risen = self.sim.world.checker.has_logged(Version::NEWEST);
        if some_are_upgraded || version_may_have_risen {
            self.sim.install_release(Version::NEWEST, old);
        }
    }

    /// Stage 2: demands a write from a quorum that is left alone (I6). False if lost disks have
    /// left no quorum.
    fn check_quorum_commits(&mut self) -> bool {
        let mut intact = self.members_with_intact_disks();
        self.rng.shuffle(&mut intact);
        let Some(size) = (1..=intact.len()).find(|&size| self.is_quorum(&intact[..size])) else {
            assert!(self.all.iter().any(|&id| self.has_lost_a_disk(id)), "I6: no quorum is left");
            return false;
        };
        self.protected = intact[..size].into();
        // Until the founding is complete, any voter may turn out to be needed for it.
        if !self.is_founded() {
            self.protected = self.all.clone();
        }
        tracing::debug!("{:?} are protected", self.protected);
        self.sim.set_blocked(&self.protected, &self.protected, false);
        self.sim.set_links(&self.protected, &self.protected, LinkQuality::default());
        // The leader may be outside the quorum, and stays leader even if its links carry less than
        // the clients write. Writes would then queue for ever, through no fault of the protocol.
        self.sim.world.network.make_all_ample(self.sim.world.plan.window_bytes, self.sim.now());
        self.sim.repair(self.protected.clone());

        // A session needs over six round trips, and the leader may still be a second away.
        let client = self.sim.add_client(&self.protected, Duration::from_secs(9));
        let (before, limit) = (self.sim.stats().writes, self.sim.now() + LIVENESS_TIMEOUT);
        while self.sim.client(client).version <= Some(before as i32) {
            if self.sim.client(client).is_idle() {
                self.sim.begin(client, Task::Write);
            }
            let protected = self.protected.clone();
            assert!(self.step(limit), "I6: {protected:?} commit nothing\n{}", self.sim.describe());
            // A change that was already on its way may have made other members necessary.
            if self.sim.world.at_critical_step.is_some() && !self.is_quorum(&protected) {
                return self.check_quorum_commits();
            }
        }
        true
    }

    /// Stage 3: waits for the repaired members to converge, and checks the clients' history.
    fn check_convergence(&mut self) {
        let limit = self.sim.now() + LIVENESS_TIMEOUT;
        while !self.sim.is_settled() {
            assert!(
                self.sim.now() < limit,
                "I6: the members never settle\n{}",
                self.sim.describe()
            );
            self.sim.run_for(Duration::from_millis(10));
            // A member may yet stop over damage that it finds on its disk.
            self.sim.repair(self.all.clone());
        }
        self.sim.check_clients();
    }

    /// Begins any fault or task that is due, and runs one job. False once the time has come to
    /// `limit`.
    fn step(&mut self, limit: Duration) -> bool {
        let now = self.sim.now();
        if let Some(id) = self.sim.world.at_critical_step.take()
            && self.rng.f32() < self.critical_fault_chance
        {
            let delay = self.random_duration(2 * self.sim.world.plan.disk_ms);
            self.sim.run_for(delay);
            self.inject_fault(id);
        } else if now >= self.next_fault {
            self.next_fault = now + self.random_duration(self.fault_gap_ms);
            let leader = self.sim.leader().filter(|_| self.rng.bool());
            let victim = leader.unwrap_or_else(|| self.random_member());
            self.inject_fault(victim);
        } else if now >= self.next_task {
            self.next_task = now + self.random_duration(self.task_gap_ms);
            let client = self.rng.usize(..self.clients);
            // Without a limit on requests in flight, clients could swamp a slow ensemble, and fail
            // a run in which it has done nothing wrong.
            for _ in self.sim.client(client).outstanding()..pick(&mut self.rng, [1, 2, 3, 8]) {
                self.sim.begin(client, pick(&mut self.rng, TASKS));
            }
        }
        while let Some(due) = self.follow_ups.iter().position(|(time, _)| *time <= now) {
            match self.follow_ups.swap_remove(due).1 {
                FollowUp::Repair(id) => self.sim.repair([id]),
                FollowUp::ResetLink(id) => self.reset_a_link(id),
                FollowUp::Unblock(from, to) => self.sim.set_blocked(&from, &to, false),
            }
        }
        self.sim.now() < limit && self.sim.step(limit)
    }

    fn inject_fault(&mut self, victim: MemberId) {
        if self.protected.contains(&victim) {
            return;
        }
        let crash = pick(&mut self.rng, [Fault::Kill, Fault::CutPower]);
        // Some faults could take the protected quorum's majority away, so they end with stage 1.
        let nobody_is_protected = self.protected.is_empty();
        match self.fault_kinds[self.rng.usize(..self.fault_kinds.len())] {
            FaultKind::Crash => {
                let midway = Fault::CrashAfter(self.rng.u64(..8));
                self.inflict_for_a_while(victim, [crash, midway]);
            }
            FaultKind::CrashAll if nobody_is_protected => {
                self.all
                    .clone()
                    .into_iter()
                    .for_each(|id| self.inflict_for_a_while(id, [Fault::CutPower]));
            }
            FaultKind::CrashTwice => {
                self.inflict_for_a_while(victim, [crash]);
                self.sim.inflict(Fault::CrashAfter(self.rng.u64(..12)), [victim]);
                self.sim.start(victim);
            }
            FaultKind::Stop => self.inflict_for_a_while(victim, [Fault::Stop]),
            FaultKind::Freeze => {
                self.inflict_for_a_while(victim, [Fault::Pause, Fault::HangDisk, Fault::StallApply])
            }
            FaultKind::Disk => {
                let failure = Fault::FailSync(self.rng.u64(..4));
                self.inflict_for_a_while(victim, [failure, Fault::FillDisk]);
            }
            FaultKind::LoseDisk if nobody_is_protected && self.survives_losing_disk_of(victim) => {
                self.inflict_for_a_while(victim, [Fault::Wipe, Fault::CorruptByte]);
            }
            FaultKind::Clock => {
                let ms = self.rng.i64(-3_600_000..3_600_000);
                self.sim.inflict(Fault::JumpClock { ms }, [victim]);
            }
            FaultKind::Partition => self.partition(victim, true),
            FaultKind::OneWay => self.partition(victim, false),
            FaultKind::ResetLink => self.reset_a_link(victim),
            FaultKind::SlowLinks => {
                let mut quality = LinkQuality {
                    one_way: Duration::from_millis(pick(&mut self.rng, [0, 40, 200, 500])),
                    bytes_per_second: pick(&mut self.rng, [None, None, Some(2000), Some(20_000)]),
                };
                if !nobody_is_protected {
                    quality = quality.made_ample(self.sim.world.plan.window_bytes);
                }
                let is_total = self.rng.bool();
                let mut others = self.all.clone();
                others.retain(|_| is_total || self.rng.bool());
                self.sim.set_links(&[victim], &others, quality);
            }
            FaultKind::SlowDisks => {
                let fault = Fault::SlowDisk { ms: pick(&mut self.rng, [300, 4500, 6000]) };
                let is_everyone = nobody_is_protected && self.rng.bool();
                let victims = if is_everyone { self.all.clone() } else { vec![victim] };
                victims.into_iter().for_each(|id| self.inflict_for_a_while(id, [fault]));
            }
            FaultKind::ResetWithBacklog => {
                self.inflict_for_a_while(victim, [Fault::StallApply]);
                let time = self.sim.now() + self.random_duration(1000);
                self.follow_ups.push((time, FollowUp::ResetLink(victim)));
            }
            FaultKind::HandOver => {
                let successor = Some(self.random_member()).filter(|_| self.rng.bool());
                self.sim.hand_over(victim, successor).ok();
            }
            FaultKind::Reconfigure if nobody_is_protected => {
                let roles = [Some(Role::Voter), Some(Role::Voter), Some(Role::Observer), None];
                let count = pick(&mut self.rng, [1, 1, 2, 4]);
                let change = Vec::from_iter(
                    (0..count).map(|_| (self.random_member(), pick(&mut self.rng, roles))),
                );
                self.sim.reconfigure(victim, &change);
            }
            FaultKind::Release if nobody_is_protected => {
                if self.rng.u8(..4) == 0 {
                    self.sim.install_release(Version::OLDEST, [victim]);
                } else {
                    let upgraded = Vec::from_iter(self.all.iter().copied().filter(|&id| {
                        self.sim.host(id).release < Version::NEWEST && self.rng.u8(..4) > 0
                    }));
                    self.sim.install_release(Version::NEWEST, upgraded);
                }
            }
            FaultKind::Client => self.inject_client_fault(),
            FaultKind::CrashAll
            | FaultKind::LoseDisk
            | FaultKind::Reconfigure
            | FaultKind::Release => {}
        }
    }

    /// Gives the victim one of these faults, and schedules its repair.
    fn inflict_for_a_while<const N: usize>(&mut self, victim: MemberId, faults: [Fault; N]) {
        self.sim.inflict(pick(&mut self.rng, faults), [victim]);
        let end = self.sim.now() + self.random_outage();
        self.follow_ups.push((end, FollowUp::Repair(victim)));
    }

    /// Partitions the victim, and perhaps a companion, from all or some of the others.
    fn partition(&mut self, victim: MemberId, both_ways: bool) {
        let companion =
            Some(self.random_member()).filter(|id| self.rng.bool() && !self.protected.contains(id));
        let side = Vec::from_iter(companion.into_iter().chain([victim]));
        let is_total = self.rng.bool();
        let mut others = self.all.clone();
        others.retain(|id| !side.contains(id) && (is_total || self.rng.bool()));
        let mut directions = [(side.clone(), others.clone()), (others, side)];
        self.rng.shuffle(&mut directions);
        let end = self.sim.now() + self.random_outage();
        for (from, to) in directions.into_iter().take(if both_ways { 2 } else { 1 }) {
            self.sim.set_blocked(&from, &to, true);
            self.follow_ups.push((end, FollowUp::Unblock(from, to)));
        }
    }

    fn reset_a_link(&mut self, victim: MemberId) {
        let peer = self.random_member();
        if peer != victim && !self.protected.contains(&victim) {
            self.sim.reset_link(victim, peer);
        }
    }

    fn inject_client_fault(&mut self) {
        let (client, time) = (self.rng.usize(..self.clients), self.random_outage());
        let fault = match self.rng.u8(..5) {
            0 => return self.sim.begin(client, Task::CloseSession),
            1 => ClientFault::Pause(time),
            2 => ClientFault::Delay(time),
            3 => ClientFault::Reconnect,
            _ => ClientFault::Restart,
        };
        self.sim.inflict_on_client(client, fault);
    }

    fn random_member(&mut self) -> MemberId {
        self.all[self.rng.usize(..self.all.len())]
    }

    fn random_duration(&mut self, longest_ms: u64) -> Duration {
        Duration::from_millis(self.rng.u64(..=longest_ms))
    }

    fn random_outage(&mut self) -> Duration {
        let longest_ms = pick(&mut self.rng, [20, 200, 1000, 3000, 8000]);
        self.random_duration(longest_ms)
    }

    fn is_founded(&self) -> bool {
        self.sim.membership().is_some_and(|membership| membership.phase != Phase::Founding)
    }

    fn has_lost_a_disk(&self, id: MemberId) -> bool {
        self.sim.host(id).is_corrupt || self.sim.host(id).incarnation != first_disk(id)
    }

    fn members_with_intact_disks(&self) -> Vec<MemberId> {
        self.all.iter().copied().filter(|&id| !self.sim.host(id).is_corrupt).collect()
    }

    /// Whether these members are a majority of every set of voters that may yet be needed.
    fn is_quorum(&self, members: &[MemberId]) -> bool {
        self.sim.world.checker.voter_sets().iter().all(|seats| {
            let is_seated =
                |&&id: &&_| seats.get(&id) == Some(&Some(self.sim.host(id).incarnation));
            members.iter().filter(is_seated).count() * 2 > seats.len()
        })
    }

    /// Whether the ensemble is promised to survive the loss of this disk. The rest must be a
    /// quorum. And enough of `zoo.cfg`'s voters must remember the ensemble to keep the blank ones
    /// from founding another.
    fn survives_losing_disk_of(&self, victim: MemberId) -> bool {
        let (plan, checker) = (self.sim.world.plan, &self.sim.world.checker);
        let mut rest = self.members_with_intact_disks();
        rest.retain(|&id| id != victim);
        let remembers =
            |&&id: &&_| id <= plan.voters && checker.holds_history(self.sim.host(id).incarnation);
        let remembering = rest.iter().filter(remembers).count();
        let stays_founded = match plan.founding_quorum {
            FoundingQuorum::Everyone if !plan.managed => remembering > 0,
            _ => remembering * 2 > plan.voters.into(),
        };
        self.is_founded() && self.is_quorum(&rest) && stays_founded
    }
}
