//! The leader's side of one follower: brings it up to date, and keeps it there. This is the job of
//! ZooKeeper's `LearnerHandler`.

use std::sync::Arc;
use std::time::Duration;

use crate::local_member::LocalMember;
use crate::window::Window;
use crate::{Entry, Incarnation, LeaderMessage, MemberId, Message, SnapshotChunk, Zxid};

/// How many snapshot chunks may be on their way at once.
const CHUNKS_IN_FLIGHT: usize = 4;

/// Invariant: `acked` never falls, and never passes what the follower has been sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Progress {
    id: MemberId,
    /// The follower's number for this attempt to follow, which every message to it repeats.
    attempt: u64,
    incarnation: Incarnation,
    promise_counts: bool,
    acked: Zxid,
    answered_probe: u64,
    /// What it must hold to be up to date, once it has been told.
    catch_up_to: Option<Zxid>,
    stage: SyncStage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum SyncStage {
    /// Nothing is sent until the epoch is agreed.
    AwaitingAgreement {
        epoch_ends: Vec<Zxid>,
    },
    SendingSnapshot(SnapshotTransfer),
    /// The whole snapshot of this zxid has been sent, and is yet to be acknowledged.
    InstallingSnapshot(Zxid),
    SendingLog(LogTransfer),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct SnapshotTransfer {
    /// The snapshot and offset to go on from; `None` before the first chunk.
    next: Option<(Zxid, u64)>,
    is_reading_disk: bool,
    chunks_in_flight: usize,
    /// The disk had no snapshot to begin with, and is not asked again before this.
    retry_at: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct LogTransfer {
    sent: Zxid,
    commit_sent: Zxid,
    unacked: Window,
    is_reading_disk: bool,
    /// It goes on from the follower's own log, and nothing has been sent yet.
    may_become_snapshot: bool,
}

impl Progress {
    pub fn new(
        id: MemberId,
        attempt: u64,
        incarnation: Incarnation,
        promise_counts: bool,
        epoch_ends: Vec<Zxid>,
    ) -> Self {
        Self {
            id,
            attempt,
            incarnation,
            promise_counts,
            acked: Zxid::ZERO,
            answered_probe: 0,
            catch_up_to: None,
            stage: SyncStage::AwaitingAgreement { epoch_ends },
        }
    }

    pub fn incarnation(&self) -> Incarnation {
        self.incarnation
    }

    /// Whether it counts towards agreement on the epoch.
    pub fn promise_counts(&self) -> bool {
        self.promise_counts
    }

    /// How much of this leader's log it holds on disk.
    pub fn acked(&self) -> Zxid {
        self.acked
    }

    /// The latest round of probes that it has answered.
    pub fn answered_probe(&self) -> u64 {
        self.answered_probe
    }

    /// Whether it may send requests. Until it has been sent [`LeaderMessage::CatchUpTo`], it cannot
    /// know which of its earlier ones were lost.
    pub fn may_submit(&self) -> bool {
        self.catch_up_to.is_some()
    }

    pub fn is_synced(&self) -> bool {
        self.catch_up_to.is_some_and(|zxid| zxid <= self.acked)
    }

    /// The zxid after which it still needs the log in order to finish catching up.
    pub fn needs_log_after(&self) -> Option<Zxid> {
        match &self.stage {
            SyncStage::AwaitingAgreement { .. } => None,
            SyncStage::SendingSnapshot(transfer) => transfer.next.map(|(zxid, _)| zxid),
            SyncStage::InstallingSnapshot(zxid) => Some(*zxid),
            SyncStage::SendingLog(transfer) => self.catch_up_to.is_none().then_some(transfer.sent),
        }
    }

    pub fn send(&self, local: &mut LocalMember, message: LeaderMessage) {
        local.send(self.id, Message::FromLeader { attempt: self.attempt, body: message });
    }

    pub fn on_ack(&mut self, zxid: Zxid) {
        if self.stage == SyncStage::InstallingSnapshot(zxid) {
            self.stage =
                SyncStage::SendingLog(LogTransfer { sent: zxid, ..LogTransfer::default() });
        }
        if let SyncStage::SendingLog(transfer) = &mut self.stage {
            // A faulty follower must not be counted for entries that it was never sent.
            self.acked = self.acked.max(zxid.min(transfer.sent));
            transfer.unacked.release_through(self.acked);
        }
    }

    pub fn on_chunk_stored(&mut self) {
        if let SyncStage::SendingSnapshot(transfer) = &mut self.stage {
            transfer.chunks_in_flight = transfer.chunks_in_flight.saturating_sub(1);
        }
    }

    pub fn on_probe_answered(&mut self, round: u64) {
        self.answered_probe = round;
    }

    /// Sends whatever the follower lacks and has room for. The epoch must be agreed.
    pub fn poll(&mut self, local: &mut LocalMember, leader_is_established: bool) {
        if let SyncStage::AwaitingAgreement { epoch_ends } = &self.stage {
            match local.log().common_end(epoch_ends) {
                Some(common_end) => self.begin_log(local, common_end),
                None => self.begin_snapshot(),
            }
        }
        match &mut self.stage {
            SyncStage::SendingSnapshot(transfer) => {
                let has_room = transfer.chunks_in_flight < CHUNKS_IN_FLIGHT;
                if has_room && !transfer.is_reading_disk && local.uptime() >= transfer.retry_at {
                    transfer.is_reading_disk = true;
                    local.read_snapshot(self.id, transfer.next);
                }
            }
            SyncStage::SendingLog(_) => self.poll_log(local, leader_is_established),
            SyncStage::AwaitingAgreement { .. } | SyncStage::InstallingSnapshot(_) => {}
        }
    }

    fn begin_log(&mut self, local: &mut LocalMember, common_end: Zxid) {
        self.send(local, LeaderMessage::Resume(common_end));
        self.stage = SyncStage::SendingLog(LogTransfer {
            sent: common_end,
            may_become_snapshot: true,
            ..LogTransfer::default()
        });
    }

    fn begin_snapshot(&mut self) {
        tracing::info!("member {} is far behind, so it gets a snapshot", self.id);
        self.stage = SyncStage::SendingSnapshot(SnapshotTransfer::default());
    }

    /// How far the follower may be sent the log. Without a vote it gets only what is committed,
    /// so that it can never be ahead of a leader. And if it logged its own uncommitted removal, it
    /// could no longer be a candidate, yet would refuse its vote to the voters behind it, who may
    /// still need that vote.
    fn send_limit(&self, local: &LocalMember) -> Zxid {
        let log = local.log();
        let has_vote =
            log.membership().is_some_and(|members| members.has_vote(self.id, self.incarnation));
        if has_vote { log.last() } else { log.committed() }
    }

    fn poll_log(&mut self, local: &mut LocalMember, leader_is_established: bool) {
        let limit = self.send_limit(local);
        while let SyncStage::SendingLog(transfer) = &mut self.stage
            && !transfer.is_reading_disk
            && transfer.sent < limit
            && transfer.unacked.bytes() < local.settings().window_bytes
        {
            if let Some(entry) = local.log().entry_after(transfer.sent).cloned() {
                self.send_proposal(local, entry);
            } else {
                transfer.is_reading_disk = true;
                // Only a follower that has just joined may be switched to a snapshot. One that has
                // just installed one could be sent snapshots for ever, and one that may already
                // submit would have to be disconnected.
                let or_snapshot = transfer.may_become_snapshot && self.catch_up_to.is_none();
                local.read_log(self.id, transfer.sent, or_snapshot);
            }
        }

        let SyncStage::SendingLog(transfer) = &mut self.stage else { return };
        let has_been_sent_everything = transfer.sent >= limit;
        let commit = local.log().committed().min(transfer.sent);
        if commit > transfer.commit_sent {
            transfer.commit_sent = commit;
            local.flush_reports_mut().on_commit_sent(self.id, commit);
            self.send(local, LeaderMessage::Commit(commit));
        }
        // The target is the end of the log, not the commit point. An uncommitted entry may hold a
        // submission of this follower, which would be applied twice if it were sent again.
        if leader_is_established && has_been_sent_everything && self.catch_up_to.is_none() {
            let last = local.log().last();
            self.catch_up_to = Some(last);
            self.send(local, LeaderMessage::CatchUpTo(last));
        }
    }

    fn send_proposal(&mut self, local: &mut LocalMember, entry: Arc<Entry>) {
        let SyncStage::SendingLog(transfer) = &mut self.stage else { return };
        let previous = transfer.sent;
        transfer.sent = entry.zxid;
        transfer.may_become_snapshot = false;
        transfer.unacked.add(&entry);
        self.send(local, LeaderMessage::Propose { previous, entry });
    }

    /// See [`DiskReply::Entries`](crate::DiskReply::Entries).
    pub fn on_entries_read(
        &mut self,
        local: &mut LocalMember,
        after: Zxid,
        entries: Option<Vec<Arc<Entry>>>,
    ) {
        let SyncStage::SendingLog(transfer) = &mut self.stage else { return };
        // A read that was asked for during an earlier attempt may start elsewhere in the log.
        let is_awaited = transfer.is_reading_disk && transfer.sent == after;
        if !is_awaited {
            return;
        }
        transfer.is_reading_disk = false;
        if let Some(entries) = entries {
            let limit = self.send_limit(local);
            for entry in entries.into_iter().take_while(|entry| entry.zxid <= limit) {
                self.send_proposal(local, entry);
            }
        } else if self.may_submit() {
            // It may have submissions under way, and must start over to learn their fate.
            local.disconnect(self.id, "it has fallen behind the log");
        } else {
            self.begin_snapshot();
        }
    }

    /// See [`DiskReply::Chunk`](crate::DiskReply::Chunk).
    pub fn on_chunk_read(
        &mut self,
        local: &mut LocalMember,
        at: Option<(Zxid, u64)>,
        chunk: Option<SnapshotChunk>,
    ) {
        let SyncStage::SendingSnapshot(transfer) = &mut self.stage else { return };
        // A read that was asked for during an earlier attempt may be of another part or snapshot.
        let is_awaited = transfer.is_reading_disk && transfer.next == at;
        if !is_awaited {
            return;
        }
        let Some(chunk) = chunk else {
            if at.is_some() {
                local.disconnect(self.id, "the snapshot that it was being sent is gone");
            } else {
                // The disk has yet to write a snapshot.
                transfer.is_reading_disk = false;
                transfer.retry_at = local.uptime() + local.settings().tick;
            }
            return;
        };
        transfer.is_reading_disk = false;
        transfer.chunks_in_flight += 1;
        transfer.next = Some((chunk.zxid, chunk.offset + chunk.bytes.len() as u64));
        if chunk.is_last {
            self.stage = SyncStage::InstallingSnapshot(chunk.zxid);
        }
        self.send(local, LeaderMessage::Snapshot(chunk));
    }
}
