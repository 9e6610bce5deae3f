//! Keeps long-running commands going through lost connections and expired sessions.

use anyhow::Result;
use tokio::time::sleep;
use zookeeper_client::{
    AddWatchMode, Client, Error as ZkError, EventType, PersistentWatcher, SessionState,
    WatchedEvent,
};

use crate::client_error::is_connection_loss;
use crate::{connection, exit, output};

/// Repeats a request that is safe to repeat, until it is answered or the session ends.
pub async fn retry<T, F>(request: impl Fn() -> F) -> Result<T, ZkError>
where
    F: Future<Output = Result<T, ZkError>>,
{
    loop {
        match request().await {
            Err(error) if is_connection_loss(&error) => {}
            outcome => return outcome,
        }
    }
}

/// Replaces an expired session, however long the ensemble is away.
pub async fn reopen_expired(connection: &connection::Options) -> Result<Client> {
    output::note("consort: the session has expired; opening another");
    loop {
        match connection.connect().await {
            Err(error) if exit::code_of(&error) == exit::UNAVAILABLE => {
                sleep(connection.timeout / 5).await;
            }
            outcome => return outcome,
        }
    }
}

/// Returns `event`, or an error if it says that the session is over.
pub fn check_session_alive(event: WatchedEvent) -> Result<WatchedEvent, ZkError> {
    match event.session_state {
        SessionState::Expired => Err(ZkError::SessionExpired),
        SessionState::AuthFailed => Err(ZkError::AuthFailed),
        SessionState::Closed => Err(ZkError::ClientClosed),
        _ => Ok(event),
    }
}

/// A persistent watch that is set again after a reconnection, which the client library does not do.
pub struct Subscription {
    client: Client,
    path: String,
    mode: AddWatchMode,
    watcher: PersistentWatcher,
}

impl Subscription {
    pub async fn new(client: &Client, path: &str, mode: AddWatchMode) -> Result<Self, ZkError> {
        let watcher = retry(|| client.watch(path, mode)).await?;
        Ok(Self { client: client.clone(), path: path.to_owned(), mode, watcher })
    }

    /// The next change, or `None` after a gap in which changes may have been missed.
    /// It must not be called again after an error.
    pub async fn next(&mut self) -> Result<Option<WatchedEvent>, ZkError> {
        let event = check_session_alive(self.watcher.changed().await)?;
        if event.event_type != EventType::Session {
            return Ok(Some(event));
        }
        // The request waits for the next connection.
        self.watcher = retry(|| self.client.watch(&self.path, self.mode)).await?;
        Ok(None)
    }
}
