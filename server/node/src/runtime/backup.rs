//! Takes a backup of a running member.

use std::io;
use std::time::Duration;

use consort_admin::{Reason, Refusal};
use futures::{Stream, stream};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::runtime::handle::Handle;

/// Long enough to outlast an election.
const BARRIER_LIMIT: Duration = Duration::from_secs(10);

impl Handle {
    /// A backup file that holds every write which any member acknowledged before this call.
    pub async fn backup(
        &self,
    ) -> Result<impl Stream<Item = io::Result<Vec<u8>>> + Send + use<>, Refusal> {
        let refusal = |reason, message: &str| Refusal { reason, message: message.to_owned() };
        let service = self.service();
        if self.membership().is_none() {
            return Err(refusal(Reason::NotLeader, "this member has not joined an ensemble"));
        }
        let passed = matches!(timeout(BARRIER_LIMIT, service.barrier()).await, Ok(Ok(())));
        let frozen = passed.then(|| service.freeze()).flatten();
        let frozen = frozen.ok_or(refusal(Reason::NotLeader, "this member has no quorum"))?;
        let export =
            frozen.export().map_err(|error| refusal(Reason::Interrupted, &error.to_string()))?;
        Ok(stream::try_unfold(export, |mut export| async {
            spawn_blocking(|| Ok(export.next().transpose()?.map(|chunk| (chunk, export)))).await?
        }))
    }
}
