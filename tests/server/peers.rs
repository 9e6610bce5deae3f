//! Who may join the peer network.

use std::fs;

use consort_testkit::{Authority, Ensemble, wait_until};
use serde_json::Value;

use crate::support::{await_log, cli, page, peer_tls, server, stores, write};

const LOOPBACK: &[&str] = &["127.0.0.1"];

fn status(servers: &Ensemble, id: u8) -> Value {
    serde_json::from_str(&page(&servers[id], "/status")).unwrap()
}

/// Starts members 1 and 2, which are a quorum.
fn start_two(servers: &mut Ensemble) {
    servers.members().iter().for_each(|member| member.configure("db.autocreate=true"));
    servers[1].start();
    servers[2].start();
    servers.await_serving();
    cli(&servers[1]).ok("create /secret");
}

#[track_caller]
fn assert_third_is_refused(servers: &mut Ensemble, cause: &str) {
    servers[3].restart();
    for id in [1, 2] {
        await_log(&servers[id], cause);
        assert_eq!(status(servers, id)["peers"], serde_json::json!([3 - id]));
    }
    assert_eq!(status(servers, 3)["zxid"], 0);
}

#[test]
fn without_tls_a_peer_must_call_from_the_address_in_its_line() {
    let mut servers = server().voters(3).build();
    start_two(&mut servers);
    let line = servers.server_line(3);
    servers[3].configure(line.replacen("127.0.0.1", "127.0.0.3", 1));
    assert_third_is_refused(&mut servers, "no link with 127.0.0.3: no server.3 line resolves");

    servers[3].configure(line);
    servers[3].restart();
    servers.await_serving();
    cli(&servers[3]).ok("get /secret");
}

#[test]
fn with_tls_a_peer_must_prove_the_host_in_its_line() {
    let (authority, other) = (Authority::new("ca"), Authority::new("other"));
    let good = authority.issue("member", LOOPBACK);
    let mut servers = server().voters(3).build();
    for id in [1, 2] {
        servers[id].configure(peer_tls(&good, &authority));
    }
    start_two(&mut servers);
    assert_third_is_refused(&mut servers, "the TLS handshake failed");
    let refused = [
        (other.issue("member", LOOPBACK), "its certificate was refused"),
        (authority.issue("member", &["elsewhere.test"]), "not for the host in the server.3 line"),
    ];
    for (own, cause) in &refused {
        servers[3].configure(peer_tls(own, &authority));
        assert_third_is_refused(&mut servers, cause);
    }

    servers[3].configure(peer_tls(&good, &authority));
    servers[3].restart();
    servers.await_serving();
    cli(&servers[3]).ok("get /secret");
}

#[test]
fn running_members_move_to_a_new_authority() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let mut servers = server().voters(3).config("sslQuorum=true").build();
    let dir = servers.dir().to_owned();
    let install = |authority: &Authority| {
        let own = authority.issue("member", LOOPBACK);
        let keys = write(&dir, "keys.pem", fs::read(&own.key_store).unwrap());
        let roots = write(&dir, "roots.pem", fs::read(authority.trust_store()).unwrap());
        stores("ssl.quorum", &keys, &roots)
    };
    let settings = install(&old);
    servers.members().iter().for_each(|member| member.configure(&settings));
    start_two(&mut servers);

    let roots = |id| status(&servers, id)["trustedRoots"].clone();
    let before = roots(1);
    install(&new);
    wait_until("the new root", || roots(1) != before && roots(2) != before);
    // It has never known the old authority.
    servers[3].start();
    servers.await_serving();
    cli(&servers[3]).ok("get /secret");
}
