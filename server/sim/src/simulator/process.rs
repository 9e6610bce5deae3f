//! One run of a member: the production parts, joined as its threads join them.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Waker;
use std::time::Duration;

use consort_config::Config;
use consort_node::Fatal;
use consort_node::logic::disk::{Disk, SnapshotJob};
use consort_node::logic::durable::Opened;
use consort_node::logic::replica::Replica;
use consort_node::logic::routing::{Routed, route};
use consort_node::logic::service::{self, Service};
use consort_security::Users;
use consort_store::{FinishedSnapshot, Flush, Flushed, ObsoleteFiles};
use consort_zab::{
    Body, DiskOp, DiskReply, Effect, Event, Incarnation, Input, MemberId, Now, Settings, Version,
    Zab, Zxid,
};

use super::World;
use super::peers::Peers;
use super::scheduler::Job;

static DEFAULTS: LazyLock<(Config, Users)> = LazyLock::new(|| {
    let keys =
        [("dataDir", "/nonexistent"), ("clientPort", "2181"), ("extendedTypesEnabled", "true")];
    let config = Config::from_pairs(keys, Some(1)).unwrap();
    let users = Users::load(&config.auth).unwrap();
    (config, users)
});

pub(super) struct Process {
    pub settings: Settings,
    pub zab: Zab,
    pub service: Service,
    pub peers: Peers,
    pub clock: Arc<Mutex<Now>>,
    /// For the consensus layer.
    pub inputs: Vec<Input>,
    /// What every sync takes beyond the plan's usual time.
    pub flush_delay: Duration,
    waker: Waker,
    disk: Disk,
    ops: Vec<DiskOp>,
    /// When the disk will have finished `ops`.
    ops_done: Duration,
    /// What the disk has been given and has not yet reported done.
    unreported: VecDeque<DiskOp>,
    /// The flushes that overlap, and when each takes its next step.
    flushes: Vec<(Duration, OverlappingFlush)>,
    snapshot: Option<Snapshot>,
    events: VecDeque<Event>,
    delivered: Zxid,
    service_tick: Duration,
}

enum OverlappingFlush {
    Written(Flush),
    Synced(Flushed),
}

enum Snapshot {
    Begun(Box<SnapshotJob>),
    Written(FinishedSnapshot),
    Adopted(ObsoleteFiles),
}

impl Process {
    pub fn new(
        id: MemberId,
        release: Version,
        opened: Opened,
        now: Now,
        world: &mut World,
    ) -> Self {
        let Opened { disk, incarnation, replica, recovered } = opened;
        world.checker.recovered(id, incarnation, &recovered);
        world.checker.reached(id, &replica);

        let stream = world.scheduler.rng.u64(..);
        let settings =
            Settings { newest_version: release, ..world.plan.settings(id, incarnation, stream) };
        let mut zab = Zab::new(settings.clone(), recovered, now);
        let founders = world.plan.founders(stream);
        if world.plan.managed {
            // Refused by all but the disks that it names.
            zab.found(founders).ok();
        } else {
            zab.allow_founding(founders, world.plan.founding_quorum);
        }
        let (config, users) = &*DEFAULTS;
        let service_settings = service::Settings {
            id,
            timeouts_ms: 1..=i32::MAX,
            passwords: || [7; 16],
            ..service::Settings::new(config, users.clone(), stream)
        };
        let clock = Arc::new(Mutex::new(now));
        let service_clock = clock.clone();
        Self {
            delivered: replica.zxid,
            service: Service::new(
                service_settings,
                replica,
                Box::new(move || *service_clock.lock().unwrap()),
            ),
            peers: Peers::new(id, stream, zab.newest_version()),
            settings,
            zab,
            clock,
            inputs: Vec::new(),
            flush_delay: Duration::ZERO,
            waker: world.scheduler.waker(Job::Consensus(id)),
            disk,
            ops: Vec::new(),
            ops_done: Duration::ZERO,
            unreported: VecDeque::new(),
            flushes: Vec::new(),
            snapshot: None,
            events: VecDeque::new(),
            service_tick: Duration::ZERO,
        }
    }

    fn disk_id(&self) -> Incarnation {
        self.settings.incarnation
    }

