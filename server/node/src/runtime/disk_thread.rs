//! The disk thread. Whatever arrives while it cannot begin a flush shares the next one.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use consort_store::FinishedSnapshot;
use consort_zab::{DiskOp, DiskReply};
use crossbeam_channel::{Receiver, never, select_biased};
use tokio::sync::mpsc::UnboundedSender;

use super::flushers::{Flushers, Outcome};
use crate::Fatal;
use crate::logic::disk::{Disk, Pace, SnapshotPolicy};
use crate::logic::replica::Replica;
use crate::runtime::shared::Shared;

const SNAPSHOT_LOG_BYTES: u64 = 64 << 20;
const IDLE_CHECK: Duration = Duration::from_millis(200);
const USAGE_PERIOD: Duration = Duration::from_secs(2);

/// Runs until `ops` closes.
pub(super) fn run(
    shared: &Arc<Shared>,
    disk: Disk,
    ops: &Receiver<Vec<DiskOp>>,
    replies: &UnboundedSender<Vec<DiskReply>>,
) -> Result<(), Fatal> {
    let (flushers, outcomes) = Flushers::new();
    let no_ops = never();
    let mut worker = Worker {
        shared,
        disk,
        replies,
        flushers,
        pace: Pace::default(),
        room_at: None,
        snapshot: None,
        deleting: None,
        usage_measured: None,
    };
    loop {
        worker.advance_snapshots()?;
        worker.measure_usage();
        let has_room = worker.flushers.has_room(Instant::now());
        let wait = if has_room { worker.announce_room() } else { IDLE_CHECK };
        select_biased! {
            recv(outcomes) -> outcome => worker.finish_flush(outcome.expect("a sender is held"))?,
            recv(if has_room { ops } else { &no_ops }) -> batch => {
                let Ok(mut batch) = batch else { return Ok(()) };
                batch.extend(ops.try_iter().flatten());
                worker.carry_out(batch)?;
            }
            default(wait) => {}
        }
    }
}

struct Worker<'a> {
    shared: &'a Arc<Shared>,
    disk: Disk,
    replies: &'a UnboundedSender<Vec<DiskReply>>,
    flushers: Flushers,
    pace: Pace,
    /// When the consensus layer is to hear that another flush may begin.
    room_at: Option<Instant>,
    snapshot: Option<(Instant, JoinHandle<Result<FinishedSnapshot, Fatal>>)>,
    deleting: Option<JoinHandle<Result<(), Fatal>>>,
    usage_measured: Option<Instant>,
}

impl Worker<'_> {
    fn carry_out(&mut self, batch: Vec<DiskOp>) -> Result<(), Fatal> {
        let began = Instant::now();
        self.room_at = None;
        if let Some(spacing) = self.pace.spacing()
            && self.disk.may_overlap(&batch)
        {
            self.flushers.run(self.disk.begin_flush(batch)?)?;
            self.room_at = Some(began + spacing);
            return Ok(());
        }
        self.disk.prepare_for(&batch, || self.shared.service.inspect(Replica::tree_size));
        let appends = batch.iter().filter(|op| matches!(op, DiskOp::Append(_))).count();
        let shows_flush_time = appends == batch.len() && self.flushers.is_idle();
        self.replies.send(self.disk.execute(batch)?).ok();
        if shows_flush_time {
            self.pace.record_single(began.elapsed());
        }
        if appends > 0 {
            self.shared.gauges.lock().flushes.record(began.elapsed(), 1);
        }
        Ok(())
    }

    fn finish_flush(&mut self, outcome: Outcome) -> Result<(), Fatal> {
        let Outcome { flushed, began, took } = outcome;
        self.flushers.ended(began);
        self.replies.send(self.disk.finish_flush(flushed)?).ok();
        self.pace.record_overlapped(took);
        self.shared.gauges.lock().flushes.record(took, 1);
        Ok(())
    }

    /// Tells the consensus layer if it is time for another flush. Gives how long to wait otherwise.
    fn announce_room(&mut self) -> Duration {
        let Some(room_at) = self.room_at else { return IDLE_CHECK };
        let wait = room_at.saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            return wait.min(IDLE_CHECK);
        }
        self.room_at = None;
        self.replies.send(vec![DiskReply::WantsNextFlush]).ok();
        IDLE_CHECK
    }

    /// One job runs at a time: a snapshot, then the deletion of what it made needless.
    fn advance_snapshots(&mut self) -> Result<(), Fatal> {
        if let Some(job) = self.deleting.take_if(|job| job.is_finished()) {
            join(job)?;
        }
        if let Some((began, job)) = self.snapshot.take_if(|(_, job)| job.is_finished()) {
            let finished = join(job)?;
            let (info, took) = (finished.info(), began.elapsed());
            tracing::info!(
                "wrote a snapshot of {} bytes at {:#x} in {took:.2?}",
                info.bytes,
                info.zxid
            );
            self.shared.gauges.lock().snapshots.record(took, 1);
            let needed_after = self.shared.view.lock().log_needed_after;
            let obsolete = self.disk.finish_snapshot(finished, needed_after)?;
            self.deleting = Some(spawn("purge", || Ok(obsolete.delete()?))?);
        }
        let transactions = self.shared.config.storage.snap_count;
        let policy = SnapshotPolicy { log_bytes: SNAPSHOT_LOG_BYTES, transactions };
        if self.snapshot.is_none()
            && self.deleting.is_none()
            && self.disk.is_snapshot_due(policy)
            && let Some(job) = self.disk.begin_snapshot(|| self.shared.service.freeze())?
        {
            self.snapshot = Some((Instant::now(), spawn("snapshot", || job.run())?));
        }
        Ok(())
    }

    fn measure_usage(&mut self) {
        if self.usage_measured.is_none_or(|at| at.elapsed() > USAGE_PERIOD) {
            self.usage_measured = Some(Instant::now());
            // It can fail when it races a purge, and the next try will do.
            if let Ok(usage) = self.disk.usage() {
                self.shared.gauges.lock().usage = usage;
            }
        }
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    job: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(job)
}

fn join<T>(job: JoinHandle<T>) -> T {
    job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
