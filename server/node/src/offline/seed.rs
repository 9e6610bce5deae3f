//! A seed is a data directory from which a new ensemble starts: it has znodes, and no members.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use consort_backup::Header;
use consort_store::{ErrorKind, Options, RealFs};
use consort_tree::{Changes, Counts, Stamp, Tree};
use consort_zab::{Identity, Membership, Phase, Zxid};

use super::set_aside::SET_ASIDE;
use crate::Fatal;
use crate::logic::disk::MARKER;
use crate::logic::durable::{DataLocation, LockedDirectories, WholeHistory};
use crate::logic::replica::FrozenReplica;

/// 1 January 2026. Seeds' epochs count the seconds from then, which lasts until 2094.
const EPOCHS_BEGIN: Duration = Duration::from_secs(1_767_225_600);
/// Clients take zxids to be signed. This leaves room for sixteen million elections.
const LAST_SEED_EPOCH: u64 = (1 << 31) - (1 << 24);

/// Why the directories were not given the first data of a new ensemble.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message says what it means")]
pub enum SeedError {
    #[error(
        "{dir} is not empty: it holds {what}. No file was changed. A restore needs an empty \
         directory, so that it can never overwrite anything"
    )]
    NotEmpty { dir: PathBuf, what: String },

    #[error("{dir} holds no member's history, so there is nothing to recover. No file was changed")]
    NoHistory { dir: PathBuf },

    #[error(
        "the new ensemble would begin at epoch {0}, which no zxid can hold. No file was changed. \
         Check this machine's clock, and any --after-zxid"
    )]
    NoEpochLeft(u64),

    #[error("cannot list {dir}: {cause}")]
    Unlisted { dir: PathBuf, cause: io::Error },

    #[error(transparent)]
    Fatal(#[from] Fatal),
}

/// A member's `dataDir` and `dataLogDir`, which may be the same.
#[derive(Clone, Copy)]
pub struct Directories<'a> {
    /// Holds the snapshots and the state file.
    pub data: &'a Path,
    /// Holds the log.
    pub log: &'a Path,
}

/// The data that a new ensemble will start from.
pub struct Seed {
    /// The new ensemble's id.
    pub ensemble: u64,
    /// The new ensemble's zxids all come after this.
    pub zxid: Zxid,
}

/// The locked data of a member that is stopped.
pub struct Survivor {
    directories: LockedDirectories,
    history: WholeHistory,
}

impl Directories<'_> {
    /// Fails unless a restore may use them. It changes nothing.
    pub fn require_empty(self) -> Result<(), SeedError> {
        let mut has_run = false;
        for dir in [self.data, self.log] {
            for name in names_in(dir)? {
                let leads_to_other = [self.data, self.log].map(|d| d.starts_with(dir.join(&name)));
                let is_marker = name == MARKER && names_in(&dir.join(&name))?.is_empty();
                let may_stay = is_marker || matches!(&*name, "myid" | "lost+found" | SET_ASIDE);
                if consort_store::is_store_file(&name) {
                    has_run = true;
                } else if !may_stay && leads_to_other == [false; 2] {
                    return Err(SeedError::NotEmpty { dir: dir.to_owned(), what: name });
                }
            }
        }
        if has_run { self.lock_blank().map(drop) } else { Ok(()) }
    }

    /// Seeds them with the `tree` of the backup that has this `header`. The new zxids also come
    /// after `floor`.
    pub fn restore(self, tree: &Tree, header: Header, floor: Zxid) -> Result<Seed, SeedError> {
        let age = now().saturating_sub(Duration::from_millis(header.taken_at.max(0) as u64));
        let reached = u64::from(Zxid(header.zxid).epoch()) + age.as_secs();
        let zxid = zxid_beyond(reached.max(floor.epoch().into()), now())?;
        replace_history(self.lock_blank()?, tree, zxid, None)
    }

    /// Reads all that the directories hold, committed or not. It changes nothing.
    pub fn survivor(self) -> Result<Survivor, SeedError> {
        let none = || SeedError::NoHistory { dir: self.data.to_owned() };
        if !names_in(self.data)?.iter().any(|name| consort_store::is_store_file(name)) {
            return Err(none());
        }
        let (directories, history) = self.location().lock_and_replay_all()?;
        Ok(Survivor { directories, history: history.ok_or_else(none)? })
    }

    /// A member that has run without ever joining an ensemble leaves files, but no history.
    fn lock_blank(self) -> Result<LockedDirectories, SeedError> {
        let what = match self.location().lock_blank() {
            Ok(Some(directories)) => return Ok(directories),
            Ok(None) => "a member's data",
            Err(Fatal::Store(error)) if error.kind() == ErrorKind::Damaged => {
                "a member's data, damaged or without its log"
            }
            Err(error) => return Err(error.into()),
        };
        Err(SeedError::NotEmpty { dir: self.data.to_owned(), what: what.to_owned() })
    }

    fn location(&self) -> DataLocation<'_> {
        let (fs, options) = (Arc::new(RealFs), Options::default());
        DataLocation { fs, data_dir: self.data, log_dir: self.log, options }
    }
}

