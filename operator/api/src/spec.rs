use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Auth, Backup, Certificates, EnsembleStatus, NetworkPolicy, PodOptions, Restore, Tls, config,
};

/// What the ensemble should be. Every field has a default that is safe in production.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "consort.dev",
    version = "v1alpha1",
    kind = "Ensemble",
    namespaced,
    doc = "A group of Consort servers that speaks ZooKeeper's protocol.",
    status = "EnsembleStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.voters",
        label_selector_path = ".status.selector"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].status"#
    ),
    printcolumn(name = "Voters", type_ = "string", json_path = ".status.readyVoters"),
    printcolumn(name = "Observers", type_ = "string", json_path = ".status.readyObservers"),
    printcolumn(name = "Leader", type_ = "string", json_path = ".status.leader"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.auth) || !self.auth.required || has(self.auth.usersSecret) \
             || has(self.auth.superUserSecret)",
    "message": "auth.required needs auth.usersSecret or auth.superUserSecret, or nobody could log in",
}]))]
pub struct EnsembleSpec {
    /// The number of voters: 1, 3, 5, 7 or 9. 2N+1 voters survive the loss of N.
    #[schemars(range(min = 1, max = 9), extend("x-kubernetes-validations" = [{
        "rule": "self % 2 == 1",
        "message": "must be 1, 3, 5, 7 or 9: it takes 2N+1 voters to survive N failures, so an \
                    even number survives no more than the odd number below it",
    }]))]
    pub replicas: u8,
    /// Members that serve clients but do not vote.
    pub observers: Observers,
    /// The members' image. By default the operator's own, as it was when the Ensemble was created
    /// or last restarted on request.
    #[schemars(length(max = 512), regex(pattern = r"^\S+$"))]
    pub image: Option<String>,
    /// Each member's volume.
    pub storage: Storage,
    /// Keys of zoo.cfg. A change rolls the members. Keys that the operator owns are refused.
    #[schemars(schema_with = "config::schema")]
    pub config: BTreeMap<String, String>,
    /// The voters' pods.
    pub pod: PodOptions,
    /// The Service that applications connect to.
    pub service: Service,
    /// Serves clients over TLS on port 2281. `tls: {}` uses a CA that the operator issues.
    pub tls: Option<Tls>,
    /// Who may log in.
    pub auth: Option<Auth>,
    /// The certificates that the operator issues and renews.
    pub certificates: Certificates,
    /// Who may reach the members.
    pub network_policy: NetworkPolicy,
    /// Where backups go, and when.
    pub backup: Option<Backup>,
    /// A backup to start from. It is read only if the ensemble has never held data.
    pub restore: Option<Restore>,
    /// The operator changes nothing, certificates included, but keeps the status current.
    pub paused: bool,
    /// Stops every member. Volumes and membership are kept.
    pub stopped: bool,
}

impl Default for EnsembleSpec {
    fn default() -> Self {
        Self {
            replicas: 3,
            observers: Observers::default(),
            image: None,
            storage: Storage::default(),
            config: BTreeMap::new(),
            pod: PodOptions::default(),
            service: Service::default(),
            tls: None,
            auth: None,
            certificates: Certificates::default(),
            network_policy: NetworkPolicy::default(),
            backup: None,
            restore: None,
            paused: false,
            stopped: false,
        }
    }
}

/// Members that serve clients but do not vote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Observers {
    /// The number of observers, from 0 to 100.
    #[schemars(range(max = 100))]
    pub replicas: u8,
    /// The observers' pods, with the same fields as `spec.pod`. If left out, `spec.pod` applies.
    pub pod: Option<PodOptions>,
}

/// The claim that holds each member's log and snapshots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.storageClassName) == has(oldSelf.storageClassName) \
             && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)",
    "message": "storageClassName cannot change; restore a backup into a new Ensemble instead",
}]))]
pub struct Storage {
    /// The size of each claim. Raising it grows the claims, if their class allows that.
    #[schemars(length(max = 20), regex(pattern = r"^[1-9][0-9]*(\.[0-9]+)?[MGTP]i?$"))]
    pub size: String,
    /// The claims' class; by default the cluster's. It cannot be changed.
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
    /// What becomes of a claim when its member is scaled away, when the Ensemble is deleted, and
    /// when it has no room to set useless data aside. The clients' CA lasts as long as the claims.
    pub reclaim: Reclaim,
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: "10Gi".into(), storage_class_name: None, reclaim: Reclaim::default() }
    }
}

/// Whether the operator may delete claims that are no longer used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Reclaim {
    /// Claims outlive their members and the Ensemble.
    #[default]
    Retain,
    /// Claims are deleted with their members, and with the Ensemble.
    Delete,
}

/// Options for the Service that applications connect to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Service {
    /// The Service's type.
    pub r#type: ServiceType,
    /// Extra labels.
    pub labels: BTreeMap<String, String>,
    /// Extra annotations.
    pub annotations: BTreeMap<String, String>,
}

/// How the client Service is exposed, as in a Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    /// Only within the cluster.
    #[default]
    ClusterIP,
    /// Also on a port of every node.
    NodePort,
    /// Also through the provider's load balancer.
    LoadBalancer,
}
