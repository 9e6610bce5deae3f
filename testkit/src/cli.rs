//! Runs the `consort` command line as a user would.

use std::ffi::OsStr;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::NamedTempFile;

use crate::{Running, failed, succeeded, text, wait_until};

/// The command line, pointed at a connect string.
#[derive(Clone)]
pub struct Cli {
    binary: PathBuf,
    /// The connect string that its commands use.
    pub server: String,
}

impl Cli {
    /// Points the `consort` program at `binary` to the connect string `server`.
    pub fn new(binary: impl Into<PathBuf>, server: impl Into<String>) -> Self {
        Self { binary: binary.into(), server: server.into() }
    }

    /// A command for any program, in a clean environment that names the ensemble and has the
    /// binary's directory first on `PATH`.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let directory = self.binary.parent().unwrap().display();
        command.env_clear().env("PATH", format!("{directory}:{}", std::env::var("PATH").unwrap()));
        command.env("CONSORT_SERVER", &self.server).env("CONSORT_TIMEOUT", "60s");
        command.env("TZ", "UTC").env("LANG", "C.UTF-8");
        command
    }

    /// A `consort` command, for a test to adjust and run. `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(&self.binary);
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Runs a command to its end, with `input` as its stdin.
    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(input.as_ref()).unwrap();
        self.command(line).stdin(file.reopen().unwrap()).output().unwrap()
    }

    /// Runs a command that must succeed, and returns its stdout.
    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        succeeded(self.feed(line, ""))
    }

    /// Runs a command with `--json`, requires it to succeed, and parses its stdout.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("--json {line}"))).unwrap()
    }

    /// Runs a command that must end with `code` and mention `cause` on stderr. Returns its stdout.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, cause: &str) -> String {
        failed(self.feed(line, ""), code, cause)
    }

    /// Runs `lines` in one session of `consort shell`, which must succeed. Returns its stdout.
    #[track_caller]
    pub fn script(&self, lines: &str) -> String {
        succeeded(self.feed("shell", lines))
    }

    /// Starts a command in the background.
    pub fn spawn(&self, line: &str) -> Running {
        Running::start(self.command(line))
    }

    /// Waits until `path` exists and has exactly `count` children.
    #[track_caller]
    pub fn await_children(&self, path: &str, count: usize) {
        wait_until(&format!("{count} children of {path}"), || {
            let listing = self.feed(&format!("ls {path}"), "");
            listing.status.success() && text(&listing.stdout).lines().count() == count
        });
    }
}
