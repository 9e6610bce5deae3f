//! The StatefulSets, and the voters' disruption budget.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{
    Affinity, PersistentVolumeClaim, PersistentVolumeClaimSpec, PodAffinityTerm, PodAntiAffinity,
    PodSpec, PodTemplateSpec, TopologySpreadConstraint, VolumeResourceRequirements,
    WeightedPodAffinityTerm,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::pod::{CONTAINER, pod_spec};
use super::{APP_NAME_LABEL, Blueprint, HOSTNAME_LABEL, StringMap, selector, string_map};
use crate::api::names::{Set, part};
use crate::api::{PodOptions, annotation, label};
use crate::json::digest;

impl Blueprint<'_> {
    /// The StatefulSet of one voter, or of all observers.
    pub fn stateful_set(&self, set: Set, replicas: u8) -> Value {
        let template = self.template(set);
        let labels =
            string_map([(label::ROLE, set.role()), (label::REVISION, &self.revision(set))]);
        let metadata = ObjectMeta {
            annotations: Some(string_map([(annotation::DIGEST, &digest(&template))])),
            ..self.metadata_with_labels(self.names.set(set), labels)
        };
        let spec = StatefulSetSpec {
            replicas: Some(replicas.into()),
            selector: selector(self.set_labels(set)),
            service_name: Some(self.names.of(part::PEERS)),
            // One observer that is not ready must not keep the others from starting.
            pod_management_policy: Some("Parallel".into()),
            // Only the operator knows which member the quorum can spare, so it does the restarting.
            update_strategy: Some(StatefulSetUpdateStrategy {
                type_: Some("OnDelete".into()),
                rolling_update: None,
            }),
            revision_history_limit: Some(2),
            template,
            volume_claim_templates: Some(vec![self.claim_template()]),
            ..StatefulSetSpec::default()
        };
        let mut object = json!(StatefulSet { metadata, spec: Some(spec), status: None });
        // k8s-openapi writes a claim template as if it were an object of its own.
        if let Some(Value::Object(claim)) = object.pointer_mut("/spec/volumeClaimTemplates/0") {
            claim.remove("apiVersion");
            claim.remove("kind");
        }
        object
    }

    fn claim_template(&self) -> PersistentVolumeClaim {
        let storage = &self.spec.storage;
        PersistentVolumeClaim {
            metadata: ObjectMeta { name: Some("data".into()), ..ObjectMeta::default() },
            spec: Some(PersistentVolumeClaimSpec {
                access_modes: Some(vec!["ReadWriteOnce".into()]),
                storage_class_name: storage.storage_class_name.clone(),
                resources: Some(self.claim_resources()),
                ..PersistentVolumeClaimSpec::default()
            }),
            status: None,
        }
    }

    /// The size that each member's claim should ask for.
    pub fn claim_resources(&self) -> VolumeResourceRequirements {
        let size = Quantity(self.spec.storage.size.clone());
        VolumeResourceRequirements {
            requests: Some([("storage".into(), size)].into()),
            limits: None,
        }
    }

    /// The PodDisruptionBudget that keeps evictions from leaving fewer voters than this.
    pub fn budget(&self, min_available: u8) -> PodDisruptionBudget {
        PodDisruptionBudget {
            metadata: self.metadata(self.names.of(part::VOTERS)),
            spec: Some(PodDisruptionBudgetSpec {
                min_available: Some(IntOrString::Int(min_available.into())),
                selector: Some(selector(self.role_labels(Set::Voter(1)))),
                ..PodDisruptionBudgetSpec::default()
            }),
            status: None,
        }
    }

    /// A digest of what the user asked of a set's pods. A pod with another revision is restarted.
    ///
    /// It leaves out how this release renders the pods, so that upgrading the operator restarts
    /// nothing. For the same reason, the keys and the shape of what is digested must never change.
    pub fn revision(&self, set: Set) -> String {
        let pod = self.pod_options(set);
        let tls = self.spec.tls.as_ref();
        digest(json!({
            "image": self.image,
            "restart": self.requests.restart,
            "config": self.spec.config,
            "tls": tls.map(|tls| json!([tls.secret_name, tls.client_auth, tls.is_required()])),
            "auth": self.spec.auth,
            "pod": pod,
            // A digest ignores empty values, but an empty value of these replaces a default.
            "replaced": [
                pod.affinity.is_some(),
                pod.resources.is_some(),
                pod.security_context.is_some(),
                pod.topology_spread_constraints.is_some(),
            ],
        }))
    }

    /// Observers share `spec.pod` unless they have options of their own.
    pub(super) fn pod_options(&self, set: Set) -> &PodOptions {
        match set {
            Set::Voter(_) => &self.spec.pod,
            Set::Observers => self.spec.observers.pod.as_ref().unwrap_or(&self.spec.pod),
        }
    }

    /// The template of a set's pods.
    pub fn template(&self, set: Set) -> PodTemplateSpec {
        let options = self.pod_options(set);
        // The user's labels and annotations come first, so that the operator's replace them.
        let mut labels = options.labels.clone();
        labels.extend(self.set_labels(set));
        labels.insert(APP_NAME_LABEL.into(), "consort".into());
        labels.insert(label::REVISION.into(), self.revision(set));
        let mut annotations = options.annotations.clone();
        annotations.insert("kubectl.kubernetes.io/default-container".into(), CONTAINER.into());
        annotations.insert(annotation::ZOO_CFG.into(), self.zoo_cfg());

        let affinity = options.affinity.clone().unwrap_or_else(|| self.prefer_separate_nodes(set));
        let spread = options.topology_spread_constraints.clone().unwrap_or_else(|| {
            vec![self.prefer_spread(set, label::ZONE), self.prefer_spread(set, HOSTNAME_LABEL)]
        });
        let mounts = self.server_mounts();
        PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(labels),
                annotations: Some(annotations),
                ..ObjectMeta::default()
            }),
            spec: Some(PodSpec {
                affinity: Some(affinity),
                topology_spread_constraints: Some(spread),
                ..pod_spec(options, self.server_container(set, &mounts), &mounts)
            }),
        }
    }

    /// The labels that select the pods of this set and of no other.
    fn set_labels(&self, set: Set) -> StringMap {
        let mut labels = self.role_labels(set);
        if let Set::Voter(id) = set {
            labels.insert(label::ID.into(), id.to_string());
        }
        labels
    }

    /// It is only a preference, so that an Ensemble also starts on a cluster with few nodes.
    fn prefer_separate_nodes(&self, set: Set) -> Affinity {
        let term = WeightedPodAffinityTerm {
            weight: 100,
            pod_affinity_term: PodAffinityTerm {
                label_selector: Some(selector(self.role_labels(set))),
                topology_key: HOSTNAME_LABEL.into(),
                ..PodAffinityTerm::default()
            },
        };
        Affinity {
            pod_anti_affinity: Some(PodAntiAffinity {
                preferred_during_scheduling_ignored_during_execution: Some(vec![term]),
                required_during_scheduling_ignored_during_execution: None,
            }),
            ..Affinity::default()
        }
    }

    fn prefer_spread(&self, set: Set, topology_key: &str) -> TopologySpreadConstraint {
        TopologySpreadConstraint {
            max_skew: 1,
            topology_key: topology_key.into(),
            when_unsatisfiable: "ScheduleAnyway".into(),
            label_selector: Some(selector(self.role_labels(set))),
            ..TopologySpreadConstraint::default()
        }
    }
}
