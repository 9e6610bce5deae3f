//! The state that a member has whether it is looking, following or leading.

use std::sync::Arc;
use std::time::Duration;

use crate::apply_queue::ApplyQueue;
use crate::disk_queue::{DiskQueue, Ticket};
use crate::flush_reports::FlushReports;
use crate::founding::FoundingPlan;
use crate::leader_preference::LeaderPreference;
use crate::log::Log;
use crate::outbox::Outbox;
use crate::peers::Peers;
use crate::pending_changes::PendingChanges;
use crate::{
    Checkpoint, DiskOp, Effect, Entry, Event, Identity, Incarnation, LoadedSnapshot, MemberId,
    Membership, Message, Notification, Now, Phase, Priority, Promise, Recovered, Refusal, Settings,
    SnapshotChunk, Version, Zxid,
};

/// This member's log, disk and links. The election, the follower and the leader all work on it.
///
/// Each part keeps its own invariants, and states them. This type keeps those that span parts:
///
/// - The accepted epoch never falls, and a fenced member stays fenced. Each change to either is
///   sent to the disk.
/// - Each change to the log is sent to the disk, in the same order. Only the disk's answer makes an
///   entry durable.
/// - Each entry that leaves the log also leaves the flush reports that are owed for it.
///
/// The log, the disk queue and the promise are therefore lent out for reading only.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LocalMember {
    settings: Settings,
    now: Now,
    /// What the driver must do, in order, when it next polls.
    effects: Vec<Effect>,
    promise: Promise,
    log: Log,
    disk: DiskQueue,
    apply_queue: ApplyQueue,
    outbox: Outbox,
    peers: Peers,
    flush_reports: FlushReports,
    pending_changes: PendingChanges,
    preference: LeaderPreference,
    /// `None` unless this member is allowed to found an ensemble.
    founding_plan: Option<FoundingPlan>,
}

