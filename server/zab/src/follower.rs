//! The FOLLOWING and OBSERVING states. They differ only in what the leader sends and counts.

use std::collections::VecDeque;

use crate::disk_queue::Ticket;
use crate::flush_reports;
use crate::local::Local;
use crate::{
    Body, Change, DiskOp, ElectionState, Event, FollowerMessage, LeaderMessage, MemberId, Message,
    Refusal, Zxid,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Follower {
    pub leader: MemberId,
    pub epoch: u32,
    /// The disk operation that saves the epoch. Being unique, it also numbers this attempt.
    attempt: Ticket,
    promised: bool,
    stage: Stage,
    acked: Option<Zxid>,
    catch_up_to: Option<Zxid>,
    /// Snapshot chunks on their way to disk.
    chunks: VecDeque<Ticket>,
    /// Membership changes that the leader has not answered.
    undecided_changes: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    SavingEpoch,
    /// The log may still hold entries that the leader lacks.
    Unmatched,
    /// The log is a prefix of the leader's.
    Matched,
}

impl Follower {
    pub fn new(local: &mut Local, leader: MemberId, epoch: u32) -> Self {
        Self {
            leader,
            epoch,
            promised: epoch > local.promise.accepted_epoch,
            attempt: local.accept_epoch(epoch),
            stage: Stage::SavingEpoch,
            acked: None,
            catch_up_to: None,
            chunks: VecDeque::new(),
            undecided_changes: Vec::new(),
        }
    }

    pub fn is_up_to_date(&self, local: &Local) -> bool {
        self.catch_up_to.is_some_and(|zxid| zxid <= local.log.delivered())
    }

    /// Why this member can no longer follow, if so.
    pub fn reason_to_leave(&self, local: &Local) -> Option<&'static str> {
        match local.peers.notification(self.leader).map(|notification| &notification.election_state)
        {
            None => Some("the link to it is down"),
            Some(ElectionState::Leading { epoch, .. }) if *epoch == self.epoch => {
                (local.promise.fenced || local.disk_is_stuck())
                    .then_some("this member is unfit to follow")
            }
            Some(_) => Some("it has stepped down"),
        }
    }

    pub fn leave(&mut self, local: &mut Local) {
        for id in self.undecided_changes.drain(..) {
            local.change_decided(id, Err(Refusal::Interrupted));
        }
    }

    pub fn report(&self, local: &mut Local, report: FollowerMessage) {
        local.send(self.leader, Message::ToLeader(report));
    }

    pub fn reconfigure(&mut self, local: &mut Local, id: u64, change: Change) {
        self.undecided_changes.push(id);
        self.report(local, FollowerMessage::Reconfigure { id, change });
    }

    pub fn snapshot_installed(&mut self) {
        self.stage = Stage::Matched;
    }

    pub fn obey(&mut self, local: &mut Local, attempt: u64, body: LeaderMessage) {
        if attempt == self.attempt
            && let Err(violation) = self.carry_out(local, body)
        {
            local.disconnect(self.leader, violation);
        }
    }

    fn carry_out(&mut self, local: &mut Local, body: LeaderMessage) -> Result<(), &'static str> {
        match (body, self.stage) {
            (LeaderMessage::Probe(round), _) => self.report(local, FollowerMessage::Probed(round)),
            (LeaderMessage::TakeOver, _) => local.chosen = true,
            _ if local.installing => return Err("it sent more while a snapshot was installed"),
            (LeaderMessage::Resume(after), Stage::Unmatched) => {
                if after < local.commit || !local.log.can_end_at(after) {
                    return Err("its history contradicts what this member knows to be committed");
                }
                if after < local.log.last() {
                    local.truncate(after);
                }
                self.stage = Stage::Matched;
            }
            (LeaderMessage::Snapshot(chunk), Stage::Unmatched | Stage::Matched) => {
                if chunk.zxid < local.commit {
                    return Err("it offered a snapshot that is behind this member");
                }
                self.stage = Stage::Unmatched;
                local.installing = chunk.is_last;
                self.chunks.push_back(local.ask_disk(DiskOp::Receive(chunk)));
            }
            (LeaderMessage::Propose { previous, entry }, Stage::Matched) => {
                if previous != local.log.last() || entry.first_zxid() <= previous {
                    return Err("its proposal does not continue this member's log");
                }
                if entry.zxid.epoch() > self.epoch {
                    return Err("it proposed in a later epoch than its own");
                }
                if let Body::Membership(membership) = &entry.body
                    && membership.ensemble_version > local.settings.newest_version
                {
                    return Err("it proposed an ensemble version that this member lacks");
                }
                local.append(entry);
            }
            (LeaderMessage::Commit(zxid), Stage::Matched) => {
                local.commit = local.commit.max(zxid.min(local.log.last()));
            }
            (LeaderMessage::CatchUpTo(zxid), Stage::Matched) => self.catch_up_to = Some(zxid),
            (LeaderMessage::Confirmed { id, checkpoint }, Stage::Matched) => {
                local.emit(Event::Confirmed { id, checkpoint });
            }
            (LeaderMessage::Verdict { id, outcome }, Stage::Matched) => {
                self.undecided_changes.retain(|asked| *asked != id);
                local.change_decided(id, outcome);
            }
            _ => return Err("it sent an order out of turn"),
        }
        Ok(())
    }

    pub fn poll(&mut self, local: &mut Local) {
        if self.stage == Stage::SavingEpoch && local.is_done(self.attempt) {
            self.stage = Stage::Unmatched;
            let Self { attempt, epoch, promised, .. } = *self;
            let epoch_ends = local.log.epoch_ends().to_vec();
            self.report(local, FollowerMessage::Follow { attempt, epoch, promised, epoch_ends });
        }
        while self.chunks.pop_front_if(|ticket| local.is_done(*ticket)).is_some() {
            self.report(local, FollowerMessage::ChunkStored);
        }
        // Holding back the ack slows the leader to the pace at which this member applies.
        let keeping_up = local.unapplied.bytes() < local.settings.window_bytes;
        if self.stage == Stage::Matched && self.acked != Some(local.durable) && keeping_up {
            self.acked = Some(local.durable);
            self.report(local, FollowerMessage::Ack(local.durable));
        }
        if self.stage == Stage::Matched && self.is_up_to_date(local) {
            local.commit = local.commit.max(flush_reports::committed(local, self.epoch));
        }
        local.deliver();
        if self.is_up_to_date(local) {
            while let Some(submission) = local.outbox.next_to_send(local.settings.window_bytes) {
                self.report(local, FollowerMessage::Forward(submission));
            }
        }
    }
}
