//! A disk in memory that fails in every way that the store must survive.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{Access, DirEntry, DirLock, File, Fs, SECTOR};

/// A simulated disk. The same seed and the same calls give the same faults. Clones share it.
#[derive(Clone)]
pub struct MemDisk(Arc<Mutex<Disk>>);

impl MemDisk {
    /// An empty disk, whose faults follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Disk {
            rng: Rng::with_seed(seed),
            files: BTreeMap::new(),
            durable_files: BTreeMap::new(),
            unsynced: Vec::new(),
            locks: BTreeSet::new(),
            process: 0,
            operations: 0,
            crash_at: None,
            syncs_until_failure: None,
            capacity: None,
        })))
    }

    /// The file system as one process sees it. After the next [`kill`](Self::kill) or
    /// [`cut_power`](Self::cut_power), every call on it or on its files fails.
    pub fn mount(&self) -> Arc<dyn Fs> {
        Arc::new(Mount { disk: self.0.clone(), process: self.0.lock().process })
    }

    /// Ends the process. What it wrote stays in the cache, no more durable than it was.
    pub fn kill(&self) {
        self.0.lock().end_process();
    }

    /// Ends the process, and keeps only a random choice of the sectors and directory changes
    /// that were not synced.
    pub fn cut_power(&self) {
        let disk = &mut *self.0.lock();
        disk.end_process();
        let luck = luck(&mut disk.rng);
        for change in std::mem::take(&mut disk.unsynced) {
            if disk.rng.f32() < luck {
                change.apply(&mut disk.durable_files);
            }
        }
        disk.files = disk.durable_files.clone();
        for inode in disk.files.values() {
            let mut inode = inode.lock();
            inode.write_back_some(&mut disk.rng);
            inode.cached = inode.durable.clone();
        }
    }

    /// How many writes, syncs and directory changes there have been.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// Lets `operations` more changes succeed. The next fails (a write may land in part), and so
    /// does every call after it, until [`kill`](Self::kill) or [`cut_power`](Self::cut_power).
    pub fn crash_after(&self, operations: u64) {
        let mut disk = self.0.lock();
        disk.crash_at = Some(disk.operations + operations + 1);
    }

    /// Whether the crash that [`crash_after`](Self::crash_after) set up has happened.
    pub fn has_crashed(&self) -> bool {
        self.0.lock().has_crashed()
    }

    /// Lets `syncs` more syncs succeed, and fails the next. As on Linux, what was not written
    /// stays readable in the cache, and no later sync writes it.
    pub fn fail_sync_after(&self, syncs: u64) {
        self.0.lock().syncs_until_failure = Some(syncs);
    }

    /// Limits the total size of the files. `Some(0)` lets none grow; `None` lifts the limit.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// Every file and its size, in order.
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        let disk = self.0.lock();
        disk.files.iter().map(|(path, inode)| (path.clone(), inode.lock().size())).collect()
    }

    /// Flips some bits of one byte, on the disk and in the cache. False if there is no such byte.
    pub fn flip_byte(&self, path: &Path, offset: u64) -> bool {
        let mut disk = self.0.lock();
        let bits = disk.rng.u8(1..);
        let Some(inode) = disk.files.get(path) else { return false };
        let Inode { cached, durable, .. } = &mut *inode.lock();
        let flip = |bytes: &mut [u8]| bytes.get_mut(offset as usize).map(|byte| *byte ^= bits);
        flip(durable);
        flip(cached).is_some()
    }

    /// Flips a random byte of a random file, and says which.
    pub fn flip_random_byte(&self) -> Option<(PathBuf, u64)> {
        let files: Vec<_> = self.files().into_iter().filter(|(_, size)| *size > 0).collect();
        let (path, size) = self.0.lock().rng.choice(files)?;
        let offset = self.0.lock().rng.u64(..size);
        self.flip_byte(&path, offset).then_some((path, offset))
    }
}

type Files = BTreeMap<PathBuf, Arc<Mutex<Inode>>>;

