use consort_testkit::{Program, failed, succeeded};
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{cli_for, cli_of, consort, servers};

against_both!(every_workload_runs_and_tidies_up);

fn every_workload_runs_and_tidies_up(program: Program) {
    let server = servers(program).start();
    let cli = cli_of(&server);
    let workloads = "set create get mixed multi set-medium set-blocking children get-blocking \
                     set-serial set-large watch failover";
    let reports = cli.json(&format!("bench -d 100ms -c 3 -k 20 {workloads}"));
    let reports = reports.as_array().unwrap();
    let names: Vec<_> = reports.iter().map(|report| report["workload"].as_str().unwrap()).collect();
    assert_eq!(names.join(" "), workloads);
    for report in reports {
        let figure = |name: &str| report[name].as_f64().unwrap();
        assert!(figure("perSecond") > 0.0 && figure("p50Ms") <= figure("maxMs"), "{report}");
    }
    assert_eq!(cli.ok("ls /"), "zookeeper\n");
}

#[test]
fn a_fill_counts_the_nodes_that_it_leaves() {
    let server = servers(consort()).start();
    cli_of(&server).ok("create /chroot");
    let (cli, ann) =
        (cli_for(format!("{}/chroot", server[1].address())), "--auth digest:ann:secret");
    let report = &cli.json(&format!("{ann} bench fill -n 1001 -k 7 --threads 2"))[0];
    assert_eq!(report["operations"], 1001);
    let root = report["root"].as_str().unwrap().strip_prefix("/chroot").unwrap();
    let total = &cli.json(&format!("{ann} du -d 0 {root}"))[0];
    assert!(total["znodes"] == 1 + 7 + 1001 && total["bytes"] == 100_800, "{total}");
    cli.fails(&format!("get {root}/key0000"), 7, "NoAuth");
}

#[test]
fn the_serial_writer_reports_a_dropped_connection() {
    let mut server = servers(consort()).start();
    let mut writer = cli_of(&server).spawn("--json bench failover -k 1 -d 1h");
    writer.await_output("running");
    server[1].restart();
    server.await_serving();
    writer.signal(Signal::INT);
    let reports: Value = serde_json::from_str(&succeeded(writer.finish())).unwrap();
    assert_eq!(reports[0]["dropped"], 1);
}

#[test]
fn a_wrong_answer_fails_the_run() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let mut reader = cli.spawn("bench get-blocking -c 1 -k 1 -d 1h");
    reader.await_output("running");
    let root = cli.ok("ls /").lines().next().unwrap().to_owned();
    cli.ok(&format!("set /{root}/key0000 meddled"));
    assert_eq!(failed(reader.finish(), 1, "wrong answer to Get(0)"), "");
}
