//! Every run of three members with one fault and one step out of its usual order.

use consort_sim::model::{Bounds, StartingPoint, explore};

fn check(starting_point: StartingPoint) {
    explore(starting_point, Bounds { faults: 1, reorderings: Some(1) }).unwrap();
}

#[test]
fn blank_members_found_one_ensemble() {
    check(StartingPoint::Founding);
}

#[test]
fn a_leader_that_loses_power_is_replaced() {
    check(StartingPoint::Failover);
}

#[test]
fn a_leader_that_shuts_down_hands_over() {
    check(StartingPoint::HandOver);
}

#[test]
fn an_observer_is_promoted() {
    check(StartingPoint::Promotion);
}

#[test]
fn a_leader_demotes_itself() {
    check(StartingPoint::LeaderDemotion);
}

#[test]
fn every_voter_is_replaced_at_once() {
    check(StartingPoint::Replacement);
}

#[test]
fn a_wiped_voter_gets_its_vote_back() {
    check(StartingPoint::WipedVoter);
}
