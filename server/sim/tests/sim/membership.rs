//! Changes of membership, whole and interrupted.

use consort_sim::simulator::{Fault, Plan, Simulator};
use consort_zab::Role::{Observer, Voter};
use consort_zab::{MemberId, Refusal, Role, ServerState};

use crate::script::{LONG_SESSION, Script, established, millis, seconds, three_voters};

fn change(sim: &mut Simulator, roles: &[(MemberId, Option<Role>)]) -> Result<(), Refusal> {
    let change = sim.reconfigure(1, roles);
    sim.run_until("the outcome", |sim| sim.outcome(change).is_some());
    sim.outcome(change).unwrap().clone()
}

fn voters(sim: &Simulator) -> Vec<MemberId> {
    sim.membership().unwrap().seats().map(|(id, _)| id).collect()
}

/// Three voters, and two observers that have caught up.
fn with_observers() -> Simulator {
    let mut sim = established(Plan { observers: 2, ..Plan::voters(3) });
    sim.run_for(millis(100));
    sim
}

#[test]
fn a_member_is_added_promoted_demoted_and_removed_while_a_client_writes() {
    let mut sim = established(Plan { spares: 1, ..Plan::voters(3) });
    let client = sim.connect(1, LONG_SESSION);
    for role in [Some(Observer), Some(Voter), Some(Observer), None] {
        sim.write(client, 10);
        assert_eq!(change(&mut sim, &[(4, role)]), Ok(()));
        assert_eq!(sim.membership().unwrap().members.get(&4).map(|member| member.role), role);
    }
    assert_eq!(sim.connections(client), 1);
    sim.finish();
}

#[test]
fn a_pending_change_needs_both_quorums_and_blocks_another_change() {
    for hung in [[1, 2], [4, 5]] {
        let mut sim = with_observers();
        sim.inflict(Fault::HangDisk, hung);
        let first = sim.reconfigure(3, &[(1, None), (2, None), (4, Some(Voter)), (5, Some(Voter))]);
        sim.run_for(seconds(2));
        assert_eq!(change(&mut sim, &[(5, None)]), Err(Refusal::InProgress));
        assert_eq!((sim.outcome(first), voters(&sim)), (None, vec![1, 2, 3]));
        sim.repair(hung);
        sim.run_until("the outcome", |sim| sim.outcome(first) == Some(&Ok(())));
        assert_eq!(voters(&sim), [3, 4, 5]);
    }
}

#[test]
fn a_change_whose_leader_dies_is_finished_or_leaves_no_trace() {
    let mut endings = Vec::new();
    for delay in 0..12 {
        let mut sim = with_observers();
        sim.reconfigure(3, &[(4, Some(Voter)), (5, Some(Voter))]);
        sim.run_for(millis(delay));
        sim.partition(&[3], &[1, 2, 4, 5]);
        sim.run_for(millis(5));
        sim.inflict(Fault::CutPower, [3]);
        sim.write_through(1, 1);
        sim.finish();
        assert_eq!(sim.zab(3).unwrap().membership().map(|held| &**held), sim.membership());
        endings.push(voters(&sim));
    }
    endings.dedup();
    assert_eq!(endings, [vec![1, 2, 3], vec![1, 2, 3, 4, 5]]);
}

#[test]
fn voters_that_missed_their_removal_cannot_elect_one_of_themselves() {
    let mut sim = with_observers();
    sim.inflict(Fault::CutPower, [2]);
    assert_eq!(change(&mut sim, &[(2, None), (4, Some(Voter))]), Ok(()));
    assert_eq!(change(&mut sim, &[(1, None), (5, Some(Voter))]), Ok(()));
    sim.write_through(5, 1);
    sim.inflict(Fault::CutPower, [3, 4, 5]);
    sim.repair([2]);
    sim.assert_nobody_leads();
    sim.finish();
}

#[test]
fn blank_members_found_nothing_while_a_peer_has_history() {
    let mut sim = three_voters();
    sim.write_through(1, 1);
    sim.inflict(Fault::Wipe, [2, 3]);
    sim.repair([2, 3]);
    sim.assert_nobody_leads();
}

#[test]
fn under_the_operator_blank_members_never_found() {
    let mut sim = established(Plan { managed: true, ..Plan::voters(3) });
    sim.inflict(Fault::Wipe, 1..=3);
    sim.repair_all();
    sim.assert_nobody_leads();
}

#[test]
fn a_leader_that_removes_itself_can_be_stopped_once_the_change_is_answered() {
    let mut sim = three_voters();
    let client = sim.connect(1, LONG_SESSION);
    assert_eq!(change(&mut sim, &[(3, None)]), Ok(()));
    assert_ne!(sim.member_status(3).state, ServerState::Leading);
    sim.inflict(Fault::Wipe, [3]);
    sim.write(client, 1);
    assert_eq!(sim.connections(client), 1);
}

#[test]
fn a_change_that_would_lose_the_quorum_is_refused() {
    let mut sim = with_observers();
    sim.inflict(Fault::Kill, [2, 4]);
    sim.run_for(millis(10));
    assert_eq!(change(&mut sim, &[(4, Some(Voter))]), Err(Refusal::NotCaughtUp(4)));
    assert_eq!(change(&mut sim, &[(3, None)]), Err(Refusal::NoQuorum));
    assert_eq!(change(&mut sim, &[(1, None), (2, None), (3, None)]), Err(Refusal::NoVoters));
    assert_eq!(voters(&sim), [1, 2, 3]);
}
