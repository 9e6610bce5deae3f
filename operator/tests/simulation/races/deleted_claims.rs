//! Someone deletes a claim. It lasts only as long as its pod, and rebuilding the member needs every
//! other voter, so each of these was either a loss of data or a deadlock.

use consort_operator::plan::{Advice, Reason, Refusal, Step};

use super::is_promotion;
use crate::Run;

#[test]
fn a_lone_voter_on_a_deleted_claim_is_not_restarted_for_a_new_spec() {
    let mut run = Run::settled(1);
    let pod = run.pod_uid(1);
    run.delete_claim(1);
    run.revise("good");
    assert_eq!(run.stays(Reason::ClaimDeleted).advice, Some(Advice::RetainVolume));

    // That holds even if the new spec might be what stops it crashing.
    run.crash_loop(1);
    run.stays(Reason::ClaimDeleted);
    assert_eq!(run.pod_uid(1), pod);
}

#[test]
fn a_survivor_on_a_deleted_claim_is_not_stopped_for_a_recovery() {
    let mut run = Run::settled(3);
    run.lose_volume(1);
    run.lose_volume(2);
    run.delete_claim(3);
    assert_eq!(run.stays(Reason::ClaimDeleted).advice, Some(Advice::RetainVolume));

    run.want.requests.recover = Some("zk-voter-3-0".into());
    assert_eq!(run.pass(None).refusal, Some(Refusal::SurvivorClaimTerminating));
}

#[test]
fn a_new_member_on_a_deleted_claim_gets_no_vote() {
    let mut run = Run::settled(3);
    run.want.voters = 5;
    run.stall_before(is_promotion);

    // While a voter is down, member 4 cannot be rebuilt either.
    let follower = (1..=3).find(|&id| Some(id) != run.cluster.servers.leader).unwrap();
    run.freeze(follower);
    run.delete_claim(4);
    run.stays(Reason::ResizeStalled);
    assert_eq!(run.voters(), [1, 2, 3]);

    run.thaw(follower);
    run.until(Reason::Settled);
    run.check_settled();
}

#[test]
fn a_scale_down_from_three_first_rebuilds_the_voter_that_stays() {
    let mut run = Run::settled(3);
    let claims = run.claim_uids();
    run.delete_claim(1);
    run.want.voters = 1;

    // A budget that was already tightened for two voters would refuse the eviction for ever.
    run.until(Reason::Settled);
    assert_eq!(run.voters(), [1]);
    assert_ne!(run.claim_uids()[&1], claims[&1]);
}

#[test]
fn a_surplus_voter_is_rebuilt_if_the_one_that_stays_waits_for_it() {
    let mut run = Run::settled(3);
    run.damage(3);
    run.idle();
    run.delete_claim(1);
    run.want.voters = 1;

    // Voter 3 cannot be demoted, as 1 and 2 would both be needed. Nor can 1 be rebuilt without it.
    run.until(Reason::Settled);
    assert_eq!(run.voters(), [1]);
}

#[test]
fn a_surplus_voter_that_is_down_is_demoted_if_the_one_that_stays_waits_for_it() {
    let mut run = Run::settled(5);
    run.lose_node(5);
    run.idle();
    run.delete_claim(1);
    run.want.voters = 1;

    // The scale-down cannot finish until voter 1 is rebuilt, which waits while any voter is down.
    run.until(Reason::Settled);
    assert_eq!(run.voters(), [1]);
}

#[test]
fn a_damaged_voter_is_replaced_even_though_the_quorum_rests_on_a_deleted_claim() {
    let mut run = Run::settled(3);
    let claims = run.claim_uids();
    run.damage(2);
    run.idle();
    run.delete_claim(1);
    run.want.requests.replace = Some("zk-voter-2-0".into());

    run.until(Reason::Settled);
    assert_ne!(run.claim_uids()[&1], claims[&1]);
    assert_ne!(run.claim_uids()[&2], claims[&2]);
}

#[test]
fn an_eviction_that_the_budget_must_refuse_does_not_hold_up_reverting_a_scale_up() {
    let mut run = Run::settled(3);
    run.want.voters = 5;
    run.stall_before(|step| matches!(step, Step::Reconfigure { .. }));
    run.idle();
    run.freeze(4);
    run.idle();

    // The budget counts member 4 as down until its StatefulSet is gone, which a later stage does.
    run.delete_claim(1);
    run.want.voters = 3;
    run.until(Reason::Settled);
    assert_eq!(run.voters(), [1, 2, 3]);
}
