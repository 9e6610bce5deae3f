//! `consort shell`: many commands in one session, typed or read from standard input.

use std::io::{IsTerminal, stdin};
use std::ops::ControlFlow;

use anyhow::{Context, Result};
use clap::Parser;
use tokio::io::{AsyncBufReadExt, BufReader};
use zookeeper_client::Client;

use crate::exit::{self, failure};
use crate::output::{self, ClosedPipe, Format};
use crate::znode::{self, Removal, Scope, Watches};
use crate::{connection, session};

mod completion;
mod terminal;

use terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Go on with a script after a command fails
    #[arg(short, long)]
    keep_going: bool,
}

#[derive(Parser)]
#[command(multicall = true, help_template = "{subcommands}")]
struct Line {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Znode(znode::Command),
    /// Remove the session's watches on a node
    Removewatches(Removal),
    /// End the session
    #[command(alias = "exit")]
    Quit,
}

struct Shell {
    client: Client,
    format: Format,
    watches: Watches,
}

pub async fn run(args: Args, connection: &connection::Options, format: Format) -> Result<()> {
    let client = connection.connect().await?;
    let mut shell = Shell { client, format, watches: Watches::new(format) };
    let outcome = if stdin().is_terminal() {
        shell.run_interactively(connection).await
    } else {
        shell.run_script(args.keep_going).await
    };
    drop(shell.watches);
    connection::close(shell.client).await;
    outcome
}

impl Shell {
    async fn execute(&mut self, line: &str) -> Result<ControlFlow<()>> {
        let words = shlex::split(line).ok_or_else(|| failure(exit::USAGE, "a quote is open"))?;
        if words.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        match Line::try_parse_from(words).map(|line| line.command) {
            Ok(Command::Quit) => return Ok(ControlFlow::Break(())),
            Ok(Command::Removewatches(removal)) => self.watches.remove(&removal)?,
            Ok(Command::Znode(command)) => {
                let scope = Scope { client: &self.client, format: self.format, is_one_shot: false };
                command.run(scope, &mut self.watches).await?;
            }
            Err(help) if !help.use_stderr() => output::line(help.to_string().trim_end())?,
            Err(error) => {
                let message = error.to_string();
                return Err(failure(exit::USAGE, message.trim_start_matches("error: ").trim_end()));
            }
        }
        // A server sends events before the reply of the write that caused them.
        output::lines(self.watches.fired()?)?;
        Ok(ControlFlow::Continue(()))
    }

    async fn run_script(&mut self, keep_going: bool) -> Result<()> {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let mut outcome = Ok(());
        for number in 1_u64.. {
            let place = || format!("line {number}");
            let line = self.watches.during(lines.next_line(), output::line).await?;
            let Some(line) = line.with_context(place)? else { break };
            match self.execute(line.trim_start_matches('\u{feff}')).await.with_context(place) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(error) if keep_going && !error.is::<ClosedPipe>() => {
                    exit::print_error(&error);
                    outcome = Err(failure(exit::code_of(&error), ""));
                }
                Err(error) => return Err(error),
            }
        }
        outcome
    }

    async fn run_interactively(&mut self, connection: &connection::Options) -> Result<()> {
        let mut terminal = Terminal::open(&connection.server)?;
        output::note("Tab completes commands and paths. Try `help`; Ctrl-D leaves.");
        while let Some(entry) = terminal.read(&self.client, &mut self.watches).await? {
            let step = async {
                if self.client.state().is_terminated() {
                    self.client = session::reopen_expired(connection).await?;
                }
                // A paste may hold many lines. Like a script, it stops at its first failure.
                for line in entry.lines() {
                    if self.execute(line).await?.is_break() {
                        return anyhow::Ok(ControlFlow::Break(()));
                    }
                }
                Ok(ControlFlow::Continue(()))
            };
            tokio::select! {
                outcome = step => match outcome {
                    Ok(ControlFlow::Continue(())) => {}
                    Ok(ControlFlow::Break(())) => break,
                    Err(error) if error.is::<ClosedPipe>() => return Err(error),
                    Err(error) => exit::print_error(&error),
                },
                _ = tokio::signal::ctrl_c() => output::note(""),
            }
        }
        Ok(())
    }
}
