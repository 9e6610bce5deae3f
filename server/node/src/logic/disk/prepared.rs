//! `datadir.autocreate=false`: a member starts only on directories that were prepared for it.

use std::path::Path;
use std::{fs, io};

use consort_config::{Error, Storage};

/// The directory that ZooKeeper looks for, and that its `zkServer-initialize.sh` makes. That
/// `dataDir` itself exists shows nothing, as a mount point does so without its volume.
pub(crate) const MARKER: &str = "version-2";

/// Fails if the settings forbid creating a directory that a member has yet to run in, unless it
/// holds the marker. It changes nothing.
pub fn require_prepared(storage: &Storage) -> Result<(), Error> {
    if storage.create_directories {
        return Ok(());
    }
    for dir in [&storage.data_dir, &storage.log_dir] {
        if !is_prepared(dir).map_err(|error| Error::file(dir, error))? {
            let problem = format!(
                "holds no member's data, and datadir.autocreate=false. Nothing was created. \
                 Check that its volume is mounted. If this member is meant to start empty, run \
                 `mkdir -p {}`",
                dir.join(MARKER).display()
            );
            return Err(Error::file(dir, problem));
        }
    }
    Ok(())
}

fn is_prepared(dir: &Path) -> io::Result<bool> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        listed => listed?,
    };
    for entry in entries {
        if entry?.file_name().to_str().is_some_and(consort_store::is_store_file) {
            return Ok(true);
        }
    }
    Ok(dir.join(MARKER).is_dir())
}
