//! The names of the store's files, and file operations whose errors carry those names.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::{Access, DirLock, Error, File, Fs, Result};

/// A file of ours. Anything else in a directory is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileName {
    State,
    Seal,
    Segment(u64),
    Snapshot { lineage: u64, zxid: u64 },
    Temporary(u64),
}

impl FileName {
    /// Where the thread that owns the store prepares a file, before it renames it into place. That
    /// thread prepares one file at a time, so one name is enough.
    pub const SCRATCH: Self = Self::Temporary(0);

    /// The name of the file at `path`, if it is one of ours.
    pub fn of(path: &Path) -> Option<Self> {
        Self::parse(path.file_name()?.to_str()?)
    }

    fn parse(text: &str) -> Option<Self> {
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let name = match text.split('-').collect::<Vec<_>>()[..] {
            ["state"] => Self::State,
            ["log", "seal"] => Self::Seal,
            ["log", n] => Self::Segment(number(n)?),
            ["snapshot", l, z] => Self::Snapshot { lineage: number(l)?, zxid: number(z)? },
            ["unfinished", n] => Self::Temporary(number(n)?),
            _ => return None,
        };
        (name.to_string() == text).then_some(name)
    }
}

/// Whether the store gives this name to a file of its own.
pub fn is_store_file(name: &str) -> bool {
    FileName::parse(name).is_some()
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::State => write!(f, "state"),
            Self::Seal => write!(f, "log-seal"),
            Self::Segment(number) => write!(f, "log-{number:010x}"),
            Self::Snapshot { lineage, zxid } => write!(f, "snapshot-{lineage:010x}-{zxid:016x}"),
            Self::Temporary(number) => write!(f, "unfinished-{number:010x}"),
        }
    }
}

/// A directory that holds the store's files: `dataDir` or `dataLogDir`.
#[derive(Clone)]
pub(crate) struct Dir {
    fs: Arc<dyn Fs>,
    path: PathBuf,
}

impl Dir {
    pub fn create(fs: Arc<dyn Fs>, path: &Path) -> Result<Self> {
        let path = fs.create_dir(path).map_err(failed("create the directory", path))?;
        Ok(Self { fs, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    pub fn lock(&self) -> Result<DirLock> {
        self.fs.lock(&self.path).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Error::Locked { dir: self.path.clone() },
            _ => failed("lock the directory", &self.path)(error),
        })
    }

    /// Starting empty beside ZooKeeper's files would look like the loss of every znode.
    pub fn refuse_zookeeper_files(&self) -> Result<()> {
        let is_zookeepers = |name: &str| {
            let zxid = name.strip_prefix("log.").or(name.strip_prefix("snapshot."));
            let zxid = zxid.and_then(|rest| rest.split('.').next());
            zxid.is_some_and(|zxid| u64::from_str_radix(zxid, 16).is_ok())
        };
        for prefix in ["", "version-2/"] {
            let path = self.path.join(prefix);
            let entries = match self.fs.list(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                listed => listed.map_err(failed("list the directory", &path))?,
            };
            // Beside our own files, `log.1` is more likely somebody's rotated output.
            let ours = entries.iter().any(|entry| FileName::parse(&entry.name).is_some());
            if !ours && let Some(entry) = entries.iter().find(|entry| is_zookeepers(&entry.name)) {
                let example = format!("{prefix}{}", entry.name);
                return Err(Error::ZooKeeperData { dir: self.path.clone(), example });
            }
        }
        Ok(())
    }

    /// Our files and their sizes, in order.
    pub fn list(&self) -> Result<Vec<(FileName, u64)>> {
        let entries = self.fs.list(&self.path).map_err(failed("list the directory", &self.path))?;
        let mut files: Vec<_> =
            entries.iter().filter_map(|e| Some((FileName::parse(&e.name)?, e.bytes))).collect();
        files.sort();
        Ok(files)
    }

    /// The total size of our files whose names pass `counts`.
    pub fn bytes(&self, counts: impl Fn(FileName) -> bool) -> Result<u64> {
        Ok(self.list()?.iter().filter(|(name, _)| counts(*name)).map(|(_, bytes)| bytes).sum())
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.fs.free_bytes(&self.path).map_err(failed("measure the free space", &self.path))
    }

    pub fn open(&self, name: FileName) -> Result<OpenFile> {
        self.open_for(name, Access::Read)
    }

    pub fn open_for(&self, name: FileName, access: Access) -> Result<OpenFile> {
        let path = self.path_of(name);
        let file = self.fs.open(&path, access).map_err(failed("open the file", &path))?;
        Ok(OpenFile { file, path })
    }

    /// Durably replaces a file, so that a crash leaves either the old contents or the new. Only the
    /// thread that owns the store may call it, as it uses [`FileName::SCRATCH`].
    pub fn write_atomically(&self, name: FileName, contents: &[u8]) -> Result<()> {
        let file = self.open_for(FileName::SCRATCH, Access::Create)?;
        file.write_at(contents, 0)?;
        file.sync()?;
        self.rename(FileName::SCRATCH, name)
    }

    /// Renames durably.
    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        let (from, to) = (self.path_of(from), self.path_of(to));
        self.fs.rename(&from, &to).map_err(failed("put the file in place", &to))?;
        self.sync()
    }

    /// Removes a file, but not durably: it must be harmless if it comes back.
    pub fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        match self.fs.remove(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(failed("remove the file", &path)),
        }
    }

    pub fn remove_where(&self, unwanted: impl Fn(FileName) -> bool) -> Result<()> {
        let names = self.list()?.into_iter().map(|(name, _)| name);
        names.filter(|name| unwanted(*name)).try_for_each(|name| self.remove(name))
    }

    pub fn sync(&self) -> Result<()> {
        self.fs.sync_dir(&self.path).map_err(failed("sync the directory", &self.path))
    }
}

/// An open file that names its path in every error.
pub(crate) struct OpenFile {
    file: Box<dyn File>,
    path: PathBuf,
}

impl OpenFile {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(failed("read the file", &self.path))
    }

    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_at(buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged("the file is cut short"),
            _ => failed("read the file", &self.path)(error),
        })
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).map_err(failed("write the file", &self.path))
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(failed("sync the file", &self.path))
    }

    /// Frees the file's pages for the next writes, which would otherwise each take new ones.
    pub fn uncache(&self) {
        self.file.uncache();
    }

    pub fn damaged(&self, cause: impl Into<String>) -> Error {
        Error::damaged(&self.path, cause)
    }
}

/// Files that the store no longer needs. Deleting large ones is slow, so do it on another thread.
#[derive(Default)]
#[must_use = "the files stay on disk until they are deleted"]
pub struct ObsoleteFiles {
    files: Vec<(Dir, FileName)>,
}

impl ObsoleteFiles {
    pub(crate) fn add(&mut self, dir: &Dir, name: FileName) {
        self.files.push((dir.clone(), name));
    }

    /// Whether there is nothing to delete.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Deletes the files. It is harmless if a crash brings any of them back.
    pub fn delete(self) -> Result<()> {
        self.files.into_iter().try_for_each(|(dir, name)| dir.remove(name))
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { path: path.to_owned(), action, cause }
}
