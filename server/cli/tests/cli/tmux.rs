//! A real terminal.

use consort_testkit::{Cli, succeeded, wait_for};
use tempfile::TempDir;

/// An interactive bash in a tmux server of its own.
pub struct Tmux {
    cli: Cli,
    pub home: TempDir,
}

impl Tmux {
    pub fn open(cli: &Cli) -> Self {
        let tmux = Self { cli: cli.clone(), home: TempDir::new().unwrap() };
        let bash = ["env", "PS1=bash> ", "bash", "--norc"];
        tmux.run(&[&["new-session", "-d", "-x", "100", "-y", "40"][..], &bash].concat());
        tmux.await_prompt("bash>");
        tmux
    }

    fn command(&self) -> std::process::Command {
        let mut tmux = self.cli.program("tmux");
        tmux.env("HOME", self.home.path()).args(["-u", "-f", "/dev/null", "-S"]);
        tmux.arg(self.home.path().join("socket"));
        tmux
    }

    fn run(&self, arguments: &[&str]) -> String {
        succeeded(self.command().args(arguments).output().expect("tmux is installed"))
    }

    /// Text, and keys by tmux's names for them.
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn paste(&self, text: &str) {
        self.run(&["set-buffer", text, ";", "paste-buffer", "-p"]);
    }

    pub fn enter(&self, line: &str) {
        self.press(&[line, "Enter"]);
    }

    /// Waits until the screen is as `expected` says, and returns it.
    #[track_caller]
    pub fn await_screen(&self, what: &str, expected: impl Fn(&str) -> bool) -> String {
        wait_for(what, || Some(self.run(&["capture-pane", "-p"])).filter(|screen| expected(screen)))
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> String {
        self.await_screen(text, |screen| screen.contains(text))
    }

    /// Waits until `text` is the last thing on the screen.
    #[track_caller]
    pub fn await_prompt(&self, text: &str) -> String {
        self.await_screen(text, |screen| screen.trim_end().ends_with(text))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.command().args(["capture-pane", "-p"]).status().ok();
        }
        self.command().arg("kill-server").status().ok();
    }
}
