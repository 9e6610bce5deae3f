//! The user's program, in a process group of its own so that its children end with it.

use std::ffi::OsString;
use std::io::{self, stdin};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::select_all;
use rustix::process::{Pid, Signal, getpgrp, kill_process_group};
use rustix::termios::{tcgetpgrp, tcsetpgrp};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, timeout, timeout_at};

use crate::exit::{self, failure};

/// The signals that are passed on to a job.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn listen() -> Result<Self> {
        let listen = |s: Signal| Ok((s, unix::signal(SignalKind::from_raw(s.as_raw()))?));
        let all =
            [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];
        all.into_iter().map(listen).collect::<Result<_>>().map(Self)
    }

    async fn next(&mut self) -> Signal {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, s)| Box::pin(s.recv()))).await;
        self.0[index].0
    }

    /// Runs `work`, unless a signal comes first.
    pub async fn run_unless_signalled<T>(
        &mut self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            signal = self.next() => Err(failure(code_for(signal.as_raw()), "")),
        }
    }
}

/// The exit code by which a shell reports that a signal ended a program.
fn code_for(signal: i32) -> u8 {
    128 | signal as u8
}

/// A running program, and the [guard](super::guard) that kills it if `consort` cannot.
pub struct Job {
    program: Child,
    guard: Child,
    group: Pid,
}

impl Job {
    /// Starts `command`, to be killed at `deadline` unless that is [extended](Self::extend).
    pub async fn start(
        command: &[OsString],
        environment: &[(&str, &str)],
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let (mut guard, group) = start_guard().await.context("cannot start the guard process")?;
        if let Some(deadline) = deadline {
            send_deadline(&mut guard, deadline).await;
        }
        if tcgetpgrp(stdin()) == Ok(getpgrp()) {
            tcsetpgrp(stdin(), group).ok();
        }
        let mut program = Command::new(&command[0]);
        program.args(&command[1..]).envs(environment.iter().copied());
        match program.process_group(group.as_raw_pid()).spawn() {
            Ok(program) => Ok(Self { program, guard, group }),
            Err(error) => {
                guard.wait().await.ok();
                let missing = error.kind() == io::ErrorKind::NotFound;
                let code = if missing { exit::NOT_FOUND } else { exit::NOT_RUNNABLE };
                Err(failure(code, format!("cannot run {}: {error}", command[0].display())))
            }
        }
    }

    /// Moves the moment at which the guard kills the program.
    pub async fn extend(&mut self, deadline: Instant) {
        send_deadline(&mut self.guard, deadline).await;
    }

    /// Passes signals on until the program ends. It is safe to cancel.
    pub async fn ended(&mut self, signals: &mut Signals) -> Result<ExitStatus> {
        loop {
            tokio::select! {
                status = self.program.wait() => return Ok(status?),
                signal = signals.next() => self.signal(signal),
            }
        }
    }

    fn signal(&self, signal: Signal) {
        // It fails only if nothing is left to signal.
        kill_process_group(self.group, signal).ok();
    }

    /// Asks the program to end, and gives it until `deadline`.
    pub async fn terminate(&mut self, deadline: Instant) {
        self.signal(Signal::TERM);
        timeout_at(deadline, self.program.wait()).await.ok();
    }

    /// Kills whatever is left of the group.
    pub async fn finish(mut self) {
        // Waiting closes the guard's stdin. It gives the terminal back, and kills the rest.
        timeout(Duration::from_millis(500), self.guard.wait()).await.ok();
        self.signal(Signal::KILL);
        self.program.kill().await.ok();
    }
}

/// Returns once the guard can withstand the signals that its group may get.
async fn start_guard() -> Result<(Child, Pid)> {
    // Unlike the binary's own path, this still works after an upgrade has replaced the file.
    let mut guard = Command::new("/proc/self/exe");
    guard.arg0("consort").arg("guard").arg(getpgrp().as_raw_pid().to_string());
    let mut guard = guard.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    guard.stdout.take().context("no pipe")?.read_u8().await?;
    let group = guard.id().and_then(|id| Pid::from_raw(id.cast_signed())).context("it ended")?;
    Ok((guard, group))
}

async fn send_deadline(guard: &mut Child, deadline: Instant) {
    let left = deadline.saturating_duration_since(Instant::now());
    if let Some(pipe) = &mut guard.stdin {
        // A guard that has gone took the job with it, which shows as the program's end.
        pipe.write_u64(left.as_millis() as u64).await.ok();
    }
}

/// The outcome that makes `consort` exit with the same status as the program.
pub fn exit_like(status: ExitStatus) -> Result<()> {
    match (status.code(), status.signal()) {
        (Some(0), _) => Ok(()),
        (Some(code), _) => Err(failure(code as u8, "")),
        (None, signal) => Err(failure(code_for(signal.unwrap_or(0)), "")),
    }
}
