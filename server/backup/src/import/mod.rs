//! Reads Apache ZooKeeper's data directory as the server would recover it, and changes nothing.
//!
//! Where ZooKeeper would carry on with less than it once held, this stops with an [`Error`].

mod digest;
mod files;
mod log;
mod quotas;
mod replay;
mod snapshot;
mod tree;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use consort_tree::{ExceededQuota, Kind};

use crate::jute::describe;
use crate::{Header, Writer};
use files::Files;
use replay::Replay;
use tree::Tree;

/// Why ZooKeeper's data cannot be imported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused to read a file or directory.
    #[error("cannot read {path}: {cause}")]
    Io {
        /// What could not be read.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },

    /// The directory has none of ZooKeeper's files.
    #[error(
        "{dir} holds no snapshot.* or log.* file, nor a version-2 directory that does. Give the \
         dataDir of ZooKeeper's zoo.cfg"
    )]
    NoData {
        /// The directory that was searched.
        dir: PathBuf,
    },

    /// There are snapshots but no transaction log, and [`Options::snapshot_only`] is not set.
    #[error(
        "{dir} holds no log.* file, so the latest writes may be missing. Give the dataLogDir of \
         zoo.cfg with --log-dir, or pass --snapshot-only if there really is no log"
    )]
    NoLog {
        /// The directory in which the log was expected.
        dir: PathBuf,
    },

    /// The files are corrupt, or part of their history is missing.
    #[error(
        "{path}: {cause}. Nothing was imported. Copy the directory again with ZooKeeper stopped, \
         or import from another member"
    )]
    Damaged {
        /// The file or directory at fault.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

impl Error {
    fn damaged(path: &Path, cause: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.into() }
    }

    fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.raw_os_error() {
            Some(_) => Self::Io { path: path.to_owned(), cause },
            None => Self::damaged(path, describe(&cause)),
        }
    }
}

/// Where ZooKeeper's files are, and which checks to waive.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// ZooKeeper's `dataDir`, or the `version-2` directory in it.
    pub data_dir: PathBuf,
    /// ZooKeeper's `dataLogDir`, if it has one.
    pub log_dir: Option<PathBuf>,
    /// Accepts a directory that has no log.
    pub snapshot_only: bool,
    /// Carries on when ZooKeeper's digests say that the tree is not the one that it had.
    pub ignore_digest: bool,
}

/// What an import found, and what it left out.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// The last transaction.
    pub zxid: u64,
    /// The snapshot that replay began from.
    pub snapshot: Option<PathBuf>,
    /// How many transactions were replayed from the log.
    pub transactions: u64,
    /// How many TTL nodes the backup holds.
    pub ttl_nodes: u64,
    /// How many sessions were open. A backup holds none.
    pub sessions_ended: u64,
    /// How many ephemeral nodes were left out with those sessions.
    pub ephemerals_dropped: u64,
    /// Whether the tree has the digest that ZooKeeper last recorded, as it does from 3.6 on.
    pub digest_matches: Option<bool>,
    /// The hard limits that the tree is past already, which Consort enforces by default.
    pub exceeded_quotas: Vec<ExceededQuota>,
    /// What the user should know, though it did not stop the import.
    pub warnings: Vec<String>,
}

/// ZooKeeper's tree, in memory.
pub struct Import {
    tree: Tree,
    summary: Summary,
}

impl Import {
    /// Recovers the tree from ZooKeeper's snapshot and log. Tells `progress` of each file as it is
    /// opened.
    pub fn read(options: &Options, mut progress: impl FnMut(&Path)) -> Result<Self, Error> {
        let files = Files::find(options)?;
        let mut replay = Replay::start(&files, options, &mut progress)?;
        for log in files.logs_after(replay.zxid()) {
            progress(&log.path);
            replay.apply(log)?;
        }
        let (mut tree, mut summary) = replay.finish(&options.data_dir)?;
        // Ephemeral nodes count, since their clients will create them again.
        summary.exceeded_quotas = quotas::exceeded_hard_limits(&tree);
        let ended = tree.end_sessions();
        summary.sessions_ended = ended.sessions;
        summary.ephemerals_dropped = ended.ephemerals;
        for node in tree.znodes() {
            let node = node.map_err(|cause| Error::damaged(&options.data_dir, cause))?;
            summary.ttl_nodes += u64::from(matches!(node.kind, Kind::Ttl { .. }));
        }
        Ok(Self { tree, summary })
    }

    /// What was found and what was left out, for the user to check.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Writes the backup file, and counts its nodes.
    pub fn write(&self, out: impl Write, header: Header) -> io::Result<u64> {
        let (mut writer, mut count) = (Writer::new(out, header)?, 0);
        for node in self.tree.znodes() {
            writer.add(node.map_err(io::Error::other)?)?;
            count += 1;
        }
        writer.finish().map(|_| count)
    }
}
