use std::sync::Arc;

use consort_operator::observe::members::Answers;
use consort_operator::observe::{Snapshot, named};
use consort_operator::plan::Reason;
use serde_json::{Value, json};

use crate::fixture::{ensemble, keep_up, kept_up, put, run_voter, upkeep};

fn writes(snapshot: &Snapshot, reason: Reason) -> Vec<String> {
    upkeep(snapshot, &Answers::new(), reason).iter().map(ToString::to_string).collect()
}

fn claim(id: u8, size: &str) -> Value {
    json!({
        "metadata": {"name": format!("data-zk-voter-{id}-0")},
        "spec": {"resources": {"requests": {"storage": size}}},
        "status": {"phase": "Bound"},
    })
}

#[test]
fn nothing_is_written_until_something_is_edited_or_unwanted() {
    let mut snapshot = kept_up(json!({"tls": {}, "backup": {"schedule": "@daily", "claim": "c"}}));
    let theirs = json!({"metadata": {"name": "theirs", "labels": {"consort.dev/ensemble": "zk"}}});
    put(&mut snapshot.objects.services, theirs);
    assert_eq!(writes(&snapshot, Reason::Settled), [""; 0]);

    Arc::make_mut(&mut snapshot.objects.services[0]).spec.as_mut().unwrap().selector = None;
    snapshot.ensemble = Arc::new(ensemble(json!({"tls": {}})));
    let expected = [
        "delete Service zk-admin",
        "write Service zk-client",
        "delete NetworkPolicy zk-tasks",
        "delete CronJob zk-backup",
    ];
    assert_eq!(writes(&snapshot, Reason::Settled), expected);
}

#[test]
fn only_claims_in_use_that_are_too_small_grow() {
    let mut snapshot = kept_up(json!({"storage": {"size": "1.5Gi"}}));
    (1..=3).for_each(|id| run_voter(&mut snapshot, id));
    for (id, size) in [(1, "1536Mi"), (2, "1600M"), (3, "2Gi"), (4, "1Gi")] {
        put(&mut snapshot.objects.claims, claim(id, size));
    }
    assert_eq!(
        writes(&snapshot, Reason::Settled),
        ["write PersistentVolumeClaim data-zk-voter-2-0"]
    );
}

#[test]
fn a_claim_without_a_pod_is_deleted_only_if_the_spec_says_so_and_all_is_settled() {
    for (reclaim, reason, is_deleted) in [
        ("Delete", Reason::Settled, true),
        ("Delete", Reason::Stopped, false),
        ("Delete", Reason::Resizing, false),
        ("Retain", Reason::Settled, false),
    ] {
        let mut snapshot = kept_up(json!({"storage": {"reclaim": reclaim}}));
        put(&mut snapshot.objects.claims, claim(3, "10Gi"));
        let deletes = writes(&snapshot, reason).iter().any(|write| write.starts_with("delete"));
        assert_eq!(deletes, is_deleted, "{reclaim} while {reason:?}");
    }
}

#[test]
fn the_connect_strings_follow_the_voters_and_the_open_ports() {
    let one = |port: u16| format!("zk-voter-1-0.zk-peers:{port}");
    let three = "zk-voter-1-0.zk-peers:2181,zk-voter-2-0.zk-peers:2181,\
                 zk-voter-3-0.zk-peers:2181";
    let mut snapshot = kept_up(json!({}));
    for (spec, expected) in [
        (
            json!({"replicas": 1, "tls": {}}),
            json!({"connectString": one(2181), "secureConnectString": one(2281)}),
        ),
        (
            json!({"replicas": 1, "tls": {"required": true}}),
            json!({"connectString": one(2281), "secureConnectString": one(2281)}),
        ),
        (json!({"observers": {"replicas": 2}}), json!({"connectString": three})),
    ] {
        snapshot.ensemble = Arc::new(ensemble(spec));
        keep_up(&mut snapshot, &Answers::new());
        let published = named(&snapshot.objects.config_maps, "zk-connect").unwrap();
        assert_eq!(json!(published.data), expected);
    }
}
