//! The requests that a member answers by itself: reads, and those about watches.

use std::ops::DerefMut;
use std::time::Duration;

use consort_tree::Tree;
use consort_wire::{
    ErrorCode, EventType, OpCode, Put, Request, SetWatches, Stat, WatchEvent, reply,
};
use consort_zab::Zxid;

use super::auth::Credentials;
use super::budget::Budget;
use super::connection::{ConnectionState, MAX_DEFERRED_BYTES};
use super::watches::{Kinds, Watches};
use crate::logic::replica::Replica;
use crate::logic::statistics::{AnsweredRequest, StatsBatch};

/// The zxid of a watch event that a client missed while it was disconnected.
const NO_ZXID: i64 = -1;
/// A guess at the size of a child's name in a reply, with its length.
const CHILD_NAME_BYTES: usize = 32;

/// What it takes to address a request's reply, and to count it.
#[derive(Clone, Copy)]
pub(super) struct RequestInfo {
    pub xid: i32,
    pub op: OpCode,
    pub arrived: Duration,
}

/// Answers one connection from the tree at one zxid.
pub(super) struct Responder<'a> {
    pub tree: &'a Tree,
    pub zxid: Zxid,
    pub budget: &'a Budget,
    pub connection: &'a mut ConnectionState,
    pub stats: &'a mut StatsBatch,
}

impl<'a> Responder<'a> {
    pub fn new(
        replica: &'a Replica,
        budget: &'a Budget,
        connection: &'a mut ConnectionState,
        stats: &'a mut StatsBatch,
    ) -> Self {
        Self { tree: &replica.tree, zxid: replica.zxid, budget, connection, stats }
    }

    /// `request` is `None` if its body is malformed. `watches` may take a lock, so it is called
    /// only if the request needs them.
    pub fn answer<W: DerefMut<Target = Watches>>(
        &mut self,
        info: RequestInfo,
        request: Option<&Request>,
        watches: impl FnOnce() -> W,
    ) {
        let Some(request) = request else {
            return self.reply(info, |_| Err(ErrorCode::Marshalling));
        };
        let id = self.connection.id();
        let ok_if_found = |found: bool| if found { Ok(()) } else { Err(ErrorCode::NoWatcher) };
        match *request {
            Request::Ping => self.reply(info, |_| Ok(())),
            Request::AddWatch { path, mode } => {
                self.add_watch(&mut watches(), path, mode.into());
                // ZooKeeper's reply is an `ErrorResponse` that holds no error.
                self.reply(info, |out| {
                    out.put_int(0);
                    Ok(())
                });
            }
            Request::CheckWatches { path, kind } => {
                let found = watches().has(id, path, kind.into());
                self.reply(info, |_| ok_if_found(found));
            }
            Request::RemoveWatches { path, kind } => {
                let mut watches = watches();
                let found = watches.remove(id, path, kind.into());
                self.connection.record_remaining_watches(watches.bytes_of(id));
                self.reply(info, |_| ok_if_found(found));
            }
            Request::SetWatches(previous) => {
                self.restore_watches(&previous, &mut watches());
                self.reply(info, |_| Ok(()));
            }
            _ => {
                let result = self.read_tree(info, request);
                if let Some((path, kind)) = watch_set_by(request, result) {
                    self.add_watch(&mut watches(), path, kind);
                }
            }
        }
    }

    /// Sends a reply with the body that `body` appends, or with the error that it returns.
    pub fn reply(
        &mut self,
        info: RequestInfo,
        body: impl FnOnce(&mut Vec<u8>) -> Result<(), ErrorCode>,
    ) {
        let zxid = self.zxid.0 as i64;
        self.send_reply(info, |out, _| reply(out, info.xid, zxid, body)).ok();
    }

    /// Sends the whole reply that `write` appends, and counts it under the result that it returns.
    #[inline]
    pub fn send_reply(
        &mut self,
        info: RequestInfo,
        write: impl FnOnce(&mut Vec<u8>, &mut Credentials) -> Result<(), ErrorCode>,
    ) -> Result<(), ErrorCode> {
        let result = self.connection.send_with_credentials(write);
        self.connection.stats_mut().record_reply(self.zxid);
        self.stats.add(AnsweredRequest { op: info.op, result, arrived: info.arrived });
        result
    }

