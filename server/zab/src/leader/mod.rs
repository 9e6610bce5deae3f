//! The LEADING state, from winning the vote to stepping down.

mod confirm;
mod hand_over;
mod progress;
mod reconfigure;
mod upgrade;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use self::confirm::Confirmations;
use self::hand_over::HandOver;
use self::progress::Progress;
use crate::disk_queue::Ticket;
use crate::election::{Scales, Victory};
use crate::local::Local;
use crate::log::Window;
use crate::{
    Body, DiskReply, ElectionState, Entry, FollowerMessage, FollowerStatus, Incarnation,
    LeaderMessage, MemberId, Membership, Notification, Phase, Priority, Submission, Zxid,
};

/// Saving an epoch takes more than one flush, so slow disks get this many times the usual patience.
const SLOW_DISK_ALLOWANCE: u32 = 12;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Leader {
    pub epoch: u32,
    since: Duration,
    /// The disk operation that saves the epoch.
    saving_epoch: Ticket,
    agreed: bool,
    /// The latest membership, which until agreement may be one that is yet to be founded.
    membership: Arc<Membership>,
    followers: BTreeMap<MemberId, Progress>,
    /// Submissions for the next proposal, and the members that they came from.
    waiting: VecDeque<(MemberId, Submission)>,
    /// Proposed, and not yet applied here.
    unapplied: Window,
    confirmations: Confirmations,
    hand_over: Option<HandOver>,
}

impl Leader {
    pub fn new(local: &mut Local, Victory { epoch, founders }: Victory) -> Option<Self> {
        let founding = founders.map(|founders| Membership {
            version: Zxid::new(epoch, 0),
            ensemble_version: upgrade::version_to_found(local, &founders),
            phase: Phase::Founding,
            ..founders
        });
        Some(Self {
            epoch,
            membership: founding.map(Arc::new).or_else(|| local.log.membership().cloned())?,
            since: local.now.uptime,
            saving_epoch: local.accept_epoch(epoch),
            agreed: false,
            followers: BTreeMap::new(),
            waiting: VecDeque::new(),
            unapplied: Window::default(),
            confirmations: Confirmations::default(),
            hand_over: None,
        })
    }

    pub fn election_state(&self) -> ElectionState {
        ElectionState::Leading { epoch: self.epoch, agreed: self.agreed }
    }

    fn marker(&self) -> Zxid {
        Zxid::new(self.epoch, 0)
    }

    /// Whether everything inherited has been committed and delivered.
    pub fn is_established(&self, local: &Local) -> bool {
        local.log.delivered() >= self.marker()
    }

    pub fn follower_statuses(&self, local: &Local) -> Vec<FollowerStatus> {
        let status = |(&id, progress): (&MemberId, &Progress)| FollowerStatus {
            id,
            synced: progress.is_synced(),
            lag: local.commit.0.saturating_sub(progress.acked.max(self.marker()).0),
        };
        self.followers.iter().map(status).collect()
    }

    pub fn log_needed_after(&self) -> Option<Zxid> {
        self.followers.values().filter_map(Progress::needs_log_after).min()
    }

    /// The highest value that a quorum has reached, given the leader's own and each follower's.
    fn quorum_value<T: Ord + Copy + Default>(
        &self,
        local: &Local,
        own: T,
        of_follower: impl Fn(&Progress) -> T,
    ) -> T {
        self.membership.quorum_value(|id, incarnation| {
            if (id, incarnation) == (local.settings.id, local.settings.incarnation) {
                return own;
            }
            self.follower(id, incarnation).map(&of_follower).unwrap_or_default()
        })
    }

    fn follower(&self, id: MemberId, incarnation: Incarnation) -> Option<&Progress> {
        self.followers.get(&id).filter(|progress| progress.incarnation == incarnation)
    }

    pub fn forget(&mut self, id: MemberId) {
        if self.followers.remove(&id).is_some() {
            // It will send these again, so proposing them later would apply them twice.
            self.waiting.retain(|(from, _)| *from != id);
            self.confirmations.forget(id);
        }
    }

    fn is_followed_by(&self, local: &Local, notification: &Notification) -> bool {
        notification.election_state
            == ElectionState::Following { leader: local.settings.id, epoch: self.epoch }
    }

