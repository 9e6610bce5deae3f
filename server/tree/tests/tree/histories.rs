//! What must hold after any sequence of writes.

use consort_tree::{BuildError, Builder, Kind, Tree};
use consort_wire::{Acl, Create, CreateMode, Entry, List, OpCode, Reply, Request};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::fixture::{Fixture, SESSION, contents, snapshot};

const PATHS: &[&str] = &["/a", "/b", "/a/a", "/a/b", "/b/a", "/a/a/a", "/"];
const DATA: &[Option<&[u8]>] = &[None, Some(b""), Some(b"x"), Some(b"longer")];
const ACLS: &[List<Acl>] =
    &[Acl::OPEN, List::of(&[Acl::anyone(63)]), List::of(&[Acl::anyone(127)])];
const STATS: &str = "/zookeeper/quota/a/zookeeper_stats";

fn entry() -> impl Strategy<Value = Request<'static>> {
    let mode = prop_oneof![Just(CreateMode::Persistent), select(CreateMode::ALL)];
    let create = |(path, data, acl, mode)| {
        Request::Create(Create { data, acl, ttl_ms: 5, ..Create::new(path, b"", mode) })
    };
    prop_oneof![
        3 => (select(PATHS), select(DATA), select(ACLS), mode).prop_map(create),
        2 => select(PATHS).prop_map(|path| Request::Delete { path, version: -1 }),
        1 => (select(PATHS), select(DATA)).prop_map(|(path, data)| Request::SetData { path, data, version: -1 }),
    ]
}

fn history(longest: usize) -> impl Strategy<Value = Vec<Request<'static>>> {
    prop::collection::vec(entry(), 0..longest)
}

/// Applies each request, and returns those that succeeded.
fn play<'a>(fixture: &mut Fixture, history: &[Request<'a>]) -> Vec<Request<'a>> {
    history.iter().copied().filter(|&request| fixture.send(request).is_ok()).collect()
}

fn after(history: &[Request]) -> Fixture {
    let mut fixture = Fixture::new();
    for path in ["/zookeeper/quota/a", "/zookeeper/quota/a/zookeeper_limits", STATS] {
        fixture.put(path, "").unwrap();
    }
    play(&mut fixture, history);
    fixture.changes.clear();
    fixture
}

