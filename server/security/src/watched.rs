//! A value made from files, and made again when they change.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use consort_config::{Error, Secret, SecretSource, read_text};
use parking_lot::Mutex;

/// Files are looked at only when the value is wanted, and no more often than this.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Watched<T> {
    paths: Vec<PathBuf>,
    load: Box<dyn Fn() -> Result<T, Error> + Send + Sync>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    stamps: Vec<Option<Stamp>>,
    checked: Instant,
    /// A failed load is tried again even if no file changes, since its cause may pass, as a
    /// shortage of file descriptors does.
    last_load_failed: bool,
}

/// What tells that a file has changed. It is taken through symbolic links, because Kubernetes
/// updates a Secret by swapping one.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    changed_secs: i64,
    changed_nanos: i64,
}

impl<T> Watched<T> {
    pub fn new(
        paths: Vec<PathBuf>,
        load: impl Fn() -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let stamps = stamps(&paths);
        let state = State {
            value: Arc::new(load()?),
            stamps,
            checked: Instant::now(),
            last_load_failed: false,
        };
        Ok(Self { paths, load: Box::new(load), state: Mutex::new(state) })
    }

    pub fn get(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= CHECK_INTERVAL {
            state.checked = Instant::now();
            // Stamping comes first, so that a change in the middle of loading is seen next time.
            let stamps = stamps(&self.paths);
            let changed = stamps != state.stamps;
            if changed || state.last_load_failed {
                let loaded = (self.load)();
                state.stamps = stamps;
                state.last_load_failed = loaded.is_err();
                match loaded {
                    Ok(value) => {
                        tracing::info!(files = ?self.paths, "reloaded");
                        state.value = Arc::new(value);
                    }
                    Err(error) if changed => {
                        tracing::warn!("keeping what was loaded before: {error}");
                    }
                    Err(_) => {}
                }
            }
        }
        Arc::clone(&state.value)
    }
}

impl<T> fmt::Debug for Watched<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Watched").field(&self.paths).finish()
    }
}

/// The stamp of each path, and of each file directly in one. `None` stands for a missing file.
fn stamps(paths: &[PathBuf]) -> Vec<Option<Stamp>> {
    let stamp = |file: fs::Metadata| Stamp {
        inode: file.ino(),
        bytes: file.len(),
        changed_secs: file.ctime(),
        changed_nanos: file.ctime_nsec(),
    };
    // A directory's own stamp misses a file in it that is rewritten in place.
    let inside = paths.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    paths.iter().cloned().chain(inside).map(|path| fs::metadata(path).ok().map(stamp)).collect()
}

pub(crate) fn read_secret(source: &SecretSource) -> Result<Secret, Error> {
    match source {
        SecretSource::Inline(secret) => Ok(secret.clone()),
        SecretSource::File(path) => read_secret_file(path),
    }
}

pub(crate) fn read_secret_file(path: &Path) -> Result<Secret, Error> {
    Ok(read_text(path)?.trim_end_matches(['\r', '\n']).into())
}

pub(crate) fn secret_path(source: &SecretSource) -> Option<&Path> {
    match source {
        SecretSource::Inline(_) => None,
        SecretSource::File(path) => Some(path),
    }
}
