use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The types of an Ensemble's conditions.
pub mod condition {
    /// A quorum serves, and members and revisions match the spec.
    pub const READY: &str = "Ready";
    /// A quorum serves.
    pub const AVAILABLE: &str = "Available";
    /// A change is unfinished.
    pub const PROGRESSING: &str = "Progressing";
    /// Something is down, stalled or refused.
    pub const DEGRADED: &str = "Degraded";
    /// The quorum would outlast the loss of any one voter, node or zone.
    pub const RESILIENT: &str = "Resilient";
    /// The tree is close to what some member has memory for, or has reached it.
    pub const MEMORY_PRESSURE: &str = "MemoryPressure";
}

/// What the members last said of themselves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct EnsembleStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: Option<i64>,
    /// Ready, Available, Progressing, Degraded, Resilient and MemoryPressure.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What to give applications: every voter, on the TLS port if `tls.required` is set. The
    /// ConfigMap `NAME-connect` holds it too.
    pub connect_string: Option<String>,
    /// Every voter's TLS port, if TLS is on. The ConfigMap `NAME-connect` holds it too.
    pub secure_connect_string: Option<String>,
    /// The leader's pod.
    pub leader: Option<String>,
    /// Every member, voters first.
    pub members: Vec<MemberStatus>,
    /// The number of voters in the committed membership.
    pub voters: u8,
    /// How many of the voters are caught up and serving.
    pub live_voters: u8,
    /// Live and wanted voters, as in `2/3`.
    pub ready_voters: String,
    /// Live and wanted observers, as in `2/2`.
    pub ready_observers: String,
    /// Selects the voters' pods.
    pub selector: String,
    /// The image that members run, or are being moved to.
    pub image: Option<String>,
    /// The value of `consort.dev/restart` that this status describes.
    pub restart: Option<String>,
    /// This operator would give members a newer image or pod template. Request a restart to take it.
    pub update_waiting: bool,
    /// The version of the protocol, rules and formats that is in force. It rises once every member
    /// supports the next. Absent while no member leads.
    pub ensemble_version: Option<i64>,
    /// The pods that keep the ensemble version from rising, each with the reason: `OlderRelease` if
    /// its image, its memory or `consort.maxEnsembleVersion` allows no later version, or `NotCaughtUp`.
    pub version_held_back_by: BTreeMap<String, String>,
    /// Keys of `spec.config` that have no effect, each with the reason.
    pub ignored_config: Vec<String>,
    /// The size of the largest claim.
    #[schemars(length(max = 32))]
    pub storage_size: Option<String>,
    /// When the first of the certificates that the operator issued expires.
    pub certificate_expiry: Option<Time>,
    /// When a backup last succeeded.
    pub last_backup_time: Option<Time>,
}

impl EnsembleStatus {
    /// Finds a condition by its type, which is one of those in [`condition`].
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition of this type is `True`. One that is missing is not.
    pub fn is(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }
}

/// What one member last said of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
// In the definition, the description of `status.members` says enough.
#[schemars(description = "")]
pub struct MemberStatus {
    /// Its myid.
    pub id: u8,
    /// Its pod's name.
    pub pod: String,
    /// `Voter` or `Observer`. A new voter is an observer until it has caught up.
    pub role: String,
    /// `LOOKING`, `FOLLOWING`, `LEADING` or `OBSERVING`; `UNKNOWN` if it does not answer.
    pub state: String,
    /// The epoch that it is in.
    pub epoch: Option<i64>,
    /// It is caught up and serving.
    pub ready: bool,
    /// Why it is not ready.
    pub message: Option<String>,
}
