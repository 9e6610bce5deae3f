//! The store's promises, checked on a disk that fails and on a real one.

mod crashes;
mod damage;
mod directories;
mod forged;
mod log;
mod overlap;
mod repair;
mod snapshots;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use consort_store::{Error, MemDisk, Options, Record, Result, SnapshotWriter, Store};

/// Small enough that every limit is reached within a few records.
const SMALL: Options = Options {
    snapshots_kept: 2,
    segment_bytes: 4096,
    preallocate_bytes: 2048,
    page_bytes: 1024,
    snapshot_block_bytes: 64,
    snapshot_sync_bytes: 256,
};

/// The zxids of every record since the beginning. A test's snapshot is simply this list.
type History = Vec<u64>;

fn zxid(epoch: u64, counter: u64) -> u64 {
    epoch << 32 | counter
}

/// Every zxid has its own body, from empty to several sectors long.
fn body(zxid: u64) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(zxid);
    let mut body = vec![0; [0, 20, 480, 1700][rng.usize(..4)]];
    rng.fill(&mut body);
    body
}

fn append(store: &mut Store, zxids: impl IntoIterator<Item = u64>) -> Result<()> {
    zxids.into_iter().try_for_each(|zxid| store.append(zxid, &[&body(zxid)]))
}

fn flush_each(store: &mut Store, zxids: impl IntoIterator<Item = u64>) {
    for zxid in zxids {
        append(store, [zxid]).unwrap();
        store.flush().unwrap();
    }
}

fn checked_zxid(record: &Record) -> u64 {
    assert_eq!(record.body, body(record.zxid), "the body of {:#x}", record.zxid);
    record.zxid
}

fn fill(writer: &mut SnapshotWriter, history: &[u64]) -> Result<()> {
    let bytes: Vec<_> = history.iter().flat_map(|zxid| zxid.to_le_bytes()).collect();
    writer.write_all(&bytes).map_err(|error| error.downcast().unwrap())
}

fn snapshot(store: &mut Store, history: &[u64]) -> Result<()> {
    let mut writer = store.begin_snapshot(*history.last().unwrap())?;
    fill(&mut writer, history)?;
    assert!(store.add_snapshot(writer.finish()?)?);
    Ok(())
}

struct Opened {
    store: Store,
    state: Option<Vec<u8>>,
    history: History,
}

/// Segments with room for many flushes to be under way.
const ROOMY: Options = Options { segment_bytes: 32 << 10, preallocate_bytes: 16 << 10, ..SMALL };

fn open_with_log_in(disk: &MemDisk, log_dir: &str) -> Result<Opened> {
    open_with(disk, log_dir, SMALL)
}

fn open_with(disk: &MemDisk, log_dir: &str, options: Options) -> Result<Opened> {
    let recovery = Store::open(disk.mount(), Path::new("/data"), Path::new(log_dir), options)?;
    let mut bytes = Vec::new();
    if let Some(mut reader) = recovery.snapshot()? {
        reader.read_to_end(&mut bytes).map_err(|error| error.downcast::<Error>().unwrap())?;
    }
    let mut history: History = bytes.as_chunks().0.iter().map(|n| u64::from_le_bytes(*n)).collect();
    let state = recovery.state().map(<[u8]>::to_vec);
    let store = recovery.replay(|record| {
        history.push(checked_zxid(&record));
        Ok::<_, Error>(())
    })?;
    Ok(Opened { store, state, history })
}

fn open(disk: &MemDisk) -> Result<Opened> {
    open_with_log_in(disk, "/data")
}

fn new_store() -> (MemDisk, Store) {
    let disk = MemDisk::new(0);
    let mut store = open(&disk).unwrap().store;
    store.save_state(b"state").unwrap();
    (disk, store)
}

/// Why a restart is refused.
fn refusal(disk: &MemDisk) -> Error {
    disk.kill();
    open(disk).err().expect("the store must refuse to open")
}

fn history_after_power_cut(disk: &MemDisk) -> History {
    disk.cut_power();
    open(disk).unwrap().history
}

fn files_named(disk: &MemDisk, prefix: &str) -> Vec<PathBuf> {
    let paths = disk.files().into_iter().map(|(path, _)| path);
    paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).collect()
}
