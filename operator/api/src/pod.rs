use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, LocalObjectReference, PodSecurityContext, ResourceRequirements, Toleration,
    TopologySpreadConstraint,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The parts of a member's pod that a user may set. A change rolls the members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodOptions {
    /// Extra labels. The operator's own take precedence.
    pub labels: BTreeMap<String, String>,
    /// Extra annotations. The operator's own take precedence.
    pub annotations: BTreeMap<String, String>,
    /// The server's resources. By default it requests 100m of CPU and 256Mi, with no limit.
    pub resources: Option<ResourceRequirements>,
    /// As in a Pod.
    pub node_selector: BTreeMap<String, String>,
    /// As in a Pod.
    pub tolerations: Vec<Toleration>,
    /// As in a Pod. By default members of one role prefer separate nodes.
    pub affinity: Option<Affinity>,
    /// As in a Pod. By default members of one role spread over zones and nodes where they can.
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    /// As in a Pod.
    pub priority_class_name: Option<String>,
    /// As in a Pod.
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// As in a container.
    #[schemars(regex(pattern = "^(Always|IfNotPresent|Never)$"))]
    pub image_pull_policy: Option<String>,
    /// As in a Pod. Its token is not mounted.
    pub service_account_name: Option<String>,
    /// As in a Pod. It replaces the default, which sets only `fsGroup` and its change policy.
    pub security_context: Option<PodSecurityContext>,
}
