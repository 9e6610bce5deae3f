//! Where backups are kept: a file, an S3 object, or a folder of either.
//!
//! Every call blocks. Those on S3 must come from a Tokio runtime's blocking thread.

mod catalog;
mod local;
mod s3;

use std::fmt;
use std::io::{self, Read, Write};

pub use self::catalog::Candidate;
use self::catalog::header_in;
use crate::{Header, ReadError};

/// A directory, or a prefix in a bucket.
trait Folder: Send {
    /// The files directly in it.
    fn list(&self) -> io::Result<Vec<Listed>>;
    /// A file's bytes and their number.
    fn open(&self, name: &str) -> io::Result<(Box<dyn Read>, u64)>;
    /// The bytes that creating a file of this name would replace.
    fn existing(&self, name: &str) -> io::Result<Option<Box<dyn Read>>>;
    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>>;
    fn remove(&self, name: &str) -> io::Result<()>;
}

/// A file in a [`Folder`].
struct Listed {
    name: String,
    bytes: u64,
}

/// A file on its way to its place. Dropping it leaves nothing there.
pub trait Upload: Write {
    /// Makes the whole file appear, durably.
    fn commit(self: Box<Self>) -> io::Result<()>;
}

/// A path or `s3://BUCKET/KEY`. One that ends in `/`, or is a directory, is a folder of backups.
pub struct Location {
    folder: Box<dyn Folder>,
    /// The folder as the user wrote it, ready for a name to be added.
    prefix: String,
    name: Option<String>,
}

impl Location {
    /// Reads a location as a user gives it. For S3, the settings and credentials come from the
    /// environment.
    pub fn parse(text: &str) -> io::Result<Self> {
        let in_s3 = text.strip_prefix("s3://");
        if text.is_empty() || (in_s3.is_none() && text.contains("://")) {
            return Err(io::Error::other("a location is a path or s3://BUCKET/KEY"));
        }
        let is_folder = match in_s3 {
            Some(rest) => !rest.contains('/'),
            None => std::path::Path::new(text).is_dir(),
        };
        let text = if is_folder && !text.ends_with('/') { format!("{text}/") } else { text.into() };
        let (prefix, name) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
        let folder: Box<dyn Folder> = match prefix.strip_prefix("s3://") {
            Some(rest) => Box::new(s3::Prefix::from_env(rest)?),
            None => Box::new(local::Directory::new(prefix)),
        };
        Ok(Self { folder, prefix: prefix.into(), name: (!name.is_empty()).then(|| name.into()) })
    }

    /// Whether it names a folder, in which no backup has been chosen or created yet.
    pub fn is_folder(&self) -> bool {
        self.name.is_none()
    }

    /// The newest backup of each ensemble that has one in the folder, oldest first.
    pub fn candidates(&self) -> io::Result<Vec<Candidate>> {
        catalog::candidates(&*self.folder)
    }

    /// Makes this location name one of its [`candidates`](Self::candidates).
    pub fn choose(&mut self, candidate: &Candidate) {
        self.name = Some(candidate.name.clone());
    }

    /// Gives the file's bytes and their number.
    pub fn open(&self) -> io::Result<(Box<dyn Read>, u64)> {
        self.folder.open(self.name.as_deref().ok_or(io::ErrorKind::IsADirectory)?)
    }

    /// Begins the file, or a new backup in the folder, which this location then names.
    pub fn create(&mut self, header: Header) -> io::Result<Box<dyn Upload>> {
        let name = match &self.name {
            Some(name) => {
                self.check_replaceable(name, header)?;
                name.clone()
            }
            None => catalog::dated_name(header)?,
        };
        self.folder.create(self.name.insert(name))
    }

    /// Only an earlier backup of the same ensemble may be replaced. Otherwise a slip of the hand,
    /// or an ensemble that was made anew and is empty, could destroy the only copy of something.
    fn check_replaceable(&self, name: &str, new: Header) -> io::Result<()> {
        let Some(existing) = self.folder.existing(name)? else { return Ok(()) };
        let what = match Header::read(existing) {
            Ok(old) if old.ensemble == new.ensemble => return Ok(()),
            Err(ReadError::Damaged(_)) => return Ok(()),
            Err(ReadError::Source(error)) => return Err(error),
            Ok(_) => "is a backup of another ensemble",
            Err(ReadError::NewerFormat(_)) => "is a backup that a later release wrote",
            Err(ReadError::NotABackup) => "is not a backup",
        };
        Err(io::Error::other(format!(
            "it exists and {what}, so it was left alone. Move it away, or choose another name"
        )))
    }

    /// Removes the oldest backups beside this one until `keep` remain, this one among them
    /// whatever the clocks said. Counts those removed.
    ///
    /// Another ensemble's stay: one that was made anew, empty, must not push out the real ones.
    /// So do those that a person has named.
    pub fn prune(&self, keep: usize) -> io::Result<usize> {
        let ensemble_in = |name: &str| header_in(name).map(|header| header.ensemble);
        let own = self.name.as_deref().unwrap_or_default();
        let Some(ensemble) = ensemble_in(own) else { return Ok(0) };
        let mut others = Vec::from_iter(self.folder.list()?.into_iter().map(|file| file.name));
        others.retain(|name| name != own && ensemble_in(name) == Some(ensemble));
        others.sort();
        others.truncate((others.len() + 1).saturating_sub(keep));
        others.iter().try_for_each(|name| self.folder.remove(name)).map(|()| others.len())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.prefix, self.name.as_deref().unwrap_or_default())
    }
}
