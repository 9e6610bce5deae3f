//! Consort against ZooKeeper itself, and under the clients that were written for ZooKeeper.
//! `make tools` installs what these need.

mod curator;
mod differential;
mod kazoo;
mod tools;

use std::path::PathBuf;
use std::process::Command;

use consort_testkit::{Builder, Ensemble, Program};
use consort_tests::in_repository;

const CONSORT: &str = env!("CARGO_BIN_EXE_consort-under-test");

/// With `COMPAT_SERVER=zookeeper` they run ZooKeeper, which tells a bad test from a bad server.
fn three_members() -> Builder {
    let program = match std::env::var("COMPAT_SERVER").as_deref() {
        Ok("zookeeper") => Program::zookeeper(),
        _ => Program::consort(CONSORT),
    };
    Ensemble::builder(program).voters(3)
}

fn beside_this_file(name: &str) -> PathBuf {
    in_repository("tests/compat").join(name)
}

/// Runs a command that must succeed, and returns its stdout followed by its stderr.
#[track_caller]
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}: {}\n{text}", output.status);
    text
}
