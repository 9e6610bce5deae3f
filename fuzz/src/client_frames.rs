//! What clients send, from the handshake to the tree, the watches and the log.

use crate::member::{Member, Step};
use crate::{pieces, trees, workload};

/// The member must not stop, and must come back from a restart with the same tree.
pub fn run(input: &[u8]) {
    let mut steps = Vec::new();
    for (tag, body) in pieces::split(input).filter(|(tag, _)| tag % 8 < Step::Message.tag(0)) {
        pieces::push(&mut steps, tag, body);
    }
    let member = workload::member_after(&steps);
    let digest = member.service.inspect(|replica| {
        trees::check_copies(&replica.tree);
        replica.tree.digest()
    });
    member.files.kill();
    let restarted = Member::start(member.files.clone(), 1, 1).expect("the member restarts");
    assert_eq!(restarted.service.inspect(|replica| replica.tree.digest()), digest);
}

/// Every kind of request, and a session that is resumed and then expires.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut resumed = workload::writes();
    let member = workload::member_after(&resumed);
    let session = member.service.inspect(|replica| *replica.tree.sessions().next().unwrap());
    let request = consort_wire::ConnectRequest {
        last_zxid_seen: 1,
        timeout_ms: 1000,
        session_id: session.id,
        password: &session.password,
        read_only: Some(false),
    };
    let mut handshake = Vec::new();
    request.encode(&mut handshake);
    pieces::push(&mut resumed, Step::Snapshot.tag(0), &[]);
    pieces::push(&mut resumed, Step::Bytes.tag(1), &handshake);
    pieces::push(&mut resumed, Step::HangUp.tag(1), &[]);
    pieces::push(&mut resumed, Step::Wait.tag(0), &[0; 40]);
    vec![
        [workload::reads(), workload::writes(), workload::reads()].concat(),
        resumed,
        workload::reads(),
        workload::administration(),
        workload::sasl(),
    ]
}
