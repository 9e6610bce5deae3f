//! Members that come back behind, or ahead.

use consort_node::logic::disk::SnapshotPolicy;
use consort_sim::simulator::{Fault, Plan, Simulator, Task};
use consort_wire::CreateMode;
use consort_zab::ServerState;

use crate::script::{LONG_SESSION, Script, established, millis, three_voters};

/// More than the log keeps.
const MANY_WRITES: u64 = 130;

/// Member 1 misses some writes. It then catches up from member 3, and both lose power after every
/// possible number of its disk operations. Members 1 and 2 must carry on with every write.
fn cut_power_throughout_catch_up(missed: u64) -> Simulator {
    for operations in 0.. {
        let mut sim = three_voters();
        sim.inflict(Fault::CutPower, [1]);
        sim.write_through(3, missed);
        sim.inflict(Fault::CutPower, [2, 3]);
        sim.repair([1, 3]);
        sim.inflict(Fault::CrashAfter(operations), [1]);
        sim.run_until("the crash", |sim| sim.zab(1).is_none() || sim.member_status(1).serving);
        let has_caught_up = sim.member_status(1).serving;
        sim.inflict(Fault::CutPower, [1, 3]);
        sim.repair([1, 2]);
        sim.await_leader();
        sim.finish();
        if has_caught_up {
            return sim;
        }
    }
    unreachable!()
}

#[test]
fn acknowledged_writes_survive_a_power_cut_at_any_point_of_a_diff_sync() {
    assert_eq!(cut_power_throughout_catch_up(5).stats().snapshots_installed, 0);
}

#[test]
fn acknowledged_writes_survive_a_power_cut_at_any_point_of_a_snapshot_transfer() {
    assert_eq!(cut_power_throughout_catch_up(MANY_WRITES).stats().snapshots_installed, 1);
}

#[test]
fn a_member_is_sent_a_snapshot_if_that_is_smaller_than_the_log_that_it_missed() {
    let never = SnapshotPolicy { log_bytes: u64::MAX, transactions: None };
    for (rounds, snapshots) in [(1, 0), (100, 1)] {
        let mut sim = established(Plan { snapshots: never, cache_bytes: 0, ..Plan::voters(3) });
        let client = sim.connect(3, LONG_SESSION);
        sim.inflict(Fault::Kill, [1]);
        for _ in 0..rounds {
            sim.perform(client, Task::Create("/brief", CreateMode::Persistent));
            sim.perform(client, Task::Delete("/brief"));
        }
        sim.finish();
        assert_eq!(sim.stats().snapshots_installed, snapshots);
    }
}

#[test]
fn entries_of_an_epoch_that_the_leader_never_saw_are_truncated() {
    let mut sim = three_voters();
    sim.write_through(1, 3);
    let epoch = sim.member_status(3).epoch;
    sim.inflict(Fault::Kill, [3]);
    sim.run_until("2 to open an epoch", |sim| sim.logged(2).epoch() > epoch);
    sim.partition(&[2], &[1, 3]);
    sim.repair([3]);
    sim.run_until("another leader", |sim| sim.member_status(1).epoch > epoch + 1);
    sim.write_through(1, 3);
    assert_eq!(sim.logged(2).epoch(), epoch + 1);
    sim.finish();
    assert_eq!(sim.stats().truncations, 1);
}

#[test]
fn a_leader_that_caught_up_by_snapshot_passes_a_snapshot_on() {
    let mut sim = established(Plan::voters(5));
    sim.inflict(Fault::CutPower, [1, 2]);
    sim.write_through(5, MANY_WRITES);
    sim.repair([2]);
    sim.await_state(2, ServerState::Following);
    sim.run_for(millis(200));
    assert_eq!(sim.hand_over(5, Some(2)), Ok(2));
    sim.await_state(2, ServerState::Leading);
    sim.finish();
    assert_eq!(sim.stats().snapshots_installed, 2);
}

#[test]
fn a_slow_catch_up_ends_while_writes_and_purges_go_on() {
    let mut plan = Plan { batch_bytes: 50, observers: 1, ..Plan::voters(3) };
    plan.store.snapshot_block_bytes = 50;
    let mut sim = established(plan);
    let client = sim.connect(3, LONG_SESSION);
    sim.inflict(Fault::CutPower, [1, 4]);
    sim.write(client, MANY_WRITES);
    sim.repair([1, 4]);
    while !(sim.member_status(1).serving && sim.member_status(4).serving) {
        sim.write(client, 1);
        assert!(sim.stats().writes < 20 * MANY_WRITES, "they never catch up");
    }
    assert_eq!(sim.stats().snapshots_installed, 2);
    sim.finish();
}

#[test]
fn a_follower_that_applies_nothing_does_not_block_the_others() {
    let mut sim = three_voters();
    let client = sim.connect(2, LONG_SESSION);
    sim.inflict(Fault::StallApply, [1]);
    sim.write(client, 2 * MANY_WRITES);
    assert!(sim.logged(1) < sim.logged(2), "what is sent to it must be bounded");
    sim.perform(client, Task::SyncedRead);
    sim.finish();
}

#[test]
fn writes_that_wait_at_the_leader_while_their_link_is_reset_take_effect_once() {
    let mut sim = established(Plan { window_bytes: 1, ..Plan::voters(3) });
    let client = sim.connect(1, LONG_SESSION);
    sim.inflict(Fault::StallApply, [3]);
    sim.write(client, 1);
    sim.begin(client, Task::Write);
    sim.run_for(millis(100));
    sim.reset_link(1, 3);
    sim.run_for(millis(500));
    assert_eq!(sim.stats().writes, 1, "the leader has no room for the second write");
    sim.repair_all();
    sim.write(client, 1);
    assert_eq!(sim.stats().writes, 3);
    sim.finish();
}
