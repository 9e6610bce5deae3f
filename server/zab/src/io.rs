//! All that passes between [`Zab`](crate::Zab) and its driver.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Change, Entry, MemberId, Membership, Message, Refusal, Version, Zxid};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Now {
    /// A monotonic clock, from any origin. All deadlines use it.
    pub uptime: Duration,
    /// Milliseconds since 1970. Only ever stamped on proposals.
    pub wall_ms: i64,
}

/// What the disk held at start-up. All of it must be durable.
#[derive(Clone, Debug, Default)]
pub struct Recovered {
    pub promise: Promise,
    /// The zxid that the log starts after; zero if it holds all history.
    pub base: Zxid,
    /// The last zxid of each epoch from `base` up to `applied`.
    pub epoch_ends: Vec<Zxid>,
    /// How far the state machine has been brought.
    pub applied: Zxid,
    /// The membership as of `applied`.
    pub membership: Option<Arc<Membership>>,
    /// The entries after `applied`, not known to be committed.
    pub tail: Vec<Arc<Entry>>,
}

/// What a member must remember beside its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Promise {
    /// It follows no leader of a lower epoch.
    pub accepted_epoch: u32,
    /// A forced recovery has replaced its ensemble, so it takes no further part.
    pub fenced: bool,
}

/// A digest of the state machine at a zxid, for members to compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkpoint {
    pub zxid: Zxid,
    pub digest: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SnapshotChunk {
    pub zxid: Zxid,
    pub offset: u64,
    pub bytes: Bytes,
    pub is_last: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A new link to this peer, replacing any other. Nothing from an older link may follow.
    LinkUp {
        peer: MemberId,
        /// Tells the peer's process from its others. It is new at every start.
        boot: u64,
        newest_version: Version,
    },
    LinkDown(MemberId),
    /// The peer's port takes connections and does not answer them, as it does while the peer loads
    /// its data. Or the peer holds history of a version that this member lacks. Either way it is
    /// there and is not blank. The driver repeats this for as long as it lasts.
    Loading(MemberId),
    Message(MemberId, Message),
    /// Part of a long message has arrived, so the peer is not silent.
    Heard(MemberId),
    Disk(DiskReply),
    /// Transactions to order. `resets` is how many [`Event::Reset`]s the sender had seen: anything
    /// older is dropped, as what went before it may have been.
    Submit {
        resets: u64,
        count: u32,
        payload: Bytes,
    },
    /// The state machine has come this far.
    Applied(Checkpoint),
    /// Passes `note` to the leader's [`Event::Noted`]. [`Event::Confirmed`] answers once a quorum
    /// has since confirmed that leader. Without a leader there is no answer.
    Confirm {
        id: u64,
        note: Bytes,
    },
    /// Answered by [`Event::Reconfigured`].
    Reconfigure {
        id: u64,
        change: Change,
    },
    /// The member is stopping: it hands over if it leads, and avoids being elected.
    Retire,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Send(MemberId, Message),
    /// Close the link. It already counts as down.
    Disconnect(MemberId),
    /// To be done in order with all other disk operations.
    Disk(DiskOp),
    /// For the state machine, in order with all other events.
    Event(Event),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiskOp {
    Append(Arc<Entry>),
    /// Drop the entries after this zxid.
    Truncate(Zxid),
    Save(Promise),
    /// Does nothing. Once it is done, so is everything before it.
    Barrier,
    /// A chunk at offset 0 starts over. The last one installs the snapshot, and is answered by
    /// [`DiskReply::Installed`] or [`DiskReply::Rejected`].
    Receive(SnapshotChunk),
    /// Answered by [`DiskReply::Entries`].
    ReadLog {
        peer: MemberId,
        after: Zxid,
        max_bytes: usize,
        /// The peer has only just joined, so it may be sent a snapshot instead if that is smaller.
        or_snapshot: bool,
    },
    /// Answered by [`DiskReply::Chunk`]. `at` is a snapshot and an offset in it; `None` is the
    /// start of the newest.
    ReadSnapshot {
        peer: MemberId,
        at: Option<(Zxid, u64)>,
        max_bytes: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiskReply {
    /// This many more operations, of any kind, are done and would outlive a power cut. It follows
    /// any other replies to them.
    Done(usize),
    /// The disk overlaps its flushes, and would begin another now.
    HasRoom,
    /// `None` if the log no longer reaches back to `after`, or a snapshot would be smaller.
    Entries { peer: MemberId, after: Zxid, entries: Option<Vec<Arc<Entry>>> },
    /// `None` if the snapshot is gone, or is yet to be written.
    Chunk { peer: MemberId, at: Option<(Zxid, u64)>, chunk: Option<SnapshotChunk> },
    /// The received snapshot has replaced all earlier state on disk.
    Installed { zxid: Zxid, membership: Arc<Membership> },
    /// The received snapshot was bad, and nothing has changed.
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Deliver(Arc<Entry>),
    /// Replace the state with the snapshot just installed. Submissions that were not yet
    /// delivered may or may not be in it, and are not sent again.
    Reset,
    StatusChanged(MemberStatus),
    /// On the leader: a member's [`Input::Confirm`].
    Noted(Bytes),
    /// Carries the leader's latest checkpoint.
    Confirmed {
        id: u64,
        checkpoint: Checkpoint,
    },
    /// On success, it follows the delivery of the settled membership.
    Reconfigured {
        id: u64,
        outcome: Result<Arc<Membership>, Refusal>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ServerState {
    #[default]
    Looking,
    Following,
    Leading,
    Observing,
}

/// A member's place in the ensemble. It is LOOKING until it has caught up with an established
/// leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemberStatus {
    pub state: ServerState,
    pub leader: Option<MemberId>,
    /// The epoch of the last delivered entry.
    pub epoch: u32,
    /// It is caught up, and either an observer or a seated voter.
    pub serving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FollowerStatus {
    pub id: MemberId,
    pub synced: bool,
    /// Committed transactions of this epoch that it has not acknowledged.
    pub lag: u64,
}

/// Why a member cannot take part until someone acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    /// It has no leader, and this peer holds another ensemble's history.
    Foreign {
        peer: MemberId,
        ensemble: u64,
    },
    Fenced,
}
