//! The `consort` program: the server, and the command line for working with an ensemble.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::output::Format;

mod allocator;
mod bench;
mod client_error;
mod connection;
mod data;
mod dev;
mod exit;
mod health;
mod output;
mod serve;
mod session;
mod shell;
mod supervise;
mod walk;
mod watch;
mod znode;

/// A drop-in for Apache ZooKeeper: server and command line.
#[derive(Parser)]
#[command(name = "consort", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten)]
    connection: connection::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run one member, from ZooKeeper's zoo.cfg
    Serve(serve::Args),
    /// Run a three-member ensemble on this machine, to try things on
    Dev(dev::Args),
    /// Show each member's state, zxid, lag and clients
    Status(health::StatusOptions),
    /// Show the members live, with rates and latency
    Top(health::top::Args),
    /// Run many commands in one session, typed or from standard input
    Shell(shell::Args),
    #[command(flatten)]
    Znode(znode::Command),
    /// Print every change to a node or subtree, with the new value
    Watch(watch::Args),
    /// Run a program while holding a fair lock
    Lock(supervise::lock::Args),
    /// Run a program, and keep a service entry for as long as it lives
    Register(supervise::register::Args),
    #[command(flatten)]
    Data(data::Command),
    /// Measure the throughput and latency of any ZooKeeper-protocol server
    Bench(bench::Args),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Guard(supervise::guard::Args),
}

/// Runs the command that this process was started with, and returns its exit code.
pub fn main() -> ExitCode {
    let Cli { command, json, connection } = Cli::parse();
    let format = if json { Format::Json } else { Format::Text };
    exit::report(match command {
        Command::Serve(args) => serve::run(args),
        Command::Dev(args) => dev::run(args),
        Command::Status(options) => block_on(health::status(options, &connection, format)),
        Command::Top(args) => block_on(health::top::run(args, &connection, format)),
        Command::Shell(args) => block_on(shell::run(args, &connection, format)),
        Command::Znode(command) => block_on(command.run_alone(&connection, format)),
        Command::Watch(args) => block_on(watch::run(args, &connection, format)),
        Command::Lock(args) => block_on(supervise::lock::run(args, &connection)),
        Command::Register(args) => block_on(supervise::register::run(args, &connection)),
        Command::Data(command) => block_on(command.run(&connection, format)),
        Command::Bench(args) => bench::run(args, &connection, format),
        Command::Completions { shell } => completions(shell),
        Command::Guard(args) => block_on(supervise::guard::run(args)),
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "consort", &mut script);
    output::raw(&script)
}

/// Runs a client command. Nothing else starts a runtime, so a server is free to build its own.
fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // Dependencies enable more than one provider, so rustls cannot choose.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // A name look-up that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
