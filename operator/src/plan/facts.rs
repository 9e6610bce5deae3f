//! What planning is given: what is wanted, and what exists now.

use std::collections::BTreeMap;

use consort_admin::Status;
use serde::{Deserialize, Serialize};

use crate::api::names::{FIRST_OBSERVER, Names, Set, part};

/// The spec, as far as it concerns members.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    pub names: Names,
    pub voters: u8,
    pub observers: u8,
    pub voter_revision: String,
    pub observer_revision: String,
    /// The operator's image to hold on to, while the spec names none.
    pub default_image: Option<String>,
    pub stopped: bool,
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
}

/// How far the ensemble has come towards having a history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// Kept claims may or may not hold an earlier life.
    #[default]
    Unknown,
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

#[derive(Clone, Debug, Default)]
pub struct Observed {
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
    Failed,
}
