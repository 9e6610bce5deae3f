//! All that passes between [`Zab`](crate::Zab) and its driver.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Change, Entry, LoadedSnapshot, MemberId, Membership, Message, Refusal, Version, Zxid};

/// The time, which the driver passes in so that this crate needs no clock.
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
    /// What was last saved by [`DiskOp::Save`].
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
    /// The last transaction that the digest covers.
    pub zxid: Zxid,
    /// Equal on all members at equal zxids, unless one has diverged.
    pub digest: u64,
}

/// A piece of a snapshot file, on its way from a leader to a follower.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SnapshotChunk {
    /// The zxid that the snapshot was taken at.
    pub zxid: Zxid,
    /// Where in the file the piece begins.
    pub offset: u64,
    /// The content of the piece. Opaque to this crate.
    pub bytes: Bytes,
    /// It ends the file.
    pub is_last: bool,
}

/// Something that has happened, for [`Zab::handle`](crate::Zab::handle).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A new link to this peer, replacing any other. Nothing from an older link may follow.
    LinkUp {
        /// The member at the other end.
        peer: MemberId,
        /// Tells the peer's process from its others. It is new at every start.
        boot: u64,
        /// The latest version that the peer supports.
        newest_version: Version,
    },
    /// The link to this peer has broken.
    LinkDown(MemberId),
    /// The peer's port takes connections and does not answer them, as it does while the peer loads
    /// its data. Or the peer holds history of a version that this member lacks. Either way it is
    /// there and is not blank. The driver repeats this for as long as it lasts.
    Loading(MemberId),
    /// A message has come from this peer.
    Message(MemberId, Message),
    /// Part of a long message has arrived, so the peer is not silent.
    Heard(MemberId),
    /// The disk has answered.
    Disk(DiskReply),
    /// Transactions to order.
    Submit {
        /// How many [`Event::Reset`]s the sender had seen. If there has been another since, the
        /// submission is dropped, as those before it may have been.
        resets: u64,
        /// How many transactions the payload holds. Each takes a zxid.
        count: u32,
        /// The encoded transactions. Opaque to this crate.
        payload: Bytes,
    },
    /// The state machine has come this far.
    Applied(Checkpoint),
    /// Passes `note` to the leader's [`Event::ConfirmRequested`]. [`Event::Confirmed`] answers once a quorum
    /// has since confirmed that leader. Without a leader there is no answer.
    Confirm {
        /// Repeated in the answer.
        id: u64,
        /// For the leader's state machine. Opaque to this crate.
        note: Bytes,
    },
    /// Asks the leader to change the members. Answered by [`Event::Reconfigured`].
    Reconfigure {
        /// Repeated in the answer.
        id: u64,
        /// The change that is asked for.
        change: Change,
    },
    /// The member is stopping: it hands over if it leads, and avoids being elected.
    Retire,
}

/// Something that the driver must do, from [`Zab::poll`](crate::Zab::poll).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// Send the message to this peer, or drop it if the link is down.
    Send(MemberId, Message),
    /// Close the link. It already counts as down.
    Disconnect(MemberId),
    /// To be done in order with all other disk operations.
    Disk(DiskOp),
    /// For the state machine, in order with all other events.
    Event(Event),
}

/// Work for the disk. Each operation counts as one in [`DiskReply::Done`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiskOp {
    /// Add the entry to the end of the log, and flush it.
    Append(Arc<Entry>),
    /// Drop the entries after this zxid.
    Truncate(Zxid),
    /// Replace the stored promise, and flush it.
    Save(Promise),
    /// Does nothing. Once it is done, so is everything before it.
    AwaitEarlier,
    /// Store part of the leader's snapshot. A chunk at offset 0 starts over. The last one installs
    /// the snapshot, and is answered by [`DiskReply::Installed`] or [`DiskReply::Rejected`].
    Receive(SnapshotChunk),
    /// Read entries for a follower that lags. Answered by [`DiskReply::Entries`].
    ReadLog {
        /// The follower that they are for.
        peer: MemberId,
        /// The zxid before the first entry that is wanted.
        after: Zxid,
        /// About how much to read.
        max_bytes: usize,
        /// The peer has only just joined, so it may be sent a snapshot instead if that is smaller.
        or_snapshot: bool,
    },
    /// Read part of a snapshot for a follower. Answered by [`DiskReply::Chunk`].
    ReadSnapshot {
        /// The follower that it is for.
        peer: MemberId,
        /// A snapshot's zxid and an offset in it; `None` is the start of the newest.
        at: Option<(Zxid, u64)>,
        /// The most to read.
        max_bytes: usize,
    },
}

