//! The rolling update, which brings pods to the wanted revision. Updating a member takes two steps:
//! its StatefulSet gets the new template, and then its pod is restarted.
//!
//! 1. **A voter's template changes only when its turn has come.** Any other pod that restarts
//!    meanwhile comes back as it was, so a bad revision takes down one voter and no more.
//! 2. **A live member is restarted only while every member is live**: observers first, the leader last.
//! 3. **A member that is down is updated out of turn**, with or without a leader, as the update may
//!    be its repair. But that must not cost a quorum that is about to form.
//! 4. **A revision that may be what keeps one member down is not given to another.**
//! 5. **No pod is restarted if that would release a terminating claim whose data is needed.**

use std::cmp::Reverse;

use super::{Plan, Reason, Removal, Step, Uptime, View, majority};
use crate::api::names::{Set, VOTER_IDS};

/// Rule 1. If the spec is reverted between the two steps of an update, a StatefulSet is left with a
/// template that its pod never ran, and would get at its next restart.
pub fn revert_unused_template(view: &View) -> Option<Plan> {
    let mut members = members_meant_to_run(view).into_iter();
    let id = members.find(|&id| has_updated_pod(view, id) && !has_updated_template(view, id))?;
    Some(update_template(view, id))
}

/// Rule 3.
pub fn update_down_member(view: &View) -> Option<Plan> {
    let (updated, outdated): (Vec<u8>, Vec<u8>) =
        members_meant_to_run(view).into_iter().partition(|&id| is_updated(view, id));
    let id = outdated.into_iter().find(|&id| may_update_out_of_turn(view, id, &updated))?;
    update_member(view, id, Removal::Delete)
}

fn may_update_out_of_turn(view: &View, id: u8, updated: &[u8]) -> bool {
    if !view.is_down(id) || view.pod_protects_needed_data(id) {
        return false;
    }
    // A member that cannot start is of no use to a quorum, so only rule 4 applies, and leniently.
    // It may yet recover on its old revision, which it could not on a bad one.
    if view.is_failing(id) && !is_revision_unproven(view, id, updated) {
        return true;
    }
    // Any other may come back at any moment, so there must be nothing against updating it.
    let is_dispensable = match view.leader {
        Some(_) => view.can_spare(id),
        None => !may_be_needed_for_election(view, id),
    };
    is_dispensable && !updated.iter().any(|&other| may_be_down_from_update(view, other))
}

/// Rule 4, leniently: the revision meant for `id` runs nowhere yet, and some member that has it is
/// failing or still starting.
fn is_revision_unproven(view: &View, id: u8, updated: &[u8]) -> bool {
    let revision = |id| view.want.revision(Set::of(id));
    let on_same_revision = || updated.iter().copied().filter(|&it| revision(it) == revision(id));
    let runs_it = |other| has_updated_pod(view, other) && view.answers(other);
    let casts_doubt = |other| {
        let is_starting = !view.pod_is(other, |pod| pod.long_unready);
        // Damaged data stops a server of any revision.
        !view.is_damaged(other) && (view.is_failing(other) || is_starting)
    };
    !on_same_revision().any(runs_it) && on_same_revision().any(casts_doubt)
}

/// Rule 4, strictly: this updated member is doing less well than it could.
fn may_be_down_from_update(view: &View, id: u8) -> bool {
    if view.leader.is_some() {
        !view.is_live(id)
    } else if view.pod_is(id, |pod| pod.overdue) {
        // Its node is gone, which is no revision's doing.
        false
    } else if VOTER_IDS.contains(&id) {
        // Without a leader nobody is live, and the best that a voter can do is to answer.
        !view.answers(id)
    } else {
        view.is_failing(id)
    }
}

/// Whether restarting this member of a leaderless ensemble could cost a quorum that is about to form.
fn may_be_needed_for_election(view: &View, id: u8) -> bool {
    let Some(pod) = view.seen.pods.get(&id) else { return false };
    // Some voter has only just started or lost its leader, and an election takes a moment.
    let is_too_early_to_tell = view.seen.pods.range(VOTER_IDS).any(|(_, pod)| !pod.long_unready);
    // A voter that runs is needed the moment that another starts.
    let is_running_voter = VOTER_IDS.contains(&id) && pod.uptime != Uptime::None;
    is_too_early_to_tell || (is_running_voter && !has_election_failed(view))
}

