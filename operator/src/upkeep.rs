//! The writes that keep an Ensemble's other objects as they should be. None restarts a member, so
//! they need no order, and one that fails holds up no other.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;

use crate::api::names::{Set, part};
use crate::api::{Ensemble, OPERATOR, Reclaim, annotation, label};
use crate::cluster::{Kind, Verb, Write};
use crate::json::{covers, digest};
use crate::observe::{Snapshot, bytes, named, requested_size};
use crate::pki;
use crate::plan::{Observed, Origin, Plan, Reason, Step};
use crate::render::Blueprint;

/// The seconds between two nudges of one pod.
const NUDGE_PERIOD: u64 = 5;

/// Everything that one pass has seen and decided, from which its upkeep follows.
pub struct Upkeep<'a> {
    /// Renders the objects as they should be.
    pub blueprint: &'a Blueprint<'a>,
    /// The objects as they are.
    pub snapshot: &'a Snapshot,
    /// The facts that the plan was made from.
    pub seen: &'a Observed,
    /// The step that the same pass takes for the members.
    pub plan: &'a Plan,
    /// The certificates and roots to store.
    pub certificates: &'a pki::Outcome,
}

impl Upkeep<'_> {
    /// The writes to make. There are none once everything is as it should be.
    pub fn writes(&self) -> Vec<Write> {
        let Self { blueprint, snapshot, certificates, .. } = self;
        let objects = &snapshot.objects;
        let config_maps = [
            blueprint.config_map(&self.voters(), &certificates.roots),
            blueprint.connect_config_map(),
        ];
        let secrets =
            certificates.secrets.iter().map(|(part, files)| blueprint.secret(part, files));

        let mut writes = ensure(&objects.config_maps, config_maps);
        writes.extend(ensure(&objects.secrets, secrets));
        writes.extend(ensure_only(&objects.services, blueprint.services()));
        writes.extend(ensure_only(&objects.policies, blueprint.network_policies()));
        writes.extend(ensure_only(&objects.cron_jobs, Vec::from_iter(blueprint.cron_job())));
        writes.extend(snapshot.claims().filter_map(|(id, claim)| self.update_claim(id, claim)));
        writes.extend(self.client_secrets().filter_map(|secret| self.follow_reclaim(secret)));
        writes.extend(self.adopt_orphans());
        writes.extend(self.delete_obsolete_jobs());
        writes.extend(self.nudge_pods());
        writes
    }

    /// The voters that the spec asks for, and those that a scale-down has yet to remove.
    fn voters(&self) -> BTreeSet<u8> {
        let existing = self.seen.sets.keys().filter_map(|set| match set {
            Set::Voter(id) => Some(*id),
            Set::Observers => None,
        });
        existing.chain(1..=self.blueprint.spec.replicas).collect()
    }

    fn may_delete_data(&self) -> bool {
        self.blueprint.spec.storage.reclaim == Reclaim::Delete
    }

    /// Deletes member `id`'s claim, corrects its owner or grows it, whichever is needed first.
    fn update_claim(&self, id: u8, claim: &PersistentVolumeClaim) -> Option<Write> {
        if claim.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let has_pod = self.seen.pods.contains_key(&id);
        // A member that is stopped or restarting has no pod either. Only once all is settled does
        // every wanted member have one, so that a claim without a pod is surely not wanted.
        let is_scaled_away = !has_pod && self.plan.reason == Reason::Settled;
        if is_scaled_away && self.may_delete_data() {
            return Some(Write::to(Verb::Delete, claim));
        }
        if let Some(write) = self.follow_reclaim(claim) {
            return Some(write);
        }
        if has_pod { self.grow_claim(claim) } else { None }
    }

    fn grow_claim(&self, claim: &PersistentVolumeClaim) -> Option<Write> {
        // The API server refuses to resize a claim that is not bound.
        let is_bound = claim.status.as_ref()?.phase.as_deref() == Some("Bound");
        let is_too_small =
            bytes(requested_size(claim)?)? < bytes(&self.blueprint.spec.storage.size)?;
        if !is_bound || !is_too_small {
            return None;
        }
        let changes = PersistentVolumeClaim {
            spec: Some(PersistentVolumeClaimSpec {
                resources: Some(self.blueprint.claim_resources()),
                ..PersistentVolumeClaimSpec::default()
            }),
            ..PersistentVolumeClaim::default()
        };
        Some(Write::patch(claim, changes))
    }

    /// Has the object go with the Ensemble or outlive it, as `storage.reclaim` says.
    fn follow_reclaim(&self, object: &impl Kind) -> Option<Write> {
        let is_ensemble = |owner: &OwnerReference| owner.kind == Ensemble::kind(&());
        let is_owned = object.owner_references().iter().any(is_ensemble);
        let should_be_owned = self.may_delete_data();
        if is_owned == should_be_owned {
            return None;
        }
        let mut owners = object.owner_references().to_vec();
        if should_be_owned {
            // The StatefulSet's controller complains of a claim that another controls.
            owners.push(OwnerReference { controller: Some(false), ..self.blueprint.owner() });
        } else {
            owners.retain(|owner| !is_ensemble(owner));
        }
        // The patch replaces the whole list, so it would drop an owner that was added meanwhile.
        Some(Write::to(Verb::Patch, object).unless_changed(object).with_owners(&owners))
    }

    /// The Secrets that last as long as the data. Clients of an Ensemble that is created again over
    /// its data must still be able to connect.
    fn client_secrets(&self) -> impl Iterator<Item = &Secret> {
        let Snapshot { names, objects, .. } = self.snapshot;
        let secrets = part::FOR_CLIENTS.map(|part| named(&objects.secrets, &names.of(part)));
        secrets.into_iter().flatten().filter(|secret| is_managed(&secret.metadata))
    }

    /// Objects lose their owner when an Ensemble is deleted with `--cascade=orphan`, or restored
    /// from a backup of the cluster.
    fn adopt_orphans(&self) -> Vec<Write> {
        let patches = self.snapshot.objects.patches(|kind, metadata| {
            let is_claim = kind == PersistentVolumeClaim::kind(&());
            let is_client_secret = kind == Secret::kind(&())
                && self.client_secrets().any(|secret| secret.metadata.name == metadata.name);
            // An owner would have these deleted with the Ensemble, whatever `storage.reclaim` says.
            let follows_reclaim = is_claim || is_client_secret;
            let is_orphan = metadata.owner_references.as_ref().is_none_or(Vec::is_empty);
            is_orphan && is_managed(metadata) && !follows_reclaim
        });
        let owners = [self.blueprint.owner()];
        patches.into_iter().map(|patch| patch.with_owners(&owners)).collect()
    }

    /// Deletes the Jobs that mount a member's claim, once the record no longer names them. Even a
    /// finished Job's pod would keep that claim from ever being deleted.
    fn delete_obsolete_jobs(&self) -> Vec<Write> {
        let names = &self.snapshot.names;
        let mut needed = BTreeSet::new();
        if let Some(record) = &self.seen.record {
            needed.extend(record.setting_aside.iter().map(|(&id, task)| task.job(names, id)));
            if let Origin::Seeding(seeding) = &record.origin {
                needed.insert(seeding.job(names));
            }
        }
        let jobs = self.snapshot.objects.jobs.iter().map(Arc::as_ref);
        jobs.filter(|job| mounts_a_members_claim(job) && !needed.contains(&job.name_any()))
            .map(|job| Write::to(Verb::Delete, job))
            .collect()
    }

    /// Annotates the pods of members that have yet to load new certificates. Any change to a pod
    /// makes its kubelet refresh mounted files at once, not in a minute or two.
    fn nudge_pods(&self) -> Vec<Write> {
        let now = self.snapshot.now.as_second();
        let mut writes = Vec::new();
        for (id, pod) in self.snapshot.pods() {
            let has_old_files = self.certificates.behind.contains(&id);
            // The deletion that restarts a pod fails if the pod has changed since it was read.
            let is_about_to_restart =
                matches!(self.plan.step, Step::Restart { id: restarted, .. } if restarted == id);
            let was_just_nudged =
                last_nudge(pod).is_some_and(|last| now.abs_diff(last) < NUDGE_PERIOD);
            if has_old_files && !is_about_to_restart && !was_just_nudged {
                let mut changes = Pod::default();
                changes.annotations_mut().insert(annotation::NUDGED.into(), now.to_string());
                writes.push(Write::patch(pod, changes));
            }
        }
        writes
    }
}

