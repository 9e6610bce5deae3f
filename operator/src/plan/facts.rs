//! What planning is given: what is wanted, and what exists now. Members are keyed by their myid.

use std::collections::{BTreeMap, BTreeSet};

use consort_admin::Status;
use serde::{Deserialize, Serialize};

use super::{Home, Record};
use crate::api::names::{FIRST_OBSERVER, Names, Set};

/// The spec, as far as it concerns members.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// What the Ensemble's objects are called.
    pub names: Names,
    /// Where the Ensemble is now, to compare with the home in its record.
    pub home: Home,
    /// How many voters there should be.
    pub voters: u8,
    /// How many observers there should be.
    pub observers: u8,
    /// Identifies the pod template that voters should run.
    pub voter_revision: String,
    /// Identifies the pod template that observers should run.
    pub observer_revision: String,
    /// The image that members are pinned to while the spec names none, so that upgrading the
    /// operator restarts nothing.
    pub default_image: Option<String>,
    /// `spec.stopped` asks for no member to run.
    pub stopped: bool,
    /// `storage.reclaim` is `Delete`. Otherwise a claim goes only on request.
    pub may_delete_claims: bool,
    /// The spec says where backups go.
    pub can_back_up: bool,
    /// A digest of `spec.restore`.
    pub restore: Option<String>,
    /// What the Ensemble's annotations ask for, whether or not it has been handled.
    pub requests: Requests,
}

impl Wanted {
    /// The revision that this StatefulSet's pods should run.
    pub fn revision(&self, set: Set) -> &str {
        match set {
            Set::Voter(_) => &self.voter_revision,
            Set::Observers => &self.observer_revision,
        }
    }

    /// The members that should have a vote.
    pub fn voter_ids(&self) -> impl Iterator<Item = u8> + use<> {
        1..=self.voters
    }

    /// Every member that there should be, voters first.
    pub fn ids(&self) -> impl Iterator<Item = u8> + use<> {
        self.voter_ids().chain(FIRST_OBSERVER..FIRST_OBSERVER + self.observers)
    }

    /// Whether the spec has room for this member. One that it has no room for is *surplus*.
    pub fn includes(&self, id: u8) -> bool {
        self.ids().any(|wanted| wanted == id)
    }
}

/// The values of the annotations that make requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// Any new value asks for a rolling restart.
    pub restart: Option<String>,
    /// Names the pod of a member to rebuild on a new volume.
    pub replace: Option<String>,
    /// Names the pod of the voter to recover from by force.
    pub recover: Option<String>,
    /// Any new value asks for a backup.
    pub backup: Option<String>,
}

/// What the stored Secrets and ConfigMap would have members trust one another by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeerTrust {
    /// The fingerprint of every root in them.
    pub roots: BTreeSet<String>,
    /// The members' certificate was issued for another namespace or Ensemble.
    pub is_foreign: bool,
}

/// What Kubernetes and the members say. The parts are read at different moments, and may disagree.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// In seconds since 1970.
    pub now: i64,
    /// `None` for a new Ensemble, or if its ConfigMap was deleted.
    pub record: Option<Record>,
    /// The `minAvailable` of the voters' disruption budget.
    pub budget: Option<u8>,
    /// The StatefulSets that exist: one for each voter, and one for all observers.
    pub sets: BTreeMap<Set, SetState>,
    /// The pods that exist, terminating ones included.
    pub pods: BTreeMap<u8, Pod>,
    /// The claims that exist, including those kept from members that were scaled away.
    pub claims: BTreeMap<u8, Claim>,
    /// What each member that answered says of itself.
    pub answers: BTreeMap<u8, Status>,
    /// The Job of the [`Seeding`](super::Seeding) in the record.
    pub seed_job: Option<JobState>,
    /// The Job of each [`SetAside`](super::SetAside) in the record.
    pub set_aside_jobs: BTreeMap<u8, JobState>,
    /// What a member that started now would trust.
    pub peer_trust: PeerTrust,
}

/// What planning needs to know of a StatefulSet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SetState {
    /// How many pods its spec asks for.
    pub replicas: u8,
    /// The revision of its template, which a pod gets only when it is next created.
    pub revision: String,
}

/// What planning needs to know of a member's pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Tells it from a successor of the same name.
    pub uid: String,
    /// The revision of the template that it was made from.
    pub revision: String,
    /// It has a node. Only such a pod keeps a terminating claim from going.
    pub scheduled: bool,
    /// Its `Ready` condition is true, which can lag behind the server by seconds.
    pub ready: bool,
    /// It was made so recently that it may still be starting.
    pub young: bool,
    /// It has been unready for longer than any restart or election takes.
    pub long_unready: bool,
    /// How long its server has been running.
    pub uptime: Uptime,
    /// It has been deleted, or its StatefulSet is about to delete it.
    pub terminating: bool,
    /// It should have stopped by now, so its node is probably gone.
    pub overdue: bool,
    /// Why its server does not run, if Kubernetes knows.
    pub fault: Option<Fault>,
}

/// How long a pod's server has been running, by its kubelet's account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uptime {
    /// It is not running.
    #[default]
    None,
    /// It may still be in its first election.
    Short,
    /// Longer than any election takes.
    Long,
}

/// Why a pod's server does not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// What planning goes by.
    pub kind: FaultKind,
    /// What people are told. It follows the pod's name, as in "cannot pull IMAGE".
    pub message: String,
}

/// What it would take for a server to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// It may yet start as it is.
    Waiting,
    /// It cannot start, or keeps exiting.
    Failing,
    /// It exited on finding its data damaged.
    DamagedData,
}

/// What planning needs to know of a member's PersistentVolumeClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// Tells it from an empty successor of the same name.
    pub uid: String,
    /// It has been deleted, and lasts only as long as the pod that uses it.
    pub terminating: bool,
}

/// How far a Job has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It has no pod at work, and may never have one.
    Pending,
    /// Its command has started, and the Job has no outcome yet.
    Running,
    /// Its command did all that it was asked to.
    Succeeded,
    /// Its command ran, and said that trying again would not help.
    Refused,
    /// It failed in any other way, perhaps without ever running.
    Failed,
}
