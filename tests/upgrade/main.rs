//! Upgrades from the last release, with that release's own binary.

mod rolling;
mod stored;
mod writer;

use consort_testkit::{Builder, Cli, Ensemble, Member, Program, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_consort-under-test");

/// The release that is being upgraded to.
fn consort() -> Program {
    Program::consort(BINARY)
}

/// This release's command line, pointed at a connect string.
fn cli_for(server: String) -> Cli {
    Cli::new(BINARY, server)
}

/// This release's command line, pointed at every member of `ensemble`.
fn cli_of(ensemble: &Ensemble) -> Cli {
    cli_for(ensemble.connect_string())
}

/// Members of the last release that take frequent snapshots, and answer `mntr` and `hash`.
fn released() -> Builder {
    Ensemble::builder(Program::released_consort()).config("snapCount=30\n4lw.commands.whitelist=*")
}

/// Stops the member as a service manager would, and starts `program` on its files.
fn restart_as(member: &mut Member, program: Program) {
    assert!(member.stop().success());
    member.install(program);
    member.start();
    member.await_serving();
}

/// A figure of `mntr`, without its prefix.
fn figure(member: &Member, name: &str) -> Option<String> {
    let (answer, prefix) = (member.word("mntr").ok()?, format!("zk_{name}\t"));
    answer.lines().find_map(|line| line.strip_prefix(&prefix).map(str::to_owned))
}

#[track_caller]
fn await_version(ensemble: &Ensemble, version: &str) {
    wait_until(&format!("every member to be at ensemble version {version}"), || {
        let is_there = |member| figure(member, "ensemble_version").as_deref() == Some(version);
        ensemble.members().iter().all(is_there)
    });
}

/// Waits until all members report the same digest at the same zxid.
#[track_caller]
fn await_equal_trees(ensemble: &Ensemble) {
    wait_until("every member to hold the same tree", || {
        let digests = Vec::from_iter(ensemble.members().iter().map(|m| m.word("hash").unwrap()));
        digests[0].starts_with(|c: char| c.is_ascii_hexdigit())
            && digests.iter().all(|digest| *digest == digests[0])
    });
}
