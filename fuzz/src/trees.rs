//! Checks that hold for any tree that Consort has accepted.

use consort_backup::{Export, Header, ReadError, Reader};
use consort_tree::{Builder, Caller, Changes, Stamp, Tree};
use consort_wire::{Create, CreateMode, Request};

/// The tree that a backup restores to.
pub fn restore(backup: &[u8]) -> Result<Tree, ReadError> {
    let mut builder = Builder::new();
    Reader::new(backup)?.visit(|znode| builder.add(znode).map_err(|error| error.to_string()))?;
    Ok(builder.finish())
}

/// A backup file of the tree.
pub fn back_up(tree: &Tree) -> Vec<u8> {
    let header = Header { ensemble: 1, zxid: 1, taken_at: 0 };
    Export::new(tree.freeze(), header).unwrap().flat_map(Result::unwrap).collect()
}

/// The tree as a snapshot holds it.
pub fn snapshot(tree: &Tree) -> Vec<u8> {
    let mut bytes = Vec::new();
    tree.freeze().write_to(&mut bytes).unwrap();
    bytes
}

/// Panics unless a snapshot of the tree reads back the same, and a backup of it can be restored.
pub fn check_copies(tree: &Tree) {
    let copy = Tree::read_from(&mut &snapshot(tree)[..]).expect("a snapshot reads back");
    assert_eq!(copy.digest(), tree.digest());
    restore(&back_up(tree)).expect("a backup can be restored");
}

/// Reads, changes and deletes every node, so that a value which should have been refused shows.
pub fn exercise(mut tree: Tree) {
    check_copies(&tree);
    let (stamp, changes) = (Stamp { zxid: 1 << 40, time_ms: 1 << 40 }, &mut Changes::default());
    let (session, caller) = (1, Caller { is_super: true, ..Caller::default() });
    tree.create_session(session, 1000, [7; 16], 1);
    let (mut walk, mut paths) = (tree.freeze().znodes(), Vec::new());
    while let Some(znode) = walk.next_znode() {
        paths.push(znode.path.to_owned());
    }
    for path in Vec::from_iter(tree.expired_ttl_nodes(stamp.time_ms)) {
        tree.reap(stamp, &path, changes);
    }
    for path in paths.iter().rev() {
        for read in [Request::GetData { path, watch: false }, Request::GetAcl { path }] {
            tree.read(session, &Caller::default(), &read, usize::MAX, &mut Vec::new()).ok();
        }
        let child = format!("{path}/child-");
        let writes = [
            Request::SetData { path, data: Some(b"data"), version: -1 },
            Request::Delete { path, version: -1 },
            Request::Create(Create::new(&child, b"", CreateMode::EphemeralSequential)),
        ];
        for write in writes {
            let (mut body, reply) = (Vec::new(), Some(&mut Vec::new()));
            write.write_body(&mut body);
            tree.write(stamp, session, &caller, write.op(), &body, reply, changes).ok();
        }
    }
    for session in Vec::from_iter(tree.sessions().map(|session| session.id)) {
        tree.close_session(stamp, session, changes);
    }
    check_copies(&tree);
}
