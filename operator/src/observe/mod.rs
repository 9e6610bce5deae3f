//! Finds out what exists now, and turns it into the facts that planning takes.

pub mod members;
mod objects;
mod pod;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};
pub use objects::{Cache, Changes, Nodes, Objects, Scope, named, watch_nodes};

use self::members::{Answers, Hosts};
use crate::api::names::{Names, Set, part};
use crate::api::{Ensemble, label};
use crate::pki;
use crate::plan::{Claim, JobState, Observed, Origin, Record, SetState};
use crate::render::RECORD_KEY;

/// An Ensemble and its objects at one moment.
pub struct Snapshot {
    /// The resource, with the status that was last written.
    pub ensemble: Arc<Ensemble>,
    /// What its objects are called.
    pub names: Names,
    /// The objects that carry its label.
    pub objects: Objects,
    /// When they were read. Ages are measured from this, so that a pass reads the clock once.
    pub now: Timestamp,
}

/// The ConfigMap of an Ensemble's record holds something else.
#[derive(Debug, thiserror::Error)]
#[error("Delete ConfigMap {config_map} to have it made anew, as it cannot be read")]
pub struct UnreadableRecord {
    config_map: String,
    source: serde_json::Error,
}

/// Where a pod runs.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// `None` until it is scheduled.
    pub node: Option<String>,
    /// `None` if neither the pod nor a node that the operator may read has a zone label.
    pub zone: Option<String>,
}

impl Snapshot {
    /// For objects that have just been read.
    pub fn new(ensemble: Arc<Ensemble>, objects: Objects) -> Self {
        Self { names: Names::from(&*ensemble), ensemble, objects, now: Timestamp::now() }
    }

    /// The members' pods, by myid. Those of Jobs are left out.
    pub fn pods(&self) -> impl Iterator<Item = (u8, &Pod)> {
        let pods = self.objects.pods.iter();
        pods.filter_map(|pod| Some((self.names.pod_named(&pod.name_any())?, &**pod)))
    }

    /// The members' claims, by myid.
    pub fn claims(&self) -> impl Iterator<Item = (u8, &PersistentVolumeClaim)> {
        let claims = self.objects.claims.iter();
        claims.filter_map(|claim| Some((self.names.claim_named(&claim.name_any())?, &**claim)))
    }

    /// The members' StatefulSets.
    pub fn sets(&self) -> impl Iterator<Item = (Set, &StatefulSet)> {
        let sets = self.objects.sets.iter();
        sets.filter_map(|set| Some((self.names.set_named(&set.name_any())?, &**set)))
    }

    /// The address of each member whose pod has one.
    pub fn hosts(&self) -> Hosts {
        let host = |pod: &Pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok();
        self.pods().filter_map(|(id, pod)| Some((id, host(pod)?))).collect()
    }

    /// Where each member's pod runs. `nodes` gives the zones of pods that have no label for theirs.
    pub fn places(&self, nodes: Option<&Nodes>) -> BTreeMap<u8, Place> {
        let place = |pod: &Pod| {
            let node = pod::node(pod);
            let of_node = || nodes?.get(&ObjectRef::new(node?))?.labels().get(label::ZONE).cloned();
            let zone = pod.labels().get(label::ZONE).cloned().or_else(of_node);
            Place { node: node.map(Into::into), zone }
        };
        self.pods().map(|(id, pod)| (id, place(pod))).collect()
    }

    /// The stored record, or `None` if its ConfigMap does not exist.
    pub fn record(&self) -> Result<Option<Record>, UnreadableRecord> {
        let name = self.names.of(part::RECORD);
        let Some(config_map) = named(&self.objects.config_maps, &name) else { return Ok(None) };
        let text = config_map.data.as_ref().and_then(|data| data.get(RECORD_KEY));
        serde_json::from_str(text.map_or("", String::as_str))
            .map(Some)
            .map_err(|source| UnreadableRecord { config_map: name, source })
    }

    /// An object of an earlier Ensemble of this name, which is yet to be collected. Its members
    /// would answer for data that may be about to go.
    pub fn leftover(&self, seen: &Observed) -> Option<String> {
        let inherited = self.objects.metadata().find(|metadata| {
            let mut owners = metadata.owner_references.iter().flatten();
            let uid = self.ensemble.metadata.uid.as_ref();
            owners.any(|owner| owner.kind == Ensemble::kind(&()) && Some(&owner.uid) != uid)
        });
        if let Some(name) = inherited.and_then(|metadata| metadata.name.clone()) {
            return Some(name);
        }
        // Pods do not name the Ensemble as their owner. But this one starts none before it has a
        // record, so a pod that is stopping then is taken for its predecessor's.
        if seen.record.is_some() {
            return None;
        }
        let (&id, _) = seen.pods.iter().find(|(_, pod)| pod.terminating && !pod.overdue)?;
        Some(self.names.pod(id))
    }

