//! A short history with one of each log entry, the digest after each, and the snapshot at its end.
//!
//! The digests pin what an entry means, as its bytes pin how it is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use consort_tree::{Caller, Rules, Scheme};
use consort_wire::{Acl, Create, CreateMode, List, Request};
use consort_zab::{
    Body, Entry, Identity, Member, Membership, Phase, Promise, Role, Submission, Version, Zxid,
};

use super::Golden;
use crate::logic::codec;
use crate::logic::durable::StateFile;
use crate::logic::replica::Replica;
use crate::logic::transaction::{Handshake, Header, TreeLimit};

const EPOCH: u32 = 1;

/// Logs entries and applies them, noting both in the golden file.
struct History<'a> {
    golden: &'a mut Golden,
    replica: Replica,
    /// The id and the attachment of the session that was opened last.
    session: (i64, u64),
}

impl History<'_> {
    fn log(&mut self, name: &str, count: u32, body: Body) {
        let committed = self.replica.zxid;
        let zxid = Zxid::new(EPOCH, committed.counter() + count);
        let time_ms = 1_800_000_000_000 + i64::from(zxid.counter());
        let entry = Entry { zxid, committed, time_ms, body };
        self.golden.add(&format!("entry-{name}"), &entry);
        self.replica.apply(&entry, &mut ()).unwrap();
        self.golden.add_bytes(&format!("digest-{name}"), &self.replica.tree.digest().to_be_bytes());
    }

    fn log_membership(&mut self, name: &str, membership: Membership) {
        let count = u32::from(membership.phase != Phase::Founding);
        self.log(name, count, Body::Membership(Arc::new(membership)));
    }

    fn log_payload(&mut self, name: &str, count: u32, payload: Vec<u8>) {
        let sequence = self.replica.zxid.counter().into();
        let submission = Submission { stream: 0x4444, sequence, count, payload: payload.into() };
        self.log(name, count, Body::Data(vec![submission]));
    }

    fn log_header(&mut self, name: &str, header: Header) {
        self.log_payload(name, 1, codec::to_vec(&header));
    }

    fn open_session(&mut self, name: &str) {
        let handshake = Handshake {
            member: 2,
            connection: 9,
            session: 0,
            password: [7; 16],
            timeout_ms: 30_000,
            last_zxid_seen: 1,
            asked_at: self.replica.zxid.0,
        };
        self.log_header(name, Header::Handshake(handshake));
        let opened = self.replica.tree.sessions().last().unwrap();
        self.session = (opened.id, opened.attachment);
    }

    fn log_requests(&mut self, name: &str, requests: &[Request]) {
        self.log_requests_of(&released_caller(), name, requests);
    }

    fn log_requests_of(&mut self, author: &Caller, name: &str, requests: &[Request]) {
        let mut caller = Vec::new();
        author.encode(&mut caller);
        let (session, attachment) = self.session;
        let (caller_bytes, count) = (caller.len() as u32, requests.len() as u32);
        let mut payload =
            codec::to_vec(&Header::Requests { session, attachment, caller_bytes, count });
        payload.extend(caller);
        requests.iter().for_each(|request| request.encode(1, &mut payload));
        self.log_payload(name, count, payload);
    }

    fn add_snapshot(&mut self) {
        let frozen = self.replica.freeze().unwrap();
        self.golden.add("snapshot-membership", &frozen.membership);
        let mut tree = Vec::new();
        frozen.tree.write_to(&mut tree).unwrap();
        self.golden.add_bytes("snapshot-tree", &tree);
    }
}

/// A caller under rules that version 1 knows.
fn released_caller() -> Caller {
    Caller {
        ip: Some([10, 0, 0, 1].into()),
        host: Some("client.example".into()),
        identities: vec![consort_tree::Identity { scheme: Scheme::Sasl, id: "alice".into() }],
        is_super: false,
        rules: Rules { enforce_quota: true, sasl: true, ..Rules::default() },
    }
}

/// Voter 1 has a `zoo.cfg` line, and the others an address from the admin API.
fn membership(version: Zxid, phase: Phase) -> Membership {
    let member = |role, address: &str, incarnation| Member {
        role,
        address: address.to_owned(),
        incarnation,
    };
    let members = BTreeMap::from([
        (1, member(Role::Voter, "one:2888:3888:participant;0.0.0.0:2181", Some(0x1111))),
        (2, member(Role::Voter, "two:2888", None)),
        (101, member(Role::Observer, "three:2888", None)),
    ]);
    let identity = Identity { ensemble: 0x2222, predecessor: Some(0x3333) };
    Membership { version, phase, ..Membership::unfounded(identity, members) }
}

