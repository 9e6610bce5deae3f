//! Snapshots that are still under a temporary name, so that recovery cannot find half of one.

use super::{SnapshotInfo, SnapshotReader};
use crate::dir::{Dir, FileName, OpenFile};
use crate::{Access, Error, Options, Result};

/// A temporary file that is synced as it grows, and removed unless it is published.
pub(super) struct Unfinished {
    dir: Dir,
    name: FileName,
    file: OpenFile,
    info: SnapshotInfo,
    synced_bytes: u64,
    sync_step: u64,
    /// A sync has failed. Linux may let a second one succeed without writing the lost pages, so
    /// none is tried.
    failed: bool,
}

impl Unfinished {
    pub fn create(dir: &Dir, name: FileName, zxid: u64, options: &Options) -> Result<Self> {
        Ok(Self {
            dir: dir.clone(),
            name,
            file: dir.open_for(name, Access::Create)?,
            info: SnapshotInfo { zxid, bytes: 0 },
            synced_bytes: 0,
            sync_step: options.snapshot_sync_bytes,
            failed: false,
        })
    }

    pub fn info(&self) -> SnapshotInfo {
        self.info
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_at(bytes, self.info.bytes)?;
        self.info.bytes += bytes.len() as u64;
        if self.info.bytes - self.synced_bytes >= self.sync_step {
            self.sync()?;
            self.file.uncache();
        }
        Ok(())
    }

    pub fn stage(mut self) -> Result<StagedSnapshot> {
        self.sync()?;
        Ok(StagedSnapshot(self))
    }

    fn sync(&mut self) -> Result<()> {
        if self.failed {
            return Err(Error::Stopped { dir: self.dir.path().to_owned() });
        }
        self.synced_bytes = self.info.bytes;
        self.file.sync().inspect_err(|_| self.failed = true)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        // A published file has been renamed, so this removes nothing. If the removal fails, the
        // next start removes the file.
        let _ = self.dir.remove(self.name);
    }
}

/// A peer's snapshot file on its way in. It may be filled on any thread.
pub struct IncomingSnapshot(Unfinished);

impl IncomingSnapshot {
    pub(crate) fn create(dir: &Dir, name: FileName, zxid: u64, options: &Options) -> Result<Self> {
        Unfinished::create(dir, name, zxid, options).map(Self)
    }

    /// Its zxid, and how many bytes have arrived.
    pub fn info(&self) -> SnapshotInfo {
        self.0.info
    }

    /// Adds the next chunk from [`Store::read_snapshot_chunk`](crate::Store::read_snapshot_chunk).
    pub fn write_chunk(&mut self, offset: u64, chunk: &[u8]) -> Result<()> {
        let SnapshotInfo { zxid, bytes } = self.0.info;
        if offset != bytes {
            let cause = format!("byte {offset} came when byte {bytes} was due");
            return Err(Error::BadTransfer { zxid, cause });
        }
        self.0.append(chunk)
    }

    /// Syncs and verifies the whole file.
    pub fn finish(self) -> Result<StagedSnapshot> {
        let staged = self.0.stage()?;
        match staged.reader().and_then(SnapshotReader::verify) {
            Err(Error::Damaged { cause, .. }) => {
                Err(Error::BadTransfer { zxid: staged.info().zxid, cause })
            }
            verified => verified.map(|()| staged),
        }
    }
}

/// A whole snapshot, ready for [`Store::install`](crate::Store::install). Dropping it removes it.
pub struct StagedSnapshot(Unfinished);

impl StagedSnapshot {
    /// The snapshot's zxid and size.
    pub fn info(&self) -> SnapshotInfo {
        self.0.info
    }

    /// Opens the snapshot's contents. The reader still works after the snapshot is installed.
    pub fn reader(&self) -> Result<SnapshotReader> {
        SnapshotReader::new(self.0.dir.open(self.0.name)?, self.0.info.zxid)
    }

    pub(crate) fn publish(self, lineage: u64) -> Result<()> {
        assert_eq!(self.0.synced_bytes, self.0.info.bytes, "a snapshot is synced before it counts");
        self.0.dir.rename(self.0.name, FileName::Snapshot { lineage, zxid: self.0.info.zxid })
    }
}
