//! Valid requests of every kind, from which the seeds are made.

use consort_store::MemDisk;
use consort_wire::{
    Acl, Create, CreateMode, List, Reconfig, Request, SetWatches, WatchKind, WatchMode,
};

use crate::member::{Member, Step};
use crate::pieces;

/// The steps in which one client sends these requests.
pub fn requests(client: u8, requests: &[Request]) -> Vec<u8> {
    let mut input = Vec::new();
    for request in requests {
        let mut frame = Vec::new();
        request.encode(1, &mut frame);
        pieces::push(&mut input, Step::Request.tag(client), &frame[4..]);
    }
    input
}

fn create<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::Create(Create::new(path, data.as_bytes(), CreateMode::Persistent))
}

/// Leaves a node of every kind, several ACLs and a quota.
pub fn writes() -> Vec<u8> {
    let of_kind = |path, mode| Create::new(path, b"data", mode);
    let acl = [
        Acl { perms: 31, scheme: "auth", id: "" },
        Acl { perms: 1, scheme: "ip", id: "10.0.0.0/8" },
        Acl { perms: 2, scheme: "sasl", id: "alice" },
    ];
    let multi = [
        Request::Check { path: "/a", version: 1 },
        create("/a/m", ""),
        Request::SetData { path: "/a/m", data: None, version: 0 },
        Request::Delete { path: "/c/x", version: -1 },
    ];
    requests(
        0,
        &[
            Request::Auth { scheme: "digest", credential: b"alice:password" },
            create("/a", "one"),
            create("/zookeeper/quota/a", ""),
            create("/zookeeper/quota/a/zookeeper_limits", "count=9,bytes=-1=;countHardLimit=5"),
            create("/zookeeper/quota/a/zookeeper_stats", "count=0,bytes=0"),
            Request::Create(of_kind("/a/e-", CreateMode::EphemeralSequential)),
            Request::Create(of_kind("/c", CreateMode::Container)),
            create("/c/x", ""),
            Request::Create(Create { ttl_ms: 500, ..of_kind("/t", CreateMode::Ttl) }),
            Request::SetData { path: "/a", data: Some(b"two"), version: 0 },
            Request::Multi(List::of(&multi)),
            Request::SetAcl { path: "/a/m", acl: List::of(&acl), version: -1 },
        ],
    )
}

/// Reads what [`writes`] writes, and watches it.
pub fn reads() -> Vec<u8> {
    let paths = List::of(&["/a", "/c"]);
    let multi = [
        Request::GetData { path: "/a", watch: false },
        Request::GetChildren { path: "/a", watch: false, with_stat: false },
    ];
    requests(
        1,
        &[
            Request::Exists { path: "/a", watch: true },
            Request::GetData { path: "/a/m", watch: true },
            Request::GetChildren { path: "/", watch: true, with_stat: true },
            Request::GetAcl { path: "/a/m" },
            Request::GetEphemerals { prefix: "/a" },
            Request::GetAllChildrenNumber { path: "/" },
            Request::MultiRead(List::of(&multi)),
            Request::AddWatch { path: "/", mode: WatchMode::Recursive },
            Request::AddWatch { path: "/c", mode: WatchMode::Persistent },
            Request::CheckWatches { path: "/a", kind: WatchKind::Data },
            Request::RemoveWatches { path: "/c", kind: WatchKind::Any },
            Request::SetWatches(SetWatches {
                zxid: 1,
                data: paths,
                exist: paths,
                child: paths,
                persistent: paths,
                recursive: paths,
            }),
            Request::Sync { path: "/" },
            Request::WhoAmI,
            Request::Ping,
        ],
    )
}

/// What only the super user may ask.
pub fn administration() -> Vec<u8> {
    let joining = "server.2=member2:2888:3888:observer;2181";
    requests(
        2,
        &[
            Request::Auth { scheme: "digest", credential: b"super:secret" },
            Request::GetData { path: "/zookeeper/.backup/0", watch: false },
            Request::GetData { path: "/zookeeper/.backup/1", watch: false },
            Request::Reconfig(Reconfig { joining, leaving: "3", members: "", from_version: -1 }),
            Request::CloseSession,
        ],
    )
}

/// A SASL exchange, which ends in a well-formed response that is wrong.
pub fn sasl() -> Vec<u8> {
    let token = br#"username="super",realm="zk-sasl-md5",nonce="1",nc=00000001,qop=auth"#;
    requests(3, &[Request::Sasl { token: b"" }, Request::Sasl { token }])
}

/// A lone voter that has taken these steps.
pub fn member_after(steps: &[u8]) -> Member {
    let mut member = Member::alone(MemDisk::new(0)).unwrap();
    assert!(member.service.welcomes_clients(), "a lone voter elects itself");
    for (tag, body) in pieces::split(steps) {
        member.step(tag, body).expect("nothing that a client sends stops a member");
    }
    member
}
