//! Carries out one step. Each write names the UID or version of what the step was planned on.

use std::net::SocketAddr;

use consort_admin::{Addresses, Client, Founding, HandOver, MembershipChange, Reason};
use futures::future::join_all;
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use tracing::debug;

use crate::api::names::{Set, part, port};
use crate::api::{annotation, label};
use crate::causes::with_causes;
use crate::cluster::{self, Cluster, Kind, Verb, Write};
use crate::observe::members::{Admin, Answers, Hosts, NoAnswer};
use crate::observe::{Snapshot, named};
use crate::plan::{Record, Removal, Step};
use crate::render::Blueprint;
use crate::upkeep::ensure;

/// Why a pass could not do what it planned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A call to the API server failed.
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    /// An object or a member that the step needs no longer exists.
    #[error("what the step needs has gone")]
    Gone,
    /// The object to delete is terminating already, and has yet to go.
    #[error("a finalizer holds an object that is being deleted")]
    HeldByFinalizer,
    /// A member refused the step, or did not answer.
    #[error("the request to {pod} failed")]
    Member {
        /// The member's pod.
        pod: String,
        /// What it said, or why it said nothing.
        source: consort_admin::Error,
    },
    /// A member answers on its plain port only, which is not enough to take a step on.
    #[error("the admin port of {pod} fails")]
    AdminPort {
        /// The member's pod.
        pod: String,
        /// What came of asking it.
        source: NoAnswer,
    },
}

/// What an [`Error`] means for the status, and for the next pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Something changed since it was read. The next pass will see that, and nobody is told.
    Outdated,
    /// Refused for now, and for a good reason. The conditions say so after "Not yet".
    NotYet,
    /// A person may have to act. The conditions have the reason `ChangeFailed`.
    Failed,
}

impl Error {
    /// Whether to plan again at once, to wait, or to raise the alarm.
    pub fn severity(&self) -> Severity {
        match self {
            Self::Cluster(cluster::Error::Outdated { .. }) | Self::Gone => Severity::Outdated,
            Self::Cluster(cluster::Error::NotYet { .. }) => Severity::NotYet,
            Self::Cluster(cluster::Error::Failed { .. }) => Severity::Failed,
            Self::Member { source: consort_admin::Error::Refused(refusal), .. } => {
                match refusal.reason {
                    Reason::Invalid => Severity::Failed,
                    Reason::NoQuorum => Severity::NotYet,
                    _ => Severity::Outdated,
                }
            }
            Self::Member { .. } | Self::AdminPort { .. } | Self::HeldByFinalizer => {
                Severity::NotYet
            }
        }
    }
}

/// Takes steps for one Ensemble.
pub struct Actor<'a> {
    /// For steps that write Kubernetes objects.
    pub cluster: &'a Cluster,
    /// For steps that members take.
    pub admin: &'a Admin,
    /// Renders the objects that a step creates.
    pub blueprint: &'a Blueprint<'a>,
    /// What the step was planned on. It must come straight from the API server, as the cache holds
    /// only parts of objects.
    pub snapshot: &'a Snapshot,
}

