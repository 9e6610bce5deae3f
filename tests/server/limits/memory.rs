//! Requests that ask for far more memory than they took to send.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use consort_testkit::{Builder, Ensemble, Member, Session, wait_until};
use consort_wire::{Acl, Create, CreateMode, ErrorCode, List, Request, WatchMode};

use super::{GET, MEGABYTE, session_with_a_big_node};
use crate::support::{await_log, metric, server};

const SHED: &str = "consort_connections_shed_total";

/// Starts the members, and waits for the ensemble version in which all limits hold.
pub fn start(servers: Builder) -> Ensemble {
    let servers = servers.start();
    servers.members().iter().for_each(await_limits);
    servers
}

fn await_limits(member: &Member) {
    wait_until("the limits to hold", || metric(member, "consort_tree_limit_bytes").is_some());
}

pub fn create<'a>(path: &'a str, data: &'a [u8]) -> Request<'a> {
    Request::Create(Create::new(path, data, CreateMode::Persistent))
}

/// Runs `burden` while another client writes and reads on one connection, which must never fail.
pub fn beside_another_client<T>(member: &Member, burden: impl FnOnce() -> T) -> T {
    let mut other = Session::open(member).unwrap();
    let (finished, has_finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut goes_on = true;
            while goes_on {
                let pause = has_finished.recv_timeout(Duration::from_millis(10));
                goes_on = pause == Err(RecvTimeoutError::Timeout);
                other.call(Request::SetData { path: "/", data: None, version: -1 }).unwrap();
                other.call(Request::GetData { path: "/", watch: false }).unwrap();
            }
        });
        let _finished = finished;
        burden()
    })
}

/// What a member took before a test burdened it. A test's binary is far larger than a release.
#[derive(Clone, Copy)]
pub struct Idle(usize);

impl Idle {
    /// The most that an idle member of a release build takes.
    const RELEASE_MEGABYTES: usize = 15;

    pub fn of(member: &Member) -> Self {
        Self(member.resident_bytes() as usize / MEGABYTE)
    }

    /// The member has never grown by so much that a release build would take `megabytes`.
    #[track_caller]
    pub fn assert_peak_below(self, member: &Member, megabytes: usize) {
        let peak = member.peak_resident_bytes() as usize / MEGABYTE;
        let report = format!("member {} went from {} MB to {peak} MB", member.id, self.0);
        println!("{report}");
        assert!(peak + Self::RELEASE_MEGABYTES < self.0 + megabytes, "{report}");
    }

    /// Waits until the member is nearly as small again, with no request to prompt it.
    fn await_memory_back(self, member: &Member) {
        wait_until("memory to go back", || Self::of(member).0 < self.0 + 30);
    }
}

#[test]
fn acls_that_repeat_long_identities_share_them_in_memory_and_after_a_restart() {
    let mut servers = start(server());
    let idle = Idle::of(&servers[1]);
    let mut session = Session::open(&servers[1]).unwrap();
    beside_another_client(&servers[1], || {
        for user in 0..64 {
            let credential = format!("{user:0>460}:password");
            let login = Request::Auth { scheme: "digest", credential: credential.as_bytes() };
            session.call(login).unwrap();
        }
        let acls = Vec::from_iter(
            (0..3000).map(|unused| [Acl { perms: unused << 5 | 31, scheme: "auth", id: "" }]),
        );
        let node = Create::new("/n", b"", CreateMode::PersistentSequential);
        for some in acls.chunks(50) {
            let creates =
                some.iter().map(|acl| Request::Create(Create { acl: List::of(acl), ..node }));
            assert_eq!(session.pipeline(creates).unwrap(), [Ok(()); 50]);
        }
    });
    idle.assert_peak_below(&servers[1], 60);
    servers[1].restart();
    servers[1].await_serving();
    assert_eq!(metric(&servers[1], "consort_znodes"), Some(3004.0));
    idle.assert_peak_below(&servers[1], 60);
}

#[test]
fn a_path_past_the_limit_is_not_created_and_one_from_version_1_stays_usable() {
    let mut servers = server().config("consort.maxEnsembleVersion=1").start();
    let name = |length: usize| format!("/{}", "n".repeat(length - 1));
    let old = name(40_000);
    Session::open(&servers[1]).unwrap().call(create(&old, b"")).unwrap();

    servers[1].configure("consort.maxEnsembleVersion=2");
    servers[1].restart();
    servers[1].await_serving();
    await_limits(&servers[1]);
    let mut session = Session::open(&servers[1]).unwrap();
    session.call(create(&name(32_768), b"")).unwrap();
    for length in [32_769, 500_000] {
        assert_eq!(session.call(create(&name(length), b"")), Err(ErrorCode::BadArguments));
    }
    session.call(Request::SetData { path: &old, data: Some(b"x"), version: 0 }).unwrap();
    session.call(Request::Delete { path: &old, version: 1 }).unwrap();
}

