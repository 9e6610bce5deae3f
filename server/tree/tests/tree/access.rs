//! ACLs, quotas and limits.

use consort_tree::{Caller, Identity, Rules, Scheme};
use consort_wire::ErrorCode::{BadArguments, InvalidAcl, NoAuth, QuotaExceeded};
use consort_wire::{Acl, Create, CreateMode, ErrorCode, List, Request, perms};

use crate::fixture::{Fixture, MAX_REPLY};

const ALL_SCHEMES: Rules = Rules {
    enforce_quota: false,
    extended_types: true,
    digest: true,
    sasl: true,
    x509: true,
    host: true,
    max_path_bytes: None,
    max_footprint: None,
};

fn guard(fixture: &mut Fixture, scheme: &str, id: &str) -> Result<(), ErrorCode> {
    fixture.put("/a", "").unwrap();
    let acl = [Acl { perms: perms::READ, scheme, id }];
    fixture.send(Request::SetAcl { path: "/a", acl: List::of(&acl), version: -1 }).map(drop)
}

fn proved(scheme: Scheme, id: &str) -> Caller {
    Caller { identities: vec![Identity { scheme, id: id.into() }], ..Caller::default() }
}

fn from(ip: &str) -> Caller {
    Caller { ip: Some(ip.parse().unwrap()), ..Caller::default() }
}

fn named(host: &str) -> Caller {
    Caller { host: Some(host.into()), ..Caller::default() }
}

#[test]
fn each_scheme_admits_only_whom_it_names() {
    let root = Caller { is_super: true, ..Caller::default() };
    for (scheme, id, admitted, refused) in [
        ("ip", "10.1.2.3", from("10.1.2.3"), from("10.1.2.4")),
        ("ip", "10.1.2.3/16", from("::ffff:10.1.9.9"), from("10.2.2.3")),
        ("ip", "fd00::/8", from("fd12::1"), from("fe80::1")),
        ("host", "Example.org", named("a.example.org"), named("badexample.org")),
        ("host", "a.example.org", named("a.example.org"), named("example.org")),
        ("digest", "u:h", proved(Scheme::Digest, "u:h"), proved(Scheme::Sasl, "u:h")),
        ("digest", "u:h", root, proved(Scheme::Digest, "u:g")),
        ("sasl", "bob", proved(Scheme::Sasl, "super"), proved(Scheme::Sasl, "eve")),
        ("x509", "CN=a", proved(Scheme::X509, "CN=a"), proved(Scheme::X509, "CN=a,O=b")),
    ] {
        let mut fixture = Fixture::new();
        fixture.caller.rules = ALL_SCHEMES;
        guard(&mut fixture, scheme, id).unwrap();
        let (_, readers) = fixture.tree.lookup("/a").unwrap();
        for (caller, expected) in [(admitted, Ok(())), (refused, Err(NoAuth))] {
            assert_eq!(readers.include(&caller), expected.is_ok(), "{id} for {caller:?}");
            fixture.caller = caller;
            assert_eq!(fixture.get("/a").map(drop), expected, "{id} for {:?}", fixture.caller);
        }
    }
}

#[test]
fn a_scheme_that_is_off_or_an_id_that_is_malformed_is_invalid() {
    for (scheme, id) in [
        ("sasl", "bob"),
        ("x509", "CN=a"),
        ("host", "example.org"),
        ("auth", ""),
        ("world", "me"),
        ("digest", "u:"),
        ("ip", "10.0.0.0/33"),
        ("ip", "example.org"),
    ] {
        assert_eq!(guard(&mut Fixture::new(), scheme, id), Err(InvalidAcl), "{scheme}:{id}");
    }
}

#[test]
fn a_caller_survives_the_log() {
    let mut caller = proved(Scheme::X509, "CN=a");
    caller.identities.push(Identity { scheme: Scheme::Digest, id: "u:h".into() });
    let full = Caller {
        ip: from("::1").ip,
        host: Some("h".into()),
        is_super: true,
        rules: ALL_SCHEMES,
        ..caller
    };
    for caller in [Caller::default(), from("10.0.0.1"), full] {
        let mut bytes = Vec::new();
        caller.encode(&mut bytes);
        assert_eq!(Caller::decode(&bytes), Ok(caller));
        assert!(Caller::decode(&bytes[..bytes.len() - 1]).is_err());
    }
}

