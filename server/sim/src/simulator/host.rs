//! A member's machine, and what can go wrong with it.

use std::time::Duration;

use consort_node::Fatal;
use consort_node::logic::durable::DataLocation;
use consort_store::{Access, ErrorKind, MemDisk};
use consort_zab::{Incarnation, Input, MemberId, Now, Version};

use super::World;
use super::plan::first_disk;
use super::process::Process;
use super::scheduler::Job;

/// Late enough that no jump of the clock takes it to before 1970.
const WALL_CLOCK_START_MS: i64 = 1 << 40;
/// A count of disk operations that no run reaches.
const NEVER: u64 = u64::MAX / 2;

/// What can go wrong with a member. Each lasts until it is [repaired](super::Simulator::repair).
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
    /// Its disk has no space for any file to grow.
    FillDisk,
    /// No disk operation finishes.
    HangDisk,
    /// Every sync takes this much longer.
    SlowDisk {
        /// The extra time, in milliseconds.
        ms: u64,
    },
    /// Nothing that commits is applied, while heartbeats flow.
    StallApply,
    /// Its wall clock jumps, and stays off even after a repair.
    JumpClock {
        /// How far, in milliseconds. Negative is backwards.
        ms: i64,
    },
    /// It is killed, and its disk is replaced by an empty one.
    Wipe,
    /// It is killed, and one byte on its disk changes. If it then refuses to start, it is wiped.
    CorruptByte,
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
    /// A byte of its present disk has been corrupted.
    pub is_corrupt: bool,
    /// When it was last down, paused or not applying, and so unable to drop a client.
    pub frozen_at: Duration,
    faults: Vec<Fault>,
    /// Its disk was repaired while it had yet to look at the result of a flush. It may therefore
    /// still stop over an error.
    may_hold_failed_flush: bool,
    stopping_since: Option<Duration>,
    started: Duration,
    clock_error_ms: i64,
}

impl Host {
    pub fn new(id: MemberId, world: &mut World) -> Self {
        let first_tick = world.scheduler.within(50);
        world.scheduler.at(first_tick, Job::Tick(id));
        Self {
            id,
            process: None,
            starts: 0,
            disk: MemDisk::new(world.scheduler.rng.u64(..)),
            copy: None,
            incarnation: first_disk(id),
            release: world.plan.first_release,
            is_corrupt: false,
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
        self.started = world.scheduler.now;
        self.starts += 1;
        let location = DataLocation {
            fs: self.disk.mount(),
            data_dir: "/data".as_ref(),
            log_dir: if self.id.is_multiple_of(2) { "/log" } else { "/data" }.as_ref(),
            options: world.plan.store,
        };
        match location.open(self.id, self.incarnation) {
            Ok(opened) => {
                let now = self.clock(self.started);
                self.process = Some(Process::new(self.id, self.release, opened, now, world));
                world.scheduler.wake(Job::Consensus(self.id));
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
        let Some(process) = self.running(world.scheduler.now).filter(|_| !is_held_up) else {
            return;
        };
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
        let (id, now) = (self.id, world.scheduler.now);
        if !self.is_running() || self.has(Fault::StallApply) {
            self.frozen_at = now;
        }
        let stopping_for = self.stopping_since.map(|since| now - since);
        let Some(process) = self.running(now) else { return };
        if process.is_service_tick_due() {
            world.scheduler.at(now, Job::Apply(id));
        }
        process.run_consensus(world);
        if stopping_for.is_some_and(|time| time > Duration::from_millis(200)) {
            process.service.drain();
            let is_drained = process.service.connection_count() == 0;
            let is_out_of_time = stopping_for > Some(Duration::from_secs(1));
            if is_drained || is_out_of_time {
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
        world.checker.stats.disk_failures += 1;
        match fatal {
            Fatal::Store(error) if error.kind() == ErrorKind::Disk && is_failing => {
                let how = if world.scheduler.rng.bool() { Fault::Kill } else { Fault::CutPower };
                self.exit(how, world);
            }
            Fatal::Store(_) if self.is_corrupt => self.inflict(Fault::Wipe, world),
            _ => panic!("I6: member {} stopped for no good reason: {fatal}", self.id),
        }
    }

    /// Ends the process, by [`Fault::Kill`] or [`Fault::CutPower`].
    fn exit(&mut self, how: Fault, world: &mut World) {
        let is_silent = how == Fault::CutPower;
        // The disk goes first, or the process would tidy up its files as it is dropped.
        if is_silent {
            self.disk.cut_power()
        } else {
            self.disk.kill()
        }
        self.process = None;
        self.stopping_since = None;
        self.may_hold_failed_flush = false;
        self.frozen_at = world.scheduler.now;
        self.faults.retain(|fault| !matches!(fault, Fault::Pause | Fault::StallApply));
        if is_silent {
            world.network.drop_all_silently(self.id, &mut world.scheduler);
        } else {
            world.network.close_all(self.id, &mut world.scheduler);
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
                    self.stopping_since.get_or_insert(world.scheduler.now);
                    world.scheduler.wake(Job::Consensus(self.id));
                }
            }
            Fault::Pause | Fault::StallApply => self.frozen_at = world.scheduler.now,
            Fault::HangDisk | Fault::SlowDisk { .. } => {}
            Fault::CrashAfter(operations) => self.disk.crash_after(operations),
            Fault::FailSync(syncs) => self.disk.fail_sync_after(syncs),
            Fault::FillDisk => self.disk.set_capacity(Some(0)),
            Fault::JumpClock { ms } => self.clock_error_ms += ms,
            Fault::Wipe => {
                self.exit(Fault::Kill, world);
                self.disk = MemDisk::new(world.scheduler.rng.u64(..));
                self.incarnation += 1;
                self.is_corrupt = false;
            }
            Fault::RollBack => {
                self.exit(Fault::Kill, world);
                self.disk = self.copy.take().expect("the disk has been copied");
                world.checker.forget(self.incarnation);
            }
            // After a power cut, damage to the last flush cannot be told from a torn write.
            Fault::CorruptByte if self.process.is_none() => {}
            Fault::CorruptByte => {
                self.exit(Fault::Kill, world);
                let flipped = self.disk.flip_random_byte();
                tracing::debug!("{flipped:?} has changed");
                self.is_corrupt = true;
            }
        }
    }

    pub fn copy_disk(&mut self, world: &mut World) {
        let (from, to) = (self.disk.mount(), MemDisk::new(world.scheduler.rng.u64(..)));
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
            && self.process.as_ref().is_some_and(Process::has_unfinished_flush);
        if !std::mem::take(&mut self.faults).is_empty() {
            tracing::debug!("member {} is repaired", self.id);
            self.disk.crash_after(NEVER);
            self.disk.fail_sync_after(NEVER);
            self.disk.set_capacity(None);
            for job in [Job::Consensus, Job::Disk, Job::Snapshot, Job::Apply] {
                world.scheduler.wake(job(self.id));
            }
        }
        self.start(world);
        // The first start may have found damage, and ended with the disk being wiped.
        self.start(world);
    }
}
