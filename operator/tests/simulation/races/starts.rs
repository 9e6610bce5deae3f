//! Something goes wrong before an Ensemble has had its first leader.

use consort_operator::plan::{Advice, Reason, Step};

use crate::Run;
use crate::cluster::BAD;
use crate::copies::{Copying, Place};

#[test]
fn kept_claims_get_a_budget_that_fits_the_fewest_voters_that_they_may_hold() {
    let mut run = Run::settled(1);
    run.recreate();
    run.want.voters = 5;

    // Voter 1 is the whole quorum, though nothing can tell until it answers.
    run.stall_before(|step| matches!(step, Step::Scale(_)));
    assert_eq!(run.cluster.budget, Some(5));
}

#[test]
fn history_on_surplus_claims_is_found_when_the_wanted_voter_is_damaged() {
    let mut run = Run::settled(3);
    let ensemble = run.cluster.servers.ensemble.clone();
    run.want.observers = 0;
    run.damage(1);
    run.recreate();
    run.want.voters = 1;

    run.until(Reason::Settled);
    assert_eq!(run.cluster.servers.ensemble, ensemble);
}

#[test]
fn an_ensemble_that_is_put_back_during_a_scale_down_finds_its_data_on_a_surplus_claim() {
    let mut run = Run::settled(3);
    let ensemble = run.cluster.servers.ensemble.clone();
    run.want.observers = 0;
    run.until(Reason::Settled);
    run.damage(1);
    run.want.voters = 1;

    // A backup tool puts back all but the StatefulSets, so nothing says that 2 and 3 have votes.
    run.copy(Copying { to: Place::Same, with_record: true, with_secrets: true, with_sets: false });
    run.until(Reason::Settled);
    assert_eq!(run.cluster.servers.ensemble, ensemble);
}

#[test]
fn a_founding_whose_volumes_are_lost_waits_for_a_person_to_start_over() {
    let mut run = Run::unstarted(3);
    run.stall_before(|step| matches!(step, Step::Found(_)));
    run.lose_volume(1);
    run.damage(2);

    let advice = run.stays(Reason::QuorumLost).advice;
    assert_eq!(advice, Some(Advice::DeleteRecord { config_map: "zk-record".into() }));
}

#[test]
fn a_corrected_restore_replaces_a_job_that_cannot_start() {
    let mut run = Run::unstarted(3);
    run.want.restore = Some(BAD.into());
    run.stays(Reason::Restoring);

    run.want.restore = Some("backup".into());
    run.until(Reason::Settled);
}