/// Start-up, and access to the parts.
impl LocalMember {
    pub fn new(mut settings: Settings, recovered: Recovered, now: Now) -> Self {
        let Recovered { mut promise, base, epoch_ends, applied, membership, tail } = recovered;
        let mut log = Log::new(base, epoch_ends, applied, membership);
        for entry in tail {
            log.append(entry);
        }
        log.mark_durable(log.last());
        // A restored history can be of a later epoch than any that this directory has promised.
        promise.accepted_epoch = promise.accepted_epoch.max(log.last().epoch());
        settings.newest_version = settings.newest_version.max(log.ensemble_version());
        Self {
            now,
            effects: Vec::new(),
            promise,
            log,
            disk: DiskQueue::new(settings.stall_timeout),
            apply_queue: ApplyQueue::default(),
            outbox: Outbox::new(settings.stream),
            peers: Peers::default(),
            flush_reports: FlushReports::default(),
            pending_changes: PendingChanges::default(),
            preference: LeaderPreference::default(),
            founding_plan: None,
            settings,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn id(&self) -> MemberId {
        self.settings.id
    }

    pub fn incarnation(&self) -> Incarnation {
        self.settings.incarnation
    }

    /// Whether a seat is held by this member's present data directory, and not an earlier one.
    pub fn is_me(&self, id: MemberId, incarnation: Incarnation) -> bool {
        id == self.id() && incarnation == self.incarnation()
    }

    /// The monotonic clock, which all deadlines use.
    pub fn uptime(&self) -> Duration {
        self.now.uptime
    }

    pub fn wall_ms(&self) -> i64 {
        self.now.wall_ms
    }

    pub fn set_time(&mut self, now: Now) {
        self.now = now;
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn disk(&self) -> &DiskQueue {
        &self.disk
    }

    pub fn apply_queue(&self) -> &ApplyQueue {
        &self.apply_queue
    }

    pub fn outbox_mut(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    pub fn peers_mut(&mut self) -> &mut Peers {
        &mut self.peers
    }

    pub fn flush_reports(&self) -> &FlushReports {
        &self.flush_reports
    }

    pub fn flush_reports_mut(&mut self) -> &mut FlushReports {
        &mut self.flush_reports
    }

    pub fn preference(&self) -> &LeaderPreference {
        &self.preference
    }

    pub fn preference_mut(&mut self) -> &mut LeaderPreference {
        &mut self.preference
    }

    pub fn founding_plan(&self) -> Option<&FoundingPlan> {
        self.founding_plan.as_ref()
    }

    pub fn allow_founding(&mut self, plan: FoundingPlan) {
        self.founding_plan = Some(plan);
    }
}

/// Messages and events.
impl LocalMember {
    pub fn send(&mut self, to: MemberId, message: Message) {
        self.effects.push(Effect::Send(to, message));
    }

    /// Sends the notification to every linked peer.
    pub fn broadcast(&mut self, notification: &Notification) {
        for peer in self.peers.linked() {
            self.effects.push(Effect::Send(peer, Message::Notification(notification.clone())));
        }
    }

    /// Reports what has reached this member's disk to the peers whose clients wait for it. `leader`
    /// is the member that it follows, or itself.
    pub fn send_flush_reports(&mut self, leader: Option<MemberId>) {
        let Self { flush_reports, settings, log, peers, effects, .. } = self;
        flush_reports.send_due(settings, log, peers, leader, effects);
    }

    pub fn emit(&mut self, event: Event) {
        self.effects.push(Effect::Event(event));
    }

    pub fn disconnect(&mut self, peer: MemberId, reason: &str) {
        tracing::warn!("disconnecting from member {peer}: {reason}");
        self.peers.link_down(peer);
        self.effects.push(Effect::Disconnect(peer));
    }

    pub fn drain_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.effects.drain(..)
    }

    /// Does not count a pause of this process against the disk or the peers.
    /// Otherwise a paused member would wake up and blame them for its own absence.
    pub fn discount_pause(&mut self, pause: Duration) {
        self.disk.discount(pause);
        self.peers.discount_pause(pause, self.now.uptime);
    }
}

/// The promise: what this member must remember beside its log.
impl LocalMember {
    /// ZAB's `acceptedEpoch`. This member follows no leader of a lower epoch.
    pub fn accepted_epoch(&self) -> u32 {
        self.promise.accepted_epoch
    }

    pub fn is_fenced(&self) -> bool {
        self.promise.fenced
    }

    /// Promises an epoch. Once the ticket is done, the promise and the whole log are on disk.
    pub fn accept_epoch(&mut self, epoch: u32) -> Ticket {
        let promised = self.promise.accepted_epoch;
        assert!(epoch >= promised, "epoch {epoch} breaks the promise of epoch {promised}");
        // Saving takes two flushes. If a slow disk repeated them at each attempt to follow, it
        // would count as stalled each time, and the member would never get to follow.
        if epoch == promised {
            return self.issue(DiskOp::AwaitEarlier);
        }
        self.promise.accepted_epoch = epoch;
        self.issue(DiskOp::Save(self.promise))
    }

    /// Takes this member out of its ensemble for good, because a forced recovery has replaced it.
    pub fn fence(&mut self) {
        self.promise.fenced = true;
        self.issue(DiskOp::Save(self.promise));
    }
}

/// The log and the disk.
impl LocalMember {
    fn issue(&mut self, op: DiskOp) -> Ticket {
        let ticket = self.disk.issue(&op, self.now.uptime);
        self.effects.push(Effect::Disk(op));
        ticket
    }

    pub fn append(&mut self, entry: Arc<Entry>) {
        self.issue(DiskOp::Append(entry.clone()));
        self.flush_reports.appended(&entry, self.promise.accepted_epoch);
        self.log.append(entry);
    }

    /// Drops the uncommitted entries that follow `after`.
    pub fn truncate(&mut self, after: Zxid) {
        tracing::info!("dropping uncommitted proposals from {} back to {after}", self.log.last());
        self.log.truncate(after);
        self.flush_reports.forget_after(after);
        self.issue(DiskOp::Truncate(after));
    }

    /// See [`Log::commit_through`].
    pub fn commit_through(&mut self, zxid: Zxid) {
        self.log.commit_through(zxid);
    }

    /// Asks for entries that `peer` lacks and that are no longer in memory.
    pub fn read_log(&mut self, peer: MemberId, after: Zxid, or_snapshot: bool) {
        let max_bytes = self.settings.batch_bytes;
        self.issue(DiskOp::ReadLog { peer, after, max_bytes, or_snapshot });
    }

    /// Asks for the next chunk of a snapshot for `peer`.
    pub fn read_snapshot(&mut self, peer: MemberId, at: Option<(Zxid, u64)>) {
        let max_bytes = self.settings.batch_bytes;
        self.issue(DiskOp::ReadSnapshot { peer, at, max_bytes });
    }

    /// Writes a chunk of the leader's snapshot. The last chunk begins its installation.
    pub fn store_snapshot_chunk(&mut self, chunk: SnapshotChunk) -> Ticket {
        self.issue(DiskOp::Receive(chunk))
    }

    /// The disk has finished `count` more operations.
    pub fn on_disk_done(&mut self, count: usize) {
        if let Some(flushed) = self.disk.complete(count, self.now.uptime) {
            self.log.mark_durable(flushed);
        }
    }

    pub fn on_disk_wants_next_flush(&mut self) {
        self.disk.on_wants_next_flush();
    }

    /// The leader's snapshot has replaced the whole log.
    pub fn on_snapshot_installed(&mut self, snapshot: LoadedSnapshot, membership: Arc<Membership>) {
        self.log.replace_with_snapshot(snapshot.zxid(), membership);
        self.disk.on_snapshot_installed(self.now.uptime);
        self.flush_reports.forget_after(Zxid::ZERO);
        self.outbox.reset();
        self.emit(Event::Reset(snapshot));
    }

    pub fn on_snapshot_rejected(&mut self) {
        self.disk.on_snapshot_rejected();
    }
}

/// Delivery to the state machine.
impl LocalMember {
    /// Hands the state machine whatever is committed. A majority has that on disk, so clients
    /// usually need not wait for this member's own disk.
    pub fn deliver_committed(&mut self) {
        // Until a truncation is done, the disk holds entries that a snapshot of the newly delivered
        // state would contradict.
        let disk_contradicts_log = self.disk.is_truncating();
        // If delivery never waited for a disk that cannot keep up, its queue would fill the memory.
        let disk_is_far_behind = self.disk.unflushed_bytes() >= self.settings.window_bytes;
        let limit = if disk_contradicts_log || disk_is_far_behind {
            self.log.committed().min(self.log.durable())
        } else {
            self.log.committed()
        };
        while let Some(entry) = self.log.deliver_next(limit) {
            self.outbox.on_delivered(&entry);
            self.apply_queue.on_delivered(&entry);
            self.emit(Event::Deliver(entry));
            self.pending_changes.answer_finished(&self.log, &mut self.effects);
        }
        self.log.shrink_to(self.settings.cache_bytes);
    }

    pub fn on_applied(&mut self, checkpoint: Checkpoint) {
        let applied = checkpoint.zxid;
        let delivered = self.log.delivered();
        assert!(applied <= delivered, "{applied} is applied, but only {delivered} delivered");
        self.apply_queue.on_applied(checkpoint);
    }

    /// The leader has proposed or refused a membership change that this member asked for. A refusal
    /// is passed on at once, and a proposal once its fate is known.
    pub fn on_change_decided(&mut self, id: u64, outcome: Result<Zxid, Refusal>) {
        match outcome {
            Ok(version) => self.pending_changes.add(id, version),
            Err(refusal) => self.emit(Event::Reconfigured { id, outcome: Err(refusal) }),
        }
    }
}

/// This member's place in the ensemble, and its fitness to lead or follow.
impl LocalMember {
    /// The ensemble whose history this member holds, if any.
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

    /// Whether this member should neither lead nor follow because its disk has stalled. A member
    /// without which there would be no quorum keeps going, as slow writes are better than none.
    pub fn is_disqualified_by_disk(&self) -> bool {
        self.disk.is_stalled(self.now.uptime) && self.others_may_have_quorum()
    }

    /// Whether the voters whose disks are not known to be slow are a quorum without this member.
    ///
    /// A voter that is out of reach counts, because the others may reach it. Before the founding
    /// this is false, as there is no service yet for this member to hold up.
    fn others_may_have_quorum(&self) -> bool {
        // At version 1 a peer cannot say that it is slow, only that it is ineligible. If stalled
        // members went by that, they would change each other's minds with every notification.
        let peers_report_slow_disks = self.log.ensemble_version() >= Version::V2;
        let is_known_to_be_slow = |id| {
            let priority = self.peers.notification(id).map(|peer| peer.priority);
            peers_report_slow_disks
                && matches!(priority, Some(Priority::SlowDisk | Priority::Ineligible))
        };
        self.founded_membership().is_some_and(|membership| {
            membership.is_quorum(|id, _| id != self.id() && !is_known_to_be_slow(id))
        })
    }

    /// How much this member wants to lead at present.
    pub fn priority(&self) -> Priority {
        let now = self.now.uptime;
        let is_losing_its_vote = self
            .founded_membership()
            .is_some_and(|membership| !membership.keeps_vote(self.id(), self.incarnation()));
        if self.is_fenced() || self.disk.is_installing() || self.is_disqualified_by_disk() {
            Priority::Ineligible
        } else if self.preference.is_backing_off(now) {
            Priority::BackingOff
        } else if self.preference.is_shutting_down() || is_losing_its_vote {
            Priority::Leaving
        } else if self.disk.is_slow(now) && self.log.ensemble_version() >= Version::V2 {
            Priority::SlowDisk
        } else if self.preference.is_successor() {
            Priority::Successor
        } else {
            Priority::Normal
        }
    }

    /// Whether this member may lead or follow at all.
    pub fn is_eligible(&self) -> bool {
        self.priority() != Priority::Ineligible
    }
}
