//! One seed's run: faults everywhere, then everywhere but in one quorum, then nowhere.

use std::time::Duration;

use consort_wire::CreateMode;
use consort_zab::{FoundingQuorum, MemberId, Phase, Role, Version};
use fastrand::Rng;

use super::plan::{first_disk, pick};
use super::{ClientFault, Fault, LinkQuality, PATIENCE, Plan, Simulator, Tally, Task};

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

#[derive(Clone, Copy, Debug)]
enum Trouble {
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
    Backlog,
    HandOver,
    Reconfigure,
    /// Some members are upgraded, or one goes back to the older release.
    Release,
    Client,
}

const TROUBLES: [Trouble; 24] = [
    Trouble::Crash,
    Trouble::Crash,
    Trouble::CrashAll,
    Trouble::CrashTwice,
    Trouble::Stop,
    Trouble::Freeze,
    Trouble::Disk,
    Trouble::LoseDisk,
    Trouble::Clock,
    Trouble::Partition,
    Trouble::Partition,
    Trouble::OneWay,
    Trouble::ResetLink,
    Trouble::SlowLinks,
    Trouble::SlowLinks,
    Trouble::SlowDisks,
    Trouble::Backlog,
    Trouble::HandOver,
    Trouble::Reconfigure,
    Trouble::Reconfigure,
    Trouble::Release,
    Trouble::Release,
    Trouble::Client,
    Trouble::Client,
];

enum Later {
    Repair(MemberId),
    ResetLink(MemberId),
    Unblock(Vec<MemberId>, Vec<MemberId>),
}

struct Storm {
    sim: Simulator,
    rng: Rng,
    all: Vec<MemberId>,
    /// Nothing more befalls these members, or the links among them.
    spared: Vec<MemberId>,
    clients: usize,
    /// Leaving some kinds out lets the others reach further.
    troubles: Vec<Trouble>,
    trouble_gap_ms: u64,
    task_gap_ms: u64,
    /// The chance that a member is struck at a turning point.
    ambush: f32,
    next_trouble: Duration,
    next_task: Duration,
    plans: Vec<(Duration, Later)>,
}

/// Panics if a promise is broken.
pub fn storm(seed: u64) -> Tally {
    let mut rng = Rng::with_seed(seed);
    let plan = Plan::random(&mut rng);
    let mut storm = Storm {
        sim: Simulator::new(rng.u64(..), plan),
        all: plan.ids().collect(),
        spared: Vec::new(),
        clients: rng.usize(1..=4),
        troubles: (0..pick(&mut rng, [2, 4, 8, 24])).map(|_| pick(&mut rng, TROUBLES)).collect(),
        trouble_gap_ms: pick(&mut rng, [150, 500, 1500, 3000]),
        task_gap_ms: pick(&mut rng, [30, 100, 300]),
        ambush: pick(&mut rng, [0.0, 0.05, 0.3]),
        next_trouble: Duration::ZERO,
        next_task: Duration::ZERO,
        plans: Vec::new(),
        rng,
    };
    tracing::debug!("{plan:?} with {:?}", storm.troubles);
    storm.rage();
    storm.finish_upgrade();
    if storm.calm_a_quorum() {
        storm.sim.heal();
        storm.await_settling();
    } else {
        storm.sim.world.audit.tally.quorums_lost += 1;
    }
    storm.sim.tally()
}

impl Storm {
    fn rage(&mut self) {
        self.sim.heal();
        // The last one only pings, so nothing but its member can tell it that it is cut off.
        for _ in 0..=self.clients {
            let timeout = Duration::from_millis(pick(&mut self.rng, [900, 1500, 4500]));
            // One that cannot move is cut off along with its member.
            let members = if self.rng.bool() { vec![self.anyone()] } else { self.all.clone() };
            self.sim.add_client(&members, timeout);
        }
        // Most runs leave the founding in peace, so as to get further.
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
        if old.len() < self.all.len() || self.sim.world.audit.has_logged(Version::NEWEST) {
            self.sim.install_release(Version::NEWEST, old);
        }
    }

