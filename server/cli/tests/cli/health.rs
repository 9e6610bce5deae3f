use consort_testkit::{Cli, Ensemble, Port, Program, failed, succeeded, text, wait_until};
use serde_json::{Value, json};

use crate::balancer::round_robin;
use crate::harness::{cli_for, cli_of, consort, servers};
use crate::tmux::Tmux;

against_both!(
    status_finds_every_member_from_one,
    each_row_is_its_members_own_through_a_balancer,
    an_answer_with_no_id_is_credited_only_where_one_member_answers,
);

const OPERATORS_WORDS: &str = "4lw.commands.whitelist=conf,isro,mntr,ruok,srvr";

fn column(status: &Value, key: &str) -> Value {
    status.as_array().unwrap().iter().map(|member| member[key].clone()).collect()
}

fn status_finds_every_member_from_one(program: Program) {
    // By default only `srvr` is allowed.
    let mut ensemble = servers(program).voters(3).start();
    let (leader, follower) = (ensemble.leader(), ensemble.follower());
    let cli = cli_for(format!("localhost:{}", ensemble[leader].ports.client));
    let holder = cli_for(ensemble[follower].address()).spawn("watch /");
    holder.await_output("Watching");

    let each = |value: &dyn Fn(u8) -> Value| Value::from_iter((1..=3).map(value));
    let status = cli.json("status");
    assert_eq!(column(&status, "id"), json!([1, 2, 3]));
    let states = each(&|id| json!(if id == leader { "LEADING" } else { "FOLLOWING" }));
    assert_eq!(column(&status, "state"), states);
    wait_until("no lag and one client", || {
        let status = cli.json("status");
        column(&status, "lag") == json!([0, 0, 0])
            && column(&status, "clients") == each(&|id| json!(u8::from(id == follower)))
    });
    let clients = ensemble.connect_string();
    assert!(cli.ok("config -c").ends_with(&format!(" {clients}\n")));

    ensemble[follower].kill();
    let table = cli.fails("status", 8, "2 of 3 members serve");
    let row = table.lines().nth(follower.into()).unwrap();
    assert!(row.starts_with(&format!("{follower} ")) && row.contains("UNREACHABLE"), "{table}");
}

/// The state of each member, as it tells the test directly.
fn true_states(ensemble: &Ensemble) -> Value {
    let state = |member: &consort_testkit::Member| match member.mode().as_deref() {
        Some("leader") => "LEADING",
        Some("follower") => "FOLLOWING",
        _ => "UNREACHABLE",
    };
    ensemble.members().iter().map(state).collect()
}

/// Runs `status` often enough for a balancer's turn to begin at each member.
#[track_caller]
fn assert_rows_are_true(cli: &Cli, ensemble: &Ensemble, exit_code: i32) {
    for _ in 0..4 {
        let printed = failed(cli.feed("--json status", ""), exit_code, "");
        let status = serde_json::from_str(&printed).unwrap();
        assert_eq!(column(&status, "id"), json!([1, 2, 3]), "{status}");
        assert_eq!(column(&status, "state"), true_states(ensemble), "{status}");
    }
}

fn each_row_is_its_members_own_through_a_balancer(program: Program) {
    let mut ensemble = servers(program).voters(3).config(OPERATORS_WORDS).start();
    let cli = cli_for(round_robin(&ensemble));
    assert_rows_are_true(&cli, &ensemble, 0);
    assert_eq!(column(&cli.json("top -n 1 -i 10ms"), "state"), true_states(&ensemble));

    let follower = ensemble.follower();
    ensemble[follower].kill();
    assert_rows_are_true(&cli, &ensemble, 8);
}

/// The members share a host and publish no client port, so only the balancer leads to them.
#[test]
fn members_that_only_a_balancer_reaches_are_known_by_their_answers() {
    let plan = servers(consort()).voters(3).without_client_addresses();
    let mut ensemble = plan.config(OPERATORS_WORDS).start();
    let cli = cli_for(round_robin(&ensemble));
    assert_rows_are_true(&cli, &ensemble, 0);
    assert_eq!(column(&cli.json("top -n 1 -i 10ms"), "state"), true_states(&ensemble));

    let follower = ensemble.follower();
    ensemble[follower].kill();
    assert_rows_are_true(&cli, &ensemble, 8);
}

fn an_answer_with_no_id_is_credited_only_where_one_member_answers(program: Program) {
    let plan = servers(program).voters(3).without_client_addresses();
    let ensemble = plan.config("4lw.commands.whitelist=conf,srvr").start();
    assert_rows_are_true(&cli_of(&ensemble), &ensemble, 0);

    let printed = cli_for(round_robin(&ensemble)).fails("--json status", 8, "1 of 3 members serve");
    let status: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(column(&status, "id"), json!([1, 2, 3, null]));
    assert!((0..3).all(|row| status[row]["state"] == "UNREACHABLE"), "{status}");
}

