//! The record: the few facts that the operator has to store, as nothing else can tell them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Requests;
use crate::api::names::{Names, part};

/// What neither Kubernetes nor the members can tell. It is kept in a ConfigMap, and each write
/// names the version that it replaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// Which history counts, or how far the operator has got in making one.
    pub origin: Origin,
    /// The image that members are pinned to while the spec names none.
    pub default_image: Option<String>,
    /// The last request of each kind that was accepted or refused.
    pub handled: Requests,
    /// The accepted request to replace a member, until its old claim has gone.
    pub replacing: Option<Replacement>,
    /// Where the Ensemble was last seen. `None` in a record that release 0.1.0 wrote.
    pub home: Option<Home>,
    /// The fingerprints of peer roots that came with a copy, until they have been replaced.
    pub foreign_roots: BTreeSet<String>,
    /// The members' certificate lacks the name that lets them link with one another.
    pub isolated: bool,
    /// The members whose data is being set aside.
    pub setting_aside: BTreeMap<u8, SetAside>,
    /// When a voter was last found damaged, in seconds since 1970.
    pub last_damage: Option<i64>,
    /// The damaged voters that are rebuilt only on request, with the UIDs of their claims.
    pub held: BTreeMap<u8, String>,
}

/// Where an Ensemble is. Data that turns up in another home is a copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Home {
    /// The fingerprints of the API server's roots. Empty if they could not be read.
    pub cluster: BTreeSet<String>,
    /// The Ensemble's namespace.
    pub namespace: String,
    /// The Ensemble's name.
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
        let has_same_names = self.namespace == other.namespace && self.name == other.name;
        self.uid == other.uid || (is_same_cluster && has_same_names)
    }
}

/// How far the ensemble has come towards having a history.
///
/// A new ensemble goes from `Unknown` through `Founding` to `Founded`. One that starts from existing
/// data (a backup, a survivor or a copy) goes through `Seeding` and `Seeded` before `Founding`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// Kept claims may or may not hold the data of an earlier Ensemble of this name.
    #[default]
    Unknown,
    /// The volumes are copies, and the ensemble on them is yet to get an identity of its own.
    Copied {
        /// The original, if a record came along that names it.
        ensemble: Option<String>,
    },
    /// Every member is stopped while a Job works on one voter's volume.
    Seeding(Seeding),
    /// One voter holds a history that is yet to be founded.
    Seeded {
        /// That voter's myid.
        id: u8,
    },
    /// The first voters are chosen, and are yet to elect a leader.
    Founding {
        /// The identity that the ensemble is to have.
        ensemble: String,
        /// The incarnation of each first voter. No other data directory may start the ensemble.
        #[serde(rename = "seats")]
        founders: BTreeMap<u8, String>,
    },
    /// The ensemble has had a leader, so it may hold acknowledged writes.
    Founded {
        /// Its identity. Data with any other is not this ensemble's.
        ensemble: String,
    },
}

/// The preparing of one voter's volume as the start of a history, from a backup or its own data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seeding {
    /// That voter's myid.
    pub id: u8,
    /// Tells this request's Job from any other's.
    pub request: String,
    /// The ensemble to recover from; `None` to restore a backup.
    pub recovering: Option<String>,
    /// The UID of the claim to recover from, as an empty successor would have the same name.
    pub claim: Option<String>,
}

impl Seeding {
    /// The name of the Job that does it.
    pub fn job(&self, names: &Names) -> String {
        let source = self.recovering.as_deref().unwrap_or("");
        names.job(part::SEED, &format!("{source}/{}", self.request))
    }
}

/// An accepted request to rebuild a member on a new volume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    /// The member's myid.
    pub id: u8,
    /// The UID of the claim to delete, as its successor has the same name.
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
