//! The FOLLOWING and OBSERVING states. They differ only in what the leader sends and counts.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::disk_queue::Ticket;
use crate::flush_reports;
use crate::local_member::LocalMember;
use crate::{
    Body, Change, ElectionState, Entry, Event, FollowerMessage, LeaderMessage, MemberId, Message,
    Refusal, SnapshotChunk, Zxid,
};

/// One attempt to follow one leader in one epoch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Follower {
    leader: MemberId,
    epoch: u32,
    /// The disk operation that saves the epoch. Being unique, it also numbers this attempt.
    attempt: Ticket,
    /// This member had not accepted the epoch before. Two candidates can pick the same epoch, and
    /// only the first to get a member's promise may count it.
    is_first_promise: bool,
    stage: Stage,
    last_ack: Option<Zxid>,
    /// What this member must deliver to be up to date, once the leader has said.
    catch_up_to: Option<Zxid>,
    /// Snapshot chunks on their way to disk.
    unstored_chunks: VecDeque<Ticket>,
    /// The ids of the membership changes that the leader has not answered.
    unanswered_changes: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    SavingEpoch,
    /// The log may still hold entries that the leader lacks, so nothing in it may be acknowledged.
    Unmatched,
    /// The log is a prefix of the leader's.
    Matched,
}

/// What a leader did wrong. The follower closes the link, and logs this as the reason.
type ProtocolError = &'static str;

impl Follower {
    pub fn new(local: &mut LocalMember, leader: MemberId, epoch: u32) -> Self {
        let is_first_promise = epoch > local.accepted_epoch();
        let attempt = local.accept_epoch(epoch);
        Self {
            leader,
            epoch,
            attempt,
            is_first_promise,
            stage: Stage::SavingEpoch,
            last_ack: None,
            catch_up_to: None,
            unstored_chunks: VecDeque::new(),
            unanswered_changes: Vec::new(),
        }
    }

    pub fn leader(&self) -> MemberId {
        self.leader
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    pub fn election_state(&self) -> ElectionState {
        ElectionState::Following { leader: self.leader, epoch: self.epoch }
    }

    pub fn is_up_to_date(&self, local: &LocalMember) -> bool {
        self.catch_up_to.is_some_and(|zxid| zxid <= local.log().delivered())
    }

    /// Why this member can no longer follow its leader, if so.
    pub fn reason_to_stop(&self, local: &LocalMember) -> Option<&'static str> {
        let Some(leader) = local.peers().notification(self.leader) else {
            return Some("the link to it is down");
        };
        let still_leads = matches!(
            leader.election_state,
            ElectionState::Leading { epoch, .. } if epoch == self.epoch
        );
        if !still_leads {
            Some("it has stepped down")
        } else if local.is_fenced() || local.is_disqualified_by_disk() {
            // This is narrower than being ineligible. A member that is installing a snapshot is
            // ineligible too, and must go on following the leader that sent it.
            Some("this member is fenced or its disk has stalled")
        } else {
            None
        }
    }

    /// Fails the requests that this leader will never answer, so that their callers do not hang.
    pub fn stop(&mut self, local: &mut LocalMember) {
        for id in self.unanswered_changes.drain(..) {
            local.on_change_decided(id, Err(Refusal::Interrupted));
        }
    }

    pub fn send_to_leader(&self, local: &mut LocalMember, message: FollowerMessage) {
        local.send(self.leader, Message::ToLeader(message));
    }

    pub fn reconfigure(&mut self, local: &mut LocalMember, id: u64, change: Change) {
        self.unanswered_changes.push(id);
        self.send_to_leader(local, FollowerMessage::Reconfigure { id, change });
    }

    pub fn on_snapshot_installed(&mut self) {
        self.stage = Stage::Matched;
    }

    pub fn on_leader_message(
        &mut self,
        local: &mut LocalMember,
        attempt: u64,
        message: LeaderMessage,
    ) {
        // What the leader sent for an earlier attempt assumes a log that may have changed since.
        if attempt != self.attempt {
            return;
        }
        if let Err(error) = self.process(local, message) {
            local.disconnect(self.leader, error);
        }
    }

    fn process(
        &mut self,
        local: &mut LocalMember,
        message: LeaderMessage,
    ) -> Result<(), ProtocolError> {
        // These do not touch the log, so they are welcome at any stage.
        match message {
            LeaderMessage::Probe(round) => {
                self.send_to_leader(local, FollowerMessage::Probed(round));
                return Ok(());
            }
            LeaderMessage::TakeOver => {
                local.preference_mut().become_successor();
                return Ok(());
            }
            _ => {}
        }
        // The snapshot is about to replace the log, and would take anything newer with it.
        if local.disk().is_installing() {
            return Err("it sent more while a snapshot was being installed");
        }
        match (message, self.stage) {
            (LeaderMessage::Resume(after), Stage::Unmatched) => self.on_resume(local, after)?,
            (LeaderMessage::Snapshot(chunk), Stage::Unmatched | Stage::Matched) => {
                self.on_snapshot_chunk(local, chunk)?;
            }
            (LeaderMessage::Propose { previous, entry }, Stage::Matched) => {
                self.on_proposal(local, previous, entry)?;
            }
            (LeaderMessage::Commit(zxid), Stage::Matched) => {
                // A faulty leader must not make this member commit what it does not hold.
                local.commit_through(zxid.min(local.log().last()));
            }
            (LeaderMessage::CatchUpTo(zxid), Stage::Matched) => self.catch_up_to = Some(zxid),
            (LeaderMessage::Confirmed { id, checkpoint }, Stage::Matched) => {
                local.emit(Event::Confirmed { id, checkpoint });
            }
            (LeaderMessage::ReconfigureOutcome { id, outcome }, Stage::Matched) => {
                self.unanswered_changes.retain(|asked| *asked != id);
                local.on_change_decided(id, outcome);
            }
            _ => return Err("it sent a message that does not fit this stage of the catch-up"),
        }
        Ok(())
    }

