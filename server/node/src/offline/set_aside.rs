//! Empties a stopped member's directories without destroying what they held.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use consort_store::{DirEntry, DirLock, Fs, RealFs, is_store_file};

use super::Directories;

/// The directory, within a data or log directory, that holds what was set aside there.
pub const SET_ASIDE: &str = "set-aside";
/// Short enough to get in between a member's exit and its next start.
const LOCK_CHECK: Duration = Duration::from_millis(20);

/// Why a member's data was not set aside.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum SetAsideError {
    #[error("{dir} is in use by another process. No file was changed. Stop the member first")]
    InUse { dir: PathBuf },

    #[error(
        "{dir} has {free} bytes free, and its member needs about {needed} to copy the others' data. \
         No file was changed. Grow the volume, or remove what was set aside before"
    )]
    NoRoom { dir: PathBuf, needed: u64, free: u64 },

    #[error("cannot set aside the data in {dir}: {cause}")]
    Disk { dir: PathBuf, cause: io::Error },
}

impl Directories<'_> {
    /// Moves the member's files into `set-aside/NAME` within each directory, and returns those
    /// places. It waits up to `patience` for the member to stop.
    ///
    /// A name serves once. Repeating it finishes a move that was cut short, and never touches what
    /// the member has written since.
    pub fn set_aside(self, name: &str, patience: Duration) -> Result<Vec<PathBuf>, SetAsideError> {
        let real_path = |dir: &Path| dir.canonicalize().map_err(failed(dir));
        let mut dirs = vec![real_path(self.data)?, real_path(self.log)?];
        dirs.dedup();
        let place = |dir: &PathBuf| dir.join(SET_ASIDE).join(name);
        let deadline = Instant::now() + patience;
        let mut moves = Vec::new();
        for dir in dirs.iter().filter(|dir| !place(dir).exists()) {
            moves.push(Move::prepare(dir, place(dir), deadline)?);
        }
        for each in &moves {
            each.carry_out().map_err(failed(each.from))?;
        }
        Ok(dirs.iter().map(place).collect())
    }
}

/// The files of one locked directory, and where they are to go.
struct Move<'a> {
    from: &'a Path,
    to: PathBuf,
    files: Vec<DirEntry>,
    _lock: DirLock,
}

impl<'a> Move<'a> {
    fn prepare(from: &'a Path, to: PathBuf, deadline: Instant) -> Result<Self, SetAsideError> {
        let lock = lock(from, deadline)?;
        let mut files = RealFs.list(from).map_err(failed(from))?;
        files.retain(|file| is_store_file(&file.name));
        // The state file holds the vote. Once it has gone, no part of the rest can pass for whole.
        files.sort_by_key(|file| file.name != "state");
        // A member that has caught up will in time take as much space as this one did.
        let needed = files.iter().map(|file| file.bytes).sum();
        let free = RealFs.free_bytes(from).map_err(failed(from))?;
        if free < needed {
            return Err(SetAsideError::NoRoom { dir: from.to_owned(), needed, free });
        }
        Ok(Self { from, to, files, _lock: lock })
    }

    fn carry_out(&self) -> io::Result<()> {
        let mut unfinished = self.to.clone().into_os_string();
        unfinished.push(".unfinished");
        let unfinished = RealFs.create_dir(unfinished.as_ref())?;
        // An earlier try moved every file, and a member has started on the emptied directory.
        let has_new_files = self.files.iter().any(|file| unfinished.join(&file.name).exists());
        if !has_new_files {
            for file in &self.files {
                fs::rename(self.from.join(&file.name), unfinished.join(&file.name))?;
                RealFs.sync_dir(&unfinished)?;
                RealFs.sync_dir(self.from)?;
            }
        }
        fs::rename(unfinished, &self.to)?;
        RealFs.sync_dir(&self.from.join(SET_ASIDE))
    }
}

fn lock(dir: &Path, deadline: Instant) -> Result<DirLock, SetAsideError> {
    loop {
        match RealFs.lock(dir) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome.map_err(failed(dir)),
        }
        if Instant::now() >= deadline {
            return Err(SetAsideError::InUse { dir: dir.to_owned() });
        }
        thread::sleep(LOCK_CHECK);
    }
}

fn failed(dir: &Path) -> impl FnOnce(io::Error) -> SetAsideError {
    move |cause| SetAsideError::Disk { dir: dir.to_owned(), cause }
}
