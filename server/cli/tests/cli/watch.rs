use consort_testkit::{Program, succeeded};
use rustix::process::Signal;

use crate::harness::{cli_of, consort, servers};

against_both!(changes_made_while_it_was_away_are_reported);

#[test]
fn each_change_is_one_line_with_the_new_value() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let mut watch = cli.spawn("watch -n 4 /config");
    watch.await_output("Watching");
    succeeded(cli.feed("create /config -", "a\tb\nc\\\x1b"));
    watch.await_output("NodeCreated");
    cli.script("create /config/child\nset /config/child unseen\nset /config new");
    watch.await_output("NodeDataChanged");
    cli.ok("deleteall /config");
    let expected = "NodeCreated\t/config\ta\\tb\\nc\\\\\\x1b\nNodeChildrenChanged\t/config\n\
                    NodeDataChanged\t/config\tnew\nNodeChildrenChanged\t/config\n";
    assert_eq!(succeeded(watch.finish()), expected);
}

fn changes_made_while_it_was_away_are_reported(program: Program) {
    let mut server = servers(program).start();
    let cli = cli_of(&server);
    cli.script("create /c\ncreate /c/gone\ncreate /c/kept 1\ncreate /c/reborn 1");
    let watch = cli.spawn("watch -R /c");
    let brief = cli.spawn("--session-timeout 1s watch -R /c");
    for watch in [&watch, &brief] {
        watch.await_output("Watching").signal(Signal::STOP);
    }
    let probe = cli.spawn("--session-timeout 1s register /probe/p x -- sh -c 'echo up; sleep 600'");
    probe.await_output("up\n").signal(Signal::KILL);
    server[1].restart();
    cli.script("delete /c/gone\nset /c/kept 2\ndelete /c/reborn\ncreate /c/reborn 2");
    // By now the brief session has expired too, while the other has lost only its connection.
    cli.await_children("/probe", 0);

    let missed = "NodeDeleted\t/c/reborn\nNodeDeleted\t/c/gone\n\
                  NodeDataChanged\t/c/kept\t2\nNodeCreated\t/c/reborn\t2\n";
    for watch in [&watch, &brief] {
        watch.signal(Signal::CONT);
        watch.await_output(missed);
    }
    brief.await_output("the session has expired");
    cli.ok("create /c/later 3");
    for watch in [&watch, &brief] {
        let all = watch.await_output("later\t3\n").stdout();
        assert_eq!(all, format!("{missed}NodeCreated\t/c/later\t3\n"));
    }
}
