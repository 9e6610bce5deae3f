//! What planning is given: what is wanted, and what exists now.

use std::collections::{BTreeMap, BTreeSet};

use consort_admin::Status;
use serde::{Deserialize, Serialize};

use crate::api::names::{FIRST_OBSERVER, Names, Set, part};

/// The spec, as far as it concerns members.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub names: Names,
    pub home: Home,
    pub voters: u8,
    pub observers: u8,
    pub voter_revision: String,
    pub observer_revision: String,
    /// The operator's image to hold on to, while the spec names none.
    pub default_image: Option<String>,
    pub stopped: bool,
    /// `storage.reclaim` is `Delete`. Otherwise a claim goes only on request.
    pub may_delete_claims: bool,
    /// The spec says where backups go.
    pub can_back_up: bool,
    /// A digest of `spec.restore`.
    pub restore: Option<String>,
    pub requests: Requests,
}

impl Wanted {
    pub fn revision(&self, set: Set) -> &str {
        match set {
            Set::Voter(_) => &self.voter_revision,
            Set::Observers => &self.observer_revision,
        }
    }

    pub fn voter_ids(&self) -> impl Iterator<Item = u8> + use<> {
        1..=self.voters
    }

    pub fn ids(&self) -> impl Iterator<Item = u8> + use<> {
        self.voter_ids().chain(FIRST_OBSERVER..FIRST_OBSERVER + self.observers)
    }

    pub fn includes(&self, id: u8) -> bool {
        self.ids().any(|wanted| wanted == id)
    }
}

/// Where an Ensemble is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Home {
    /// The fingerprints of the API server's roots. Empty if they could not be read.
    pub cluster: BTreeSet<String>,
    pub namespace: String,
    pub name: String,
    /// The Ensemble's UID, which a restore in place changes.
    pub uid: String,
}

impl Home {
    /// The same object is in the same place, even after its cluster's CA was replaced. A cluster
    /// that has gained or lost some of its roots is still the same.
    pub fn is_same_place(&self, other: &Self) -> bool {
        let is_cluster_unknown = self.cluster.is_empty() || other.cluster.is_empty();
        let is_same_cluster = is_cluster_unknown || !self.cluster.is_disjoint(&other.cluster);
        let has_same_names = (&self.namespace, &self.name) == (&other.namespace, &other.name);
        self.uid == other.uid || (is_same_cluster && has_same_names)
    }
}

/// The values of the annotations that make requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pub restart: Option<String>,
    pub replace: Option<String>,
    pub recover: Option<String>,
    pub backup: Option<String>,
}

/// What neither Kubernetes nor the members can tell. It is kept in a ConfigMap, and each write
/// names the version that it replaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub origin: Origin,
    pub default_image: Option<String>,
    /// The last request of each kind that was taken up or refused.
    pub handled: Requests,
    pub replacing: Option<Replacement>,
    /// `None` in a record that is older than homes.
    pub home: Option<Home>,
    /// The fingerprints of peer roots that came with a copy, until they have been replaced.
    pub foreign_roots: BTreeSet<String>,
    /// The members' certificate lacks the name that lets them link with one another.
    pub isolated: bool,
    pub setting_aside: BTreeMap<u8, SetAside>,
    /// When a voter was last found damaged, in seconds since 1970.
    pub last_damage: Option<i64>,
    /// The damaged voters that only a person may have rebuilt, with the UIDs of their claims.
    pub held: BTreeMap<u8, String>,
}

/// How far the ensemble has come towards having a history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// Kept claims may or may not hold an earlier life.
    #[default]
    Unknown,
    /// The volumes are copies, and the ensemble on them is yet to get an identity of its own.
    Copied {
        /// The original, if a record came along that names it.
        ensemble: Option<String>,
    },
    /// Every member is stopped while a Job works on one voter's volume.
    Seeding(Seeding),
    /// That voter holds a history that is yet to be founded.
    Seeded {
        id: u8,
    },
    /// These data directories, and no others, may start the ensemble.
    Founding {
        ensemble: String,
        seats: BTreeMap<u8, String>,
    },
    Founded {
        ensemble: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seeding {
    pub id: u8,
    /// Tells this request's Job from any other's.
    pub request: String,
    /// The ensemble to recover from; `None` to restore a backup.
    pub recovering: Option<String>,
    /// The UID of the claim to recover from, as an empty successor would have the same name.
    pub claim: Option<String>,
}

impl Seeding {
    pub fn job(&self, names: &Names) -> String {
        names.job(
            part::SEED,
            &format!("{}/{}", self.recovering.as_deref().unwrap_or(""), self.request),
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub id: u8,
    /// The UID of the claim to discard, as its successor has the same name.
    pub claim: String,
}

/// The setting aside of one member's data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetAside {
    /// The UID of the claim that holds the data.
    pub claim: String,
    /// When it was decided, in seconds since 1970. That names the directory that the data goes to.
    pub since: i64,
    /// The UID of the member's pod when the Job was seen to have succeeded. That pod may still
    /// show the exit that the old data caused; damage in any later one is new.
    pub last_pod: Option<String>,
}

impl SetAside {
    /// The name of the Job that does it for member `id`.
    pub fn job(&self, names: &Names, id: u8) -> String {
        names.job(part::SET_ASIDE, &format!("{id}/{}/{}", self.claim, self.since))
    }
}

/// What the stored Secrets and ConfigMap would have members trust one another by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PeerTrust {
    /// The fingerprint of every root in them.
    pub roots: BTreeSet<String>,
    /// The members' certificate was issued for another namespace or Ensemble.
    pub is_foreign: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// In seconds since 1970.
    pub now: i64,
    pub record: Option<Record>,
    /// The `minAvailable` of the voters' disruption budget.
    pub budget: Option<u8>,
    pub sets: BTreeMap<Set, SetState>,
    pub pods: BTreeMap<u8, Pod>,
    pub claims: BTreeMap<u8, Claim>,
    /// What each member that answered says of itself.
    pub answers: BTreeMap<u8, Status>,
    /// The Job of the [`Seeding`] in the record.
    pub seed_job: Option<JobState>,
    /// The Job of each [`SetAside`] in the record.
    pub set_aside_jobs: BTreeMap<u8, JobState>,
    pub peer_trust: PeerTrust,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SetState {
    pub replicas: u8,
    pub revision: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub revision: String,
    pub scheduled: bool,
    pub ready: bool,
    /// It was made so recently that it may still be starting.
    pub young: bool,
    /// It has been unready for longer than any restart or election takes.
    pub long_unready: bool,
    pub uptime: Uptime,
    /// It has been deleted, or its StatefulSet is about to delete it.
    pub terminating: bool,
    /// It should have stopped by now, so its node is probably gone.
    pub overdue: bool,
    pub fault: Option<Fault>,
}

/// How long a pod's server has been running, by its kubelet's account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uptime {
    #[default]
    None,
    Short,
    /// Longer than any election takes.
    Long,
}

/// Why a pod's server does not run.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// It may yet start as it is.
    Waiting,
    /// It cannot start, or keeps exiting.
    Failing,
    /// It exited on finding its data damaged.
    DamagedData,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub uid: String,
    pub terminating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It has no pod at work, and may never have one.
    Pending,
    Running,
    Succeeded,
    /// Its command ran, and said that trying again would not help.
    Refused,
    /// It failed in any other way, perhaps without ever running.
    Failed,
}
