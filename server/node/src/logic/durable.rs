//! What a member keeps in its store, and how it gets it back.
//!
//! The state file holds who the directory belongs to and its promise. A log record is an
//! [`Entry`]. A snapshot is the membership, then the tree. The directory's format covers all.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use consort_store::{
    DirectoryFormat, Error, Fs, Options, Record, Recovery, SnapshotReader, SnapshotWriter, Store,
};
use consort_tree::{SnapshotError, Tree};
use consort_zab::{Entry, Incarnation, MemberId, Membership, Promise, Recovered, Version, Zxid};
use serde::{Deserialize, Serialize};

use crate::Fatal;
use crate::logic::codec;
use crate::logic::disk::Disk;
use crate::logic::replica::{FrozenReplica, Replica};

const MAX_MEMBERSHIP_BYTES: u32 = 1 << 20;

/// Where a member's data is.
#[derive(Clone)]
pub struct DataLocation<'a> {
    /// The real file system, or the simulator's.
    pub fs: Arc<dyn Fs>,
    /// ZooKeeper's `dataDir`: snapshots and the state file.
    pub data_dir: &'a Path,
    /// ZooKeeper's `dataLogDir`.
    pub log_dir: &'a Path,
    /// How large log files are, and how many snapshots are kept.
    pub options: Options,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StateFile {
    /// `None` in a seed, until a member has started on it.
    pub owner: Option<MemberId>,
    pub incarnation: Incarnation,
    pub promise: Promise,
}

/// A member's data, ready for it to run on.
pub struct Opened {
    /// The open store.
    pub disk: Disk,
    /// The identity of the data directory, to which a vote belongs.
    pub incarnation: Incarnation,
    /// Holds what the log shows to be committed.
    pub replica: Replica,
    /// What the consensus layer starts from.
    pub recovered: Recovered,
}

/// All that a directory holds, whether or not it was committed.
pub struct WholeHistory {
    /// The state with every logged entry applied.
    pub replica: Replica,
    /// The highest epoch that the member promised or logged.
    pub accepted_epoch: u32,
}

impl DataLocation<'_> {
    /// Loads member `id`'s data. A new directory is given the incarnation `fresh`.
    pub fn open(&self, id: MemberId, fresh: Incarnation) -> Result<Opened, Fatal> {
        let recovery = self.lock()?;
        let blank = StateFile { owner: None, incarnation: fresh, promise: Promise::default() };
        let mut state = self.state(&recovery)?.unwrap_or(blank);
        if let Some(owner) = state.owner.filter(|&owner| owner != id) {
            return Err(Fatal::OtherMember { dir: self.data_dir.to_owned(), owner, id });
        }
        let mut replay = Replay::after_snapshot(&recovery)?;
        let mut store = recovery.replay(|record| replay.add(&record))?;
        if state.owner.replace(id).is_none() {
            store.save_state(&codec::to_vec(&state))?;
        }
        let Replay { replica, tail } = replay;
        let recovered = Recovered {
            promise: state.promise,
            base: Zxid(store.base()),
            epoch_ends: store.epoch_ends().into_iter().map(Zxid).collect(),
            applied: replica.zxid,
            membership: replica.membership.clone(),
            tail: tail.into(),
        };
        let incarnation = state.incarnation;
        Ok(Opened { disk: Disk::new(store, state), incarnation, replica, recovered })
    }

    /// Locks the directories and applies the whole log, for a stopped member's data to be turned
    /// into a seed. `None` if they hold no history. No file changes.
    pub fn lock_and_replay_all(&self) -> Result<(LockedDirectories, Option<WholeHistory>), Fatal> {
        let recovery = self.lock()?;
        let promise = self.state(&recovery)?.map(|state| state.promise).unwrap_or_default();
        let mut replay = Replay::after_snapshot(&recovery)?;
        recovery.inspect(|record| replay.add(&record))?;
        replay.apply_through(Zxid(u64::MAX))?;
        let Replay { replica, .. } = replay;
        let accepted_epoch = promise.accepted_epoch.max(replica.zxid.epoch());
        let has_history = replica.membership.is_some();
        Ok((
            LockedDirectories(recovery),
            has_history.then_some(WholeHistory { replica, accepted_epoch }),
        ))
    }

    /// Locks the directories, unless they hold history. No file changes.
    pub fn lock_blank(&self) -> Result<Option<LockedDirectories>, Fatal> {
        let recovery = self.lock()?;
        let mut is_blank = recovery.snapshot()?.is_none();
        recovery.inspect(|_| {
            is_blank = false;
            Ok::<_, Error>(())
        })?;
        Ok(is_blank.then_some(LockedDirectories(recovery)))
    }

    fn lock(&self) -> Result<Recovery, Error> {
        Store::open(self.fs.clone(), self.data_dir, self.log_dir, self.options)
    }

    fn state(&self, recovery: &Recovery) -> Result<Option<StateFile>, Error> {
        let state = recovery.state().map(postcard::from_bytes).transpose();
        state.map_err(|error| damaged(self.data_dir, format!("the state file: {error}")))
    }
}

