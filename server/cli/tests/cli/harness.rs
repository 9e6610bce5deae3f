//! The binary under test, and the servers to point it at.

use std::fs;

use consort_testkit::{Builder, Cli, Ensemble, Program};

pub const BINARY: &str = env!("CARGO_BIN_EXE_consort");

pub fn consort() -> Program {
    Program::consort(BINARY)
}

/// Sessions may be as short as a second, so that tests can see them expire.
pub fn servers(program: Program) -> Builder {
    Ensemble::builder(program).config("tickTime=500\ninitLimit=40\nsyncLimit=20")
}

/// The command line, pointed at every member of `ensemble`.
pub fn cli_of(ensemble: &Ensemble) -> Cli {
    cli_for(ensemble.connect_string())
}

/// The command line, pointed at a connect string.
pub fn cli_for(server: String) -> Cli {
    Cli::new(BINARY, server)
}

/// A zombie counts as dead: in a container nothing may reap it.
pub fn is_alive(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|s| !s.contains(") Z "))
}
