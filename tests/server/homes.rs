//! Members link only with members of their own home.

use std::io::ErrorKind;
use std::net::TcpListener;

use consort_testkit::{Ensemble, Member};
use serde_json::{Value, json};

use crate::support::{await_log, cli, page, server};

/// Every member is at 127.0.0.1, which as a name lies within both of these.
const HOME: &str = "0.0.1";
const NEIGHBOUR: &str = "0.1";

fn start_in(member: &mut Member, home: &str) {
    member.start_with(|command| _ = command.env("CONSORT_HOME", home));
}

fn peers(member: &Member) -> Value {
    serde_json::from_str::<Value>(&page(member, "/status")).unwrap()["peers"].take()
}

/// Three members that have run together, and are stopped.
fn stopped_ensemble() -> Ensemble {
    let mut servers = server().voters(3).start();
    servers.kill();
    servers
}

#[test]
fn a_member_of_another_home_is_refused_and_one_with_none_is_let_in() {
    let mut servers = stopped_ensemble();
    start_in(&mut servers[1], HOME);
    servers[2].start();
    servers.await_serving();
    cli(&servers[1]).ok("create /a");
    servers[2].kill();

    start_in(&mut servers[3], NEIGHBOUR);
    await_log(&servers[1], r#"its home is "0.1""#);
    await_log(&servers[3], r#"its home is "0.0.1""#);
    assert_eq!(peers(&servers[1]), json!([]));

    servers[3].kill();
    start_in(&mut servers[3], HOME);
    servers.await_serving();
    cli(&servers[3]).ok("get /a");
}

#[test]
fn a_copy_does_not_dial_the_members_that_its_data_lists() {
    let mut servers = stopped_ensemble();
    let original = TcpListener::bind(servers[2].ports.peer.socket_addr()).unwrap();
    original.set_nonblocking(true).unwrap();
    start_in(&mut servers[1], "zk-peers.staging.svc");
    await_log(&servers[1], "is not dialled, as it lies outside this member's home");
    assert_eq!(original.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
