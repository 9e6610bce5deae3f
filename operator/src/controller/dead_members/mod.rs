//! Takes the members of a dead node out of the clients' Service within seconds.
//!
//! A kubelet reports an unready pod quickly, but a dead node has no kubelet, and Kubernetes takes
//! most of a minute to notice. A client that knows only the Service spends its whole session
//! timeout on one attempt to reach such a pod.
//!
//! So the operator does early what the node controller does late: it sets the pod's `Ready`
//! condition to false. That condition stays the kubelet's, which writes its own view back if it is
//! alive or once it returns. No member therefore needs the operator to get into the Service.
//!
//! Every replica does this, with or without the lease, as the holder may be on the dead node.

mod verdict;

use std::collections::{BTreeSet, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use consort_admin::PlainClient;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use kube::runtime::events::EventType;
use kube::runtime::reflector::{ObjectRef, Store};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep};
use tracing::{Instrument, debug, error_span, warn};

use crate::api::Ensemble;
use crate::api::names::{Names, port};
use crate::causes::with_causes;
use crate::cluster::{Cluster, Error};
use crate::observe::members::{Answers, Hosts};
use crate::observe::{Cache, Snapshot};

/// How often the leader is asked whom it reaches.
///
/// A node that dies in silence leaves seconds to act in. But one whose processes die before its
/// network does closes their connections, and a Java client with one address dials again between
/// one and two seconds later. This period, [`SILENCE`] and the way to the nodes' proxies must
/// together take less than that second.
const PERIOD: Duration = Duration::from_millis(200);
/// A member that takes longer to answer counts as silent. That alone has no consequence.
const SILENCE: Duration = Duration::from_millis(250);
/// How often the lists of Ensembles and of their pods are read again, which costs far more.
const REFRESH: Duration = Duration::from_secs(1);

const REASON: &str = "MemberUnreachable";

/// Finds dead members, and marks their pods as not ready.
pub struct DeadMembers {
    cluster: Cluster,
    plain: PlainClient,
}

impl DeadMembers {
    /// `cluster` should not be shared, so that no call waits behind a burst of reconciles.
    pub fn new(cluster: Cluster, plain: PlainClient) -> Self {
        Self { cluster, plain }
    }

    /// Watches every Ensemble in the store, for ever. One that hangs holds up no other.
    pub async fn watch(&self, ensembles: Store<Ensemble>, cache: Arc<Cache>) {
        let mut refreshes = ticks(REFRESH);
        let mut watches = FuturesUnordered::new();
        let mut watched = HashSet::new();
        loop {
            tokio::select! {
                Some(deleted) = watches.next() => drop(watched.remove(&deleted)),
                _ = refreshes.tick() => {
                    for ensemble in ensembles.state() {
                        let reference = ObjectRef::from_obj(&*ensemble);
                        if watched.insert(reference.clone()) {
                            watches.push(self.watch_until_deleted(reference, &ensembles, &cache));
                        }
                    }
                }
            }
        }
    }

    async fn watch_until_deleted(
        &self,
        reference: ObjectRef<Ensemble>,
        ensembles: &Store<Ensemble>,
        cache: &Cache,
    ) -> ObjectRef<Ensemble> {
        let mut questions = ticks(PERIOD);
        while let Some(ensemble) = ensembles.get(&reference) {
            let names = Names::from(&*ensemble);
            let snapshot = Snapshot::new(ensemble, cache.of(&names));
            let in_service = in_service(&snapshot);
            if snapshot.ensemble.spec.paused || in_service.len() < 2 {
                sleep(REFRESH).await;
                continue;
            }
            let span =
                error_span!("ensemble", namespace = %names.namespace, name = %names.ensemble);
            let read_at = Instant::now();
            let mut dead = Vec::new();
            while dead.is_empty() && read_at.elapsed() < REFRESH {
                questions.tick().await;
                dead = self.find_dead(&snapshot, &in_service).await;
            }
            let writes = dead.into_iter().map(|id| self.take_out(&snapshot, id));
            join_all(writes).instrument(span).await;
        }
        reference
    }

    async fn find_dead(&self, snapshot: &Snapshot, in_service: &BTreeSet<u8>) -> Vec<u8> {
        // While all is well, one question to the last known leader is all that this costs.
        let pod = snapshot.ensemble.status.as_ref().and_then(|status| status.leader.as_ref());
        let last_leader = pod.and_then(|pod| snapshot.names.pod_named(pod));
        let last_leader = last_leader.filter(|id| in_service.contains(id));
        let hosts = snapshot.hosts();
        let mut answers = self.ask(&hosts, |id| Some(id) == last_leader).await;
        let reaches_all = |answer| in_service.iter().all(|&id| verdict::reaches(answer, id));
        if answers.values().any(reaches_all) {
            return Vec::new();
        }

        answers.extend(self.ask(&hosts, |id| Some(id) != last_leader).await);
        let silent = in_service.iter().copied().filter(|id| !answers.contains_key(id));
        let silent = BTreeSet::from_iter(silent);
        if silent.is_empty() {
            return Vec::new();
        }
        // While the silent were waited for, the others may have elected a leader or heard of them.
        let latest = self.ask(&hosts, |id| answers.contains_key(&id)).await;
        verdict::dead(&silent, in_service, &latest)
    }

    async fn ask(&self, hosts: &Hosts, is_asked: impl Fn(u8) -> bool) -> Answers {
        let asked = hosts.iter().filter(|&(&id, _)| is_asked(id));
        let questions = asked.map(|(&id, &host)| async move {
            let address = SocketAddr::new(host, port::METRICS).to_string();
            let answer = self.plain.status(&address, SILENCE).await.ok()?;
            // Another member may have been given the address of a pod that has gone.
            (answer.id == id).then_some((id, answer))
        });
        join_all(questions).await.into_iter().flatten().collect()
    }

    async fn take_out(&self, snapshot: &Snapshot, id: u8) {
        let Some((_, pod)) = snapshot.pods().find(|&(other, _)| other == id) else { return };
        let note = format!(
            "Neither the leader nor the operator can reach {}, so it gets no new clients",
            snapshot.names.pod(id)
        );
        match self.cluster.mark_unready(pod, REASON, &note).await {
            Ok(()) => {
                warn!("{note}");
                self.cluster.announce(&snapshot.ensemble, EventType::Warning, REASON, &note).await;
            }
            Err(error @ Error::Failed { .. }) => {
                let why = with_causes(&error);
                warn!("{why}");
                let (ensemble, type_) = (&snapshot.ensemble, EventType::Warning);
                self.cluster.announce(ensemble, type_, "ChangeFailed", &why).await;
            }
            // Usually another replica was quicker.
            Err(error) => debug!("{}", with_causes(&error)),
        }
    }
}

/// The members whose pods the Service sends clients to.
fn in_service(snapshot: &Snapshot) -> BTreeSet<u8> {
    let pods = snapshot.facts(Answers::new()).pods.into_iter();
    pods.filter(|(_, pod)| pod.ready && !pod.terminating).map(|(id, _)| id).collect()
}

fn ticks(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
