use std::process::Command;

use consort_testkit::{Cli, Ensemble, Program, failed, succeeded, zookeeper_classpath};
use serde_json::json;

use crate::harness::{cli_for, cli_of, consort, servers};

against_both!(
    nodes_are_created_read_changed_and_deleted,
    subtrees_are_listed_measured_and_deleted,
    acls_guard_nodes,
    quotas_are_set_enforced_and_removed,
    a_command_with_a_watch_waits_for_its_event,
);

fn standalone(program: Program) -> (Ensemble, Cli) {
    let server = servers(program).config("extendedTypesEnabled=true\nenforceQuota=true").start();
    let cli = cli_of(&server);
    (server, cli)
}

/// Requires ZooKeeper's own command line to print `ours`, in one piece, when it runs `line`.
#[track_caller]
fn assert_zk_cli_prints(cli: &Cli, line: &str, ours: &str) {
    let mut java = Command::new("java");
    java.args(["-Duser.timezone=UTC", "-XX:TieredStopAtLevel=1", "-cp", zookeeper_classpath()]);
    java.args(["org.apache.zookeeper.ZooKeeperMain", "-server", &cli.server]);
    // Another thread prints the event of connecting. Unless the command waits for that, the event
    // can land in the middle of the command's own output.
    java.arg("-waitforconnection").args(line.split(' '));
    let theirs = succeeded(java.output().unwrap());
    assert!(
        theirs.contains(ours),
        "for `{line}` we printed:\n{ours}\nbut zkCli printed:\n{theirs}"
    );
}

fn nodes_are_created_read_changed_and_deleted(program: Program) {
    let (_server, cli) = standalone(program);
    assert_eq!(cli.ok("create /a one"), "/a\n");
    assert_eq!(cli.ok("create -s /a/n-"), "/a/n-0000000000\n");
    assert_eq!(cli.ok("create -s -t 600000 /a/t- x"), "/a/t-0000000001\n");
    assert_eq!(cli.ok("create -c /a/box"), "/a/box\n");
    assert_eq!(cli.ok("create -e /a/brief"), "/a/brief\n");
    assert_eq!(cli.ok("ls /a"), "box\nn-0000000000\nt-0000000001\n");
    assert_eq!(cli.ok("getAllChildrenNumber /a"), "3\n");
    assert_eq!(cli.ok("set -v 0 /a -2") + &cli.ok("sync /a"), "");
    assert_eq!(cli.ok("get /a"), "-2");

    let stat = cli.ok("stat /a");
    assert_eq!(stat.lines().count(), 11);
    assert_zk_cli_prints(&cli, "stat /a", &stat);
    assert_eq!(cli.ok("get -s /a"), format!("-2\n{stat}"));
    assert!(cli.ok("ls -s /a").ends_with(&stat));
    let json = cli.json("get /a");
    assert_eq!((&json["data"], &json["stat"]["dataVersion"]), (&json!("-2"), &json!(1)));

    assert_eq!(cli.fails("get /none", 3, "/none: node does not exist"), "");
    cli.fails("stat /none", 3, "NoNode");
    cli.fails("create /x/y", 3, "parent");
    cli.fails("create /a", 4, "NodeExists");
    cli.fails("set -v 0 /a x", 5, "BadVersion");
    cli.fails("delete -v 3 /a/box", 5, "BadVersion");
    cli.fails("delete /a", 6, "NotEmpty");
    cli.fails("get a", 2, "must start with '/'");
    cli.fails("set /a", 2, "needs DATA");
    cli.ok("delete -v 0 /a/box");
    assert_eq!(cli.ok("create -p /x/y/z"), "/x/y/z\n");
    assert_eq!(cli_for(format!("{}/x", cli.server)).ok("ls -R /"), "/\n/y\n/y/z\n");
}

fn subtrees_are_listed_measured_and_deleted(program: Program) {
    let (_server, cli) = standalone(program);
    cli.script("create /t\ncreate /t/b 12345\ncreate /t/a\ncreate /t/a/y 123\ncreate /t/a/x");
    assert_eq!(cli.ok("ls -R /t"), "/t\n/t/a\n/t/a/x\n/t/a/y\n/t/b\n");
    assert_eq!(cli.ok("tree /t"), "/t\n├── a\n│   ├── x\n│   └── y  (3 B)\n└── b  (5 B)\n");
    assert_eq!(cli.ok("tree -d 1 /t"), "/t\n├── a  (2 children)\n└── b  (5 B)\n");
    let total = |path, znodes, bytes| json!({ "path": path, "znodes": znodes, "bytes": bytes });
    let expected = [total("/t", 5, 8), total("/t/b", 1, 5), total("/t/a", 3, 3)];
    assert_eq!(cli.json("du /t"), json!(expected));
    assert_eq!(cli.json("du -n /t")[1], expected[2]);

    // More than are ever in flight.
    cli.script(&"create -s /t/a/x/n 12\n".repeat(1100));
    assert_eq!(cli.json("du -d 0 /t"), json!([total("/t", 1105, 2208)]));
    cli.fails("deleteall /", 2, "nothing was changed");
    cli.ok("setAcl /t/a world:anyone:ra");
    cli.fails("deleteall -b 3 /t", 7, "/t/a/y");
    cli.ok("setAcl /t/a world:anyone:cdrwa");
    cli.ok("deleteall /t");
    assert_eq!(cli.ok("ls /"), "zookeeper\n");
    cli.fails("deleteall /t", 3, "NoNode");
}

