//! Ports, Services and NetworkPolicies.

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPeer,
    NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{APP_NAME_LABEL, Blueprint, StringMap, selector, string_map};
use crate::api::names::{part, port};
use crate::api::{OPERATOR, ServiceType, label};

const DNS_PORT: u16 = 53;

/// A port of a member's container, with the name by which Services and probes refer to it.
#[derive(Clone, Copy)]
pub(super) struct NamedPort {
    pub name: &'static str,
    pub number: u16,
}

impl NamedPort {
    const CLIENT: Self = Self { name: "client", number: port::CLIENT };
    const SECURE_CLIENT: Self = Self { name: "tls-client", number: port::SECURE_CLIENT };
    pub const PEER: Self = Self { name: "peer", number: port::PEER };
    pub const ADMIN: Self = Self { name: "admin", number: port::ADMIN };
    pub const METRICS: Self = Self { name: "metrics", number: port::METRICS };

    fn service_port(&self) -> ServicePort {
        ServicePort {
            name: Some(self.name.into()),
            port: self.number.into(),
            // A named target leaves out the members that a roll has yet to give that port.
            target_port: Some(IntOrString::String(self.name.into())),
            app_protocol: Some("tcp".into()),
            ..ServicePort::default()
        }
    }
}

impl Blueprint<'_> {
    /// The ports that applications may connect to.
    pub(super) fn client_ports(&self) -> Vec<NamedPort> {
        match &self.spec.tls {
            None => vec![NamedPort::CLIENT],
            Some(tls) if tls.is_required() => vec![NamedPort::SECURE_CLIENT],
            Some(_) => vec![NamedPort::CLIENT, NamedPort::SECURE_CLIENT],
        }
    }

    /// Every Service that the Ensemble should have.
    pub fn services(&self) -> Vec<Service> {
        let mut services = vec![self.client_service(), self.headless_service()];
        if self.spec.backup.is_some() {
            services.push(self.admin_service());
        }
        services
    }

    fn client_service(&self) -> Service {
        let options = &self.spec.service;
        let type_ = match options.r#type {
            ServiceType::ClusterIP => "ClusterIP",
            ServiceType::NodePort => "NodePort",
            ServiceType::LoadBalancer => "LoadBalancer",
        };
        Service {
            metadata: ObjectMeta {
                annotations: Some(options.annotations.clone()),
                ..self.metadata_with_labels(self.names.of(part::CLIENT), options.labels.clone())
            },
            spec: Some(ServiceSpec {
                type_: Some(type_.into()),
                ..self.service_spec(&self.client_ports())
            }),
            status: None,
        }
    }

    /// Gives each member a DNS name.
    fn headless_service(&self) -> Service {
        let mut ports = self.client_ports();
        ports.push(NamedPort::PEER);
        Service {
            metadata: self.metadata(self.names.of(part::PEERS)),
            spec: Some(ServiceSpec {
                cluster_ip: Some("None".into()),
                // Members are ready only once they have a quorum, for which they need these names.
                publish_not_ready_addresses: Some(true),
                ..self.service_spec(&ports)
            }),
            status: None,
        }
    }

    /// Leads a backup to any member that is ready.
    fn admin_service(&self) -> Service {
        Service {
            metadata: self.metadata(self.names.of(part::ADMIN)),
            spec: Some(self.service_spec(&[NamedPort::ADMIN])),
            status: None,
        }
    }

    fn service_spec(&self, ports: &[NamedPort]) -> ServiceSpec {
        ServiceSpec {
            ports: Some(ports.iter().map(NamedPort::service_port).collect()),
            selector: Some(self.member_labels()),
            ip_family_policy: Some("PreferDualStack".into()),
            ..ServiceSpec::default()
        }
    }

    /// Every NetworkPolicy that the Ensemble should have.
    pub fn network_policies(&self) -> Vec<NetworkPolicy> {
        if !self.spec.network_policy.enabled {
            return Vec::new();
        }
        let mut policies = vec![self.policy_for_members()];
        if self.spec.backup.is_some() || self.spec.restore.is_some() {
            policies.push(self.policy_for_jobs());
        }
        policies
    }

    fn policy_for_members(&self) -> NetworkPolicy {
        let allowed = &self.spec.network_policy;
        let members = pods(self.member_labels());
        let operator_namespace =
            string_map([("kubernetes.io/metadata.name", &self.installation.namespace)]);
        let operator = NetworkPolicyPeer {
            namespace_selector: Some(selector(operator_namespace)),
            ..pods(string_map([(APP_NAME_LABEL, OPERATOR)]))
        };
        // `consort status` in one member's pod asks the others on their client or metrics ports.
        let between_members = [port::PEER, port::CLIENT, port::SECURE_CLIENT, port::METRICS];

        let ingress = vec![
            allow_from(vec![members.clone()], &between_members),
            allow_from(vec![operator], &[port::ADMIN, port::METRICS]),
            allow_from(vec![pods(self.job_pod_labels())], &[port::ADMIN]),
            allow_from(allowed.clients.clone(), &[port::CLIENT, port::SECURE_CLIENT]),
            allow_from(allowed.metrics.clone(), &[port::METRICS]),
        ];
        let egress = vec![
            NetworkPolicyEgressRule {
                to: Some(vec![members]),
                ports: Some(between_members.map(tcp).into()),
            },
            NetworkPolicyEgressRule { to: None, ports: Some(vec![udp(DNS_PORT), tcp(DNS_PORT)]) },
        ];
        NetworkPolicy {
            metadata: self.metadata(self.names.of(part::MEMBERS)),
            spec: Some(NetworkPolicySpec {
                pod_selector: Some(selector(self.member_labels())),
                policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
                ingress: Some(ingress),
                egress: Some(egress),
            }),
        }
    }

    /// Lets Jobs reach any address, as an S3 service may be anywhere.
    fn policy_for_jobs(&self) -> NetworkPolicy {
        let to_anywhere = NetworkPolicyEgressRule::default();
        NetworkPolicy {
            metadata: self.metadata(self.names.of(part::TASKS)),
            spec: Some(NetworkPolicySpec {
                pod_selector: Some(selector(self.job_pod_labels())),
                policy_types: Some(vec!["Egress".into()]),
                ingress: None,
                egress: Some(vec![to_anywhere]),
            }),
        }
    }

    fn job_pod_labels(&self) -> StringMap {
        string_map([(label::TASK_OF, &self.names.ensemble)])
    }
}

/// The pods with these labels in the Ensemble's own namespace.
fn pods(labels: StringMap) -> NetworkPolicyPeer {
    NetworkPolicyPeer { pod_selector: Some(selector(labels)), ..NetworkPolicyPeer::default() }
}

/// An empty list of `peers` allows anyone.
fn allow_from(peers: Vec<NetworkPolicyPeer>, ports: &[u16]) -> NetworkPolicyIngressRule {
    NetworkPolicyIngressRule {
        from: Some(peers),
        ports: Some(ports.iter().copied().map(tcp).collect()),
    }
}

/// TCP is the protocol of a port that names none.
fn tcp(port: u16) -> NetworkPolicyPort {
    NetworkPolicyPort { port: Some(IntOrString::Int(port.into())), ..NetworkPolicyPort::default() }
}

fn udp(port: u16) -> NetworkPolicyPort {
    NetworkPolicyPort { protocol: Some("UDP".into()), ..tcp(port) }
}
