//! ZAB: election, catch-up, broadcast and membership, over opaque payloads.
//!
//! The crate has no I/O, clock or randomness. Its driver feeds [`Zab::handle`] any number of
//! [`Input`]s, then calls [`Zab::poll`] and carries out the [`Effect`]s in order. It also polls at
//! least every [`Settings::tick`].
//!
//! # How a leader comes to lead
//!
//! 1. **Election.** Members tell each other where they stand in a [`Notification`]. Each LOOKING voter
//!    backs the best candidate that it can reach. This only picks a likely winner; safety rests on
//!    the next two steps.
//! 2. **Agreement.** The winner names a new epoch. A voter saves it before answering and promises
//!    each epoch once, and a voter that is ahead of the winner does not answer. A quorum of
//!    promises therefore shows that the winner is alone in its epoch and holds every commit.
//! 3. **Establishment.** The leader logs a marker, the entry with counter 0, and brings followers
//!    up to it. Nothing commits until a quorum has the marker on disk. As the marker lies in the
//!    log, behind the history that it vouches for, a member's current epoch is simply that of its
//!    last zxid, and can never reach the disk ahead of that history.
//!
//! # What the layer above can rely on
//!
//! Every member delivers the same entries in the same order, and only once they are committed,
//! which may be before its own disk has them. What a member submits is delivered exactly once and in order, through any
//! change of leader or link, until an [`Event::Reset`] says otherwise.

mod disk_queue;
mod election;
mod entry;
mod flush_reports;
mod follower;
mod founding;
mod io;
mod leader;
mod local;
mod log;
mod machine;
mod membership;
mod membership_format;
mod message;
mod outbox;
mod peers;
mod settings;
mod version;
mod zxid;

pub use entry::{Body, Entry, Submission};
pub use founding::{FoundingQuorum, Waiting};
pub use io::{
    Checkpoint, DiskOp, DiskReply, Effect, Event, FollowerStatus, Input, MemberStatus, Now,
    Problem, Promise, Recovered, ServerState, SnapshotChunk,
};
pub use machine::Zab;
pub use membership::{
    Change, Identity, Incarnation, Member, MemberId, Membership, Phase, Refusal, Role, Seats,
};
pub use message::{ElectionState, FollowerMessage, LeaderMessage, Message, Notification, Priority};
pub use settings::Settings;
pub use version::{HeldBackBy, Version};
pub use zxid::Zxid;
