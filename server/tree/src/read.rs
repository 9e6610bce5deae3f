//! Requests that change nothing. Each appends its reply's body, and appends nothing if it fails.

use consort_wire::{Acl, ErrorCode, List, MultiHeader, Put, Request, Stat, perms};

use crate::slab::Id;
use crate::{AclEntry, Caller, ROOT, Readers, Tree};

/// The data's length, and the `Stat`.
const DATA_REPLY_OVERHEAD: usize = 4 + 68;

/// How much a tree holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// All nodes, system nodes included. The root counts once, so ZooKeeper reports one more.
    pub znodes: usize,
    /// The ephemeral nodes of all sessions.
    pub ephemerals: usize,
    /// The total length of all names and data.
    pub bytes: usize,
    /// The open sessions, on every member together.
    pub sessions: usize,
}

impl Tree {
    /// Answers any request that only reads znodes, and whoAmI. Watch flags are the caller's concern.
    ///
    /// A short multiRead or getEphemerals can ask for far more than the tree holds, so a reply to
    /// either that passes `max_reply` bytes is refused.
    #[inline]
    pub fn read(
        &self,
        session: i64,
        caller: &Caller,
        request: &Request,
        max_reply: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        match *request {
            Request::Exists { path, .. } => return self.exists(caller, path, out),
            Request::GetData { path, .. } => {
                let id = self.find_permitted(path, caller, perms::READ)?;
                // Otherwise the Stat would double a buffer that large data has just filled.
                out.reserve(self.nodes[id].data_len() as usize + DATA_REPLY_OVERHEAD);
                out.put_buffer(self.nodes[id].data()).put_record(&self.nodes.stat(id));
            }
            Request::GetChildren { path, with_stat, .. } => {
                let id = self.find_permitted(path, caller, perms::READ)?;
                out.extend_from_slice(self.nodes.listing(id));
                if with_stat {
                    out.put_record(&self.nodes.stat(id));
                }
            }
            Request::GetAcl { path } => return self.get_acl(caller, path, out),
            Request::GetEphemerals { prefix } => {
                return self.get_ephemerals(session, prefix, max_reply, out);
            }
            Request::GetAllChildrenNumber { path } => {
                let id = self.find_permitted(path, caller, perms::READ)?;
                out.put_int((self.nodes.usage(id).nodes - 1) as i32);
            }
            Request::MultiRead(entries) => {
                return self.multi_read(session, caller, entries, max_reply, out);
            }
            Request::WhoAmI => caller.who_am_i(out),
            _ => return Err(ErrorCode::Unimplemented),
        }
        Ok(())
    }

    /// A node's `Stat`, and who may read it.
    pub fn lookup(&self, path: &str) -> Option<(Stat, Readers)> {
        self.nodes.find(path).map(|id| (self.nodes.stat(id), Readers::of(self.nodes.acl(id))))
    }

    /// Succeeds if the node exists and `caller` has any one of the `wanted` permissions on it.
    pub fn authorize(&self, caller: &Caller, path: &str, wanted: i32) -> Result<(), ErrorCode> {
        self.find_permitted(path, caller, wanted).map(drop)
    }

    /// The text of `/zookeeper/config`.
    pub fn config(&self) -> &[u8] {
        self.nodes[self.config].data().unwrap_or_default()
    }

    /// The tree's totals, which are kept up to date and so cost no walk.
    pub fn counts(&self) -> Counts {
        Counts {
            znodes: self.nodes.len(),
            ephemerals: self.nodes.ephemerals().len(),
            bytes: self.nodes.name_bytes() + self.nodes.usage(ROOT).bytes as usize,
            sessions: self.sessions().len(),
        }
    }

    /// Every ephemeral node's session and path, grouped by session.
    pub fn ephemerals(&self) -> impl Iterator<Item = (i64, String)> {
        self.nodes.ephemerals().iter().map(|&(owner, id)| (owner, self.nodes.pages().path(id)))
    }

    /// Finds a node on which `caller` has any one of the `wanted` permissions.
    #[inline]
    pub(crate) fn find_permitted(
        &self,
        path: &str,
        caller: &Caller,
        wanted: i32,
    ) -> Result<Id, ErrorCode> {
        let id = self.nodes.find(path).ok_or(ErrorCode::NoNode)?;
        self.nodes.acl(id).permits(caller, wanted).then_some(id).ok_or(ErrorCode::NoAuth)
    }

    fn exists(&self, caller: &Caller, path: &str, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        // ZooKeeper refuses a path with a NUL here, where other reads only fail to find it.
        let as_reported = |error| if path.contains('\0') { ErrorCode::BadArguments } else { error };
        out.put_record(
            &self.nodes.stat(self.find_permitted(path, caller, perms::READ).map_err(as_reported)?),
        );
        Ok(())
    }

    fn get_acl(&self, caller: &Caller, path: &str, out: &mut Vec<u8>) -> Result<(), ErrorCode> {
        let id = self.find_permitted(path, caller, perms::READ | perms::ADMIN)?;
        let acl = self.nodes.acl(id);
        // A reader who is not an admin must not get password hashes to crack.
        let sees_hashes = acl.permits(caller, perms::ADMIN);
        out.put_int(acl.entries.len() as i32);
        for entry in acl.entries.iter().map(AclEntry::as_wire) {
            match entry.id.split_once(':') {
                Some((user, _hash)) if entry.scheme == "digest" && !sees_hashes => {
                    out.put_record(&Acl { id: &format!("{user}:x"), ..entry })
                }
                _ => out.put_record(&entry),
            };
        }
        out.put_record(&self.nodes.stat(id));
        Ok(())
    }

    fn get_ephemerals(
        &self,
        session: i64,
        prefix: &str,
        max_reply: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        let prefix = if matches!(prefix.trim(), "" | "/") { "" } else { prefix };
        let owned = self.nodes.owned_by(session).map(|id| self.nodes.pages().path(id));
        let (start, mut count) = (out.len(), 0_i32);
        out.put_int(count);
        for path in owned.filter(|path| path.starts_with(prefix)) {
            out.put_string(&path);
            count += 1;
            if out.len() - start > max_reply {
                out.truncate(start);
                return Err(ErrorCode::BadArguments);
            }
        }
        out[start..start + 4].copy_from_slice(&count.to_be_bytes());
        Ok(())
    }

    fn multi_read(
        &self,
        session: i64,
        caller: &Caller,
        entries: List<Request>,
        max_reply: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        let start = out.len();
        for entry in entries.iter() {
            let entry_start = out.len();
            out.put_record(&MultiHeader::success(entry.op()));
            let outcome = self.read(session, caller, &entry, max_reply, out);
            if outcome.is_err() {
                out.truncate(entry_start);
                MultiHeader::write_failure(outcome, out);
            }
            if out.len() - start > max_reply {
                out.truncate(start);
                return Err(ErrorCode::BadArguments);
            }
        }
        out.put_record(&MultiHeader::END);
        Ok(())
    }
}