/// Enough voters have been running for long enough to elect a leader, so waiting will not bring one.
fn has_election_failed(view: &View) -> bool {
    let has_run_for_long =
        |id| view.pod_is(id, |pod| pod.uptime == Uptime::Long && !pod.terminating);
    let voters = view.voters();
    let tried = voters.iter().filter(|&&id| view.can_vote(id) && has_run_for_long(id)).count();
    let has_quorum_tried = tried >= majority(voters.len());
    // This covers members that cannot tell the operator who the voters are.
    let have_all_tried = VOTER_IDS.filter(|&id| is_meant_to_run(view, id)).all(has_run_for_long);
    has_quorum_tried || have_all_tried
}

/// Rule 2.
pub fn update_live_member(view: &View) -> Option<Plan> {
    let id = next_in_turn(view)?;
    let everyone = view.want.ids();
    if let Some(wait) = view.wait_until_live(everyone, Reason::Rolling, Reason::RolloutStalled) {
        return Some(wait);
    }
    if view.pod_protects_needed_data(id) {
        return Some(view.wait_for_volume_rescue(id));
    }
    if VOTER_IDS.contains(&id)
        && let Some(wait) = wait_for_dns(view)
    {
        return Some(wait);
    }
    // Rule 1. The hand-over comes before the template, which must not wait long for its restart.
    if view.is_leader(id) && view.want.voters > 1 {
        return restart(view, id, Removal::Evict);
    }
    update_member(view, id, Removal::Evict)
}

fn next_in_turn(view: &View) -> Option<u8> {
    let outdated = view.want.ids().filter(|&id| !is_updated(view, id));
    outdated.min_by_key(|&id| {
        // The first difference decides, and `false` goes first.
        let is_voter = VOTER_IDS.contains(&id);
        let is_yet_to_begin = !has_updated_template(view, id);
        (is_voter, view.is_leader(id), is_yet_to_begin, Reverse(id))
    })
}

/// A restarted voter has a new address, and its name can lead clients to the old one for a minute:
/// the cluster's DNS and a JVM each keep an answer for 30 s. A rolling update that outran them would
/// leave no name in the connect string that works, and sessions would expire.
fn wait_for_dns(view: &View) -> Option<Plan> {
    let has_new_address =
        |&id: &u8| is_updated(view, id) && view.pod_is(id, |pod| pod.uptime != Uptime::Long);
    let moved: Vec<u8> = view.want.voter_ids().filter(has_new_address).collect();
    if moved.len() < majority(view.want.voters.into()) {
        return None;
    }
    Some(Reason::Rolling.wait(format!(
        "Waiting: for up to a minute, clients' DNS may still give the old addresses of {}",
        view.pod_names(&moved)
    )))
}

/// Takes whichever of the two steps is next for this member.
fn update_member(view: &View, id: u8, how: Removal) -> Option<Plan> {
    if has_updated_template(view, id) {
        restart(view, id, how)
    } else {
        Some(update_template(view, id))
    }
}

fn update_template(view: &View, id: u8) -> Plan {
    let set = Set::of(id);
    let summary = format!("Updating the template of {}", view.want.names.set(set));
    Reason::Rolling.step(Step::Update(set), summary)
}

fn restart(view: &View, id: u8, how: Removal) -> Option<Plan> {
    view.restart(id, how, Reason::Rolling, "to apply the spec")
}

/// The wanted members and the surplus voters, if their StatefulSets are scaled up.
fn members_meant_to_run(view: &View) -> Vec<u8> {
    let observers = view.want.ids().filter(|id| !VOTER_IDS.contains(id));
    VOTER_IDS.chain(observers).filter(|&id| is_meant_to_run(view, id)).collect()
}

fn is_meant_to_run(view: &View, id: u8) -> bool {
    view.seen.sets.get(&Set::of(id)).is_some_and(|set| set.replicas > 0)
}

/// The member runs the wanted revision, or is between pods and will when the next one starts.
fn is_updated(view: &View, id: u8) -> bool {
    if view.pod_is(id, |pod| !pod.terminating) {
        has_updated_pod(view, id)
    } else {
        has_updated_template(view, id)
    }
}

fn has_updated_pod(view: &View, id: u8) -> bool {
    view.pod_is(id, |pod| !pod.terminating && pod.revision == view.want.revision(Set::of(id)))
}

fn has_updated_template(view: &View, id: u8) -> bool {
    let set = Set::of(id);
    view.seen.sets.get(&set).is_some_and(|state| state.revision == view.want.revision(set))
}
