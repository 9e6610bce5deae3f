//! What a member's threads share, and what the others may ask of the consensus thread.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use consort_config::{Address, Config};
use consort_security::Security;
use consort_zab::{
    Change, FollowerStatus, HeldBackBy, Incarnation, MemberId, MemberStatus, Membership, Problem,
    Refusal, Version, Zxid,
};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::logic::service::Service;
use crate::logic::statistics::Gauges;

/// What all of a member's threads share.
pub(crate) struct Shared {
    pub config: Config,
    pub security: Security,
    pub incarnation: Incarnation,
    /// The latest ensemble version that this member agrees to.
    pub newest_version: Version,
    pub service: Service,
    /// Only the consensus thread writes this.
    pub view: Mutex<ConsensusView>,
    pub gauges: Mutex<Gauges>,
    pub commands: UnboundedSender<Command>,
}

/// Where the outcome of a [`Command`] goes.
pub(crate) type Answer<T> = oneshot::Sender<Result<T, Refusal>>;

/// A request to the consensus thread.
pub(crate) enum Command {
    /// Start a new ensemble with these members.
    Found(Membership, Answer<()>),
    /// Pass leadership to this voter, or to any that has caught up.
    HandOver(Option<MemberId>, Answer<MemberId>),
    Reconfigure(Change, Answer<Arc<Membership>>),
    /// Have every member link with one that is about to be added, so that it can catch up first.
    Introduce(MemberId, Address),
    /// Dial these addresses too, as DNS may not have them yet.
    Hint(BTreeMap<MemberId, SocketAddr>),
    /// The member is about to stop, so it gives up leadership and does not seek it again.
    Retire,
    /// End the thread.
    Stop,
}

/// What other threads may know of the consensus layer. It is at most a tick old.
#[derive(Clone, Default)]
pub(crate) struct ConsensusView {
    pub member_status: MemberStatus,
    /// The ensemble whose history this member holds for good.
    pub ensemble: Option<u64>,
    /// The latest committed membership.
    pub membership: Option<Arc<Membership>>,
    /// The end of the log, committed or not.
    pub logged: Zxid,
    pub followers: Vec<FollowerStatus>,
    pub version_held_back_by: Vec<HeldBackBy>,
    /// The members that this one has a link to.
    pub peers: Vec<MemberId>,
    pub problem: Option<Problem>,
    /// Why it has no leader, in words for a person.
    pub waiting: Option<String>,
    /// A follower that is catching up still needs the log after this zxid.
    pub log_needed_after: Option<Zxid>,
    /// When this view was taken. An old one shows that the consensus thread is stuck.
    pub refreshed: Option<Instant>,
}
