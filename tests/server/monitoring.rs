//! Metrics, as a real Prometheus sees them.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use consort_testkit::{Authority, Ensemble, Member, Port, Running, Session, succeeded, wait_until};
use consort_tests::{Chart, read_from_repository};
use consort_wire::{Create, CreateMode, ErrorCode, Request};
use serde_json::{Value, json};

use crate::support::{http, metric, page, peer_tls, server, write};

struct Prometheus {
    port: Port,
    _process: Running,
}

impl Prometheus {
    /// Scrapes as the chart's PodMonitor asks, with the labels that discovery gives a pod.
    fn start(servers: &Ensemble, chart: &Chart) -> Self {
        let target = |member: &Member| {
            let labels = json!({
                "namespace": "apps",
                "pod": format!("zk-voter-{}-0", member.id),
                "__meta_kubernetes_pod_label_consort_dev_ensemble": "zk",
            });
            json!({"targets": [member.ports.http.address()], "labels": labels})
        };
        let relabelings =
            chart.members_monitor()["podMetricsEndpoints"][0]["relabelings"].to_string();
        let relabelings = relabelings.replace("sourceLabels", "source_labels");
        let relabelings = relabelings.replace("targetLabel", "target_label");
        let dir = servers.dir();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [write(dir, "rules.yaml", chart.rule_file().to_string())],
            "scrape_configs": [{
                "job_name": "pods",
                "static_configs": Value::from_iter(servers.members().iter().map(target)),
                "relabel_configs": serde_json::from_str::<Value>(&relabelings).unwrap(),
            }],
        });
        let (port, mut command) = (Port::reserve(), Command::new("prometheus"));
        command.arg("--config.file").arg(write(dir, "prometheus.yaml", config.to_string()));
        command.arg("--storage.tsdb.path").arg(dir.join("prometheus"));
        command.arg("--web.listen-address").arg(port.address());
        Self { _process: Running::start(command), port }
    }

    /// The values that are numbers. There are none until it has started.
    fn query(&self, query: &str) -> Vec<f64> {
        let encoded: String = url::form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let answer = http(&self.port, "GET", &format!("/api/v1/query?query={encoded}"));
        let Some((status, body)) = answer.filter(|&(status, _)| status != 503) else {
            return Vec::new();
        };
        assert_eq!(status, 200, "{query}: {body}");
        let answer: Value = serde_json::from_str(&body).unwrap();
        let series = answer["data"]["result"].as_array().unwrap().iter();
        let values = series.map(|series| series["value"][1].as_str().unwrap().parse::<f64>());
        values.flatten().filter(|value| value.is_finite()).collect()
    }
}

fn queries(dashboard: &Value) -> Vec<String> {
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    let variables = [("$namespace", "apps"), ("$ensemble", "zk"), ("$__rate_interval", "1m")];
    let fill = |target: &Value| {
        let query = target["expr"].as_str().unwrap().to_owned();
        variables.iter().fold(query, |query, (name, value)| query.replace(name, value))
    };
    targets.map(fill).collect()
}

fn check_metrics(file: &Path) {
    let mut promtool = Command::new("promtool");
    succeeded(
        promtool.args(["check", "metrics"]).stdin(File::open(file).unwrap()).output().unwrap(),
    );
}

#[test]
fn prometheus_answers_every_query_of_the_dashboard_and_notices_a_death() {
    let authority = Authority::new("ca");
    let own = authority.issue("member", &["127.0.0.1"]);
    let mut servers = server().voters(3).config(peer_tls(&own, &authority)).start();
    let chart = Chart::render("");
    let prometheus = Prometheus::start(&servers, &chart);
    let mut session = Session::open(&servers[1]).unwrap();
    let mut work = || {
        session.call(Request::SetData { path: "/", data: Some(b"x"), version: -1 }).unwrap();
        session.call(Request::GetData { path: "/missing", watch: false }).unwrap_err();
    };
    let queries = queries(&chart.dashboard());
    assert!(queries.len() > 20);
    for query in queries {
        wait_until(&format!("data for {query}"), || {
            work();
            !prometheus.query(&query).is_empty()
        });
    }
    wait_until("a healthy ensemble", || prometheus.query("consort_tolerable_failures") == [1.0]);

    let (leader, manual) = (servers.leader(), read_from_repository("docs/monitoring.md"));
    let metrics = page(&servers[leader], "/metrics");
    check_metrics(&write(servers.dir(), "metrics.txt", &metrics));
    let types = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE consort_"));
    for (name, _) in types.filter_map(|line| line.split_once(' ')) {
        assert!(manual.contains(&format!("`{name}`")), "{name} is not in docs/monitoring.md");
    }

    servers[leader].kill();
    let down = format!(r#"ConsortMemberDown", pod="zk-voter-{leader}-0"#);
    for alert in ["ConsortQuorumAtRisk", &down] {
        let query = format!(r#"ALERTS{{alertname="{alert}", namespace="apps", ensemble="zk"}}"#);
        wait_until(&query, || !prometheus.query(&query).is_empty());
    }
}

#[test]
fn metrics_count_what_happened() {
    let servers = server().start();
    let member = &servers[1];
    let bytes = metric(member, "consort_data_bytes").unwrap();
    let mut session = Session::open(member).unwrap();
    let create = Request::Create(Create::new("/e", &[0; 100], CreateMode::Ephemeral));
    session.call(create).unwrap();
    assert_eq!(session.call(create), Err(ErrorCode::NodeExists));
    session.call(Request::GetData { path: "/e", watch: true }).unwrap();
    let expected = [
        (r#"requests_total{operation="create"}"#, 2.0),
        (r#"request_errors_total{operation="create",error="node_exists"}"#, 1.0),
        (r#"request_duration_seconds_bucket{operation="get_data",le="+Inf"}"#, 1.0),
        (r#"state{state="leading"}"#, 1.0),
        (r#"state{state="looking"}"#, 0.0),
        ("connections", 1.0),
        ("sessions", 1.0),
        ("watches", 1.0),
        ("ephemeral_znodes", 1.0),
        ("data_bytes", bytes + 101.0),
        ("elections_total", 1.0),
    ];
    for (series, value) in expected {
        let series = format!("consort_{series}");
        wait_until(&format!("{series} to be {value}"), || metric(member, &series) == Some(value));
    }
}