/// Checks every index and total against a recount of the nodes.
fn audit(fixture: &mut Fixture) {
    let all = contents(fixture.tree.freeze());
    let under = |top: &str| {
        let prefix = format!("{}/", top.trim_end_matches('/'));
        let below = all.keys().filter_map(|path| path.strip_prefix(&prefix));
        below.filter(|rest| !rest.is_empty()).collect::<Vec<_>>()
    };
    let mut due = Vec::new();
    for (path, (_, _, kind, stat)) in &all {
        let children: Vec<_> = under(path).into_iter().filter(|rest| !rest.contains('/')).collect();
        let mut listed = fixture.children(path);
        listed.sort();
        assert_eq!(listed, children);
        let number = fixture.send(Request::GetAllChildrenNumber { path }).unwrap();
        assert_eq!(number, (under(path).len() as i32).to_be_bytes());
        let expires = matches!(kind, Kind::Ttl { .. })
            || *kind == Kind::Container && stat.children_created > 0;
        due.extend((expires && children.is_empty()).then(|| path.clone()));
    }
    let mut indexed = Vec::from_iter(fixture.tree.containers_empty_since(i64::MAX));
    indexed.extend(fixture.tree.expired_ttl_nodes(i64::MAX));
    indexed.sort();
    assert_eq!(indexed, due);

    let counts = fixture.tree.counts();
    let ephemerals = all.values().filter(|node| node.2 == Kind::Ephemeral { session: SESSION });
    assert_eq!((counts.znodes, counts.ephemerals), (all.len(), ephemerals.count()));
    let limited = all.iter().filter(|(path, _)| *path == "/a" || path.starts_with("/a/"));
    let sizes: Vec<_> = limited.map(|(_, node)| node.0.as_ref().map_or(0, Vec::len)).collect();
    let expected = format!("count={},bytes={}", sizes.len(), sizes.iter().sum::<usize>());
    assert_eq!(fixture.get(STATS).unwrap().0, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_failed_multi_leaves_no_trace(before in history(30), inside in history(30), later in history(20)) {
        let mut entries = play(&mut after(&before), &inside);
        entries.push(Request::Check { path: "/missing", version: -1 });
        let (mut fixture, mut untouched) = (after(&before), after(&before));

        let reply = fixture.send(Request::Multi(List::of(&entries))).unwrap();
        let Ok(Reply::Multi(results)) = Reply::decode(OpCode::Multi, &reply) else { panic!() };
        prop_assert_eq!(results.iter().take_while(|&r| r == Entry::Undone).count(), entries.len() - 1);
        prop_assert!(fixture.changes.is_empty());
        audit(&mut fixture);

        untouched.now = fixture.now;
        prop_assert_eq!(play(&mut fixture, &later), play(&mut untouched, &later));
        prop_assert_eq!(contents(fixture.tree.freeze()), contents(untouched.tree.freeze()));
        prop_assert_eq!(fixture.tree.digest(), untouched.tree.digest());
    }

    #[test]
    fn a_multi_is_its_entries_under_one_zxid(before in history(30), inside in history(30)) {
        let (mut together, mut apart) = (after(&before), after(&before));
        let entries = play(&mut after(&before), &inside);
        for &entry in &entries {
            apart.now = together.now;
            apart.send(entry).unwrap();
        }
        together.send(Request::Multi(List::of(&entries))).unwrap();
        prop_assert_eq!(together.events(), apart.events());
        prop_assert_eq!(contents(together.tree.freeze()), contents(apart.tree.freeze()));
        audit(&mut together);
    }

    #[test]
    fn a_member_that_loads_a_snapshot_catches_up_exactly(before in history(120), later in history(60)) {
        let mut leader = after(&before);
        let (image, now) = (leader.tree.freeze(), leader.now);
        play(&mut leader, &later);

        let tree = Tree::read_from(&mut &snapshot(image)[..]).unwrap();
        prop_assert_eq!(contents(tree.freeze()), contents(after(&before).tree.freeze()));
        let mut follower = Fixture { tree, now, ..Fixture::new() };
        play(&mut follower, &later);
        for member in [&mut leader, &mut follower] {
            member.tree.close_session(member.now, SESSION, &mut member.changes);
            audit(member);
        }
        prop_assert_eq!(leader.events(), follower.events());
        prop_assert_eq!(leader.tree.digest(), follower.tree.digest());
    }

    #[test]
    fn every_write_moves_the_digest(history in history(40)) {
        let mut fixture = Fixture::new();
        for request in history {
            let before = fixture.tree.digest();
            prop_assert_eq!(fixture.send(request).is_ok(), fixture.tree.digest() != before);
        }
    }

    #[test]
    fn a_rebuilt_tree_lacks_only_the_sessions(history in history(60)) {
        let mut original = after(&history);
        original.tree.close_session(original.now, SESSION, &mut original.changes);
        let (mut walk, mut builder) = (original.tree.freeze().znodes(), Builder::new());
        while let Some(znode) = walk.next_znode() {
            builder.add(znode).unwrap();
            if znode.path == "/a" {
                prop_assert_eq!(builder.add(znode), Err(BuildError::Duplicate("/a".into())));
            }
        }
        let tree = builder.finish();
        prop_assert_eq!(tree.digest(), original.tree.digest());
        audit(&mut Fixture { tree, ..Fixture::new() });
    }

    #[test]
    fn a_damaged_snapshot_is_refused_or_harmless(history in history(20), at: prop::sample::Index, flip in 1..=255u8) {
        let tree = after(&history).tree;
        let mut bytes = snapshot(tree.freeze());
        let at = at.index(bytes.len());
        prop_assert!(Tree::read_from(&mut &bytes[..at]).is_err());
        bytes[at] ^= flip;
        if let Ok(loaded) = Tree::read_from(&mut &bytes[..]) {
            prop_assert_eq!(contents(loaded.freeze()), contents(tree.freeze()));
        }
    }
}

#[test]
fn a_large_image_stays_exact_while_its_slots_are_reused() {
    let mut fixture = after(&[]);
    let names = || (0..1500).map(|n| format!("/n{n}"));
    names().for_each(|path| fixture.put(&path, "some data").unwrap());
    // The last node's children land in slots ahead of it.
    for path in names().take(1400) {
        fixture.delete(&path).unwrap();
        fixture.put(&format!("/n1499{path}"), &path).unwrap();
    }
    let image = fixture.tree.freeze();
    let expected = contents(image.clone());
    names().take(1400).for_each(|path| fixture.delete(&format!("/n1499{path}")).unwrap());

    let loaded = Tree::read_from(&mut &snapshot(image)[..]).unwrap();
    assert_eq!(loaded.lookup("/n1499").unwrap().0.num_children, 1400);
    assert_eq!(contents(loaded.freeze()), expected);
    audit(&mut fixture);
}
