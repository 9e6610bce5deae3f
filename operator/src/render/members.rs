//! The StatefulSets, and the voters' disruption budget.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde_json::{Value, json};

use super::Blueprint;
use super::pod::{Mount, path, secret};
use crate::api::names::{FIRST_OBSERVER, Set, part, port};
use crate::api::{PodOptions, annotation, label};
use crate::json::{digest, without_nulls};

pub(super) const HOST: &str = "kubernetes.io/hostname";

impl Blueprint<'_> {
    pub fn stateful_set(&self, set: Set, replicas: u8) -> Value {
        let template = self.template(set);
        let mut selector = self.role_selector(set);
        if let Set::Voter(id) = set {
            selector[label::ID] = id.to_string().into();
        }
        let storage = &self.spec.storage;
        let body = json!({
            "metadata": {
                "labels": {label::ROLE: set.role(), label::REVISION: self.revision(set)},
                "annotations": {annotation::DIGEST: digest(template.clone())},
            },
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": selector},
                "serviceName": self.names.of(part::PEERS),
                "podManagementPolicy": "Parallel",
                "updateStrategy": {"type": "OnDelete"},
                "revisionHistoryLimit": 2,
                "template": template,
                "volumeClaimTemplates": [{
                    "metadata": {"name": "data"},
                    "spec": {
                        "accessModes": ["ReadWriteOnce"],
                        "storageClassName": storage.storage_class_name,
                        "resources": {"requests": {"storage": storage.size}},
                    },
                }],
            },
        });
        self.object::<StatefulSet>(&self.names.set(set), body)
    }

    pub fn budget(&self, min_available: u8) -> Value {
        let selector = json!({"matchLabels": self.role_selector(Set::Voter(1))});
        let spec = json!({"spec": {"minAvailable": min_available, "selector": selector}});
        self.object::<PodDisruptionBudget>(&self.names.of(part::VOTERS), spec)
    }

    /// A digest of what the user asked of a set's pods. It leaves out how this release renders
    /// that, so that upgrading the operator restarts nothing.
    pub fn revision(&self, set: Set) -> String {
        let pod = self.options(set);
        let tls = self.spec.tls.as_ref();
        digest(json!({
            "image": self.image,
            "restart": self.requests.restart,
            "config": self.spec.config,
            "tls": tls.map(|tls| json!([tls.secret_name, tls.client_auth, tls.is_required()])),
            "auth": self.spec.auth,
            "pod": pod,
            // An empty value of these differs from none, as it replaces a default.
            "replaced": [
                pod.affinity.is_some(),
                pod.resources.is_some(),
                pod.security_context.is_some(),
                pod.topology_spread_constraints.is_some(),
            ],
        }))
    }

    pub(super) fn options(&self, set: Set) -> &PodOptions {
        let own = self.spec.observers.pod.as_ref().filter(|_| set == Set::Observers);
        own.unwrap_or(&self.spec.pod)
    }

    pub fn template(&self, set: Set) -> Value {
        let options = self.options(set);
        let mut labels = json!(options.labels);
        labels["app.kubernetes.io/name"] = "consort".into();
        labels[label::ENSEMBLE] = json!(self.names.ensemble);
        labels[label::ROLE] = set.role().into();
        labels[label::REVISION] = self.revision(set).into();
        if let Set::Voter(id) = set {
            labels[label::ID] = id.to_string().into();
        }
        let mut annotations = json!(options.annotations);
        annotations["kubectl.kubernetes.io/default-container"] = "consort".into();
        annotations[annotation::ZOO_CFG] = self.zoo_cfg().into();

        let mut spec = self.pod_spec(options, self.server(set), self.mounts());
        let peers = json!({"matchLabels": self.role_selector(set)});
        let apart = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 100, "podAffinityTerm": {"labelSelector": peers, "topologyKey": HOST}},
        ]}});
        let spread = [label::ZONE, HOST].map(|key| {
            json!({
                "maxSkew": 1,
                "topologyKey": key,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": peers,
            })
        });
        spec["affinity"] = options.affinity.as_ref().map_or(apart, |own| json!(own));
        spec["topologySpreadConstraints"] =
            options.topology_spread_constraints.as_ref().map_or(json!(spread), |own| json!(own));
        let metadata = json!({"labels": labels, "annotations": annotations});
        without_nulls(json!({"metadata": metadata, "spec": spec}))
    }

    fn server(&self, set: Set) -> Value {
        let (id, offset) = match set {
            Set::Voter(id) => (id.to_string(), 0),
            Set::Observers => ("$(POD_INDEX)".to_owned(), FIRST_OBSERVER),
        };
        let zoo_cfg = format!("{}/zoo.cfg", path::CONFIG);
        let index = "metadata.labels['apps.kubernetes.io/pod-index']";
        let from_pod = |name: &str, field: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}});
        // The home follows the pod, so that it is right in a copy of this template too. It is no
        // key of zoo.cfg because the released image would refuse one.
        let home = format!("{}.$(POD_NAMESPACE).svc", self.names.of(part::PEERS));
        let mut env = vec![
            from_pod("POD_INDEX", index),
            from_pod("POD_NAMESPACE", "metadata.namespace"),
            json!({"name": "CONSORT_HOME", "value": home}),
        ];
        env.extend(self.command_line_defaults());
        let internal = [("peer", port::PEER), ("admin", port::ADMIN), ("metrics", port::METRICS)];
        let ports = self.client_ports().into_iter().chain(internal);
        let ports = ports.map(|(name, number)| json!({"name": name, "containerPort": number}));
        let probe = |path: &str, period: u32, failures: u32| {
            json!({
                "httpGet": {"path": path, "port": "metrics"},
                "periodSeconds": period,
                "timeoutSeconds": 3,
                "failureThreshold": failures,
            })
        };
        json!({
            "command": ["consort", "serve", zoo_cfg, "--id", id, "--id-offset", offset.to_string()],
            "env": env,
            "ports": Value::from_iter(ports),
            // An hour to load a snapshot. An election is over before it makes anyone unready.
            "startupProbe": probe("/healthz", 1, 3600),
            "readinessProbe": probe("/readyz", 1, 3),
            "livenessProbe": probe("/healthz", 10, 6),
        })
    }

    /// Lets `kubectl exec POD -- consort ...` work with no flags.
    fn command_line_defaults(&self) -> impl Iterator<Item = Value> {
        let tls = self.spec.tls.as_ref().filter(|tls| tls.is_required());
        let auth = self
            .spec
            .auth
            .as_ref()
            .filter(|auth| auth.required && auth.super_user_secret.is_some());
        let status = tls.map(|_| ("CONSORT_STATUS_PORT", port::METRICS.to_string()));
        let login = auth.map(|_| ("CONSORT_SUPER_PASSWORD_FILE", path::SUPER_PASSWORD.to_owned()));
        status.into_iter().chain(login).map(|(name, value)| json!({"name": name, "value": value}))
    }

    /// Separate volumes, so that a missing Secret does not keep new roots from arriving.
    fn mounts(&self) -> Vec<Mount> {
        let field = format!("metadata.annotations['{}']", annotation::ZOO_CFG);
        let zoo_cfg = json!({"path": "zoo.cfg", "fieldRef": {"fieldPath": field}});
        let mut mounts = vec![
            (path::DATA, Value::Null),
            (path::CONFIG, json!({"downwardAPI": {"items": [zoo_cfg]}})),
            (path::SHARED, json!({"configMap": {"name": self.names.of(part::CONFIG)}})),
            secret(path::MEMBER_TLS, &self.names.of(part::MEMBER_TLS)),
        ];
        if let Some(tls) = &self.spec.tls {
            let issued = self.names.of(part::SERVER_TLS);
            mounts.push(secret(path::SERVER_TLS, tls.secret_name.as_ref().unwrap_or(&issued)));
        }
        if let Some(auth) = &self.spec.auth {
            mounts.extend(auth.users_secret.iter().map(|name| secret(path::USERS, name)));
            mounts.extend(auth.super_user_secret.iter().map(|name| secret(path::SUPER_USER, name)));
        }
        mounts
    }
}
