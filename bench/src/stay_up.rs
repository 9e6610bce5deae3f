//! What clients see when links or disks are very slow. Each situation is measured once.

use std::collections::BTreeMap;
use std::time::Duration;

use consort_testkit::distance::{self, RECOVERY_LIMIT, Service, SlowFollower};
use consort_testkit::{Builder, MEMORY_DIR};

use crate::Options;
use crate::results::StayUp;

/// One row of the table.
pub struct Situation {
    pub name: &'static str,
    label: &'static str,
    /// Takes a plan for three voters, and says what happened.
    method: fn(Builder) -> String,
}

pub const SITUATIONS: [Situation; 8] = [
    Situation {
        name: "loss",
        label: "100 ms round trips, after 1.5 s of total loss",
        method: loss,
    },
    Situation { name: "start", label: "Members 150 ms apart start together", method: start },
    Situation {
        name: "far-leader",
        label: "Only the leader's links slow to 400 ms",
        method: far_leader,
    },
    Situation {
        name: "far-observer",
        label: "All links at 400 ms, an observer at 600 ms",
        method: far_observer,
    },
    Situation { name: "thin", label: "Twelve 1 MB writes over 20 Mbit/s", method: thin },
    Situation {
        name: "slow-follower",
        label: "One follower's flushes take 4 s",
        method: slow_follower,
    },
    Situation { name: "slow-disks", label: "Every flush takes 6 s", method: slow_disks },
    Situation { name: "slow-standalone", label: "The same, standalone", method: slow_standalone },
];

/// How long members get to adjust to slower links before reads are timed.
const SETTLING: Duration = Duration::from_secs(3);

pub fn measure(options: &Options, rows: &mut Vec<StayUp>) {
    for Situation { name, label, method } in SITUATIONS {
        if !options.names_any(&["distance", "stay-up", name]) {
            continue;
        }
        let mut outcomes = BTreeMap::new();
        for &server in &options.servers {
            let outcome = method(options.plan(server).apart().under(MEMORY_DIR));
            eprintln!("{name} on {server:?}: {outcome}");
            outcomes.insert(server, outcome);
        }
        rows.push(StayUp { label, outcomes });
    }
}

fn loss(plan: Builder) -> String {
    let (round_trip, outage) = (Duration::from_millis(100), Duration::from_millis(1500));
    format!("all write {}", recovery(distance::total_loss(&plan.start(), round_trip, outage)))
}

fn start(plan: Builder) -> String {
    let took = distance::start_together(&mut plan.build(), Duration::from_millis(150));
    format!("all serve {}", recovery(took))
}

fn far_leader(plan: Builder) -> String {
    let ensemble = plan.start();
    let leader = ensemble.leader();
    service(distance::slow_links(&ensemble, SETTLING, |network| {
        network.set_round_trip_of(leader, Duration::from_millis(400));
    }))
}

fn far_observer(plan: Builder) -> String {
    service(distance::slow_links(&plan.observers(1).start(), SETTLING, |network| {
        network.set_round_trip(Duration::from_millis(400));
        network.set_round_trip_of(4, Duration::from_millis(600));
    }))
}

fn thin(plan: Builder) -> String {
    service(distance::large_writes(&plan.start(), 12, 20_000_000))
}

fn slow_follower(plan: Builder) -> String {
    let (flush, length) = (Duration::from_secs(4), Duration::from_secs(9));
    let SlowFollower { writes, watches } = distance::slow_follower(&plan.start(), flush, length);
    format!("writes: {writes}; watches: {watches}")
}

fn slow_disks(plan: Builder) -> String {
    let ensemble = plan.start();
    service(distance::slow_disks(&ensemble, Duration::from_secs(6), ensemble.follower()))
}

fn slow_standalone(plan: Builder) -> String {
    service(distance::slow_disks(&plan.voters(0).start(), Duration::from_secs(6), 1))
}

fn recovery(took: Option<Duration>) -> String {
    match took {
        Some(took) => format!("after {took:.1?}"),
        None => format!("NOT within {RECOVERY_LIMIT:?}"),
    }
}

fn service(Service { reads, writes }: Service) -> String {
    format!("reads: {reads}; writes: {writes}")
}
