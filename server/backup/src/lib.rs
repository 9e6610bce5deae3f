//! Backup files: their format, where they are kept, and how Apache ZooKeeper's data becomes one.
//!
//! A backup is a list of znodes, parents first. It owes nothing to a member's snapshot format, and
//! holds no session, ephemeral node or membership. `docs/storage.md` gives the layout.

#![warn(missing_docs)]

mod export;
mod file;
pub mod import;
mod jute;
#[cfg(feature = "location")]
pub mod location;
mod znode;

pub use export::Export;
pub use file::{Header, ReadError, Reader, Writer};

/// On a client port, the super user reads a backup as the data of this path followed by 0, 1, 2
/// and so on. Reading 0 begins a new backup, and an empty answer ends it.
pub const CHUNK_PATH: &str = "/zookeeper/.backup/";
