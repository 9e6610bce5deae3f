//! A tree with one client.

use std::collections::BTreeMap;

use consort_tree::{AclEntry, Caller, Changes, Frozen, Kind, Stamp, StoredStat, Tree};
use consort_wire::{Create, CreateMode, ErrorCode, EventType, Reply, Request, Stat};

pub const SESSION: i64 = 7;
pub const MAX_REPLY: usize = 32 << 20;

pub struct Fixture {
    pub tree: Tree,
    pub caller: Caller,
    pub session: i64,
    pub now: Stamp,
    pub changes: Changes,
}

impl Fixture {
    pub fn new() -> Self {
        let (tree, caller, now, changes) = Default::default();
        let mut fixture = Self { tree, caller, session: SESSION, now, changes };
        fixture.tree.create_session(SESSION, 4000, [1; 16], 1);
        fixture
    }

    /// Returns the reply's body.
    pub fn send(&mut self, request: Request) -> Result<Vec<u8>, ErrorCode> {
        let Self { tree, caller, session, now, changes } = self;
        let (op, mut body, mut reply) = (request.op(), Vec::new(), Vec::new());
        request.write_body(&mut body);
        let outcome = if op.is_write() {
            now.zxid += 1;
            tree.write(*now, *session, caller, op, &body, Some(&mut reply), changes)
        } else {
            tree.read(*session, caller, &request, MAX_REPLY, &mut reply)
        };
        assert!(outcome.is_ok() || reply.is_empty(), "a failure left part of a reply");
        outcome.map(|()| reply)
    }

    pub fn create(&mut self, path: &str, data: &str, mode: CreateMode) -> Result<(), ErrorCode> {
        self.send(Request::Create(Create::new(path, data.as_bytes(), mode))).map(drop)
    }

    pub fn put(&mut self, path: &str, data: &str) -> Result<(), ErrorCode> {
        self.create(path, data, CreateMode::Persistent)
    }

    pub fn set(&mut self, path: &str, data: &str) -> Result<(), ErrorCode> {
        self.send(Request::SetData { path, data: Some(data.as_bytes()), version: -1 }).map(drop)
    }

    pub fn delete(&mut self, path: &str) -> Result<(), ErrorCode> {
        self.send(Request::Delete { path, version: -1 }).map(drop)
    }

    pub fn get(&mut self, path: &str) -> Result<(String, Stat), ErrorCode> {
        let request = Request::GetData { path, watch: false };
        match Reply::decode(request.op(), &self.send(request)?)? {
            Reply::Data(data, stat) => {
                Ok((String::from_utf8_lossy(data.unwrap_or_default()).into(), stat))
            }
            other => panic!("{other:?}"),
        }
    }

    pub fn children(&mut self, path: &str) -> Vec<String> {
        let request = Request::GetChildren { path, watch: false, with_stat: false };
        match Reply::decode(request.op(), &self.send(request).unwrap()).unwrap() {
            Reply::Names(names) => names.iter().map(String::from).collect(),
            other => panic!("{other:?}"),
        }
    }

    pub fn events(&self) -> Vec<(EventType, String)> {
        let mut events = Vec::new();
        self.changes.for_each(&mut String::new(), |it| events.push((it.event, it.path.to_owned())));
        events
    }
}

pub type Contents = BTreeMap<String, (Option<Vec<u8>>, Vec<AclEntry>, Kind, StoredStat)>;

pub fn contents(image: Frozen) -> Contents {
    let (mut walk, mut all) = (image.znodes(), Contents::new());
    while let Some(znode) = walk.next_znode() {
        let parent = znode.path.rsplit_once('/').unwrap().0;
        assert!(
            parent.is_empty() || all.contains_key(parent),
            "{} precedes its parent",
            znode.path
        );
        let stored = (znode.data.map(Vec::from), znode.acl.to_vec(), znode.kind, znode.stat);
        assert_eq!(all.insert(znode.path.into(), stored), None);
    }
    all
}

pub fn snapshot(image: Frozen) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.write_to(&mut bytes).unwrap();
    bytes
}
