//! The chart's monitoring objects, and its alerts.

use std::collections::BTreeSet;
use std::process::Command;

use consort_testkit::{failed, succeeded};
use consort_tests::{Chart, helm_template, in_repository, read_from_repository};

const ALERT_TESTS: &str = "tests/chart/alerts.test.yaml";

#[test]
fn the_alerts_pass_their_unit_tests() {
    let mut promtool = Command::new("promtool");
    promtool.args(["test", "rules"]).arg(in_repository(ALERT_TESTS));
    succeeded(promtool.output().expect("promtool is missing: run the tests through `make test`"));
}

#[test]
fn each_alert_is_tested_documented_and_has_a_section_in_the_runbook() {
    let (tests, manual) =
        (read_from_repository(ALERT_TESTS), read_from_repository("docs/monitoring.md"));
    for alert in Chart::render("").alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(tests.contains(&format!("alertname=\"{name}\"")), "{name} has no test");
        assert!(manual.contains(&format!("`{name}`")), "{name} is not in docs/monitoring.md");
        let link = alert["annotations"]["runbook"].as_str().unwrap();
        let (page, anchor) = link.split_once('#').unwrap();
        let anchor_of =
            |line: &str| Some(line.split_once("# ")?.1.to_lowercase().replace(' ', "-"));
        let anchors: BTreeSet<_> =
            read_from_repository(page).lines().filter_map(anchor_of).collect();
        assert!(anchors.contains(anchor), "{link} leads nowhere");
    }
}

#[test]
fn values_choose_the_alerts_labels_and_namespaces() {
    let all = Chart::render("");
    assert_eq!(all.members_monitor()["namespaceSelector"]["any"], true);
    let chosen = Chart::render(
        "monitoring.alerts.except={ConsortBackupOld},monitoring.labels.release=mine,\
         watchNamespaces={a,b}",
    );
    let kept = all.alerts().iter().filter(|alert| alert["alert"] != "ConsortBackupOld");
    assert!(kept.eq(chosen.alerts()) && chosen.alerts().len() < all.alerts().len());
    let namespaces = &chosen.members_monitor()["namespaceSelector"];
    assert_eq!(namespaces, &serde_json::json!({"matchNames": ["a", "b"]}));
    for object in chosen.objects.iter().filter(|object| object["kind"] != "ConfigMap") {
        assert_eq!(object["metadata"]["labels"]["release"], "mine");
    }
    failed(helm_template("monitoring.alerts.except={NoSuch}"), 1, "there is no alert NoSuch");
}
