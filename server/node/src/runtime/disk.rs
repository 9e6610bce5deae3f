//! The disk thread. Whatever arrives during one flush shares the next.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use consort_store::FinishedSnapshot;
use consort_zab::DiskOp;
use tokio::sync::mpsc::UnboundedSender;

use crate::disk::{Disk, Done, SnapshotPolicy};
use crate::replica::Replica;
use crate::{Fatal, Shared};

const SNAPSHOT_LOG_BYTES: u64 = 64 << 20;
const IDLE_CHECK: Duration = Duration::from_millis(200);
const USAGE_PERIOD: Duration = Duration::from_secs(2);

/// Runs until `ops` closes.
pub(super) fn run(
    shared: &Arc<Shared>,
    disk: Disk,
    ops: &mpsc::Receiver<Vec<DiskOp>>,
    replies: &UnboundedSender<Done>,
) -> Result<(), Fatal> {
    let mut worker = Worker { shared, disk, snapshot: None, deleting: None, measured: None };
    loop {
        worker.tend_snapshots()?;
        worker.measure_usage();
        let mut batch = match ops.recv_timeout(IDLE_CHECK) {
            Ok(batch) => batch,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        batch.extend(ops.try_iter().flatten());
        worker.disk.prepare_for(&batch, || shared.service.inspect(Replica::tree_size));
        let (began, appends) = (Instant::now(), batch.iter().any(is_append));
        replies.send(worker.disk.execute(batch)?).ok();
        if appends {
            shared.gauges.lock().flushes.record(began.elapsed(), 1);
        }
    }
}

fn is_append(op: &DiskOp) -> bool {
    matches!(op, DiskOp::Append(_))
}

struct Worker<'a> {
    shared: &'a Arc<Shared>,
    disk: Disk,
    snapshot: Option<(Instant, JoinHandle<Result<FinishedSnapshot, Fatal>>)>,
    deleting: Option<JoinHandle<Result<(), Fatal>>>,
    measured: Option<Instant>,
}

impl Worker<'_> {
    /// One job runs at a time: a snapshot, then the deletion of what it made needless.
    fn tend_snapshots(&mut self) -> Result<(), Fatal> {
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
            let garbage = self.disk.finish_snapshot(finished, needed_after)?;
            self.deleting = Some(spawn("purge", || Ok(garbage.delete()?))?);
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
        if self.measured.is_none_or(|at| at.elapsed() > USAGE_PERIOD) {
            self.measured = Some(Instant::now());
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
