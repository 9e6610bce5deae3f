//! Flushes that overlap: each is written at once, and synced on another thread.

use std::collections::VecDeque;

use crate::Result;
use crate::dir::OpenFile;

/// A batch that has been written. Run it on any thread, and give the outcome to
/// [`Store::finish_flush`](crate::Store::finish_flush).
#[must_use = "its records are not durable until it has been run and finished"]
pub struct Flush {
    number: u64,
    /// Linux reports a failed write once to each open file. So each flush has one of its own, opened
    /// before its write, and cannot succeed because another flush was told of the failure.
    file: OpenFile,
}

/// What became of a [`Flush`].
pub struct Flushed {
    pub(super) number: u64,
    pub(super) outcome: Result<()>,
}

impl Flush {
    /// Waits for the disk.
    pub fn run(self) -> Flushed {
        Flushed { number: self.number, outcome: self.file.sync() }
    }
}

/// Where the log ends after a batch.
#[derive(Clone, Copy)]
pub(super) struct LogEnd {
    pub zxid: u64,
    pub sector: u32,
    /// The size of the file, with any zeros that were written ahead.
    pub file_bytes: u64,
}

/// The batches that are written and not yet durable, oldest first.
#[derive(Default)]
pub(super) struct UnderWay {
    batches: VecDeque<Written>,
    begun: u64,
}

struct Written {
    number: u64,
    end: LogEnd,
    is_synced: bool,
}

impl UnderWay {
    pub fn begin(&mut self, end: LogEnd, file: OpenFile) -> Flush {
        self.begun += 1;
        self.batches.push_back(Written { number: self.begun, end, is_synced: false });
        Flush { number: self.begun, file }
    }

    /// Notes that a flush has succeeded, and gives the end of what is durable if that has moved.
    /// A flush vouches for no earlier one, whose failure may have come before its file was opened.
    pub fn finish(&mut self, number: u64) -> Option<LogEnd> {
        self.batches.iter_mut().find(|batch| batch.number == number)?.is_synced = true;
        let durable = std::iter::from_fn(|| self.batches.pop_front_if(|batch| batch.is_synced));
        durable.last().map(|batch| batch.end)
    }

    /// They have all been synced in another way, or have left the log.
    pub fn forget(&mut self) {
        self.batches.clear();
    }
}
