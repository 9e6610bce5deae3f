//! One Ensemble, with objects that the test puts there.

use std::sync::{Arc, LazyLock};

use consort_operator::api::Ensemble;
use consort_operator::cluster::{Kind, Verb, Write};
use consort_operator::observe::members::Answers;
use consort_operator::observe::{Objects, Snapshot};
use consort_operator::pki;
use consort_operator::plan::Reason;
use consort_operator::render::{Blueprint, Installation};
use consort_operator::upkeep::Upkeep;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, from_value, json};

pub static INSTALLATION: LazyLock<Installation> = LazyLock::new(|| Installation {
    image: "consort:1".into(),
    namespace: "consort-system".into(),
    cluster_domain: "corp.example".into(),
    cluster: ["first".into()].into(),
});

pub fn ensemble(spec: Value) -> Ensemble {
    let metadata = json!({"name": "zk", "namespace": "apps", "uid": "zk-uid", "generation": 1});
    from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

pub fn blueprint(ensemble: &Ensemble) -> Blueprint<'_> {
    Blueprint::new(ensemble, None, &INSTALLATION)
}

pub fn snapshot(spec: Value) -> Snapshot {
    Snapshot::new(Arc::new(ensemble(spec)), Objects::default())
}

/// Adds the set and the ready pod of a voter.
pub fn run_voter(snapshot: &mut Snapshot, id: u8) {
    let set =
        blueprint(&snapshot.ensemble).stateful_set(consort_operator::api::names::Set::Voter(id), 1);
    let pod = json!({
        "metadata": {"name": snapshot.names.pod(id), "labels": set["spec"]["template"]["metadata"]["labels"]},
        "spec": {"containers": [], "nodeName": format!("node{id}")},
        "status": {"podIP": format!("10.0.0.{id}"), "conditions": [{"type": "Ready", "status": "True"}]},
    });
    put(&mut snapshot.objects.sets, set);
    put(&mut snapshot.objects.pods, pod);
}

pub fn put<K: Kind>(objects: &mut Vec<Arc<K>>, object: impl Serialize) {
    let object: K = from_value(json!(object)).unwrap();
    objects.retain(|other| other.name_any() != object.name_any());
    objects.push(Arc::new(object));
}

pub fn upkeep(snapshot: &Snapshot, answers: &Answers, reason: Reason) -> Vec<Write> {
    let blueprint = &blueprint(&snapshot.ensemble);
    let certificates = &pki::renew(blueprint, snapshot, answers).unwrap();
    let (seen, plan) = (&snapshot.facts(answers.clone()), &reason.wait(""));
    Upkeep { blueprint, snapshot, seen, plan, certificates }.writes()
}

/// Stores the whole objects that one pass writes, and counts them.
pub fn keep_up(snapshot: &mut Snapshot, answers: &Answers) -> usize {
    let mut writes = upkeep(snapshot, answers, Reason::Starting);
    writes.retain(|write| write.verb == Verb::Apply);
    let objects = &mut snapshot.objects;
    for Write { object, .. } in writes.clone() {
        match object["kind"].as_str().unwrap() {
            "ConfigMap" => put(&mut objects.config_maps, object),
            "CronJob" => put(&mut objects.cron_jobs, object),
            "NetworkPolicy" => put(&mut objects.policies, object),
            "Secret" => put(&mut objects.secrets, object),
            "Service" => put(&mut objects.services, object),
            other => panic!("upkeep writes a {other}"),
        }
    }
    writes.len()
}

/// A snapshot with everything that upkeep makes: the CAs in one pass, their leaves in the next.
pub fn kept_up(spec: Value) -> Snapshot {
    let mut snapshot = snapshot(spec);
    (0..2).for_each(|_| assert_ne!(keep_up(&mut snapshot, &Answers::new()), 0));
    snapshot
}
