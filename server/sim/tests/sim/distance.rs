//! Long links, thin links and slow disks.

use std::time::Duration;

use consort_sim::simulator::{Fault, LOCK, LinkQuality, Plan, Simulator, Task};
use consort_zab::{MemberId, Version};

use crate::script::{LONG_SESSION, Script, established, millis, seconds, three_voters};

fn round_trip(ms: u64) -> LinkQuality {
    LinkQuality { one_way: millis(ms / 2), bytes_per_second: None }
}

fn time_to(sim: &mut Simulator, client: usize, task: Task) -> Duration {
    let began = sim.now();
    sim.perform(client, task);
    sim.now() - began
}

/// Reads for five seconds, none of which may wait for another member.
#[track_caller]
fn assert_reads_are_local(sim: &mut Simulator, client: usize) {
    for _ in 0..50 {
        let took = time_to(sim, client, Task::Read);
        assert!(took < millis(10), "a read took {took:?}");
        sim.run_for(millis(100));
    }
}

#[test]
fn a_write_through_a_follower_takes_one_round_trip_or_with_five_voters_one_and_a_half() {
    for (voters, version, expected_ms) in
        [(3, Version::V2, 80), (5, Version::V2, 120), (3, Version::V1, 160)]
    {
        let mut sim = established(Plan { first_release: version, ..Plan::voters(voters) });
        let all = Vec::from_iter(1..=voters);
        sim.set_links(&all, &all, round_trip(80));
        let client = sim.connect(1, LONG_SESSION);
        let took = time_to(&mut sim, client, Task::Write);
        assert!((millis(expected_ms)..millis(expected_ms + 15)).contains(&took), "{took:?}");
    }
}

#[test]
fn a_read_after_sync_on_the_leader_sees_a_write_that_it_did_not_yet_know_to_be_committed() {
    let mut sim = three_voters();
    let (writer, reader) = (sim.connect(1, LONG_SESSION), sim.connect(3, LONG_SESSION));
    sim.set_links(&[1, 2], &[3], round_trip(200));
    sim.write(writer, 1);
    let applied = |sim: &Simulator, id| sim.inspect(id, |replica| replica.zxid);
    assert!(applied(&sim, 3) < applied(&sim, 1));
    sim.perform(reader, Task::SyncedRead);
    assert_eq!(sim.client(reader).version, Some(1));
}

#[test]
fn distant_members_serve_and_answer_reads_themselves() {
    let (everyone, leader, observer): (&[MemberId], &[MemberId], &[MemberId]) =
        (&[1, 2, 3, 4], &[3], &[4]);
    for (side, ms) in [(leader, 400), (everyone, 400), (observer, 600), (everyone, 1000)] {
        let mut sim = established(Plan { observers: 1, ..Plan::voters(3) });
        let clients = [1, 3, 4].map(|member| sim.connect(member, seconds(30)));
        let epoch = sim.member_status(3).epoch;
        sim.set_links(side, everyone, round_trip(ms));
        sim.run_for(seconds(3));
        for client in clients {
            sim.write(client, 1);
            assert_reads_are_local(&mut sim, client);
            assert_eq!(sim.connections(client), 1);
        }
        assert_eq!((sim.member_status(3).epoch, sim.stats().expiries), (epoch, 0));
    }
}

#[test]
fn distant_members_found_an_ensemble_and_replace_their_leader() {
    for ms in [150, 400, 1000] {
        let mut sim = Simulator::new(1, Plan::voters(3));
        sim.set_links(&[1, 2, 3], &[1, 2, 3], round_trip(ms));
        sim.repair(1..=3);
        sim.run_until("all to serve", Simulator::is_settled);
        let leader = sim.await_leader();
        sim.inflict(Fault::CutPower, [leader]);
        sim.write_through(if leader == 1 { 2 } else { 1 }, 1);
    }
}

