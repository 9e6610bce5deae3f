//! Which StatefulSets run. Apart from a full stop, voters are only ever started here: taking one
//! away is for `resize`, which first takes its vote.
//!
//! 1. **Whoever may have a vote runs**, whatever the spec says, as the quorum may need it. Only a
//!    leader knows for sure who that is.
//! 2. **Until a member shows the history that counts, the volumes that may hold it run**, to be
//!    asked.
//! 3. **An empty voter is added only at the first start, or under a leader.** At any other time it
//!    has nobody to catch up from.

use std::collections::BTreeSet;

use consort_admin::Role;

use super::{Origin, Plan, Reason, Step, View};
use crate::api::names::{Set, VOTER_IDS};

/// Keeps every member stopped while `spec.stopped` is set.
pub fn stop_if_asked(view: &View) -> Option<Plan> {
    if !view.want.stopped {
        return None;
    }
    if let Some(stop) = stop_all(view, Reason::Stopping) {
        return Some(stop);
    }
    Some(match view.seen.pods.keys().next() {
        Some(&id) => view.wait_for(&[id], Reason::Stopping),
        None => Reason::Stopped.wait("Every member is stopped, as spec.stopped asks"),
    })
}

/// Scales every StatefulSet to zero, unless all are there already.
pub fn stop_all(view: &View, reason: Reason) -> Option<Plan> {
    let running = view.seen.sets.iter().filter(|(_, state)| state.replicas > 0);
    let scales: Vec<_> = running.map(|(&set, _)| (set, 0)).collect();
    if scales.is_empty() {
        return None;
    }
    Some(reason.step(Step::Scale(scales), "Stopping every member"))
}

/// Starts the voters that must run, and gives the observers' StatefulSet its wanted size.
pub fn scale(view: &View) -> Option<Plan> {
    let voters = voters_to_run(view).into_iter().map(|id| (Set::Voter(id), 1));
    let wanted = voters.chain([(Set::Observers, view.want.observers)]);
    let present = |set| view.seen.sets.get(&set).map_or(0, |state| state.replicas);
    let scales: Vec<_> = wanted.filter(|&(set, replicas)| present(set) != replicas).collect();
    if scales.is_empty() {
        return None;
    }
    let describe = |&(set, replicas): &_| format!("{} to {replicas}", view.want.names.set(set));
    let summary = format!("Scaling {}", scales.iter().map(describe).collect::<Vec<_>>().join(", "));
    Some(scaling_reason(view).step(Step::Scale(scales), summary))
}

/// Adding pods resizes an ensemble that serves, and starts one that does not.
pub fn scaling_reason(view: &View) -> Reason {
    if view.leader.is_some() { Reason::Resizing } else { Reason::Starting }
}

/// The myids from 1 to 9 that must have a pod.
pub fn voters_to_run(view: &View) -> BTreeSet<u8> {
    let mut ids = possible_voters(view);
    ids.extend(possible_holders_of_history(view));
    if may_add_empty_voters(view) {
        ids.extend(view.want.voter_ids());
    }
    ids
}

/// Rule 1.
fn possible_voters(view: &View) -> BTreeSet<u8> {
    let mut ids = view.voters();
    if view.leader.is_some() {
        return ids;
    }
    // The last change may have promoted these, unknown to the members that answer.
    ids.extend(VOTER_IDS.filter(|&id| view.role(id) == Some(Role::Observer)));
    if matches!(view.origin(), Origin::Founded { .. }) {
        // Those that answer may be several changes behind, and after a full stop none answers.
        ids.extend(VOTER_IDS.filter(|&id| view.has_set(id)));
        ids.extend(view.want.voter_ids().filter(|&id| view.has_claim(id)));
    }
    ids
}

/// Rule 2.
fn possible_holders_of_history(view: &View) -> Vec<u8> {
    let every_claim = || VOTER_IDS.filter(|&id| view.has_claim(id)).collect();
    match view.origin() {
        Origin::Unknown => {
            // Surplus claims are mostly left from a scale-down, so they are the last to be asked.
            let is_empty = |id| view.seen.answers.get(&id).is_some_and(|it| it.ensemble.is_none());
            let wanted_voters_have_none =
                view.want.voter_ids().all(|id| is_empty(id) || view.is_damaged(id));
            if wanted_voters_have_none { every_claim() } else { Vec::new() }
        }
        Origin::Copied { .. } => every_claim(),
        Origin::Seeded { id } => vec![*id],
        Origin::Founding { founders, .. } => founders.keys().copied().collect(),
        Origin::Founded { .. } => {
            // An Ensemble that was put back without its StatefulSets in the midst of a scale-down
            // may have its only voter on a surplus claim.
            let has_none = |id| !view.has_claim(id) || view.is_damaged(id) || view.answers(id);
            let nobody_has_it = view.membership.is_none() && view.want.voter_ids().all(has_none);
            if nobody_has_it { every_claim() } else { Vec::new() }
        }
        Origin::Seeding(_) => Vec::new(),
    }
}

/// Rule 3.
fn may_add_empty_voters(view: &View) -> bool {
    match view.origin() {
        Origin::Unknown => true,
        Origin::Founded { .. } => view.leader.is_some(),
        Origin::Copied { .. }
        | Origin::Seeding(_)
        | Origin::Seeded { .. }
        | Origin::Founding { .. } => false,
    }
}
