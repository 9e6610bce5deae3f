//! What the pods of members and of Jobs have in common.

use serde_json::{Value, json};

use super::Blueprint;
use crate::api::PodOptions;

/// Where volumes are mounted.
pub mod path {
    pub const DATA: &str = "/data";
    pub const CONFIG: &str = "/etc/consort/config";
    pub const SHARED: &str = "/etc/consort/shared";
    pub const MEMBER_TLS: &str = "/etc/consort/member-tls";
    pub const SERVER_TLS: &str = "/etc/consort/server-tls";
    pub const ADMIN_TLS: &str = "/etc/consort/admin-tls";
    pub const USERS: &str = "/etc/consort/users";
    pub const SUPER_USER: &str = "/etc/consort/super-user";
    pub const SUPER_PASSWORD: &str = "/etc/consort/super-user/password";
    pub const S3_CA: &str = "/etc/consort/s3-ca";
    pub const BACKUPS: &str = "/backups";
}

/// A path, and the source of the volume there. A StatefulSet supplies that of a null source.
pub type Mount = (&'static str, Value);

pub fn secret(path: &'static str, name: &str) -> Mount {
    (path, json!({"secret": {"secretName": name}}))
}

pub fn claim(path: &'static str, name: &str) -> Mount {
    (path, json!({"persistentVolumeClaim": {"claimName": name}}))
}

/// Says as whom a pod runs, and so whose the files on its volumes are.
pub fn security_context(options: &PodOptions) -> Value {
    options.security_context.as_ref().map_or_else(
        || json!({"fsGroup": 65532, "fsGroupChangePolicy": "OnRootMismatch"}),
        |context| json!(context),
    )
}

impl Blueprint<'_> {
    /// A pod with one container, which passes the `restricted` profile.
    pub(super) fn pod_spec(
        &self,
        options: &PodOptions,
        mut container: Value,
        mounts: Vec<Mount>,
    ) -> Value {
        let name = |path: &'static str| path.rsplit('/').next();
        container["name"] = "consort".into();
        container["image"] = json!(self.image);
        container["imagePullPolicy"] = json!(options.image_pull_policy);
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        container["resources"] = options.resources.as_ref().map_or_else(
            || json!({"requests": {"cpu": "100m", "memory": "256Mi"}}),
            |resources| json!(resources),
        );
        container["securityContext"] = json!({
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        container["volumeMounts"] =
            mounts.iter().map(|(path, _)| json!({"name": name(path), "mountPath": path})).collect();
        let volumes = mounts.into_iter().filter(|(_, source)| !source.is_null());
        let volumes = volumes.map(|(path, mut source)| {
            source["name"] = json!(name(path));
            source
        });
        json!({
            "containers": [container],
            "volumes": Value::from_iter(volumes),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": options.image_pull_secrets,
            "nodeSelector": options.node_selector,
            "tolerations": options.tolerations,
            "priorityClassName": options.priority_class_name,
            "serviceAccountName": options.service_account_name,
            "securityContext": security_context(options),
        })
    }
}
