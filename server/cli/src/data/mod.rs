//! Commands that move an ensemble's data in and out.

mod backup;
mod diff;
mod import;
mod seed;
mod set_aside;
mod transfer;

use anyhow::Result;

use crate::connection;
use crate::output::Format;

/// A backup or a data directory is damaged, so trying again will not help.
const DAMAGED: u8 = consort_admin::EXIT_DAMAGED_DATA as u8;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save a running ensemble to a file or to S3
    Backup(backup::Args),
    /// Seed an empty data directory from a backup
    Restore(seed::Restore),
    /// Turn Apache ZooKeeper's data directory into a backup
    Import(import::Args),
    /// Compare the znodes of two running ensembles
    Diff(diff::Args),
    /// Make a stopped member the seed of a new ensemble, once its majority is lost for good
    Recover(seed::Recover),
    /// Empty a stopped member's directories, keeping its files in a subdirectory
    SetAside(set_aside::Args),
}

impl Command {
    pub async fn run(self, connection: &connection::Options, format: Format) -> Result<()> {
        match self {
            Self::Backup(args) => args.run(connection, format).await,
            Self::Restore(args) => blocking(move || args.run(format)).await,
            Self::Import(args) => blocking(move || args.run(format)).await,
            Self::Diff(args) => args.run(connection, format).await,
            Self::Recover(args) => blocking(move || args.run(format)).await,
            Self::SetAside(args) => blocking(move || args.run(format)).await,
        }
    }
}

/// Leaves the runtime free to carry the traffic that `work` waits for.
async fn blocking(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    tokio::task::spawn_blocking(work).await?
}
