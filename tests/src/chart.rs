//! The monitoring objects that the operator's chart installs.

use std::process::{Command, Output};

use consort_testkit::succeeded;
use serde::Deserialize;
use serde_json::Value;

use crate::in_repository;

/// Has Helm render the monitoring objects, all of them enabled, with these further `--set` values.
pub fn helm_template(values: &str) -> Output {
    let enabled =
        ["podMonitors", "alerts", "dashboard"].map(|it| format!("monitoring.{it}.enabled=true"));
    Command::new("helm")
        .args(["template", "consort"])
        .arg(in_repository("charts/consort-operator"))
        .args(["--kube-version=1.33.0", "--show-only=templates/monitoring.yaml"])
        .arg(format!("--set={},{values}", enabled.join(",")))
        .output()
        .expect("helm is missing: run the tests through `make test`")
}

/// What the chart installs for monitoring.
pub struct Chart {
    /// The Kubernetes objects, in the order that Helm printed them.
    pub objects: Vec<Value>,
}

impl Chart {
    /// Renders it with everything enabled, and with these further `--set` values.
    pub fn render(values: &str) -> Self {
        let manifests = succeeded(helm_template(values));
        let documents = serde_yaml::Deserializer::from_str(&manifests);
        Self { objects: documents.map(|document| Value::deserialize(document).unwrap()).collect() }
    }

    fn object(&self, kind: &str, name: &str) -> &Value {
        let is_wanted = |it: &&Value| it["kind"] == kind && it["metadata"]["name"] == name;
        self.objects.iter().find(is_wanted).expect(kind)
    }

    /// The spec of the PodMonitor that scrapes the members.
    pub fn members_monitor(&self) -> &Value {
        &self.object("PodMonitor", "consort-operator-members")["spec"]
    }

    /// The spec of the PrometheusRule, which Prometheus can load as a rule file.
    pub fn rule_file(&self) -> &Value {
        &self.object("PrometheusRule", "consort-operator")["spec"]
    }

    /// The alerting rules in that file.
    pub fn alerts(&self) -> &[Value] {
        self.rule_file()["groups"][0]["rules"].as_array().unwrap()
    }

    /// The Grafana dashboard, parsed from its ConfigMap.
    pub fn dashboard(&self) -> Value {
        let file = &self.object("ConfigMap", "consort-operator-dashboard")["data"]["consort.json"];
        serde_json::from_str(file.as_str().unwrap()).unwrap()
    }
}
