//! Who leads, and who must not.

use consort_sim::simulator::{Fault, Plan, Simulator, Task};
use consort_zab::{FoundingQuorum, ServerState, Zxid};

use crate::script::{LONG_SESSION, Script, established, millis, seconds, three_voters};

/// Starts the voters in turn. The one that completes a majority leads, and goes on leading.
fn assert_elected_in_order(sim: &mut Simulator, voters: u8, winner: u8) {
    let epochs = sim.stats().epochs;
    for id in 1..=voters {
        sim.start(id);
        sim.run_for(seconds(3));
        assert_eq!(sim.leader(), (id >= winner).then_some(winner), "{id} of {voters} are up");
    }
    assert!(sim.is_settled());
    assert_eq!(sim.stats().epochs, epochs + 1, "a late joiner deposed the leader");
}

const WINNERS: [(u8, u8); 4] = [(3, 2), (4, 3), (5, 3), (6, 4)];

#[test]
fn empty_members_started_in_order_elect_the_one_that_completes_a_majority() {
    for (voters, winner) in WINNERS {
        let plan = Plan { founding_quorum: FoundingQuorum::Majority, ..Plan::voters(voters) };
        assert_elected_in_order(&mut Simulator::new(1, plan), voters, winner);
    }
}

#[test]
fn members_restarted_in_order_elect_the_one_that_completes_a_majority() {
    for (voters, winner) in WINNERS {
        let mut sim = established(Plan::voters(voters));
        sim.inflict(Fault::CutPower, 1..=voters);
        assert_elected_in_order(&mut sim, voters, winner);
    }
}

#[test]
fn with_equal_epochs_the_later_zxid_beats_the_higher_id() {
    let mut sim = three_voters();
    sim.lead(2);
    let (client, epoch) = (sim.connect(1, LONG_SESSION), sim.member_status(1).epoch);
    for (counter, stopped) in [(28, &[3][..]), (66, &[1, 2])] {
        while sim.logged(1).counter() < counter {
            sim.write(client, 1);
        }
        sim.run_for(millis(10));
        sim.inflict(Fault::CutPower, stopped.iter().copied());
    }
    sim.repair([1, 3]);
    assert_eq!((sim.logged(1), sim.logged(3)), (Zxid::new(epoch, 66), Zxid::new(epoch, 28)));
    assert_eq!(sim.await_leader(), 1);
    sim.finish();
}

#[test]
fn without_a_majority_nobody_leads() {
    for (voters, lost) in [(2, 1), (3, 2), (4, 2), (5, 3), (6, 3), (7, 4)] {
        let mut sim = established(Plan::voters(voters));
        sim.inflict(Fault::CutPower, 1..=lost);
        sim.await_state(voters, ServerState::Looking);
        sim.assert_nobody_leads();
        sim.repair([1]);
        sim.write_through(1, 1);
    }
}

#[test]
fn observers_never_vote() {
    let plan = Plan { observers: 2, ..Plan::voters(3) };
    let mut blank = Simulator::new(1, Plan { founding_quorum: FoundingQuorum::Majority, ..plan });
    blank.repair([3, 4, 5]);
    blank.assert_nobody_leads();

    let mut sim = established(plan);
    let client = sim.connect(4, LONG_SESSION);
    sim.inflict(Fault::CutPower, [1, 2]);
    sim.begin(client, Task::Write);
    sim.await_state(3, ServerState::Looking);
    sim.assert_nobody_leads();
    assert_eq!(sim.stats().writes, 0);
    sim.finish();
    assert_eq!([4, 5].map(|id| sim.member_status(id).state), [ServerState::Observing; 2]);
}

#[test]
fn a_later_epoch_beats_an_old_leaders_longer_log() {
    let mut sim = three_voters();
    let client = sim.connect(3, LONG_SESSION);
    sim.partition(&[3], &[1, 2]);
    (0..50).for_each(|_| sim.begin(client, Task::Write));
    sim.run_for(millis(100));
    sim.inflict(Fault::CutPower, [3]);
    sim.run_until("a new leader", |sim| sim.member_status(1).leader == Some(2));
    sim.inflict(Fault::CutPower, [2]);

    sim.set_blocked(&[1, 3], &[1, 3], false);
    sim.repair([3]);
    assert!(sim.logged(3).counter() > 50 && sim.logged(1).counter() == 0);
    assert_eq!(sim.await_leader(), 1);
    sim.finish();
    assert_eq!(sim.stats().truncations, 1);
    assert_eq!(sim.inspect(3, |replica| replica.tree.lookup("/register").unwrap().0.version), 0);
}

#[test]
fn a_member_that_restarts_does_not_depose_the_leader() {
    let mut sim = three_voters();
    sim.lead(1);
    let epoch = sim.member_status(1).epoch;
    for id in [3, 2] {
        sim.inflict(Fault::Kill, [id]);
        sim.finish();
    }
    assert_eq!((sim.leader(), sim.member_status(1).epoch), (Some(1), epoch));
}