    /// Whether a flush has been synced, perhaps with an error, and the member is yet to look at the
    /// result.
    pub fn has_unfinished_flush(&self) -> bool {
        self.flushes.iter().any(|(_, flush)| matches!(flush, OverlappingFlush::Synced(_)))
    }

    pub fn is_service_tick_due(&self) -> bool {
        self.service.now().uptime >= self.service_tick
    }

    /// One turn of the consensus thread.
    pub fn run_consensus(&mut self, world: &mut World) {
        let (id, now) = (self.settings.id, self.service.now());
        self.peers.receive(world, &mut self.inputs);
        self.service.take_inputs(&self.waker, &mut self.inputs);
        for input in self.inputs.drain(..) {
            tracing::trace!("{input:?}");
            self.zab.handle(now, input);
        }
        let effects = Vec::from_iter(self.zab.poll(now));
        self.check_effects(&effects, world);
        let Routed { ops, events, changes } = route(effects, &mut self.peers.links_on(world));
        ops.into_iter().for_each(|op| self.queue_for_disk(op, world));
        if self.events.is_empty() && !events.is_empty() {
            world.scheduler.wake(Job::Apply(id));
        }
        self.events.extend(events);
        world.changes.extend(changes.into_iter().map(|(id, outcome)| (id, outcome.map(drop))));
    }

    fn check_effects(&mut self, effects: &[Effect], world: &mut World) {
        let (id, supported) = (self.settings.id, self.zab.newest_version());
        let mut committed = Zxid::ZERO;
        for effect in effects {
            match effect {
                Effect::Disk(DiskOp::Append(entry)) => {
                    world.checker.logged(id, entry, world.scheduler.now);
                    if let Body::Membership(membership) = &entry.body {
                        let version = membership.ensemble_version;
                        assert!(version <= supported, "I7: {id} was sent version {version}");
                    }
                    committed = committed.max(entry.committed);
                }
                Effect::Event(Event::Reconfigured { id, outcome }) => {
                    tracing::debug!("change {id}: {outcome:?}");
                    let was_committed = |made| world.checker.history.has_committed(made);
                    assert!(
                        outcome.iter().all(was_committed),
                        "I3: {outcome:?} was never committed"
                    );
                }
                Effect::Event(Event::Deliver(entry)) => {
                    world.checker.delivered(id, self.delivered, entry);
                    self.delivered = entry.zxid;
                }
                Effect::Event(Event::Reset(snapshot)) => self.delivered = snapshot.zxid(),
                Effect::Event(Event::StatusChanged(member_status)) => {
                    tracing::debug!("{member_status:?}")
                }
                _ => {}
            }
        }
        world.checker.declared_committed(id, committed);
    }

    fn queue_for_disk(&mut self, op: DiskOp, world: &mut World) {
        let id = self.settings.id;
        if is_critical_step(&op) {
            world.at_critical_step = Some(id);
        }
        if self.ops.is_empty() {
            self.ops_done = world.scheduler.flush_end();
        }
        // Saving syncs a file and its directory. All appends share one further sync.
        let has_append = self.ops.iter().any(|op| matches!(op, DiskOp::Append(_)));
        let syncs = match op {
            DiskOp::Save(_) => 2,
            DiskOp::Append(_) => u32::from(!has_append),
            _ => 0,
        };
        self.ops_done += self.flush_delay * syncs;
        world.scheduler.at(self.ops_done.max(world.scheduler.now), Job::Disk(id));
        self.ops.push(op);
    }

    /// One turn of the disk thread.
    pub fn run_disk(&mut self, world: &mut World) -> Result<(), Fatal> {
        self.advance_flushes(world)?;
        let is_slow = !self.flush_delay.is_zero();
        let is_still_syncing = is_slow && world.scheduler.now < self.ops_done;
        if self.ops.is_empty() || is_still_syncing {
            return Ok(());
        }
        let (id, ops) = (self.settings.id, std::mem::take(&mut self.ops));
        world.checker.disk_begins(self.disk_id(), &ops);
        self.unreported.extend(ops.iter().cloned());
        let replies = if world.plan.overlaps_flushes && !is_slow && self.disk.may_overlap(&ops) {
            // Long enough for several more to begin meanwhile.
            let due = world.scheduler.flush_end()
                + (world.scheduler.flush_end() - world.scheduler.now) * 3;
            self.flushes.push((due, OverlappingFlush::Written(self.disk.begin_flush(ops)?)));
            world.scheduler.at(due, Job::Disk(id));
            vec![DiskReply::WantsNextFlush]
        } else {
            self.disk.prepare_for(&ops, || self.service.inspect(Replica::tree_size));
            self.disk.execute(ops)?
        };
        self.report(replies, world);
        Ok(())
    }

