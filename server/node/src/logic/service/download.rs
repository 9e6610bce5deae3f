//! What backups need of the service: a barrier, and the super user's download on a client port.

use consort_backup::Export;
use consort_wire::{ErrorCode, Put, Stat};
use tokio::sync::oneshot;

use super::Service;
use super::reads::{Asked, Reading};
use crate::logic::replica::Replica;
use crate::logic::transaction;

/// A backup that a connection is reading.
pub(super) struct Download {
    chunks: Export,
    next: u64,
}

impl Service {
    /// Answers once this member has applied every write that was acknowledged, anywhere, before
    /// this call. Without a quorum, or after a [reset](Self::reset), it may never answer.
    pub fn barrier(&self) -> oneshot::Receiver<()> {
        let (passed, answer) = oneshot::channel();
        let state = self.state.read();
        let id = state.clients.lock().add_barrier(passed);
        self.uplink.lock().submit(&transaction::Header::Barrier { id }, []);
        answer
    }
}

impl Reading<'_> {
    /// Answers a read of [`consort_backup::CHUNK_PATH`] followed by `number`.
    pub fn answer_backup(&mut self, asked: &Asked, replica: &Replica, number: &str) {
        let chunk = self.backup_chunk(replica, number);
        self.reply(asked, |out| {
            out.put_buffer(Some(&chunk?)).put_record(&Stat::default());
            Ok(())
        });
    }

    fn backup_chunk(&mut self, replica: &Replica, number: &str) -> Result<Vec<u8>, ErrorCode> {
        if !self.inner.credentials.is_super_user {
            return Err(ErrorCode::NoAuth);
        }
        let mut download = match (number.parse(), self.inner.download.take()) {
            (Ok(0), _) => {
                let chunks = replica.freeze().ok_or(ErrorCode::System)?.export();
                Box::new(Download { chunks: chunks.map_err(|_| ErrorCode::System)?, next: 0 })
            }
            (Ok(number), Some(download)) if number == download.next => download,
            _ => return Err(ErrorCode::BadArguments),
        };
        let Some(chunk) = download.chunks.next() else { return Ok(Vec::new()) };
        download.next += 1;
        self.inner.download = Some(download);
        chunk.map_err(|_| ErrorCode::System)
    }
}
