//! The same commands go to `consort shell` and to Apache's zkCli, which must report the same events.

use std::fs::{self, File};
use std::process::Command;

use consort_testkit::{Program, text, zookeeper_classpath};

use crate::harness::{cli_of, servers};

/// Each case runs on a tree of its own, in which `@`, `@/a`, `@/a/x` and `@/b` exist.
const CASES: &[&str] = &[
    // Each form alone. A watch that fires once must not report the later changes.
    "get -w @; create @/c; set @ 1; set @ 2",
    "get -s -w @/b; delete @/b; create @/b",
    "stat -w @; create @/c; set @ 1; set @ 2",
    "stat -w @/b; delete @/b",
    "stat -w @/c; create @/c; set @/c 1",
    "ls -w @; set @ 1; create @/a/y; create @/c; create @/d",
    "ls -s -w @/b; delete @/b",
    "get -w @/c; ls -w @/c; ls -R -w @/c; create @/c; ls -w @; delete @/c",
    "ls -R -w @; create @/c; create @/d; create @/c/x",
    "ls -R -w @; set @/a 1; set @ 1; set @ 2; create @/a/x/y; create @/b/y",
    "ls -R -w @; delete @/a/x; delete @/a; delete @/b; delete @",
    "ls -R -w @/b; delete @/b",
    "setAcl @/b world:anyone:cdwa; ls -R -w @; create @/a/y; create @/b/y",
    "addWatch @; set @ 1; create @/a/y; set @/a/y 1; delete @/a/y; set @ 2",
    "addWatch -m PERSISTENT_RECURSIVE @/c; create @/c; create @/c/x; deleteall @/c",
    "addWatch -m PERSISTENT @/b; set @/b 1; create @/b/y; set @/b/y 1; delete @/b/y; delete @/b",
    // zkCli keeps the last `-m` as its default, so from here on each addWatch names its mode.
    // One change that triggers several watches is one event.
    "get -w @; get -w @; stat -w @; set @ 1",
    "get -w @/b; ls -w @/b; delete @/b",
    "ls -w @; ls -R -w @; create @/c",
    "addWatch -m PERSISTENT_RECURSIVE @; addWatch -m PERSISTENT_RECURSIVE @; \
     addWatch -m PERSISTENT_RECURSIVE @/a; get -w @/a; set @/a 1; set @/a 2",
    "addWatch -m PERSISTENT_RECURSIVE @; ls -w @/a; create @/a/y; create @/a/z",
    "addWatch -m PERSISTENT_RECURSIVE @; addWatch -m PERSISTENT @; set @ 1; create @/c",
    // Removing one kind of watch leaves the others.
    "get -w @; ls -w @; removewatches -d @; set @ 1; create @/c",
    "get -w @; ls -w @; removewatches -c @; create @/c; set @ 1",
    "ls -R -w @; removewatches @; set @ 1; create @/c; create @/a/y",
    "addWatch -m PERSISTENT_RECURSIVE @; addWatch -m PERSISTENT @; \
     removewatches -r @; set @/a 1; create @/c",
    "addWatch -m PERSISTENT_RECURSIVE @; addWatch -m PERSISTENT @; \
     removewatches -p @; set @/a 1; create @/c",
];

/// Only the super user may write the node that `config` reads.
const SUPER_USER: &str =
    "DigestAuthenticationProvider.superDigest=super:D/InIHSb7yEEbrWz8b9l71RjZJU=";
const CONFIG_CASE: &str = "addauth digest super:test; config -w; set /zookeeper/config version=1; \
                           config -c -w; set /zookeeper/config version=2; set /zookeeper/config 3";

/// The commands of every case, one a line, on trees under `root`.
fn script(root: &str) -> String {
    let case = |(number, commands)| {
        format!("create @; create @/a; create @/a/x; create @/b; {commands}; ")
            .replace('@', &format!("{root}/{number}"))
    };
    let cases = String::from_iter(CASES.iter().enumerate().map(case));
    // zkCli prints events on another thread, which its `sync` waits for.
    format!("create {root}; {cases}{CONFIG_CASE}; sync /\n").replace("; ", "\n")
}

/// From `WatchedEvent state:SyncConnected type:NodeCreated path:/a zxid: 5`.
fn zkcli_event(line: &str) -> Option<String> {
    let (kind, rest) = line.split_once(" type:")?.1.split_once(" path:")?;
    Some(format!("{kind}\t{}", rest.split(' ').next()?))
}

#[test]
fn every_watch_reports_the_events_that_zkcli_reports() {
    let server = servers(Program::zookeeper()).config(SUPER_USER).start();
    let commands = server.dir().join("commands");
    fs::write(&commands, script("/theirs")).unwrap();
    let zkcli = Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "-cp", zookeeper_classpath()])
        .args(["org.apache.zookeeper.ZooKeeperMain", "-server", &server.connect_string()])
        .stdin(File::open(commands).unwrap())
        .output()
        .unwrap();
    let printed = text(&zkcli.stdout).replace("/theirs", "/ours");
    let theirs = Vec::from_iter(printed.lines().filter_map(zkcli_event));

    let shell = cli_of(&server).feed("shell --keep-going", script("/ours"));
    let ours = Vec::from_iter(text(&shell.stdout).lines().map(str::to_owned));

    let cases = CASES.iter().enumerate().map(|(number, case)| (format!("/ours/{number}/"), *case));
    for (tree, case) in cases.chain([("/zookeeper/".to_owned(), CONFIG_CASE)]) {
        let is_in_tree =
            |line: &&String| line.starts_with("Node") && format!("{line}/").contains(&tree);
        let expected = Vec::from_iter(theirs.iter().filter(is_in_tree));
        assert!(!expected.is_empty(), "zkCli reported nothing for `{case}`: {zkcli:?}");
        assert_eq!(Vec::from_iter(ours.iter().filter(is_in_tree)), expected, "{case}");
    }
}
