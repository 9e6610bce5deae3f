//! The method of each table.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use consort_testkit::{Ensemble, Member, wait_until};

use crate::Options;
use crate::lab::{Report, Server};
use crate::results::{Failover, Series, Size, Stability, Throughput};
use crate::targets::{FREEZE, KILL, SIZE, STOP, WORKLOADS, Workload};

/// Lets a server finish what the last step left it to do.
const SETTLING: Duration = Duration::from_millis(500);
/// Deleting the last table's gigabytes stalls the disk for a while after it returns.
const REST: Duration = Duration::from_secs(10);

pub fn let_the_disk_rest() {
    rustix::fs::sync();
    sleep(REST);
}

/// Both ensembles stay up and take turns at each workload, so that a slow minute hurts both.
pub fn throughput(options: &Options) -> Result<Vec<Throughput>> {
    let row = |workload| {
        let (load, per_second, p99_ms) = Default::default();
        Throughput { workload, load, per_second, p99_ms }
    };
    let wanted = |workload: &Workload| options.wants("throughput", workload.name);
    let mut rows: Vec<_> = WORKLOADS.into_iter().filter(wanted).map(row).collect();
    if rows.is_empty() {
        return Ok(rows);
    }
    let ensembles: Vec<_> = options.servers.iter().map(|&s| (s, options.start(s))).collect();
    for (_, ensemble) in ensembles.iter().filter(|(server, _)| *server == Server::Zookeeper) {
        eprintln!("Warming ZooKeeper up for {}", options.warm_up);
        let share = (*options.warm_up / rows.len() as u32).saturating_sub(SETTLING);
        for row in &rows {
            turn(options, ensemble, row.workload, share)?;
        }
    }
    for round in 1..=options.rounds {
        for row in &mut rows {
            for &(server, ref ensemble) in &ensembles {
                let Report { connections, in_flight, per_second, p99_ms, .. } =
                    turn(options, ensemble, row.workload, *options.duration)?;
                let name = row.workload.name;
                ensure!(per_second > 0.0, "{server:?} finished no {name} within --duration");
                eprintln!("{round}: {name} on {server:?}: {per_second:.0}/s, p99 {p99_ms} ms");
                row.load = format!("{connections} x {in_flight}");
                row.per_second.push(server, per_second);
                row.p99_ms.push(server, p99_ms);
            }
        }
    }
    Ok(rows)
}

fn turn(options: &Options, on: &Ensemble, workload: Workload, time: Duration) -> Result<Report> {
    let hosts = match workload.name {
        "set-serial" => on[on.follower()].address(),
        _ => on.connect_string(),
    };
    let (lead_in, time) = (SETTLING.as_millis(), time.as_millis().max(1));
    options.load(&hosts, &format!("{} --warm-up {lead_in}ms -d {time}ms", workload.name))?.finish()
}

pub fn size(options: &Options) -> Result<Vec<Size>> {
    if !options.wants("size", "size") {
        return Ok(Vec::new());
    }
    let mut rows = SIZE.map(|limit| Size { limit, samples: Series::default() });
    for round in 1..=options.size_rounds {
        for &server in &options.servers {
            let_the_disk_rest();
            let mut ensemble = options.start(server);
            let idle = largest_resident_mb(&ensemble);
            let fill = options.fill(&ensemble)?;
            let filled = largest_resident_mb(&ensemble);
            let restart = restart(&mut ensemble, options.znodes).as_secs_f64();
            eprintln!("{round}: filled {server:?} in {:.1} s", fill.seconds);
            for (row, sample) in rows.iter_mut().zip([idle, fill.max_ms, filled, restart]) {
                row.samples.push(server, sample);
            }
        }
    }
    Ok(rows.into())
}

pub fn largest_resident_mb(ensemble: &Ensemble) -> f64 {
    sleep(SETTLING);
    ensemble.members().iter().map(Member::resident_bytes).max().unwrap_or(0) as f64 / 1e6
}

