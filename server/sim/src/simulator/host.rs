//! A member's machine, and what can go wrong with it.

use std::time::Duration;

use consort_node::Fatal;
use consort_node::logic::durable::Place;
use consort_store::{Access, ErrorKind, MemDisk};
use consort_zab::{Incarnation, Input, MemberId, Now, Version};

use super::World;
use super::agenda::Job;
use super::plan::first_disk;
use super::process::Process;

/// Any year will do that a clock cannot jump back from to before 1970.
const WALL_CLOCK_START_MS: i64 = 1 << 40;
const NEVER: u64 = u64::MAX / 2;

/// Each lasts until the member is [repaired](super::Simulator::repair).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Its sockets close, and what it wrote stays in the cache.
    Kill,
    /// It falls silent, and unsynced writes are lost, torn or reordered.
    CutPower,
    /// SIGTERM: it hands over, drains and exits.
    Stop,
    /// SIGSTOP.
    Pause,
    /// It dies in the middle of a disk operation, after this many more.
    CrashAfter(u64),
    /// An fsync fails, after this many more.
    FailSync(u64),
    FillDisk,
    HangDisk,
    /// Every sync takes this much longer.
    SlowDisk {
        ms: u64,
    },
    /// Nothing that commits is applied, while heartbeats flow.
    StallApply,
    JumpClock {
        ms: i64,
    },
    /// It is killed, and its disk is replaced by an empty one.
    Wipe,
    /// It is killed, and one byte on its disk changes. If it then refuses to start, it is wiped.
    Rot,
    /// It is killed, and its disk is put back as it was when [copied](super::Simulator::copy_disk).
    RollBack,
}

pub(super) struct Host {
    id: MemberId,
    pub process: Option<Process>,
    /// Counts its processes, so that a socket can tell that its own has gone.
    pub starts: u64,
    disk: MemDisk,
    copy: Option<MemDisk>,
    pub incarnation: Incarnation,
    /// The latest version that its next process supports.
    pub release: Version,
    pub is_rotten: bool,
    /// When it was last unable to drop a client.
    pub frozen_at: Duration,
    faults: Vec<Fault>,
    /// Its disk was repaired while it had yet to look at the outcome of a flush.
    may_hold_failed_flush: bool,
    stopping_since: Option<Duration>,
    started: Duration,
    clock_error_ms: i64,
}