    pub fn noticed(&mut self, local: &Local, from: MemberId, notification: &Notification) {
        if !self.is_followed_by(local, notification) {
            self.forget(from);
        }
    }

    pub fn heed(&mut self, local: &mut Local, from: MemberId, report: FollowerMessage) {
        if let FollowerMessage::Follow { attempt, epoch, promised, epoch_ends } = report {
            if epoch == self.epoch {
                self.enlist(local, from, attempt, promised, epoch_ends);
            }
            return;
        }
        let Some(progress) = self.followers.get_mut(&from) else { return };
        match report {
            FollowerMessage::Ack(zxid) => progress.ack(zxid),
            FollowerMessage::ChunkStored => progress.chunk_stored(),
            FollowerMessage::Probed(round) => progress.probed = round,
            FollowerMessage::Forward(submission)
                if progress.may_submit() && submission.count > 0 =>
            {
                self.waiting.push_back((from, submission));
            }
            FollowerMessage::Confirm { id, note } if progress.may_submit() => {
                self.confirm(local, from, id, note);
            }
            FollowerMessage::Reconfigure { id, change } if progress.may_submit() => {
                let outcome = self.reconfigure(local, change);
                self.followers[&from].body(local, LeaderMessage::Verdict { id, outcome });
            }
            _ => local.disconnect(from, "it sent a report out of turn"),
        }
    }

    fn enlist(
        &mut self,
        local: &mut Local,
        id: MemberId,
        attempt: u64,
        promised: bool,
        mut epoch_ends: Vec<Zxid>,
    ) {
        self.forget(id);
        let Some(notification) = local.peers.notification(id) else { return };
        let scales = Scales::new(local);
        let promised =
            promised && scales.of(notification) <= scales.own() && !local.peers.is_rolled_back(id);
        if notification.identity != Some(self.membership.identity) {
            if notification.bound {
                return local.disconnect(id, "it holds another ensemble's history");
            }
            // Equal zxids in a rival founding name other entries.
            epoch_ends.clear();
        }
        let progress = Progress::new(id, attempt, notification.incarnation, promised, epoch_ends);
        self.followers.insert(id, progress);
    }

    pub fn disk_read(&mut self, local: &mut Local, reply: DiskReply) {
        match reply {
            DiskReply::Entries { peer, after, entries } => {
                if let Some(progress) = self.followers.get_mut(&peer) {
                    progress.entries_read(local, after, entries);
                }
            }
            DiskReply::Chunk { peer, at, chunk } => {
                if let Some(progress) = self.followers.get_mut(&peer) {
                    progress.chunk_read(local, at, chunk);
                }
            }
            _ => {}
        }
    }

