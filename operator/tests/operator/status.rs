//! What the status and the Events say.

mod after_acting;

use std::sync::Arc;

use consort_admin::{
    EnsembleVersion, Follower, HoldReason, HoldsBack, Member, Membership, Role, ServerState,
    Status, TreeMemory,
};
use consort_operator::api::EnsembleStatus;
use consort_operator::observe::Snapshot;
use consort_operator::plan::{Advice, Origin, Plan, Reason, Record, View, plan};
use consort_operator::status::{Report, events};
use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::json;

use crate::fixture::{blueprint, put, run_voter, snapshot};

fn founded() -> Snapshot {
    let mut snapshot = snapshot(json!({"image": "consort:1"}));
    (1..=3).for_each(|id| run_voter(&mut snapshot, id));
    let blueprint = blueprint(&snapshot.ensemble);
    let record = Record { origin: Origin::Founded { ensemble: "e".into() }, ..Record::default() };
    put(&mut snapshot.objects.config_maps, blueprint.record(&record));
    put(&mut snapshot.objects.budgets, blueprint.budget(2));
    snapshot
}

/// The status while `serving` serve under the first of them, and the others are silent.
fn status(snapshot: &Snapshot, serving: &[u8]) -> EnsembleStatus {
    status_with_answers(snapshot, serving, |_| Status::default())
}

/// `rest` gives what else each member says.
fn status_with_answers(
    snapshot: &Snapshot,
    serving: &[u8],
    rest: impl Fn(u8) -> Status,
) -> EnsembleStatus {
    let voter = |id: u8| Member {
        id,
        role: Role::Voter,
        address: snapshot.names.peer_address(id),
        incarnation: Some(id.to_string()),
    };
    let answer = |&id: &u8| Status {
        id,
        state: if id == serving[0] { ServerState::Leading } else { ServerState::Following },
        serving: true,
        zxid: snapshot.now.as_second().unsigned_abs(),
        incarnation: id.to_string(),
        ensemble: Some("e".into()),
        membership: Some(Membership {
            version: 1,
            settled: true,
            members: [1, 2, 3].map(voter).into(),
        }),
        followers: serving[1..].iter().map(|&id| Follower { id, synced: true, lag: 0 }).collect(),
        ..rest(id)
    };
    let blueprint = &blueprint(&snapshot.ensemble);
    let answers = serving.iter().map(answer).map(|answer| (answer.id, answer)).collect();
    let (want, seen) = (blueprint.wanted(), snapshot.facts(answers));
    let (view, places) = (&View::new(&want, &seen), &snapshot.places(None));
    Report {
        blueprint,
        snapshot,
        view,
        plan: &plan(view),
        places,
        certificate_expiry: None,
        errors: &[],
    }
    .status()
}

fn true_conditions(status: &EnsembleStatus) -> Vec<&str> {
    status.conditions.iter().map(|it| it.type_.as_str()).filter(|type_| status.is(type_)).collect()
}

#[test]
fn time_and_writes_change_nothing_in_the_status() {
    let mut snapshot = founded();
    let first = status(&snapshot, &[1, 2, 3]);
    assert_eq!(true_conditions(&first), ["Ready", "Available", "Resilient"]);
    Arc::make_mut(&mut snapshot.ensemble).status = Some(first.clone());
    snapshot.now += SignedDuration::from_hours(1);
    assert_eq!(status(&snapshot, &[1, 2, 3]), first);
    assert_eq!(events(&first, &first), []);
}

#[test]
fn a_crashing_member_is_named_with_its_last_words_and_announced_once() {
    let mut snapshot = founded();
    let healthy = status(&snapshot, &[1, 2, 3]);
    let crashing = json!({"containerStatuses": [{
        "name": "consort", "image": "", "imageID": "", "ready": false, "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 74, "message": "starting\nthe disk is full\n"}},
    }]});
    Arc::make_mut(&mut snapshot.objects.pods[0]).status = serde_json::from_value(crashing).unwrap();
    let after = status(&snapshot, &[2, 3]);
    assert_eq!(true_conditions(&after), ["Available", "Degraded"]);
    assert_eq!(after.ready_voters, "2/3");
    let notes = Vec::from_iter(events(&healthy, &after).into_iter().map(|event| event.note));
    assert_eq!(
        notes,
        ["zk-voter-2-0 leads", "Waiting: zk-voter-1-0 exited with code 74: the disk is full"]
    );
    assert_eq!(events(&after, &after), []);
}