#[test]
fn a_wiped_voter_does_not_help_a_stale_one_to_lead() {
    let mut sim = three_voters();
    sim.inflict(Fault::CutPower, [1]);
    sim.write_through(2, 3);
    sim.inflict(Fault::CutPower, [3]);
    sim.inflict(Fault::Wipe, [2]);
    sim.repair([1, 2]);
    sim.assert_nobody_leads();
    sim.finish();

    sim.inflict(Fault::CutPower, [3]);
    sim.write_through(2, 1);
}

#[test]
fn a_voter_whose_disk_was_rolled_back_has_no_vote_until_it_has_caught_up() {
    let mut sim = three_voters();
    sim.copy_disk(1);
    sim.write_through(2, 3);
    sim.run_for(seconds(1));
    sim.inflict(Fault::CutPower, [3]);
    sim.inflict(Fault::RollBack, [1]);
    sim.repair([1]);
    sim.assert_nobody_leads();
    sim.finish();

    sim.inflict(Fault::CutPower, [3]);
    sim.write_through(1, 1);
}

#[test]
fn the_counter_rolls_into_new_epochs_and_no_client_is_dropped() {
    let mut sim = established(Plan { counter_limit: 10, observers: 1, ..Plan::voters(3) });
    let clients = [1, 3, 4].map(|member| sim.connect(member, LONG_SESSION));
    for client in clients {
        sim.write(client, 30);
    }
    assert!(sim.stats().epochs >= 9);
    assert_eq!(clients.map(|client| sim.connections(client)), [1; 3]);
    sim.finish();
}

#[test]
fn a_leader_whose_links_fail_one_way_is_replaced() {
    for (senders, receivers) in [(&[3][..], &[1, 2][..]), (&[1, 2], &[3])] {
        let mut sim = three_voters();
        sim.set_blocked(senders, receivers, true);
        sim.write_through(1, 1);
        sim.await_state(3, ServerState::Looking);
        sim.finish();
    }
}

#[test]
fn a_candidate_that_cannot_write_does_not_block_the_others() {
    let mut sim = established(Plan::voters(5));
    sim.inflict(Fault::HangDisk, [4]);
    sim.inflict(Fault::Kill, [5]);
    assert_eq!(sim.await_leader(), 3);
    sim.finish();
}

#[test]
fn writes_in_flight_survive_any_change_of_leader_and_take_effect_once() {
    for fault in [Fault::Kill, Fault::CutPower, Fault::Stop, Fault::Pause] {
        for delay in 0..10 {
            let mut sim = three_voters();
            let client = sim.connect(1, LONG_SESSION);
            (0..5).for_each(|_| sim.begin(client, Task::Write));
            sim.run_for(millis(delay));
            sim.inflict(fault, [3]);
            sim.write(client, 1);
            assert_eq!((sim.stats().writes, sim.connections(client)), (6, 1), "{fault:?}");
            sim.finish();
        }
    }
}

#[test]
fn of_two_candidates_that_pick_the_same_epoch_only_one_gets_it() {
    let mut sim = three_voters();
    let contested = sim.member_status(3).epoch + 1;
    let promised = |sim: &Simulator, id| sim.zab(id).unwrap().notification().accepted_epoch;
    sim.inflict(Fault::CutPower, 1..=3);
    sim.repair([1, 2]);
    sim.run_until("2 to win the vote", |sim| promised(sim, 2) == contested);
    sim.partition(&[2], &[1, 3]);
    sim.repair([3]);
    sim.run_until("3 to open the epoch", |sim| sim.logged(3).epoch() == contested);
    sim.inflict(Fault::CutPower, [3]);
    sim.reset_link(1, 3);

    for (from, to) in [(2, 1), (1, 2)] {
        sim.set_blocked(&[from], &[to], false);
        sim.run_for(millis(100));
    }
    assert_eq!(sim.await_leader(), 2);
    assert!(sim.member_status(2).epoch > contested);
    sim.finish();
}

#[test]
fn an_inherited_write_on_a_majority_is_not_committed_before_the_new_epoch_is() {
    // With this window, a follower is sent one entry at a time.
    let mut sim = established(Plan { window_bytes: 1, ..Plan::voters(3) });
    let (client, epoch) = (sim.connect(3, LONG_SESSION), sim.member_status(3).epoch);
    sim.run_for(millis(500));
    sim.partition(&[3], &[1, 2]);
    sim.begin(client, Task::Write);
    sim.run_for(millis(100));
    let write = sim.logged(3);
    sim.inflict(Fault::CutPower, [3]);

    sim.run_until("2 to open an epoch", |sim| sim.logged(2).epoch() > epoch);
    sim.partition(&[2], &[1, 3]);
    sim.run_for(millis(10));
    sim.inflict(Fault::CutPower, [2]);

    sim.set_blocked(&[1, 3], &[1, 3], false);
    sim.repair([3]);
    sim.run_until("1 to get the write", |sim| sim.logged(1) == write);
    sim.set_blocked(&[3], &[1], true);
    sim.run_for(millis(100));
    sim.inflict(Fault::CutPower, [1, 3]);

    sim.set_blocked(&[1, 2], &[1, 2], false);
    sim.repair([1, 2]);
    assert_eq!(sim.await_leader(), 2);
    sim.finish();
    assert_eq!(sim.stats().truncations, 2);
}
