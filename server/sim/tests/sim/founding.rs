//! When blank members may start an ensemble, and what they say while they wait.

use consort_sim::simulator::{Fault, Plan, Simulator};
use consort_zab::{FoundingQuorum, MemberId, Waiting};

use crate::script::{Script, established, seconds, three_voters};

fn waiting(sim: &Simulator, id: MemberId) -> Option<Waiting> {
    sim.zab(id).unwrap().waiting()
}

#[test]
fn blank_members_found_nothing_until_every_voter_has_answered() {
    let mut sim = Simulator::new(1, Plan { observers: 1, ..Plan::voters(5) });
    sim.repair([1, 2, 4]);
    sim.assert_nobody_leads();
    assert_eq!(waiting(&sim, 1), Some(Waiting::ForMembers(vec![3, 5])));

    sim.repair([3, 5]);
    sim.write_through(1, 1);
    assert_eq!(waiting(&sim, 1), None);
}

#[test]
fn two_wiped_members_serve_no_empty_tree_whether_the_third_is_down_or_up() {
    let mut sim = three_voters();
    sim.write_through(3, 1);
    sim.inflict(Fault::CutPower, [3]);
    sim.inflict(Fault::Wipe, [1, 2]);
    sim.repair([1, 2]);
    sim.assert_nobody_leads();
    assert_eq!(waiting(&sim, 2), Some(Waiting::ForMembers(vec![3])));

    sim.repair([3]);
    sim.assert_nobody_leads();
    assert_eq!(waiting(&sim, 2), Some(Waiting::ForQuorumOf(3)));
    assert_eq!(waiting(&sim, 3), Some(Waiting::LostDisks(vec![1, 2])));
}

#[test]
fn a_survivor_reports_no_lost_quorum_while_an_absent_voter_could_still_make_one() {
    let mut sim = three_voters();
    sim.inflict(Fault::CutPower, [2]);
    sim.inflict(Fault::Wipe, [1]);
    sim.repair([1]);
    sim.run_for(seconds(3));
    assert_eq!((sim.leader(), waiting(&sim, 3)), (None, None));
}

#[test]
fn a_majority_that_may_found_still_waits_for_a_voter_that_is_loading() {
    let plan = Plan { founding_quorum: FoundingQuorum::Majority, ..Plan::voters(3) };
    let mut sim = Simulator::new(1, plan);
    sim.repair([1, 2]);
    for _ in 0..4 {
        sim.announce_loading(3);
        sim.run_for(seconds(6));
        assert_eq!((sim.leader(), waiting(&sim, 2)), (None, Some(Waiting::ForMembers(vec![3]))));
    }
    // It has died instead of finishing.
    assert_eq!(sim.await_leader(), 2);
}

#[test]
fn a_wiped_voter_founds_nothing_beside_an_observer_that_holds_the_history() {
    let mut sim = established(Plan { observers: 1, ..Plan::voters(1) });
    sim.write_through(2, 1);
    sim.inflict(Fault::Wipe, [1]);
    sim.repair([1]);
    sim.assert_nobody_leads();
    assert_eq!(waiting(&sim, 1), Some(Waiting::ForQuorumOf(2)));
}
