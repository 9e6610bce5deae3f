//! A step lands after the cluster has moved on from what it was planned on.

use consort_operator::api::names::Set;
use consort_operator::plan::{Reason, Step};

use super::{is_demotion, is_promotion};
use crate::Run;

#[test]
fn a_late_demotion_keeps_the_budget_from_being_loosened() {
    let mut run = Run::settled(5);
    run.want.voters = 3;
    let demotion = run.stall_before(is_demotion);

    // The spec is reverted, and the next operator plans to let two of five voters go again.
    run.want.voters = 5;
    let loosening = run.stall_before(|step| *step == Step::Budget(Some(3)));
    run.take(demotion);
    run.take(loosening);

    // Four voters can spare only one.
    assert_eq!(run.voters(), [1, 2, 3, 4]);
    assert_eq!(run.cluster.budget, Some(4));
}

#[test]
fn a_late_promotion_keeps_the_new_voter_from_being_stopped() {
    let mut run = Run::settled(1);
    run.want.voters = 3;
    let promotion = run.stall_before(is_promotion);

    // The spec is reverted, and to the next operator member 2 has no vote.
    run.want.voters = 1;
    let removal = run.stall_before(|step| *step == Step::Remove(Set::Voter(2)));
    run.take(promotion);
    run.take(removal);

    assert_eq!(run.voters(), [1, 2]);
    assert!(run.cluster.has_quorum());
}

#[test]
fn a_late_demotion_keeps_a_claim_that_has_become_indispensable() {
    let mut run = Run::settled(3);
    run.want.voters = 1;
    let demotion = run.stall_before(is_demotion);

    // Of three voters one can be replaced, but of two neither can.
    run.want.requests.replace = Some("zk-voter-1-0".into());
    let deletion = run.stall_before(|step| matches!(step, Step::DeleteClaim { .. }));
    run.take(demotion);
    run.take(deletion);

    assert_eq!(run.voters(), [1, 2]);
    assert!(run.cluster.has_data());
}

#[test]
fn new_voters_do_not_start_under_a_budget_that_was_loosened_meanwhile() {
    let mut run = Run::settled(3);
    run.want.voters = 5;
    let scaling = run.stall_before(|step| matches!(step, Step::Scale(_)));
    assert_eq!(run.cluster.budget, Some(4));

    run.want.voters = 3;
    run.until(Reason::Settled);
    run.take(scaling);

    // With two more ready pods, this budget would let a drain take every voter.
    assert_eq!(run.cluster.budget, Some(2));
    assert!(!run.cluster.sets.contains_key(&Set::Voter(4)));
}

#[test]
fn a_crashing_voter_that_starts_at_the_last_moment_is_not_deleted() {
    let mut run = Run::settled(3);
    run.crash_loop(1);
    run.freeze(2);
    run.idle();
    run.revise("good");
    let deletion = run.stall_before(|step| matches!(step, Step::Restart { id: 1, .. }));

    // It starts after all, and makes a quorum with voter 3.
    run.thaw(1);
    run.idle();
    run.take(deletion);
    assert!(run.cluster.has_quorum());
}