/// The disk's answer to one or more [`DiskOp`]s.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DiskReply {
    /// This many more operations, of any kind, are done and would outlive a power cut. It follows
    /// any other replies to them.
    Done(usize),
    /// The disk overlaps its flushes, and would begin another now.
    WantsNextFlush,
    /// Answers [`DiskOp::ReadLog`].
    Entries {
        /// As in the request.
        peer: MemberId,
        /// As in the request.
        after: Zxid,
        /// `None` if the log no longer reaches back to `after`, or a snapshot would be smaller.
        entries: Option<Vec<Arc<Entry>>>,
    },
    /// Answers [`DiskOp::ReadSnapshot`].
    Chunk {
        /// As in the request.
        peer: MemberId,
        /// As in the request.
        at: Option<(Zxid, u64)>,
        /// `None` if the snapshot is gone, or is yet to be written.
        chunk: Option<SnapshotChunk>,
    },
    /// The received snapshot has replaced all earlier state on disk.
    Installed {
        /// What the snapshot holds. [`Event::Reset`] passes it on.
        snapshot: LoadedSnapshot,
        /// The membership as of the snapshot.
        membership: Arc<Membership>,
    },
    /// The received snapshot was bad, and nothing has changed.
    Rejected,
}

/// What the state machine is told.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// Apply this committed entry.
    Deliver(Arc<Entry>),
    /// Replace the state with the snapshot just installed. Submissions that were not yet
    /// delivered may or may not be in it, and are not sent again.
    Reset(LoadedSnapshot),
    /// This member's state, leader or readiness to serve has changed.
    StatusChanged(MemberStatus),
    /// On the leader: a member's [`Input::Confirm`].
    ConfirmRequested(Bytes),
    /// Answers [`Input::Confirm`]: a quorum has followed the leader since it was asked.
    Confirmed {
        /// The id of the request.
        id: u64,
        /// The leader's latest checkpoint, for this member to compare with its own.
        checkpoint: Checkpoint,
    },
    /// Answers [`Input::Reconfigure`]. On success, it follows the delivery of the settled
    /// membership.
    Reconfigured {
        /// The id of the request.
        id: u64,
        /// The membership that resulted, or why the change failed.
        outcome: Result<Arc<Membership>, Refusal>,
    },
}

/// A member's state as users see it, with ZooKeeper's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ServerState {
    /// It has no leader, or is still catching up with one.
    #[default]
    Looking,
    /// It is a voter that has caught up with its leader.
    Following,
    /// It leads, and its epoch is established.
    Leading,
    /// It has caught up with its leader, and is no voter.
    Observing,
}

/// A member's place in the ensemble. It is LOOKING until it has caught up with an established
/// leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemberStatus {
    /// Whether it leads, follows or observes.
    pub state: ServerState,
    /// Its leader, which may be itself. `None` while it is LOOKING.
    pub leader: Option<MemberId>,
    /// The epoch of the last delivered entry.
    pub epoch: u32,
    /// It is caught up, and either an observer or a seated voter.
    pub serving: bool,
}

/// The leader's view of one follower or observer, for monitoring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FollowerStatus {
    /// The follower's `myid`.
    pub id: MemberId,
    /// It has caught up since it joined this leader.
    pub synced: bool,
    /// Committed transactions of this epoch that it has not acknowledged.
    pub lag: u64,
}

/// Why a member cannot take part until someone acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    /// It has no leader, and a peer holds another ensemble's history.
    Foreign {
        /// The first such peer.
        peer: MemberId,
        /// The ensemble that the peer belongs to.
        ensemble: u64,
    },
    /// A forced recovery has replaced its ensemble.
    Fenced,
}
