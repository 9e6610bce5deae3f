//! ZooKeeper's own command lines.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::{run, three_members};

const SCRIPTS: &str = "/usr/share/zookeeper/bin";
const C_CLIENT: &str = "/usr/lib/zookeeper/bin/cli_mt";

#[test]
fn zk_server_status_names_each_members_mode() {
    let ensemble = three_members().start();
    let leader = ensemble.leader();
    for member in ensemble.members() {
        let script = format!("{SCRIPTS}/zkServer.sh");
        let output = run(Command::new(script).arg("status").arg(member.zoo_cfg()));
        let mode = if member.id == leader { "leader" } else { "follower" };
        assert!(output.contains(&format!("Mode: {mode}\n")), "{output}");
    }
}

#[test]
fn zk_cli_runs_its_commands() {
    let ensemble = three_members().config("extendedTypesEnabled=true").start();
    let dialogue = [
        ("create /app one", "Created /app"),
        ("create -s -e /app/job- x", "Created /app/job-0000000000"),
        ("create -c /app/box", "Created /app/box"),
        ("create -t 600000 /app/ttl", "Created /app/ttl"),
        ("ls /app", "[box, job-0000000000, ttl]"),
        ("addWatch /app", "type:NodeDataChanged path:/app"),
        ("set -s -v 0 /app two", "dataVersion = 1"),
        ("getAllChildrenNumber /app", "\n3\n"),
        ("getEphemerals /app", "[/app/job-0000000000]"),
        ("setquota -N 10 /app", ""),
        ("listquota /app", "count=4,bytes=4"),
        ("addauth digest alice:secret", ""),
        ("whoami", "digest: alice"),
        ("setAcl /app auth::cdrwa", ""),
        ("getAcl /app", "'digest,'alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E="),
        ("config", &format!("{}\n", ensemble.server_line(1))),
        ("sync /app", "Sync is OK"),
        ("deleteall /app", ""),
        // `ls` prints its line in pieces, and another thread prints the events of these deletions.
        // That thread also completes a `sync`, so the events are all out before `ls` begins.
        ("sync /", "Sync is OK"),
        ("ls /", "[zookeeper]"),
    ];
    let script = ensemble.dir().join("commands");
    std::fs::write(&script, dialogue.map(|(command, _)| format!("{command}\n")).concat()).unwrap();
    let output = run(Command::new(format!("{SCRIPTS}/zkCli.sh"))
        // Without the wait, the event of connecting can land in the middle of a command's output.
        .args(["-server", &ensemble.connect_string(), "-waitforconnection"])
        .stdin(std::fs::File::open(script).unwrap()));
    for (command, expected) in dialogue {
        assert!(output.contains(expected), "`{command}` did not print {expected:?}:\n{output}");
    }
}

#[test]
fn the_c_client_keeps_its_session_and_watch_when_its_member_dies() {
    let mut ensemble = three_members().config("4lw.commands.whitelist=srvr,cons").start();
    let (output, writer) = std::io::pipe().unwrap();
    // The timeout ends a wait for a line that never comes.
    let mut client = Command::new("timeout")
        .args(["120", "stdbuf", "-oL", C_CLIENT, "-h", &ensemble.connect_string()])
        .stdin(Stdio::piped())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(output).lines().map(Result::unwrap).inspect(|l| println!("{l}"));
    let mut expect = |text: &str| {
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("never saw {text:?}"))
    };
    let mut input = client.stdin.take().unwrap();
    let mut send = |command: &str| writeln!(input, "{command}").unwrap();

    let session = expect("Got a new session id").replace("Got a new session id: ", "sid=");
    send("create +e /mine");
    expect("name = /mine");
    send("get /mine");
    expect("ephemeralOwner");

    let mut members = ensemble.members_mut().iter_mut();
    members.find(|member| member.word("cons").unwrap().contains(&session)).unwrap().kill();
    expect("state = CONNECTED_STATE");
    send("set /mine changed");
    expect("Watcher CHANGED_EVENT state = CONNECTED_STATE for path /mine");
    send("quit");
    assert!(client.wait().unwrap().success());
}
