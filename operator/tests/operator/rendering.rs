use std::fs;

use consort_config::Config;
use consort_operator::api::names::Set;
use consort_operator::api::{Ensemble, annotation, request};
use consort_operator::json::digest;
use consort_operator::plan::Record;
use consort_operator::render::{Blueprint, Installation};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::fixture::{INSTALLATION, blueprint, ensemble};
use crate::generated::ROOT;

const VOTER: Set = Set::Voter(1);

/// What the server makes of the files in an observer's pod.
fn as_the_server_reads_it(ensemble: &Ensemble) -> Config {
    let (blueprint, directory) = (blueprint(ensemble), tempfile::tempdir().unwrap());
    let template = json!(blueprint.template(Set::Observers));
    let text = template["metadata"]["annotations"][annotation::ZOO_CFG].as_str().unwrap();
    let shared = blueprint.config_map(&[1, 2, 3].into(), "");
    let path = |name| directory.path().join(name);
    fs::write(path("servers.cfg"), &shared.data.unwrap()["servers.cfg"]).unwrap();
    fs::write(
        path("zoo.cfg"),
        text.replace("/etc/consort/shared", directory.path().to_str().unwrap()),
    )
    .unwrap();
    Config::load(&path("zoo.cfg"), Some(101)).unwrap()
}

#[test]
fn the_server_takes_every_setting_of_every_example() {
    let examples = fs::read_dir(format!("{ROOT}/manifests/examples")).unwrap();
    let texts = examples.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    let fullest = json!({"tls": {"clientAuth": "Need"}, "auth": {"usersSecret": "a", "superUserSecret": "b"}});
    for ensemble in
        texts.map(|text| serde_yaml::from_str(&text).unwrap()).chain([ensemble(fullest)])
    {
        let config = as_the_server_reads_it(&ensemble);
        assert_eq!(config.ignored.len(), 0, "{:?}", config.ignored);
        assert_eq!(config.peers.servers.len(), 3);
    }
}

#[test]
fn a_setting_cannot_add_or_swallow_a_line() {
    for value in ["x\\", r"x\u000adataDir=/tmp", "é: =x"] {
        let config =
            as_the_server_reads_it(&ensemble(json!({"config": {"sasl.serverconfig": value}})));
        assert_eq!(config.auth.jaas_section, value);
        assert_eq!(config.storage.data_dir.to_str(), Some("/data"));
        assert!(config.peers.tls.is_some());
    }
}

#[test]
fn settings_that_would_stop_the_server_are_refused_before_any_pod_gets_them() {
    let check = |config: Value| blueprint(&ensemble(json!({"config": config}))).validate_config();
    for (config, named) in [
        (json!({"tickTime": "soon"}), "tickTime"),
        (json!({"sasl.serverconfig": "x\ndataDir=/tmp"}), "control character"),
        (json!({"minSessionTimeout": "9000", "maxSessionTimeout": "8000"}), "minSessionTimeout"),
        (json!({"zookeeper.dataDir": "/tmp"}), "the operator owns"),
        (json!({"zookeeper.zookeeper.dynamicConfigFile": "/missing"}), "the operator owns"),
    ] {
        assert!(check(config.clone()).unwrap_err().to_string().contains(named), "{config}");
    }
    assert!(check(json!({"tickTiem": "1"})).unwrap()[0].starts_with("tickTiem: "));
}

#[test]
fn only_what_pods_are_made_from_changes_their_revision() {
    let revision = |spec: &Value| blueprint(&ensemble(spec.clone())).revision(VOTER);
    // If this changes, upgrading the operator restarts every ensemble.
    assert_eq!(revision(&json!({})), "32be9ecfb6");
    for spec in [
        json!({"replicas": 5, "observers": {"replicas": 1, "pod": {"labels": {"a": "b"}}}}),
        json!({"storage": {"size": "1Ti"}, "service": {"type": "NodePort"}, "backup": {"claim": "c"}}),
        json!({"certificates": {"lifetime": "1h"}, "paused": true}),
    ] {
        assert_eq!(revision(&spec), revision(&json!({})), "{spec}");
    }
    for spec in [
        json!({"image": "other"}),
        json!({"config": {"tickTime": "1"}}),
        json!({"tls": {}}),
        json!({"pod": {"securityContext": {}}}),
    ] {
        assert_ne!(revision(&spec), revision(&json!({})), "{spec}");
    }
}

#[test]
fn a_new_operator_keeps_the_old_image_until_a_restart_is_requested() {
    let upgraded = Installation { image: "consort:2".into(), ..INSTALLATION.clone() };
    let mut record = Record { default_image: Some("consort:1".into()), ..Record::default() };
    record.handled.restart = Some("monday".into());
    for (asked, image) in
        [(Some("monday"), "consort:1"), (None, "consort:1"), (Some("tuesday"), "consort:2")]
    {
        let mut ensemble = ensemble(json!({}));
        ensemble.annotations_mut().extend(asked.map(|it| (request::RESTART.into(), it.into())));
        assert_eq!(Blueprint::new(&ensemble, Some(&record), &upgraded).image, image);
    }
}

#[test]
fn a_backups_path_cannot_name_a_secret_in_the_jobs_environment() {
    let s3 = json!({"bucket": "b", "credentialsSecret": "s"});
    let ensemble = ensemble(json!({"backup": {"path": "$(AWS_SECRET_ACCESS_KEY)", "s3": s3}}));
    let job = json!(blueprint(&ensemble).backup_job("now").unwrap());
    let args = &job["spec"]["template"]["spec"]["containers"][0]["args"];
    assert_eq!(args[1], "--out=s3://b/$$(AWS_SECRET_ACCESS_KEY)/");
}

#[test]
fn the_pod_template_does_not_change_by_accident() {
    // If this changes, every Ensemble reports `updateWaiting` once its operator is upgraded.
    assert_eq!(digest(blueprint(&ensemble(json!({}))).template(VOTER)), "dcf5f72c25");
}

#[test]
fn a_claim_template_holds_only_what_the_spec_asks_for() {
    let set = json!(blueprint(&ensemble(json!({}))).stateful_set(VOTER, 1));
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    assert_eq!(
        set["spec"]["volumeClaimTemplates"],
        json!([{"metadata": {"name": "data"}, "spec": spec}])
    );
}
