//! Sessions, and nodes that the server deletes.

use consort_tree::Tree;
use consort_wire::CreateMode::{Container, Ephemeral, Ttl};
use consort_wire::EventType::{ChildrenChanged, Deleted};
use consort_wire::{Create, ErrorCode, Request};

use crate::fixture::{Fixture, SESSION, snapshot};

#[test]
fn closing_a_session_deletes_its_ephemerals_and_refuses_its_writes() {
    let mut fixture = Fixture::new();
    fixture.put("/p", "").unwrap();
    fixture.create("/p/b", "", Ephemeral).unwrap();
    fixture.create("/a", "", Ephemeral).unwrap();
    fixture.changes.clear();
    fixture.now.zxid = 50;

    assert!(fixture.tree.close_session(fixture.now, SESSION, &mut fixture.changes));
    let events =
        [(Deleted, "/a"), (ChildrenChanged, "/"), (Deleted, "/p/b"), (ChildrenChanged, "/p")];
    assert_eq!(fixture.events(), events.map(|(event, path)| (event, path.to_owned())));
    assert_eq!(fixture.get("/p").unwrap().1.pzxid, 50);
    assert_eq!(fixture.put("/late", ""), Err(ErrorCode::SessionExpired));
    assert!(!fixture.tree.attach_session(SESSION, 4000, 2));
}

#[test]
fn attaching_keeps_the_password_and_moves_the_digest() {
    let mut tree = Fixture::new().tree;
    let before = tree.digest();
    assert!(!tree.create_session(SESSION, 1, [2; 16], 9));
    assert!(tree.attach_session(SESSION, 6000, 2));
    let session = tree.session(SESSION).unwrap();
    assert_eq!((session.timeout_ms, session.attachment), (6000, 2));
    assert!(session.has_password(&[1; 16]) && !session.has_password(&[1; 15]));
    assert_ne!(tree.digest(), before);
}

#[test]
fn a_container_is_due_once_it_has_been_used_and_is_empty() {
    let mut fixture = Fixture::new();
    fixture.create("/c", "", Container).unwrap();
    assert_eq!(fixture.tree.containers_empty_since(i64::MAX).count(), 0);
    fixture.put("/c/a", "").unwrap();
    fixture.delete("/c/a").unwrap();
    let emptied = fixture.get("/c").unwrap().1.pzxid;
    assert_eq!(fixture.tree.containers_empty_since(emptied - 1).count(), 0);
    assert_eq!(Vec::from_iter(fixture.tree.containers_empty_since(emptied)), ["/c"]);

    // A client's create reaches the log before the leader's reap.
    fixture.put("/c/b", "").unwrap();
    assert!(!fixture.tree.reap(fixture.now, "/c", &mut fixture.changes));
    fixture.delete("/c/b").unwrap();
    assert!(fixture.tree.reap(fixture.now, "/c", &mut fixture.changes));
    assert_eq!(fixture.get("/c"), Err(ErrorCode::NoNode));
}

#[test]
fn a_ttl_runs_from_the_last_write() {
    let mut fixture = Fixture::new();
    fixture.send(Request::Create(Create { ttl_ms: 100, ..Create::new("/t", b"", Ttl) })).unwrap();
    assert_eq!(fixture.tree.expired_ttl_nodes(100).count(), 0);
    assert_eq!(Vec::from_iter(fixture.tree.expired_ttl_nodes(101)), ["/t"]);
    fixture.now.time_ms = 50;
    fixture.set("/t", "").unwrap();
    fixture.now.time_ms = 150;
    assert!(!fixture.tree.reap(fixture.now, "/t", &mut fixture.changes));
    fixture.now.time_ms = 151;
    assert!(fixture.tree.reap(fixture.now, "/t", &mut fixture.changes));
}

#[test]
fn depth_needs_no_stack() {
    let run = || {
        let (mut fixture, mut path) = (Fixture::new(), String::new());
        for _ in 0..700 {
            path.push_str("/d");
            fixture.put(&path, "").unwrap();
        }
        let copy = Tree::read_from(&mut &snapshot(fixture.tree.freeze())[..]).unwrap();
        assert!(copy.lookup(&path).is_some());
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap();
}
