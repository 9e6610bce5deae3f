//! The `reconfig` request.

use consort_config::Server;
use consort_tree::CONFIG;
use consort_wire::{ErrorCode, Malformed, OpCode, Put, Reconfig, perms};
use consort_zab::{Change, Refusal, Zxid};

use super::connection::{Inner, Pending, Stage};
use super::reads::{Asked, Reading};
use super::{Connection, Service, Settings};
use crate::logic::replica::Replica;
use crate::logic::roster;
use crate::logic::statistics::Tally;

const ANY_VERSION: i64 = -1;

pub(super) fn plan(
    settings: &Settings,
    replica: &Replica,
    inner: &Inner,
    request: &Reconfig,
) -> Result<Change, ErrorCode> {
    let expected_version =
        (request.from_version != ANY_VERSION).then_some(Zxid(request.from_version as u64));
    let version = replica.membership.as_ref().map(|membership| membership.version);
    let permitted = replica.tree.authorize(&inner.credentials.caller, CONFIG, perms::WRITE);
    // A version from the future is for the leader to judge, as this member may lag.
    let is_stale = expected_version < version || (expected_version > version && permitted.is_err());
    match () {
        () if inner.stage == Stage::ReadOnly => return Err(ErrorCode::NotReadOnly),
        () if !settings.reconfig => return Err(ErrorCode::ReconfigDisabled),
        () if settings.standalone => return Err(ErrorCode::Unimplemented),
        () if expected_version.is_some() && is_stale => return Err(ErrorCode::BadVersion),
        () => {}
    }
    let wanted = Wanted::parse(request).ok_or(ErrorCode::BadArguments)?;
    permitted?;
    wanted.into_change(expected_version).ok_or(ErrorCode::BadArguments)
}

/// A request that ZooKeeper would find well formed. Its ids go far beyond ours.
struct Wanted {
    set: Vec<(i64, Server)>,
    remove: Vec<i64>,
    remove_others: bool,
}

impl Wanted {
    fn parse(request: &Reconfig) -> Option<Self> {
        fn items(list: &str) -> impl Iterator<Item = &str> {
            list.split(',').map(str::trim).filter(|item| !item.is_empty())
        }
        let remove_others = items(request.members).next().is_some();
        let lines = items(if remove_others { request.members } else { request.joining });
        let set: Vec<_> = lines.map(Server::parse_line).collect::<Result<_, _>>().ok()?;
        let leaving = items(request.leaving).filter(|_| !remove_others);
        let remove: Vec<_> = leaving.map(|id| id.parse().ok()).collect::<Option<_>>()?;
        let is_empty = set.is_empty() && remove.is_empty();
        (!is_empty).then_some(Self { set, remove, remove_others })
    }

    /// `None` if an id is not from 1 to 255.
    fn into_change(self, expected_version: Option<Zxid>) -> Option<Change> {
        let narrow = |id| u8::try_from(id).ok().filter(|&id| id > 0);
        let member =
            |(id, server)| Some((narrow(id)?, (roster::role(&server), server.to_string())));
        let set = self.set.into_iter().map(member).collect::<Option<_>>()?;
        let remove = self.remove.into_iter().map(narrow).collect::<Option<_>>()?;
        Some(Change { expected_version, set, remove, remove_others: self.remove_others })
    }
}

impl Service {
    /// Answers the request behind a [`Next::Reconfigure`](super::Next::Reconfigure).
    pub fn reconfigured(&self, connection: &Connection, outcome: Result<(), Refusal>) {
        let error = match outcome {
            Ok(()) => None,
            Err(Refusal::InProgress) => Some(ErrorCode::ReconfigInProgress),
            Err(Refusal::StaleVersion(_)) => Some(ErrorCode::BadVersion),
            Err(Refusal::NoVoters) => Some(ErrorCode::BadArguments),
            Err(Refusal::NoQuorum | Refusal::NotCaughtUp(_)) => Some(ErrorCode::NewConfigNoQuorum),
            Err(_) => return connection.close("the outcome of its reconfig is unknown"),
        };
        let (state, mut tally) = (self.state.read(), Tally::default());
        let Replica { tree, zxid, .. } = &state.replica;
        let mut guard = connection.inner.lock();
        let Some(Pending::Reconfig { arrived, xid }) = guard.pending.pop_front() else {
            unreachable!("a reconfig was answered that its connection did not wait for");
        };
        let asked = Asked { xid, op: OpCode::Reconfig, request: Err(Malformed), arrived };
        let mut reading = Reading {
            tree,
            zxid: *zxid,
            connection: connection.id,
            budget: &self.budget,
            inner: &mut guard,
            tally: &mut tally,
        };
        reading.reply(&asked, |out| {
            let (stat, _) = tree.lookup(CONFIG).ok_or(ErrorCode::NoNode)?;
            out.put_buffer(Some(tree.config())).put_record(&stat);
            error.map_or(Ok(()), Err)
        });
        drop(guard);
        self.settle(&mut tally);
        connection.wake();
    }
}
