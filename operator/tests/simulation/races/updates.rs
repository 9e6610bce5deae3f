//! The spec changes while members are down. Updating them may be the repair, or the next fault.

use consort_operator::api::names::Set;
use consort_operator::plan::{Reason, Step};

use crate::Run;
use crate::cluster::BAD;

#[test]
fn a_bad_revision_does_not_reach_a_voter_that_crashes_for_another_reason() {
    let mut run = Run::settled(3);
    run.want.observers = 0;
    run.until(Reason::Settled);
    run.revise(BAD);
    run.stays(Reason::RolloutStalled);

    // On its old revision voter 1 comes back, and the quorum with it.
    run.crash_loop(1);
    run.stays(Reason::NoLeader);
    run.thaw(1);
    run.stays(Reason::RolloutStalled);
    assert!(run.cluster.has_quorum());
}

#[test]
fn a_template_that_no_pod_ever_ran_is_reverted_with_the_spec() {
    let mut run = Run::settled(3);
    run.want.observers = 0;
    run.until(Reason::Settled);
    let (pods, revision) = (run.pod_uids(), run.want.voter_revision.clone());
    run.revise(BAD);
    run.stall_before(|step| matches!(step, Step::Restart { .. }));

    run.want.voter_revision = revision;
    run.until(Reason::Settled);
    run.check_settled();
    assert_eq!(run.pod_uids(), pods);
}

#[test]
fn a_voter_is_not_updated_in_the_midst_of_an_election() {
    let mut run = Run::settled(3);
    run.freeze(3);
    run.idle();

    // Voters 1 and 2 have run for long, and have only just lost their leader.
    run.cluster.servers.depose();
    run.cluster.pods.values_mut().for_each(|pod| pod.state.ready = false);
    run.revise("good");
    let plan = run.look().plan;
    assert_eq!((plan.reason, plan.step), (Reason::NoLeader, Step::Nothing));
}

#[test]
fn the_last_running_voter_is_not_updated_while_another_may_yet_start() {
    let mut run = Run::settled(3);
    let pod = run.pod_uid(1);
    run.freeze(2);
    run.freeze(3);
    run.idle();

    run.revise("good");
    run.stays(Reason::NoLeader);
    assert_eq!(run.pod_uid(1), pod);
}

#[test]
fn a_lost_node_does_not_keep_a_repair_from_voters_that_cannot_elect() {
    let mut run = Run::settled(3);
    run.lose_node(3);
    run.idle();
    run.revise("good");
    let update = run.stall_before(|step| *step == Step::Update(Set::Voter(3)));
    run.take(update);

    // Something keeps voters 1 and 2 apart, and the new spec may be the fix. Voter 3 counts as
    // updated and does not answer, but that says nothing against the revision.
    run.cluster.servers.is_partitioned = true;
    run.idle();
    run.stall_before(|step| matches!(step, Step::Restart { id: 1, .. }));
}
