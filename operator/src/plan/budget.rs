//! The voters' PodDisruptionBudget, which keeps node drains and the operator's own evictions from
//! costing the quorum.
//!
//! Kubernetes counts ready pods, and cannot tell which of them have a vote. So `minAvailable` is
//! the number of pods that the budget selects, less the failures that the voters tolerate.
//!
//! 1. **Count every pod that it may select**, before that pod starts. Otherwise a ready pod with no
//!    vote would pass for a spare voter. This stage therefore comes before `sets::scale`.
//! 2. **Assume the fewest voters that there may be** by the time of the next adjustment.
//! 3. **Tighten on any evidence, but loosen only on a leader's word**, and only after shutting
//!    out any change of voters that is on its way.

use std::collections::BTreeSet;

use super::{Origin, Plan, Step, View, sets};
use crate::api::names::VOTER_IDS;

/// Brings the budget in line with the pods and the voters.
pub fn adjust(view: &View) -> Option<Plan> {
    let present = view.seen.budget;
    let wanted = min_available(view);
    if wanted == present {
        return None;
    }
    let mut step = Step::Budget(wanted);
    if loosens(present, wanted) {
        if !view.has_settled_membership() {
            return None;
        }
        step = view.unless_voters_change(step)?;
    }
    let summary = match wanted {
        Some(pods) => format!("Setting the disruption budget to keep {pods} voter pods up"),
        None => "Removing the disruption budget, which a lone voter cannot meet".into(),
    };
    Some(sets::scaling_reason(view).step(step, summary))
}

/// Whether the second budget allows evictions that the first refuses. `None` is no budget at all.
fn loosens(from: Option<u8>, to: Option<u8>) -> bool {
    match (from, to) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(from), Some(to)) => to < from,
    }
}

/// `None` for a lone pod, as a budget would block the drain of its node for ever.
fn min_available(view: &View) -> Option<u8> {
    let to_run = sets::voters_to_run(view);
    if has_nothing_to_go_by(view, &to_run) {
        return view.seen.budget;
    }
    let pods = selected_pods(view, &to_run);
    if pods <= 1 {
        return None;
    }
    let tolerated_failures = fewest_voters(view).saturating_sub(1) / 2;
    Some(pods.saturating_sub(tolerated_failures) as u8)
}

/// No member tells the membership of an existing history, as in an outage, and no StatefulSet is
/// to be added. The budget then stands, as it was made with better knowledge.
fn has_nothing_to_go_by(view: &View, to_run: &BTreeSet<u8>) -> bool {
    let is_first_start = matches!(view.origin(), Origin::Unknown | Origin::Founding { .. });
    !is_first_start && view.voters().is_empty() && to_run.iter().all(|&id| view.has_set(id))
}

/// Rule 1.
fn selected_pods(view: &View, to_run: &BTreeSet<u8>) -> usize {
    VOTER_IDS.filter(|&id| to_run.contains(&id) || may_select_pod_of(view, id)).count()
}

/// Whether the budget allows for a pod of this voter. An overdue pod whose StatefulSet is gone is on
/// a lost node: it will not be ready again, and may never go.
pub fn may_select_pod_of(view: &View, id: u8) -> bool {
    view.has_set(id) || view.pod_is(id, |pod| !pod.overdue)
}

/// Rule 2.
fn fewest_voters(view: &View) -> usize {
    let voters = view.voters();
    if voters.is_empty() {
        return match view.origin() {
            Origin::Founding { founders, .. } => founders.len(),
            // The volumes may hold an ensemble of any size, whatever the spec asks for.
            _ => 1,
        };
    }
    if is_demotion_next(view, &voters) { voters.len() - 1 } else { voters.len() }
}

fn is_demotion_next(view: &View, voters: &BTreeSet<u8>) -> bool {
    let is_scaling_down = voters.iter().any(|&id| id > view.want.voters);
    // Two voters need both of their volumes, so none of three is demoted while one that stays has a
    // terminating claim. Rebuilding that one takes an eviction, which a budget for two would refuse.
    let rebuild_comes_first = voters.len() == 3
        && voters.iter().any(|&id| view.want.includes(id) && view.has_terminating_claim(id));
    is_scaling_down && !rebuild_comes_first
}