impl Actor<'_> {
    /// Makes the step's calls to members and then its writes, and stops at the first that fails.
    pub async fn take(&self, step: &Step) -> Result<(), Error> {
        let writes = self.writes(step).ok_or(Error::Gone)?;
        match step {
            Step::Found(founding) => self.found(founding).await?,
            Step::Reconfigure { leader, change } => self.reconfigure(*leader, change).await?,
            Step::Guarded { leader, version, .. } => self.guard(*leader, *version, &writes).await?,
            Step::HandOver { leader, to } => self.hand_over(*leader, to).await?,
            _ => {}
        }
        for write in &writes {
            self.cluster.write(&self.snapshot.names.namespace, write).await?;
        }
        Ok(())
    }

    /// Commits an empty change of membership, which raises its version. Any promotion or demotion
    /// that was planned on the old version is then refused as stale. If one got there first, this
    /// is refused instead, and the writes are not made.
    async fn guard(&self, leader: u8, version: u64, writes: &[Write]) -> Result<(), Error> {
        // Each new version wakes every watcher of the configuration, so a step that is refused, or
        // has nothing left to do, must not make one at each try.
        if writes.is_empty() {
            return Err(Error::HeldByFinalizer);
        }
        for write in writes {
            self.cluster.rehearse(&self.snapshot.names.namespace, write).await?;
        }
        let no_change = MembershipChange { expected_version: version, ..Default::default() };
        self.reconfigure(leader, &no_change).await
    }

    async fn reconfigure(&self, leader: u8, change: &MembershipChange) -> Result<(), Error> {
        let outcome = self.member(leader)?.change_membership(change).await;
        outcome.map(drop).map_err(|source| self.member_error(leader, source))
    }

    async fn hand_over(&self, leader: u8, successors: &[u8]) -> Result<(), Error> {
        let client = self.member(leader)?;
        let ask = |to| async move { client.hand_over(&HandOver { to }).await };
        offer_in_turn(successors, ask).await.map_err(|source| self.member_error(leader, source))
    }

    fn member(&self, id: u8) -> Result<&Client, Error> {
        self.admin.member(id).ok_or(Error::Gone)
    }

    fn member_error(&self, id: u8, source: consort_admin::Error) -> Error {
        Error::Member { pod: self.snapshot.names.pod(id), source }
    }

    /// `None` if something that the step needs has gone.
    fn writes(&self, step: &Step) -> Option<Vec<Write>> {
        let Self { blueprint, snapshot: Snapshot { names, objects, .. }, .. } = self;
        let create = |job: Job| Write::new(Verb::Create, &job);
        let existing = |set| named(&objects.sets, &names.set(set));
        let only_if_uid = |write: Write, uid: &str| vec![write.with(&["metadata", "uid"], uid)];
        Some(match step {
            Step::Record(record) => vec![self.record(record)],
            Step::Budget(Some(least)) => ensure(&objects.budgets, [blueprint.budget(*least)]),
            Step::Budget(None) => delete(named(&objects.budgets, &names.of(part::VOTERS))?),
            Step::Scale(scales) => self.scale(scales),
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
                only_if_uid(write, uid)
            }
            Step::DeleteClaim { id, uid } => only_if_uid(
                Write::to(Verb::Delete, named(&objects.claims, &names.claim(*id))?),
                uid,
            ),
            Step::Seed(seeding) => vec![create(blueprint.seed_job(seeding)?)],
            Step::SetAside(id, task) => vec![create(blueprint.set_aside_job(*id, task))],
            Step::BackUp(record) => {
                let job = blueprint.backup_job(record.handled.backup.as_ref()?)?;
                let is_new = named(&objects.jobs, job.metadata.name.as_ref()?).is_none();
                is_new.then(|| create(job)).into_iter().chain([self.record(record)]).collect()
            }
            Step::Nothing | Step::Found(_) | Step::Reconfigure { .. } | Step::HandOver { .. } => {
                Vec::new()
            }
        })
    }

    fn scale(&self, scales: &[(Set, u8)]) -> Vec<Write> {
        let Snapshot { names, objects, .. } = self.snapshot;
        let mut writes = Vec::new();
        // This changes nothing, but fails if the budget that allowed for these pods has changed.
        if let Some(budget) = named(&objects.budgets, &names.of(part::VOTERS)) {
            writes.push(Write::to(Verb::Patch, budget).unless_changed(budget));
        }
        for &(set, replicas) in scales {
            writes.push(match named(&objects.sets, &names.set(set)) {
                Some(read) => Write::to(Verb::Patch, read)
                    .unless_changed(read)
                    .with(&["spec", "replicas"], replicas),
                None => {
                    Write { verb: Verb::Create, object: self.blueprint.stateful_set(set, replicas) }
                }
            });
        }
        writes
    }

    fn record(&self, record: &Record) -> Write {
        let Snapshot { names, objects, .. } = self.snapshot;
        let object = self.blueprint.record(record);
        match named(&objects.config_maps, &names.of(part::RECORD)) {
            Some(read) => Write::new(Verb::Replace, &object).unless_changed(read),
            None => Write::new(Verb::Create, &object),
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
        let calls = founding.members.iter().map(|founder| async move {
            let Some(client) = self.admin.member_with_short_deadline(founder.id) else {
                return Ok(());
            };
            client.found(founding).await.map_err(|source| self.member_error(founder.id, source))
        });
        join_all(calls).await.into_iter().collect()
    }
}

/// Asks for a hand-over to each successor until the leader accepts one. With none, it chooses.
async fn offer_in_turn<F>(
    successors: &[u8],
    mut ask: impl FnMut(Option<u8>) -> F,
) -> Result<(), consort_admin::Error>
where
    F: Future<Output = Result<(), consort_admin::Error>>,
{
    let Some((&last, others)) = successors.split_last() else { return ask(None).await };
    for &successor in others {
        match ask(Some(successor)).await {
            Err(consort_admin::Error::Refused(refusal)) if refusal.reason == Reason::NoQuorum => {}
            outcome => return outcome,
        }
    }
    ask(Some(last)).await
}

/// Tells members where the others are now, as DNS can be half a minute behind.
pub async fn hint_addresses(admin: &Admin, hosts: &Hosts, answers: &Answers) {
    let peer = |(&id, &host)| (id, SocketAddr::new(host, port::PEER));
    let addresses = &Addresses::from_iter(hosts.iter().map(peer));
    let listeners = answers.keys().filter_map(|&id| admin.member_with_short_deadline(id));
    let calls = listeners.map(|member| async move { member.hint_addresses(addresses).await });
    for error in join_all(calls).await.into_iter().filter_map(Result::err) {
        debug!("Cannot pass on addresses: {}", with_causes(&error));
    }
}

/// Nothing, if it is being deleted already.
fn delete(object: &impl Kind) -> Vec<Write> {
    let is_there = object.meta().deletion_timestamp.is_none();
    Vec::from_iter(is_there.then(|| Write::to(Verb::Delete, object)))
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use consort_admin::Refusal;

    use super::*;

    /// Whether a leader that accepts only member 2 hands over, and whom it is offered.
    async fn offer(successors: &[u8]) -> (bool, Vec<Option<u8>>) {
        let mut offered = Vec::new();
        let ask = |to| {
            offered.push(to);
            let refusal = Refusal { reason: Reason::NoQuorum, message: String::new() };
            ready(if to == Some(2) { Ok(()) } else { Err(consort_admin::Error::Refused(refusal)) })
        };
        (offer_in_turn(successors, ask).await.is_ok(), offered)
    }

    #[tokio::test]
    async fn a_successor_that_the_leader_refuses_is_followed_by_the_next() {
        assert_eq!(offer(&[1, 2, 3]).await, (true, vec![Some(1), Some(2)]));
        assert_eq!(offer(&[1, 3]).await, (false, vec![Some(1), Some(3)]));
        assert_eq!(offer(&[]).await, (false, vec![None]));
    }
}