/// The limit on paths is raised, as it was absent when older logs were written.
#[test]
fn closing_a_session_holds_a_long_path_once_for_all_the_ephemerals_below_it() {
    let servers = start(server().config("consort.maxPathLength=600000"));
    let member = &servers[1];
    let idle = Idle::of(member);
    let (mut owner, mut watcher) = (Session::open(member).unwrap(), Session::open(member).unwrap());
    let parent = format!("/{}", "p".repeat(500_000));
    owner.call(create(&parent, b"")).unwrap();
    beside_another_client(member, || {
        let children = Vec::from_iter((0..200).map(|child| format!("{parent}/{child}")));
        for path in &children {
            owner.call(Request::Create(Create::new(path, b"", CreateMode::Ephemeral))).unwrap();
        }
        let all = Request::GetEphemerals { prefix: "/" };
        assert_eq!(owner.call(all), Err(ErrorCode::BadArguments));
        watcher.call(Request::Exists { path: &children[199], watch: true }).unwrap();
        owner.call(Request::CloseSession).unwrap();
        assert!(watcher.receive().unwrap().body.ends_with(children[199].as_bytes()));
    });
    idle.assert_peak_below(member, 120);
    idle.await_memory_back(member);
}

#[test]
fn clients_that_leave_large_replies_unread_are_shed() {
    let servers = start(server());
    let member = &servers[1];
    drop(session_with_a_big_node(member));
    let idle = Idle::of(member);
    beside_another_client(member, || {
        let reads = [Request::MultiRead(List::of(&[GET; 30])); 3];
        let mut stuck = Vec::from_iter((0..30).map(|_| Session::open(member).unwrap()));
        stuck.iter_mut().for_each(|session| session.send(reads).unwrap());
        let answered = r#"consort_requests_total{operation="multi_read"}"#;
        wait_until("the reads to be answered", || metric(member, answered) >= Some(30.0));
        wait_until("most to be shed", || metric(member, SHED) >= Some(20.0));
    });
    idle.assert_peak_below(member, 600);
    idle.await_memory_back(member);
}

#[test]
fn watchers_that_stop_reading_are_shed() {
    let servers = start(server().config("maxSessionTimeout=600000"));
    let member = &servers[1];
    let idle = Idle::of(member);
    let mut writer = Session::open(member).unwrap();
    // As many bytes of events as 70,000 writes to a short path make, in less time.
    let path = format!("/watched/{}", "n".repeat(2000));
    writer.call(create("/watched", b"")).unwrap();
    writer.call(create(&path, b"")).unwrap();
    beside_another_client(member, || {
        let mut stuck = Vec::from_iter((0..100).map(|_| Session::open(member).unwrap()));
        for session in &mut stuck {
            let watch = Request::AddWatch { path: "/watched", mode: WatchMode::Recursive };
            session.call(watch).unwrap();
        }
        let write = Request::SetData { path: &path, data: Some(b"x"), version: -1 };
        for _ in 0..140 {
            assert_eq!(writer.pipeline([write; 50]).unwrap(), [Ok(()); 50]);
        }
        assert!(metric(member, SHED) >= Some(50.0));
    });
    idle.assert_peak_below(member, 600);
    idle.await_memory_back(member);
}

#[test]
fn watches_and_unfinished_requests_share_the_budget_and_the_heaviest_goes_first() {
    let servers = start(server().config("consort.clientMemory=16Mi"));
    let member = &servers[1];
    let held = || metric(member, "consort_client_memory_bytes").unwrap() as usize;
    let mut watcher = Session::open(member).unwrap();
    for number in 0..100 {
        let path = format!("/{number}{}", "w".repeat(100_000));
        assert_eq!(
            watcher.call(Request::Exists { path: &path, watch: true }),
            Err(ErrorCode::NoNode)
        );
    }
    assert!(held() > 10 * MEGABYTE);

    let write = Request::SetData { path: "/", data: Some(&[0; 800_000]), version: -1 };
    let mut slow = Vec::from_iter((0..8).map(|_| Session::open(member).unwrap()));
    let mut last_bytes = Vec::new();
    for session in &mut slow {
        let mut request = session.prepare([write]);
        last_bytes.push(request.pop().unwrap());
        session.send_bytes(&request).unwrap();
    }
    await_log(member, &format!("closing the connection of session {:#x}", watcher.id()));
    assert_eq!(watcher.call(Request::Ping), Err(ErrorCode::ConnectionLoss));
    for (session, last_byte) in slow.iter_mut().zip(last_bytes) {
        session.send_bytes(&[last_byte]).unwrap();
        assert_eq!(session.receive().unwrap().header.outcome, Ok(()));
    }
    assert_eq!(metric(member, SHED), Some(1.0));
    wait_until("the idle connections to hold nothing", || held() == 0);
}

#[test]
fn no_client_is_shed_for_buffers_that_it_has_finished_with() {
    let servers = start(server().config("consort.clientMemory=8Mi"));
    let member = &servers[1];
    let mut sessions = Vec::from_iter((0..100).map(|_| Session::open(member).unwrap()));
    let data = vec![0; 200_000];
    for session in &mut sessions {
        session.call(Request::SetData { path: "/", data: Some(&data), version: -1 }).unwrap();
        session.call(Request::GetData { path: "/", watch: false }).unwrap();
    }
    assert_eq!(metric(member, SHED), Some(0.0));
}

#[test]
fn clients_that_read_one_large_node_at_once_take_turns() {
    let servers = start(server().config("consort.clientMemory=16Mi"));
    let member = &servers[1];
    drop(session_with_a_big_node(member));
    let mut sessions = Vec::from_iter((0..60).map(|_| Session::open(member).unwrap()));
    sessions.iter_mut().for_each(|session| session.send([GET]).unwrap());
    thread::scope(|scope| {
        for session in &mut sessions {
            scope.spawn(|| assert!(session.receive().unwrap().body.len() > MEGABYTE));
        }
    });
    assert_eq!(metric(member, SHED), Some(0.0));
}