#[test]
fn hard_limits_refuse_only_when_enforced() {
    let mut fixture = Fixture::new();
    let stats = "/zookeeper/quota/q/zookeeper_stats";
    let limits = "count=1,bytes=-1=;byteHardLimit=5;countHardLimit=2";
    fixture.put("/q", "ab").unwrap();
    fixture.put("/zookeeper/quota/q", "").unwrap();
    fixture.put("/zookeeper/quota/q/zookeeper_limits", limits).unwrap();
    fixture.put(stats, "count=0,bytes=0").unwrap();
    assert_eq!(fixture.get(stats).unwrap().0, "count=1,bytes=2");

    fixture.caller.rules.enforce_quota = true;
    assert_eq!(fixture.put("/q/a", "cdef"), Err(QuotaExceeded));
    assert_eq!(fixture.put("/q/a", "cde"), Ok(()));
    assert_eq!(fixture.put("/q/b", ""), Err(QuotaExceeded));
    assert_eq!(fixture.set("/q", "abc"), Err(QuotaExceeded));
    assert_eq!(fixture.put("/quiet", "elsewhere"), Ok(()));

    fixture.caller.rules.enforce_quota = false;
    fixture.put("/q/b", "f").unwrap();
    fixture.delete("/q/a").unwrap();
    let (text, stat) = fixture.get(stats).unwrap();
    assert_eq!((&*text, stat.version), ("count=2,bytes=3", 0));
}

#[test]
fn a_short_request_cannot_make_a_huge_reply_or_acl() {
    let mut fixture = Fixture::new();
    fixture.put("/big", &"x".repeat(1 << 20)).unwrap();
    let reads = vec![Request::GetData { path: "/big", watch: false }; MAX_REPLY >> 20];
    assert!(fixture.send(Request::MultiRead(List::of(&reads[1..]))).is_ok());
    assert_eq!(fixture.send(Request::MultiRead(List::of(&reads))), Err(BadArguments));

    fixture.caller = proved(Scheme::Sasl, &"u".repeat(1000));
    let acl: Vec<_> = (0..2000).map(|perms| Acl { perms, scheme: "auth", id: "" }).collect();
    let request = Request::SetAcl { path: "/big", acl: List::of(&acl), version: -1 };
    assert_eq!(fixture.send(request), Err(InvalidAcl));
}

#[test]
fn the_entries_of_a_multi_share_one_allowance_for_auth() {
    let acl = [Acl { perms: perms::ALL, scheme: "auth", id: "" }];
    let create = Create::new("/n", b"", CreateMode::PersistentSequential);
    let creates = vec![Request::Create(Create { acl: List::of(&acl), ..create }); 2000];
    for (identities, created) in [(3, 2000), (64, 0)] {
        let mut fixture = Fixture::new();
        let identity = |n| Identity { scheme: Scheme::Digest, id: format!("user{n}:{:28}", "") };
        fixture.caller.identities = (0..identities).map(identity).collect();
        fixture.send(Request::Multi(List::of(&creates))).unwrap();
        assert_eq!(fixture.tree.counts().znodes, 4 + created);
        assert!(fixture.send(creates[0]).is_ok());
    }
}

#[test]
fn entries_for_the_same_caller_add_up() {
    for (scheme, ids, caller) in [
        ("digest", ["u:h", "u:h"], proved(Scheme::Digest, "u:h")),
        ("ip", ["10.0.0.0/8", "10.1.2.3"], from("10.1.2.3")),
        ("host", ["org", "example.org"], named("a.example.org")),
    ] {
        let mut fixture = Fixture::new();
        fixture.caller = Caller { rules: ALL_SCHEMES, ..caller };
        let acl = [(perms::READ, ids[0]), (perms::WRITE, ids[1])].map(|(perms, id)| Acl {
            perms,
            scheme,
            id,
        });
        fixture.send(Request::SetAcl { path: "/", acl: List::of(&acl), version: -1 }).unwrap();
        assert_eq!((fixture.get("/").map(drop), fixture.set("/", "")), (Ok(()), Ok(())));
        assert_eq!(fixture.put("/a", ""), Err(NoAuth));
    }
}