impl Host {
    pub fn new(id: MemberId, world: &mut World) -> Self {
        let first_tick = world.agenda.within(50);
        world.agenda.at(first_tick, Job::Tick(id));
        Self {
            id,
            process: None,
            starts: 0,
            disk: MemDisk::new(world.agenda.rng.u64(..)),
            copy: None,
            incarnation: first_disk(id),
            release: world.plan.first_release,
            is_rotten: false,
            frozen_at: Duration::ZERO,
            faults: Vec::new(),
            may_hold_failed_flush: false,
            stopping_since: None,
            started: Duration::ZERO,
            clock_error_ms: 0,
        }
    }

    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some() && !self.has(Fault::Pause)
    }

    fn clock(&self, now: Duration) -> Now {
        let wall_ms = WALL_CLOCK_START_MS + now.as_millis() as i64 + self.clock_error_ms;
        Now { uptime: now - self.started, wall_ms }
    }

    /// Its process, with the clock set, unless that is gone or paused.
    pub fn running(&mut self, now: Duration) -> Option<&mut Process> {
        let (clock, is_running) = (self.clock(now), self.is_running());
        let process = self.process.as_mut().filter(|_| is_running)?;
        *process.clock.lock().unwrap() = clock;
        let slowness = self.faults.iter().find_map(|fault| match *fault {
            Fault::SlowDisk { ms } => Some(Duration::from_millis(ms)),
            _ => None,
        });
        process.flush_delay = slowness.unwrap_or_default();
        Some(process)
    }

    pub fn start(&mut self, world: &mut World) {
        if self.process.is_some() {
            return;
        }
        tracing::debug!("member {} starts", self.id);
        (self.started, self.starts) = (world.agenda.now, self.starts + 1);
        let place = Place {
            fs: self.disk.mount(),
            data_dir: "/data".as_ref(),
            log_dir: if self.id.is_multiple_of(2) { "/log" } else { "/data" }.as_ref(),
            options: world.plan.store,
        };
        match place.open(self.id, self.incarnation) {
            Ok(opened) => {
                let now = self.clock(self.started);
                self.process = Some(Process::new(self.id, self.release, opened, now, world));
                world.agenda.wake(Job::Consensus(self.id));
            }
            Err(fatal) => self.fail(&fatal, world),
        }
    }

    pub fn run(&mut self, job: Job, world: &mut World) {
        let is_held_up = match job {
            Job::Disk(_) | Job::Snapshot(_) => self.has(Fault::HangDisk),
            Job::Apply(_) => self.has(Fault::StallApply),
            _ => false,
        };
        let Some(process) = self.running(world.agenda.now).filter(|_| !is_held_up) else { return };
        let outcome = match job {
            Job::Disk(_) => process.run_disk(world),
            Job::Snapshot(_) => process.run_snapshot(world),
            Job::Apply(_) => process.run_apply(world),
            _ => return process.run_consensus(world),
        };
        if let Err(fatal) = outcome {
            self.fail(&fatal, world);
        }
    }

    pub fn tick(&mut self, world: &mut World) {
        let (id, now) = (self.id, world.agenda.now);
        if !self.is_running() || self.has(Fault::StallApply) {
            self.frozen_at = now;
        }
        let stopping_for = self.stopping_since.map(|since| now - since);
        let Some(process) = self.running(now) else { return };
        if process.is_service_tick_due() {
            world.agenda.at(now, Job::Apply(id));
        }
        process.run_consensus(world);
        if stopping_for.is_some_and(|time| time > Duration::from_millis(200)) {
            process.service.drain();
            if process.service.connection_count() == 0
                || stopping_for > Some(Duration::from_secs(1))
            {
                self.exit(Fault::Kill, world);
            }
        }
    }

    fn is_disk_failing(&self) -> bool {
        self.faults.iter().any(|fault| {
            matches!(fault, Fault::CrashAfter(_) | Fault::FailSync(_) | Fault::FillDisk)
        })
    }

    /// A member may stop by itself only over a fault that its disk really has.
    fn fail(&mut self, fatal: &Fatal, world: &mut World) {
        tracing::debug!("member {} stops: {fatal}", self.id);
        let is_failing = self.is_disk_failing() || self.may_hold_failed_flush;
        world.audit.tally.disk_failures += 1;
        match fatal {
            Fatal::Store(error) if error.kind() == ErrorKind::Disk && is_failing => {
                let how = if world.agenda.rng.bool() { Fault::Kill } else { Fault::CutPower };
                self.exit(how, world);
            }
            Fatal::Store(_) if self.is_rotten => self.inflict(Fault::Wipe, world),
            _ => panic!("I6: member {} stopped for no good reason: {fatal}", self.id),
        }
    }

    fn exit(&mut self, how: Fault, world: &mut World) {
        let is_silent = how == Fault::CutPower;
        // Before the process is dropped, so that it cannot tidy up.
        if is_silent {
            self.disk.cut_power()
        } else {
            self.disk.kill()
        }
        (self.process, self.stopping_since, self.may_hold_failed_flush) = (None, None, false);
        self.frozen_at = world.agenda.now;
        self.faults.retain(|fault| !matches!(fault, Fault::Pause | Fault::StallApply));
        if is_silent {
            world.network.vanish(self.id, &mut world.agenda);
        } else {
            world.network.close_all(self.id, &mut world.agenda);
        }
    }

    pub fn inflict(&mut self, fault: Fault, world: &mut World) {
        tracing::debug!("member {} suffers {fault:?}", self.id);
        self.faults.push(fault);
        match fault {
            Fault::Kill | Fault::CutPower => self.exit(fault, world),
            Fault::Stop => {
                if let Some(process) = &mut self.process {
                    process.service.retire();
                    process.inputs.push(Input::Retire);
                    self.stopping_since.get_or_insert(world.agenda.now);
                    world.agenda.wake(Job::Consensus(self.id));
                }
            }
            Fault::Pause | Fault::StallApply => self.frozen_at = world.agenda.now,
            Fault::HangDisk | Fault::SlowDisk { .. } => {}
            Fault::CrashAfter(operations) => self.disk.crash_after(operations),
            Fault::FailSync(syncs) => self.disk.fail_sync_after(syncs),
            Fault::FillDisk => self.disk.set_capacity(Some(0)),
            Fault::JumpClock { ms } => self.clock_error_ms += ms,
            Fault::Wipe => {
                self.exit(Fault::Kill, world);
                self.disk = MemDisk::new(world.agenda.rng.u64(..));
                (self.incarnation, self.is_rotten) = (self.incarnation + 1, false);
            }
            Fault::RollBack => {
                self.exit(Fault::Kill, world);
                self.disk = self.copy.take().expect("the disk has been copied");
                world.audit.forget(self.incarnation);
            }
            // After a power cut, damage to the last flush cannot be told from a torn write.
            Fault::Rot if self.process.is_none() => {}
            Fault::Rot => {
                self.exit(Fault::Kill, world);
                let flipped = self.disk.flip_random_byte();
                tracing::debug!("{flipped:?} has changed");
                self.is_rotten = true;
            }
        }
    }

    pub fn copy_disk(&mut self, world: &mut World) {
        let (from, to) = (self.disk.mount(), MemDisk::new(world.agenda.rng.u64(..)));
        for (path, size) in self.disk.files() {
            let mut bytes = vec![0; size as usize];
            from.open(&path, Access::Read).unwrap().read_at(&mut bytes, 0).unwrap();
            to.mount().open(&path, Access::Create).unwrap().write_at(&bytes, 0).unwrap();
        }
        self.copy = Some(to);
    }

    pub fn repair(&mut self, world: &mut World) {
        if self.stopping_since.is_some() {
            self.exit(Fault::Kill, world);
        }
        self.may_hold_failed_flush |= self.is_disk_failing()
            && self.process.as_ref().is_some_and(Process::has_unread_outcome);
        if !std::mem::take(&mut self.faults).is_empty() {
            tracing::debug!("member {} is repaired", self.id);
            self.disk.crash_after(NEVER);
            self.disk.fail_sync_after(NEVER);
            self.disk.set_capacity(None);
            for job in [Job::Consensus, Job::Disk, Job::Snapshot, Job::Apply] {
                world.agenda.wake(job(self.id));
            }
        }
        self.start(world);
        // It may have found damage, and been wiped.
        self.start(world);
    }
}
