//! A tree that outgrows the memory of the smallest voter.

use consort_testkit::{Member, Session, wait_until};
use consort_wire::{Create, CreateMode, ErrorCode, Request};

use super::memory::{Idle, beside_another_client, create, start};
use crate::support::{await_log, metric, server};

/// Two fifths of what 64 MiB leaves after 16 MiB.
const SMALL_TREE: f64 = 20_132_658.0;

fn await_limit(member: &Member, is_expected: impl Fn(f64) -> bool) {
    wait_until(&format!("member {} to go by the right limit", member.id), || {
        metric(member, "consort_tree_limit_bytes").is_some_and(&is_expected)
    });
}

/// Creates nodes until one is refused.
fn fill(session: &mut Session) {
    let node = Request::Create(Create::new("/n", &[7; 100_000], CreateMode::PersistentSequential));
    let mut outcomes = (0..60).flat_map(|_| session.pipeline([node; 10]).unwrap());
    assert_eq!(outcomes.find_map(Result::err), Some(ErrorCode::QuotaExceeded));
}

#[test]
fn the_tree_stops_growing_at_what_the_smallest_voter_holds_and_all_else_goes_on() {
    let mut servers = start(server().voters(3).config("consort.memoryLimit=1Gi"));
    servers[1].configure("consort.memoryLimit=64Mi");
    servers[1].restart();
    servers.await_serving();
    (1..=3).for_each(|id| await_limit(&servers[id], |limit| limit == SMALL_TREE));

    let idle = Idle::of(&servers[1]);

    let mut session = Session::open(&servers[2]).unwrap();
    beside_another_client(&servers[1], || fill(&mut session));
    let bytes = metric(&servers[2], "consort_tree_bytes").unwrap();
    assert!((SMALL_TREE..SMALL_TREE + 101_000.0).contains(&bytes), "the tree takes {bytes}");
    idle.assert_peak_below(&servers[1], 64);
    await_log(&servers[3], "the tree is full");

    // The limit outlasts the small voter's absence, and a change of leader meanwhile.
    servers[1].kill();
    let leader = servers.leader();
    servers[leader].restart();
    for id in [2, 3] {
        servers[id].await_serving();
        await_limit(&servers[id], |limit| limit == SMALL_TREE);
    }
    let mut session = Session::open(&servers[3]).unwrap();
    assert_eq!(session.call(create("/more", b"")), Err(ErrorCode::QuotaExceeded));
    session.call(Request::GetData { path: "/n0000000005", watch: true }).unwrap();
    session.call(Request::Delete { path: "/n0000000006", version: -1 }).unwrap();
    session.call(create("/more", b"")).unwrap();
    fill(&mut session);

    servers[1].start();
    servers[1].await_serving();
    idle.assert_peak_below(&servers[1], 64);
    servers[1].configure("consort.memoryLimit=128Mi");
    servers[1].restart();
    await_limit(&servers[3], |limit| limit > 2.0 * SMALL_TREE);
    Session::open(&servers[3]).unwrap().call(create("/still-more", b"")).unwrap();
}

#[test]
fn a_tree_that_is_past_the_limit_already_holds_back_the_version_that_would_freeze_it() {
    let mut servers =
        server().config("consort.memoryLimit=32Mi\nconsort.maxEnsembleVersion=1").start();
    let node = Request::Create(Create::new("/n", &[7; 100_000], CreateMode::PersistentSequential));
    let mut session = Session::open(&servers[1]).unwrap();
    (0..80).for_each(|_| session.call(node).unwrap());

    servers[1].configure("consort.maxEnsembleVersion=");
    servers[1].restart();
    await_log(&servers[1], "holds the ensemble at version 1");
    servers.await_serving();
    Session::open(&servers[1]).unwrap().call(node).unwrap();
    assert_eq!(metric(&servers[1], "consort_ensemble_version"), Some(1.0));

    servers[1].configure("consort.memoryLimit=128Mi");
    servers[1].restart();
    servers.await_serving();
    await_limit(&servers[1], |limit| limit > SMALL_TREE);
}