/// Locked directories whose history is about to be replaced.
pub struct LockedDirectories(Recovery);

impl LockedDirectories {
    /// Replaces all history with `frozen`, whose membership is to be unfounded. A crash leaves the
    /// old history or the new.
    pub fn replace_history(
        self,
        frozen: FrozenReplica,
        incarnation: Incarnation,
    ) -> Result<(), Fatal> {
        let mut store = self.0.replay(|_| Ok::<_, Error>(()))?;
        let mut writer = store.begin_replacement(frozen.zxid.0)?;
        write_snapshot(frozen, &mut writer)?;
        let staged = writer.stage()?;
        // Not earlier, or a full disk would cost a survivor its vote. Not later, or the seed could
        // start under the old incarnation.
        let state = StateFile { owner: None, incarnation, promise: Promise::default() };
        store.save_state(&codec::to_vec(&state))?;
        Ok(store.install(staged)?)
    }
}

/// Applies each logged entry once a later one shows it to be committed.
struct Replay {
    replica: Replica,
    tail: VecDeque<Arc<Entry>>,
}

impl Replay {
    fn after_snapshot(recovery: &Recovery) -> Result<Self, Fatal> {
        let replica = recovery.snapshot()?.map(read_snapshot).transpose()?.unwrap_or_default();
        Ok(Self { replica, tail: VecDeque::new() })
    }

    fn add(&mut self, record: &Record) -> Result<(), Fatal> {
        let entry = read_entry(record)?;
        self.apply_through(entry.committed)?;
        self.tail.push_back(entry);
        Ok(())
    }

    fn apply_through(&mut self, committed: Zxid) -> Result<(), Fatal> {
        while let Some(entry) = self.tail.pop_front_if(|entry| entry.zxid <= committed) {
            self.replica.apply(&entry, &mut ())?;
        }
        Ok(())
    }
}

/// The format of a directory that holds history of this version.
pub(crate) fn directory_format(version: Version) -> DirectoryFormat {
    if version >= Version::V2 { DirectoryFormat::V2 } else { DirectoryFormat::V1 }
}

pub(crate) fn read_entry(record: &Record) -> Result<Arc<Entry>, Fatal> {
    let entry = postcard::from_bytes::<Arc<Entry>>(&record.body).ok();
    // The store vouches for the order of its records' zxids, and not of those in their bodies.
    let entry = entry.filter(|entry| entry.zxid.0 == record.zxid);
    entry.ok_or(Fatal::UnreadableTransaction(Zxid(record.zxid)))
}

pub(crate) fn write_snapshot(frozen: FrozenReplica, out: &mut SnapshotWriter) -> Result<(), Fatal> {
    let membership = codec::to_vec(&frozen.membership);
    let written = out
        .write_all(&(membership.len() as u32).to_be_bytes())
        .and_then(|()| out.write_all(&membership))
        .and_then(|()| frozen.tree.write_to(out));
    written.map_err(|error| error.downcast::<Error>().map_or_else(Fatal::System, Fatal::Store))
}

pub(crate) fn read_snapshot(mut reader: SnapshotReader) -> Result<Replica, Error> {
    let (zxid, path) = (Zxid(reader.zxid()), reader.path().to_owned());
    let mut read = || -> io::Result<Replica> {
        let mut length = [0; 4];
        reader.read_exact(&mut length)?;
        let mut bytes = vec![0; u32::from_be_bytes(length).min(MAX_MEMBERSHIP_BYTES) as usize];
        reader.read_exact(&mut bytes)?;
        let membership: Membership = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        let tree = Tree::read_from(&mut reader).map_err(|error| match error {
            SnapshotError::Io(error) => error,
            other => io::Error::other(other),
        })?;
        Ok(Replica::new(tree, zxid, Some(Arc::new(membership))))
    };
    read().map_err(|error| error.downcast().unwrap_or_else(|error| damaged(&path, error)))
}

fn damaged(path: &Path, cause: impl ToString) -> Error {
    Error::Damaged { path: path.to_owned(), cause: cause.to_string() }
}
