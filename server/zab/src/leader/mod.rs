//! The LEADING state, from winning the vote to stepping down.
//!
//! A leader goes through three stages:
//!
//! 1. *Elected.* It waits for a quorum to promise its epoch (ZAB's discovery).
//! 2. *Agreed.* It logs the epoch's marker and brings followers up to it (ZAB's synchronization).
//! 3. *Established.* The marker is committed, and it proposes new entries (ZAB's broadcast).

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
use crate::election::Elected;
use crate::local_member::LocalMember;
use crate::vote_order::HistoryOrder;
use crate::window::Window;
use crate::{
    Body, ElectionState, Entry, FollowerMessage, FollowerStatus, Incarnation, LeaderMessage,
    MemberId, Membership, Notification, Phase, Priority, SnapshotChunk, Submission, Zxid,
};

/// Saving an epoch takes several flushes, so with slow disks agreement may take this many times the
/// usual timeout.
const SLOW_DISK_TIMEOUT_FACTOR: u32 = 12;

/// Why a leader must step down, for the log.
type StepDownReason = &'static str;

/// One member's leadership of one epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Leader {
    epoch: u32,
    elected_at: Duration,
    /// The disk operation that saves the epoch.
    saving_epoch: Ticket,
    /// A quorum has promised the epoch.
    agreed: bool,
    /// The latest membership, which until agreement may be one that is yet to be founded.
    membership: Arc<Membership>,
    /// Followers and observers alike.
    followers: BTreeMap<MemberId, Progress>,
    /// What the next proposals will hold.
    queued: VecDeque<QueuedSubmission>,
    /// Proposed, and not yet applied here.
    unapplied: Window,
    confirmations: Confirmations,
    hand_over: Option<HandOver>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct QueuedSubmission {
    from: MemberId,
    submission: Submission,
}

