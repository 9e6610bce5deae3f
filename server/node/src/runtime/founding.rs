//! Whether a member that runs from a plain `zoo.cfg` may found an ensemble.

use std::{fs, io};

use consort_config::{Config, Deployment, Error};
use consort_zab::FoundingQuorum;

/// ZooKeeper's marker file, with which an administrator says that the ensemble is new.
const MARKER: &str = "initialize";

/// `None` if the member must wait for history instead. `is_seed` says that it holds restored or
/// recovered data, which is yet to be given members.
pub(super) fn quorum(config: &Config, is_seed: bool) -> Result<Option<FoundingQuorum>, Error> {
    if config.deployment == Deployment::Managed {
        return Ok(None);
    }
    let is_marked_new = take_marker(config)?;
    Ok(match config.storage.autocreate {
        _ if is_seed || is_marked_new => Some(FoundingQuorum::Majority),
        Some(true) => Some(FoundingQuorum::Majority),
        Some(false) => None,
        None => Some(FoundingQuorum::Everyone),
    })
}

/// The marker is good for one start, as in ZooKeeper. Left in place, it would one day let members
/// that have lost their data found a second ensemble.
fn take_marker(config: &Config) -> Result<bool, Error> {
    let path = config.storage.data_dir.join(MARKER);
    match fs::remove_file(&path) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => {
            Err(Error::key("dataDir", format!("cannot remove {}: {error}", path.display())))
        }
    }
}
