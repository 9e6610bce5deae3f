//! The task that applies what is committed, and keeps the service's time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use consort_zab::{Event, Membership, Refusal};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::MissedTickBehavior;

use super::shared::Answer;
use crate::Fatal;
use crate::logic::service::{Service, TICK};

/// Clients may share this task's thread, and get a turn after this much work.
const TIME_SLICE: Duration = Duration::from_millis(1);

pub(super) enum Task {
    Event(Event),
    /// Passes through here so that whoever asked for a change finds it in the tree.
    Answer(Answer<Arc<Membership>>, Result<Arc<Membership>, Refusal>),
}

/// Runs until `inbox` closes.
pub(super) async fn run(
    service: &Service,
    container_check_interval: Duration,
    mut inbox: UnboundedReceiver<Task>,
) -> Result<(), Fatal> {
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut reaps = tokio::time::interval(Service::reap_period(container_check_interval));
    reaps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut busy = Duration::ZERO;
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick() => {
                // Renewals that have arrived must count before any session is expired.
                for _ in 0..inbox.len() {
                    let Ok(task) = inbox.try_recv() else { break };
                    carry_out(service, task, &mut busy).await?;
                }
                service.tick();
            }
            _ = reaps.tick() => service.reap(container_check_interval),
            task = inbox.recv() => {
                let Some(task) = task else { return Ok(()) };
                carry_out(service, task, &mut busy).await?;
            }
        }
    }
}

async fn carry_out(service: &Service, task: Task, busy: &mut Duration) -> Result<(), Fatal> {
    let began = Instant::now();
    match task {
        Task::Event(event) => service.handle(event)?,
        Task::Answer(answer, outcome) => drop(answer.send(outcome)),
    }
    *busy += began.elapsed();
    if *busy > TIME_SLICE {
        *busy = Duration::ZERO;
        tokio::task::yield_now().await;
    }
    Ok(())
}
