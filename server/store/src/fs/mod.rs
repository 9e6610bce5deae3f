//! The seam between the store and a disk.

mod memory;
mod real;

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};

pub use memory::MemDisk;
pub use real::RealFs;

/// The unit that a disk writes whole or not at all.
pub(crate) const SECTOR: usize = 512;

/// A file system. A change may be lost in a power cut until its file or directory is synced.
pub trait Fs: Send + Sync {
    /// Durably creates a directory and its parents, if need be, and gives its canonical path.
    fn create_dir(&self, dir: &Path) -> io::Result<PathBuf>;
    /// Fails with [`io::ErrorKind::WouldBlock`] while anyone else holds the lock.
    fn lock(&self, dir: &Path) -> io::Result<DirLock>;
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;
    /// Renames within one directory, atomically, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn free_bytes(&self, dir: &Path) -> io::Result<u64>;
}

pub trait File: Send + Sync {
    /// Fills `buffer`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes the contents and the size durable.
    fn sync(&self) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    /// Advises that what has been synced need not stay in memory.
    fn uncache(&self) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Reads and writes a file that exists.
    Write,
    /// Reads and writes a new, empty file in the place of any other.
    Create,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: String,
    pub bytes: u64,
}

/// Holds a directory's lock until it is dropped, or its process ends.
pub type DirLock = Box<dyn Any + Send + Sync>;
