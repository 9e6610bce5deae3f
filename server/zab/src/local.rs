//! The state that a member has in every role, and its dealings with its own disk.

use std::sync::Arc;
use std::time::Duration;

use crate::disk_queue::{DiskQueue, Ticket};
use crate::flush_reports::FlushReports;
use crate::founding::FoundingPlan;
use crate::log::{Log, Window};
use crate::outbox::Outbox;
use crate::peers::Peers;
use crate::{
    Checkpoint, DiskOp, Effect, Entry, Event, Identity, MemberId, Membership, Message,
    Notification, Now, Phase, Priority, Promise, Recovered, Refusal, Settings, Version, Zxid,
};

/// Loading a snapshot is one disk operation, which may take this many times as long as another.
const INSTALL_ALLOWANCE: u32 = 60;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Local {
    pub settings: Settings,
    pub now: Now,
    pub effects: Vec<Effect>,
    pub peers: Peers,
    pub log: Log,
    pub outbox: Outbox,
    pub promise: Promise,
    /// The log is on disk up to here.
    pub durable: Zxid,
    /// The disk has said, since the last append, that it would begin another flush at once.
    pub disk_has_room: bool,
    /// The log is known to be committed up to here.
    pub commit: Zxid,
    pub applied: Checkpoint,
    /// Delivered, and not yet applied.
    pub unapplied: Window,
    pub resets: u64,
    /// A snapshot is being installed, so nobody knows yet where the log ends.
    pub installing: bool,
    /// Whom to found an ensemble with, should this member come to.
    pub founding: Option<FoundingPlan>,
    pub retiring: bool,
    pub chosen: bool,
    pub shy_until: Duration,
    /// It has just handed over. If it is elected all the same, nobody else could be, so it leads
    /// until then before it tries again.
    pub stuck_leading_until: Duration,
    /// Accepted membership changes that this member asked for: their ids and versions.
    pub awaited_changes: Vec<(u64, Zxid)>,
    pub flush_reports: FlushReports,
    disk: DiskQueue,
    /// The disk has lately been slow, and counts as slow until then even if it is idle.
    slow_until: Duration,
}

impl Local {
    pub fn new(mut settings: Settings, recovered: Recovered, now: Now) -> Self {
        let Recovered { mut promise, base, epoch_ends, applied, membership, tail } = recovered;
        let mut log = Log::new(base, epoch_ends, applied, membership);
        tail.into_iter().for_each(|entry| log.append(entry));
        promise.accepted_epoch = promise.accepted_epoch.max(log.last().epoch());
        settings.newest_version = settings.newest_version.max(log.ensemble_version());
        Self {
            outbox: Outbox::new(settings.stream),
            settings,
            now,
            effects: Vec::new(),
            peers: Peers::default(),
            durable: log.last(),
            disk_has_room: false,
            log,
            promise,
            commit: applied,
            applied: Checkpoint::default(),
            unapplied: Window::default(),
            resets: 0,
            installing: false,
            founding: None,
            retiring: false,
            chosen: false,
            shy_until: Duration::ZERO,
            stuck_leading_until: Duration::ZERO,
            awaited_changes: Vec::new(),
            flush_reports: FlushReports::default(),
            disk: DiskQueue::default(),
            slow_until: Duration::ZERO,
        }
    }

    pub fn send(&mut self, to: MemberId, message: Message) {
        self.effects.push(Effect::Send(to, message));
    }

    pub fn emit(&mut self, event: Event) {
        self.effects.push(Effect::Event(event));
    }

    pub fn disconnect(&mut self, peer: MemberId, why: &str) {
        tracing::warn!("disconnecting from member {peer}: {why}");
        self.peers.link_down(peer);
        self.effects.push(Effect::Disconnect(peer));
    }

    pub fn ask_disk(&mut self, op: DiskOp) -> Ticket {
        let ticket = self.disk.issue(&op, self.now.uptime);
        self.effects.push(Effect::Disk(op));
        ticket
    }

    pub fn disk_done(&mut self, count: usize) {
        if self.is_flush_slow() {
            self.slow_until = self.now.uptime + self.settings.patience;
        }
        if let Some(flushed) = self.disk.complete(count, self.now.uptime) {
            self.durable = flushed;
        }
    }

    pub fn is_done(&self, ticket: Ticket) -> bool {
        self.disk.is_done(ticket)
    }

    /// Excuses the disk and the peers for a time in which this member did not run.
    pub fn excuse(&mut self, pause: Duration) {
        self.disk.excuse(pause);
        self.peers.excuse(pause, self.now.uptime);
    }

    /// How long the disk may take over its present work.
    fn disk_patience(&self) -> Duration {
        self.settings.patience * if self.installing { INSTALL_ALLOWANCE } else { 1 }
    }

    /// This holds a while before the patience runs out, so that when all disks are slow at once,
    /// each member has heard of the others' by then.
    fn is_flush_slow(&self) -> bool {
        self.disk.waited(self.now.uptime) > self.disk_patience() * 4 / 5
    }

    /// Whether the disk has made no progress for so long that this member should stand aside.
    /// A member that the others could not do without keeps going, however slow it is.
    pub fn disk_is_stuck(&self) -> bool {
        self.disk.waited(self.now.uptime) > self.disk_patience() && self.may_be_replaceable()
    }

    /// Whether its flushes take seconds, or did so lately.
    pub fn disk_is_slow(&self) -> bool {
        self.is_flush_slow() || self.now.uptime < self.slow_until
    }

