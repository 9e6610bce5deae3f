//! Flushes that overlap: each is written at once, and synced on another thread.

use std::collections::VecDeque;

use crate::Result;
use crate::dir::OpenFile;

/// A batch that has been written. Run it on any thread, and give the outcome to
/// [`Store::finish_flush`](crate::Store::finish_flush).
#[must_use = "its records are not durable until it has been run and finished"]
pub struct Flush {
    number: u64,
    /// Linux reports a failed write only once to each open file. If flushes shared one, a sync
    /// could succeed because another had already been told of the failure. So each flush has its
    /// own, opened before its write.
    file: OpenFile,
}

/// The outcome of a [`Flush`], for [`Store::finish_flush`](crate::Store::finish_flush).
pub struct Flushed {
    pub(super) number: u64,
    pub(super) outcome: Result<()>,
}

impl Flush {
    /// Calls `fdatasync`, and blocks until the disk answers.
    pub fn run(self) -> Flushed {
        Flushed { number: self.number, outcome: self.file.sync() }
    }
}

/// Where the log ends after a batch.
#[derive(Clone, Copy)]
pub(super) struct LogEnd {
    /// The batch's last record.
    pub zxid: u64,
    /// The sector after the batch, in the active segment.
    pub sector: u32,
    /// The size of the file, with any zeros that were written ahead.
    pub file_bytes: u64,
}

/// The batches that are written and not yet durable, oldest first.
#[derive(Default)]
pub(super) struct FlushesInFlight {
    batches: VecDeque<WrittenBatch>,
    last_number: u64,
}

struct WrittenBatch {
    number: u64,
    end: LogEnd,
    is_synced: bool,
}

impl FlushesInFlight {
    pub fn begin(&mut self, end: LogEnd, file: OpenFile) -> Flush {
        self.last_number += 1;
        self.batches.push_back(WrittenBatch { number: self.last_number, end, is_synced: false });
        Flush { number: self.last_number, file }
    }

    /// Notes that a flush has succeeded, and gives the end of what is durable if that has moved.
    pub fn finish(&mut self, number: u64) -> Option<LogEnd> {
        // The batch is gone if a blocking sync has covered it, or the log has been replaced.
        let batch = self.batches.iter_mut().find(|batch| batch.number == number)?;
        batch.is_synced = true;

        // The end moves only over batches that have each succeeded. An earlier write may have
        // failed before this flush opened its file, and then this flush was not told. To count it
        // as durable would acknowledge records that lie behind a hole.
        let mut durable_end = None;
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.is_synced) {
            durable_end = Some(batch.end);
        }
        durable_end
    }

    /// Stops tracking all batches, because a blocking sync has covered them or the log has been
    /// replaced. Their outcomes then no longer move the durable end.
    pub fn clear(&mut self) {
        self.batches.clear();
    }
}
