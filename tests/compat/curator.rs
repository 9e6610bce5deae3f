//! Curator's recipes through the leader's death. The checks are in `Recipes.java`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use consort_testkit::zookeeper_classpath;

use crate::{beside_this_file, in_repository, run, three_members};

const DEBIAN_JARS: &[&str] = &[
    "curator-client",
    "curator-framework",
    "curator-recipes",
    "curator-x-discovery",
    "guava",
    "jackson-annotations",
    "jackson-core",
    "jackson-databind",
];

/// Runs a Java class that extends `Failover`, and kills the leader when it asks.
fn through_failover(classpath: &str, class: &str, scenario: &str) {
    let mut ensemble = three_members().config("znode.container.checkIntervalMs=1000").start();
    let (leader, dir) = (ensemble.leader(), ensemble.dir().to_owned());
    let sources = ["Failover", class].map(|class| beside_this_file(&format!("{class}.java")));
    run(Command::new("javac").args(["-cp", classpath, "-d"]).arg(&dir).args(sources));
    // On Java 14 and later, a 3.4 client looks its servers up under this garbled name.
    std::fs::write(dir.join("hosts"), "127.0.0.1 localhost 127.0.0.1/<unresolved>\n").unwrap();

    let mut java = Command::new("java")
        .args(["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djdk.net.hosts.file=hosts"])
        .args(["-cp", &format!(".:{classpath}"), class, scenario])
        .args([ensemble.connect_string(), ensemble[leader].address()])
        .current_dir(&dir)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(dir.join("stderr")).unwrap())
        .spawn()
        .unwrap();
    let request = BufReader::new(java.stdout.as_mut().unwrap()).lines().next();
    if request.is_some_and(|line| line.unwrap() == "kill the leader") {
        ensemble[leader].kill();
        writeln!(java.stdin.as_mut().unwrap(), "done").unwrap();
    }
    let succeeded = java.wait().unwrap().success();
    assert!(succeeded, "{}", std::fs::read_to_string(dir.join("stderr")).unwrap());
    assert!(!ensemble[leader].is_up(), "the scenario never had the leader killed");
}

fn recipe(scenario: &str) {
    let jars: String =
        DEBIAN_JARS.iter().map(|jar| format!(":/usr/share/java/{jar}.jar")).collect();
    through_failover(&format!("{}{jars}", zookeeper_classpath()), "Recipes", scenario);
}

#[test]
fn a_lock_has_one_holder_at_a_time() {
    recipe("lock");
}

#[test]
fn a_master_keeps_its_place_until_it_resigns() {
    recipe("election");
}

#[test]
fn registries_drop_only_the_instance_that_died() {
    recipe("registry");
}

#[test]
fn a_configuration_cache_never_goes_back_and_catches_up() {
    recipe("configuration");
}

#[test]
fn subscribers_get_every_message_once() {
    recipe("publish");
}

#[test]
fn versioned_updates_lose_nothing() {
    recipe("optimistic");
}

#[test]
fn a_3_4_client_keeps_its_locks_watches_and_ephemerals() {
    let jars = run(Command::new(in_repository("scripts/zookeeper-jars")).arg("3.4.14"));
    through_failover(&format!("{}/*", jars.lines().next().unwrap()), "OldClient", "all");
}