impl Leader {
    /// Begins saving the new epoch. `None` if there is no membership to lead.
    pub fn new(local: &mut LocalMember, Elected { epoch, founders }: Elected) -> Option<Self> {
        let membership = match founders {
            Some(founders) => Arc::new(Membership {
                version: Zxid::new(epoch, 0),
                ensemble_version: upgrade::version_to_found(local, &founders),
                phase: Phase::Founding,
                ..founders
            }),
            None => local.log().membership()?.clone(),
        };
        Some(Self {
            epoch,
            membership,
            elected_at: local.uptime(),
            saving_epoch: local.accept_epoch(epoch),
            agreed: false,
            followers: BTreeMap::new(),
            queued: VecDeque::new(),
            unapplied: Window::default(),
            confirmations: Confirmations::default(),
            hand_over: None,
        })
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    pub fn election_state(&self) -> ElectionState {
        ElectionState::Leading { epoch: self.epoch, agreed: self.agreed }
    }

    /// The zxid of the entry that opens the epoch, which does the job of ZAB's NEWLEADER.
    fn marker(&self) -> Zxid {
        Zxid::new(self.epoch, 0)
    }

    /// Whether everything inherited has been committed and delivered.
    pub fn is_established(&self, local: &LocalMember) -> bool {
        local.log().delivered() >= self.marker()
    }

    pub fn follower_statuses(&self, local: &LocalMember) -> Vec<FollowerStatus> {
        let status = |(&id, progress): (&MemberId, &Progress)| {
            // The difference between zxids of two epochs is no count of transactions.
            let acked_in_epoch = progress.acked().max(self.marker());
            let lag = local.log().committed().0.saturating_sub(acked_in_epoch.0);
            FollowerStatus { id, synced: progress.is_synced(), lag }
        };
        self.followers.iter().map(status).collect()
    }

    pub fn log_needed_after(&self) -> Option<Zxid> {
        self.followers.values().filter_map(Progress::needs_log_after).min()
    }

    /// The highest value that a quorum has reached, given the leader's own and each follower's.
    fn quorum_value<T: Ord + Copy + Default>(
        &self,
        local: &LocalMember,
        own: T,
        of_follower: impl Fn(&Progress) -> T,
    ) -> T {
        self.membership.quorum_value(|id, incarnation| {
            if local.is_me(id, incarnation) {
                own
            } else {
                self.seated_follower(id, incarnation).map(&of_follower).unwrap_or_default()
            }
        })
    }

    /// The follower that holds a seat. One with the same id on another disk does not.
    fn seated_follower(&self, id: MemberId, incarnation: Incarnation) -> Option<&Progress> {
        self.followers.get(&id).filter(|progress| progress.incarnation() == incarnation)
    }

    pub fn remove_follower(&mut self, id: MemberId) {
        if self.followers.remove(&id).is_some() {
            // It will send these again, so proposing them later would apply them twice.
            self.queued.retain(|queued| queued.from != id);
            self.confirmations.remove_requests_of(id);
        }
    }

    fn is_followed_by(&self, local: &LocalMember, peer: &Notification) -> bool {
        peer.election_state == ElectionState::Following { leader: local.id(), epoch: self.epoch }
    }

    pub fn on_notification(&mut self, local: &LocalMember, from: MemberId, peer: &Notification) {
        if !self.is_followed_by(local, peer) {
            self.remove_follower(from);
        }
    }

    pub fn on_follower_message(
        &mut self,
        local: &mut LocalMember,
        from: MemberId,
        message: FollowerMessage,
    ) {
        if let FollowerMessage::Follow { attempt, epoch, is_first_promise, epoch_ends } = message {
            // A promise of an epoch that this member led earlier is no promise of this one.
            if epoch == self.epoch {
                self.add_follower(local, from, attempt, is_first_promise, epoch_ends);
            }
            return;
        }
        let Some(progress) = self.followers.get_mut(&from) else { return };
        let may_submit = progress.may_submit();
        match message {
            FollowerMessage::Ack(zxid) => progress.on_ack(zxid),
            FollowerMessage::ChunkStored => progress.on_chunk_stored(),
            FollowerMessage::Probed(round) => progress.on_probe_answered(round),
            // An empty submission would make an entry with the same zxid as the one before it.
            FollowerMessage::Forward(submission) if may_submit && submission.count > 0 => {
                self.queued.push_back(QueuedSubmission { from, submission });
            }
            FollowerMessage::Confirm { id, note } if may_submit => {
                self.confirm(local, from, id, note);
            }
            FollowerMessage::Reconfigure { id, change } if may_submit => {
                let outcome = self.reconfigure(local, change);
                self.followers[&from]
                    .send(local, LeaderMessage::ReconfigureOutcome { id, outcome });
            }
            _ => local.disconnect(from, "it sent an empty request, or one before it had caught up"),
        }
    }

    fn add_follower(
        &mut self,
        local: &mut LocalMember,
        id: MemberId,
        attempt: u64,
        is_first_promise: bool,
        mut epoch_ends: Vec<Zxid>,
    ) {
        self.remove_follower(id);
        let Some(peer) = local.peers().notification(id) else { return };
        // A quorum of promises must prove that this leader holds every commit. A follower that is
        // ahead of it, or that has forgotten part of its log, proves nothing of the kind.
        let promise_counts = is_first_promise
            && !HistoryOrder::new(local).peer_is_ahead(peer)
            && !local.peers().is_rolled_back(id);
        if peer.identity != Some(self.membership.identity) {
            if peer.bound {
                return local.disconnect(id, "it holds another ensemble's history");
            }
            // It holds at most a rival founding, in which equal zxids name other entries.
            epoch_ends.clear();
        }
        let progress = Progress::new(id, attempt, peer.incarnation, promise_counts, epoch_ends);
        self.followers.insert(id, progress);
    }

    pub fn on_entries_read(
        &mut self,
        local: &mut LocalMember,
        peer: MemberId,
        after: Zxid,
        entries: Option<Vec<Arc<Entry>>>,
    ) {
        if let Some(progress) = self.followers.get_mut(&peer) {
            progress.on_entries_read(local, after, entries);
        }
    }

    pub fn on_chunk_read(
        &mut self,
        local: &mut LocalMember,
        peer: MemberId,
        at: Option<(Zxid, u64)>,
        chunk: Option<SnapshotChunk>,
    ) {
        if let Some(progress) = self.followers.get_mut(&peer) {
            progress.on_chunk_read(local, at, chunk);
        }
    }

    /// Does all that is due, or says why this member must step down.
    pub fn poll(&mut self, local: &mut LocalMember) -> Result<(), StepDownReason> {
        self.check_can_lead(local)?;
        if !self.agreed {
            let quorum_has_promised = self.quorum_value(local, true, Progress::promise_counts);
            // If a power cut erased its own promise, this member could lead the same epoch twice.
            let own_promise_is_durable = local.disk().is_done(self.saving_epoch);
            if !quorum_has_promised || !own_promise_is_durable {
                return Ok(());
            }
            self.open_epoch(local);
        }
        self.advance_commit(local);
        let is_established = self.is_established(local);
        if is_established {
            self.begin_hand_over_if_due(local);
            // A successor could never catch up with a log that kept growing.
            if self.hand_over.is_none() {
                self.advance_membership(local);
                self.raise_version(local);
                self.propose_queued(local);
            }
        }
        for progress in self.followers.values_mut() {
            progress.poll(local, is_established);
        }
        self.poll_confirmations(local);
        self.finish_hand_over(local)
    }

    fn check_can_lead(&self, local: &mut LocalMember) -> Result<(), StepDownReason> {
        if !local.is_eligible() {
            return Err("this member is fenced or its disk has stalled");
        }
        if !self.agreed && local.uptime() > self.elected_at + agreement_timeout(local) {
            let until = local.uptime() + local.settings().stall_timeout;
            local.preference_mut().back_off_until(until);
            return Err("no quorum agreed to its epoch in time");
        }
        // A leader that stayed on without a quorum would keep its followers out of other elections.
        let can_reach_quorum = self.membership.is_quorum(|id, incarnation| {
            if id == local.id() {
                incarnation == local.incarnation()
            } else if let Some(progress) = self.seated_follower(id, incarnation) {
                // A follower whose promise does not count can never help this epoch to be agreed.
                // Stepping down now tries a higher epoch without waiting for the timeout.
                self.agreed || progress.promise_counts()
            } else {
                local.peers().notification(id).is_some_and(|peer| {
                    peer.incarnation == incarnation && self.may_be_joined_by(local, peer)
                })
            }
        });
        if can_reach_quorum { Ok(()) } else { Err("it has no quorum") }
    }

    /// Whether a peer that is not yet a follower is on its way to becoming one, or could be.
    fn may_be_joined_by(&self, local: &LocalMember, peer: &Notification) -> bool {
        let could_follow = peer.is_looking()
            && peer.is_eligible()
            && peer.accepted_epoch <= self.epoch
            && !local.is_foreign(peer);
        // A peer that is ahead follows only a leader that a quorum has already agreed to.
        let would_follow = self.agreed || !HistoryOrder::new(local).peer_is_ahead(peer);
        (could_follow && would_follow) || self.is_followed_by(local, peer)
    }

    /// Proposes the marker. In a new ensemble it holds the first membership.
    fn open_epoch(&mut self, local: &mut LocalMember) {
        self.agreed = true;
        let body = match local.founded_membership() {
            Some(_) => Body::Data(Vec::new()),
            None => Body::Membership(self.membership.clone()),
        };
        self.propose(local, self.marker(), body);
    }

    fn advance_commit(&mut self, local: &mut LocalMember) {
        let on_a_quorum = self.quorum_value(local, local.log().durable(), Progress::acked);
        // An inherited entry can be lost even when a quorum holds it: a member with an entry of a
        // later epoch could still be elected, and truncate it. Once the quorum holds the marker
        // too, no such member can win.
        if on_a_quorum >= self.marker() {
            local.commit_through(on_a_quorum);
        }
        local.deliver_committed();
    }

    /// Appends an entry to this member's log. Each follower's [`Progress`] sends it from there.
    fn propose(&mut self, local: &mut LocalMember, zxid: Zxid, body: Body) {
        assert!(self.agreed, "{zxid} is proposed before a quorum has promised its epoch");
        assert_eq!(local.accepted_epoch(), zxid.epoch(), "a leader proposes in its own epoch");
        if let Body::Membership(membership) = &body {
            // Quorums are sure to overlap only between one membership and the next.
            let follows_a_commit = local.log().is_membership_committed();
            assert!(follows_a_commit, "{zxid} changes a membership that is not committed");
            self.membership = membership.clone();
        }
        let committed = local.log().committed();
        let entry = Entry { zxid, committed, time_ms: local.wall_ms(), body };
        self.unapplied.add(&entry);
        local.append(Arc::new(entry));
    }

    /// The zxid that `count` more transactions would end at, unless the counter would overflow.
    fn next_zxid(&self, local: &LocalMember, count: u32) -> Option<Zxid> {
        let counter = local.log().last().counter().checked_add(count)?;
        Some(Zxid::new(self.epoch, counter))
    }

    /// Proposes whatever has arrived as one entry, as soon as this member's disk can begin to flush
    /// it.
    fn propose_queued(&mut self, local: &mut LocalMember) {
        let window_bytes = local.settings().window_bytes;
        while let Some(submission) = local.outbox_mut().next_to_send(window_bytes) {
            self.queued.push_back(QueuedSubmission { from: local.id(), submission });
        }
        self.unapplied.release_through(local.apply_queue().applied().zxid);

        // Proposing sooner than the disk can flush would only make the batches smaller. A commit by
        // the followers counts as a flush, so that a leader's slow disk does not hold up writes.
        let log = local.log();
        let last_is_flushed = log.durable().max(log.committed()) == log.last();
        let disk_is_ready = last_is_flushed || local.disk().wants_next_flush();
        // Without this limit, entries that the state machine cannot keep up with would fill memory.
        let is_keeping_up = self.unapplied.bytes() < window_bytes;
        if !disk_is_ready || !is_keeping_up || self.queued.is_empty() {
            return;
        }
        match self.take_batch(local) {
            Some((zxid, batch)) => self.propose(local, zxid, Body::Data(batch)),
            // The epoch's counter has no room for the next submission.
            None => self.move_to_new_epoch(local),
        }
    }

    /// Takes as many queued submissions as fit one entry, with that entry's zxid. `None` if none
    /// do.
    fn take_batch(&mut self, local: &LocalMember) -> Option<(Zxid, Vec<Submission>)> {
        let mut batch = Vec::new();
        let mut bytes = 0;
        let mut transactions = 0;
        let mut last_zxid = None;
        while bytes < local.settings().batch_bytes
            && let Some(next) = self.queued.front()
            && let Some(with_next) = next.submission.count.checked_add(transactions)
            && let Some(zxid) = self.next_zxid(local, with_next)
        {
            bytes += next.submission.size();
            transactions = with_next;
            last_zxid = Some(zxid);
            batch.extend(self.queued.pop_front().map(|queued| queued.submission));
        }
        Some((last_zxid?, batch))
    }
}

/// How long a quorum may take to promise a new epoch. A member with a stalled disk that the others
/// can do without is ineligible rather than slow, so it does not lengthen this.
fn agreement_timeout(local: &LocalMember) -> Duration {
    let own_disk_is_slow = local.disk().is_slow(local.uptime());
    let a_peers_disk_is_slow =
        local.peers().notifications().any(|(_, peer)| peer.priority == Priority::SlowDisk);
    let timeout = local.settings().stall_timeout;
    if own_disk_is_slow || a_peers_disk_is_slow {
        timeout * SLOW_DISK_TIMEOUT_FACTOR
    } else {
        timeout
    }
}
