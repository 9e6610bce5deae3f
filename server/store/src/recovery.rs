//! Opening a store. Everything is read and checked before any file is changed, so a member that
//! refuses to start leaves its directory as it found it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::dir::{Dir, FileName};
use crate::log::{Chain, Record, Tail};
use crate::snapshot::{SnapshotInfo, SnapshotReader};
use crate::{DirLock, DirectoryFormat, Error, Fs, Options, Result, Store, state};

/// A locked data directory that has yet to be replayed.
///
/// Load [`snapshot`](Self::snapshot), if there is one, then call [`replay`](Self::replay).
pub struct Recovery {
    data: Dir,
    options: Options,
    format: DirectoryFormat,
    state: Option<Vec<u8>>,
    chain: Chain,
    /// Oldest first; the last has been verified.
    snapshots: Vec<SnapshotInfo>,
    locks: Vec<DirLock>,
}

impl Recovery {
    pub(crate) fn begin(
        fs: Arc<dyn Fs>,
        data_dir: &Path,
        log_dir: &Path,
        options: Options,
    ) -> Result<Self> {
        let data = Dir::create(fs.clone(), data_dir)?;
        data.refuse_zookeeper_files()?;
        let mut locks = vec![data.lock()?];
        let logs = Dir::create(fs, log_dir)?;
        let files = data.list()?;
        let holds = |wanted: fn(&FileName) -> bool| files.iter().any(|(name, _)| wanted(name));
        if logs.path() != data.path() {
            logs.refuse_zookeeper_files()?;
            locks.push(logs.lock()?);
            // To overlook a log left in dataDir would silently lose the transactions in it.
            if holds(|name| matches!(name, FileName::Segment(_))) {
                let (found, configured) = (data.path().to_owned(), logs.path().to_owned());
                return Err(Error::LogElsewhere { found, configured });
            }
        }

        let state =
            holds(|name| *name == FileName::State).then(|| state::load(&data)).transpose()?;
        let (format, state) = state.unzip();
        let chain = Chain::load(logs.clone())?;
        // A member that started without its state would forget which epoch it has accepted.
        if state.is_none() && holds(|name| matches!(name, FileName::Snapshot { .. })) {
            return Err(missing_state(&data));
        }
        // A segment is made before any state is saved. So the log was lost, as when dataLogDir is
        // not mounted, and the member would vote as if it had acknowledged nothing.
        if state.is_some() && chain.is_empty() {
            return Err(Error::damaged(logs.path(), "the log is missing"));
        }
        let snapshots = usable_snapshots(&data, &files, &chain)?;
        Ok(Self {
            data,
            options,
            format: format.unwrap_or_default(),
            state,
            chain,
            snapshots,
            locks,
        })
    }

    /// What [`Store::save_state`] last saved. `None` in a new directory.
    pub fn state(&self) -> Option<&[u8]> {
        self.state.as_deref()
    }

    /// The snapshot that replay starts from, already verified. `None` if it starts from nothing.
    pub fn snapshot(&self) -> Result<Option<SnapshotReader>> {
        let open = |info: &SnapshotInfo| read_snapshot(&self.data, &self.chain, info.zxid);
        self.snapshots.last().map(open).transpose()
    }

    /// Passes each record after the snapshot to `visit`, then makes what it found durable, cuts
    /// off a torn tail and removes what a crash left behind.
    pub fn replay<E: From<Error>>(
        self,
        visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<Store, E> {
        let tail = self.scan(visit)?;
        Ok(self.finish(tail)?)
    }

    /// Passes each record after the snapshot to `visit`, and changes nothing.
    pub fn inspect<E: From<Error>>(
        &self,
        visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan(visit).map(drop)
    }

    fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Record) -> Result<(), E>,
    ) -> Result<Tail, E> {
        let after = self.snapshots.last().map_or(0, |snapshot| snapshot.zxid);
        self.chain.scan(after, |record| match self.state {
            Some(_) => visit(record),
            None => Err(missing_state(&self.data).into()),
        })
    }

    /// Deletes what a crash left behind, and opens the log for writing.
    fn finish(self, tail: Tail) -> Result<Store> {
        let Self { data, options, format, chain, snapshots, locks, .. } = self;
        // A process that was killed may have renamed a snapshot into place and not synced the
        // directory. That snapshot must be durable before anything relies on it.
        data.sync()?;
        let is_in_use = |lineage, zxid| {
            lineage == chain.lineage() && snapshots.iter().any(|snapshot| snapshot.zxid == zxid)
        };
        data.remove_where(|name| match name {
            FileName::Snapshot { lineage, zxid } => !is_in_use(lineage, zxid),
            name => matches!(name, FileName::Temporary(_)),
        })?;
        // A later install may reuse the lineage number of one that never finished. If a power cut
        // brought the old snapshot back, it would pass for part of the new history.
        data.sync()?;
        let store = Store {
            log: chain.resume(tail, &options)?,
            data,
            options,
            format,
            snapshots,
            damaged_snapshots: BTreeSet::new(),
            written_at_snapshot: 0,
            temporary_files_created: 0,
            stopped: false,
            _locks: locks,
        };
        store.assert_snapshots_fit_log();
        Ok(store)
    }
}

/// The snapshots that the log reaches back to, less any damaged ones at the newest end.
fn usable_snapshots(
    data: &Dir,
    files: &[(FileName, u64)],
    chain: &Chain,
) -> Result<Vec<SnapshotInfo>> {
    let mut snapshots = Vec::new();
    for &(name, bytes) in files {
        if let FileName::Snapshot { lineage, zxid } = name
            && lineage == chain.lineage()
            && zxid >= chain.base()
        {
            snapshots.push(SnapshotInfo { zxid, bytes });
        }
    }
    let mut first_damage = None;
    while let Some(newest) = snapshots.last() {
        match read_snapshot(data, chain, newest.zxid).and_then(SnapshotReader::verify) {
            Ok(()) => break,
            Err(Error::Damaged { path, cause }) => {
                tracing::warn!("{}: {cause}; looking for an older snapshot", path.display());
                first_damage.get_or_insert(Error::Damaged { path, cause });
                snapshots.pop();
            }
            Err(error) => return Err(error),
        }
    }
    // Replaying only the end of history onto an empty tree would silently lose the rest.
    if snapshots.is_empty() && !chain.starts_from_nothing() {
        let cause = format!(
            "the log starts after zxid {:#x}, and the snapshot or log before that is missing",
            chain.base()
        );
        let damage = first_damage.or_else(|| chain.damage_at_start());
        return Err(damage.unwrap_or_else(|| Error::damaged(data.path(), cause)));
    }
    Ok(snapshots)
}

fn read_snapshot(data: &Dir, chain: &Chain, zxid: u64) -> Result<SnapshotReader> {
    SnapshotReader::new(data.open(FileName::Snapshot { lineage: chain.lineage(), zxid })?, zxid)
}

fn missing_state(data: &Dir) -> Error {
    Error::damaged(&data.path_of(FileName::State), "the file is missing, though there is history")
}
