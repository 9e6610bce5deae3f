//! The results as Markdown, aligned so that a terminal shows them as well.

use std::iter::once;

use crate::lab::Server::{self, Consort, Zookeeper};
use crate::results::{
    Failover, Latency, Results, Series, Size, Stability, StayUp, Throughput, Wide,
};
use crate::targets::{Limit, P99_SHARE};

const UNMEASURED: &str = "-";

pub fn render(results: &Results) -> String {
    let filled = format!("Per member, filled to {} znodes", number(results.znodes as f64));
    let sections = [
        format!("{}. {}.\n", results.machine, results.method),
        table(
            ["Median write", "ZooKeeper", "Consort", "Ratio", "Target"],
            results.latency.iter().map(median_write),
        ),
        table(["Staying up", "ZooKeeper", "Consort"], results.stay_up.iter().map(stay_up)),
        table(
            ["Operations a second", "Load", "ZooKeeper", "Consort", "Ratio", "Target", "Met"],
            results.throughput.iter().map(throughput),
        ),
        table(
            ["99th percentile", "ZooKeeper", "Consort", "Ratio", "Target", "Met"],
            results.throughput.iter().map(latency),
        ),
        table([&filled, "ZooKeeper", "Consort", "Target", "Met"], results.size.iter().map(size)),
        table(
            ["Longest pause when the leader", "ZooKeeper", "Consort", "Target", "Met"],
            results.failover.iter().map(failover),
        ),
        table(
            ["Saturated for", "Writes/s", "Reads/s", "Snapshots", "Elections", "Met"],
            results.stability.iter().map(stability),
        ),
        String::from_iter(results.wide.iter().map(wide)),
    ];
    Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
}

fn median_write(Latency { label, unit, unit_ms, target, p50_ms }: &Latency) -> [String; 5] {
    let figure = |server| match p50_ms.median(server) {
        Some(ms) => format!("{} ms, {} {unit}", number(ms), number(ms / *unit_ms as f64)),
        None => UNMEASURED.into(),
    };
    [label.clone(), figure(Zookeeper), figure(Consort), ratio(p50_ms), target.to_string()]
}

fn stay_up(StayUp { label, outcomes }: &StayUp) -> [String; 3] {
    let outcome = |server| outcomes.get(&server).map_or(UNMEASURED, String::as_str).into();
    [label.to_string(), outcome(Zookeeper), outcome(Consort)]
}

fn throughput(Throughput { workload, load, per_second, .. }: &Throughput) -> [String; 7] {
    [
        workload.label.into(),
        load.clone(),
        median(per_second, Zookeeper, ""),
        median(per_second, Consort, ""),
        ratio(per_second),
        format!("{}x", workload.target),
        verdict(per_second.ratio().map(|ratio| ratio >= workload.target)),
    ]
}

fn latency(Throughput { workload, p99_ms, .. }: &Throughput) -> [String; 6] {
    [
        workload.label.into(),
        median(p99_ms, Zookeeper, "ms"),
        median(p99_ms, Consort, "ms"),
        ratio(p99_ms),
        format!("{P99_SHARE}x"),
        verdict(p99_ms.ratio().map(|ratio| ratio <= P99_SHARE)),
    ]
}

fn size(Size { limit, samples }: &Size) -> [String; 5] {
    [
        limit.label.into(),
        median(samples, Zookeeper, limit.unit),
        median(samples, Consort, limit.unit),
        format!("{} {}", limit.most, limit.unit),
        verdict(is_within(samples, limit)),
    ]
}

fn failover(Failover { limit, pause_ms, dropped }: &Failover) -> [String; 5] {
    let drops = |server| dropped.samples(server).iter().filter(|&&count| count > 0.0).count();
    let outcome = |server| match (median(pause_ms, server, limit.unit), drops(server)) {
        (pause, _) if pause == UNMEASURED => pause,
        (pause, 0) => format!("{pause}, not dropped"),
        (pause, drops) => format!("{pause}, dropped {drops} of {}", dropped.samples(server).len()),
    };
    [
        limit.label.into(),
        outcome(Zookeeper),
        outcome(Consort),
        format!("{} {}, not dropped", limit.most, limit.unit),
        verdict(is_within(pause_ms, limit).map(|quick| quick && drops(Consort) == 0)),
    ]
}

fn stability(run: &Stability) -> [String; 6] {
    [
        format!("{:.0} s", run.seconds),
        number(run.writes_per_second),
        number(run.reads_per_second),
        run.snapshots.to_string(),
        run.elections.to_string(),
        verdict(Some(run.elections == 0 && run.snapshots > 0)),
    ]
}

fn wide(Wide { label, figures }: &Wide) -> String {
    format!("- **{label}:** {}.\n", figures.join("; "))
}

fn is_within(series: &Series, limit: &Limit) -> Option<bool> {
    series.median(Consort).map(|median| median <= limit.most)
}

fn median(series: &Series, server: Server, unit: &str) -> String {
    let text = |median| format!("{} {unit}", number(median)).trim_end().into();
    series.median(server).map_or(UNMEASURED.into(), text)
}

fn ratio(series: &Series) -> String {
    series.ratio().map_or(UNMEASURED.into(), |ratio| format!("{}x", number(ratio)))
}

fn verdict(met: Option<bool>) -> String {
    met.map_or(UNMEASURED, |met| if met { "yes" } else { "NO" }).into()
}

/// At least three digits, with commas between thousands.
pub fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let mut digits = format!("{value:.0}");
            (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
            digits
        }
    }
}

/// Empty if there are no rows. The first column is aligned to the left, the rest to the right.
fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut rows: Vec<_> = once(headings.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return String::new();
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let mut rule = widths.map(|width| format!("{:->width$}", ':'));
    rule[0] = "-".repeat(widths[0]);
    rows.insert(1, rule);
    let cell = |(column, text): (usize, String)| match column {
        0 => format!("| {text:<0$} ", widths[0]),
        _ => format!("| {text:>0$} ", widths[column]),
    };
    let line = |row: [String; N]| String::from_iter(row.into_iter().enumerate().map(cell)) + "|\n";
    rows.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::targets::KILL;

    #[test]
    fn numbers_keep_three_digits_and_group_thousands() {
        let shown = [0.456, 12.34, 999.0, 1000.0, 1_234_567.8].map(number);
        assert_eq!(shown, ["0.46", "12.3", "999", "1,000", "1,234,568"]);
    }

    #[test]
    fn one_dropped_client_fails_a_quick_failover() {
        let (pause_ms, dropped) = Default::default();
        let mut row = Failover { limit: KILL, pause_ms, dropped };
        for (drops, met) in [(0.0, "yes"), (1.0, "NO"), (0.0, "NO")] {
            row.pause_ms.push(Consort, 20.0);
            row.dropped.push(Consort, drops);
            assert_eq!(failover(&row)[4], met);
        }
        assert_eq!(failover(&row)[1..3], ["-", "20.0 ms, dropped 1 of 3"]);
    }
}
