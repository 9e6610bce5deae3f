//! Starting, and refusing to.

use std::fs;
use std::net::TcpListener;
use std::process::Output;

use consort_admin::EXIT_BAD_CONFIGURATION;
use consort_testkit::{Member, Port, Running, failed, succeeded, wait_for};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{assert_contains, cli, cli_for, http, page, server, write};

fn serve(member: &Member, flags: &str) -> Output {
    cli(member).spawn(&format!("serve {flags} {}", member.zoo_cfg().display())).finish()
}

#[test]
fn check_prints_the_effective_settings_and_touches_nothing() {
    let servers = server().voters(3).config("preAllocSize=65536").build();
    let _taken = TcpListener::bind(servers[2].address()).unwrap();
    let settings = succeeded(serve(&servers[2], "--check"));
    assert_contains(&settings, "# myid 2, member of an ensemble\n");
    assert_contains(&settings, "\nmaxSessionTimeout=40000\n");
    assert_contains(&settings, "# preAllocSize is ignored");
    assert_eq!(fs::read_dir(servers[2].data_dir()).unwrap().count(), 1, "only myid");
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start_and_is_named() {
    let refusals = [
        ("kerberos.removeHostFromPrincipal=true", "kerberos.removeHostFromPrincipal"),
        ("quorum.auth.enableSasl=true", "quorum.auth.enableSasl"),
        ("sslquorum=true", "sslQuorum is"),
        ("tickTime=soon", "tickTime"),
        ("sessionRequireClientSASLAuth=true", "java.security.auth.login.config"),
        ("java.security.auth.login.config=/nonexistent/jaas.conf", "/nonexistent/jaas.conf"),
        ("consort.usersDir=/nonexistent/users", "/nonexistent/users"),
        ("consort.adminPort=2182", "needs sslQuorum=true"),
    ];
    for (line, cause) in refusals {
        let servers = server().config(line).build();
        for flags in ["", "--check"] {
            failed(serve(&servers[1], flags), EXIT_BAD_CONFIGURATION, cause);
        }
        assert_eq!(fs::read_dir(servers[1].data_dir()).unwrap().count(), 1, "only myid");
    }
}

#[test]
fn zookeepers_data_is_left_alone_and_points_to_import() {
    let servers = server().build();
    let theirs = servers[1].data_dir().join("version-2");
    fs::create_dir(&theirs).unwrap();
    let snapshot = write(&theirs, "snapshot.0", "ZKSN");
    failed(serve(&servers[1], ""), EXIT_BAD_CONFIGURATION, "consort import");
    assert_eq!(fs::read(snapshot).unwrap(), b"ZKSN");
}

#[test]
fn the_id_comes_from_myid_or_the_flags() {
    let servers = server().voters(3).build();
    fs::remove_file(servers[3].data_dir().join("myid")).unwrap();
    failed(serve(&servers[3], ""), EXIT_BAD_CONFIGURATION, "myid");
    assert_contains(&succeeded(serve(&servers[3], "--check --id 0 --id-offset 3")), "# myid 3,");
    failed(serve(&servers[3], "--id 9"), EXIT_BAD_CONFIGURATION, "no server.9");
    failed(serve(&servers[3], "--id 200 --id-offset 101"), 1, "at most 255");
}

#[test]
fn a_port_that_is_taken_is_named_by_its_key() {
    let servers = server().voters(3).build();
    let ports = &servers[1].ports;
    let keys = [
        (&ports.client, "clientPort"),
        (&ports.peer, "server.1"),
        (&ports.http, "admin.serverPort"),
    ];
    for (port, key) in keys {
        let _taken = TcpListener::bind(port.socket_addr()).unwrap();
        failed(serve(&servers[1], ""), EXIT_BAD_CONFIGURATION, &format!("{key}: cannot listen"));
    }
}

#[test]
fn a_data_directory_serves_one_process_and_one_member() {
    let mut servers = server().config("admin.enableServer=false").start();
    cli(&servers[1]).ok("create /kept");
    assert_eq!(http(&servers[1].ports.http, "GET", "/healthz"), None);
    failed(serve(&servers[1], ""), EXIT_BAD_CONFIGURATION, "another process");
    assert!(servers[1].stop().success());
    failed(serve(&servers[1], "--id 2"), EXIT_BAD_CONFIGURATION, "belongs to member 1");
    servers.start();
    cli(&servers[1]).ok("get /kept");
}

#[test]
fn a_member_without_a_quorum_is_healthy_but_not_ready() {
    let mut servers = server().voters(3).config("db.autocreate=true").build();
    servers[1].start();
    let get = |member: &Member, path| http(&member.ports.http, "GET", path).map(|(code, _)| code);
    wait_for("the member to load", || get(&servers[1], "/status").filter(|&code| code == 200));
    assert_eq!(["/healthz", "/readyz"].map(|path| get(&servers[1], path)), [Some(200), Some(503)]);

    servers[2].start();
    servers.await_serving();
    assert_eq!(page(&servers[1], "/readyz"), "ok\n");
    let status: Value = serde_json::from_str(&page(&servers[1], "/status")).unwrap();
    assert_eq!(status["leader"], servers.leader());
    for (method, path, refusal) in [("POST", "/status", 405), ("POST", "/v1/hand-over", 404)] {
        assert_eq!(http(&servers[1].ports.http, method, path).unwrap().0, refusal);
    }
}

#[test]
fn the_log_can_be_json_and_ordinary_clients_add_nothing_to_it() {
    let mut servers = server().build();
    servers[1].start_with(|command| _ = command.env("CONSORT_LOG_FORMAT", "json"));
    servers.await_serving();
    cli(&servers[1]).ok("create /first");
    let log = servers[1].log();
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_contains(events[0]["fields"]["message"].as_str().unwrap(), "starting as member 1");

    cli(&servers[1]).script("create -e /a\nget /a\nls /\n");
    page(&servers[1], "/metrics");
    assert_eq!(servers[1].log(), log);
}

#[test]
fn dev_runs_three_members_and_keeps_their_data_if_asked() {
    let ports = Port::reserve_consecutive(3);
    let dir = tempfile::tempdir().unwrap();
    let cli = cli_for(ports.iter().map(Port::address).collect::<Vec<_>>().join(","));
    let start = || -> Running {
        let dev =
            cli.spawn(&format!("dev --port {} --data-dir {}", ports[0], dir.path().display()));
        dev.await_output(&format!("{}\n", cli.server));
        dev
    };
    let mut dev = start();
    cli.ok("create /kept value");
    assert_eq!(cli.json("status").as_array().unwrap().len(), 3);
    dev.signal(Signal::INT);
    assert_eq!(succeeded(dev.finish()), format!("{}\n", cli.server));

    let _dev = start();
    assert_eq!(cli.ok("get /kept").trim_end(), "value");
}