    /// Does all that is due. An error is the reason to step down.
    pub fn poll(&mut self, local: &mut Local) -> Result<(), &'static str> {
        self.check_viability(local)?;
        if !self.agreed {
            if !self.quorum_value(local, true, |p| p.promised) || !local.is_done(self.saving_epoch)
            {
                return Ok(());
            }
            self.open_epoch(local);
        }
        self.advance_commit(local);
        let established = self.is_established(local);
        if established {
            self.plan_hand_over(local);
            if self.hand_over.is_none() {
                self.tend_membership(local);
                self.raise_version(local);
                self.propose_waiting(local);
            }
        }
        for progress in self.followers.values_mut() {
            progress.poll(local, established);
        }
        self.poll_confirmations(local);
        self.finish_hand_over(local)
    }

    fn check_viability(&self, local: &mut Local) -> Result<(), &'static str> {
        if local.priority() == Priority::Ineligible {
            return Err("this member is unfit to lead");
        }
        if !self.agreed && local.now.uptime > self.since + time_to_agree(local) {
            local.shy_until = local.now.uptime + local.settings.patience;
            return Err("no quorum agreed to its epoch in time");
        }
        // Counts the voters that follow already, and those that may be about to.
        let has_quorum = self.membership.is_quorum(|id, incarnation| {
            if id == local.settings.id {
                return incarnation == local.settings.incarnation;
            }
            if let Some(progress) = self.follower(id, incarnation) {
                return self.agreed || progress.promised;
            }
            local.peers.notification(id).is_some_and(|notification| {
                notification.incarnation == incarnation
                    && self.may_be_joined_by(local, notification)
            })
        });
        has_quorum.then_some(()).ok_or("it has no quorum")
    }

    fn may_be_joined_by(&self, local: &Local, notification: &Notification) -> bool {
        let scales = Scales::new(local);
        let could_follow = matches!(notification.election_state, ElectionState::Looking { .. })
            && notification.priority != Priority::Ineligible
            && notification.accepted_epoch <= self.epoch
            && !local.is_foreign(notification)
            && (self.agreed || scales.of(notification) <= scales.own());
        could_follow || self.is_followed_by(local, notification)
    }

    fn open_epoch(&mut self, local: &mut Local) {
        self.agreed = true;
        let body = match local.founded_membership() {
            Some(_) => Body::Data(Vec::new()),
            None => Body::Membership(self.membership.clone()),
        };
        self.propose(local, self.marker(), body);
    }

    fn advance_commit(&mut self, local: &mut Local) {
        let acked = self.quorum_value(local, local.durable, |progress| progress.acked);
        // A quorum holding an inherited entry proves nothing until it holds the marker too.
        if acked >= self.marker() {
            local.commit = local.commit.max(acked);
        }
        local.deliver();
    }

    fn propose(&mut self, local: &mut Local, zxid: Zxid, body: Body) {
        assert!(self.agreed, "{zxid} is proposed before a quorum has promised its epoch");
        assert_eq!(
            local.promise.accepted_epoch,
            zxid.epoch(),
            "a leader proposes in its own epoch"
        );
        if let Body::Membership(membership) = &body {
            // Quorums are sure to overlap only between one membership and the next.
            let follows_a_commit = local.log.membership_is_committed(local.commit);
            assert!(follows_a_commit, "{zxid} changes a membership that is not committed");
            self.membership = membership.clone();
        }
        let entry = Entry { zxid, committed: local.commit, time_ms: local.now.wall_ms, body };
        self.unapplied.add(&entry);
        local.append(Arc::new(entry));
    }

    /// The zxid `count` transactions on, unless the epoch has no room for them.
    fn next_zxid(&self, local: &Local, count: u32) -> Option<Zxid> {
        Some(Zxid::new(self.epoch, local.log.last().counter().checked_add(count)?))
    }

    /// Proposes whatever has arrived, as soon as this member's disk can begin to flush it.
    fn propose_waiting(&mut self, local: &mut Local) {
        let (batch_bytes, window_bytes) = (local.settings.batch_bytes, local.settings.window_bytes);
        while let Some(submission) = local.outbox.next_to_send(window_bytes) {
            self.waiting.push_back((local.settings.id, submission));
        }
        self.unapplied.release_through(local.applied.zxid);
        let flushed = local.durable.max(local.commit) == local.log.last();
        if !(flushed || local.disk_has_room) || self.unapplied.bytes() >= window_bytes {
            return;
        }
        let (mut batch, mut bytes, mut count, mut zxid) = (Vec::new(), 0, 0, None);
        while bytes < batch_bytes
            && let Some((_, next)) = self.waiting.front()
            && let Some(total) = next.count.checked_add(count)
            && let Some(end) = self.next_zxid(local, total)
        {
            (bytes, count, zxid) = (bytes + next.size(), total, Some(end));
            batch.extend(self.waiting.pop_front().map(|(_, submission)| submission));
        }
        match zxid {
            Some(zxid) => self.propose(local, zxid, Body::Data(batch)),
            None if self.waiting.is_empty() => {}
            None => self.renew_epoch(local),
        }
    }
}

/// How long a quorum may take to promise a new epoch. A disk that the others can do without is
/// unfit rather than slow, so it does not lengthen this.
fn time_to_agree(local: &Local) -> Duration {
    let is_any_slow = local.disk_is_slow()
        || local
            .peers
            .notifications()
            .any(|(_, notification)| notification.priority == Priority::SlowDisk);
    local.settings.patience * if is_any_slow { SLOW_DISK_ALLOWANCE } else { 1 }
}