    /// Demands a write from a quorum that is left alone (I6). False if there is none to be had.
    fn calm_a_quorum(&mut self) -> bool {
        let mut sound = self.sound_disks();
        self.rng.shuffle(&mut sound);
        let Some(size) = (1..=sound.len()).find(|&size| self.is_quorum(&sound[..size])) else {
            assert!(self.all.iter().any(|&id| self.has_lost_a_disk(id)), "I6: no quorum is left");
            return false;
        };
        self.spared = sound[..size].into();
        // Until the founding is complete, any voter may turn out to be needed for it.
        if !self.is_founded() {
            self.spared = self.all.clone();
        }
        tracing::debug!("{:?} are spared", self.spared);
        self.sim.set_blocked(&self.spared, &self.spared, false);
        self.sim.set_links(&self.spared, &self.spared, LinkQuality::default());
        // A leader outside the quorum stays leader over links that carry less than the clients
        // write, and then no time is long enough for a write.
        self.sim.world.network.make_all_ample(self.sim.world.plan.window_bytes, self.sim.now());
        self.sim.repair(self.spared.clone());

        // A session needs over six round trips, and the leader may still be a second away.
        let client = self.sim.add_client(&self.spared, Duration::from_secs(9));
        let (before, limit) = (self.sim.tally().writes, self.sim.now() + PATIENCE);
        while self.sim.client(client).version <= Some(before as i32) {
            if self.sim.client(client).is_idle() {
                self.sim.begin(client, Task::Write);
            }
            let spared = self.spared.clone();
            assert!(self.step(limit), "I6: {spared:?} commit nothing\n{}", self.sim.describe());
            // A change that was already on its way may have made other members necessary.
            if self.sim.world.turning_point.is_some() && !self.is_quorum(&spared) {
                return self.calm_a_quorum();
            }
        }
        true
    }

    fn await_settling(&mut self) {
        let limit = self.sim.now() + PATIENCE;
        while !self.sim.is_settled() {
            assert!(
                self.sim.now() < limit,
                "I6: the members never settle\n{}",
                self.sim.describe()
            );
            self.sim.run_for(Duration::from_millis(10));
            // One may yet stop over damage that it finds.
            self.sim.repair(self.all.clone());
        }
        self.sim.check_clients();
    }

    /// False once the time has come to `limit`.
    fn step(&mut self, limit: Duration) -> bool {
        let now = self.sim.now();
        if let Some(id) = self.sim.world.turning_point.take()
            && self.rng.f32() < self.ambush
        {
            let delay = self.time(2 * self.sim.world.plan.disk_ms);
            self.sim.run_for(delay);
            self.strike(id);
        } else if now >= self.next_trouble {
            self.next_trouble = now + self.time(self.trouble_gap_ms);
            let leader = self.sim.leader().filter(|_| self.rng.bool());
            let victim = leader.unwrap_or_else(|| self.anyone());
            self.strike(victim);
        } else if now >= self.next_task {
            self.next_task = now + self.time(self.task_gap_ms);
            let client = self.rng.usize(..self.clients);
            // Without a limit, they could swamp a slow ensemble that has done nothing wrong.
            for _ in self.sim.client(client).outstanding()..pick(&mut self.rng, [1, 2, 3, 8]) {
                self.sim.begin(client, pick(&mut self.rng, TASKS));
            }
        }
        while let Some(due) = self.plans.iter().position(|(time, _)| *time <= now) {
            match self.plans.swap_remove(due).1 {
                Later::Repair(id) => self.sim.repair([id]),
                Later::ResetLink(id) => self.reset_a_link(id),
                Later::Unblock(from, to) => self.sim.set_blocked(&from, &to, false),
            }
        }
        self.sim.now() < limit && self.sim.step(limit)
    }