struct Disk {
    rng: Rng,
    files: Files,
    durable_files: Files,
    unsynced: Vec<DirChange>,
    locks: BTreeSet<PathBuf>,
    process: u64,
    operations: u64,
    crash_at: Option<u64>,
    syncs_until_failure: Option<u64>,
    capacity: Option<u64>,
}

impl Disk {
    fn end_process(&mut self) {
        self.process += 1;
        self.locks.clear();
        self.crash_at = None;
    }

    fn has_crashed(&self) -> bool {
        self.crash_at.is_some_and(|at| self.operations >= at)
    }

    fn count_operation(&mut self) -> io::Result<()> {
        self.operations += 1;
        if self.has_crashed() { Err(crashed()) } else { Ok(()) }
    }

    fn count_sync(&mut self) -> io::Result<()> {
        let fails = self.syncs_until_failure == Some(0);
        self.syncs_until_failure = self.syncs_until_failure.and_then(|left| left.checked_sub(1));
        if fails { Err(io_error()) } else { Ok(()) }
    }

    fn change_dir(&mut self, change: DirChange) -> io::Result<()> {
        self.count_operation()?;
        change.apply(&mut self.files);
        self.unsynced.push(change);
        Ok(())
    }

    fn inode(&self, path: &Path) -> io::Result<Arc<Mutex<Inode>>> {
        self.files.get(path).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn free_bytes(&self) -> u64 {
        let used = || self.files.values().map(|inode| inode.lock().size()).sum();
        self.capacity.map_or(1 << 40, |capacity| capacity.saturating_sub(used()))
    }
}

/// A create, rename or remove: each reaches the disk whole or not at all.
struct DirChange {
    unlink: Option<PathBuf>,
    link: Option<(PathBuf, Arc<Mutex<Inode>>)>,
}

impl DirChange {
    fn apply(&self, files: &mut Files) {
        if let Some(path) = &self.unlink {
            files.remove(path);
        }
        files.extend(self.link.clone());
    }

    fn is_in(&self, dir: &Path) -> bool {
        let linked = self.link.as_ref().map(|(path, _)| path);
        linked.or(self.unlink.as_ref()).and_then(|path| path.parent()) == Some(dir)
    }
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    failed_syncs: u64,
}

impl Inode {
    fn size(&self) -> u64 {
        self.cached.len() as u64
    }

    fn write(&mut self, bytes: &[u8], offset: usize) {
        let end = offset + bytes.len();
        self.cached.resize(self.cached.len().max(end), 0);
        self.cached[offset..end].copy_from_slice(bytes);
        self.dirty_sectors.extend(offset / SECTOR..end.div_ceil(SECTOR));
    }

    fn write_back(&mut self, size: usize, mut lands: impl FnMut() -> bool) {
        self.durable.resize(size, 0);
        for sector in std::mem::take(&mut self.dirty_sectors) {
            let range = sector * SECTOR..size.min((sector + 1) * SECTOR);
            if !range.is_empty() && lands() {
                self.durable[range.clone()].copy_from_slice(&self.cached[range]);
            }
        }
    }

    fn write_back_some(&mut self, rng: &mut Rng) {
        let (old, new) = (self.durable.len(), self.cached.len());
        let between = (rng.usize(old..=new) / SECTOR * SECTOR).max(old);
        let (size, luck) = ([old, between, new, new][rng.usize(..4)], luck(rng));
        self.write_back(size, || rng.f32() < luck);
    }
}

/// The chance that each unsynced change survives. The extremes find their own bugs.
fn luck(rng: &mut Rng) -> f32 {
    [0.0, 0.5, 0.9, 1.0][rng.usize(..4)]
}

fn io_error() -> io::Error {
    io::Error::other("simulated I/O error")
}

fn crashed() -> io::Error {
    io::Error::other("simulated crash")
}

#[derive(Clone)]
struct Mount {
    disk: Arc<Mutex<Disk>>,
    process: u64,
}

impl Mount {
    fn disk(&self) -> io::Result<MutexGuard<'_, Disk>> {
        let disk = self.disk.lock();
        if disk.process != self.process || disk.has_crashed() { Err(crashed()) } else { Ok(disk) }
    }
}

