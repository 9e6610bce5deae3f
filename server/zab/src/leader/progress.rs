//! The leader's side of one follower: brings it up to date, and keeps it there.

use std::sync::Arc;
use std::time::Duration;

use crate::local::Local;
use crate::log::Window;
use crate::{DiskOp, Entry, Incarnation, LeaderMessage, MemberId, Message, SnapshotChunk, Zxid};

/// How many snapshot chunks may be on their way at once.
const CHUNKS_IN_FLIGHT: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Progress {
    id: MemberId,
    attempt: u64,
    pub incarnation: Incarnation,
    /// It counts towards agreement on the epoch.
    pub promised: bool,
    /// What it holds on disk of this leader's log.
    pub acked: Zxid,
    /// The latest probe that it has answered.
    pub probed: u64,
    /// What it must hold to be up to date, once it has been told.
    catch_up_to: Option<Zxid>,
    feed: Feed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Feed {
    /// Nothing is sent until the epoch is agreed. Holds the ends of the follower's epochs.
    Waiting(Vec<Zxid>),
    Snapshot(Transfer),
    /// The whole snapshot has been sent.
    Installing(Zxid),
    Log(Stream),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Transfer {
    /// The snapshot and offset to go on from.
    next: Option<(Zxid, u64)>,
    reading: bool,
    unstored: usize,
    /// The disk had no snapshot to begin with, and is not asked again before this.
    retry_at: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Stream {
    sent: Zxid,
    commit_sent: Zxid,
    unacked: Window,
    reading: bool,
    /// It goes on from the follower's own log, and nothing has been sent yet.
    may_become_snapshot: bool,
}

impl Progress {
    pub fn new(
        id: MemberId,
        attempt: u64,
        incarnation: Incarnation,
        promised: bool,
        epoch_ends: Vec<Zxid>,
    ) -> Self {
        let feed = Feed::Waiting(epoch_ends);
        let (acked, probed, catch_up_to) = (Zxid::ZERO, 0, None);
        Self { id, attempt, incarnation, promised, acked, probed, catch_up_to, feed }
    }

    /// Whether it has been told when it may submit.
    pub fn may_submit(&self) -> bool {
        self.catch_up_to.is_some()
    }

    pub fn is_synced(&self) -> bool {
        self.catch_up_to.is_some_and(|zxid| zxid <= self.acked)
    }

    /// The zxid after which it still needs the log in order to finish catching up.
    pub fn needs_log_after(&self) -> Option<Zxid> {
        match &self.feed {
            Feed::Waiting(_) => None,
            Feed::Snapshot(transfer) => transfer.next.map(|(zxid, _)| zxid),
            Feed::Installing(zxid) => Some(*zxid),
            Feed::Log(stream) => self.catch_up_to.is_none().then_some(stream.sent),
        }
    }

    pub fn body(&self, local: &mut Local, body: LeaderMessage) {
        local.send(self.id, Message::FromLeader { attempt: self.attempt, body });
    }

    pub fn ack(&mut self, zxid: Zxid) {
        if self.feed == Feed::Installing(zxid) {
            self.feed = Feed::Log(Stream { sent: zxid, ..Stream::default() });
        }
        if let Feed::Log(stream) = &mut self.feed {
            self.acked = self.acked.max(zxid.min(stream.sent));
            stream.unacked.release_through(self.acked);
        }
    }

    pub fn chunk_stored(&mut self) {
        if let Feed::Snapshot(transfer) = &mut self.feed {
            transfer.unstored = transfer.unstored.saturating_sub(1);
        }
    }

    /// Sends whatever the follower lacks and has room for.
    pub fn poll(&mut self, local: &mut Local, established: bool) {
        if let Feed::Waiting(epoch_ends) = &self.feed {
            self.feed = match local.log.common_end(epoch_ends) {
                Some(sent) => {
                    self.body(local, LeaderMessage::Resume(sent));
                    Feed::Log(Stream { sent, may_become_snapshot: true, ..Stream::default() })
                }
                None => self.start_snapshot(),
            };
        }
        let (peer, max_bytes) = (self.id, local.settings.batch_bytes);
        match &mut self.feed {
            Feed::Snapshot(transfer)
                if !transfer.reading
                    && transfer.unstored < CHUNKS_IN_FLIGHT
                    && local.now.uptime >= transfer.retry_at =>
            {
                transfer.reading = true;
                local.ask_disk(DiskOp::ReadSnapshot { peer, at: transfer.next, max_bytes });
            }
            Feed::Log(_) => self.poll_log(local, established),
            _ => {}
        }
    }

    fn start_snapshot(&self) -> Feed {
        tracing::info!("member {} is far behind, so it gets a snapshot", self.id);
        Feed::Snapshot(Transfer::default())
    }

    /// How far the follower may be sent the log. Without a vote it gets only what is committed,
    /// so that it can never be ahead of a leader, nor learn of its own removal too early.
    fn limit(&self, local: &Local) -> Zxid {
        let votes = local.log.membership().is_some_and(|m| m.has_vote(self.id, self.incarnation));
        if votes { local.log.last() } else { local.commit }
    }

    fn poll_log(&mut self, local: &mut Local, established: bool) {
        let limit = self.limit(local);
        while let Feed::Log(stream) = &mut self.feed
            && !stream.reading
            && stream.sent < limit
            && stream.unacked.bytes() < local.settings.window_bytes
        {
            if let Some(entry) = local.log.after(stream.sent).and_then(|mut e| e.next().cloned()) {
                self.propose(local, entry);
            } else {
                stream.reading = true;
                local.ask_disk(DiskOp::ReadLog {
                    peer: self.id,
                    after: stream.sent,
                    max_bytes: local.settings.batch_bytes,
                    or_snapshot: stream.may_become_snapshot && self.catch_up_to.is_none(),
                });
            }
        }
        let Feed::Log(stream) = &mut self.feed else { return };
        let (commit, sent_all) = (local.commit.min(stream.sent), stream.sent >= limit);
        if commit > stream.commit_sent {
            stream.commit_sent = commit;
            local.flush_reports.told_of_commit(self.id, commit);
            self.body(local, LeaderMessage::Commit(commit));
        }
        if established && sent_all && self.catch_up_to.is_none() {
            self.catch_up_to = Some(local.log.last());
            self.body(local, LeaderMessage::CatchUpTo(local.log.last()));
        }
    }

    fn propose(&mut self, local: &mut Local, entry: Arc<Entry>) {
        let Feed::Log(stream) = &mut self.feed else { return };
        let previous = std::mem::replace(&mut stream.sent, entry.zxid);
        stream.may_become_snapshot = false;
        stream.unacked.add(&entry);
        self.body(local, LeaderMessage::Propose { previous, entry });
    }

    pub fn entries_read(&mut self, local: &mut Local, after: Zxid, read: Option<Vec<Arc<Entry>>>) {
        match &mut self.feed {
            Feed::Log(stream) if stream.reading && stream.sent == after => stream.reading = false,
            _ => return,
        }
        let limit = self.limit(local);
        match read {
            Some(entries) => {
                for entry in entries.into_iter().take_while(|entry| entry.zxid <= limit) {
                    self.propose(local, entry);
                }
            }
            // It may have submissions under way, and must start over to learn their fate.
            None if self.may_submit() => local.disconnect(self.id, "it has fallen behind the log"),
            None => self.feed = self.start_snapshot(),
        }
    }

    pub fn chunk_read(
        &mut self,
        local: &mut Local,
        at: Option<(Zxid, u64)>,
        chunk: Option<SnapshotChunk>,
    ) {
        let transfer = match &mut self.feed {
            Feed::Snapshot(transfer) if transfer.reading && transfer.next == at => transfer,
            _ => return,
        };
        if chunk.is_none() && at.is_none() {
            transfer.reading = false;
            transfer.retry_at = local.now.uptime + local.settings.tick;
            return;
        }
        let Some(chunk) = chunk else {
            return local.disconnect(self.id, "the snapshot that it was being sent is gone");
        };
        transfer.reading = false;
        transfer.unstored += 1;
        transfer.next = Some((chunk.zxid, chunk.offset + chunk.bytes.len() as u64));
        if chunk.is_last {
            self.feed = Feed::Installing(chunk.zxid);
        }
        self.body(local, LeaderMessage::Snapshot(chunk));
    }
}