#[test]
fn status_shows_the_ensemble_version_and_who_holds_it_back() {
    let mut ensemble =
        servers(Program::released_consort()).voters(3).config(OPERATORS_WORDS).start();
    let cli = cli_of(&ensemble);
    let await_last_line = |line: &str| {
        let ends_with_it = || text(&cli.feed("status", "").stdout).lines().last() == Some(line);
        wait_until(line, ends_with_it);
    };
    let upgrade = |ensemble: &mut Ensemble, id: u8| {
        ensemble[id].install(consort());
        ensemble[id].restart();
        ensemble.await_serving();
    };
    await_last_line("Ensemble version 1");

    let last = ensemble.leader();
    for id in (1..=3).filter(|id| *id != last) {
        upgrade(&mut ensemble, id);
    }
    let held_back = format!("Ensemble version 1, held back by member {last}");
    await_last_line(&format!("{held_back} (supports no later one)"));
    let supported = Value::from_iter((1..=3).map(|id| if id == last { 1 } else { 2 }));
    assert_eq!(column(&cli.json("status"), "supportedEnsembleVersion"), supported);

    ensemble[last].kill();
    await_last_line(&format!("{held_back} (unreachable)"));
    upgrade(&mut ensemble, last);
    await_last_line("Ensemble version 2");
}

#[test]
fn without_mntr_the_version_comes_from_the_status_page() {
    let server = servers(consort()).voters(1).start();
    let cli = cli_of(&server);
    cli.fails("status", 0, "add mntr to 4lw.commands.whitelist or give --status-port");
    let with_page = format!("status --status-port {}", server[1].ports.http);
    wait_until("version 2", || cli.ok(&with_page).ends_with("\nEnsemble version 2\n"));
}

/// As in pods that require TLS: a host each, and no client port that the others can reach.
#[test]
fn status_pages_stand_in_for_closed_client_ports() {
    let http = Port::reserve();
    let mut ensemble = servers(consort()).voters(3).config("4lw.commands.whitelist=*").build();
    let host = |id: u8| format!("127.0.0.{id}");
    for (member, other) in (1..=3).flat_map(|member| (1..=3).map(move |other| (member, other))) {
        let line = ensemble[other].server_line().replace(&host(1), &host(other));
        let own = host(member);
        ensemble[member]
            .configure(format!("{line}\nadmin.serverAddress={own}\nadmin.serverPort={http}"));
    }
    ensemble.start();
    let cli = cli_for(ensemble[1].address());
    cli.fails("status", 8, "1 of 3 members serve");

    let status = cli.command("--json status").env("CONSORT_STATUS_PORT", http.to_string()).output();
    let status: Value = serde_json::from_str(&succeeded(status.unwrap())).unwrap();
    assert_eq!(status[usize::from(ensemble.leader()) - 1]["state"], "LEADING");
    let znodes = &cli.json("du -d 0")[0]["znodes"];
    assert_eq!(column(&status, "znodes"), json!([znodes, znodes, znodes]));
}

#[test]
fn top_follows_load_and_an_election() {
    let mut ensemble = servers(consort()).voters(3).config("4lw.commands.whitelist=*").start();
    let leader = ensemble.leader();
    let cli = cli_for(ensemble[leader].address());
    let tmux = Tmux::open(&cli);
    tmux.enter("consort top -i 200ms");
    tmux.await_text("3 of 3 serving");
    tmux.await_text(" 0 writes/s");

    let mut writer = cli_of(&ensemble).program("sh");
    writer.args(["-c", "yes 'set / x' | head -n 300 | consort shell"]);
    let mut writer = consort_testkit::Running::start(writer);
    tmux.await_screen("writes", |screen| {
        screen.contains("writes/s") && !screen.contains(" 0 writes/s")
    });
    writer.finish();

    // The one member that it was told of.
    ensemble[leader].kill();
    tmux.await_screen("a new leader", |screen| {
        ["2 of 3 serving", "LEADING", "UNREACHABLE"].iter().all(|text| screen.contains(text))
    });
    tmux.press(&["q"]);
    assert!(!tmux.await_prompt("bash>").contains("LEADING"));

    let sample = cli_of(&ensemble).json("top -n 1 -i 100ms");
    let survivor = &sample[usize::from(ensemble.leader()) - 1];
    assert!(survivor["requestsPerSecond"].is_number() && survivor["watches"] == 0, "{survivor}");
}
