//! The container that runs a member, and its volumes.

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, Probe,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Blueprint;
use super::network::NamedPort;
use super::pod::{Mount, Source, env_var, path, pod_field};
use crate::api::annotation;
use crate::api::names::{FIRST_OBSERVER, Set, part, port};

const ZOO_CFG_FILE: &str = "zoo.cfg";

impl Blueprint<'_> {
    pub(super) fn server_container(&self, set: Set, mounts: &[Mount]) -> Container {
        let mut ports = self.client_ports();
        ports.extend([NamedPort::PEER, NamedPort::ADMIN, NamedPort::METRICS]);
        Container {
            command: Some(serve_command(set)),
            env: Some(self.server_env()),
            ports: Some(ports.into_iter().map(container_port).collect()),
            // A member has an hour to load its snapshot.
            startup_probe: Some(Probe {
                period_seconds: Some(1),
                failure_threshold: Some(3600),
                ..http_probe("/healthz")
            }),
            // An election is over before it makes any member unready.
            readiness_probe: Some(Probe {
                period_seconds: Some(1),
                failure_threshold: Some(3),
                ..http_probe("/readyz")
            }),
            liveness_probe: Some(Probe {
                period_seconds: Some(10),
                failure_threshold: Some(6),
                ..http_probe("/healthz")
            }),
            ..self.container(self.pod_options(set), mounts)
        }
    }

    fn server_env(&self) -> Vec<EnvVar> {
        // The home takes its namespace from the pod, so that it is right in a copy of this template
        // too. It is not a key of zoo.cfg because the released image would refuse that key.
        let home = format!("{}.$(POD_NAMESPACE).svc", self.names.of(part::PEERS));
        let mut env = vec![
            env_from_pod("POD_INDEX", "metadata.labels['apps.kubernetes.io/pod-index']"),
            env_from_pod("POD_NAMESPACE", "metadata.namespace"),
            env_var("CONSORT_HOME", home),
        ];

        // The rest let `kubectl exec POD -- consort ...` work with no flags.
        if self.requires_tls() {
            env.push(env_var("CONSORT_STATUS_PORT", port::METRICS.to_string()));
        }
        if let Some(auth) = &self.spec.auth
            && auth.required
            && auth.super_user_secret.is_some()
        {
            env.push(env_var("CONSORT_SUPER_PASSWORD_FILE", path::SUPER_PASSWORD));
        }
        env
    }

    /// Each source has a volume of its own. In one projected volume, a missing Secret would keep
    /// new roots from arriving.
    pub(super) fn server_mounts(&self) -> Vec<Mount> {
        let zoo_cfg = Source::Annotation { key: annotation::ZOO_CFG, file: ZOO_CFG_FILE };
        let mut mounts = vec![
            Mount::new(path::DATA, Source::ClaimTemplate),
            Mount::new(path::CONFIG, zoo_cfg),
            Mount::new(path::SHARED, Source::ConfigMap(self.names.of(part::CONFIG))),
            Mount::new(path::MEMBER_TLS, Source::Secret(self.names.of(part::MEMBER_TLS))),
        ];
        if let Some(tls) = &self.spec.tls {
            let name = tls.secret_name.clone().unwrap_or_else(|| self.names.of(part::SERVER_TLS));
            mounts.push(Mount::new(path::SERVER_TLS, Source::Secret(name)));
        }
        if let Some(auth) = &self.spec.auth {
            if let Some(name) = &auth.users_secret {
                mounts.push(Mount::new(path::USERS, Source::Secret(name.clone())));
            }
            if let Some(name) = &auth.super_user_secret {
                mounts.push(Mount::new(path::SUPER_USER, Source::Secret(name.clone())));
            }
        }
        mounts
    }
}

/// The server's myid is the sum of `--id` and `--id-offset`. Observers share one template, so
/// theirs comes from the pod's ordinal.
fn serve_command(set: Set) -> Vec<String> {
    let (id, offset) = match set {
        Set::Voter(id) => (id.to_string(), 0),
        Set::Observers => ("$(POD_INDEX)".to_owned(), FIRST_OBSERVER),
    };
    let zoo_cfg = format!("{}/{ZOO_CFG_FILE}", path::CONFIG);
    ["consort", "serve", &zoo_cfg, "--id", &id, "--id-offset", &offset.to_string()]
        .map(String::from)
        .into()
}

fn container_port(port: NamedPort) -> ContainerPort {
    ContainerPort {
        name: Some(port.name.into()),
        container_port: port.number.into(),
        ..ContainerPort::default()
    }
}

fn http_probe(path: &str) -> Probe {
    Probe {
        http_get: Some(HTTPGetAction {
            path: Some(path.into()),
            port: IntOrString::String(NamedPort::METRICS.name.into()),
            ..HTTPGetAction::default()
        }),
        timeout_seconds: Some(3),
        ..Probe::default()
    }
}

fn env_from_pod(name: &str, field: &str) -> EnvVar {
    let source = EnvVarSource { field_ref: Some(pod_field(field)), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}
