//! The backups in a folder: how they are named, and whose they are.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Folder, Listed};
use crate::{Header, ReadError};

const PREFIX: &str = "consort-";
const SUFFIX: &str = ".backup";
const TIME_FORMAT: &str = "%Y%m%dT%H%M%SZ";

/// A backup that a folder could be restored from.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The file's name in the folder.
    pub name: String,
    /// Whose backup it is, and of when. It comes from the file's name, if Consort chose that.
    pub header: Header,
    /// The size of the file.
    pub bytes: u64,
}

/// The name that a backup is given in a folder. Those of one ensemble sort by age.
pub(super) fn dated_name(header: Header) -> io::Result<String> {
    let time = Timestamp::from_millisecond(header.taken_at).map_err(io::Error::other)?;
    let (time, Header { zxid, ensemble, .. }) = (time.strftime(TIME_FORMAT), header);
    Ok(format!("{PREFIX}{time}-{zxid:016x}-{ensemble:016x}{SUFFIX}"))
}

/// What a name from [`dated_name`] says of its backup. `None` for any other name.
pub(super) fn header_in(name: &str) -> Option<Header> {
    let (time, rest) = name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?.split_once('-')?;
    let (zxid, ensemble) = rest.split_once('-')?;
    let time = DateTime::strptime(TIME_FORMAT, time).ok()?;
    Some(Header {
        ensemble: u64::from_str_radix(ensemble, 16).ok()?,
        zxid: u64::from_str_radix(zxid, 16).ok()?,
        taken_at: TimeZone::UTC.to_timestamp(time).ok()?.as_millisecond(),
    })
}

/// The newest backup of each ensemble, oldest first.
pub(super) fn candidates(folder: &dyn Folder) -> io::Result<Vec<Candidate>> {
    let mut all = Vec::new();
    for Listed { name, bytes } in folder.list()? {
        if let Some(header) = identify(folder, &name)? {
            all.push(Candidate { name, header, bytes });
        }
    }
    // A name gives the time only to the second.
    let age = |it: &Candidate| (it.header.taken_at / 1000, it.header.zxid);
    all.sort_by_key(age);
    let mut newest = BTreeMap::new();
    for candidate in all {
        // Nothing shows whether two imports came from the same ZooKeeper ensemble.
        let Header { ensemble, zxid, .. } = candidate.header;
        newest.insert((ensemble, candidate.header.is_import().then_some(zxid)), candidate);
    }
    let mut newest = Vec::from_iter(newest.into_values());
    newest.sort_by_key(age);
    Ok(newest)
}

/// A backup that a person has named counts too, as it may be the only one that holds their data.
fn identify(folder: &dyn Folder, name: &str) -> io::Result<Option<Header>> {
    if let Some(header) = header_in(name) {
        return Ok(Some(header));
    }
    if !name.ends_with(SUFFIX) {
        return Ok(None);
    }
    let unreadable = |error: &dyn std::error::Error| io::Error::other(format!("{name}: {error}"));
    let (source, _) = folder.open(name).map_err(|error| unreadable(&error))?;
    match Header::read(source) {
        Ok(header) => Ok(Some(header)),
        Err(ReadError::NotABackup | ReadError::Damaged(_)) => Ok(None),
        Err(error) => Err(unreadable(&error)),
    }
}
