//! The Jobs that back up, restore, recover and set data aside.

use consort_admin::{EXIT_DAMAGED_DATA, EXIT_DISK_FAILURE};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{
    CronJob, CronJobSpec, Job, JobSpec, JobTemplateSpec, PodFailurePolicy,
    PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::{
    Affinity, Container, EnvVar, EnvVarSource, PodAffinity, PodAffinityTerm, PodSpec,
    PodTemplateSpec, ResourceRequirements, SecretKeySelector,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::pod::{Mount, Source, cpu_and_memory, env_var, path, pod_security_context, pod_spec};
use super::{Blueprint, HOSTNAME_LABEL, selector, string_map};
use crate::api::names::{Set, file, part, port};
use crate::api::{Backup, Location, S3, label};
use crate::plan::{Seeding, SetAside};

const SECONDS_IN_AN_HOUR: i64 = 60 * 60;
const SECONDS_IN_A_DAY: i32 = 24 * 60 * 60;

impl Blueprint<'_> {
    /// The CronJob that takes backups, if the spec has a schedule for them.
    pub fn cron_job(&self) -> Option<CronJob> {
        let backup = self.spec.backup.as_ref()?;
        let schedule = backup.schedule.clone()?;
        let job_labels =
            string_map([(label::ENSEMBLE, &self.names.ensemble), (label::TASK, part::BACKUP)]);
        Some(CronJob {
            metadata: self.metadata(self.names.of(part::BACKUP)),
            spec: Some(CronJobSpec {
                schedule,
                time_zone: Some("Etc/UTC".into()),
                suspend: Some(self.spec.stopped),
                concurrency_policy: Some("Forbid".into()),
                successful_jobs_history_limit: Some(1),
                job_template: JobTemplateSpec {
                    metadata: Some(ObjectMeta {
                        labels: Some(job_labels),
                        ..ObjectMeta::default()
                    }),
                    spec: Some(self.backup_job_spec(backup)),
                },
                ..CronJobSpec::default()
            }),
            status: None,
        })
    }

    /// The Job that takes the backup that a user requested, if the spec says where backups go.
    pub fn backup_job(&self, request: &str) -> Option<Job> {
        let spec = JobSpec {
            ttl_seconds_after_finished: Some(SECONDS_IN_A_DAY),
            ..self.backup_job_spec(self.spec.backup.as_ref()?)
        };
        Some(self.job(self.names.job(part::BACKUP, request), part::BACKUP, spec))
    }

    fn backup_job_spec(&self, backup: &Backup) -> JobSpec {
        let names = &self.names;
        let default_directory = format!("{}/{}", names.namespace, names.ensemble);
        let directory = backup.path.as_ref().unwrap_or(&default_directory).trim_end_matches('/');

        let mut command = Command::new("backup");
        let out = command.give_access_to(&backup.location, &format!("{directory}/"));
        command.arg(format!("--out={out}"));
        command.arg(format!("--keep={}", backup.keep));
        // The name has no namespace, so that a copy of this Job cannot reach the original.
        command.arg(format!("--admin={}:{}", names.of(part::ADMIN), port::ADMIN));
        command.arg(format!("--tls-ca={}/{}", path::ADMIN_TLS, file::ROOTS));
        command.arg(format!("--tls-cert={}/{}", path::ADMIN_TLS, file::CERTIFICATE));
        command.arg(format!("--tls-key={}/{}", path::ADMIN_TLS, file::KEY));
        command.mount(path::ADMIN_TLS, Source::Secret(names.of(part::ADMIN_TLS)));
        self.job_spec(part::BACKUP, self.job_pod(&command, self.job_container(&command)))
    }

    /// The Job that prepares one voter's volume for an ensemble to be founded on: it recovers the
    /// data there, or restores a backup. `None` if the spec no longer names that backup.
    pub fn seed_job(&self, seeding: &Seeding) -> Option<Job> {
        let mut command = if seeding.recovering.is_some() {
            Command::new("recover")
        } else {
            let restore = self.spec.restore.as_ref()?;
            let mut command = Command::new("restore");
            let source = command.give_access_to(&restore.location, &restore.path);
            command.arg(source);
            command
        };
        command.use_data_dir(self.names.claim(seeding.id));
        let spec = self.job_spec(part::SEED, self.job_pod(&command, self.job_container(&command)));
        Some(self.job(seeding.job(&self.names), part::SEED, spec))
    }

    /// The Job that moves member `id`'s data out of the way, so that the member starts empty.
    ///
    /// It runs beside the member's pod, as an observer cannot be stopped on its own. The lock on the
    /// data directory keeps the two apart.
    pub fn set_aside_job(&self, id: u8, set_aside: &SetAside) -> Job {
        let since = Timestamp::from_second(set_aside.since).unwrap_or_default();
        let mut command = Command::new("set-aside");
        command.use_data_dir(self.names.claim(id));
        command.arg(format!("--name={}", since.strftime("%Y%m%dT%H%M%SZ")));
        command.arg("--wait=120");

        // A second share as large as the member's might not fit on its node.
        let share = cpu_and_memory("100m", "128Mi");
        let container = Container {
            // The members' image may be too old to have this command.
            image: Some(self.installation.image.clone()),
            image_pull_policy: Some("IfNotPresent".into()),
            resources: Some(ResourceRequirements {
                requests: Some(share.clone()),
                limits: Some(share),
                claims: None,
            }),
            ..self.job_container(&command)
        };
        // The pod has to be admitted to the member's node, and to own the member's files.
        let member_options = self.pod_options(Set::of(id));
        let pod = PodSpec {
            affinity: Some(on_the_node_of(&self.names.pod(id))),
            node_selector: None,
            tolerations: Some(member_options.tolerations.clone()),
            security_context: Some(pod_security_context(member_options)),
            // A Job that is called off must not go on waiting for the lock.
            termination_grace_period_seconds: Some(1),
            ..self.job_pod(&command, container)
        };
        let spec = JobSpec {
            pod_failure_policy: Some(give_up_on(EXIT_DISK_FAILURE)),
            ..self.job_spec(part::SET_ASIDE, pod)
        };
        self.job(set_aside.job(&self.names, id), part::SET_ASIDE, spec)
    }

    fn job(&self, name: String, task: &str, spec: JobSpec) -> Job {
        Job {
            metadata: self.metadata_with_labels(name, string_map([(label::TASK, task)])),
            spec: Some(spec),
            status: None,
        }
    }

    fn job_spec(&self, task: &str, pod: PodSpec) -> JobSpec {
        let labels = string_map([(label::TASK_OF, &self.names.ensemble), (label::TASK, task)]);
        JobSpec {
            // A Job whose pod can never start would otherwise never fail.
            active_deadline_seconds: Some(SECONDS_IN_AN_HOUR),
            backoff_limit: Some(3),
            pod_failure_policy: Some(give_up_on(EXIT_DAMAGED_DATA)),
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta { labels: Some(labels), ..ObjectMeta::default() }),
                spec: Some(pod),
            },
            ..JobSpec::default()
        }
    }

    fn job_pod(&self, command: &Command, container: Container) -> PodSpec {
        let options = &self.spec.pod;
        // A volume is bound where its first pod runs, so a Job may run only where a voter may.
        let node_affinity = options.affinity.as_ref().and_then(|own| own.node_affinity.clone());
        let affinity = node_affinity
            .map(|nodes| Affinity { node_affinity: Some(nodes), ..Affinity::default() });
        PodSpec {
            restart_policy: Some("Never".into()),
            affinity,
            ..pod_spec(options, container, &command.mounts)
        }
    }

    fn job_container(&self, command: &Command) -> Container {
        Container {
            command: Some(vec!["consort".into()]),
            args: Some(command.args.clone()),
            env: Some(command.env.clone()),
            ..self.container(&self.spec.pod, &command.mounts)
        }
    }
}

