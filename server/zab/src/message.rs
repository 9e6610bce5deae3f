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

/// Anything that one member sends to another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    /// From any member to any other, for elections and as a heartbeat.
    Notification(Notification),
    /// From a leader to a follower or observer.
    FromLeader {
        /// The number in [`FollowerMessage::Follow`], by which a follower can tell messages that
        /// were meant for an earlier attempt to follow.
        attempt: u64,
        /// What the leader says.
        body: LeaderMessage,
    },
    /// From a follower or observer to its leader.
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

/// A member's state and vote, like the notification of ZooKeeper's leader election. It is sent on
/// every link when it changes, and again as a heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notification {
    /// The sender's data directory, which must hold a seat for its vote to count.
    pub incarnation: Incarnation,
    /// Whose history it holds, if any.
    pub identity: Option<Identity>,
    /// That history is more than a founding entry, so no other ensemble may replace it.
    pub bound: bool,
    /// The highest epoch that it has promised.
    pub accepted_epoch: u32,
    /// The end of its log, committed or not.
    pub last: Zxid,
    /// What it has both delivered and flushed, and so can never lose.
    pub delivered: Zxid,
    /// It has caught up with an established leader.
    pub up_to_date: bool,
    /// How much it wants to lead.
    pub priority: Priority,
    /// Whom it votes for or follows.
    pub election_state: ElectionState,
}

impl Notification {
    pub(crate) fn is_eligible(&self) -> bool {
        self.priority != Priority::Ineligible
    }

    pub(crate) fn is_looking(&self) -> bool {
        matches!(self.election_state, ElectionState::Looking { .. })
    }

    pub(crate) fn votes_for(&self, candidate: MemberId) -> bool {
        matches!(self.election_state, ElectionState::Looking { vote, .. } if vote == Some(candidate))
    }

    pub(crate) fn asks_for_vote_of(&self, voter: MemberId) -> bool {
        match &self.election_state {
            ElectionState::Looking { asked_voters, .. } => asked_voters.contains(&voter),
            _ => false,
        }
    }
}

/// A member's part in the protocol, as its peers see it. Unlike
/// [`ServerState`](crate::ServerState), it changes as soon as an election ends, before any catching
/// up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ElectionState {
    /// It has no leader.
    Looking {
        /// The voters whose votes it asks for. Empty unless it is a candidate.
        asked_voters: Vec<MemberId>,
        /// The candidate that it votes for, which may be itself.
        vote: Option<MemberId>,
    },
    /// It follows a leader, with or without a vote, or is catching up with one.
    Following {
        /// Whom it follows.
        leader: MemberId,
        /// The epoch that it has accepted from that leader.
        epoch: u32,
    },
    /// It has won an election.
    Leading {
        /// The epoch that it leads, or asks a quorum to promise.
        epoch: u32,
        /// A quorum has promised this epoch.
        agreed: bool,
    },
}

/// How much a member wants to lead. It breaks ties between equal histories, ahead of the id.
/// The two lowest priorities keep a member from being a candidate at all.
///
/// The numbers give the order. The encoding goes by position, so later variants come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Priority {
    /// It can neither lead nor follow: its disk has stalled or is installing a snapshot, or it has
    /// been fenced.
    Ineligible = 0,
    /// It has just failed to lead, and gives the others a turn.
    BackingOff = 1,
    /// It is on its way out, so it loses to a healthy voter with as long a log.
    Leaving = 3,
    /// Nothing speaks for or against it.
    Normal = 4,
    /// The last leader picked it.
    Successor = 5,
    /// Since version 2. Its flushes take seconds, so it is no replacement for a slow peer.
    SlowDisk = 2,
}

/// What a leader sends to a follower or observer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LeaderMessage {
    /// Drop whatever follows this zxid; proposals continue from it. ZooKeeper's DIFF and TRUNC.
    Resume(Zxid),
    /// Part of a snapshot that replaces the follower's state. ZooKeeper's SNAP.
    Snapshot(SnapshotChunk),
    /// Append this entry, and acknowledge it once it is on disk.
    Propose {
        /// The zxid before the entry, at which the follower's log must end.
        previous: Zxid,
        /// The entry to append.
        entry: Arc<Entry>,
    },
    /// Everything up to this zxid is committed.
    Commit(Zxid),
    /// The follower is up to date once it has delivered this zxid. Whatever it has submitted and
    /// not seen by then is lost for certain, so that sending it again is safe.
    CatchUpTo(Zxid),
    /// Asks whether the follower still follows. The number is that of the round of probes.
    Probe(u64),
    /// Answers [`FollowerMessage::Confirm`]: a quorum has followed this leader since it came.
    Confirmed {
        /// The id of the request.
        id: u64,
        /// The leader's latest checkpoint, for the follower to compare with its own.
        checkpoint: Checkpoint,
    },
    /// Answers [`FollowerMessage::Reconfigure`].
    ReconfigureOutcome {
        /// The id of the request.
        id: u64,
        /// The version that the change will have if it commits, or why it was refused.
        outcome: Result<Zxid, Refusal>,
    },
    /// The leader is about to step down in this follower's favour.
    TakeOver,
}

/// What a follower or observer sends to its leader.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FollowerMessage {
    /// Accepts the leader's epoch, as ZooKeeper's ACKEPOCH does. It is sent once the epoch, and
    /// everything logged before it, is on disk.
    Follow {
        /// Numbers this attempt to follow. The leader repeats it in every message.
        attempt: u64,
        /// The epoch that is accepted.
        epoch: u32,
        /// The follower had not accepted this epoch before, so no rival can count it.
        is_first_promise: bool,
        /// The last zxid of each epoch in its log.
        epoch_ends: Vec<Zxid>,
    },
    /// Everything up to this zxid matches the leader's log and is on disk.
    Ack(Zxid),
    /// A snapshot chunk has been written.
    ChunkStored,
    /// Answers the [`LeaderMessage::Probe`] of this round.
    Probed(u64),
    /// Transactions for the leader to propose. ZooKeeper's REQUEST.
    Forward(Submission),
    /// Passes on an [`Input::Confirm`](crate::Input::Confirm).
    Confirm {
        /// Repeated in the answer.
        id: u64,
        /// For the leader's state machine.
        note: Bytes,
    },
    /// Passes on an [`Input::Reconfigure`](crate::Input::Reconfigure).
    Reconfigure {
        /// Repeated in the answer.
        id: u64,
        /// The change that is asked for.
        change: Change,
    },
}