    /// A voter that is out of reach counts as healthy, as it may be the others' way to a quorum.
    /// Before there is an ensemble, there is no service for this member to hold up.
    fn may_be_replaceable(&self) -> bool {
        // At version 1 no peer can say that it is slow, and stuck members that went by each
        // other's being unfit would change their minds with every notice.
        let peers_tell = self.log.ensemble_version() >= Version::V2;
        let is_known_to_be_slow = |id| {
            let priority = self.peers.notification(id).map(|notification| notification.priority);
            peers_tell && matches!(priority, Some(Priority::SlowDisk | Priority::Ineligible))
        };
        self.founded_membership().is_some_and(|membership| {
            membership.is_quorum(|id, _| id != self.settings.id && !is_known_to_be_slow(id))
        })
    }

    pub fn accept_epoch(&mut self, epoch: u32) -> Ticket {
        let promised = self.promise.accepted_epoch;
        assert!(epoch >= promised, "epoch {epoch} breaks the promise of epoch {promised}");
        // Saving takes two flushes. A slow disk that repeated them at each attempt to follow would
        // be unfit again before every attempt had begun.
        if epoch == promised {
            return self.ask_disk(DiskOp::Barrier);
        }
        self.promise.accepted_epoch = epoch;
        self.ask_disk(DiskOp::Save(self.promise))
    }

    pub fn append(&mut self, entry: Arc<Entry>) {
        self.ask_disk(DiskOp::Append(entry.clone()));
        self.disk_has_room = false;
        self.flush_reports.appended(&entry, self.promise.accepted_epoch);
        self.log.append(entry);
    }

    pub fn truncate(&mut self, after: Zxid) {
        tracing::info!("dropping uncommitted proposals from {} back to {after}", self.log.last());
        assert!(after >= self.commit, "a truncation to {after} would drop {}", self.commit);
        self.log.truncate(after);
        self.flush_reports.forget_after(after);
        self.durable = self.durable.min(after);
        self.ask_disk(DiskOp::Truncate(after));
    }

    pub fn installed(&mut self, zxid: Zxid, membership: Arc<Membership>) {
        assert!(zxid >= self.commit, "the snapshot at {zxid} is behind the commit {}", self.commit);
        self.log = Log::new(zxid, Vec::new(), zxid, Some(membership));
        self.disk.forget_appends_after(Zxid::ZERO);
        self.flush_reports.forget_after(Zxid::ZERO);
        // The time that loading took says nothing of how quick the disk is.
        self.disk.excuse(self.disk.waited(self.now.uptime));
        (self.durable, self.commit) = (zxid, zxid);
        self.outbox.clear();
        self.resets += 1;
        self.emit(Event::Reset);
    }

    /// Hands the state machine whatever is committed. A majority has that on disk, so clients need
    /// not wait for this member's own disk.
    pub fn deliver(&mut self) {
        let (last, commit, durable) = (self.log.last(), self.commit, self.durable);
        assert!(commit <= last, "{commit} is committed, but the log ends at {last}");
        assert!(durable <= last, "{durable} is on disk, but the log ends at {last}");
        // A snapshot of what is delivered must fit the log on disk, which it may not until a
        // truncation is done. And a disk that cannot keep up must hold up what fills its queue.
        let may_run_ahead =
            !self.disk.is_truncating() && self.disk.unflushed_bytes() < self.settings.window_bytes;
        let limit = if may_run_ahead { commit } else { commit.min(durable) };
        while let Some(entry) = self.log.deliver(limit) {
            self.outbox.delivered(&entry);
            self.unapplied.add(&entry);
            self.emit(Event::Deliver(entry));
            self.answer_awaited_changes();
        }
        self.log.shrink_to(self.settings.cache_bytes);
    }

    pub fn change_decided(&mut self, id: u64, outcome: Result<Zxid, Refusal>) {
        match outcome {
            Ok(version) => self.awaited_changes.push((id, version)),
            Err(refusal) => self.emit(Event::Reconfigured { id, outcome: Err(refusal) }),
        }
    }

    fn answer_awaited_changes(&mut self) {
        if self.awaited_changes.is_empty() {
            return;
        }
        let Some(membership) = self.log.delivered_membership() else { return };
        let delivered = self.log.delivered();
        self.awaited_changes.retain(|&(id, version)| {
            let outcome = if membership.version == version && membership.phase == Phase::Settled {
                Ok(membership.clone())
            } else if membership.version != version && delivered >= version {
                Err(Refusal::Interrupted)
            } else {
                return true;
            };
            self.effects.push(Effect::Event(Event::Reconfigured { id, outcome }));
            false
        });
    }

    pub fn identity(&self) -> Option<Identity> {
        self.log.membership().map(|membership| membership.identity)
    }

    /// The latest membership, unless the ensemble is yet to be founded.
    pub fn founded_membership(&self) -> Option<&Arc<Membership>> {
        self.log.membership().filter(|membership| membership.phase != Phase::Unfounded)
    }

    /// Whether this member and the peer each hold the history of a different ensemble.
    pub fn is_foreign(&self, peer: &Notification) -> bool {
        peer.bound && self.log.is_bound() && peer.identity != self.identity()
    }

    pub fn priority(&self) -> Priority {
        let Settings { id, incarnation, .. } = self.settings;
        let leaving = self.founded_membership().is_some_and(|m| !m.keeps_vote(id, incarnation));
        if self.promise.fenced || self.installing || self.disk_is_stuck() {
            Priority::Ineligible
        } else if self.now.uptime < self.shy_until {
            Priority::BackingOff
        } else if self.retiring || leaving {
            Priority::Leaving
        } else if self.disk_is_slow() && self.log.ensemble_version() >= Version::V2 {
            Priority::SlowDisk
        } else if self.chosen {
            Priority::Successor
        } else {
            Priority::Normal
        }
    }
}
