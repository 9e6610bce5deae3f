//! ZAB: election, catch-up, broadcast and membership, over opaque payloads.
//!
//! The crate has no I/O, clock or randomness. Its driver feeds [`Zab::handle`] any number of
//! [`Input`]s, then calls [`Zab::poll`] and carries out the [`Effect`]s in order. It also polls at
//! least every [`Settings::tick`].
//!
//! # How a leader comes to lead
//!
//! 1. **Election** (`election.rs`). Members tell each other their state in a [`Notification`]. Each
//!    LOOKING voter votes for the best candidate that it can reach. This only picks a likely
//!    winner; safety rests on the next two steps.
//! 2. **Agreement**, which is ZAB's discovery (`leader/mod.rs`). The winner names a new epoch. A
//!    voter saves it before answering and promises each epoch once, and a voter that is ahead of
//!    the winner does not answer. A quorum of promises therefore shows that the winner is alone in
//!    its epoch and holds every commit.
//! 3. **Establishment**, which is ZAB's synchronization (`leader/progress.rs`). The leader logs a
//!    marker, the entry with counter 0, and brings followers up to it. Nothing commits until a
//!    quorum has the marker on disk. As the marker lies in the log, behind the history that it
//!    vouches for, a member's current epoch is simply that of its last zxid, and can never reach
//!    the disk ahead of that history.
//!
//! # How a write is committed
//!
//! 1. [`Input::Submit`] puts it in the member's outbox (`outbox.rs`), and a follower forwards it.
//! 2. The leader batches it into an [`Entry`], appends that to its log (`Leader::propose_queued`),
//!    and sends it to each voter (`Progress::poll_log`).
//! 3. Each voter appends it, and acknowledges it once it is on disk (`Follower::acknowledge`).
//! 4. The leader commits what a quorum has acknowledged (`Leader::advance_commit`). The member that
//!    submitted it may get there first, by counting flushes itself (`flush_reports.rs`).
//! 5. Every member hands it to its state machine as an [`Event::Deliver`].
//!
//! # Terms that ZooKeeper does not have
//!
//! - An [`Incarnation`] identifies a data directory, and a *seat* is a voter's place in the quorum,
//!   which one incarnation holds.
//! - A *blank* member holds no history. Blank members *found* an ensemble by logging its first
//!   [`Membership`]. A member whose log holds more than that entry is *bound* to the ensemble.
//! - A *foreign* peer is bound to another ensemble. A *fenced* member's ensemble has been replaced
//!   by a forced recovery.
//! - A *stream* is the numbered [`Submission`]s of one process.
//!
//! # What the layer above can rely on
//!
//! Every member delivers the same entries in the same order, and only once they are committed,
//! which may be before its own disk has them. What a member submits is delivered exactly once and
//! in order, through any change of leader or link, until an [`Event::Reset`] says otherwise.

#![warn(missing_docs)]

mod apply_queue;
mod disk_queue;
mod election;
mod entry;
mod flush_reports;
mod follower;
mod founding;
mod io;
mod leader;
mod leader_preference;
mod loaded_snapshot;
mod local_member;
mod log;
mod machine;
mod membership;
mod membership_format;
mod message;
mod outbox;
mod peers;
mod pending_changes;
mod settings;
mod version;
mod vote_order;
mod window;
mod zxid;

pub use entry::{Body, Entry, Submission};
pub use founding::{FoundingQuorum, Waiting};
pub use io::{
    Checkpoint, DiskOp, DiskReply, Effect, Event, FollowerStatus, Input, MemberStatus, Now,
    Problem, Promise, Recovered, ServerState, SnapshotChunk,
};
pub use loaded_snapshot::LoadedSnapshot;
pub use machine::Zab;
pub use membership::{
    Change, Identity, Incarnation, Member, MemberId, Membership, Phase, Refusal, Role, Seats,
};
pub use message::{ElectionState, FollowerMessage, LeaderMessage, Message, Notification, Priority};
pub use settings::Settings;
pub use version::{HeldBackBy, Version};
pub use zxid::Zxid;
