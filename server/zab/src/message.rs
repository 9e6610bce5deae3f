//! What members say to each other. A link delivers messages in order, or breaks, except that an
//! [urgent](Message::is_urgent) message may overtake others.
//!
//! Messages are encoded by position. To change one, add a variant at the end of its enum, and send
//! it only once the [`Version`](crate::Version) that brings it is in force.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Change, Checkpoint, Entry, Identity, Incarnation, MemberId, Refusal, SnapshotChunk, Submission,
    Zxid,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    Notification(Notification),
    /// From a leader. `attempt` repeats the number in [`FollowerMessage::Follow`], so that a follower can
    /// tell orders that were meant for an earlier try.
    FromLeader {
        attempt: u64,
        body: LeaderMessage,
    },
    /// To a leader.
    ToLeader(FollowerMessage),
    /// Since version 2. The sender's submissions carry this stream, and it wants to hear when they
    /// have been flushed.
    Stream(u64),
    /// Since version 2. The sender logged this entry in the entry's own epoch, and has flushed it.
    Flushed(Zxid),
}

impl Message {
    /// Whether it may overtake earlier messages that are not urgent. Leases and sessions depend on
    /// these, and must not run out behind large proposals. Nothing may overtake an urgent message.
    pub fn is_urgent(&self) -> bool {
        matches!(
            self,
            Self::FromLeader {
                body: LeaderMessage::Probe(_) | LeaderMessage::Confirmed { .. },
                ..
            } | Self::ToLeader(FollowerMessage::Probed(_) | FollowerMessage::Confirm { .. })
        )
    }
}

/// Where a member stands. Sent on every link when it changes, and again as a heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notification {
    pub incarnation: Incarnation,
    /// Whose history it holds, if any.
    pub identity: Option<Identity>,
    /// That history is more than a founding entry, so no other ensemble may replace it.
    pub bound: bool,
    pub accepted_epoch: u32,
    pub last: Zxid,
    /// What it has both delivered and flushed, and so can never lose.
    pub delivered: Zxid,
    /// It has caught up with an established leader.
    pub up_to_date: bool,
    pub priority: Priority,
    pub election_state: ElectionState,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ElectionState {
    Looking {
        /// The voters whose votes it asks for. Empty unless it is a candidate.
        asked_voters: Vec<MemberId>,
        vote: Option<MemberId>,
    },
    Following {
        leader: MemberId,
        epoch: u32,
    },
    Leading {
        epoch: u32,
        /// A quorum has promised this epoch.
        agreed: bool,
    },
}

/// How much a member wants to lead. It breaks ties between equal histories, ahead of the id.
///
/// The numbers give the order. The encoding goes by position, so later variants come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Priority {
    /// It can neither lead nor follow: its disk is stuck or busy, or it has been fenced out.
    Ineligible = 0,
    /// It has just failed to lead, and gives the others a turn.
    BackingOff = 1,
    /// It is on its way out, and leads only if nobody else can.
    Leaving = 3,
    Normal = 4,
    /// The last leader picked it.
    Successor = 5,
    /// Since version 2. Its flushes take seconds, so it is no replacement for a slow peer.
    SlowDisk = 2,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LeaderMessage {
    /// Drop whatever follows this zxid; proposals continue from it.
    Resume(Zxid),
    Snapshot(SnapshotChunk),
    Propose {
        previous: Zxid,
        entry: Arc<Entry>,
    },
    Commit(Zxid),
    /// The follower is up to date once it has delivered this zxid. Whatever it has submitted and
    /// not seen by then is lost for certain, so that sending it again is safe.
    CatchUpTo(Zxid),
    /// Asks whether the follower still follows.
    Probe(u64),
    Confirmed {
        id: u64,
        checkpoint: Checkpoint,
    },
    /// The version that a change will have if it commits, or why it was refused.
    Verdict {
        id: u64,
        outcome: Result<Zxid, Refusal>,
    },
    /// The leader is about to step down in this follower's favour.
    TakeOver,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FollowerMessage {
    /// Sent once the epoch, and everything logged before it, is on disk.
    Follow {
        attempt: u64,
        epoch: u32,
        /// The follower had not accepted this epoch before, so no rival can count it.
        promised: bool,
        /// The last zxid of each epoch in its log.
        epoch_ends: Vec<Zxid>,
    },
    /// Everything up to this zxid matches the leader's log and is on disk.
    Ack(Zxid),
    /// A snapshot chunk has been written.
    ChunkStored,
    Probed(u64),
    Forward(Submission),
    Confirm {
        id: u64,
        note: Bytes,
    },
    Reconfigure {
        id: u64,
        change: Change,
    },
}
