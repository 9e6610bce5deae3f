//! The limits on a path's length and on the tree's size, and the log's encoding of them.

use consort_tree::{Caller, Identity, Rules, Scheme, Tree};
use consort_wire::ErrorCode::{BadArguments, NodeExists, QuotaExceeded, RuntimeInconsistency};
use consort_wire::{Acl, Create, CreateMode, Entry, EventType, List, OpCode, Reply, Request};

use crate::fixture::{Fixture, SESSION, snapshot};

const RELEASED_LAYOUT: &[u8] = b"\x18\x04\x0a\0\0\x01\x00\0\0\0\x03u:h";
const RULES_OF_VERSION_2: &[u8] = b"\x80\0\0\0\0\0\0\x80\0\x81\0\0\0\x01\0\0\0\x02";

fn caller(max_path_bytes: Option<u64>, max_footprint: Option<u64>) -> Caller {
    Caller {
        ip: Some([10, 0, 0, 1].into()),
        identities: vec![Identity { scheme: Scheme::Digest, id: "u:h".into() }],
        rules: Rules { enforce_quota: false, max_path_bytes, max_footprint, ..Rules::default() },
        ..Caller::default()
    }
}

fn create<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::Create(Create::new(path, data.as_bytes(), CreateMode::Persistent))
}

#[test]
fn a_caller_is_logged_as_it_always_was_and_later_rules_follow_it() {
    let extended = [RELEASED_LAYOUT, RULES_OF_VERSION_2].concat();
    for (caller, expected) in [
        (caller(None, None), RELEASED_LAYOUT),
        (caller(Some(1 << 15), Some((1 << 32) + 2)), &extended),
    ] {
        let mut bytes = Vec::new();
        caller.encode(&mut bytes);
        assert_eq!(bytes, expected);
        assert_eq!(Caller::decode(expected), Ok(caller));
    }
}

#[test]
fn a_rule_from_a_later_release_is_not_skipped() {
    assert!(Caller::decode(&[RELEASED_LAYOUT, b"\xff\0\0\0\0\0\0\0\x01"].concat()).is_err());
}

/// Logs replay against these figures, so they change only with a new rule.
#[test]
fn the_footprint_is_fixed_by_the_contents_alone() {
    let mut fixture = Fixture::new();
    fixture.caller = caller(None, None);
    fixture.caller.rules.host = true;
    let empty = fixture.tree.footprint();
    assert_eq!(empty, 1769);
    let acl = [("auth", ""), ("host", "a.org")].map(|(scheme, id)| Acl { perms: 31, scheme, id });
    let guarded =
        Create { acl: List::of(&acl), ..Create::new("/a", b"data", CreateMode::Persistent) };
    fixture.send(Request::Create(guarded)).unwrap();
    fixture.create("/a/bc", "", CreateMode::Ephemeral).unwrap();
    assert_eq!(fixture.tree.footprint() - empty, 150 + 192 + 228 + 386 + 121 + 121);

    let copy = Tree::read_from(&mut &snapshot(fixture.tree.freeze())[..]).unwrap();
    assert_eq!(copy.footprint(), fixture.tree.footprint());
    fixture.delete("/a/bc").unwrap();
    fixture.delete("/a").unwrap();
    assert_eq!(fixture.tree.footprint(), empty);
}

#[test]
fn lists_that_repeat_a_long_identity_count_for_what_they_take_in_a_snapshot() {
    let mut fixture = Fixture::new();
    let id = format!("{}:hash", "u".repeat(30_000));
    fixture.caller.identities = vec![Identity { scheme: Scheme::Digest, id }];
    for unused in 0..20 {
        let acl = [Acl { perms: unused << 5 | 31, scheme: "auth", id: "" }];
        let node = Create::new("/n", b"", CreateMode::PersistentSequential);
        fixture.send(Request::Create(Create { acl: List::of(&acl), ..node })).unwrap();
    }
    assert!(snapshot(fixture.tree.freeze()).len() as u64 <= fixture.tree.footprint());
}

