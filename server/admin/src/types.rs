//! The JSON bodies of the admin API. Identities are 16 hexadecimal digits.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// What one member says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Its `myid`, from 1 to 255.
    pub id: u8,
    /// The Consort release that it runs.
    pub version: String,
    /// Its part in the ensemble at this moment.
    pub state: ServerState,
    /// It is caught up, within a quorum, and takes new clients.
    pub serving: bool,
    /// The id of the leader that it knows of, which may be its own.
    pub leader: Option<u8>,
    /// Its ZAB epoch, which rises with each new leader.
    pub epoch: u32,
    /// The last zxid that it has applied.
    pub zxid: u64,
    /// The last zxid in its log, committed or not. `None` from release 0.1.0.
    pub logged_zxid: Option<u64>,
    /// The identity of its data directory. A wiped directory gets a new one.
    pub incarnation: String,
    /// The ensemble whose history it holds; `None` while it is blank.
    pub ensemble: Option<String>,
    /// The latest membership that it knows to be committed; `None` while it is blank, or holds a
    /// restored or recovered history that is yet to be founded.
    pub membership: Option<Membership>,
    /// The members that follow it. Empty unless it leads.
    pub followers: Vec<Follower>,
    /// The members that it has a live link to.
    pub peers: Vec<u8>,
    /// How many clients are connected to this member.
    pub connections: u64,
    /// How many sessions are open in the whole ensemble.
    pub sessions: u64,
    /// How many znodes its tree holds, system nodes included.
    pub znodes: u64,
    /// When the certificate that it presents to peers expires, in seconds since 1970.
    pub certificate_expiry: Option<i64>,
    /// The SHA-256, in hexadecimal, of the DER of each root that it trusts for peers.
    pub trusted_roots: Vec<String>,
    /// Why it cannot take part, when the cause needs a person or the operator to act.
    pub problem: Option<Problem>,
    /// Why it has no leader and how to go on, when no election can give it one.
    pub waiting: Option<String>,
    /// How near its tree is to the memory limit. `None` from a release that does not limit its
    /// tree.
    pub tree_memory: Option<TreeMemory>,
    /// How far an upgrade has got. `None` from release 0.1.0, which knows version 1 alone.
    pub ensemble_version: Option<EnsembleVersion>,
}

/// Which protocol, rules and formats the ensemble uses, as one member sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnsembleVersion {
    /// The latest version that the member knows to be committed; 1 while it is blank.
    pub in_force: u32,
    /// The latest version that the member would agree to.
    pub supported: u32,
    /// The members that keep the version from rising. Empty unless this member leads.
    pub held_back_by: Vec<HoldsBack>,
}

/// A member that keeps the ensemble version from rising.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HoldsBack {
    /// That member's `myid`.
    pub id: u8,
    /// What would have to change on it.
    pub reason: HoldReason,
}

/// Why a member keeps the ensemble version from rising.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldReason {
    /// It runs an older release, or holds to the version in force because of
    /// `consort.maxEnsembleVersion` or of a tree that is too large for the next.
    OlderRelease,
    /// It is down or still catching up.
    NotCaughtUp,
}

/// A member's part in the ensemble: ZooKeeper's `ServerState`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum ServerState {
    /// It has no leader, and is looking for one.
    #[default]
    Looking,
    /// It is a voter that follows a leader.
    Following,
    /// It is the leader.
    Leading,
    /// It follows a leader, and has no vote.
    Observing,
}

/// Something that keeps a member out of its ensemble, and will not pass by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    /// The cause, for programs to act on.
    pub kind: ProblemKind,
    /// The cause and the way out, for a person.
    pub message: String,
}

/// The causes of a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ProblemKind {
    /// Its peers belong to another ensemble than its data does.
    ForeignData,
    /// A forced recovery replaced the ensemble that its data belongs to.
    Fenced,
}

