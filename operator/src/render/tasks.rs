//! The Jobs that back up, restore, recover and set data aside.

use consort_admin::{EXIT_DAMAGED_DATA, EXIT_DISK_FAILURE};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use serde_json::{Value, json};

use super::Blueprint;
use super::members::HOST;
use super::pod::{self, Mount, claim, path, secret};
use crate::api::names::{Set, file, part, port};
use crate::api::{Location, label};
use crate::plan::{Seeding, SetAside};

const DAY: u32 = 24 * 60 * 60;

#[derive(Default)]
struct Task {
    args: Vec<String>,
    env: Vec<Value>,
    mounts: Vec<Mount>,
}

impl Task {
    fn arg(&mut self, text: impl AsRef<str>) {
        self.args.push(literal(text.as_ref()));
    }

    fn set(&mut self, name: &str, value: &str) {
        self.env.push(json!({"name": name, "value": literal(value)}));
    }

    /// Gives the task access to a location, and returns its name for `path` there.
    fn reach(&mut self, location: &Location, path: &str) -> String {
        let path = path.trim_start_matches('/');
        let Some(s3) = &location.s3 else {
            self.mounts.extend(location.claim.iter().map(|name| claim(path::BACKUPS, name)));
            return format!("{}/{path}", path::BACKUPS);
        };
        for key in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
            let source = json!({"secretKeyRef": {"name": s3.credentials_secret, "key": key}});
            self.env.push(json!({"name": key, "valueFrom": source}));
        }
        s3.endpoint.iter().for_each(|endpoint| self.set("AWS_ENDPOINT", endpoint));
        s3.region.iter().for_each(|region| self.set("AWS_REGION", region));
        if let Some(name) = &s3.ca_secret {
            self.mounts.push(secret(path::S3_CA, name));
            self.set("SSL_CERT_FILE", &format!("{}/{}", path::S3_CA, file::ROOTS));
        }
        format!("s3://{}/{path}", s3.bucket)
    }
}

/// A policy that fails the Job at once if its command exits with this code.
fn give_up_on(exit_code: i32) -> Value {
    let codes = json!({"operator": "In", "values": [exit_code]});
    json!({"rules": [{"action": "FailJob", "onExitCodes": codes}]})
}

/// Kubernetes would put the value of a variable, such as a secret key, in place of `$(NAME)`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

