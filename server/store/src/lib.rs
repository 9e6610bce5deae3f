//! A member's durable state: a log, snapshots, and one small state file.
//!
//! The crate is synchronous and knows nothing of replication or znodes. One thread owns the
//! [`Store`]; the slow jobs ([`Flush`], [`SnapshotWriter`], [`IncomingSnapshot`], [`ObsoleteFiles`]) are
//! `Send` and need no access to it. All I/O goes through [`Fs`], so that tests can cut the power.
//!
//! A caller takes these steps:
//!
//! 1. [`Store::open`] locks the directories and gives a [`Recovery`], which has the saved state and
//!    the newest snapshot.
//! 2. [`Recovery::replay`] visits the records after that snapshot, and gives the [`Store`].
//! 3. [`Store::append`] buffers a record in memory.
//! 4. [`Store::flush`] writes and syncs the buffered records. On a slow disk,
//!    [`Store::begin_flush`], [`Flush::run`] and [`Store::finish_flush`] do the same with several
//!    syncs in flight.
//! 5. A record may be acknowledged once [`Store::durable`] has reached its zxid.
//!
//! The feature `memory-disk` adds `MemDisk`, a simulated disk for tests. The server is built
//! without it.
//!
//! `docs/storage.md` describes the files, and why a crash cannot be mistaken for damage.

#![warn(missing_docs)]

mod dir;
mod error;
mod format;
mod fs;
mod log;
mod recovery;
mod snapshot;
mod state;
mod store;

pub use dir::{ObsoleteFiles, is_store_file};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "memory-disk")]
pub use fs::MemDisk;
pub use fs::{Access, DirEntry, DirLock, File, Fs, RealFs};
pub use log::{Flush, Flushed, MAX_RECORD_BYTES, Record};
pub use recovery::Recovery;
pub use snapshot::{
    Chunk, FinishedSnapshot, IncomingSnapshot, SnapshotInfo, SnapshotReader, SnapshotWriter,
    StagedSnapshot,
};
pub use state::DirectoryFormat;
pub use store::{Options, Store, Usage};