fn create<'a>(path: &'a str, mode: CreateMode) -> Request<'a> {
    Request::Create(Create::new(path, b"data", mode))
}

pub(super) fn add_version_1(golden: &mut Golden) {
    let promise = Promise { accepted_epoch: 7, fenced: true };
    golden.add("state-file", &StateFile { owner: Some(2), incarnation: 0x1111, promise });
    golden.add("seed-membership", &membership(Zxid::ZERO, Phase::Unfounded));

    let mut history = History { golden, replica: Replica::default(), session: (0, 0) };
    history.log_membership("founding", membership(Zxid::new(EPOCH, 0), Phase::Founding));
    let outgoing = BTreeMap::from([(1, Some(0x1111)), (3, None)]);
    history.log_membership("joint", membership(Zxid::new(EPOCH, 1), Phase::Joint(outgoing)));
    history.log_membership("settled", membership(Zxid::new(EPOCH, 1), Phase::Settled));

    history.open_session("handshake");
    let ttl = Create { ttl_ms: 1, ..Create::new("/app/ttl", b"", CreateMode::Ttl) };
    history.log_requests(
        "creates",
        &[
            create("/app", CreateMode::Persistent),
            create("/app/job-", CreateMode::PersistentSequential),
            create("/app/here", CreateMode::Ephemeral),
            Request::Create(ttl),
            create("/app/container", CreateMode::Container),
            create("/app/container/child", CreateMode::Persistent),
        ],
    );
    let acl = [Acl { perms: 0xff, scheme: "auth", id: "" }, Acl::anyone(1)];
    let multi = [
        Request::Check { path: "/app", version: 1 },
        Request::Delete { path: "/app/container/child", version: 0 },
    ];
    history.log_requests(
        "changes",
        &[
            Request::SetData { path: "/app", data: Some(b"changed"), version: 0 },
            Request::SetAcl { path: "/app", acl: List::of(&acl), version: 0 },
            Request::Multi(List::of(&multi)),
            Request::Sync { path: "/" },
        ],
    );
    history.add_snapshot();
    history.log_header("reap-container", Header::Reap { path: "/app/container" });
    history.log_header("reap-ttl", Header::Reap { path: "/app/ttl" });
    history.log_header("barrier", Header::Barrier { id: 14 });
    let (session, attachment) = history.session;
    history.log_header("expire", Header::Expire { session, attachment, epoch: EPOCH });
    history.open_session("second-handshake");
    history.log_requests("close", &[Request::CloseSession]);
}

pub(super) fn add_version_2(golden: &mut Golden) {
    let mut history = History { golden, replica: Replica::default(), session: (0, 0) };
    history.log_membership("founding", membership(Zxid::new(EPOCH, 0), Phase::Founding));
    let settled = membership(Zxid::new(EPOCH, 1), Phase::Settled);
    history.log_membership("raise", Membership { ensemble_version: Version::V2, ..settled });
    assert_eq!(
        str::from_utf8(history.replica.tree.config()).unwrap(),
        "server.1=one:2888:3888:participant;0.0.0.0:2181\nserver.2=two:2888:3888:participant\n\
         server.101=three:2888:3888:observer\nversion=100000001"
    );

    history.open_session("handshake");
    let (path, child) = ("/container", "/container/child");
    let use_container =
        [create(child, CreateMode::Persistent), Request::Delete { path: child, version: 0 }];
    history.log_requests("container", &[create(path, CreateMode::Container)]);
    history.log_requests("first-use", &use_container);
    let empty_since = history.replica.zxid.0;
    history.log_requests("second-use", &use_container);
    history.log_header("void-reap", Header::ReapContainer { path, empty_since });
    assert!(history.replica.tree.lookup(path).is_some());
    history.add_snapshot();
    let empty_since = history.replica.zxid.0;
    history.log_header("reap", Header::ReapContainer { path, empty_since });
    assert!(history.replica.tree.lookup(path).is_none());

    // The first create is too long, the second fills the tree, and the third finds it full.
    let limit = TreeLimit { member: 2, bytes: 2000 };
    history.log_header("limit", Header::Limit(limit));
    let mut limited = released_caller();
    limited.rules.max_path_bytes = Some(8);
    limited.rules.max_footprint = Some(limit.bytes);
    let paths = ["/too-long", "/fits", "/full"];
    let creates = paths.map(|path| create(path, CreateMode::Persistent));
    history.log_requests_of(&limited, "limited", &creates);
    assert_eq!(paths.map(|path| history.replica.tree.lookup(path).is_some()), [false, true, false]);
}
