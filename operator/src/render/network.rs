//! Services and NetworkPolicies.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};

use super::Blueprint;
use crate::api::names::{part, port};
use crate::api::{OPERATOR, label};

type Port = (&'static str, u16);

const PLAIN: Port = ("client", port::CLIENT);
const SECURE: Port = ("tls-client", port::SECURE_CLIENT);

impl Blueprint<'_> {
    pub(super) fn client_ports(&self) -> Vec<Port> {
        match &self.spec.tls {
            None => vec![PLAIN],
            Some(tls) if tls.is_required() => vec![SECURE],
            Some(_) => vec![PLAIN, SECURE],
        }
    }

    pub fn services(&self) -> Vec<Value> {
        let service = |part, ports: &[Port], metadata: Value, mut spec: Value| {
            // A named target leaves out the members that a roll has yet to give that port.
            let port = |&(name, port): &Port| json!({"name": name, "port": port, "targetPort": name, "appProtocol": "tcp"});
            spec["ports"] = ports.iter().map(port).collect();
            spec["selector"] = self.members_selector();
            spec["ipFamilyPolicy"] = "PreferDualStack".into();
            self.object::<Service>(
                &self.names.of(part),
                json!({"metadata": metadata, "spec": spec}),
            )
        };
        let own = &self.spec.service;
        let metadata = json!({"labels": own.labels, "annotations": own.annotations});
        let headless = json!({"clusterIP": "None", "publishNotReadyAddresses": true});
        let peer_ports = [self.client_ports(), vec![("peer", port::PEER)]].concat();
        let mut services = vec![
            service(part::CLIENT, &self.client_ports(), metadata, json!({"type": own.r#type})),
            service(part::PEERS, &peer_ports, json!({}), headless),
        ];
        if self.spec.backup.is_some() {
            services.push(service(part::ADMIN, &[("admin", port::ADMIN)], json!({}), json!({})));
        }
        services
    }

    pub fn network_policies(&self) -> Vec<Value> {
        let policy = &self.spec.network_policy;
        if !policy.enabled {
            return Vec::new();
        }
        let members = json!({"matchLabels": self.members_selector()});
        let tasks = json!({"matchLabels": {label::TASK_OF: self.names.ensemble}});
        let operator = json!({
            "namespaceSelector": {
                "matchLabels": {"kubernetes.io/metadata.name": self.installation.namespace},
            },
            "podSelector": {"matchLabels": {"app.kubernetes.io/name": OPERATOR}},
        });
        let tcp = |ports: &[u16]| Value::from_iter(ports.iter().map(|port| json!({"port": port})));
        // `consort status` in one member's pod asks the others on their client or metrics ports.
        let mutual = tcp(&[port::PEER, port::CLIENT, port::SECURE_CLIENT, port::METRICS]);
        let for_members = json!({
            "podSelector": members,
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [
                {"from": [{"podSelector": members}], "ports": mutual},
                {"from": [operator], "ports": tcp(&[port::ADMIN, port::METRICS])},
                {"from": [{"podSelector": tasks}], "ports": tcp(&[port::ADMIN])},
                {"from": policy.clients, "ports": tcp(&[port::CLIENT, port::SECURE_CLIENT])},
                {"from": policy.metrics, "ports": tcp(&[port::METRICS])},
            ],
            "egress": [
                {"to": [{"podSelector": members}], "ports": mutual},
                {"ports": [{"port": 53, "protocol": "UDP"}, {"port": 53}]},
            ],
        });
        // An S3 service may be anywhere.
        let for_tasks = json!({"podSelector": tasks, "policyTypes": ["Egress"], "egress": [{}]});
        let has_tasks = self.spec.backup.is_some() || self.spec.restore.is_some();
        let all = [(part::MEMBERS, for_members)].into_iter();
        all.chain(has_tasks.then_some((part::TASKS, for_tasks)))
            .map(|(part, spec)| {
                self.object::<NetworkPolicy>(&self.names.of(part), json!({"spec": spec}))
            })
            .collect()
    }
}