fn acls_guard_nodes(program: Program) {
    let (_server, cli) = standalone(program);
    let ann = "--auth digest:ann:secret";
    cli.script("create /p\ncreate /p/q hidden\ncreate /p/q/r\ncreate /p/s");
    cli.ok(&format!("{ann} setAcl -R /p/q auth::cdrwa,world:anyone:c"));
    cli.fails("get /p/q/r", 7, "NoAuth");
    assert_eq!(cli.fails("ls -R /p", 7, "/p/q"), "/p\n/p/q\n/p/s\n");
    assert_eq!(cli.script("addauth digest ann:secret\nget /p/q"), "hidden\n");
    assert_eq!(cli.ok(&format!("{ann} whoami")), "digest: ann\nip: 127.0.0.1\n");

    // What getAcl prints, setAcl and create take.
    let acl = cli.ok(&format!("{ann} getAcl /p/q"));
    assert!(acl.starts_with("digest:ann:") && acl.ends_with("=:cdrwa\nworld:anyone:c\n"), "{acl}");
    cli.ok(&format!("create /copy x {}", acl.trim().replace('\n', ",")));
    assert_eq!(cli.ok(&format!("{ann} getAcl /copy")), acl);
    cli.fails("setAcl -v 7 /p world:anyone:r", 5, "BadVersion");
    cli.fails("setAcl /p world:anyone:rx", 2, "'x' is not one of");
    cli.fails("setAcl /p world:nobody:r", 1, "InvalidACL");
}

fn quotas_are_set_enforced_and_removed(program: Program) {
    let (_server, cli) = standalone(program);
    cli.script("create -p /q/app/a 123\nsetquota -N 2 /q/app\nsetquota -b 100 /q/app");
    let listing = cli.ok("listquota /q/app");
    let limits = "count=-1,bytes=100=;byteHardLimit=-1;countHardLimit=2";
    let usage = "count=2,bytes=3";
    assert_eq!(
        listing,
        format!("Output quota for /q/app {limits}\nOutput stat for /q/app {usage}\n")
    );
    assert_zk_cli_prints(&cli, "listquota /q/app", &listing);
    cli.fails("create /q/app/b", 1, "QuotaExceeded");
    cli.fails("setquota -n 5 /q", 1, "cannot nest");
    cli.fails("setquota -n 5 /q/app/a", 1, "cannot nest");
    cli.fails("setquota -n 5 /none", 3, "NoNode");
    cli.script("delquota -N /q/app\ncreate /q/app/b");
    assert_eq!(cli.json("listquota /q/app")["limits"]["bytes"], 100);
    cli.ok("delquota /q/app");
    cli.fails("listquota /q/app", 3, "has no quota");
    assert_eq!(cli.ok("ls /zookeeper/quota"), "");
}

fn a_command_with_a_watch_waits_for_its_event(program: Program) {
    let (_server, cli) = standalone(program);
    cli.script("create /w old\ncreate /w/first");
    let mut ls = cli.spawn("ls -w /w");
    let mut get = cli.spawn("get -w /w");
    let mut stat = cli.spawn("stat -w /w/second");
    let mut subtree = cli.spawn("ls -R -w /w");
    let add = cli.spawn("--json addWatch /w");
    subtree.await_output("first");
    for (command, ready) in [(&ls, "first"), (&get, "old"), (&stat, "Watching"), (&add, "Watching")]
    {
        command.await_output(ready);
    }
    cli.script("create /w/second\nset /w new");
    assert_eq!(succeeded(ls.finish()), "first\nNodeChildrenChanged\t/w\n");
    assert_eq!(succeeded(subtree.finish()), "/w\n/w/first\nNodeChildrenChanged\t/w\n");
    assert_eq!(succeeded(get.finish()), "old\nNodeDataChanged\t/w\n");
    assert_eq!(succeeded(stat.finish()), "NodeCreated\t/w/second\n");
    add.await_output(concat!(
        r#"{"event":"NodeCreated","path":"/w/second"}"#,
        "\n",
        r#"{"event":"NodeDataChanged","path":"/w"}"#
    ));
}

#[test]
fn values_pass_byte_for_byte_through_files_and_pipes() {
    let (server, cli) = standalone(consort());
    let bytes: Vec<u8> = (0..=255).cycle().take(900_000).collect();
    succeeded(cli.feed("create /piped -", &bytes));
    assert!(cli.feed("get /piped", "").stdout == bytes);

    let file = server.dir().join("value");
    std::fs::write(&file, b"\xff\x00\n").unwrap();
    cli.ok(&format!("set /piped --file {}", file.display()));
    assert_eq!(cli.json("get /piped")["dataBase64"], "/wAK");
    cli.ok("set /piped '\u{9b}2J'");
    assert!(cli.ok("--json get /piped").contains(r#""\u009b2J""#));

    cli.fails("set /piped --file /no/such/file", 1, "/no/such/file");
    cli.fails("set /piped --file /dev/zero", 1, "limited to 64 MiB");
    failed(cli.feed("set /piped -", vec![0; 2 << 20]), 69, "jute.maxbuffer");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (_server, cli) = standalone(consort());
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = cli.command("tree").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
