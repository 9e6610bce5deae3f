use std::net::SocketAddr;

use consort_config::Config;
use consort_security::Users;
use consort_wire::ConnectRequest;
use consort_zab::{Body, Identity, Membership, ServerState, Submission, Version, Zxid};

use super::*;
use crate::logic::codec;
use crate::logic::transaction::Handshake;

const STREAM: u64 = 7;

/// Member 1, which may use 64 MiB.
fn service(replica: Replica) -> Service {
    let keys = [("dataDir", "/none"), ("clientPort", "1"), ("consort.memoryLimit", "64Mi")];
    let config = Config::from_pairs(keys, Some(1)).unwrap();
    let settings = Settings::new(&config, Users::load(&config.auth).unwrap(), STREAM);
    let clock = Box::new(|| Now { uptime: Duration::ZERO, wall_ms: 0 });
    Service::new(settings, replica, clock)
}

/// A member that has just begun to follow a leader, and has session 300 to renew.
fn follower(ensemble_version: Version) -> Service {
    let unfounded = Membership::unfounded(Identity { ensemble: 1, predecessor: None }, [].into());
    let mut replica = Replica::default();
    replica.membership = Some(Arc::new(Membership { ensemble_version, ..unfounded }));
    let service = service(replica);
    service.state.write().clients_mut().renew_once_more(300);
    let member_status = MemberStatus { state: ServerState::Following, ..MemberStatus::default() };
    service.handle(Event::StatusChanged(member_status)).unwrap();
    service
}

fn deliver_as_its_own(service: &Service, header: &Header) -> Result<(), Fatal> {
    let payload = codec::to_vec(header).into();
    let body = Body::Data(vec![Submission { stream: STREAM, sequence: 1, count: 1, payload }]);
    let entry = Entry { zxid: Zxid(1), committed: Zxid(0), time_ms: 0, body };
    service.handle(Event::Deliver(Arc::new(entry)))
}

#[test]
fn a_transaction_that_this_member_never_submitted_stops_it_with_an_error() {
    let outcome = deliver_as_its_own(&service(Replica::default()), &Header::Barrier { id: 1 });
    assert!(matches!(outcome, Err(Fatal::NotSubmitted(Zxid(1)))), "{outcome:?}");
}

#[test]
fn a_handshake_for_a_connection_that_sent_none_stops_the_member_with_an_error() {
    let service = service(Replica::default());
    let connection = service.connect(SocketAddr::from(([10, 0, 0, 1], 1024)).into());
    let handshake = Header::Handshake(Handshake {
        member: 1,
        connection: connection.id,
        session: 0,
        password: [0; 16],
        timeout_ms: 4000,
        last_zxid_seen: 0,
        asked_at: 0,
    });
    // The bytes add up, so only the connection can tell that something is wrong.
    service.submit(&handshake);
    let outcome = deliver_as_its_own(&service, &handshake);
    assert!(matches!(outcome, Err(Fatal::NotSubmitted(Zxid(1)))), "{outcome:?}");
}

#[test]
fn a_renewal_is_sent_as_it_was_released_until_version_2_adds_a_capacity_report() {
    let released = "01d80400";
    let report = "01b2e6cc09".repeat(2);
    for (version, expected) in
        [(Version::V1, released.to_owned()), (Version::V2, format!("{released}{report}"))]
    {
        let mut inputs = Vec::new();
        follower(version).take_inputs(Waker::noop(), &mut inputs);
        let [Input::Confirm { note, .. }] = &inputs[..] else { panic!("{inputs:?}") };
        assert_eq!(hex::encode(note), expected);
        let renewal = Renewal::decode(note).unwrap();
        assert_eq!(renewal.active_sessions, [300]);
        assert_eq!(renewal.capacity.is_some(), version == Version::V2);
    }
}

#[test]
fn a_renewal_that_cannot_be_read_is_counted_and_stops_nothing() {
    let service = follower(Version::V2);
    for note in [&b""[..], b"\xff\xff", b"\x00\x00\x01"] {
        service.handle(Event::ConfirmRequested(note.into())).unwrap();
    }
    assert_eq!(service.unreadable_renewals(), 3);
}

#[test]
fn a_handshake_that_waits_for_the_lease_is_dropped_when_its_client_gives_up() {
    let service = service(Replica::default());
    let connection = service.connect(SocketAddr::from(([10, 0, 0, 1], 1024)).into());
    let request = ConnectRequest {
        last_zxid_seen: 0,
        timeout_ms: 4000,
        session_id: 300,
        password: &[0; 16],
        read_only: None,
    };
    let mut handshake = Vec::new();
    request.encode(&mut handshake);
    let exchange =
        || service.exchange(&connection, &mut &handshake[..], &mut Vec::new(), Waker::noop());

    assert!(exchange() == Next::Wait);
    connection.client_hung_up();
    assert!(exchange() == Next::Close);
}