    /// ZooKeeper's DIFF and TRUNC: the two logs agree up to `after`.
    fn on_resume(&mut self, local: &mut LocalMember, after: Zxid) -> Result<(), ProtocolError> {
        let would_drop_a_commit = after < local.log().committed();
        if would_drop_a_commit || !local.log().can_end_at(after) {
            return Err("its history contradicts what this member knows to be committed");
        }
        if after < local.log().last() {
            local.truncate(after);
        }
        self.stage = Stage::Matched;
        Ok(())
    }

    /// ZooKeeper's SNAP, in pieces.
    fn on_snapshot_chunk(
        &mut self,
        local: &mut LocalMember,
        chunk: SnapshotChunk,
    ) -> Result<(), ProtocolError> {
        // Installing it would undo writes that this member's clients have seen.
        if chunk.zxid < local.log().committed() {
            return Err("it offered a snapshot that is behind this member");
        }
        self.stage = Stage::Unmatched;
        self.unstored_chunks.push_back(local.store_snapshot_chunk(chunk));
        Ok(())
    }

    fn on_proposal(
        &self,
        local: &mut LocalMember,
        previous: Zxid,
        entry: Arc<Entry>,
    ) -> Result<(), ProtocolError> {
        // A gap would lose transactions, and an overlap would give one zxid to two of them.
        let continues_log = previous == local.log().last() && entry.first_zxid() > previous;
        if !continues_log {
            return Err("its proposal does not continue this member's log");
        }
        // The log would claim an epoch that no quorum has agreed to, and win elections with it.
        if entry.zxid.epoch() > self.epoch {
            return Err("it proposed in a later epoch than its own");
        }
        // This member would go on to apply entries under rules that it does not know.
        if let Body::Membership(membership) = &entry.body
            && membership.ensemble_version > local.settings().newest_version
        {
            return Err("it proposed an ensemble version that this member lacks");
        }
        local.append(entry);
        Ok(())
    }

    /// Does all that the disk's answers and the leader's messages have made due.
    pub fn poll(&mut self, local: &mut LocalMember) {
        self.answer_epoch_once_saved(local);
        while self.unstored_chunks.pop_front_if(|ticket| local.disk().is_done(*ticket)).is_some() {
            self.send_to_leader(local, FollowerMessage::ChunkStored);
        }
        if self.stage == Stage::Matched {
            self.acknowledge(local);
            // Before it is up to date, the log may end in inherited entries, which a majority of
            // flushes does not commit. The checks of the epoch in `flush_reports` exclude those too,
            // so this is a second line of defence.
            if self.is_up_to_date(local) {
                local.commit_through(flush_reports::flushed_by_quorum(local, self.epoch));
            }
        }
        local.deliver_committed();
        // Before it is up to date, a submission that it sent to an earlier leader may still be
        // delivered, and sending it again would apply it twice.
        if self.is_up_to_date(local) {
            self.forward_submissions(local);
        }
    }

    /// ZAB's ACKEPOCH. A promise that a power cut could erase would let two leaders share an epoch.
    fn answer_epoch_once_saved(&mut self, local: &mut LocalMember) {
        if self.stage == Stage::SavingEpoch && local.disk().is_done(self.attempt) {
            self.stage = Stage::Unmatched;
            let follow = FollowerMessage::Follow {
                attempt: self.attempt,
                epoch: self.epoch,
                is_first_promise: self.is_first_promise,
                epoch_ends: local.log().epoch_ends().to_vec(),
            };
            self.send_to_leader(local, follow);
        }
    }

    /// An ack promises to outlive a power cut, so it covers only what the disk has flushed.
    fn acknowledge(&mut self, local: &mut LocalMember) {
        let durable = local.log().durable();
        // Holding back the ack slows the leader to the pace at which this member applies. Otherwise
        // unapplied entries would fill its memory.
        let is_keeping_up = local.apply_queue().unapplied_bytes() < local.settings().window_bytes;
        if self.last_ack != Some(durable) && is_keeping_up {
            self.last_ack = Some(durable);
            self.send_to_leader(local, FollowerMessage::Ack(durable));
        }
    }

    fn forward_submissions(&self, local: &mut LocalMember) {
        let window_bytes = local.settings().window_bytes;
        while let Some(submission) = local.outbox_mut().next_to_send(window_bytes) {
            self.send_to_leader(local, FollowerMessage::Forward(submission));
        }
    }
}
