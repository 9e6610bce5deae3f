//! Sessions, watches and locks.

use consort_sim::simulator::{ClientFault, Fault, LOCK, Plan, Simulator, Task};
use consort_wire::CreateMode::{Container, Ephemeral, EphemeralSequential, Persistent};
use consort_zab::{MemberId, Version};

use crate::script::{LONG_SESSION, Script, established, millis, seconds, three_voters};

fn lock_holder(sim: &mut Simulator, member: MemberId, timeout_s: u64) -> usize {
    let client = sim.connect(member, seconds(timeout_s));
    sim.perform(client, Task::Lock);
    assert!(sim.client(client).holds_lock());
    client
}

fn ephemerals(sim: &Simulator, id: MemberId) -> usize {
    sim.inspect(id, |replica| replica.tree.ephemerals().count())
}

#[test]
fn a_create_that_races_its_sessions_expiry_leaves_nothing_behind() {
    let mut sim = three_voters();
    let client = sim.connect(1, seconds(1));
    sim.inflict_on_client(client, ClientFault::Delay(seconds(3)));
    sim.begin(client, Task::Create("/late", Ephemeral));
    sim.run_for(seconds(4));
    assert_eq!((sim.stats().expiries, sim.has(3, "/late")), (1, false));
}

#[test]
fn a_session_with_many_ephemerals_ends_in_one_transaction() {
    let mut sim = three_voters();
    let client = sim.connect(1, seconds(2));
    (0..1000).for_each(|_| sim.begin(client, Task::Create("/mine-", EphemeralSequential)));
    sim.await_answers(client);
    sim.finish();
    assert_eq!(ephemerals(&sim, 2), 1000);

    sim.inflict_on_client(client, ClientFault::Pause(seconds(10)));
    let before = sim.logged(2);
    sim.run_until("the expiry", |sim| ephemerals(sim, 2) < 1000);
    assert_eq!((ephemerals(&sim, 2), sim.logged(2).0), (0, before.0 + 1));
    sim.inflict(Fault::CutPower, 1..=3);
    sim.finish();
    assert_eq!(ephemerals(&sim, 2), 0);
}

#[test]
fn idle_sessions_survive_elections_and_jumps_of_the_clock() {
    let mut sim = established(Plan { observers: 1, ..Plan::voters(3) });
    let clients = [1, 4].map(|member| sim.connect(member, seconds(4)));
    for (successor, ms) in [(2, 86_400_000), (3, -86_400_000)] {
        sim.inflict(Fault::JumpClock { ms }, 1..=4);
        sim.run_for(seconds(6));
        sim.lead(successor);
    }
    assert_eq!((sim.stats().expiries, clients.map(|client| sim.connections(client))), (0, [1; 2]));
}

#[test]
fn a_session_survives_an_outage_longer_than_its_timeout() {
    let mut sim = three_voters();
    let client = lock_holder(&mut sim, 1, 2);
    sim.inflict(Fault::CutPower, 1..=3);
    sim.run_for(seconds(10));
    sim.finish();
    sim.await_answers(client);
    assert!(sim.client(client).holds_lock() && sim.has(1, LOCK));
}

#[test]
fn a_cut_off_member_drops_a_lock_holder_before_the_lock_is_lost() {
    for (member, others) in [(1, [2, 3]), (3, [1, 2])] {
        for (senders, receivers) in [(&[member][..], &others[..]), (&others, &[member])] {
            let mut sim = three_voters();
            let holder = lock_holder(&mut sim, member, 2);
            sim.run_until("all to know of the lock", Simulator::is_settled);
            sim.set_blocked(senders, receivers, true);
            sim.run_until("the lock to be free", |sim| !sim.has(2, LOCK));
            assert!(!sim.client(holder).is_connected);
        }
    }
}

#[test]
fn a_paused_holder_is_fenced_and_told_that_its_session_has_expired() {
    let mut sim = three_voters();
    let holder = lock_holder(&mut sim, 1, 2);
    let token = |sim: &Simulator| sim.inspect(2, |r| r.tree.lookup(LOCK).unwrap().0.czxid);
    sim.finish();
    let (old_token, paused) = (token(&sim), sim.now());
    sim.inflict_on_client(holder, ClientFault::Pause(seconds(5)));
    sim.run_until("the lock to be free", |sim| !sim.has(2, LOCK));
    assert!((seconds(2)..millis(3200)).contains(&(sim.now() - paused)));
    lock_holder(&mut sim, 2, 2);
    assert!(token(&sim) > old_token);
    sim.run_until("the news", |sim| sim.client(holder).session_id().is_none());
}

#[test]
fn a_write_from_a_sessions_old_connection_never_lands_after_its_new_ones() {
    let mut sim = three_voters();
    let client = sim.connect(1, LONG_SESSION);
    sim.partition(&[1], &[2, 3]);
    sim.begin(client, Task::Write);
    sim.run_for(millis(10));
    sim.set_client_members(client, &[2]);
    sim.inflict_on_client(client, ClientFault::Reconnect);
    sim.write(client, 1);
    sim.repair_all();
    sim.run_for(seconds(1));
    sim.write(client, 1);
    assert_eq!(sim.stats().writes, 2);
    sim.finish();
}