/// The memory that a member's tree takes, and how far the tree may grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TreeMemory {
    /// What the znodes and their ACLs take.
    pub bytes: u64,
    /// The largest tree that this member has memory for.
    pub capacity_bytes: u64,
    /// The smallest voter's capacity; `None` before ensemble version 2, which does not enforce it.
    pub limit_bytes: Option<u64>,
}

impl TreeMemory {
    /// Writes that would grow the tree are refused.
    pub fn is_full(&self) -> bool {
        self.limit_bytes.is_some_and(|limit| self.bytes >= limit)
    }

    /// The tree takes over four fifths of what this member has memory for.
    pub fn is_nearly_full(&self) -> bool {
        self.bytes > self.capacity_bytes / 5 * 4
    }
}

/// The exit code of a member whose data is damaged, and that can be rebuilt from a quorum.
pub const EXIT_DAMAGED_DATA: i32 = 65;
/// The exit code of a member whose disk is full or failing.
pub const EXIT_DISK_FAILURE: i32 = 74;
/// The exit code of a member with a bad configuration, or with another member's data.
pub const EXIT_BAD_CONFIGURATION: i32 = 78;

/// Who belongs to the ensemble: ZooKeeper's dynamic configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    /// The zxid of the change that made it. It also rises when the leader seats a rebuilt voter
    /// or raises the ensemble version.
    pub version: u64,
    /// False while a change still needs the previous voters too: keep those running. A change
    /// shows here only once its first step has committed.
    pub settled: bool,
    /// The voters and the observers.
    pub members: Vec<Member>,
}

/// One member of an ensemble, as a `server.N` line describes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// Its `myid`, from 1 to 255.
    pub id: u8,
    /// Whether it votes.
    pub role: Role,
    /// `host:port` of its peer port.
    pub address: String,
    /// The data directory that holds a voter's seat. A voter on any other counts for nothing until
    /// it has caught up and the leader has seated it, which the leader does unasked.
    pub incarnation: Option<String>,
}

/// Whether a member counts towards a quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It votes, and may lead: ZooKeeper's `participant`.
    Voter,
    /// It holds the data and serves clients, but has no vote.
    Observer,
}

/// How far along one member is, as its leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Follower {
    /// That member's `myid`.
    pub id: u8,
    /// It has been brought up to date, and now gets new writes as they come.
    pub synced: bool,
    /// How many committed transactions it has yet to acknowledge.
    pub lag: u64,
}

/// Starts an ensemble from blank members, or from one restored or recovered member and blank ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Founding {
    /// A new random identity, or the one that the restored member reports.
    pub ensemble: String,
    /// Every voter must have an incarnation; a member refuses a founding that lacks its own.
    pub members: Vec<Member>,
}

/// Adds, removes, promotes or demotes members. A new voter must be connected and caught up.
///
/// An empty change only raises the version, which shuts out changes planned on the old one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MembershipChange {
    /// The [`Membership::version`] that the change was planned against. Any other gets
    /// [`Reason::StaleVersion`], so that a change made meanwhile is not undone.
    pub expected_version: u64,
    /// Members to add or to change. The leader fills in incarnations.
    pub set: Vec<Member>,
    /// The ids of the members to remove.
    pub remove: Vec<u8>,
}

/// Asks the leader to pass leadership to another voter, as before it is restarted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandOver {
    /// The voter to favour; by default, the one furthest along.
    pub to: Option<u8>,
}

/// Where members' peer ports are now.
pub type Addresses = BTreeMap<u8, SocketAddr>;

/// The body of an answer with a 4xx or 5xx status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{message}")]
pub struct Refusal {
    /// The cause, for programs to act on.
    pub reason: Reason,
    /// The cause, for a person.
    pub message: String,
}

/// Why a member refused a request, which tells whether to try it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The request can never succeed as it is.
    Invalid,
    /// The member has no leader, or is not the leader and must be.
    NotLeader,
    /// The membership is no longer at the expected version.
    StaleVersion,
    /// Another change is under way.
    InProgress,
    /// The voters that would result lack a caught-up majority.
    NoQuorum,
    /// The leader changed meanwhile: the request may or may not have taken effect.
    Interrupted,
}
