//! The membership changes that this member asked for and that a leader has proposed.

use crate::log::Log;
use crate::{Effect, Event, Phase, Refusal, Zxid};

/// Invariant: each change is answered once, and only delivery can make that answer a success.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PendingChanges(Vec<PendingChange>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct PendingChange {
    /// The id in [`Input::Reconfigure`](crate::Input::Reconfigure).
    id: u64,
    /// The version that the membership will have if the change commits.
    version: Zxid,
}

impl PendingChanges {
    pub fn add(&mut self, id: u64, version: Zxid) {
        self.0.push(PendingChange { id, version });
    }

    /// Answers the changes whose fate the delivered part of the log shows.
    pub fn answer_finished(&mut self, log: &Log, effects: &mut Vec<Effect>) {
        let Some(membership) = log.delivered_membership() else { return };
        self.0.retain(|&PendingChange { id, version }| {
            let is_in_force = membership.version == version;
            // Answering during the joint phase would let the caller stop voters that are still
            // needed.
            let has_settled = is_in_force && membership.phase == Phase::Settled;
            // Delivery has passed its zxid, so it was truncated or another has replaced it.
            let was_passed_over = !is_in_force && log.delivered() >= version;
            let outcome = if has_settled {
                Ok(membership.clone())
            } else if was_passed_over {
                Err(Refusal::Interrupted)
            } else {
                return true;
            };
            effects.push(Effect::Event(Event::Reconfigured { id, outcome }));
            false
        });
    }
}