#[test]
fn a_lagging_member_refuses_a_client_that_has_seen_a_later_zxid() {
    let mut sim = three_voters();
    let client = sim.connect(2, LONG_SESSION);
    sim.inflict(Fault::StallApply, [1]);
    sim.write(client, 3);
    sim.set_client_members(client, &[1]);
    sim.inflict_on_client(client, ClientFault::Reconnect);
    sim.run_for(seconds(2));
    assert!(!sim.client(client).is_connected);
    sim.repair_all();
    sim.perform(client, Task::Read);
    sim.finish();
}

#[test]
fn a_deposed_leader_does_not_answer_a_sync() {
    let mut sim = three_voters();
    let reader = sim.connect(3, LONG_SESSION);
    // The others hear that the links are down, and the leader hears nothing.
    sim.set_blocked(&[1, 2], &[3], true);
    [1, 2].into_iter().for_each(|id| sim.reset_link(id, 3));
    sim.write_through(1, 1);
    assert!(sim.member_status(3).leader == Some(3), "it has yet to notice");
    sim.begin(reader, Task::SyncedRead);
    sim.run_for(millis(500));
    assert!(!sim.client(reader).is_idle());
    sim.finish();
    sim.await_answers(reader);
    assert_eq!(sim.client(reader).version, Some(1));
}

#[test]
fn a_watch_fires_once_for_a_change_missed_while_reconnecting_and_not_for_a_failed_multi() {
    let mut sim = three_voters();
    let (watcher, writer) = (sim.connect(1, LONG_SESSION), sim.connect(2, LONG_SESSION));
    let outdated = sim.connect(3, LONG_SESSION);
    sim.write(writer, 1);
    sim.perform(watcher, Task::SyncedRead);
    sim.perform(watcher, Task::Watch);
    sim.perform(outdated, Task::CompareAndSet);
    sim.perform(watcher, Task::SyncedRead);
    assert!(sim.client(watcher).is_watching());

    sim.inflict_on_client(watcher, ClientFault::Pause(seconds(1)));
    sim.inflict_on_client(watcher, ClientFault::Reconnect);
    sim.set_client_members(watcher, &[3]);
    sim.write(writer, 2);
    sim.run_until("the event", |sim| !sim.client(watcher).is_watching());
    sim.write(writer, 1);
    sim.perform(watcher, Task::SyncedRead);
    sim.finish();
}

#[test]
fn a_container_that_gains_a_child_as_it_is_reaped_stays() {
    let mut sim = three_voters();
    let client = sim.connect(3, LONG_SESSION);
    sim.perform(client, Task::Create("/box", Container));
    sim.perform(client, Task::Create("/box/first", Persistent));
    sim.perform(client, Task::Delete("/box/first"));
    sim.inflict(Fault::HangDisk, [1, 2]);
    let before = sim.logged(3);
    sim.begin(client, Task::Create("/box/second", Persistent));
    sim.run_until("the create, and then the reaping", |sim| sim.logged(3).0 == before.0 + 2);
    sim.finish();
    sim.run_for(seconds(1));
    assert!(sim.has(1, "/box/second"));

    sim.perform(client, Task::Delete("/box/second"));
    sim.run_until("the reaping", |sim| !sim.has(1, "/box"));
}

#[test]
fn a_container_goes_only_once_it_has_stayed_empty_for_the_check_interval() {
    for first_release in [Version::V1, Version::V2] {
        let container_check_interval = seconds(5);
        let mut sim =
            established(Plan { first_release, container_check_interval, ..Plan::voters(3) });
        let client = sim.connect(3, LONG_SESSION);
        sim.perform(client, Task::Create("/box", Container));
        for _ in 0..3 {
            sim.perform(client, Task::Create("/box/item", Persistent));
            sim.perform(client, Task::Delete("/box/item"));
            sim.run_for(millis(4900));
            assert!(sim.has(1, "/box"));
        }
        sim.run_for(millis(700));
        assert!(!sim.has(1, "/box"));
    }
}

#[test]
fn a_container_that_is_used_and_emptied_again_as_it_is_reaped_gets_a_new_interval() {
    let mut sim = established(Plan { container_check_interval: seconds(2), ..Plan::voters(3) });
    let client = sim.connect(3, LONG_SESSION);
    sim.perform(client, Task::Create("/box", Container));
    sim.perform(client, Task::Create("/box/first", Persistent));
    sim.perform(client, Task::Delete("/box/first"));
    sim.inflict(Fault::HangDisk, [1, 2]);
    let before = sim.logged(3);
    sim.begin(client, Task::Create("/box/second", Persistent));
    sim.begin(client, Task::Delete("/box/second"));
    sim.run_until("both, and then the reaping", |sim| sim.logged(3).0 == before.0 + 3);
    sim.finish();
    assert!(sim.has(1, "/box"));
    sim.run_until("the reaping", |sim| !sim.has(1, "/box"));
}

#[test]
fn a_session_expiry_that_a_deposed_leader_sends_again_is_ignored() {
    let mut sim = three_voters();
    let holder = lock_holder(&mut sim, 1, 2);
    sim.inflict_on_client(holder, ClientFault::Pause(seconds(60)));
    let before = sim.logged(3);
    sim.run_until("the expiry to be proposed", |sim| sim.logged(3) > before);
    sim.partition(&[3], &[1, 2]);
    sim.reset_link(3, 1);
    sim.reset_link(3, 2);
    sim.run_until("a new leader", |sim| sim.leader() == Some(2));
    sim.finish();
    sim.run_for(seconds(1));
    assert!(sim.has(2, LOCK));
    sim.run_until("the new leader's own expiry", |sim| !sim.has(2, LOCK));
}