#[test]
fn a_zone_that_holds_the_quorum_is_named_and_leaves_the_ensemble_ready() {
    let mut snapshot = founded();
    for (pod, zone) in snapshot.objects.pods.iter_mut().zip(["east", "west", "west"]) {
        Arc::make_mut(pod).labels_mut().insert("topology.kubernetes.io/zone".into(), zone.into());
    }
    let status = status(&snapshot, &[1, 2, 3]);
    assert_eq!(true_conditions(&status), ["Ready", "Available"]);
    assert_eq!(
        status.condition("Resilient").unwrap().message,
        "Losing zone west would lose the quorum"
    );
}

#[test]
fn the_version_in_force_is_shown_with_the_members_that_hold_it_back() {
    let shown = |serving: &[u8], version_of: &dyn Fn(u8) -> Option<EnsembleVersion>| {
        let rest = |id| Status { ensemble_version: version_of(id), ..Status::default() };
        let status = status_with_answers(&founded(), serving, rest);
        let members = status.version_held_back_by.iter();
        let members = Vec::from_iter(members.map(|(pod, reason)| format!("{pod} {reason}")));
        (status.ensemble_version, members.join(", "))
    };
    let version = |in_force, held_back_by: &[HoldsBack]| EnsembleVersion {
        in_force,
        supported: 2,
        held_back_by: held_back_by.into(),
    };

    let under_an_older_leader = shown(&[1, 2, 3], &|id| (id == 2).then(|| version(1, &[])));
    let older = "zk-voter-1-0 OlderRelease, zk-voter-3-0 OlderRelease";
    assert_eq!(under_an_older_leader, (Some(1), older.into()));

    let down = [HoldsBack { id: 3, reason: HoldReason::NotCaughtUp }];
    let with_one_down = shown(&[1, 2], &|id| Some(version(1, if id == 1 { &down } else { &[] })));
    assert_eq!(with_one_down, (Some(1), "zk-voter-3-0 NotCaughtUp".into()));

    assert_eq!(shown(&[1, 2, 3], &|_| Some(version(2, &[]))), (Some(2), String::new()));
    assert_eq!(shown(&[], &|_| None), (None, String::new()));
}

#[test]
fn a_tree_that_fills_up_is_reported_once_beforehand_and_once_when_it_is_full() {
    let at = |bytes| {
        status_with_answers(&founded(), &[1, 2, 3], |id| {
            let capacity_bytes = if id == 2 { 100 } else { 200 };
            let memory = TreeMemory { bytes, capacity_bytes, limit_bytes: Some(100) };
            Status { tree_memory: Some(memory), ..Status::default() }
        })
    };
    let pressure = |bytes| at(bytes).condition("MemoryPressure").cloned().unwrap();
    assert_eq!([80, 81, 100].map(|bytes| pressure(bytes).status), ["False", "True", "True"]);
    assert!(pressure(81).message.contains("zk-voter-2-0"));

    let warnings = |before, after| {
        let events = events(&at(before), &at(after));
        Vec::from_iter(events.into_iter().map(|event| (event.is_warning, event.reason)))
    };
    assert_eq!(warnings(80, 81), [(true, "TreeNearlyFull".to_owned())]);
    assert_eq!(warnings(81, 90), []);
    assert_eq!(warnings(90, 100), [(true, "TreeFull".to_owned())]);
}

#[test]
fn a_message_ends_with_the_annotation_that_it_advises() {
    let message = |advice| Plan { advice: Some(advice), ..Reason::QuorumLost.wait("") }.to_string();
    let last_word = |advice| message(advice).rsplit(' ').next().unwrap().to_owned();
    let pod = || "zk-voter-3-0".to_owned();
    assert_eq!(last_word(Advice::Replace { pod: pod() }), "consort.dev/replace=zk-voter-3-0");
    assert_eq!(
        last_word(Advice::Recover { pod: pod(), observer_ahead: None }),
        "consort.dev/recover=zk-voter-3-0"
    );

    let behind = Advice::Recover { pod: pod(), observer_ahead: Some("zk-observer-0".into()) };
    assert!(message(behind.clone()).contains("that zk-observer-0 holds"));
    assert_eq!(last_word(behind), "consort.dev/recover=zk-voter-3-0/even-if-behind");
}