impl Blueprint<'_> {
    pub fn cron_job(&self) -> Option<Value> {
        let spec = json!({
            "schedule": self.spec.backup.as_ref()?.schedule.as_ref()?,
            "timeZone": "Etc/UTC",
            "suspend": self.spec.stopped,
            "concurrencyPolicy": "Forbid",
            "successfulJobsHistoryLimit": 1,
            "jobTemplate": self.backup()?,
        });
        Some(self.object::<CronJob>(&self.names.of(part::BACKUP), json!({"spec": spec})))
    }

    pub fn backup_job(&self, request: &str) -> Option<Value> {
        let mut job = self.backup()?;
        job["spec"]["ttlSecondsAfterFinished"] = DAY.into();
        Some(self.object::<Job>(&self.names.job(part::BACKUP, request), job))
    }

    pub fn seed_job(&self, seeding: &Seeding) -> Option<Value> {
        let mut task = Task::default();
        if seeding.recovering.is_some() {
            task.arg("recover");
        } else {
            let restore = self.spec.restore.as_ref()?;
            let source = task.reach(&restore.location, &restore.path);
            task.arg("restore");
            task.arg(source);
        }
        task.arg(format!("--data-dir={}", path::DATA));
        task.mounts.push(claim(path::DATA, &self.names.claim(seeding.id)));
        Some(self.object::<Job>(&seeding.job(&self.names), self.job(part::SEED, task)))
    }

    /// It runs beside the member's pod, as an observer cannot be stopped on its own. The lock on the
    /// data directory keeps the two apart.
    pub fn set_aside_job(&self, id: u8, set_aside: &SetAside) -> Value {
        let since = Timestamp::from_second(set_aside.since).unwrap_or_default();
        let mut task = Task::default();
        task.arg("set-aside");
        task.arg(format!("--data-dir={}", path::DATA));
        task.arg(format!("--name={}", since.strftime("%Y%m%dT%H%M%SZ")));
        task.arg("--wait=120");
        task.mounts.push(claim(path::DATA, &self.names.claim(id)));
        let mut job = self.job(part::SET_ASIDE, task);
        job["spec"]["podFailurePolicy"] = give_up_on(EXIT_DISK_FAILURE);

        let member = json!({"statefulset.kubernetes.io/pod-name": self.names.pod(id)});
        let beside = json!({"labelSelector": {"matchLabels": member}, "topologyKey": HOST});
        let pod = &mut job["spec"]["template"]["spec"];
        pod["affinity"] =
            json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}});
        let options = self.options(Set::of(id));
        pod["nodeSelector"].take();
        pod["tolerations"] = json!(options.tolerations);
        pod["securityContext"] = pod::security_context(options);
        // A Job that is called off must not go on waiting for the lock.
        pod["terminationGracePeriodSeconds"] = 1.into();
        let container = &mut pod["containers"][0];
        // The members' image may be older than the command.
        container["image"] = json!(self.installation.image);
        container["imagePullPolicy"] = "IfNotPresent".into();
        // A second share as large as the member's might not fit on its node.
        let share = json!({"cpu": "100m", "memory": "128Mi"});
        container["resources"] = json!({"requests": share, "limits": share});
        self.object::<Job>(&set_aside.job(&self.names, id), job)
    }

    fn backup(&self) -> Option<Value> {
        let (backup, names) = (self.spec.backup.as_ref()?, &self.names);
        let default = format!("{}/{}", names.namespace, names.ensemble);
        let folder = backup.path.as_ref().unwrap_or(&default).trim_end_matches('/');
        let mut task = Task::default();
        let out = task.reach(&backup.location, &format!("{folder}/"));
        task.arg("backup");
        task.arg(format!("--out={out}"));
        task.arg(format!("--keep={}", backup.keep));
        // The name has no namespace, so that a copy of this Job cannot reach the original.
        task.arg(format!("--admin={}:{}", names.of(part::ADMIN), port::ADMIN));
        for (flag, name) in [("ca", file::ROOTS), ("cert", file::CERTIFICATE), ("key", file::KEY)] {
            task.arg(format!("--tls-{flag}={}/{name}", path::ADMIN_TLS));
        }
        task.mounts.push(secret(path::ADMIN_TLS, &names.of(part::ADMIN_TLS)));
        Some(self.job(part::BACKUP, task))
    }

    fn job(&self, kind: &str, task: Task) -> Value {
        let container = json!({"command": ["consort"], "args": task.args, "env": task.env});
        let mut pod = self.pod_spec(&self.spec.pod, container, task.mounts);
        pod["restartPolicy"] = "Never".into();
        // A volume is bound where its first pod runs, and must be where a voter may.
        let nodes = self.spec.pod.affinity.as_ref().and_then(|own| own.node_affinity.as_ref());
        pod["affinity"] = json!(nodes.map(|nodes| json!({"nodeAffinity": nodes})));
        let ensemble = &self.names.ensemble;
        json!({
            "metadata": {"labels": {label::ENSEMBLE: ensemble, label::TASK: kind}},
            "spec": {
                // A Job whose pod can never start would otherwise never fail.
                "activeDeadlineSeconds": 3600,
                "backoffLimit": 3,
                "podFailurePolicy": give_up_on(EXIT_DAMAGED_DATA),
                "template": {
                    "metadata": {"labels": {label::TASK_OF: ensemble, label::TASK: kind}},
                    "spec": pod,
                },
            },
        })
    }
}
