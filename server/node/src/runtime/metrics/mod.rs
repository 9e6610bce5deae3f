//! `/metrics`. Everything is read when it is scraped, so serving clients pays nothing for it.

mod page;

use std::fmt::Debug;

use consort_admin::{Follower, Role, ServerState, Status};
use prometheus::TextEncoder;
use prometheus::core::Collector;
use prometheus::process_collector::ProcessCollector;

use self::page::Page;
use crate::runtime::handle::Handle;

pub(crate) fn render(member: &Handle) -> prometheus::Result<String> {
    let (mut page, status) = (Page::default(), member.status());
    consensus(&mut page, member, &status);
    requests(&mut page, member);
    contents(&mut page, member, &status);
    memory(&mut page, member);
    disk(&mut page, member);
    certificates(&mut page, member);
    page.0.extend(ProcessCollector::for_self().collect());
    TextEncoder::new().encode_to_string(&page.0)
}

fn consensus(page: &mut Page, member: &Handle, status: &Status) {
    let build = vec![("version", status.version.clone())];
    page.gauges("build_info", "The release that the member runs.", [(build, 1)]);
    page.gauge("member_id", "The member's id.", status.id.into());
    let states = [
        ServerState::Looking,
        ServerState::Following,
        ServerState::Leading,
        ServerState::Observing,
    ]
    .map(|state| (vec![("state", snake_case(state))], u64::from(state == status.state)));
    page.gauges("state", "1 for the state that the member is in.", states);
    page.gauge("serving", "1 while the member takes new clients.", status.serving.into());
    let has_leader = status.state != ServerState::Looking && status.leader.is_some();
    page.gauge("has_leader", "1 while the member leads or follows.", has_leader.into());
    page.gauge("epoch", "The latest leader's epoch.", status.epoch.into());
    if let Some(version) = &status.ensemble_version {
        page.gauge("ensemble_version", "The ensemble version in force.", version.in_force.into());
    }
    let gauges = member.gauges();
    page.counter("elections_total", "Leaders' epochs that the member joined.", gauges.elections);
    let help = "Time from logging a proposal to knowing it committed.";
    page.histogram("commit_duration_seconds", help, gauges.commits);

    let each = |value: fn(&Follower) -> u64| {
        status.followers.iter().map(move |f| (vec![("follower", f.id.to_string())], value(f)))
    };
    let help = "Committed transactions that a follower has yet to acknowledge.";
    page.gauges("follower_lag_transactions", help, each(|follower| follower.lag));
    let help = "1 once a follower has been brought up to date.";
    page.gauges("follower_synced", help, each(|follower| follower.synced.into()));

    let help = "Renewals of members' leases that this member could not read while it led.";
    page.counter("unreadable_renewals_total", help, member.service().unreadable_renewals());

    let Some(membership) = &status.membership else { return };
    let voters = || membership.members.iter().filter(|member| member.role == Role::Voter);
    let all = voters().count() as u64;
    page.gauge("voters", "Voters in the membership.", all);
    if status.state == ServerState::Leading {
        let is_live =
            |id| id == status.id || status.followers.iter().any(|f| f.id == id && f.synced);
        let live = voters().filter(|voter| is_live(voter.id)).count() as u64;
        let help = "Further voters that can fail before the quorum is lost.";
        page.gauge("tolerable_failures", help, live.saturating_sub(all / 2 + 1));
    }
}

fn requests(page: &mut Page, member: &Handle) {
    let service = member.service();
    let requests = service.requests();
    let by_op =
        || requests.by_op.iter().map(|(op, &times)| (vec![("operation", snake_case(op))], times));
    let counts = by_op().map(|(labels, times)| (labels, times.summary.count));
    page.counters("requests_total", "Requests answered.", counts);
    let help = "Time from taking up a request until its reply was ready.";
    page.histograms("request_duration_seconds", help, by_op());
    let errors = requests.errors.iter().map(|((op, error), &count)| {
        (vec![("operation", snake_case(op)), ("error", snake_case(error))], count)
    });
    page.counters("request_errors_total", "Requests answered with an error.", errors);
    let outstanding = service.outstanding() as u64;
    page.gauge("outstanding_requests", "Requests taken up and not yet answered.", outstanding);
    page.counter("watch_events_total", "Watch events sent.", requests.watch_events);
    page.counter("sessions_expired_total", "Sessions that expired.", requests.sessions_expired);
}

