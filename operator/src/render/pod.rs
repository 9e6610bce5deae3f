//! What the pods of members and of Jobs have in common.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Capabilities, ConfigMapVolumeSource, Container, DownwardAPIVolumeFile, DownwardAPIVolumeSource,
    EnvVar, ObjectFieldSelector, PersistentVolumeClaimVolumeSource, PodSecurityContext, PodSpec,
    ResourceRequirements, SeccompProfile, SecretVolumeSource, SecurityContext, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::Blueprint;
use crate::api::PodOptions;

/// The name of the only container in each pod.
pub const CONTAINER: &str = "consort";

/// The group of the user that the image runs as.
const IMAGE_GROUP: i64 = 65532;

/// Where volumes are mounted. The last part of each path is also the name of its volume.
pub mod path {
    /// A member's claim.
    pub const DATA: &str = "/data";
    /// `zoo.cfg`, from the pod's own annotation.
    pub const CONFIG: &str = "/etc/consort/config";
    /// The ConfigMap that all members share.
    pub const SHARED: &str = "/etc/consort/shared";
    /// The certificate for the peer and admin ports.
    pub const MEMBER_TLS: &str = "/etc/consort/member-tls";
    /// The certificate for the secure client port.
    pub const SERVER_TLS: &str = "/etc/consort/server-tls";
    /// The certificate with which a backup calls the admin API.
    pub const ADMIN_TLS: &str = "/etc/consort/admin-tls";
    /// The Secret that `auth.usersSecret` names.
    pub const USERS: &str = "/etc/consort/users";
    /// The Secret that `auth.superUserSecret` names.
    pub const SUPER_USER: &str = "/etc/consort/super-user";
    /// The file within [`SUPER_USER`].
    pub const SUPER_PASSWORD: &str = "/etc/consort/super-user/password";
    /// The Secret that `s3.caSecret` names.
    pub const S3_CA: &str = "/etc/consort/s3-ca";
    /// The user's claim for backups.
    pub const BACKUPS: &str = "/backups";
}

/// A volume, and where the container sees it.
pub struct Mount {
    path: &'static str,
    source: Source,
}

/// Where the files of a [`Mount`] come from.
pub enum Source {
    /// The StatefulSet's claim template, for which the StatefulSet adds the volume itself.
    ClaimTemplate,
    /// The claim with this name.
    Claim(String),
    /// The ConfigMap with this name.
    ConfigMap(String),
    /// The Secret with this name.
    Secret(String),
    /// One file that holds one of the pod's own annotations.
    Annotation { key: &'static str, file: &'static str },
}

impl Mount {
    /// Mounts `source` at one of the [`path`]s.
    pub fn new(path: &'static str, source: Source) -> Self {
        Self { path, source }
    }

    fn volume_name(&self) -> String {
        self.path.rsplit('/').next().unwrap_or(self.path).to_owned()
    }

    fn volume_mount(&self) -> VolumeMount {
        VolumeMount {
            name: self.volume_name(),
            mount_path: self.path.into(),
            ..VolumeMount::default()
        }
    }

    fn volume(&self) -> Option<Volume> {
        let mut volume = Volume { name: self.volume_name(), ..Volume::default() };
        match &self.source {
            Source::ClaimTemplate => return None,
            Source::Claim(name) => {
                volume.persistent_volume_claim = Some(PersistentVolumeClaimVolumeSource {
                    claim_name: name.clone(),
                    read_only: None,
                });
            }
            Source::ConfigMap(name) => {
                volume.config_map = Some(ConfigMapVolumeSource {
                    name: name.clone(),
                    ..ConfigMapVolumeSource::default()
                });
            }
            Source::Secret(name) => {
                volume.secret = Some(SecretVolumeSource {
                    secret_name: Some(name.clone()),
                    ..SecretVolumeSource::default()
                });
            }
            &Source::Annotation { key, file } => {
                let item = DownwardAPIVolumeFile {
                    path: file.into(),
                    field_ref: Some(pod_field(&format!("metadata.annotations['{key}']"))),
                    ..DownwardAPIVolumeFile::default()
                };
                volume.downward_api =
                    Some(DownwardAPIVolumeSource { items: Some(vec![item]), default_mode: None });
            }
        }
        Some(volume)
    }
}

impl Blueprint<'_> {
    /// A container, without its command, that passes the `restricted` Pod Security Standard.
    pub(super) fn container(&self, options: &PodOptions, mounts: &[Mount]) -> Container {
        let resources = options.resources.clone().unwrap_or_else(|| ResourceRequirements {
            requests: Some(cpu_and_memory("100m", "256Mi")),
            ..ResourceRequirements::default()
        });
        Container {
            name: CONTAINER.into(),
            image: Some(self.image.clone()),
            image_pull_policy: options.image_pull_policy.clone(),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            resources: Some(resources),
            security_context: Some(restricted_security_context()),
            volume_mounts: Some(mounts.iter().map(Mount::volume_mount).collect()),
            ..Container::default()
        }
    }
}

/// A pod that runs `container`, with the volumes of its `mounts`.
pub fn pod_spec(options: &PodOptions, container: Container, mounts: &[Mount]) -> PodSpec {
    PodSpec {
        containers: vec![container],
        volumes: Some(mounts.iter().filter_map(Mount::volume).collect()),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        image_pull_secrets: Some(options.image_pull_secrets.clone()),
        node_selector: Some(options.node_selector.clone()),
        tolerations: Some(options.tolerations.clone()),
        priority_class_name: options.priority_class_name.clone(),
        service_account_name: options.service_account_name.clone(),
        security_context: Some(pod_security_context(options)),
        ..PodSpec::default()
    }
}

/// Says as whom a pod runs, and so whose the files on its volumes are.
pub fn pod_security_context(options: &PodOptions) -> PodSecurityContext {
    options.security_context.clone().unwrap_or_else(|| PodSecurityContext {
        fs_group: Some(IMAGE_GROUP),
        fs_group_change_policy: Some("OnRootMismatch".into()),
        ..PodSecurityContext::default()
    })
}

fn restricted_security_context() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        read_only_root_filesystem: Some(true),
        run_as_non_root: Some(true),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..SecurityContext::default()
    }
}

/// A container's requests, or its limits.
pub fn cpu_and_memory(cpu: &str, memory: &str) -> BTreeMap<String, Quantity> {
    [("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))].into()
}

/// An environment variable. Kubernetes expands `$(NAME)` in its value.
pub fn env_var(name: &str, value: impl Into<String>) -> EnvVar {
    EnvVar { name: name.into(), value: Some(value.into()), value_from: None }
}

/// Refers to a field of the pod itself, through the downward API.
pub fn pod_field(path: &str) -> ObjectFieldSelector {
    ObjectFieldSelector { field_path: path.into(), api_version: None }
}