    /// The input of planning. A record that cannot be read counts as none, so check
    /// [`Self::record`] before acting on these.
    pub fn facts(&self, answers: Answers) -> Observed {
        let record = self.record().unwrap_or_default();
        let sets = BTreeMap::from_iter(self.sets().map(|(set, object)| (set, set_state(object))));
        let pods = self.pods().map(|(id, pod)| {
            let is_kept = sets.get(&Set::of(id)).is_some_and(|set| Set::ordinal(id) < set.replicas);
            (id, pod::read(pod, !is_kept, self.now))
        });
        let claims = self.claims().map(|(id, claim)| {
            let terminating = claim.metadata.deletion_timestamp.is_some();
            (id, Claim { uid: claim.uid().unwrap_or_default(), terminating })
        });
        let seed_job = match record.as_ref().map(|record| &record.origin) {
            Some(Origin::Seeding(seeding)) => named(&self.objects.jobs, &seeding.job(&self.names)),
            _ => None,
        };
        let tasks = record.iter().flat_map(|record| &record.setting_aside);
        let set_aside_jobs = tasks.filter_map(|(&id, task)| {
            Some((id, job_state(named(&self.objects.jobs, &task.job(&self.names, id))?)))
        });
        Observed {
            now: self.now.as_second(),
            set_aside_jobs: set_aside_jobs.collect(),
            peer_trust: pki::peer_trust(self),
            record,
            budget: self.budget(),
            pods: pods.collect(),
            claims: claims.collect(),
            sets,
            answers,
            seed_job: seed_job.map(job_state),
        }
    }

    fn budget(&self) -> Option<u8> {
        let budget = named(&self.objects.budgets, &self.names.of(part::VOTERS))?;
        Some(match budget.spec.as_ref().and_then(|spec| spec.min_available.as_ref()) {
            Some(&IntOrString::Int(least)) => least.try_into().unwrap_or(0),
            _ => 0,
        })
    }
}

fn set_state(set: &StatefulSet) -> SetState {
    let replicas = set.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    SetState {
        replicas: replicas.try_into().unwrap_or(u8::MAX),
        revision: set.labels().get(label::REVISION).cloned().unwrap_or_default(),
    }
}

/// How far a Job has got, by its status.
pub fn job_state(job: &Job) -> JobState {
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut held = conditions.filter(|condition| condition.status == "True");
    let outcome = held.find_map(|condition| match condition.type_.as_str() {
        "Complete" => Some(JobState::Succeeded),
        // The Job's policy fails it at once on an exit code that another try would not change.
        "Failed" if condition.reason.as_deref() == Some("PodFailurePolicy") => {
            Some(JobState::Refused)
        }
        "Failed" => Some(JobState::Failed),
        _ => None,
    });
    // A pod that has ended is neither ready nor, at first, counted.
    let is_at_work = job.status.as_ref().is_some_and(|status| {
        let uncounted = status.uncounted_terminated_pods.iter().flat_map(|pods| &pods.succeeded);
        status.ready > Some(0) || status.succeeded > Some(0) || uncounted.flatten().count() > 0
    });
    outcome.unwrap_or(if is_at_work { JobState::Running } else { JobState::Pending })
}

/// The size that a claim asks for.
pub fn requested_size(claim: &PersistentVolumeClaim) -> Option<&str> {
    Some(&claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0)
}

/// The bytes in a quantity such as `1.5Gi`.
pub fn bytes(quantity: &str) -> Option<u64> {
    let (number, unit) =
        quantity.split_at(quantity.find(char::is_alphabetic).unwrap_or(quantity.len()));
    let scale = match unit.as_bytes() {
        [] => 1.0,
        [b'm'] => 0.001,
        [prefix, rest @ ..] => {
            let power = b"KMGTPE".iter().position(|it| it.eq_ignore_ascii_case(prefix))?;
            f64::powi(if rest == b"i" { 1024.0 } else { 1000.0 }, power as i32 + 1)
        }
    };
    Some((number.parse::<f64>().ok()? * scale).round() as u64)
}
