//! A znode's `Stat`, kind and ACL as ZooKeeper stores them, which is how a backup does too.

use std::io::{self, Read};
use std::sync::Arc;

use consort_tree::{AclEntry, Kind, Principals, StoredStat};
use consort_wire::{Acl, Put};

use crate::jute::ReadJute;

const CONTAINER: i64 = i64::MIN;
const TTL: i64 = 0xff << 56;
const TTL_MILLIS: i64 = (1 << 40) - 1;

/// The kind is stored in place of the `ephemeralOwner`.
pub(crate) fn read_stat(input: &mut impl Read) -> io::Result<(StoredStat, Kind)> {
    let mut fields = &input.array::<60>()?[..];
    let (czxid, mzxid) = (fields.long()?, fields.long()?);
    let (ctime, mtime) = (fields.long()?, fields.long()?);
    let (version, children_created, aversion) = (fields.int()?, fields.int()?, fields.int()?);
    let kind = match fields.long()? {
        0 => Kind::Persistent,
        CONTAINER => Kind::Container,
        owner if owner & !TTL_MILLIS == TTL => Kind::Ttl { millis: owner & TTL_MILLIS },
        session => Kind::Ephemeral { session },
    };
    let pzxid = fields.long()?;
    Ok((
        StoredStat { czxid, mzxid, ctime, mtime, version, children_created, aversion, pzxid },
        kind,
    ))
}

pub(crate) fn write_stat(stat: &StoredStat, kind: Kind, out: &mut Vec<u8>) {
    out.put_long(stat.czxid).put_long(stat.mzxid).put_long(stat.ctime).put_long(stat.mtime);
    out.put_int(stat.version).put_int(stat.children_created).put_int(stat.aversion);
    out.put_long(owner_of(kind)).put_long(stat.pzxid);
}

pub(crate) fn owner_of(kind: Kind) -> i64 {
    match kind {
        Kind::Persistent => 0,
        Kind::Container => CONTAINER,
        Kind::Ttl { millis } => TTL | millis,
        Kind::Ephemeral { session } => session,
    }
}

/// For a list that is not kept beside many others.
pub(crate) fn read_acl(input: &mut impl Read) -> io::Result<Arc<[AclEntry]>> {
    read_shared_acl(input, &mut Principals::default())
}

/// Its entries share their text with all the others that came from `principals`.
pub(crate) fn read_shared_acl(
    input: &mut impl Read,
    principals: &mut Principals,
) -> io::Result<Arc<[AclEntry]>> {
    let count = input.int()?;
    let mut entry = || {
        let (perms, scheme, id) = (input.int()?, input.text()?, input.text()?);
        Ok(principals.acquire(&Acl { perms, scheme: &scheme, id: &id }))
    };
    (0..count).map(|_| entry()).collect()
}

pub(crate) fn write_acl(acl: &[AclEntry], out: &mut Vec<u8>) {
    out.put_int(acl.len() as i32);
    for entry in acl {
        out.put_record(&entry.as_wire());
    }
}
