//! The file system calls that the store makes, as traits, so that tests can supply a failing disk.

#[cfg(feature = "memory-disk")]
mod memory;
mod real;

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};

#[cfg(feature = "memory-disk")]
pub use memory::MemDisk;
pub use real::RealFs;

/// The unit that a disk writes whole or not at all.
pub(crate) const SECTOR: usize = 512;

/// A file system. A change may be lost in a power cut until its file or directory is synced.
pub trait Fs: Send + Sync {
    /// Durably creates a directory and its parents, if need be, and gives its canonical path.
    fn create_dir(&self, dir: &Path) -> io::Result<PathBuf>;
    /// Takes the directory's exclusive lock. Fails with [`io::ErrorKind::WouldBlock`] while anyone
    /// else holds it.
    fn lock(&self, dir: &Path) -> io::Result<DirLock>;
    /// The entries directly in `dir`, in no particular order.
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;
    /// Opens a file. One that this creates is not durable until its directory is synced.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;
    /// Renames within one directory, atomically, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Deletes a file. It may come back after a power cut, until its directory is synced.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the creations, renames and deletions in `dir` durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// How much more this process could write to the volume that holds `dir`.
    fn free_bytes(&self, dir: &Path) -> io::Result<u64>;
}

/// An open file. It has no cursor: each call gives its own offset in bytes.
pub trait File: Send + Sync {
    /// Fills `buffer`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all of `bytes`, and grows the file if need be. They are not durable until
    /// [`sync`](Self::sync).
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes the contents and the size durable.
    fn sync(&self) -> io::Result<()>;
    /// The file's length in bytes, including what is not synced yet.
    fn size(&self) -> io::Result<u64>;
    /// Advises that what has been synced need not stay in memory.
    fn uncache(&self) {}
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reads a file that exists.
    Read,
    /// Reads and writes a file that exists.
    Write,
    /// Reads and writes a new, empty file in the place of any other.
    Create,
}

/// One entry of a directory listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    /// The file's name, without its directory.
    pub name: String,
    /// The file's length.
    pub bytes: u64,
}

/// Holds a directory's lock until it is dropped, or its process ends.
pub type DirLock = Box<dyn Any + Send + Sync>;
