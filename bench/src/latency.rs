//! How many round trips, and how many flushes, a write takes.

use std::time::Duration;

use anyhow::{Result, ensure};
use consort_testkit::{Ensemble, MEMORY_DIR};

use crate::Options;
use crate::lab::Server;
use crate::results::{Latency, Series};
use crate::targets::{FLUSHES_PER_WRITE, ROUND_TRIPS_OF_FIVE, ROUND_TRIPS_OF_THREE};

const ROUND_TRIPS_MS: [u64; 3] = [2, 20, 80];
const FLUSHES_MS: [u64; 2] = [2, 10];
const BLOCKING_CLIENTS: [u32; 2] = [10, 100];

/// Each row has one workload, which needs far less warming up than all of them together.
const WARM_UP_SHARE: u32 = 4;

/// What one row slows down, and the load on it.
#[derive(Clone, Copy)]
enum Setting {
    /// One client writes through a follower.
    Links { round_trip_ms: u64 },
    /// The clients are spread over the members.
    Disks { flush_ms: u64, clients: u32 },
}

impl Setting {
    /// A row without samples.
    fn row(self, voters: usize) -> Latency {
        let (label, unit, unit_ms, target) = match self {
            Self::Links { round_trip_ms: ms } => {
                let target = if voters == 3 { ROUND_TRIPS_OF_THREE } else { ROUND_TRIPS_OF_FIVE };
                (
                    format!("Through a follower, {voters} voters, {ms} ms apart"),
                    "round trips",
                    ms,
                    target,
                )
            }
            Self::Disks { flush_ms: ms, clients } => (
                format!("{clients} blocking clients, flushes of {ms} ms"),
                "flushes",
                ms,
                FLUSHES_PER_WRITE,
            ),
        };
        Latency { label, unit, unit_ms, target, p50_ms: Series::default() }
    }

    /// Returns the median write in milliseconds.
    fn measure(self, options: &Options, ensemble: &Ensemble, time: Duration) -> Result<f64> {
        let (round_trip_ms, flush_ms, clients, hosts) = match self {
            Self::Links { round_trip_ms } => {
                (round_trip_ms, 0, 1, ensemble[ensemble.follower()].address())
            }
            Self::Disks { flush_ms, clients } => (0, flush_ms, clients, ensemble.connect_string()),
        };
        ensemble.network().set_round_trip(Duration::from_millis(round_trip_ms));
        for member in ensemble.members() {
            member.set_flush_delay(Duration::from_millis(flush_ms));
        }
        let arguments = format!(
            "set-blocking -c {clients} -k 100 --warm-up 200ms -d {}ms",
            time.as_millis().max(1)
        );
        let report = options.load(&hosts, &arguments)?.finish()?;
        ensure!(report.per_second > 0.0, "no write finished within --duration");
        Ok(report.p50_ms)
    }
}

pub fn measure(options: &Options, rows: &mut Vec<Latency>) -> Result<()> {
    let (mut of_three, mut of_five) = (Vec::new(), Vec::new());
    if options.names_any(&["distance", "round-trips"]) {
        of_five.extend(ROUND_TRIPS_MS.map(|round_trip_ms| Setting::Links { round_trip_ms }));
        of_three.extend(&of_five);
    }
    if options.names_any(&["distance", "flushes"]) {
        for flush_ms in FLUSHES_MS {
            of_three.extend(BLOCKING_CLIENTS.map(|clients| Setting::Disks { flush_ms, clients }));
        }
    }
    rows.extend(take_turns(options, 3, &of_three)?);
    rows.extend(take_turns(options, 5, &of_five)?);
    Ok(())
}

/// Both ensembles stay up and take turns at each setting, so that a slow minute hurts both.
fn take_turns(options: &Options, voters: usize, settings: &[Setting]) -> Result<Vec<Latency>> {
    if settings.is_empty() {
        return Ok(Vec::new());
    }
    let mut ensembles = Vec::new();
    for &server in &options.servers {
        let ensemble = options.plan(server).voters(voters).apart().under(MEMORY_DIR).start();
        if server == Server::Zookeeper {
            let warm_up = *options.warm_up / WARM_UP_SHARE;
            eprintln!("Warming {voters} ZooKeeper voters up for {warm_up:?}");
            Setting::Disks { flush_ms: 0, clients: 100 }.measure(options, &ensemble, warm_up)?;
        }
        ensembles.push((server, ensemble));
    }
    // The rounds share the duration, as a median needs fewer samples than a 99th percentile.
    let turn = *options.duration / options.rounds;
    let mut rows = Vec::from_iter(settings.iter().map(|setting| setting.row(voters)));
    for round in 1..=options.rounds {
        for (setting, row) in settings.iter().zip(&mut rows) {
            for (server, ensemble) in &ensembles {
                let p50_ms = setting.measure(options, ensemble, turn)?;
                eprintln!("{round}: {} on {server:?}: {p50_ms} ms", row.label);
                row.p50_ms.push(*server, p50_ms);
            }
        }
    }
    Ok(rows)
}
