//! Disks that fail under a running ensemble. The store's own tests go through its files.

use consort_sim::simulator::{Fault, Plan, Task};
use consort_zab::ServerState;

use crate::script::{LONG_SESSION, Script, established, seconds, three_voters};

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