#[test]
fn a_distant_member_that_is_cut_off_still_drops_a_lock_holder_before_the_lock_is_lost() {
    let mut sim = established(Plan { observers: 1, ..Plan::voters(3) });
    let holder = sim.connect(4, seconds(6));
    sim.perform(holder, Task::Lock);
    sim.set_links(&[4], &[1, 2, 3], round_trip(1000));
    sim.run_for(seconds(5));
    // One confirmation that comes very late earns the member its longest lease.
    sim.inflict(Fault::StallApply, [4]);
    sim.run_for(millis(2500));
    sim.repair([4]);
    assert!(sim.client(holder).holds_lock());
    sim.set_blocked(&[4], &[1, 2, 3], true);
    sim.run_until("the lock to be free", |sim| !sim.has(3, LOCK));
    assert!(!sim.client(holder).is_connected);
}

#[test]
fn readers_and_short_sessions_go_on_while_writes_saturate_a_slow_link() {
    let mut sim = three_voters();
    let (writer, reader) = (sim.connect(3, LONG_SESSION), sim.connect(1, seconds(4)));
    let thin = LinkQuality { one_way: millis(5), bytes_per_second: Some(1500) };
    sim.set_links(&[1, 2], &[3], thin);
    for _ in 0..40 {
        sim.begin(writer, Task::Write);
        sim.run_for(millis(2));
    }
    assert_reads_are_local(&mut sim, reader);
    assert!(sim.stats().writes < 40, "the link was not full for long enough");
    sim.await_answers(writer);
    assert_eq!((sim.stats().writes, sim.connections(reader)), (40, 1));
}

#[test]
fn clients_of_a_member_with_a_slow_disk_do_not_wait_for_it() {
    for member in [1, 3] {
        let mut sim = three_voters();
        let client = sim.connect(member, LONG_SESSION);
        sim.inflict(Fault::SlowDisk { ms: 4000 }, [member]);
        // Long enough for several of its flushes, and for snapshots to fall due.
        for _ in 0..150 {
            let took = time_to(&mut sim, client, Task::Write);
            assert!(took < millis(20), "a write took {took:?}");
            sim.run_for(millis(400));
        }
        sim.inflict(Fault::CutPower, 1..=3);
        sim.finish();
    }
}

#[test]
fn when_every_disk_is_slow_writes_are_slow_and_nothing_else_changes() {
    for voters in [1, 3, 5] {
        let mut sim = established(Plan::voters(voters));
        let (writer, reader) = (sim.connect(1, LONG_SESSION), sim.connect(voters, seconds(4)));
        let epoch = sim.member_status(1).epoch;
        sim.inflict(Fault::SlowDisk { ms: 6000 }, 1..=voters);
        for _ in 0..3 {
            sim.begin(writer, Task::Write);
            assert_reads_are_local(&mut sim, reader);
            sim.run_for(millis(1100));
            assert!(sim.client(writer).is_idle());
        }
        assert_eq!((sim.stats().writes, sim.member_status(1).epoch), (3, epoch));
        assert_eq!([writer, reader].map(|client| sim.connections(client)), [1, 1]);
    }
}

#[test]
fn members_whose_disks_are_all_slow_replace_their_leader() {
    let mut sim = three_voters();
    sim.inflict(Fault::SlowDisk { ms: 6000 }, 1..=3);
    sim.inflict(Fault::Kill, [3]);
    sim.run_for(seconds(10));
    assert_eq!(sim.await_leader(), 2);
}

#[test]
fn members_whose_disks_are_slow_from_the_start_found_an_ensemble() {
    for voters in [1, 3] {
        let mut sim = Simulator::new(1, Plan::voters(voters));
        sim.inflict(Fault::SlowDisk { ms: 6000 }, 1..=voters);
        (1..=voters).for_each(|id| sim.start(id));
        sim.run_for(seconds(45));
        sim.run_until("all to serve", Simulator::is_settled);
        assert_eq!(sim.stats().epochs, 1);
    }
}

#[test]
fn a_member_with_a_slow_disk_follows_a_new_leader() {
    let mut sim = established(Plan::voters(5));
    sim.inflict(Fault::SlowDisk { ms: 4000 }, [1]);
    sim.inflict(Fault::Kill, [5]);
    sim.run_until("member 1 to follow", |sim| sim.member_status(1).leader == Some(4));
    sim.write_through(1, 1);
}
