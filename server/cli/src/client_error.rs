//! What the client library's errors say about the connection and the session.

use zookeeper_client::Error as ZkError;

/// Whether the request's outcome is unknown because its connection went. The client library
/// reports a reset or silent connection as `Custom`.
pub fn is_connection_loss(error: &ZkError) -> bool {
    matches!(error, ZkError::ConnectionLoss | ZkError::Custom(_))
}

/// Whether the session is gone for good, with its ephemeral nodes and its watches.
pub fn is_session_expiry(error: &anyhow::Error) -> bool {
    error.downcast_ref() == Some(&ZkError::SessionExpired)
}
