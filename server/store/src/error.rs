//! What can go wrong, in words for whoever runs the member.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is one line, and includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{path}: damaged data: {cause}. The file was left as it is. If the other members have a \
         quorum, run `consort set-aside` on this member's directories and start it again, and it \
         will copy their data; otherwise restore a backup"
    )]
    Damaged { path: PathBuf, cause: String },

    #[error(
        "{path}: cannot {action}: {cause}. Nothing that depends on this step was acknowledged. {}",
        way_out(cause)
    )]
    Io { path: PathBuf, action: &'static str, cause: io::Error },

    #[error("{dir}: an earlier write failed, so nothing more is written. Restart the member")]
    Stopped { dir: PathBuf },

    #[error(
        "{dir}: another process is using this directory. No file was changed. Stop that process, \
         or give each member its own dataDir and dataLogDir"
    )]
    Locked { dir: PathBuf },

    #[error(
        "{dir}: this directory holds Apache ZooKeeper's data ({example}), which Consort does not \
         read in place. No file was changed. Convert it with `consort import`, then \
         `consort restore` the result into an empty directory"
    )]
    ZooKeeperData { dir: PathBuf, example: String },

    #[error(
        "{found}: the log is here, but dataLogDir is {configured}. No file was changed. Move the \
         log-* files there, or remove the setting"
    )]
    LogElsewhere { found: PathBuf, configured: PathBuf },

    #[error(
        "{path}: the file has format version {found}, and this release reads up to {supported}. \
         No file was changed. Run the release that wrote it, or a later one"
    )]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },

    #[error("the snapshot at zxid {zxid:#x} arrived damaged: {cause}. It was discarded")]
    BadTransfer { zxid: u64, cause: String },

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
