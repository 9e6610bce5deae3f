//! The writes that keep an Ensemble's other objects as they should be. None restarts a member, so
//! they need no order, and one that fails holds up no other.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::names::{Set, part};
use crate::api::{Ensemble, Reclaim, annotation, label};
use crate::cluster::{Kind, Verb, Write};
use crate::json::{covers, digest};
use crate::observe::{Snapshot, bytes, named, requested_size};
use crate::pki;
use crate::plan::{Observed, Origin, Plan, Reason, Step};
use crate::render::Blueprint;

/// The seconds between two nudges of one pod.
const NUDGE_PERIOD: u64 = 5;

pub struct Upkeep<'a> {
    pub blueprint: &'a Blueprint<'a>,
    pub snapshot: &'a Snapshot,
    pub seen: &'a Observed,
    pub plan: &'a Plan,
    pub certificates: &'a pki::Outcome,
}

impl Upkeep<'_> {
    pub fn writes(&self) -> Vec<Write> {
        let Self { blueprint, snapshot, certificates, .. } = self;
        let objects = &snapshot.objects;
        let secrets =
            certificates.secrets.iter().map(|(part, files)| blueprint.secret(part, files));
        let config_map = blueprint.config_map(&self.voters(), &certificates.roots);
        let mut writes = ensure(&objects.config_maps, [config_map, blueprint.connect_config_map()]);
        writes.extend(ensure(&objects.secrets, secrets));
        writes.extend(exactly(&objects.services, blueprint.services()));
        writes.extend(exactly(&objects.policies, blueprint.network_policies()));
        writes.extend(exactly(&objects.cron_jobs, Vec::from_iter(blueprint.cron_job())));
        writes.extend(snapshot.claims().filter_map(|(id, claim)| self.tend_claim(id, claim)));
        writes.extend(self.client_secrets().filter_map(|secret| self.follow_reclaim(secret)));
        writes.extend(self.adoptions());
        writes.extend(self.spent_jobs());
        writes.extend(self.nudges());
        writes
    }

    fn voters(&self) -> BTreeSet<u8> {
        let running = self.seen.sets.keys().filter_map(|set| match set {
            Set::Voter(id) => Some(*id),
            Set::Observers => None,
        });
        running.chain(1..=self.blueprint.spec.replicas).collect()
    }

    fn tend_claim(&self, id: u8, claim: &PersistentVolumeClaim) -> Option<Write> {
        let storage = &self.blueprint.spec.storage;
        if claim.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let is_disposable = storage.reclaim == Reclaim::Delete;
        let is_used = self.seen.pods.contains_key(&id);
        // Once all is settled, every wanted member has a pod.
        if is_disposable && !is_used && self.plan.reason == Reason::Settled {
            return Some(Write::to(Verb::Delete, claim));
        }
        if let Some(write) = self.follow_reclaim(claim) {
            return Some(write);
        }
        let patch = Write::to(Verb::Patch, claim);
        let is_bound = claim.status.as_ref()?.phase.as_deref() == Some("Bound");
        let is_small = bytes(requested_size(claim)?)? < bytes(&storage.size)?;
        (is_used && is_bound && is_small)
            .then(|| patch.with(&["spec", "resources", "requests", "storage"], &*storage.size))
    }

    /// Has the object go with the Ensemble or outlive it, as `storage.reclaim` says.
    fn follow_reclaim(&self, object: &impl Kind) -> Option<Write> {
        let is_disposable = self.blueprint.spec.storage.reclaim == Reclaim::Delete;
        let owners = object.owner_references().iter();
        let (ours, others): (Vec<_>, Vec<_>) =
            owners.partition(|it| it.kind == Ensemble::kind(&()));
        let is_owned = !ours.is_empty();
        if is_owned == is_disposable {
            return None;
        }
        let mut owner = self.blueprint.owner();
        // The StatefulSet's controller complains of a claim that another controls.
        owner["controller"] = false.into();
        let owners = others.into_iter().map(|it| json!(it)).chain(is_disposable.then_some(owner));
        let patch = Write::to(Verb::Patch, object).unless_changed(object);
        Some(patch.with(&["metadata", "ownerReferences"], Value::from_iter(owners)))
    }

    /// Clients of an Ensemble that is created again over its data must still be able to connect.
    fn client_secrets(&self) -> impl Iterator<Item = &Secret> {
        let Snapshot { names, objects, .. } = self.snapshot;
        let secrets = part::FOR_CLIENTS.map(|part| named(&objects.secrets, &names.of(part)));
        secrets.into_iter().flatten().filter(|secret| is_managed(&secret.metadata))
    }

    /// Objects lose their owner when an Ensemble is deleted with `--cascade=orphan`, or restored
    /// from a backup of the cluster.
    fn adoptions(&self) -> impl Iterator<Item = Write> {
        let orphans = self.snapshot.objects.patches(|kind, metadata| {
            let follows_reclaim = kind == "PersistentVolumeClaim"
                || kind == "Secret"
                    && self.client_secrets().any(|it| it.metadata.name == metadata.name);
            !follows_reclaim
                && is_managed(metadata)
                && metadata.owner_references.as_ref().is_none_or(Vec::is_empty)
        });
        let owners = json!([self.blueprint.owner()]);
        orphans.into_iter().map(move |it| it.with(&["metadata", "ownerReferences"], owners.clone()))
    }

    /// A finished Job's pod would keep its claim from ever being deleted.
    fn spent_jobs(&self) -> impl Iterator<Item = Write> {
        let names = &self.snapshot.names;
        let mut current = BTreeSet::new();
        if let Some(record) = &self.seen.record {
            current.extend(record.setting_aside.iter().map(|(&id, task)| task.job(names, id)));
            if let Origin::Seeding(seeding) = &record.origin {
                current.insert(seeding.job(names));
            }
        }
        let works_on_a_claim = |task: &String| task == part::SEED || task == part::SET_ASIDE;
        let jobs = self.snapshot.objects.jobs.iter();
        jobs.filter(move |job| job.labels().get(label::TASK).is_some_and(works_on_a_claim))
            .filter(move |job| !current.contains(&job.name_any()))
            .map(|job| Write::to(Verb::Delete, &**job))
    }

    /// Any change to a pod makes its kubelet refresh mounted files at once, not in a minute or two.
    fn nudges(&self) -> impl Iterator<Item = Write> {
        let now = self.snapshot.now.as_second();
        // A nudge would void the deletion that follows it.
        let is_going =
            |id| matches!(self.plan.step, Step::Restart { id: going, .. } if going == id);
        let is_behind = move |id| self.certificates.behind.contains(&id) && !is_going(id);
        let behind = self.snapshot.pods().filter(move |&(id, _)| is_behind(id));
        behind.filter_map(move |(_, pod)| {
            let last = pod.annotations().get(annotation::NUDGED).and_then(|it| it.parse().ok());
            let path = ["metadata", "annotations", annotation::NUDGED];
            last.is_none_or(|last: i64| now.abs_diff(last) >= NUDGE_PERIOD)
                .then(|| Write::to(Verb::Patch, pod).with(&path, now.to_string()))
        })
    }
}

