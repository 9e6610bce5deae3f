//! Why a member cannot start, or must stop.

use std::io;
use std::path::PathBuf;

use consort_admin::{EXIT_BAD_CONFIGURATION, EXIT_DAMAGED_DATA, EXIT_DISK_FAILURE};
use consort_store::ErrorKind;
use consort_zab::{MemberId, Zxid};

/// An error that ends the member. Its message says what to do next.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum Fatal {
    #[error(transparent)]
    Config(#[from] consort_config::Error),

    #[error(transparent)]
    Store(#[from] consort_store::Error),

    #[error(
        "{dir}: this directory belongs to member {owner}, but this is member {id}. No file was \
         changed. Correct the myid or the dataDir"
    )]
    OtherMember { dir: PathBuf, owner: MemberId, id: MemberId },

    #[error(
        "{dir}: this data was written by {written_by}, and zoo.cfg now describes {described}. No \
         file was changed. Put the server lines back as they were, or move the data with \
         `consort backup` and `consort restore`"
    )]
    OtherDeployment { dir: PathBuf, written_by: &'static str, described: &'static str },

    #[error(
        "the transaction at zxid {0} cannot be read, though its checksum holds. Run the release \
         that wrote it, or a later one"
    )]
    UnreadableTransaction(Zxid),

    #[error(
        "the transaction at zxid {0} is marked as this member's, which did not submit it. The \
         member has stopped, so that no client gets another's answer. It is safe to start it again"
    )]
    NotSubmitted(Zxid),

    #[error(
        "this member's data differs from the other members' at zxid {0}, so it has stopped serving. If \
         the other members have a quorum, run `consort set-aside` on its directories and start it again"
    )]
    Diverged(Zxid),

    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

impl Fatal {
    /// Tells the operator whether rebuilding the member would help.
    pub fn exit_code(&self) -> i32 {
        match self {
            Self::Store(error) => match error.kind() {
                ErrorKind::Damaged => EXIT_DAMAGED_DATA,
                ErrorKind::Disk => EXIT_DISK_FAILURE,
                ErrorKind::Configuration => EXIT_BAD_CONFIGURATION,
                ErrorKind::Transfer | ErrorKind::Misuse => 1,
            },
            Self::Diverged(_) => EXIT_DAMAGED_DATA,
            Self::Config(_)
            | Self::OtherMember { .. }
            | Self::OtherDeployment { .. }
            | Self::UnreadableTransaction(_) => EXIT_BAD_CONFIGURATION,
            Self::NotSubmitted(_) | Self::System(_) => 1,
        }
    }
}