/// From kill -9 of every member until each serves all the znodes again.
fn restart(ensemble: &mut Ensemble, znodes: u64) -> Duration {
    ensemble.kill();
    let start = Instant::now();
    ensemble.start();
    let is_whole = |member: &Member| {
        member.srvr("Node count").and_then(|count| count.parse().ok()) > Some(znodes)
    };
    wait_until("every znode to be back", || ensemble.members().iter().all(is_whole));
    start.elapsed()
}

pub fn failover(options: &Options) -> Result<Vec<Failover>> {
    let faults: [(_, fn(&mut Member)); 3] =
        [(KILL, Member::kill), (STOP, |leader| _ = leader.stop()), (FREEZE, Member::pause)];
    let mut rows = Vec::new();
    for (limit, fault) in faults.into_iter().filter(|(l, _)| options.wants("failover", l.name)) {
        if rows.is_empty() {
            let_the_disk_rest();
        }
        let mut row = Failover { limit, pause_ms: Series::default(), dropped: Series::default() };
        for &server in &options.servers {
            let mut ensemble = options.start(server);
            for round in 1..=options.rounds {
                let Report { max_ms, dropped, .. } = lose_leader(options, &mut ensemble, fault)?;
                eprintln!("{round}: {} on {server:?}: {max_ms} ms, {dropped} dropped", limit.name);
                row.pause_ms.push(server, max_ms);
                row.dropped.push(server, dropped.into());
            }
        }
        rows.push(row);
    }
    Ok(rows)
}

/// Strikes the leader while a client on a follower writes, then makes the ensemble whole again.
fn lose_leader(
    options: &Options,
    ensemble: &mut Ensemble,
    fault: fn(&mut Member),
) -> Result<Report> {
    let leader = ensemble.leader();
    let writer = options.load(&ensemble[ensemble.follower()].address(), "failover -k 1 -d 1h")?;
    sleep(SETTLING);
    fault(&mut ensemble[leader]);
    // Asking who leads would take time from a quick election.
    sleep(SETTLING);
    ensemble.leader();
    ensemble.await_serving();
    sleep(SETTLING);
    let report = writer.interrupt()?;
    ensemble[leader].restart();
    ensemble.await_serving();
    Ok(report)
}

/// Saturates a filled Consort with writes and reads at once, and counts its elections.
pub fn stability(options: &Options) -> Result<Option<Stability>> {
    if !options.rows.iter().any(|row| row == "stability") {
        return Ok(None);
    }
    let ensemble = options.start(Server::Consort);
    let first_epoch = epoch(&ensemble)?;
    options.fill(&ensemble)?;
    let snapshots = || ensemble.members().iter().map(snapshots).collect::<Result<Vec<_>>>();
    let before = snapshots()?;
    eprintln!("Saturating Consort for {}", options.stability);
    let start = |workload| {
        let arguments = format!("{workload} -d {}ms", options.stability.as_millis());
        options.load(&ensemble.connect_string(), &arguments)
    };
    let (writers, readers) = (start("set")?, start("get")?);
    let (writes, reads) = (writers.finish()?, readers.finish()?);
    let taken = snapshots()?.into_iter().zip(before).map(|(after, before)| after - before);
    Ok(Some(Stability {
        seconds: writes.seconds,
        writes_per_second: writes.per_second,
        reads_per_second: reads.per_second,
        snapshots: taken.min().unwrap_or(0),
        elections: epoch(&ensemble)? - first_epoch,
    }))
}

fn epoch(ensemble: &Ensemble) -> Result<u64> {
    let zxid = ensemble[ensemble.leader()].srvr("Zxid").context("the leader gave no zxid")?;
    Ok(u64::from_str_radix(zxid.trim_start_matches("0x"), 16)? >> 32)
}

fn snapshots(member: &Member) -> Result<u64> {
    let (mut stream, mut page) = (TcpStream::connect(member.ports.http.address())?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut page)?;
    let count = page.lines().find_map(|line| line.strip_prefix("consort_snapshots_total "));
    Ok(count.context("the metrics have no count of snapshots")?.parse()?)
}
