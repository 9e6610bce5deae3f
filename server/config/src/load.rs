//! From files to a [`Config`].

use std::fs;
use std::path::Path;

use crate::address::parse_id;
use crate::keys::{self, Layout};
use crate::reader::Reader;
use crate::text::{properties, read_text};
use crate::{Config, Deployment, Error, value};

impl Config {
    /// Reads `zoo.cfg`, the `dynamicConfigFile` that it names, and `myid` unless `id` is given.
    /// It changes nothing on disk.
    pub fn load(path: &Path, id: Option<u8>) -> Result<Self, Error> {
        Self::from_pairs(read_properties(path)?, id)
    }

    /// As [`Config::load`], from the keys and values of a `zoo.cfg`.
    pub fn from_pairs<K: Into<String>, V: Into<String>>(
        pairs: impl IntoIterator<Item = (K, V)>,
        id: Option<u8>,
    ) -> Result<Self, Error> {
        let mut reader = Reader::default();
        reader.add(pairs.into_iter().map(|(key, value)| (key.into(), value.into())));
        if let Some(path) = reader.get(DYNAMIC_FILE, value::path) {
            reader.add(read_properties(&path)?);
        }
        let layout = keys::layout(&mut reader);
        let id = id.map_or_else(|| find_id(&layout), Ok);
        let config = keys::config(&mut reader, layout, *id.as_ref().unwrap_or(&1));
        // The likeliest root cause is reported first: an invalid key can be why `myid` is not
        // found, and a missing `myid` can be why keys conflict. Without a dataDir there is no
        // `myid` to look for, so that conflict is reported instead.
        let no_data_dir = config.storage.data_dir.as_os_str().is_empty();
        let id_error = id.err().filter(|_| !no_data_dir);
        if let Some(error) = reader.invalid.or(id_error).or(reader.conflict) {
            return Err(error);
        }
        refuse_zookeeper_files(&config.storage.data_dir)?;
        refuse_zookeeper_files(&config.storage.log_dir)?;
        Ok(Self { effective: reader.effective, ignored: reader.ignored, ..config })
    }
}

/// What becomes of a key that is not refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyUse {
    /// It takes effect.
    Used,
    /// It has no effect, for this reason.
    Ignored(String),
}

/// Judges one key and its value, apart from any other key and without opening any file.
pub fn check_key(key: &str, value: &str) -> Result<KeyUse, Error> {
    let mut reader = Reader::default();
    reader.add([(key.to_owned(), value.to_owned())]);
    reader.get(DYNAMIC_FILE, value::path);
    let layout = keys::layout(&mut reader);
    keys::config(&mut reader, layout, 1);
    let ignored = reader.ignored.into_iter().find(|ignored| key.ends_with(&ignored.key));
    match reader.invalid {
        Some(error) => Err(error),
        None => Ok(ignored.map_or(KeyUse::Used, |ignored| KeyUse::Ignored(ignored.reason))),
    }
}

const DYNAMIC_FILE: &str = "dynamicConfigFile";

fn read_properties(path: &Path) -> Result<Vec<(String, String)>, Error> {
    properties(&read_text(path)?).map_err(|problem| Error::file(path, problem))
}

fn find_id(layout: &Layout) -> Result<u8, Error> {
    let path = layout.storage.data_dir.join("myid");
    let in_file = read_text(&path)
        .and_then(|text| parse_id(&text).map_err(|problem| Error::file(&path, problem)));
    match layout.deployment {
        // Debian ships a `myid` that holds a sentence, and a standalone ZooKeeper never reads it.
        Deployment::Standalone => {
            Ok(layout.servers.keys().next().copied().or(in_file.ok()).unwrap_or(1))
        }
        Deployment::Ensemble | Deployment::Managed => in_file,
    }
}

/// Starting empty beside ZooKeeper's data would look, to clients, like losing all of it.
fn refuse_zookeeper_files(dir: &Path) -> Result<(), Error> {
    let is_history = |name: &str| name.starts_with("snapshot.") || name.starts_with("log.");
    let mut entries = fs::read_dir(dir.join("version-2")).into_iter().flatten().flatten();
    if entries.any(|entry| is_history(&entry.file_name().to_string_lossy())) {
        let problem = "holds Apache ZooKeeper's files, which were left untouched. Convert them \
                       with `consort import`, then `consort restore` into an empty directory";
        return Err(Error::file(dir, problem));
    }
    Ok(())
}
