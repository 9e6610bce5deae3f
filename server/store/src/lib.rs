//! A member's durable state: a log, snapshots, and one small state file.
//!
//! The crate is synchronous and knows nothing of replication or znodes. One thread owns the
//! [`Store`]; the slow jobs ([`Flush`], [`SnapshotWriter`], [`IncomingSnapshot`], [`Garbage`]) are
//! `Send` and need no access to it. All I/O goes through [`Fs`], so that tests can cut the power.
//!
//! ```
//! use consort_store::{Error, MemDisk, Options, Store};
//!
//! let disk = MemDisk::new(1);
//! let open = || Store::open(disk.mount(), "/data".as_ref(), "/data".as_ref(), Options::default());
//!
//! let mut store = open()?.replay(|_| Ok::<_, Error>(()))?;
//! store.save_state(b"member 1")?;
//! store.append(1, &[b"hello"])?;
//! store.flush()?;
//! disk.cut_power();
//!
//! let recovery = open()?;
//! assert_eq!(recovery.state(), Some(&b"member 1"[..]));
//! let store = recovery.replay(|record| Ok::<_, Error>(assert_eq!(record.body, "hello")))?;
//! assert_eq!(store.last(), 1);
//! # Ok::<_, Error>(())
//! ```
//!
//! `docs/storage.md` describes the files, and why a crash cannot be mistaken for damage.

mod dir;
mod error;
mod format;
mod fs;
mod log;
mod recovery;
mod snapshot;
mod state;
mod store;

pub use dir::{Garbage, is_store_file};
pub use error::{Error, ErrorKind, Result};
pub use fs::{Access, DirEntry, DirLock, File, Fs, MemDisk, RealFs};
pub use log::{Flush, Flushed, MAX_RECORD_BYTES, Record};
pub use recovery::Recovery;
pub use snapshot::{
    Chunk, FinishedSnapshot, IncomingSnapshot, SnapshotInfo, SnapshotReader, SnapshotWriter,
    StagedSnapshot,
};
pub use state::DirectoryFormat;
pub use store::{Options, Store, Usage};
