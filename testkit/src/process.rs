//! Running a program, and judging how it ended.

use std::fs;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::{wait_for, wait_until};

/// A program's output as a string, with anything that is not UTF-8 replaced.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Requires that the program succeeded, and returns its stdout.
#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, text(&output.stderr));
    text(&output.stdout)
}

/// Requires that the program ended with `code` and mentioned `cause` on stderr. Returns its stdout.
#[track_caller]
pub fn failed(output: Output, code: i32, cause: &str) -> String {
    let stderr = text(&output.stderr);
    assert!(output.status.code() == Some(code) && stderr.contains(cause), "{output:?}");
    text(&output.stdout)
}

/// A process in the background, which is killed when dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// Starts `command` with an empty stdin, and keeps its output in temporary files.
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.stdin(Stdio::null()).spawn().unwrap(), stdout, stderr }
    }

    /// What it has written to stdout so far.
    pub fn stdout(&self) -> String {
        text(&fs::read(&self.stdout).unwrap())
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> String {
        text(&fs::read(&self.stderr).unwrap())
    }

    /// Waits until stdout or stderr holds `expected`.
    #[track_caller]
    pub fn await_output(&self, expected: &str) -> &Self {
        let printed = || self.stdout().contains(expected) || self.stderr().contains(expected);
        wait_until(&format!("the output {expected:?}"), printed);
        self
    }

    /// Signals the process itself, and none of its children.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Whether it has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for it to end by itself, and returns its status and all its output.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        let status = wait_for("the process to end", || self.child.try_wait().unwrap());
        Output { status, stdout: self.stdout().into(), stderr: self.stderr().into() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("---- background process ----\n{}{}", self.stdout(), self.stderr());
        }
    }
}
