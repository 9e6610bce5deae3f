//! The requests that a member answers by itself: reads, and those about watches.

use std::time::Duration;

use consort_tree::Tree;
use consort_wire::{
    ErrorCode, EventType, Malformed, OpCode, Put, Request, SetWatches, Stat, WatchEvent, reply,
};
use consort_zab::Zxid;

use super::budget::Budget;
use super::connection::Inner;
use super::watches::{Kinds, Watches};
use crate::logic::statistics::{Answered, Tally};

/// The zxid of an event that is replayed.
const NO_ZXID: i64 = -1;

/// A request, decoded as far as it goes.
#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
    pub xid: i32,
    pub op: OpCode,
    pub request: Result<Request<'a>, Malformed>,
    pub arrived: Duration,
}

/// The state at one zxid, as one connection sees it.
pub(super) struct Reading<'a> {
    pub tree: &'a Tree,
    pub zxid: Zxid,
    pub connection: u64,
    pub budget: &'a Budget,
    pub inner: &'a mut Inner,
    pub tally: &'a mut Tally,
}

impl Reading<'_> {
    /// `watches` is called only if the request needs them.
    pub fn answer<W>(&mut self, asked: &Asked, watches: impl FnOnce() -> W)
    where
        W: std::ops::DerefMut<Target = Watches>,
    {
        let id = self.connection;
        let found = |is_there: bool| is_there.then_some(()).ok_or(ErrorCode::NoWatcher);
        let Ok(request) = &asked.request else {
            return self.reply(asked, |_| Err(ErrorCode::Marshalling));
        };
        match *request {
            Request::Ping => self.reply(asked, |_| Ok(())),
            Request::AddWatch { path, mode } => {
                self.watch(&mut watches(), path, mode.into());
                self.reply(asked, |out| Ok(_ = out.put_int(0)));
            }
            Request::CheckWatches { path, kind } => {
                self.reply(asked, |_| found(watches().has(id, path, kind.into())));
            }
            Request::RemoveWatches { path, kind } => {
                let mut watches = watches();
                let was_there = watches.remove(id, path, kind.into());
                self.inner.elsewhere.watches = watches.bytes_of(id);
                self.reply(asked, |_| found(was_there));
            }
            Request::SetWatches(held) => {
                self.restore(&held, &mut watches());
                self.reply(asked, |_| Ok(()));
            }
            _ => {
                let Inner { output, credentials, info, .. } = &mut *self.inner;
                let outcome = reply(output, asked.xid, self.zxid.0 as i64, |out| {
                    let (tree, caller) = (self.tree, &credentials.caller);
                    let mut read = |most| tree.read(info.session, caller, request, most, out);
                    match request {
                        Request::MultiRead(_) | Request::GetEphemerals { .. } => {
                            self.budget.build_reply(read)
                        }
                        _ => read(usize::MAX),
                    }
                });
                self.count(asked, outcome);
                if let Some((path, kind)) = watch_set_by(request, outcome) {
                    self.watch(&mut watches(), path, kind);
                }
            }
        }
    }

    pub fn reply(
        &mut self,
        asked: &Asked,
        body: impl FnOnce(&mut Vec<u8>) -> Result<(), ErrorCode>,
    ) {
        let outcome = reply(&mut self.inner.output, asked.xid, self.zxid.0 as i64, body);
        self.count(asked, outcome);
    }

    /// Accounts for a reply that has just been added to the output.
    pub fn count(&mut self, &Asked { op, arrived, .. }: &Asked, outcome: Result<(), ErrorCode>) {
        self.inner.info.last_zxid = self.zxid.0 as i64;
        self.inner.count_sent();
        self.tally.add(Answered { op, outcome, arrived });
    }

    fn watch(&mut self, watches: &mut Watches, path: &str, kind: Kinds) {
        if !self.inner.closed {
            self.inner.elsewhere.watches = watches.add(self.connection, path, kind);
            self.inner.recharge();
        }
    }

    /// Sets the watches of a client's last connection, and fires those that it has missed.
    fn restore(&mut self, held: &SetWatches, watches: &mut Watches) {
        let since = held.zxid;
        for path in held.data.iter() {
            self.fire_or_watch(watches, path, Kinds::DATA, |stat| match stat {
                None => Some(EventType::Deleted),
                Some(stat) => (stat.mzxid > since).then_some(EventType::DataChanged),
            });
        }
        for path in held.exist.iter() {
            self.fire_or_watch(watches, path, Kinds::DATA, |stat| stat.map(|_| EventType::Created));
        }
        for path in held.child.iter() {
            self.fire_or_watch(watches, path, Kinds::CHILDREN, |stat| match stat {
                None => Some(EventType::Deleted),
                Some(stat) => (stat.pzxid > since).then_some(EventType::ChildrenChanged),
            });
        }
        held.persistent.iter().for_each(|path| self.watch(watches, path, Kinds::PERSISTENT));
        held.recursive.iter().for_each(|path| self.watch(watches, path, Kinds::RECURSIVE));
    }

    fn fire_or_watch(
        &mut self,
        watches: &mut Watches,
        path: &str,
        kind: Kinds,
        missed: impl FnOnce(Option<Stat>) -> Option<EventType>,
    ) {
        let (stat, readers) = self.tree.lookup(path).unzip();
        let Some(event) = missed(stat) else { return self.watch(watches, path, kind) };
        if readers.is_none_or(|readers| readers.include(&self.inner.credentials.caller)) {
            self.inner.send(|out| WatchEvent { event, path }.encode(NO_ZXID, out));
            self.tally.watch_events += 1;
        }
    }
}

fn watch_set_by<'a>(
    read: &Request<'a>,
    outcome: Result<(), ErrorCode>,
) -> Option<(&'a str, Kinds)> {
    match (*read, outcome) {
        (Request::Exists { path, watch: true }, Ok(()) | Err(ErrorCode::NoNode))
        | (Request::GetData { path, watch: true }, Ok(())) => Some((path, Kinds::DATA)),
        (Request::GetChildren { path, watch: true, .. }, Ok(())) => Some((path, Kinds::CHILDREN)),
        _ => None,
    }
}
