//! The words that list connections, sessions and watches.

use std::collections::{BTreeMap, BTreeSet};

use consort_wire::OpCode;

use super::latencies;
use crate::logic::service::{ConnectionInfo, Service};

pub(super) fn connections(service: &Service, in_full: bool) -> String {
    let connections = service.connections();
    let listed = connections.iter().map(|connection| {
        let info = connection.info();
        let (queued, received, sent) = (info.outstanding, info.traffic.received, info.traffic.sent);
        let more = if in_full && info.session != 0 { details(&info) } else { String::new() };
        format!(
            " /{}[1](queued={queued},recved={received},sent={sent}{more})\n",
            connection.address
        )
    });
    listed.chain(["\n".to_owned()]).collect()
}

/// The time of the last response is not kept, which `lresp=0` says.
fn details(info: &ConnectionInfo) -> String {
    let (min, mean, max) = latencies(info.traffic.latency);
    format!(
        ",sid={:#x},lop={},est={},to={},lcxid={:#x},lzxid={:#x},lresp=0,llat={},\
         minlat={min},avglat={mean:.0},maxlat={max}",
        info.session,
        abbreviation(info.last_op),
        info.established_ms,
        info.timeout.as_millis(),
        info.last_xid,
        info.last_zxid,
        info.traffic.latency.last_us / 1000,
    )
}

fn abbreviation(op: Option<OpCode>) -> String {
    match op {
        None => "SESS".to_owned(),
        Some(op) => format!("{op:?}").to_uppercase().chars().take(4).collect(),
    }
}

pub(super) fn sessions(service: &Service) -> String {
    let (timeouts, ephemerals): (BTreeMap<_, _>, Vec<_>) = service.inspect(|held| {
        let timeouts = held.tree.sessions().map(|session| (session.id, session.timeout_ms));
        (timeouts.collect(), held.tree.ephemerals().collect())
    });
    let all: String = timeouts.iter().map(|(id, ms)| format!("{id:#x}\t{ms}ms\n")).collect();
    let owners = group(ephemerals.iter().map(|(id, path)| (format!("{id:#x}:"), printable(path))));
    format!(
        "SessionTracker dump:\nGlobal Sessions({}):\n{all}\
         ephemeral nodes dump:\nSessions with Ephemerals ({}):\n{}",
        timeouts.len(),
        owners.len(),
        outline(&owners)
    )
}

pub(super) fn watch_summary(service: &Service) -> String {
    service.inspect_watches(|watches| {
        let (watchers, paths, all) = (watches.watchers(), watches.iter().len(), watches.count());
        format!("{watchers} connections watching {paths} paths\nTotal watches:{all}\n")
    })
}

pub(super) fn watches_by_session(service: &Service) -> String {
    outline(&group(watches(service))) + "\n"
}

pub(super) fn watches_by_path(service: &Service) -> String {
    outline(&group(watches(service).map(|(session, path)| (path, session)))) + "\n"
}

/// Each session with each path that it watches.
fn watches(service: &Service) -> impl Iterator<Item = (String, String)> {
    let watched: Vec<(String, Vec<u64>)> = service.inspect_watches(|watches| {
        watches.iter().map(|(path, watchers)| (path.to_owned(), watchers.collect())).collect()
    });
    let connections = service.connections();
    let sessions: BTreeMap<_, _> = connections.iter().map(|c| (c.id, c.info().session)).collect();
    let pairs = watched.iter().flat_map(|(path, watchers)| {
        let sessions = watchers.iter().filter_map(|connection| sessions.get(connection));
        sessions.map(|session| (format!("{session:#x}"), printable(path)))
    });
    pairs.collect::<Vec<_>>().into_iter()
}

type Groups = BTreeMap<String, BTreeSet<String>>;

fn group(pairs: impl Iterator<Item = (String, String)>) -> Groups {
    let mut groups = Groups::new();
    for (heading, item) in pairs {
        groups.entry(heading).or_default().insert(item);
    }
    groups
}

fn outline(groups: &Groups) -> String {
    let lines = groups.iter().flat_map(|(heading, items)| {
        std::iter::once(format!("{heading}\n")).chain(items.iter().map(|i| format!("\t{i}\n")))
    });
    lines.collect()
}

/// A client may watch any text at all, and these answers are read in terminals.
fn printable(path: &str) -> String {
    path.replace(char::is_control, "\u{fffd}")
}
