//! A backup that the super user downloads over a client port, one `getData` for each chunk.

use consort_backup::Export;
use consort_wire::ErrorCode;

use crate::logic::replica::Replica;

/// The backup that a connection is reading, if any.
#[derive(Default)]
pub(super) struct BackupDownload {
    /// Boxed, as few connections ever have one.
    progress: Option<Box<Progress>>,
}

struct Progress {
    chunks: Export,
    next_number: u64,
}

impl BackupDownload {
    /// Chunk 0 begins a new backup, and an empty chunk ends it. Any number out of sequence abandons
    /// the download, so that a client cannot piece together a file with a gap in it.
    pub fn read_chunk(&mut self, replica: &Replica, number: &str) -> Result<Vec<u8>, ErrorCode> {
        let mut progress = match (number.parse(), self.progress.take()) {
            (Ok(0), _) => {
                let frozen = replica.freeze().ok_or(ErrorCode::System)?;
                let chunks = frozen.export().map_err(|_| ErrorCode::System)?;
                Box::new(Progress { chunks, next_number: 0 })
            }
            (Ok(number), Some(progress)) if number == progress.next_number => progress,
            _ => return Err(ErrorCode::BadArguments),
        };
        let Some(chunk) = progress.chunks.next() else { return Ok(Vec::new()) };
        progress.next_number += 1;
        self.progress = Some(progress);
        chunk.map_err(|_| ErrorCode::System)
    }
}
