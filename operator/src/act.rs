//! Carries out one step. Each write names the UID or version of what the step was planned on.

use std::net::SocketAddr;

use consort_admin::{Addresses, Founding, HandOver, MembershipChange, Reason};
use futures::future::join_all;
use serde_json::{Value, json};
use tracing::debug;

use crate::api::names::{Set, part, port};
use crate::api::{annotation, label};
use crate::cluster::{Cluster, Error, Kind, Verb, Write};
use crate::observe::members::{Admin, Answers, Hosts};
use crate::observe::{Snapshot, named};
use crate::plan::{Record, Removal, Step};
use crate::render::Blueprint;
use crate::upkeep::ensure;

pub struct Actor<'a> {
    pub cluster: &'a Cluster,
    pub admin: &'a Admin,
    pub blueprint: &'a Blueprint<'a>,
    /// Straight from the API server, as the cache holds only parts of objects.
    pub snapshot: &'a Snapshot,
}

impl Actor<'_> {
    pub async fn take(&self, step: &Step) -> Result<(), Error> {
        let member = |id| self.admin.member(id).ok_or_else(gone);
        let (namespace, writes) =
            (&self.snapshot.names.namespace, self.writes(step).ok_or_else(gone)?);
        match step {
            Step::Found(founding) => self.found(founding).await?,
            Step::Reconfigure { leader, change } => {
                member(*leader)?.change_membership(change).await.map(drop).map_err(refusal)?;
            }
            &Step::Guarded { leader, version, .. } => {
                // Each new version wakes every watcher of the configuration, so a step that is
                // refused, or has nothing left to do, must not make one at each try.
                if writes.is_empty() {
                    return Err(Error::NotYet(
                        "a finalizer holds an object that is being deleted".into(),
                    ));
                }
                for write in &writes {
                    self.cluster.rehearse(namespace, write).await?;
                }
                let change = MembershipChange { expected_version: version, ..Default::default() };
                member(leader)?.change_membership(&change).await.map(drop).map_err(refusal)?;
            }
            Step::HandOver { leader, to } => {
                member(*leader)?.hand_over(&HandOver { to: *to }).await.map_err(refusal)?;
            }
            _ => {}
        }
        for write in &writes {
            self.cluster.write(namespace, write).await?;
        }
        Ok(())
    }

    /// `None` if something that the step needs has gone.
    fn writes(&self, step: &Step) -> Option<Vec<Write>> {
        let Self { blueprint, snapshot: Snapshot { names, objects, .. }, .. } = self;
        let create = |object| Write { verb: Verb::Create, object };
        let existing = |set| named(&objects.sets, &names.set(set));
        let only = |write: Write, uid: &str| vec![write.with(&["metadata", "uid"], uid)];
        Some(match step {
            Step::Record(record) => vec![self.record(record)],
            Step::Budget(Some(least)) => ensure(&objects.budgets, [blueprint.budget(*least)]),
            Step::Budget(None) => delete(named(&objects.budgets, &names.of(part::VOTERS))?),
            Step::Scale(scales) => {
                // Changes nothing, but fails if the budget that allowed for these pods has changed.
                let budget = named(&objects.budgets, &names.of(part::VOTERS));
                let check = budget.map(|read| Write::to(Verb::Patch, read).unless_changed(read));
                let scale = |&(set, n): &(Set, u8)| match existing(set) {
                    Some(read) => Write::to(Verb::Patch, read)
                        .unless_changed(read)
                        .with(&["spec", "replicas"], n),
                    None => create(blueprint.stateful_set(set, n)),
                };
                check.into_iter().chain(scales.iter().map(scale)).collect()
            }
            Step::Update(set) => vec![self.update(*set, json!(existing(*set)?))],
            Step::Remove(set) => delete(existing(*set)?),
            Step::Guarded { step, .. } => self.writes(step)?,
            Step::Restart { id, uid, how } => {
                let pod = named(&objects.pods, &names.pod(*id))?;
                let write = match how {
                    Removal::Evict => Write::to(Verb::Evict, pod),
                    Removal::Delete => Write::to(Verb::Delete, pod).unless_changed(pod),
                    Removal::Force => Write::to(Verb::ForceDelete, pod),
                };
                only(write, uid)
            }
            Step::DeleteClaim { id, uid } => {
                only(Write::to(Verb::Delete, named(&objects.claims, &names.claim(*id))?), uid)
            }
            Step::Seed(seeding) => vec![create(blueprint.seed_job(seeding)?)],
            Step::SetAside(id, task) => vec![create(blueprint.set_aside_job(*id, task))],
            Step::BackUp(record) => {
                let job = blueprint.backup_job(record.handled.backup.as_ref()?)?;
                let is_new = named(&objects.jobs, job["metadata"]["name"].as_str()?).is_none();
                is_new.then(|| create(job)).into_iter().chain([self.record(record)]).collect()
            }
            Step::Nothing | Step::Found(_) | Step::Reconfigure { .. } | Step::HandOver { .. } => {
                Vec::new()
            }
        })
    }

    fn record(&self, record: &Record) -> Write {
        let Snapshot { names, objects, .. } = self.snapshot;
        let object = self.blueprint.record(record);
        match named(&objects.config_maps, &names.of(part::RECORD)) {
            Some(read) => Write { verb: Verb::Replace, object }.unless_changed(read),
            None => Write { verb: Verb::Create, object },
        }
    }

    /// Changes the template and what describes it, and none of the set's immutable fields.
    fn update(&self, set: Set, object: Value) -> Write {
        let wanted = self.blueprint.stateful_set(set, 0);
        let paths: [&[&str]; 3] = [
            &["spec", "template"],
            &["metadata", "labels", label::REVISION],
            &["metadata", "annotations", annotation::DIGEST],
        ];
        paths.into_iter().fold(Write { verb: Verb::Replace, object }, |write, path| {
            write.with(path, path.iter().fold(&wanted, |object, name| &object[name]).clone())
        })
    }

    /// One founder's refusal must not keep the others from hearing.
    async fn found(&self, founding: &Founding) -> Result<(), Error> {
        let founders = founding.members.iter().filter_map(|member| self.admin.impatient(member.id));
        let calls = founders.map(|founder| async move { founder.found(founding).await });
        join_all(calls).await.into_iter().try_for_each(|outcome| outcome.map_err(refusal))
    }
}

