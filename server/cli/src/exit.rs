//! How a command's outcome becomes a message and an exit code.

use std::process::ExitCode;

use zookeeper_client::Error as ZkError;

use crate::client_error::is_connection_loss;
use crate::output::{self, ClosedPipe};

pub const FAILURE: u8 = 1;
pub const USAGE: u8 = 2;
pub const NO_NODE: u8 = 3;
pub const NODE_EXISTS: u8 = 4;
pub const BAD_VERSION: u8 = 5;
pub const NOT_EMPTY: u8 = 6;
pub const NOT_AUTHORIZED: u8 = 7;
/// Some members serve, but not all.
pub const DEGRADED: u8 = 8;
/// No server answers, or the connection or session was lost.
pub const UNAVAILABLE: u8 = 69;
pub const LOCK_TAKEN: u8 = 75;
pub const LOCK_LOST: u8 = 76;
pub const NOT_RUNNABLE: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// An error that chooses the exit code. It may be the error itself, or context added to one.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    pub fn new(code: u8, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }
}

/// Ends the program with `code`, after printing `message` unless that is empty.
pub fn failure(code: u8, message: impl ToString) -> anyhow::Error {
    Failure::new(code, message).into()
}

/// Prints the error, if any, as the last line of stderr.
pub fn report(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.is::<ClosedPipe>() {
        return ExitCode::SUCCESS;
    }
    print_error(&error);
    ExitCode::from(code_of(&error))
}

/// Prints an error and its causes on one line of stderr, with the server's refusals in plain words.
pub fn print_error(error: &anyhow::Error) {
    let causes = error.chain().map(|cause| match cause.downcast_ref().and_then(explain) {
        Some((_, wording)) => wording.to_owned(),
        None => cause.to_string(),
    });
    let message = causes.collect::<Vec<_>>().join(": ");
    if !message.is_empty() {
        output::note(format_args!("consort: {message}"));
    }
}

/// The exit code that `error` calls for.
pub fn code_of(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<Failure>() {
        Some(failure) => failure.code,
        None => error.downcast_ref().and_then(explain).map_or(FAILURE, |(code, _)| code),
    }
}

/// The server's refusals in plain words, with the names that ZooKeeper's documentation uses.
fn explain(error: &ZkError) -> Option<(u8, &'static str)> {
    Some(match error {
        ZkError::NoNode => (NO_NODE, "node does not exist (NoNode)"),
        ZkError::NodeExists => (NODE_EXISTS, "node already exists (NodeExists)"),
        ZkError::BadVersion => (BAD_VERSION, "the node is at another version (BadVersion)"),
        ZkError::NotEmpty => (NOT_EMPTY, "node has children (NotEmpty)"),
        ZkError::NoAuth => (NOT_AUTHORIZED, "the ACL does not allow it (NoAuth)"),
        ZkError::AuthFailed => (NOT_AUTHORIZED, "authentication failed or is missing (AuthFailed)"),
        ZkError::InvalidAcl => (FAILURE, "the server does not accept that ACL (InvalidACL)"),
        ZkError::QuotaExceeded => (
            FAILURE,
            "a hard quota would be exceeded, or the members have no memory for a larger tree (QuotaExceeded)",
        ),
        ZkError::BadArguments(reason) => (USAGE, **reason),
        ZkError::SessionExpired => (UNAVAILABLE, "the session has expired (SessionExpired)"),
        error if is_connection_loss(error) => {
            (UNAVAILABLE, "the connection was lost; a write may have taken effect (ConnectionLoss)")
        }
        _ => return None,
    })
}
