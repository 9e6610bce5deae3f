//! The `reconfig` request.

use consort_config::Server;
use consort_tree::CONFIG;
use consort_wire::{ErrorCode, OpCode, Put, Reconfig, perms};
use consort_zab::{Change, Refusal, Zxid};

use super::Settings;
use super::connection::{AwaitedReply, ConnectionState, Stage};
use super::reads::{RequestInfo, Responder};
use crate::logic::replica::Replica;
use crate::logic::roster;

const ANY_VERSION: i64 = -1;

/// Turns a request into the change to ask of the leader. The order of the checks decides which
/// error a client gets for a request with several faults.
pub(super) fn validate(
    settings: &Settings,
    replica: &Replica,
    connection: &ConnectionState,
    request: &Reconfig,
) -> Result<Change, ErrorCode> {
    if connection.session().stage() == Stage::ReadOnly {
        return Err(ErrorCode::NotReadOnly);
    }
    if !settings.reconfig {
        return Err(ErrorCode::ReconfigDisabled);
    }
    if settings.standalone {
        return Err(ErrorCode::Unimplemented);
    }

    let caller = connection.credentials().caller();
    let permission = replica.tree.authorize(caller, CONFIG, perms::WRITE);
    let expected_version =
        (request.from_version != ANY_VERSION).then_some(Zxid(request.from_version as u64));
    if let Some(expected) = expected_version {
        let current = replica.membership.as_ref().map(|membership| membership.version);
        if current.is_some_and(|current| expected < current) {
            return Err(ErrorCode::BadVersion);
        }
        // This member may lag, so a later version is for the leader to judge. But a request without
        // permission never gets there, and a wrong version is reported before a lack of permission.
        let is_ahead = current.is_none_or(|current| expected > current);
        if is_ahead && permission.is_err() {
            return Err(ErrorCode::BadVersion);
        }
    }
    let parsed = ParsedReconfig::parse(request).ok_or(ErrorCode::BadArguments)?;
    permission?;
    parsed.into_change(expected_version).ok_or(ErrorCode::BadArguments)
}

/// What to tell the client. `None` if the change may yet take effect, when any error would mislead.
pub(super) fn result_for_client(outcome: Result<(), Refusal>) -> Option<Result<(), ErrorCode>> {
    let error = match outcome {
        Ok(()) => return Some(Ok(())),
        Err(Refusal::InProgress) => ErrorCode::ReconfigInProgress,
        Err(Refusal::StaleVersion(_)) => ErrorCode::BadVersion,
        Err(Refusal::NoVoters) => ErrorCode::BadArguments,
        Err(Refusal::NoQuorum | Refusal::NotCaughtUp(_)) => ErrorCode::NewConfigNoQuorum,
        Err(_) => return None,
    };
    Some(Err(error))
}

/// Answers the connection's outstanding `reconfig`, with `/zookeeper/config` if it succeeded.
pub(super) fn answer(responder: &mut Responder, result: Result<(), ErrorCode>) {
    let Some(AwaitedReply { xid, arrived }) = responder.connection.queue_mut().pop_reconfig()
    else {
        unreachable!("a reconfig was answered that its connection did not wait for");
    };
    let tree = responder.tree;
    responder.reply(RequestInfo { xid, op: OpCode::Reconfig, arrived }, |out| {
        let (stat, _) = tree.lookup(CONFIG).ok_or(ErrorCode::NoNode)?;
        out.put_buffer(Some(tree.config())).put_record(&stat);
        result
    });
}

/// A request that ZooKeeper would find well formed. Its server ids may be too large for Consort.
struct ParsedReconfig {
    set: Vec<(i64, Server)>,
    remove: Vec<i64>,
    remove_others: bool,
}

impl ParsedReconfig {
    /// `None` if the request is malformed, or asks for nothing.
    fn parse(request: &Reconfig) -> Option<Self> {
        // A request either lists the whole new membership, or is incremental.
        let lists_all_members = split_list(request.members).next().is_some();
        let (joining, leaving) = if lists_all_members {
            (request.members, "")
        } else {
            (request.joining, request.leaving)
        };
        let set: Vec<_> =
            split_list(joining).map(|line| Server::parse_line(line).ok()).collect::<Option<_>>()?;
        let remove: Vec<_> =
            split_list(leaving).map(|id| id.parse().ok()).collect::<Option<_>>()?;
        if set.is_empty() && remove.is_empty() {
            return None;
        }
        Some(Self { set, remove, remove_others: lists_all_members })
    }

    /// `None` if an id is not from 1 to 255.
    fn into_change(self, expected_version: Option<Zxid>) -> Option<Change> {
        let member_id = |id| u8::try_from(id).ok().filter(|&id| id > 0);
        let member =
            |(id, server)| Some((member_id(id)?, (roster::role(&server), server.to_string())));
        let set = self.set.into_iter().map(member).collect::<Option<_>>()?;
        let remove = self.remove.into_iter().map(member_id).collect::<Option<_>>()?;
        Some(Change { expected_version, set, remove, remove_others: self.remove_others })
    }
}

fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
