//! Gathers the records that one read of the log asks for.

use super::batch::{Batch, Record};

/// The zxid that a read was to start after is not in the log: it falls between two records.
pub(super) struct UnknownZxid;

/// Takes consecutive records from the batches that it is shown, until it has enough.
pub(super) struct Collector {
    records: Vec<Record>,
    /// The zxid of the last record taken. Before the first, the zxid that the read starts after.
    last: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Collector {
    pub fn new(after: u64, max_bytes: usize) -> Self {
        Self { records: Vec::new(), last: after, bytes: 0, max_bytes }
    }

    /// The zxid that the next record must follow.
    pub fn last(&self) -> u64 {
        self.last
    }

    /// Whether it would take another record from a source whose last record is `limit`.
    pub fn wants_up_to(&self, limit: u64) -> bool {
        // One record is always taken, or a reader could never get past one larger than its limit.
        let has_room = self.records.is_empty() || self.bytes < self.max_bytes;
        self.last < limit && has_room
    }

    /// Takes the records of `batch` that it wants, up to the zxid `limit`.
    pub fn take(&mut self, batch: Batch, limit: u64) -> Result<(), UnknownZxid> {
        let mut previous = batch.previous;
        for record in batch.records {
            let zxid = record.zxid;
            if zxid > self.last && self.wants_up_to(limit) {
                // A follower whose last zxid this log never held has diverged. Records sent on
                // top of that zxid would hide the difference.
                if previous != self.last {
                    return Err(UnknownZxid);
                }
                self.last = zxid;
                self.bytes += record.body.len();
                self.records.push(record);
            }
            previous = zxid;
        }
        // The records share the batch's allocation, so its padding counts towards the limit too.
        self.bytes += batch.padding_bytes;
        Ok(())
    }

    pub fn into_records(self) -> Vec<Record> {
        self.records
    }
}
