//! `consort serve`, and what it shares with `consort dev`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Context;
use consort_config::Config;
use consort_node::logic::disk::require_prepared;
use consort_node::{Fatal, Http, Member, detect_memory_limit};
use consort_security::Security;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::exit::failure;
use crate::{allocator, output};

#[derive(clap::Args)]
pub struct Args {
    /// ZooKeeper's configuration file
    zoo_cfg: PathBuf,
    /// Print the effective settings, and exit
    #[arg(long)]
    check: bool,
    /// This member's id, in place of the file `myid` in dataDir
    #[arg(long)]
    id: Option<u8>,
    /// Add this to --id, which may then be a pod's ordinal
    #[arg(long, requires = "id", default_value_t = 0)]
    id_offset: u8,
    /// How to write the log; CONSORT_LOG chooses its level
    #[arg(long, env = "CONSORT_LOG_FORMAT", value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let id = args.id.map(|id| id.checked_add(args.id_offset).context("an id is at most 255"));
    let config = Config::load(&args.zoo_cfg, id.transpose()?).map_err(fatal_error)?;
    require_prepared(&config.storage).map_err(fatal_error)?;
    if args.check {
        Security::load(&config).map_err(fatal_error)?;
        return output::raw(config.to_string().as_bytes());
    }
    start_logging("info", args.log_format);
    block_on(config.memory.limit, async {
        let stop = stop_requested()?;
        tracing::info!("Consort {} starting as member {}", env!("CARGO_PKG_VERSION"), config.id);
        config.ignored.iter().for_each(|ignored| tracing::info!("{ignored}"));
        let http = Http::open(&config).map_err(fatal_error)?;
        let member = Member::start(config).await.map_err(fatal_error)?;
        http.attach(member.handle());
        member.run(stop).await.map_err(fatal_error)
    })
}

/// Turns the reason why a member cannot run into an error whose exit code says what would help.
pub fn fatal_error(error: impl Into<Fatal>) -> anyhow::Error {
    let fatal = error.into();
    failure(fatal.exit_code() as u8, fatal)
}

/// Listens from now on, and is ready at SIGTERM or SIGINT.
pub fn stop_requested() -> anyhow::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// `CONSORT_LOG` overrides `level`.
pub fn start_logging(level: &str, format: LogFormat) {
    let filter = EnvFilter::try_from_env("CONSORT_LOG").unwrap_or_else(|_| level.into());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    let logger = logger.with_writer(std::io::stderr);
    match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().init(),
    }
}

/// Runs members. `memory_limit` is `consort.memoryLimit`, if that is set.
pub fn block_on(
    memory_limit: Option<u64>,
    members: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    // As the JVM does.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();

    allocator::keep_returning_memory(memory_limit.unwrap_or_else(detect_memory_limit))?;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.thread_name("clients").enable_all().build()?;
    let outcome = runtime.block_on(members);
    runtime.shutdown_background();
    outcome
}