    #[inline]
    fn read_tree(&mut self, info: RequestInfo, request: &Request) -> Result<(), ErrorCode> {
        let Self { tree, zxid, budget, .. } = *self;
        let session = self.connection.session().id();
        self.send_reply(info, |out, credentials| {
            reply(out, info.xid, zxid.0 as i64, |out| {
                let caller = credentials.caller();
                let mut read = |max_bytes| tree.read(session, caller, request, max_bytes, out);
                match request {
                    Request::MultiRead(_) | Request::GetEphemerals { .. } => {
                        budget.build_large_reply(read)
                    }
                    _ => read(usize::MAX),
                }
            })
        })
    }

    fn add_watch(&mut self, watches: &mut Watches, path: &str, kind: Kinds) {
        // A connection that has been shed is no longer charged, so it must not take more memory.
        if !self.connection.is_closed() {
            let bytes = watches.add(self.connection.id(), path, kind);
            self.connection.charge_for_watches(bytes);
        }
    }

    /// Sets the watches of a client's previous connection, and fires those that it has missed.
    fn restore_watches(&mut self, previous: &SetWatches, watches: &mut Watches) {
        let last_seen = previous.zxid;
        for path in previous.data.iter() {
            self.fire_or_add_watch(watches, path, Kinds::DATA, |stat| match stat {
                None => Some(EventType::Deleted),
                Some(stat) => (stat.mzxid > last_seen).then_some(EventType::DataChanged),
            });
        }
        for path in previous.exist.iter() {
            self.fire_or_add_watch(watches, path, Kinds::DATA, |stat| {
                stat.is_some().then_some(EventType::Created)
            });
        }
        for path in previous.child.iter() {
            self.fire_or_add_watch(watches, path, Kinds::CHILDREN, |stat| match stat {
                None => Some(EventType::Deleted),
                Some(stat) => (stat.pzxid > last_seen).then_some(EventType::ChildrenChanged),
            });
        }
        for path in previous.persistent.iter() {
            self.add_watch(watches, path, Kinds::PERSISTENT);
        }
        for path in previous.recursive.iter() {
            self.add_watch(watches, path, Kinds::RECURSIVE);
        }
    }

    fn fire_or_add_watch(
        &mut self,
        watches: &mut Watches,
        path: &str,
        kind: Kinds,
        missed_event: impl FnOnce(Option<Stat>) -> Option<EventType>,
    ) {
        let (stat, readers) = self.tree.lookup(path).unzip();
        let Some(event) = missed_event(stat) else { return self.add_watch(watches, path, kind) };
        // An event would tell the client about a znode that its ACL may hide from it.
        let caller = self.connection.credentials().caller();
        let may_read = readers.is_none_or(|readers| readers.include(caller));
        if may_read {
            self.connection.send(|out| WatchEvent { event, path }.encode(NO_ZXID, out));
            self.stats.watch_events += 1;
        }
    }
}

/// Roughly the size of a read's reply. `request` is `None` if its body is malformed.
pub(super) fn estimate_reply_bytes(tree: &Tree, request: Option<&Request>) -> usize {
    let stat = |path| tree.lookup(path).map(|(stat, _)| stat).unwrap_or_default();
    match request {
        Some(Request::GetData { path, .. }) => stat(path).data_length as usize,
        Some(Request::GetChildren { path, .. }) => {
            stat(path).num_children as usize * CHILD_NAME_BYTES
        }
        // These may be of any size. With this estimate they are never deferred, and wait their turn
        // in the input instead.
        Some(Request::MultiRead(_) | Request::GetEphemerals { .. }) => MAX_DEFERRED_BYTES,
        _ => 0,
    }
}

/// The watch that a read leaves. Only `exists` leaves one on a znode that is missing.
fn watch_set_by<'a>(read: &Request<'a>, result: Result<(), ErrorCode>) -> Option<(&'a str, Kinds)> {
    match (*read, result) {
        (Request::Exists { path, watch: true }, Ok(()) | Err(ErrorCode::NoNode))
        | (Request::GetData { path, watch: true }, Ok(())) => Some((path, Kinds::DATA)),
        (Request::GetChildren { path, watch: true, .. }, Ok(())) => Some((path, Kinds::CHILDREN)),
        _ => None,
    }
}