fn contents(page: &mut Page, member: &Handle, status: &Status) {
    let counts = member.service().inspect(|replica| replica.tree.counts());
    let watches = member.service().inspect_watches(|watches| watches.count());
    page.gauge("connections", "Clients connected to the member.", status.connections);
    page.gauge("watches", "Watches set on the member.", watches as u64);
    page.gauge("sessions", "Sessions in the ensemble.", status.sessions);
    page.gauge("znodes", "Znodes in the tree.", status.znodes);
    page.gauge("ephemeral_znodes", "Znodes that belong to a session.", counts.ephemerals as u64);
    page.gauge("data_bytes", "The size of all znodes' names and data.", counts.bytes as u64);
}

fn memory(page: &mut Page, member: &Handle) {
    let (tree, clients) = (member.service().tree_memory(), member.service().client_memory());
    let if_known = |value: Option<u64>| value.map(|value| (Vec::new(), value));
    let help = "The memory that the member may use.";
    page.gauges("memory_limit_bytes", help, if_known(member.config().memory.limit));
    page.gauge("tree_bytes", "The memory that znodes and ACLs take.", tree.bytes);
    let help = "The largest tree that the member has memory for.";
    page.gauge("tree_capacity_bytes", help, tree.capacity_bytes);
    let help = "The size at which the tree stops growing: the smallest voter's capacity.";
    page.gauges("tree_limit_bytes", help, if_known(tree.limit_bytes));
    let help = "The memory that clients' input, output and watches take.";
    page.gauge("client_memory_bytes", help, clients.used_bytes as u64);
    let help = "The most that clients' input, output and watches may take.";
    page.gauge("client_memory_limit_bytes", help, clients.limit_bytes as u64);
    let help = "Connections closed because clients held too much memory.";
    page.counter("connections_shed_total", help, clients.connections_shed);
}

fn disk(page: &mut Page, member: &Handle) {
    let (gauges, storage) = (member.gauges(), &member.config().storage);
    page.histogram("fsync_duration_seconds", "Time to write and flush a batch.", gauges.flushes);
    page.counter("snapshots_total", "Snapshots written.", gauges.snapshots.summary.count);
    page.histogram("snapshot_duration_seconds", "Time to write a snapshot.", gauges.snapshots);
    page.gauge("snapshot_bytes", "The size of the snapshots kept.", gauges.usage.snapshot_bytes);
    page.gauge("log_bytes", "The size of the log kept.", gauges.usage.log_bytes);

    let volumes = [("data", &storage.data_dir), ("log", &storage.log_dir)]
        .map(|(name, dir)| Some((name, rustix::fs::statvfs(dir).ok()?)));
    let each = |blocks: fn(&rustix::fs::StatVfs) -> u64| {
        volumes.iter().flatten().map(move |(name, volume)| {
            (vec![("directory", (*name).to_owned())], blocks(volume) * volume.f_frsize)
        })
    };
    page.gauges("disk_free_bytes", "Free space on a directory's volume.", each(|v| v.f_bavail));
    page.gauges("disk_size_bytes", "The size of a directory's volume.", each(|v| v.f_blocks));
}

fn certificates(page: &mut Page, member: &Handle) {
    let security = member.security();
    let ports = [("client", &security.client_tls), ("peer", &security.peer_tls)];
    let expiries = ports.into_iter().filter_map(|(port, tls)| {
        Some((vec![("port", port.to_owned())], tls.as_ref()?.expiry()?.try_into().ok()?))
    });
    let help = "When the certificate presented on a port expires.";
    page.gauges("certificate_expiry_timestamp_seconds", help, expiries);
}

/// The name of an enum's variant, as a label's value.
fn snake_case(variant: impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