impl Fs for Mount {
    fn create_dir(&self, dir: &Path) -> io::Result<PathBuf> {
        self.disk().map(|_| dir.components().collect())
    }

    fn lock(&self, dir: &Path) -> io::Result<DirLock> {
        if !self.disk()?.locks.insert(dir.to_owned()) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(MemLock { mount: self.clone(), dir: dir.to_owned() }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let entry = |(path, inode): (&PathBuf, &Arc<Mutex<Inode>>)| {
            let name = path.file_name().filter(|_| path.parent() == Some(dir))?;
            Some(DirEntry { name: name.to_string_lossy().into(), bytes: inode.lock().size() })
        };
        Ok(self.disk()?.files.iter().filter_map(entry).collect())
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let mut disk = self.disk()?;
        if access == Access::Create {
            let link = Some((path.to_owned(), Arc::default()));
            disk.change_dir(DirChange { unlink: None, link })?;
        }
        let inode = disk.inode(path)?;
        let failed_syncs_before = inode.lock().failed_syncs;
        Ok(Box::new(MemFile { mount: self.clone(), inode, failed_syncs_before }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut disk = self.disk()?;
        let link = Some((to.to_owned(), disk.inode(from)?));
        disk.change_dir(DirChange { unlink: Some(from.to_owned()), link })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut disk = self.disk()?;
        disk.inode(path)?;
        disk.change_dir(DirChange { unlink: Some(path.to_owned()), link: None })
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let disk = &mut *self.disk()?;
        disk.count_operation()?;
        disk.count_sync()?;
        for change in disk.unsynced.extract_if(.., |change| change.is_in(dir)) {
            change.apply(&mut disk.durable_files);
        }
        Ok(())
    }

    fn free_bytes(&self, _dir: &Path) -> io::Result<u64> {
        Ok(self.disk()?.free_bytes())
    }
}

struct MemLock {
    mount: Mount,
    dir: PathBuf,
}

impl Drop for MemLock {
    fn drop(&mut self) {
        if let Ok(mut disk) = self.mount.disk() {
            disk.locks.remove(&self.dir);
        }
    }
}

struct MemFile {
    mount: Mount,
    inode: Arc<Mutex<Inode>>,
    /// As on Linux, it hears only of the failures that came after it was opened.
    failed_syncs_before: u64,
}

impl File for MemFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let _disk = self.mount.disk()?;
        let inode = self.inode.lock();
        let bytes = inode.cached.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut disk = self.mount.disk()?;
        let free = disk.free_bytes();
        let mut inode = self.inode.lock();
        let (start, end) = (offset as usize, offset as usize + bytes.len());
        let limit = (inode.size() + free) as usize;
        let (error, reached) = match disk.count_operation() {
            Err(crash) => (crash, disk.rng.usize(start..=end).min(limit)),
            Ok(()) if end > limit => (io::ErrorKind::StorageFull.into(), limit),
            Ok(()) => {
                inode.write(bytes, start);
                return Ok(());
            }
        };
        if let Some(landed @ 1..) = (reached / SECTOR * SECTOR).checked_sub(start) {
            inode.write(&bytes[..landed], start);
        }
        Err(error)
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.mount.disk()?;
        disk.count_operation()?;
        let mut inode = self.inode.lock();
        if disk.count_sync().is_err() {
            inode.write_back_some(&mut disk.rng);
            inode.failed_syncs += 1;
        }
        if inode.failed_syncs > self.failed_syncs_before {
            return Err(io_error());
        }
        let size = inode.cached.len();
        inode.write_back(size, || true);
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        self.mount.disk().map(|_disk| self.inode.lock().size())
    }
}
