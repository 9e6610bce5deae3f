//! There is no leader, and the operator must tell an outage that will pass from a lost quorum.

use consort_operator::plan::{Advice, Reason};

use super::{is_demotion, is_promotion};
use crate::Run;

#[test]
fn voters_that_are_merely_down_are_no_reason_to_advise_a_recovery() {
    let mut run = Run::settled(3);
    run.freeze(1);
    run.lose_node(2);
    assert_eq!(run.stays(Reason::NoLeader).advice, None);
}

#[test]
fn a_voter_that_is_lost_in_the_midst_of_its_demotion_leads_to_a_recovery() {
    let mut run = Run::settled(3);
    run.want.voters = 1;
    while run.voters() != [1] {
        let demotion = run.stall_before(is_demotion);
        run.take(demotion);
    }

    // Voter 1 is a majority of the new voters, but the change needs one of the old voters too.
    let membership = run.cluster.servers.committed.clone();
    run.cluster.claims.get_mut(&1).unwrap().disk.membership = Some(membership);
    run.lose_volume(2);
    let advice = run.stays(Reason::QuorumLost).advice.unwrap();
    assert!(matches!(advice, Advice::Recover { .. }), "{advice:?}");

    run.want.requests.recover = advice.request();
    run.until(Reason::Settled);
}

#[test]
fn a_partition_beside_an_empty_new_member_is_not_called_a_lost_quorum() {
    let mut run = Run::settled(3);
    run.want.voters = 5;
    run.stall_before(is_promotion);
    run.idle();

    // For all that the voters can tell, member 4 was being promoted when it lost its volume.
    run.cluster.servers.is_partitioned = true;
    run.lose_volume(4);
    run.stays(Reason::NoLeader);

    run.cluster.servers.is_partitioned = false;
    run.until(Reason::Settled);
}