impl Survivor {
    /// The last transaction that it holds.
    pub fn zxid(&self) -> Zxid {
        self.history.replica.zxid
    }

    /// How many znodes and sessions a recovery would keep.
    pub fn counts(&self) -> Counts {
        self.history.replica.tree.counts()
    }

    /// Makes it the seed of an ensemble that fences out the old one, with zxids after `floor`.
    ///
    /// Every session ends: its client may have seen writes that are now lost.
    pub fn recover(self, floor: Zxid) -> Result<Seed, SeedError> {
        let WholeHistory { replica, accepted_epoch } = self.history;
        let zxid = zxid_beyond(accepted_epoch.max(floor.epoch()).into(), now())?;
        let predecessor = replica.membership.and_then(|membership| match membership.phase {
            // It is a seed already, so the members to fence out are still those before it.
            Phase::Unfounded => membership.identity.predecessor,
            _ => Some(membership.identity.ensemble),
        });
        let (mut tree, mut changes) = (replica.tree, Changes::default());
        changes.set_collecting(false);
        let stamp = Stamp { zxid: zxid.0 as i64, time_ms: now().as_millis() as i64 };
        for session in tree.sessions().map(|session| session.id).collect::<Vec<_>>() {
            tree.close_session(stamp, session, &mut changes);
        }
        replace_history(self.directories, &tree, zxid, predecessor)
    }
}

fn replace_history(
    directories: LockedDirectories,
    tree: &Tree,
    zxid: Zxid,
    predecessor: Option<u64>,
) -> Result<Seed, SeedError> {
    let identity = Identity { ensemble: rand::random(), predecessor };
    let membership = Arc::new(Membership::unfounded(identity, Default::default()));
    directories
        .replace_history(FrozenReplica { tree: tree.freeze(), zxid, membership }, rand::random())?;
    Ok(Seed { ensemble: identity.ensemble, zxid })
}

/// A server turns away any client that has seen a later zxid than its own, and nothing here says
/// how far the old ensemble got, or another that was seeded from the same backup. So the epoch
/// follows the clock, which outruns any ensemble that averages less than one election a second.
fn zxid_beyond(known_epoch: u64, now: Duration) -> Result<Zxid, SeedError> {
    match now.saturating_sub(EPOCHS_BEGIN).as_secs().max(known_epoch + 1) {
        epoch @ ..=LAST_SEED_EPOCH => Ok(Zxid::new(epoch as u32, 0)),
        epoch => Err(SeedError::NoEpochLeft(epoch)),
    }
}

fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// None, if the directory does not exist.
fn names_in(dir: &Path) -> Result<Vec<String>, SeedError> {
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    match fs::read_dir(dir).and_then(|entries| entries.map(|entry| entry.map(name)).collect()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listed => listed.map_err(|cause| SeedError::Unlisted { dir: dir.to_owned(), cause }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_is_beyond_both_the_clock_and_what_is_known() {
        let epoch = |known, now| zxid_beyond(known, now).ok().map(Zxid::epoch);
        let later = EPOCHS_BEGIN + Duration::from_secs(1000);
        assert_eq!(epoch(7, later), Some(1000));
        assert_eq!(epoch(1000, later), Some(1001));
        assert_eq!(epoch(7, Duration::ZERO), Some(8));
        assert_eq!(epoch(LAST_SEED_EPOCH, later), None);
    }
}