fn mounts_a_members_claim(job: &Job) -> bool {
    job.labels().get(label::TASK).is_some_and(|task| task == part::SEED || task == part::SET_ASIDE)
}

/// In seconds since 1970.
fn last_nudge(pod: &Pod) -> Option<i64> {
    pod.annotations().get(annotation::NUDGED)?.parse().ok()
}

/// Whether the operator made the object. Users may put the Ensemble's label on their own.
fn is_managed(metadata: &ObjectMeta) -> bool {
    let manager = metadata.labels.as_ref().and_then(|labels| labels.get(label::MANAGED_BY));
    manager.is_some_and(|manager| manager == OPERATOR)
}

/// Writes each wanted object that is missing, was made from another spec, or has been edited.
pub fn ensure<K: Kind + Serialize>(
    existing: &[Arc<K>],
    wanted: impl IntoIterator<Item = K>,
) -> Vec<Write> {
    let mut writes = Vec::new();
    for mut object in wanted {
        // Comparing fields would miss one that is no longer wanted, but the digest changes then.
        let digest = digest(&object);
        object.annotations_mut().insert(annotation::DIGEST.into(), digest);
        match named(existing, &object.name_any()) {
            None => writes.push(Write::new(Verb::Apply, &object)),
            Some(actual) if is_up_to_date(actual, &object) => {}
            Some(actual) => writes.push(Write::new(Verb::Apply, &object).unless_changed(actual)),
        }
    }
    writes
}

fn is_up_to_date<K: Serialize>(actual: &K, wanted: &K) -> bool {
    let mut wanted = json!(wanted);
    // The API server and admission webhooks rewrite pod templates, so a CronJob's would never
    // match. The digest stands in for it.
    if let Some(template) = wanted.pointer_mut("/spec/jobTemplate") {
        *template = json!({});
    }
    covers(&json!(actual), &wanted)
}

/// As [`ensure`], and deletes the operator's other objects of the kind.
fn ensure_only<K: Kind + Serialize>(existing: &[Arc<K>], wanted: Vec<K>) -> Vec<Write> {
    let mut writes = Vec::new();
    for object in existing.iter().map(Arc::as_ref) {
        let metadata = object.meta();
        let is_wanted = wanted.iter().any(|other| other.meta().name == metadata.name);
        let is_terminating = metadata.deletion_timestamp.is_some();
        if is_managed(metadata) && !is_wanted && !is_terminating {
            writes.push(Write::to(Verb::Delete, object));
        }
    }
    writes.extend(ensure(existing, wanted));
    writes
}
