//! Why a call to the API server failed, and what that means for the pass that made it.

use std::fmt::Display;
use std::time::Duration;

use kube::core::Status;

/// Why a change was not made. The variant decides how soon the next pass comes, and whether the
/// user is told.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something changed since it was read, and the next pass will see that.
    #[error(transparent)]
    Outdated(CallError),
    /// Refused for now, and for a good reason, as when a disruption budget forbids an eviction.
    #[error(transparent)]
    NotYet(CallError),
    /// Something is wrong that a user may have to put right. It shows as `ChangeFailed`.
    #[error("Cannot {action}")]
    Failed {
        /// What was being tried, such as `write Service zk-client`.
        action: String,
        /// Why that failed.
        source: CallError,
    },
}

/// What went wrong in one call.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The API server answered with an error, whose message is written for users.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The call ran past its deadline. A write may have been made all the same.
    #[error("the API server gave no answer in {0:?}")]
    TimedOut(Duration),
    /// The request was not sent, or its answer was not understood.
    #[error(transparent)]
    Client(kube::Error),
    /// What was to be written is not a Kubernetes object.
    #[error(transparent)]
    MalformedObject(#[from] serde_json::Error),
    /// The Ensemble has been deleted since the pass began.
    #[error("the Ensemble is gone")]
    EnsembleGone,
    /// The object with this name was to be new, but has been made since the pass looked.
    #[error("{0} exists")]
    AlreadyMade(String),
    /// An object that was to be new has the name of one that is not the Ensemble's.
    #[error("that name is taken by an object of someone else's")]
    NameTaken,
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Client(other),
        }
    }
}

impl CallError {
    /// Decides what this means for the pass. A failure also says which `action` was being tried.
    pub(super) fn during(self, action: impl Display) -> Error {
        if self.is_outdated() {
            Error::Outdated(self)
        } else if self.is_refused_for_now() {
            Error::NotYet(self)
        } else {
            Error::Failed { action: action.to_string(), source: self }
        }
    }

    fn is_outdated(&self) -> bool {
        const NOT_FOUND: u16 = 404;
        const CONFLICT: u16 = 409;
        match self {
            Self::Refused(status) => matches!(status.code, NOT_FOUND | CONFLICT),
            Self::EnsembleGone | Self::AlreadyMade(_) => true,
            Self::TimedOut(_) | Self::Client(_) | Self::MalformedObject(_) | Self::NameTaken => {
                false
            }
        }
    }

    fn is_refused_for_now(&self) -> bool {
        const FORBIDDEN: u16 = 403;
        const TOO_MANY_REQUESTS: u16 = 429;
        let Self::Refused(status) = self else { return false };
        // Nothing can be made in a namespace that is being deleted, and nothing needs to be.
        let is_namespace_terminating =
            status.code == FORBIDDEN && status.message.ends_with("because it is being terminated");
        // This is also the answer to an eviction that a disruption budget forbids.
        let is_throttled = status.code == TOO_MANY_REQUESTS;
        is_namespace_terminating || is_throttled
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::causes::with_causes;

    fn refusal(code: u16, message: &str) -> Error {
        let status = Status { code, message: message.into(), ..Status::default() };
        CallError::from(kube::Error::Api(Box::new(status))).during("evict Pod zk-voter-1-0")
    }

    #[test]
    fn a_lost_race_is_no_failure() {
        assert!(matches!(refusal(404, "not found"), Error::Outdated(_)));
        assert!(matches!(refusal(409, "has been modified"), Error::Outdated(_)));
    }

    #[test]
    fn a_disruption_budget_or_a_terminating_namespace_only_delays() {
        let error = refusal(429, "it would violate the budget");
        assert!(matches!(error, Error::NotYet(_)));
        assert_eq!(with_causes(&error), "it would violate the budget");
        assert!(matches!(refusal(403, "in apps because it is being terminated"), Error::NotYet(_)));
    }

    #[test]
    fn a_failure_says_what_was_tried_and_why_it_failed() {
        let error = refusal(403, "exceeded quota");
        assert!(matches!(error, Error::Failed { .. }));
        assert_eq!(with_causes(&error), "Cannot evict Pod zk-voter-1-0: exceeded quota");

        let error = CallError::TimedOut(Duration::from_secs(20)).during("list pods");
        assert!(matches!(error, Error::Failed { .. }));
        assert_eq!(with_causes(&error), "Cannot list pods: the API server gave no answer in 20s");
    }
}