/// Users may put the Ensemble's label on objects of their own.
fn is_managed(metadata: &kube::api::ObjectMeta) -> bool {
    let manager = metadata.labels.as_ref().and_then(|labels| labels.get(label::MANAGED_BY));
    manager.is_some_and(|manager| manager == crate::api::OPERATOR)
}

/// Writes each wanted object that is missing, was made from another spec, or has been edited.
pub fn ensure<K: Kind + Serialize>(
    existing: &[Arc<K>],
    wanted: impl IntoIterator<Item = Value>,
) -> Vec<Write> {
    let write = |mut object: Value| {
        object["metadata"]["annotations"][annotation::DIGEST] = digest(object.clone()).into();
        let actual = named(existing, object["metadata"]["name"].as_str()?);
        let Some(actual) = actual else { return Some(Write { verb: Verb::Apply, object }) };
        let mut compared = object.clone();
        // The API server and admission webhooks respell pod templates, so the digest must do.
        if let Some(template) = compared.pointer_mut("/spec/jobTemplate") {
            *template = json!({});
        }
        (!covers(&json!(actual), &compared))
            .then(|| Write { verb: Verb::Apply, object }.unless_changed(actual))
    };
    wanted.into_iter().filter_map(write).collect()
}

/// As [`ensure`], and deletes the operator's other objects of the kind.
fn exactly<K: Kind + Serialize>(existing: &[Arc<K>], wanted: Vec<Value>) -> Vec<Write> {
    let is_wanted = |name: String| wanted.iter().any(|object| object["metadata"]["name"] == name);
    let surplus = existing.iter().map(Arc::as_ref).filter(|object| {
        let metadata = object.meta();
        is_managed(metadata)
            && metadata.deletion_timestamp.is_none()
            && !is_wanted(object.name_any())
    });
    let mut writes = Vec::from_iter(surplus.map(|object| Write::to(Verb::Delete, object)));
    writes.extend(ensure(existing, wanted));
    writes
}