fn full_tree() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.caller.rules.max_footprint = Some(fixture.tree.footprint() + 200);
    fixture.put("/a", "1234").unwrap();
    fixture.put("/b", "1234").unwrap();
    fixture.changes.clear();
    fixture
}

#[test]
fn a_full_tree_refuses_only_what_would_grow_it() {
    let mut fixture = full_tree();
    let before = (fixture.tree.digest(), fixture.tree.footprint());
    let acl = [Acl { perms: 31, scheme: "ip", id: "10.0.0.1" }];
    let guard = Request::SetAcl { path: "/a", acl: List::of(&acl), version: -1 };
    assert_eq!(fixture.put("/c", ""), Err(QuotaExceeded));
    assert_eq!(fixture.set("/a", "12345"), Err(QuotaExceeded));
    assert_eq!(fixture.send(guard), Err(QuotaExceeded));
    assert_eq!(fixture.put("/a", ""), Err(NodeExists));
    assert_eq!((fixture.tree.digest(), fixture.tree.footprint()), before);
    assert!(fixture.changes.is_empty());

    fixture.set("/a", "abcd").unwrap();
    fixture.set("/a", "").unwrap();
    fixture.send(Request::SetAcl { path: "/a", acl: Acl::OPEN, version: -1 }).unwrap();
    fixture.delete("/b").unwrap();
    fixture.put("/c", "").unwrap();
}

#[test]
fn a_full_tree_judges_a_multi_as_a_whole() {
    let mut fixture = full_tree();
    let delete = |path| Request::Delete { path, version: -1 };
    fixture.send(Request::Multi(List::of(&[create("/c", "1234"), delete("/a")]))).unwrap();
    assert_eq!(fixture.children("/"), ["b", "c", "zookeeper"]);

    let grows = [delete("/b"), create("/d", "12345"), create("/e", "")];
    let reply = fixture.send(Request::Multi(List::of(&grows))).unwrap();
    let expected =
        [Entry::Undone, Entry::Failed(QuotaExceeded), Entry::Failed(RuntimeInconsistency)];
    assert_eq!(Reply::decode(OpCode::Multi, &reply), Ok(Reply::Multi(List::of(&expected))));
    assert_eq!(fixture.children("/"), ["b", "c", "zookeeper"]);
}

#[test]
fn the_limit_on_a_path_counts_its_sequence_number_and_needs_its_rule() {
    let mut fixture = Fixture::new();
    fixture.put(&format!("/{}", "n".repeat(100_000)), "").unwrap();
    fixture.caller.rules.max_path_bytes = Some(12);
    fixture.create("/a", "", CreateMode::PersistentSequential).unwrap();
    assert_eq!(fixture.create("/ab", "", CreateMode::PersistentSequential), Err(BadArguments));
}

#[test]
fn a_session_s_ephemerals_go_in_the_order_of_their_paths() {
    let mut fixture = Fixture::new();
    // Some names sort before a slash, and the long one puts a character across a block's edge.
    let long = "é".repeat(40);
    let parents =
        ["/a", "/a-b", "/a/x", "/a/x/y", "/a0", &format!("/{long}"), &format!("/{long}è")];
    let mut paths = Vec::new();
    for parent in parents {
        fixture.put(parent, "").unwrap();
        paths
            .extend(["-", "!", "/x.", "/x0", "/é", "/è"].map(|suffix| format!("{parent}{suffix}")));
    }
    for path in &paths {
        fixture.create(path, "", CreateMode::Ephemeral).unwrap();
    }
    fixture.changes.clear();
    fixture.tree.close_session(fixture.now, SESSION, &mut fixture.changes);

    paths.sort();
    let events_of = |path: String| {
        let parent = path[..path.rfind('/').unwrap().max(1)].to_owned();
        [(EventType::Deleted, path), (EventType::ChildrenChanged, parent)]
    };
    assert_eq!(fixture.events(), Vec::from_iter(paths.into_iter().flat_map(events_of)));
}
