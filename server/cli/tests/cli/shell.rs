use std::fs;

use consort_testkit::{failed, succeeded};

use crate::harness::{cli_of, consort, servers};
use crate::tmux::Tmux;

#[test]
fn a_script_runs_in_one_session() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let script = "\u{feff}# As Notepad saves it.\r\ncreate -e /mine 'two words'\r\n\r\n\
                  getEphemerals\r\nget -w /mine\r\nset /mine x\r\n\
                  addWatch /mine\r\nremovewatches /mine\r\nset /mine y\r\nquit\r\nget /none";
    assert_eq!(cli.script(script), "/mine\n/mine\ntwo words\nNodeDataChanged\t/mine\n");
    cli.fails("get /mine", 3, "NoNode");
}

#[test]
fn a_script_stops_at_its_first_failure_unless_told_otherwise() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let script = "ls /\nget /none\nls /";
    assert_eq!(failed(cli.feed("shell", script), 3, "line 2: /none"), "zookeeper\n");
    assert_eq!(failed(cli.feed("shell -k", script), 3, "line 2"), "zookeeper\nzookeeper\n");
    failed(cli.feed("shell", "list /"), 2, "line 1: unrecognized subcommand 'list'");
    failed(cli.feed("shell", "create /a 'b"), 2, "a quote is open");
    failed(cli.feed("shell", "create /a -"), 2, "use --file");
}

#[test]
fn a_terminal_has_completion_events_and_history() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    cli.script("create -p '/services/web one'\ncreate /services/worker");
    succeeded(cli.feed("set '/services/web one' -", "\x1b[2Jplain\x07"));
    let (tmux, prompt) = (Tmux::open(&cli), format!("{}>", cli.server));
    tmux.enter("consort shell");
    tmux.await_prompt(&prompt);

    tmux.press(&["getAl", "Tab"]);
    tmux.await_prompt("> getAllChildrenNumber");
    tmux.press(&["C-u", "get -w /se", "Tab", "/", "Tab", "Tab"]);
    tmux.await_text("web one  worker");
    tmux.press(&["e", "Tab", "Enter"]);
    tmux.await_prompt(&format!("web\\ one\n\\x1b[2Jplain\\x07\n{prompt}"));

    tmux.press(&["half typed"]);
    tmux.await_prompt("half typed");
    cli.ok("set '/services/web one' new");
    let screen = tmux.await_text("NodeDataChanged /services/web one");
    assert!(screen.contains("plain"));
    tmux.await_prompt(&format!("{prompt} half typed"));

    tmux.press(&["C-u", "addauth digest ann:secret", "Enter"]);
    tmux.await_prompt(&format!("secret\n{prompt}"));
    tmux.enter("get /none");
    tmux.await_prompt(&format!("(NoNode)\n{prompt}"));
    tmux.press(&["C-d"]);
    tmux.await_prompt("bash>");

    tmux.enter("consort shell");
    tmux.await_prompt(&prompt);
    tmux.press(&["Up", "Up"]);
    tmux.await_prompt("> get -w /services/web\\ one");
    let history = fs::read_to_string(tmux.home.path().join(".local/state/consort/history"));
    assert!(!history.unwrap().contains("secret"));
}

#[test]
fn lines_that_are_typed_ahead_or_pasted_all_run() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let (tmux, prompt) = (Tmux::open(&cli), format!("{}>", cli.server));
    tmux.enter("consort shell");
    tmux.await_prompt(&prompt);
    tmux.press(&["create /a", "Enter", "create /a/b", "Enter"]);
    tmux.await_prompt(&format!("\n/a/b\n{prompt}"));
    tmux.paste("create /a/c\ncreate /a/d");
    tmux.press(&["Enter"]);
    tmux.await_prompt(&format!("\n/a/c\n/a/d\n{prompt}"));
}
