//! Real members and real clients, under kills, pauses and partitions.
//!
//! `CONSORT_FAULTS_FOR=30m` repeats rounds for that long; without it there is one.
//! `CONSORT_FAULTS_ROUND_TRIP=200ms` delays the links, unequally and anew in each round, up to that.

mod clients;
mod cluster;
mod members;

use std::env;
use std::time::{Duration, Instant};

use consort_testkit::{PATIENCE, isolated};
use fastrand::Rng;
use futures::future::{join, join_all};
use tokio::task::block_in_place;
use tokio::time::{sleep, timeout};

use crate::clients::Round;
use crate::cluster::{Cluster, Fault};

const CLIENTS: usize = 8;

#[test]
fn promises_hold_under_kills_pauses_and_partitions() {
    isolated(run_rounds);
}

/// The duration in an environment variable, or zero if it is not set.
fn setting(name: &str) -> Duration {
    let Ok(text) = env::var(name) else { return Duration::ZERO };
    humantime::parse_duration(&text).unwrap_or_else(|error| panic!("{name}={text}: {error}"))
}

fn run_rounds() {
    let length = setting("CONSORT_FAULTS_FOR");
    let longest_round_trip = setting("CONSORT_FAULTS_ROUND_TRIP");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (mut cluster, started) = (Cluster::start(), Instant::now());
    for number in 1.. {
        cluster.scatter(longest_round_trip, &mut Rng::new());
        let round = within_patience(&runtime, run_round(&mut cluster, number));
        cluster.assert_no_member_failed();
        println!(
            "round {number} is sound after {:.0?}: {} writes, {} locks, {} sessions",
            started.elapsed(),
            round.register.borrow().newest(),
            round.locks_taken.get(),
            round.sessions.get(),
        );
        if started.elapsed() >= length {
            break;
        }
    }
}

fn within_patience<T>(runtime: &tokio::runtime::Runtime, round: impl Future<Output = T>) -> T {
    runtime.block_on(async { timeout(PATIENCE * 3, round).await }).expect("I6: the round is stuck")
}

async fn run_round(cluster: &mut Cluster, number: u32) -> Round {
    let round = Round::begin(number, cluster.addresses()).await;
    let clients = join_all((0..CLIENTS).map(|_| round.run_client()));
    join(clients, inflict_every_fault(cluster, &round)).await;
    block_in_place(|| cluster.await_serving());
    round.check().await;
    assert!(round.locks_taken.get() > 0, "nobody ever took the lock");
    round
}

async fn inflict_every_fault(cluster: &mut Cluster, round: &Round) {
    let (mut rng, mut faults) = (Rng::new(), Fault::ALL);
    rng.shuffle(&mut faults);
    // One of them outlasts the sessions of the clients that stay with its victims.
    let longest = rng.usize(..faults.len());
    for (index, fault) in faults.into_iter().enumerate() {
        let victims = block_in_place(|| cluster.inflict(fault, &mut rng));
        println!("{fault:?} {victims:?}");
        sleep(Duration::from_millis(if index == longest { 6000 } else { rng.u64(..2500) })).await;
        if !matches!(fault, Fault::KillAll) {
            await_write(round).await;
        }
        block_in_place(|| cluster.repair());
        sleep(Duration::from_millis(rng.u64(..1000))).await;
        await_write(round).await;
    }
    round.is_over.set(true);
}

/// Whatever befalls a minority, the others carry on (I6).
async fn await_write(round: &Round) {
    let newest = || round.register.borrow().newest();
    let before = newest();
    while newest() == before {
        sleep(Duration::from_millis(20)).await;
    }
}