    /// A flush is synced in one step and finished in another, so both happen in any order.
    fn advance_flushes(&mut self, world: &mut World) -> Result<(), Fatal> {
        let now = world.scheduler.now;
        for (_, flush) in Vec::from_iter(self.flushes.extract_if(.., |(due, _)| *due <= now)) {
            match flush {
                OverlappingFlush::Written(flush) => {
                    let due = world.scheduler.within(world.plan.thread_ms);
                    self.flushes.push((due, OverlappingFlush::Synced(flush.run())));
                    world.scheduler.at(due, Job::Disk(self.settings.id));
                }
                OverlappingFlush::Synced(flushed) => {
                    let replies = self.disk.finish_flush(flushed)?;
                    self.report(replies, world);
                }
            }
        }
        Ok(())
    }

    fn report(&mut self, replies: Vec<DiskReply>, world: &mut World) {
        let id = self.settings.id;
        if let Some(&DiskReply::Done(count)) = replies.last() {
            let ops = Vec::from_iter(self.unreported.drain(..count));
            world.checker.disk_done(self.disk_id(), &ops, &replies);
        }
        self.inputs.extend(replies.into_iter().map(Input::Disk));
        world.scheduler.wake(Job::Consensus(id));
        if self.snapshot.is_none() && self.disk.is_snapshot_due(world.plan.snapshots) {
            world.scheduler.wake(Job::Snapshot(id));
        }
    }

    /// Takes one step, so that anything can happen between it and the next.
    pub fn run_snapshot(&mut self, world: &mut World) -> Result<(), Fatal> {
        self.snapshot = match self.snapshot.take() {
            None if self.disk.is_snapshot_due(world.plan.snapshots) => {
                let job = self.disk.begin_snapshot(|| self.service.freeze())?;
                job.map(Box::new).map(Snapshot::Begun)
            }
            None => None,
            Some(Snapshot::Begun(job)) => Some(Snapshot::Written(job.run()?)),
            Some(Snapshot::Written(finished)) => {
                let needed_after = self.zab.log_needed_after();
                Some(Snapshot::Adopted(self.disk.finish_snapshot(finished, needed_after)?))
            }
            Some(Snapshot::Adopted(obsolete)) => obsolete.delete().map(|()| None)?,
        };
        if self.snapshot.is_some() {
            let end = world.scheduler.flush_end();
            world.scheduler.at(end, Job::Snapshot(self.settings.id));
        }
        Ok(())
    }

    /// One turn of the task that applies commits.
    pub fn run_apply(&mut self, world: &mut World) -> Result<(), Fatal> {
        let (id, is_tick_due, waiting) =
            (self.settings.id, self.is_service_tick_due(), self.events.len());
        // Stopping after a random part lets other jobs see a state machine that lags.
        let count =
            if is_tick_due { waiting } else { world.scheduler.rng.usize(waiting.min(1)..=waiting) };
        for event in self.events.drain(..count) {
            let changes_state = matches!(event, Event::Deliver(_) | Event::Reset(_));
            self.service.handle(event)?;
            if changes_state {
                self.service.inspect(|replica| world.checker.reached(id, replica));
            }
        }
        if is_tick_due {
            self.service_tick = self.service.now().uptime + service::TICK;
            self.service.tick();
            self.service.reap(world.plan.container_check_interval);
        }
        if !self.events.is_empty() {
            world.scheduler.wake(Job::Apply(id));
        }
        Ok(())
    }
}

/// Whether this is a step of an election, a catch-up or a membership change.
fn is_critical_step(op: &DiskOp) -> bool {
    match op {
        DiskOp::Append(entry) => {
            entry.zxid.counter() == 0 || matches!(entry.body, Body::Membership(_))
        }
        DiskOp::Receive(chunk) => chunk.is_last,
        DiskOp::Save(_) | DiskOp::AwaitEarlier | DiskOp::Truncate(_) => true,
        DiskOp::ReadLog { .. } | DiskOp::ReadSnapshot { .. } => false,
    }
}
