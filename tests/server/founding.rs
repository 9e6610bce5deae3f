//! When members with no data start an ensemble, and when they wait.

use std::net::TcpListener;

use consort_testkit::{Ensemble, wait_until};
use serde_json::Value;

use crate::support::{assert_contains, await_log, cli, page, server, write};

const WAITS_FOR_3: &str = "this member has no data, and waits for member 3";

/// The warning comes later than a founding by a majority would have.
#[track_caller]
fn assert_waits(servers: &Ensemble, id: u8, reason: &str) {
    await_log(&servers[id], reason);
    let status: Value = serde_json::from_str(&page(&servers[id], "/status")).unwrap();
    assert_contains(status["waiting"].as_str().unwrap(), reason);
    assert_eq!(servers[id].mode(), None);
}

fn start_first_two(servers: &mut Ensemble) {
    servers[1].start();
    servers[2].start();
}

#[test]
fn two_wiped_members_wait_for_the_third_and_all_say_how_to_go_on() {
    let mut servers = server().voters(3).start();
    cli(&servers[3]).ok("create /kept");
    servers[3].kill();
    servers[1].wipe();
    servers[2].wipe();
    start_first_two(&mut servers);
    assert_waits(&servers, 1, WAITS_FOR_3);
    assert_waits(&servers, 2, WAITS_FOR_3);

    servers[3].start();
    assert_waits(&servers, 1, "member 3 holds the ensemble's but has no leader");
    assert_waits(&servers, 3, "members 1, 2 came back without the data");

    servers[3].stop();
    cli(&servers[3]).ok(&format!("recover --data-dir {}", servers[3].data_dir().display()));
    servers[3].start();
    servers.await_serving();
    cli(&servers[1]).ok("get /kept");
}

#[test]
fn a_majority_founds_if_it_is_told_to_and_the_higher_id_leads() {
    let mut servers = server().voters(3).config("db.autocreate=true").build();
    start_first_two(&mut servers);
    assert_eq!(servers.leader(), 2);
}

#[test]
fn the_initialize_marker_lets_a_majority_found_once() {
    let mut servers = server().voters(3).config("db.autocreate=false").build();
    start_first_two(&mut servers);
    assert_waits(&servers, 1, "db.autocreate=false forbids it");

    servers.kill();
    let markers = [1, 2].map(|id| write(&servers[id].data_dir(), "initialize", ""));
    start_first_two(&mut servers);
    assert_eq!(servers.leader(), 2);
    assert!(markers.iter().all(|marker| !marker.exists()));
}

#[test]
fn even_a_majority_that_may_found_waits_for_a_member_that_is_loading() {
    let mut servers = server().voters(3).config("db.autocreate=true").build();
    // What a loading member is to its peers: an open port that nobody answers.
    let _loading = TcpListener::bind(servers[3].ports.peer.socket_addr()).unwrap();
    start_first_two(&mut servers);
    assert_waits(&servers, 2, WAITS_FOR_3);
}

#[test]
fn the_peer_port_opens_before_the_data_is_loaded() {
    let mut servers = server().voters(3).build();
    servers[1].start();
    wait_until("the member to start", || servers[1].log().contains("loaded the data"));
    let log = servers[1].log();
    assert!(log.find("listening for peers").unwrap() < log.find("loaded the data").unwrap());
}

#[test]
fn a_majority_founds_nothing_beside_a_member_that_it_cannot_link_with_for_its_version() {
    let mut servers = server().voters(3).config("db.autocreate=true").start();
    for id in [1, 2] {
        servers[id].wipe();
        servers[id].configure("consort.maxEnsembleVersion=1");
    }
    start_first_two(&mut servers);
    assert_waits(&servers, 2, WAITS_FOR_3);
}