    fn strike(&mut self, victim: MemberId) {
        if self.spared.contains(&victim) {
            return;
        }
        let crash = pick(&mut self.rng, [Fault::Kill, Fault::CutPower]);
        let is_raging = self.spared.is_empty();
        match self.troubles[self.rng.usize(..self.troubles.len())] {
            Trouble::Crash => {
                let midway = Fault::CrashAfter(self.rng.u64(..8));
                self.harm(victim, [crash, midway]);
            }
            Trouble::CrashAll if is_raging => {
                self.all.clone().into_iter().for_each(|id| self.harm(id, [Fault::CutPower]));
            }
            Trouble::CrashTwice => {
                self.harm(victim, [crash]);
                self.sim.inflict(Fault::CrashAfter(self.rng.u64(..12)), [victim]);
                self.sim.start(victim);
            }
            Trouble::Stop => self.harm(victim, [Fault::Stop]),
            Trouble::Freeze => {
                self.harm(victim, [Fault::Pause, Fault::HangDisk, Fault::StallApply])
            }
            Trouble::Disk => {
                let failure = Fault::FailSync(self.rng.u64(..4));
                self.harm(victim, [failure, Fault::FillDisk]);
            }
            Trouble::LoseDisk if is_raging && self.can_spare_disk_of(victim) => {
                self.harm(victim, [Fault::Wipe, Fault::Rot]);
            }
            Trouble::Clock => {
                let ms = self.rng.i64(-3_600_000..3_600_000);
                self.sim.inflict(Fault::JumpClock { ms }, [victim]);
            }
            Trouble::Partition => self.cut(victim, true),
            Trouble::OneWay => self.cut(victim, false),
            Trouble::ResetLink => self.reset_a_link(victim),
            Trouble::SlowLinks => {
                let mut quality = LinkQuality {
                    one_way: Duration::from_millis(pick(&mut self.rng, [0, 40, 200, 500])),
                    bytes_per_second: pick(&mut self.rng, [None, None, Some(2000), Some(20_000)]),
                };
                if !is_raging {
                    quality = quality.made_ample(self.sim.world.plan.window_bytes);
                }
                let is_total = self.rng.bool();
                let mut others = self.all.clone();
                others.retain(|_| is_total || self.rng.bool());
                self.sim.set_links(&[victim], &others, quality);
            }
            Trouble::SlowDisks => {
                let fault = Fault::SlowDisk { ms: pick(&mut self.rng, [300, 4500, 6000]) };
                let is_everyone = is_raging && self.rng.bool();
                let victims = if is_everyone { self.all.clone() } else { vec![victim] };
                victims.into_iter().for_each(|id| self.harm(id, [fault]));
            }
            Trouble::Backlog => {
                self.harm(victim, [Fault::StallApply]);
                let time = self.sim.now() + self.time(1000);
                self.plans.push((time, Later::ResetLink(victim)));
            }
            Trouble::HandOver => {
                let successor = Some(self.anyone()).filter(|_| self.rng.bool());
                self.sim.hand_over(victim, successor).ok();
            }
            Trouble::Reconfigure if is_raging => {
                let roles = [Some(Role::Voter), Some(Role::Voter), Some(Role::Observer), None];
                let count = pick(&mut self.rng, [1, 1, 2, 4]);
                let change =
                    Vec::from_iter((0..count).map(|_| (self.anyone(), pick(&mut self.rng, roles))));
                self.sim.reconfigure(victim, &change);
            }
            Trouble::Release if is_raging => {
                if self.rng.u8(..4) == 0 {
                    self.sim.install_release(Version::OLDEST, [victim]);
                } else {
                    let upgraded = Vec::from_iter(self.all.iter().copied().filter(|&id| {
                        self.sim.host(id).release < Version::NEWEST && self.rng.u8(..4) > 0
                    }));
                    self.sim.install_release(Version::NEWEST, upgraded);
                }
            }
            Trouble::Client => self.trouble_a_client(),
            Trouble::CrashAll | Trouble::LoseDisk | Trouble::Reconfigure | Trouble::Release => {}
        }
    }