/// One run of `consort`, with the environment and the volumes that it needs.
struct Command {
    args: Vec<String>,
    env: Vec<EnvVar>,
    mounts: Vec<Mount>,
}

impl Command {
    fn new(subcommand: &str) -> Self {
        Self { args: vec![subcommand.into()], env: Vec::new(), mounts: Vec::new() }
    }

    fn arg(&mut self, text: impl AsRef<str>) {
        self.args.push(escape_variables(text.as_ref()));
    }

    fn env(&mut self, name: &str, value: &str) {
        self.env.push(env_var(name, escape_variables(value)));
    }

    fn mount(&mut self, path: &'static str, source: Source) {
        self.mounts.push(Mount::new(path, source));
    }

    /// Has the command work on a member's claim.
    fn use_data_dir(&mut self, claim: String) {
        self.arg(format!("--data-dir={}", path::DATA));
        self.mount(path::DATA, Source::Claim(claim));
    }

    /// Gives the command access to a bucket or claim, and returns the URL or the file name by which
    /// it finds `path` there.
    fn give_access_to(&mut self, location: &Location, path: &str) -> String {
        let path = path.trim_start_matches('/');
        if let Some(s3) = &location.s3 {
            self.give_access_to_s3(s3);
            return format!("s3://{}/{path}", s3.bucket);
        }
        if let Some(claim) = &location.claim {
            self.mount(path::BACKUPS, Source::Claim(claim.clone()));
        }
        format!("{}/{path}", path::BACKUPS)
    }

    fn give_access_to_s3(&mut self, s3: &S3) {
        for key in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
            self.env.push(env_from_secret(&s3.credentials_secret, key));
        }
        if let Some(endpoint) = &s3.endpoint {
            self.env("AWS_ENDPOINT", endpoint);
        }
        if let Some(region) = &s3.region {
            self.env("AWS_REGION", region);
        }
        if let Some(secret) = &s3.ca_secret {
            self.mount(path::S3_CA, Source::Secret(secret.clone()));
            self.env("SSL_CERT_FILE", &format!("{}/{}", path::S3_CA, file::ROOTS));
        }
    }
}

/// Kubernetes would put the value of a variable, such as a secret key, in place of `$(NAME)`.
fn escape_variables(text: &str) -> String {
    text.replace('$', "$$")
}

/// A variable with the name and the value of one key of a Secret.
fn env_from_secret(secret: &str, key: &str) -> EnvVar {
    let selector = SecretKeySelector { name: secret.into(), key: key.into(), optional: None };
    let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
    EnvVar { name: key.into(), value: None, value_from: Some(source) }
}

/// A policy that fails the Job at once if its command exits with this code.
fn give_up_on(exit_code: i32) -> PodFailurePolicy {
    let rule = PodFailurePolicyRule {
        action: "FailJob".into(),
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            operator: "In".into(),
            values: vec![exit_code],
            container_name: None,
        }),
        on_pod_conditions: None,
    };
    PodFailurePolicy { rules: vec![rule] }
}

/// A `ReadWriteOnce` claim can be mounted only on the node of the pod that is using it.
fn on_the_node_of(pod: &str) -> Affinity {
    let term = PodAffinityTerm {
        label_selector: Some(selector(string_map([("statefulset.kubernetes.io/pod-name", pod)]))),
        topology_key: HOSTNAME_LABEL.into(),
        ..PodAffinityTerm::default()
    };
    Affinity {
        pod_affinity: Some(PodAffinity {
            required_during_scheduling_ignored_during_execution: Some(vec![term]),
            preferred_during_scheduling_ignored_during_execution: None,
        }),
        ..Affinity::default()
    }
}
