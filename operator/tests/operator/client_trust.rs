//! What demanding certificates of clients comes to, and how long their CA lasts.

use std::sync::Arc;

use consort_operator::api::names::Set;
use consort_operator::api::{annotation, crd};
use consort_operator::cluster::Verb;
use consort_operator::observe::Snapshot;
use consort_operator::observe::members::Answers;
use consort_operator::plan::Reason;
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use crate::fixture::{blueprint, ensemble, kept_up, upkeep};

const FOR_CLIENTS: [&str; 3] = ["zk-client-issuer", "zk-client-tls", "zk-server-tls"];

#[test]
fn demanding_certificates_closes_the_plain_port_unless_the_spec_keeps_it_open() {
    for (tls, is_closed) in [
        (json!({"clientAuth": "Need"}), true),
        (json!({"clientAuth": "Need", "required": false}), false),
        (json!({"clientAuth": "Want"}), false),
        (json!({"required": true}), true),
    ] {
        let ensemble = ensemble(json!({"tls": tls}));
        let blueprint = blueprint(&ensemble);
        let template = json!(blueprint.template(Set::Voter(1)));
        let zoo_cfg = template["metadata"]["annotations"][annotation::ZOO_CFG].as_str().unwrap();
        assert_eq!(zoo_cfg.contains("clientPortAddress=127.0.0.1"), is_closed, "{tls}");
        let ports = json!(blueprint.services())[0]["spec"]["ports"].to_string();
        assert_eq!(ports.contains("2181"), !is_closed, "{tls}");
    }
    // A default would be stored, and then pass for something that was written.
    let spec = &crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    assert_eq!(spec["properties"]["tls"]["properties"]["required"].get("default"), None);
}

#[test]
fn dropping_a_required_that_changes_nothing_restarts_no_member() {
    let revision = |tls: Value| blueprint(&ensemble(json!({"tls": tls}))).revision(Set::Voter(1));
    assert_eq!(revision(json!({})), revision(json!({"required": false})));
    let need = revision(json!({"clientAuth": "Need"}));
    assert_eq!(need, revision(json!({"clientAuth": "Need", "required": true})));
    assert_ne!(need, revision(json!({"clientAuth": "Need", "required": false})));
}

/// Carries out upkeep's changes of owner, and names the Secrets that would outlive the Ensemble.
fn unowned_secrets(snapshot: &mut Snapshot) -> Vec<String> {
    for write in upkeep(snapshot, &Answers::new(), Reason::Settled) {
        assert_eq!(write.verb, Verb::Patch, "{write}");
        let metadata = &write.object["metadata"];
        let mut secrets = snapshot.objects.secrets.iter_mut();
        let secret = secrets.find(|it| metadata["name"] == it.name_any()).unwrap();
        Arc::make_mut(secret).metadata.owner_references =
            from_value(metadata["ownerReferences"].clone()).unwrap();
    }
    assert!(upkeep(snapshot, &Answers::new(), Reason::Settled).is_empty());
    let unowned = snapshot.objects.secrets.iter().filter(|it| it.owner_references().is_empty());
    let mut names = Vec::from_iter(unowned.map(|secret| secret.name_any()));
    names.sort();
    names
}

#[test]
fn the_clients_ca_outlives_the_ensemble_exactly_when_the_data_does() {
    let mut snapshot = kept_up(json!({"tls": {}}));
    assert_eq!(unowned_secrets(&mut snapshot), FOR_CLIENTS);
    snapshot.ensemble = Arc::new(ensemble(json!({"tls": {}, "storage": {"reclaim": "Delete"}})));
    assert_eq!(unowned_secrets(&mut snapshot), [""; 0]);
    // They start out owned, which is how the released operator leaves them.
    snapshot.ensemble = Arc::new(ensemble(json!({"tls": {}})));
    assert_eq!(unowned_secrets(&mut snapshot), FOR_CLIENTS);
}