    fn harm<const N: usize>(&mut self, victim: MemberId, faults: [Fault; N]) {
        self.sim.inflict(pick(&mut self.rng, faults), [victim]);
        let end = self.sim.now() + self.outage();
        self.plans.push((end, Later::Repair(victim)));
    }

    /// Parts the victim, and perhaps a companion, from all or some of the others.
    fn cut(&mut self, victim: MemberId, both_ways: bool) {
        let companion =
            Some(self.anyone()).filter(|id| self.rng.bool() && !self.spared.contains(id));
        let side = Vec::from_iter(companion.into_iter().chain([victim]));
        let is_total = self.rng.bool();
        let mut others = self.all.clone();
        others.retain(|id| !side.contains(id) && (is_total || self.rng.bool()));
        let mut directions = [(side.clone(), others.clone()), (others, side)];
        self.rng.shuffle(&mut directions);
        let end = self.sim.now() + self.outage();
        for (from, to) in directions.into_iter().take(if both_ways { 2 } else { 1 }) {
            self.sim.set_blocked(&from, &to, true);
            self.plans.push((end, Later::Unblock(from, to)));
        }
    }

    fn reset_a_link(&mut self, victim: MemberId) {
        let peer = self.anyone();
        if peer != victim && !self.spared.contains(&victim) {
            self.sim.reset_link(victim, peer);
        }
    }

    fn trouble_a_client(&mut self) {
        let (client, time) = (self.rng.usize(..self.clients), self.outage());
        let fault = match self.rng.u8(..5) {
            0 => return self.sim.begin(client, Task::CloseSession),
            1 => ClientFault::Pause(time),
            2 => ClientFault::Delay(time),
            3 => ClientFault::Reconnect,
            _ => ClientFault::Restart,
        };
        self.sim.trouble(client, fault);
    }

    fn anyone(&mut self) -> MemberId {
        self.all[self.rng.usize(..self.all.len())]
    }

    fn time(&mut self, longest_ms: u64) -> Duration {
        Duration::from_millis(self.rng.u64(..=longest_ms))
    }

    fn outage(&mut self) -> Duration {
        let longest_ms = pick(&mut self.rng, [20, 200, 1000, 3000, 8000]);
        self.time(longest_ms)
    }

    fn is_founded(&self) -> bool {
        self.sim.membership().is_some_and(|membership| membership.phase != Phase::Founding)
    }

    fn has_lost_a_disk(&self, id: MemberId) -> bool {
        self.sim.host(id).is_rotten || self.sim.host(id).incarnation != first_disk(id)
    }

    fn sound_disks(&self) -> Vec<MemberId> {
        self.all.iter().copied().filter(|&id| !self.sim.host(id).is_rotten).collect()
    }

    /// Whether these members are a majority of every set of voters that may yet be needed.
    fn is_quorum(&self, members: &[MemberId]) -> bool {
        self.sim.world.audit.electorates().iter().all(|seats| {
            let is_seated =
                |&&id: &&_| seats.get(&id) == Some(&Some(self.sim.host(id).incarnation));
            members.iter().filter(is_seated).count() * 2 > seats.len()
        })
    }

    /// The rest must be a quorum. And enough of `zoo.cfg`'s voters must remember the ensemble to
    /// keep the blank ones from founding another.
    fn can_spare_disk_of(&self, victim: MemberId) -> bool {
        let (plan, audit) = (self.sim.world.plan, &self.sim.world.audit);
        let mut rest = self.sound_disks();
        rest.retain(|&id| id != victim);
        let remembers =
            |&&id: &&_| id <= plan.voters && audit.holds_history(self.sim.host(id).incarnation);
        let remembering = rest.iter().filter(remembers).count();
        let stays_founded = match plan.founding_quorum {
            FoundingQuorum::Everyone if !plan.managed => remembering > 0,
            _ => remembering * 2 > plan.voters.into(),
        };
        self.is_founded() && self.is_quorum(&rest) && stays_founded
    }
}
