//! The words that describe the member itself.

use consort_admin::{Role, Status};
use consort_config::{self as config, Listen};
use rustix::process::{Resource, getrlimit};

use super::{latencies, lines};
use crate::logic::roster;
use crate::runtime::handle::Handle;

/// Clients choose their features by the leading number, and exporters expect a date. Both are
/// those of the ZooKeeper release whose behaviour this follows.
const VERSION: &str =
    concat!("3.9.5-consort-", env!("CARGO_PKG_VERSION"), ", built on 2026-02-11 20:18 UTC");

/// `srvr`, and with `clients` `stat`.
pub(super) fn summary(member: &Handle, status: &Status, mode: &str, clients: &str) -> String {
    let traffic = member.service().requests().traffic;
    let (min, mean, max) = latencies(traffic.latency);
    let figures = lines(
        "",
        ": ",
        &[
            ("Latency min/avg/max", &format!("{min}/{mean:?}/{max}")),
            ("Received", &traffic.received),
            ("Sent", &traffic.sent),
            ("Connections", &connection_count(status)),
            ("Outstanding", &member.service().outstanding()),
            ("Zxid", &format!("{:#x}", status.zxid)),
            ("Mode", &mode),
            ("Node count", &node_count(status)),
        ],
    );
    format!("Zookeeper version: {VERSION}\n{clients}{figures}")
}

/// ZooKeeper counts the connection that asks.
fn connection_count(status: &Status) -> u64 {
    status.connections + 1
}

/// ZooKeeper counts the root twice.
fn node_count(status: &Status) -> u64 {
    status.znodes + 1
}

pub(super) fn monitor(member: &Handle, status: &Status, mode: &str) -> String {
    let service = member.service();
    let (requests, counts) = (service.requests(), service.inspect(|held| held.tree.counts()));
    let latency = requests.traffic.latency;
    let (min, mean, max) = latencies(latency);
    let open_files = std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count);
    let common = lines(
        "zk_",
        "\t",
        &[
            ("version", &VERSION),
            ("server_state", &mode),
            ("server_id", &status.id),
            ("zxid", &status.zxid),
            ("epoch", &status.epoch),
            ("avg_latency", &format!("{mean:?}")),
            ("max_latency", &max),
            ("min_latency", &min),
            ("packets_received", &requests.traffic.received),
            ("packets_sent", &requests.traffic.sent),
            ("num_alive_connections", &connection_count(status)),
            ("outstanding_requests", &service.outstanding()),
            ("znode_count", &node_count(status)),
            ("watch_count", &service.inspect_watches(|watches| watches.count())),
            ("ephemerals_count", &counts.ephemerals),
            ("approximate_data_size", &counts.bytes),
            ("global_sessions", &counts.sessions),
            ("open_file_descriptor_count", &open_files),
            ("max_file_descriptor_count", &getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)),
            ("uptime", &service.now().uptime.as_millis()),
        ],
    );
    let timed = |writes| {
        let chosen = requests.by_op.iter().filter(|(op, _)| op.is_write() == writes);
        let (count, micros) = chosen.fold((0, 0), |(count, micros), (_, times)| {
            (count + times.summary.count, micros + times.summary.total_us)
        });
        let name = if writes { "updatelatency" } else { "readlatency" };
        format!("zk_cnt_{name}\t{count}\nzk_sum_{name}\t{}\n", micros as f64 / 1000.0)
    };
    let leading = if mode == "leader" { followers(status) } else { String::new() };
    [common, timed(false), timed(true), leading, ensemble_version(status)].concat()
}

/// Only the leader knows who holds the version back: their ids, separated by commas.
fn ensemble_version(status: &Status) -> String {
    let Some(version) = &status.ensemble_version else { return String::new() };
    let ids = Vec::from_iter(version.held_back_by.iter().map(|held| held.id.to_string())).join(",");
    let mut text = lines(
        "zk_",
        "\t",
        &[
            ("ensemble_version", &version.in_force),
            ("supported_ensemble_version", &version.supported),
        ],
    );
    if !ids.is_empty() {
        text += &lines("zk_", "\t", &[("ensemble_version_held_back_by", &ids)]);
    }
    text
}

fn followers(status: &Status) -> String {
    let members = || status.membership.iter().flat_map(|membership| &membership.members);
    let is_synced = |id| status.followers.iter().any(|other| other.id == id && other.synced);
    let synced = |role| members().filter(|m| m.role == role && is_synced(m.id)).count();
    lines(
        "zk_",
        "\t",
        &[
            ("learners", &status.followers.len()),
            ("synced_followers", &synced(Role::Voter)),
            ("synced_observers", &synced(Role::Observer)),
            // A sync goes through the log like a write, and has no queue of its own.
            ("pending_syncs", &0),
        ],
    )
}

pub(super) fn configuration(member: &Handle) -> String {
    let (config, usage) = (member.config(), member.gauges().usage);
    let (clients, sessions) = (&config.clients, &config.sessions);
    let port = |listen: &Option<Listen>| listen.as_ref().map_or(-1, |at| i32::from(at.port));
    let own = lines(
        "",
        "=",
        &[
            ("clientPort", &port(&clients.plain)),
            ("secureClientPort", &port(&clients.secure)),
            ("dataDir", &config.storage.data_dir.display()),
            ("dataDirSize", &usage.snapshot_bytes),
            ("dataLogDir", &config.storage.log_dir.display()),
            ("dataLogSize", &usage.log_bytes),
            ("tickTime", &sessions.tick.as_millis()),
            ("maxClientCnxns", &clients.max_per_address.unwrap_or(0)),
            ("minSessionTimeout", &sessions.min_timeout.as_millis()),
            ("maxSessionTimeout", &sessions.max_timeout.as_millis()),
            ("clientPortListenBacklog", &clients.backlog.map_or(-1, i64::from)),
            ("serverId", &config.id),
        ],
    );
    let Some(membership) = member.membership().filter(|all| !roster::is_standalone(all)) else {
        return own;
    };
    let line = roster::servers(&membership).find(|(id, _)| *id == config.id);
    let peer = line.map(|(_, line)| {
        lines(
            "",
            "=",
            &[
                ("electionPort", &line.election_port),
                ("quorumPort", &line.peer.port),
                ("peerType", &u8::from(line.role == config::Role::Observer)),
            ],
        )
    });
    format!("{own}{}membership: \n{}", peer.unwrap_or_default(), roster::config_text(&membership))
}

pub(super) fn environment() -> String {
    let system = rustix::system::uname();
    let properties = lines(
        "",
        "=",
        &[
            ("zookeeper.version", &VERSION),
            ("host.name", &system.nodename().to_string_lossy()),
            ("os.name", &system.sysname().to_string_lossy()),
            ("os.arch", &system.machine().to_string_lossy()),
            ("os.version", &system.release().to_string_lossy()),
        ],
    );
    format!("Environment:\n{properties}")
}

pub(super) fn directories(member: &Handle) -> String {
    let usage = member.gauges().usage;
    lines("", ": ", &[("datadir_size", &usage.snapshot_bytes), ("logdir_size", &usage.log_bytes)])
}

pub(super) fn digest(member: &Handle) -> String {
    member.service().inspect(|held| format!("{:x}: {}\n", held.zxid.0, held.tree.digest()))
}
