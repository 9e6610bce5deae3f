//! What can go wrong, in words for whoever runs the member.

use std::io;
use std::path::{Path, PathBuf};

/// The outcome of a call on the store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on the store failed. Each message is one line, and includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file fails its checksum or contradicts the others, in a way that no crash explains.
    #[error(
        "{path}: damaged data: {cause}. The file was left as it is. If the other members have a \
         quorum, run `consort set-aside` on this member's directories and start it again, and it \
         will copy their data; otherwise restore a backup"
    )]
    Damaged {
        /// The damaged or missing file, or its directory.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },

    /// The operating system refused a call.
    #[error(
        "{path}: cannot {action}: {cause}. Nothing that depends on this step was acknowledged. {}",
        way_out(cause)
    )]
    Io {
        /// The file or directory that the call was for.
        path: PathBuf,
        /// What was tried, as in "cannot sync the file".
        action: &'static str,
        /// The operating system's error.
        cause: io::Error,
    },

    /// An earlier write or sync failed, so what is on disk is unknown.
    #[error("{dir}: an earlier write failed, so nothing more is written. Restart the member")]
    Stopped {
        /// The data directory.
        dir: PathBuf,
    },

    /// Another process holds a directory's lock.
    #[error(
        "{dir}: another process is using this directory. No file was changed. Stop that process, \
         or give each member its own dataDir and dataLogDir"
    )]
    Locked {
        /// The locked directory.
        dir: PathBuf,
    },

    /// A directory holds Apache ZooKeeper's files. Starting empty there would look like data loss.
    #[error(
        "{dir}: this directory holds Apache ZooKeeper's data ({example}), which Consort does not \
         read in place. No file was changed. Convert it with `consort import`, then \
         `consort restore` the result into an empty directory"
    )]
    ZooKeeperData {
        /// The directory.
        dir: PathBuf,
        /// One of those files, relative to the directory.
        example: String,
    },

    /// `dataLogDir` is set, but log files lie in `dataDir`, where they would be overlooked.
    #[error(
        "{found}: the log is here, but dataLogDir is {configured}. No file was changed. Move the \
         log-* files there, or remove the setting"
    )]
    LogElsewhere {
        /// The directory that holds the log files.
        found: PathBuf,
        /// The value of `dataLogDir`.
        configured: PathBuf,
    },

    /// A later release wrote a file.
    #[error(
        "{path}: the file has format version {found}, and this release reads up to {supported}. \
         No file was changed. Run the release that wrote it, or a later one"
    )]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The format version in its header.
        found: u32,
        /// The latest version of this kind of file that this release reads.
        supported: u32,
    },

    /// A snapshot from a peer arrived out of order, or fails its checksums.
    #[error("the snapshot at zxid {zxid:#x} arrived damaged: {cause}. It was discarded")]
    BadTransfer {
        /// The snapshot's zxid.
        zxid: u64,
        /// What is wrong with it.
        cause: String,
    },

    /// The caller broke a rule of the API, such as that zxids rise.
    #[error("bug in the store's caller: {0}. No file was changed")]
    Misuse(String),
}

/// Who can put an [`Error`] right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The data is damaged, and must be rebuilt from elsewhere.
    Damaged,
    /// The disk is full or failing; the data may well be sound.
    Disk,
    /// The member was pointed at a directory that it cannot or must not use.
    Configuration,
    /// A peer sent a bad snapshot. The store is unharmed.
    Transfer,
    /// The caller broke a rule of the API. The store is unharmed.
    Misuse,
}

impl Error {
    /// The class of the failure, from which a member picks its exit code.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Damaged { .. } => ErrorKind::Damaged,
            Self::Io { cause, .. } if is_bad_path(cause) => ErrorKind::Configuration,
            Self::Io { .. } | Self::Stopped { .. } => ErrorKind::Disk,
            Self::Locked { .. }
            | Self::ZooKeeperData { .. }
            | Self::LogElsewhere { .. }
            | Self::NewerFormat { .. } => ErrorKind::Configuration,
            Self::BadTransfer { .. } => ErrorKind::Transfer,
            Self::Misuse(_) => ErrorKind::Misuse,
        }
    }

    pub(crate) fn damaged(path: &Path, cause: impl Into<String>) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.into() }
    }
}

/// Snapshot readers and writers speak `std::io`; [`io::Error::downcast`] gets the error back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

fn is_bad_path(error: &io::Error) -> bool {
    use io::ErrorKind::{AlreadyExists, NotADirectory, PermissionDenied};
    matches!(error.kind(), AlreadyExists | NotADirectory | PermissionDenied)
}

fn way_out(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "Free some space or grow the volume, then start again"
        }
        _ if is_bad_path(error) => "The path must be a directory that this user can write to",
        _ => "Check the disk and how it is mounted, then start again",
    }
}
