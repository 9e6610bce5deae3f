//! The checks that every stage makes before it takes a pod, a vote or a volume away.

use std::collections::BTreeSet;

use super::{Advice, Plan, Reason, Removal, Step, View, majority};
use crate::api::names::VOTER_IDS;

impl View<'_> {
    /// Whether the ensemble can do without this member for now.
    pub(super) fn can_spare(&self, id: u8) -> bool {
        // While the membership changes, a quorum of both the old and the new voters is needed.
        if !self.has_settled_membership() {
            return false;
        }
        let mut others = self.voters();
        let quorum = majority(others.len());
        others.remove(&id);
        let live = others.iter().filter(|&&other| self.is_live(other)).count();
        if self.is_down(id) {
            live >= quorum
        } else {
            // Taking a member that may be serving is a failure of the operator's own making, which
            // it never adds to another.
            live >= quorum && live == others.len()
        }
    }

    /// It is live, on a volume that would outlast a restart of its pod.
    pub(super) fn is_durable(&self, id: u8) -> bool {
        self.is_live(id) && !self.has_terminating_claim(id)
    }

    /// Whether these voters would keep their quorum, and its data, through restarts of their pods.
    pub(super) fn has_durable_quorum(&self, voters: &BTreeSet<u8>) -> bool {
        voters.iter().filter(|&&id| self.is_durable(id)).count() >= majority(voters.len())
    }

    /// Whether the present voters would have a durable quorum even if this member lost its volume.
    pub(super) fn has_durable_quorum_without(&self, id: u8) -> bool {
        let voters = self.voters();
        let durable = voters.iter().filter(|&&other| other != id && self.is_durable(other));
        durable.count() >= majority(voters.len())
    }

    /// Its pod is all that keeps a terminating claim whose data the ensemble may need.
    pub(super) fn pod_protects_needed_data(&self, id: u8) -> bool {
        VOTER_IDS.contains(&id)
            && self.has_terminating_claim(id)
            && self.pod_is(id, |pod| pod.scheduled && !pod.terminating)
            && !self.can_spare(id)
    }

    /// Waits for a person to save the volume behind this member's terminating claim.
    pub(super) fn wait_for_volume_rescue(&self, id: u8) -> Plan {
        let summary = format!(
            "The claim of {} has been deleted, and its data is still needed, so its pod must not stop",
            self.pod_name(id)
        );
        Reason::ClaimDeleted.wait(summary).with_advice(Advice::RetainVolume)
    }

    /// Takes the member's pod away, so that its StatefulSet makes another. A leader hands over
    /// first, and is restarted in a later pass. `why` ends the sentence "Restarting POD ...".
    pub(super) fn restart(&self, id: u8, how: Removal, reason: Reason, why: &str) -> Option<Plan> {
        let name = self.pod_name(id);
        if self.is_leader(id) && self.voters().len() > 1 {
            let step = Step::HandOver { leader: id, to: Vec::new() };
            return Some(reason.step(step, format!("Moving the leadership away from {name}")));
        }
        let uid = self.seen.pods.get(&id)?.uid.clone();
        Some(reason.step(Step::Restart { id, uid, how }, format!("Restarting {name} {why}")))
    }

    /// Wraps a step that is safe only with the voters as they are. A promotion or a demotion may
    /// be on its way from an operator that has since died, or lost its lease. `None`
    /// without a leader, as nothing could then shut such a change out.
    pub(super) fn unless_voters_change(&self, step: Step) -> Option<Step> {
        let (leader, version) = (self.leader?.id, self.membership?.version);
        Some(Step::Guarded { leader, version, step: Box::new(step) })
    }
}
