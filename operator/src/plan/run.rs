//! Which sets run, and the disruption budget that goes with them.

use std::collections::BTreeSet;

use consort_admin::Role;

use super::{Origin, Plan, Reason, Step, View};
use crate::api::names::{Set, VOTER_IDS};

pub fn stop(view: &View) -> Option<Plan> {
    if !view.want.stopped {
        return None;
    }
    stop_all(view, Reason::Stopping).or_else(|| {
        Some(match view.seen.pods.keys().next() {
            Some(&id) => Reason::Stopping.wait(format!("Waiting: {}", view.troubles([id]))),
            None => Reason::Stopped.wait("Every member is stopped, as spec.stopped asks"),
        })
    })
}

pub fn stop_all(view: &View, reason: Reason) -> Option<Plan> {
    let running = view.seen.sets.iter().filter(|(_, state)| state.replicas > 0);
    let scales = Vec::from_iter(running.map(|(&set, _)| (set, 0)));
    (!scales.is_empty()).then(|| reason.step(Step::Scale(scales), "Stopping every member"))
}

pub fn start(view: &View) -> Option<Plan> {
    let voters = voters_to_run(view);
    let reason = if view.leader.is_some() { Reason::Resizing } else { Reason::Starting };
    // First, so that a newcomer's readiness is never mistaken for a spare vote.
    let budget = budget(view, &voters);
    if budget != view.seen.budget {
        let message = match budget {
            Some(least) => format!("Setting the disruption budget to keep {least} voter pods up"),
            None => "Removing the disruption budget, which a lone voter cannot meet".into(),
        };
        let step = Step::Budget(budget);
        let step = if budget < view.seen.budget { view.guard(step) } else { step };
        return Some(reason.step(step, message));
    }
    let wanted = voters.into_iter().map(|id| (Set::Voter(id), 1));
    let wanted = wanted.chain([(Set::Observers, view.want.observers)]);
    let replicas = |set| view.seen.sets.get(&set).map_or(0, |state| state.replicas);
    let scales = Vec::from_iter(wanted.filter(|&(set, wanted)| replicas(set) != wanted));
    let each = scales.iter().map(|&(set, n)| format!("{} to {n}", view.want.names.set(set)));
    let message = format!("Scaling {}", Vec::from_iter(each).join(", "));
    (!scales.is_empty()).then(|| reason.step(Step::Scale(scales), message))
}

/// The ids from 1 to 9 that must have a pod.
fn voters_to_run(view: &View) -> BTreeSet<u8> {
    let View { want, seen, .. } = view;
    let mut ids = view.voters();
    let has_claim = |id: &u8| seen.claims.contains_key(id);
    if view.leader.is_none() {
        // The last change may have made voters of them, unknown to those who answer.
        ids.extend(VOTER_IDS.filter(|&id| view.role(id) == Some(Role::Observer)));
    }
    match view.origin() {
        Origin::Unknown => {
            ids.extend(want.voter_ids());
            let is_blank = |id| seen.answers.get(&id).is_some_and(|it| it.ensemble.is_none());
            if want.voter_ids().all(|id| is_blank(id) || view.is_damaged(id)) {
                ids.extend(VOTER_IDS.filter(has_claim));
            }
        }
        Origin::Copied { .. } => ids.extend(VOTER_IDS.filter(has_claim)),
        Origin::Seeding(_) => {}
        Origin::Seeded { id } => ids.extend([id]),
        Origin::Founding { seats, .. } => ids.extend(seats.keys()),
        Origin::Founded { .. } if view.leader.is_some() => ids.extend(want.voter_ids()),
        Origin::Founded { .. } => {
            ids.extend(VOTER_IDS.filter(|&id| seen.sets.contains_key(&Set::Voter(id))));
            ids.extend(want.voter_ids().filter(has_claim));
        }
    }
    ids
}

/// The pods that the budget selects, less the failures that the voters tolerate.
fn budget(view: &View, to_run: &BTreeSet<u8>) -> Option<u8> {
    let View { want, seen, .. } = view;
    let has_set = |id: &u8| seen.sets.contains_key(&Set::Voter(*id));
    let selected = VOTER_IDS.filter(|id| {
        let has_pod = seen.pods.get(id).is_some_and(|pod| !pod.overdue);
        to_run.contains(id) || has_set(id) || has_pod
    });
    let selected = selected.count() as u8;
    let voters = view.voters();
    // Of three, none is demoted before one that stays is rebuilt, which takes an eviction.
    let must_rebuild =
        voters.len() == 3 && voters.iter().any(|&id| want.includes(id) && view.is_doomed(id));
    let fewest_voters = match view.origin() {
        // The budget must already fit the voters that the next demotion leaves.
        _ if voters.iter().any(|&id| id > want.voters) && !must_rebuild => voters.len() as u8 - 1,
        _ if !voters.is_empty() => voters.len() as u8,
        // Kept claims may hold an ensemble of fewer voters than are wanted.
        Origin::Unknown => 1,
        Origin::Founding { seats, .. } => seats.len() as u8,
        _ if to_run.iter().all(has_set) => return seen.budget,
        _ => 1,
    };
    let budget = (selected > 1).then(|| selected - fewest_voters.saturating_sub(1) / 2);
    // Only a leader's word is recent enough to loosen it on.
    if view.is_settled() { budget } else { budget.max(seen.budget) }
}