/// Tells members where the others are now, as DNS can be half a minute behind.
pub async fn hint_addresses(admin: &Admin, hosts: &Hosts, answers: &Answers) {
    let peer = |(&id, &host)| (id, SocketAddr::new(host, port::PEER));
    let addresses = &Addresses::from_iter(hosts.iter().map(peer));
    let listeners = answers.keys().filter_map(|&id| admin.impatient(id));
    let calls = listeners.map(|member| async move { member.hint_addresses(addresses).await });
    for error in join_all(calls).await.into_iter().filter_map(Result::err) {
        debug!("Cannot pass on addresses: {error}");
    }
}

/// Nothing, if it is being deleted already.
fn delete(object: &impl Kind) -> Vec<Write> {
    let is_there = object.meta().deletion_timestamp.is_none();
    Vec::from_iter(is_there.then(|| Write::to(Verb::Delete, object)))
}

fn gone() -> Error {
    Error::Outdated("what the step needs has gone".into())
}

fn refusal(error: consort_admin::Error) -> Error {
    match error {
        consort_admin::Error::Refused(refusal) => match refusal.reason {
            Reason::Invalid => Error::Failed(format!("A member refuses: {refusal}")),
            Reason::NoQuorum => Error::NotYet(refusal.message),
            _ => Error::Outdated(refusal.message),
        },
        other => Error::NotYet(other.to_string()),
    }
}
