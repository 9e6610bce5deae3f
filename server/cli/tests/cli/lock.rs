use std::fs;

use consort_testkit::{Cli, Program, Running, failed, succeeded, wait_until};
use rustix::process::Signal;

use crate::harness::{cli_of, consort, is_alive, servers};
use crate::tmux::Tmux;

against_both!(twenty_contenders_never_overlap_through_the_leaders_death);

fn twenty_contenders_never_overlap_through_the_leaders_death(program: Program) {
    let mut ensemble = servers(program).voters(3).config("maxSessionTimeout=60000").start();
    let cli = cli_of(&ensemble);
    let (log, gate) = (ensemble.dir().join("log"), ensemble.dir().join("gate"));
    // The fifth holder is still inside when the leader dies, and the sixth follows at once.
    let turn = format!(
        "echo in $CONSORT_LOCK_TOKEN >>{log}
         until [ $(wc -l <{log}) != 9 ] || [ -e {gate} ]; do sleep 0.02; done
         sleep 0.02; echo out $CONSORT_LOCK_TOKEN >>{log}",
        log = log.display(),
        gate = gate.display()
    );
    let line = format!("--session-timeout 30s lock /locks/one -- sh -c '{turn}'");
    let mut contenders: Vec<_> = (0..20).map(|_| cli.spawn(&line)).collect();
    let entries = || fs::read_to_string(&log).unwrap_or_default();
    wait_until("the fifth holder", || entries().lines().count() == 9);
    cli.await_children("/locks/one", 16);
    let leader = ensemble.leader();
    ensemble[leader].kill();
    fs::write(gate, "").unwrap();

    for contender in &mut contenders {
        succeeded(contender.finish());
    }
    let entries = entries();
    let tokens: Vec<u64> =
        entries.lines().filter_map(|line| line.strip_prefix("in ")?.parse().ok()).collect();
    let turns: String = tokens.iter().map(|token| format!("in {token}\nout {token}\n")).collect();
    assert_eq!(entries, turns);
    assert!(tokens.len() == 20 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
}

/// Holds `/l` with a program whose child ignores SIGTERM. Returns that child's process id too.
fn stubborn_holder(cli: &Cli, options: &str) -> (Running, String) {
    let program = r#"sh -c '(trap "" TERM; exec sleep 600) & echo $!; wait'"#;
    let holder = cli.spawn(&format!("{options} lock /l -- {program}"));
    let pid = holder.await_output("\n").stdout();
    assert!(is_alive(&pid), "{}", holder.stderr());
    (holder, pid)
}

#[test]
fn the_lock_goes_to_contenders_in_the_order_they_came() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let (mut holder, pid) = stubborn_holder(&cli, "");
    cli.fails("lock --no-wait /l -- true", 75, "the lock is taken");
    cli.fails("lock --wait 100ms /l -- true", 75, "the lock is taken");
    cli.ok("create /order");
    let mut waiters = ["a", "quitter", "b", "c"]
        .into_iter()
        .zip(2..)
        .map(|(name, queued)| {
            let waiter = cli.spawn(&format!("lock /l -- consort create -s /order/ {name}"));
            cli.await_children("/l", queued);
            waiter
        })
        .collect::<Vec<_>>();
    waiters[1].signal(Signal::INT);
    failed(waiters.remove(1).finish(), 130, "");
    assert_eq!(cli.ok("ls /order"), "");

    holder.signal(Signal::TERM);
    failed(holder.finish(), 143, "");
    wait_until("the program's child to end", || !is_alive(&pid));
    let places: Vec<_> = waiters.iter_mut().map(|waiter| succeeded(waiter.finish())).collect();
    assert_eq!(places, [0, 1, 2].map(|place| format!("/order/{place:010}\n")));
}

#[test]
fn the_programs_outcome_is_the_locks() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    assert_eq!(succeeded(cli.feed("lock /l -- cat", "through")), "through");
    assert_eq!(cli.ok("lock --data me /l -- sh -c 'consort get $CONSORT_LOCK_NODE'"), "me");
    cli.fails("lock /l -- sh -c 'exit 42'", 42, "");
    cli.fails("lock /l -- no-such-program", 127, "cannot run no-such-program");
    cli.ok("lock --no-wait /l -- true");
}

#[test]
fn a_holder_stops_when_its_node_is_deleted() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let (mut holder, pid) = stubborn_holder(&cli, "");
    cli.ok("deleteall /l");
    failed(holder.finish(), 76, "its node was deleted");
    wait_until("the program's child to end", || !is_alive(&pid));
}

#[test]
fn a_holder_stops_when_the_ensemble_goes_silent() {
    let mut server = servers(consort()).start();
    let (mut holder, pid) = stubborn_holder(&cli_of(&server), "--session-timeout 3s");
    server[1].pause();
    failed(holder.finish(), 76, "has not confirmed it in time");
    wait_until("the program's child to end", || !is_alive(&pid));
}

#[test]
fn a_holder_outlasts_a_lost_connection() {
    let mut server = servers(consort()).config("maxSessionTimeout=60000").start();
    let cli = cli_of(&server);
    let (mut holder, pid) = stubborn_holder(&cli, "--session-timeout 60s");
    server[1].restart();
    server.await_serving();
    wait_until("the holder to be back", || server[1].srvr("Connections").unwrap() == "2");
    cli.fails("lock --no-wait /l -- true", 75, "the lock is taken");
    assert!(holder.is_running() && is_alive(&pid));
}

#[test]
fn a_lock_whose_program_ends_during_an_outage_is_released_afterwards() {
    let mut server = servers(consort()).config("maxSessionTimeout=60000").start();
    let cli = cli_of(&server);
    let (mut holder, pid) = stubborn_holder(&cli, "--session-timeout 60s");
    server[1].kill();
    holder.signal(Signal::TERM);
    wait_until("the program's child to end", || !is_alive(&pid));
    server.start();
    failed(holder.finish(), 143, "");
    cli.ok("lock --no-wait /l -- true");
}

#[test]
fn the_program_is_gone_before_the_lock_moves_on_from_a_killed_or_frozen_holder() {
    for signal in [Signal::KILL, Signal::STOP] {
        let server = servers(consort()).start();
        let cli = cli_of(&server);
        let (holder, pid) = stubborn_holder(&cli, "--session-timeout 3s");
        holder.signal(signal);
        let stat = format!("sh -c 'cat /proc/{}/stat; true'", pid.trim());
        let seen = cli.ok(&format!("lock /l -- {stat}"));
        assert!(seen.is_empty() || seen.contains(") Z "), "{seen}");
    }
}

#[test]
fn the_program_has_the_terminal_and_gives_it_back() {
    let server = servers(consort()).start();
    let tmux = Tmux::open(&cli_of(&server));
    tmux.enter("sh -c 'consort lock /l -- sed s/^/got:/; read last; echo after:$last'");
    tmux.enter("one");
    tmux.await_text("got:one");
    tmux.press(&["C-z"]);
    tmux.enter("two");
    tmux.await_text("got:two");
    tmux.press(&["C-c"]);
    cli_of(&server).ok("lock /l -- true");
    tmux.enter("three");
    tmux.await_text("after:three");
}
