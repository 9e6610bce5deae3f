//! Tells a person why a member has no leader, and how to go on.

use std::time::Duration;

use consort_config::Deployment;
use consort_zab::{MemberId, Waiting};

/// Members that start together wait for each other briefly, which is not worth a warning.
const REPORT_AFTER: Duration = Duration::from_secs(2);
/// Repeated this often, so that the reason is near the end of the log whenever somebody looks.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// Logs each reason for waiting that lasts.
#[derive(Default)]
pub(super) struct WaitingLog {
    reason: Option<String>,
    next_report: Duration,
}

impl WaitingLog {
    pub fn observe(&mut self, reason: Option<&str>, now: Duration) {
        if self.reason.as_deref() != reason {
            *self = Self { reason: reason.map(str::to_owned), next_report: now + REPORT_AFTER };
        }
        if let Some(reason) = reason
            && now >= self.next_report
        {
            tracing::warn!("{reason}");
            self.next_report = now + REPEAT_AFTER;
        }
    }
}

/// `None` for a new member of a managed ensemble, which waits for the operator as a matter of course.
pub(super) fn explain(waiting: Waiting, deployment: Deployment) -> Option<String> {
    Some(match &waiting {
        Waiting::ForMembers(ids) => format!(
            "this member has no data, and waits for {}, which may hold the ensemble's. If this is \
             a new ensemble, start every voter once. To found it without them, create the file \
             `initialize` in the dataDir of the members that are up, and restart those",
            members(ids)
        ),
        Waiting::ForHistory if deployment == Deployment::Managed => return None,
        Waiting::ForHistory => "this member has no data, and db.autocreate=false forbids it to \
            found an ensemble. Start the members that hold the data, or restore a backup. For a \
            new ensemble, create the file `initialize` in dataDir and restart"
            .to_owned(),
        Waiting::ForQuorumOf(holder) => format!(
            "this member has no data, and member {holder} holds the ensemble's but has no leader. \
             Start the other voters that still have their data. If most have lost it, {}",
            recovery(&format!("member {holder}"), deployment)
        ),
        Waiting::LostDisks(ids) => format!(
            "{} came back without the data, and the voters that still have it are not a majority. \
             Put the original disks back, or else {}",
            members(ids),
            recovery("this member", deployment)
        ),
    })
}

fn recovery(survivor: &str, deployment: Deployment) -> String {
    let how = match deployment {
        Deployment::Managed => "the Ensemble's status says how",
        _ => "stop it, run `consort recover` on its dataDir, and start it again",
    };
    format!("recover from {survivor}, which can lose the latest writes: {how}")
}

fn members(ids: &[MemberId]) -> String {
    let noun = if ids.len() == 1 { "member" } else { "members" };
    format!("{noun} {}", Vec::from_iter(ids.iter().map(u8::to_string)).join(", "))
}
