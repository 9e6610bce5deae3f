//! One client cannot take what the others need.

mod growth;
mod memory;

use consort_testkit::{Member, Session, wait_for, wait_until};
use consort_wire::{Create, CreateMode, ErrorCode, Request};

use crate::support::{await_log, metric, server};

const MEGABYTE: usize = 1_000_000;
const GET: Request = Request::GetData { path: "/big", watch: false };

#[test]
fn connections_past_a_limit_are_refused_until_one_leaves() {
    for key in ["maxClientCnxns", "maxCnxns"] {
        let servers = server().config(format!("{key}=2")).start();
        // The connections that asked whether it serves may linger for a moment.
        let open = || wait_for("room", || Session::open(&servers[1]).ok());
        let (mut first, second) = (open(), open());
        assert!(Session::open(&servers[1]).is_err());
        await_log(&servers[1], &format!("refused 127.0.0.1: {key}"));
        first.call(Request::Ping).unwrap();
        drop(second);
        open();
    }
}

fn session_with_a_big_node(member: &Member) -> Session {
    let (mut session, data) = (Session::open(member).unwrap(), vec![7; MEGABYTE]);
    session.call(Request::Create(Create::new("/big", &data, CreateMode::Persistent))).unwrap();
    session
}

#[test]
fn a_client_that_never_reads_leaves_memory_bounded() {
    let servers = server().start();
    let member = &servers[1];
    let mut other = session_with_a_big_node(member);
    let write = Request::SetData { path: "/", data: None, version: -1 };
    // Reads behind a write wait their turn elsewhere than those that are answered at once.
    let patterns: [&[Request]; 2] = [&[GET], &[write, GET]];
    let mut stuck = patterns.map(|pattern| {
        let mut session = Session::open(member).unwrap();
        session.send(pattern.repeat(3000)).unwrap();
        session
    });
    let answered = || metric(member, r#"consort_requests_total{operation="get_data"}"#);
    wait_until("the member to answer no more", || {
        let before = answered();
        (0..20).for_each(|_| other.call(write).unwrap());
        before.is_some() && answered() == before
    });
    let resident = member.resident_bytes();
    assert!(resident < 200 * MEGABYTE as u64, "{resident} bytes are resident");

    other.call(GET).unwrap();
    // They were held back, not dropped.
    for session in &mut stuck {
        let read: usize = (0..300).map(|_| session.receive().unwrap().body.len()).sum();
        assert!(read > 150 * MEGABYTE);
    }
}

#[test]
fn a_bad_frame_closes_only_its_own_connection_and_writes_nothing() {
    let servers = server().start();
    let member = &servers[1];
    let mut other = session_with_a_big_node(member);
    let frames: [&[u8]; 3] = [&[0x7f, 0xff, 0xff, 0xff], &[0xff; 8], &[0, 0, 0, 1, 9]];
    for frame in frames {
        let mut session = Session::open(member).unwrap();
        let zxid = member.srvr("Zxid");
        session.send_bytes(frame).unwrap();
        session.discard_until_closed().unwrap();
        assert_eq!(member.srvr("Zxid"), zxid);
    }
    let too_big = Request::SetData { path: "/big", data: Some(&[0; 1 << 20]), version: -1 };
    assert_eq!(Session::open(member).unwrap().call(too_big), Err(ErrorCode::ConnectionLoss));
    other.call(Request::Delete { path: "/big", version: 0 }).unwrap();
}
