//! Disks that fail under a running ensemble. The store's own tests go through its files.

use consort_sim::simulator::{Fault, Plan, Task};
use consort_zab::ServerState;

use crate::script::{LONG_SESSION, Script, established, millis, seconds, three_voters};

#[test]
fn a_failed_sync_or_a_full_disk_stops_the_member_and_acknowledges_nothing() {
    for fault in [Fault::FailSync(0), Fault::FillDisk] {
        let mut sim = established(Plan::voters(2));
        let client = sim.connect(2, LONG_SESSION);
        sim.inflict(fault, [1]);
        // More than the room that the log has set aside.
        (0..200).for_each(|_| sim.begin(client, Task::Write));
        sim.run_for(seconds(2));
        assert!(sim.zab(1).is_none(), "{fault:?} went unnoticed");
        assert_eq!(sim.stats().writes, 0);
        sim.finish();
        sim.write_through(1, 1);
    }
}

#[test]
fn repeated_requests_to_hand_over_to_a_hung_disk_do_not_prolong_the_pause_in_writes() {
    let mut sim = three_voters();
    let client = sim.connect(2, LONG_SESSION);
    sim.inflict(Fault::HangDisk, [1]);
    sim.write(client, 1);

    // The operator asks at each pass for as long as it sees the same leader.
    for _ in 0..2 {
        assert_eq!(sim.hand_over(3, Some(1)), Ok(1));
        sim.run_for(millis(200));
    }
    assert_eq!(sim.hand_over(3, Some(1)), Ok(1));
    let epoch = sim.member_status(3).epoch;
    sim.run_for(millis(300));
    let status = sim.member_status(3);
    assert!(status.state != ServerState::Leading || status.epoch > epoch, "{status:?}");
    sim.finish();
}

#[test]
fn a_leader_whose_disk_hangs_is_replaced() {
    let mut sim = three_voters();
    let client = sim.connect(1, LONG_SESSION);
    sim.inflict(Fault::HangDisk, [3]);
    sim.write(client, 1);
    sim.await_state(3, ServerState::Looking);
    sim.write(client, 1);
    sim.finish();
}

#[test]
fn an_unflushed_entry_does_not_count_towards_a_quorum() {
    let mut sim = three_voters();
    let client = sim.connect(1, LONG_SESSION);
    sim.inflict(Fault::HangDisk, [2, 3]);
    sim.begin(client, Task::Write);
    sim.run_for(seconds(3));
    assert_eq!(sim.stats().writes, 0);
    sim.finish();
    sim.await_answers(client);
    assert_eq!(sim.stats().writes, 1);
}

#[test]
fn damage_is_repaired_from_the_others_and_never_shortens_a_log() {
    let mut sim = three_voters();
    for victim in [1, 2, 3].repeat(10) {
        sim.write_through(victim, 3);
        sim.inflict(Fault::CorruptByte, [victim]);
        sim.finish();
    }
    assert!(sim.stats().disk_failures > 0, "no damage was ever found");
}
