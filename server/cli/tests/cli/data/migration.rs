//! From Apache ZooKeeper to Consort, checked with `consort diff`.

use std::collections::BTreeSet;
use std::fs;

use consort_testkit::{Program, text};
use serde_json::json;

use super::{SUPER, consorts, contents, restored, scratch, servers_of};
use crate::harness::cli_of;

#[test]
fn an_imported_directory_serves_what_zookeeper_does() {
    let zookeeper = servers_of(Program::zookeeper()).config("preAllocSize=64").start();
    let cli = cli_of(&zookeeper);
    cli.script(
        "create /app settings\nset /app changed\ncreate -s /app/job- first\ncreate -c /container\n\
         create -t 86400000 /ttl\nsetquota -n 10 /app\ncreate /secret hidden ip:10.1.2.3:r",
    );
    cli.script(
        "create /full 12345\ncreate /full/a\ncreate /full-not-below\nsetquota -N 2 -B 5 /full\n\
         create /full/b\ncreate /roomy\nsetquota -n 0 -N 1 /roomy",
    );
    cli.ok("create /app/lock");
    let _holder = cli.spawn("lock /app/lock -- sleep 600");
    cli.await_children("/app/lock", 1);
    let (source, file) = (zookeeper[1].data_dir(), scratch(&zookeeper, "backup"));
    cli.fails(&format!("backup --out {file} {SUPER}"), 1, "use `consort import`");

    let import = format!("import {} --out {file}", source.display());
    let before = contents(source.join("version-2"));
    let summary = cli.json(&import);
    assert!(contents(source.join("version-2")) == before);
    assert!(summary["ephemeralsDropped"] == 1 && summary["ttlNodes"] == 1, "{summary}");
    assert_eq!(summary["digestMatches"], true);
    let exceeded = json!([{"path": "/full", "unit": "znodes", "used": 3, "limit": 2}]);
    assert_eq!(summary["exceededQuotas"], exceeded);
    let said = text(&cli.feed(&import, "").stderr);
    assert!(said.contains("/full holds 3 znodes, over its hard quota of 2"), "{said}");

    let consort = restored(consorts().voters(3), &file);
    let diff = format!("diff {} {}", zookeeper.connect_string(), consort.connect_string());
    assert!(cli.ok(&format!("{diff} {SUPER}")).starts_with("No differences"));
    assert!(cli.fails(&diff, 7, "ACLs hide 1").starts_with("/secret: "));

    cli.script("delete /container\nset /app changed");
    cli_of(&consort).script("setAcl /ttl world:anyone:r\nset /app/job-0000000000 second");
    let differences = cli.fails(&format!("{diff} {SUPER} --ignore-stat"), 1, "3 differ");
    let only_new = format!("/container: only in {}", consort.connect_string());
    let expected = ["/app/job-0000000000: differs in data", &only_new, "/ttl: differs in ACL"];
    assert_eq!(differences.lines().collect::<BTreeSet<_>>(), expected.into());
    let with_stat = cli.fails(&format!("{diff} {SUPER}"), 1, "4 differ");
    assert!(with_stat.contains("/app: differs in mzxid, mtime, version\n"), "{with_stat}");

    drop(consort);
    let (log, earlier) = (source.join("version-2/log.1"), fs::read(&file).unwrap());
    let mut bytes = fs::read(&log).unwrap();
    bytes[40] ^= 1;
    fs::write(&log, bytes).unwrap();
    cli.fails(&import, 65, log.to_str().unwrap());
    assert_eq!(fs::read(&file).unwrap(), earlier);
}
