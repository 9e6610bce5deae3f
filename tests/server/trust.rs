//! A member puts out those whose root it no longer trusts, with no restart.

use std::fs;

use consort_admin::{ADMIN_NAME, Client, Credentials, MEMBER_NAME};
use consort_testkit::{Authority, wait_until};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{await_log, cli, cli_for, metric, page, peer_tls, server, stores, write};

const LOOPBACK: &[&str] = &["127.0.0.1"];

fn roots(authorities: &[&Authority]) -> Vec<u8> {
    authorities.iter().flat_map(|ca| fs::read(ca.trust_store()).unwrap()).collect()
}

#[test]
fn a_client_is_closed_once_its_root_is_dropped() {
    let (leaked, sound) = (Authority::new("leaked"), Authority::new("sound"));
    let [own, thief] = [&sound, &leaked].map(|ca| ca.issue("name", LOOPBACK));
    let mut servers = server().build();
    let trust_store = write(servers.dir(), "roots.pem", roots(&[&leaked, &sound]));
    servers[1].configure(format!("secureClientPort={}", servers[1].ports.secure));
    servers[1].configure(stores("ssl", &own.key_store, &trust_store));
    servers.start();
    let member = &servers[1];
    cli(member).ok("create /secret");
    let (ca, certificate) = (sound.trust_store().display(), thief.key_store.display());
    let watch = format!("--tls-ca {ca} --tls-cert {certificate} watch /secret");
    let _watcher = cli_for(member.ports.secure.address()).spawn(&watch);
    wait_until("the watch", || metric(member, "consort_watches") > Some(0.0));

    fs::write(trust_store, roots(&[&sound])).unwrap();
    wait_until("the watch to go", || metric(member, "consort_watches") == Some(0.0));
    await_log(member, "no longer trusted");
}

#[test]
fn a_peer_is_unlinked_once_its_root_is_dropped() {
    let (leaked, sound) = (Authority::new("leaked"), Authority::new("sound"));
    let [own, thief] = [&sound, &leaked].map(|ca| ca.issue("member", LOOPBACK));
    let mut servers = server().voters(3).config("sslQuorum=true").build();
    let trust_store = write(servers.dir(), "roots.pem", roots(&[&leaked, &sound]));
    for id in [1, 2] {
        servers[id].configure(stores("ssl.quorum", &own.key_store, &trust_store));
    }
    servers[3].configure(peer_tls(&thief, &sound));
    servers.start();

    fs::write(trust_store, roots(&[&sound])).unwrap();
    wait_until("member 3 to be alone", || {
        let status: Value = serde_json::from_str(&page(&servers[3], "/status")).unwrap();
        status["peers"] == json!([])
    });
    servers[1].await_serving();
    cli(&servers[1]).ok("create /after");
}

#[test]
fn an_admin_connection_is_closed_once_its_root_is_dropped() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let (leaked, sound) = (Authority::new("leaked"), Authority::new("sound"));
    let own = sound.issue("member", &["127.0.0.1", MEMBER_NAME]);
    let thief = leaked.issue("admin", &[ADMIN_NAME]);
    let mut servers = server().voters(3).config("sslQuorum=true").build();
    let trust_store = write(servers.dir(), "roots.pem", roots(&[&leaked, &sound]));
    let member = &mut servers[1];
    member.configure(stores("ssl.quorum", &own.key_store, &trust_store));
    member.configure(format!("consort.adminPort={}", member.ports.admin));
    member.start();
    let [certificate, key, ca] =
        [&thief.certificate, &thief.key, sound.trust_store()].map(|path| fs::read(path).unwrap());
    let credentials = Credentials::from_pem(&certificate, &key, &ca).unwrap();
    // It keeps its connection open between calls.
    let client = Client::new(&member.ports.admin.address(), &credentials).unwrap();
    let runtime = Runtime::new().unwrap();
    let is_answered = || runtime.block_on(client.status()).is_ok();
    wait_until("the admin port", is_answered);

    fs::write(trust_store, roots(&[&sound])).unwrap();
    wait_until("the caller to be put out", || !is_answered());
    await_log(member, "no longer trusted");
}
