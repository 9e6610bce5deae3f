//! Brings pods to the wanted revision. A voter's set gets the new template only when its turn has
//! come, so any other pod that restarts meanwhile comes back as it was.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Plan, Reason, Removal, Step, Uptime, View, majority};
use crate::api::names::{Set, VOTER_IDS};

const WHY: &str = "to apply the spec";

/// The members that a set is meant to run.
fn members(view: &View) -> BTreeSet<u8> {
    let runs = |id: &u8| view.seen.sets.get(&Set::of(*id)).is_some_and(|set| set.replicas > 0);
    VOTER_IDS.chain(view.want.ids()).filter(runs).collect()
}

fn set_is_current(view: &View, id: u8) -> bool {
    let set = Set::of(id);
    view.seen.sets.get(&set).is_some_and(|state| state.revision == view.want.revision(set))
}

/// `None` if the member has no pod, or one that is on its way out.
fn pod_is_current(view: &View, id: u8) -> Option<bool> {
    let pod = view.seen.pods.get(&id).filter(|pod| !pod.terminating)?;
    Some(pod.revision == view.want.revision(Set::of(id)))
}

/// The member runs the wanted revision, or will when its pod next starts.
fn is_current(view: &View, id: u8) -> bool {
    pod_is_current(view, id).unwrap_or_else(|| set_is_current(view, id))
}

fn renew(view: &View, id: u8, how: Removal) -> Option<Plan> {
    if set_is_current(view, id) {
        return view.restart(id, how, Reason::Rolling, WHY);
    }
    let message = format!("Updating the template of {}", view.want.names.set(Set::of(id)));
    Some(Reason::Rolling.step(Step::Update(Set::of(id)), message))
}

/// Updates members that are down, with or without a leader, as the update may be their cure.
pub fn mend(view: &View) -> Option<Plan> {
    let members = members(view);
    // After a change of mind, a set can be left with a template that its pod never ran.
    let astray = |&id: &u8| pod_is_current(view, id) == Some(true) && !set_is_current(view, id);
    if let Some(id) = members.iter().copied().find(astray) {
        return renew(view, id, Removal::Delete);
    }
    let (current, outdated): (Vec<u8>, Vec<u8>) =
        members.into_iter().partition(|&id| is_current(view, id));
    // While the new revision may be what keeps a member down, it is no cure for another.
    let is_suspect = current.iter().any(|&id| match view.leader {
        Some(_) => !view.is_live(id),
        // Its node is gone, which is no revision's doing.
        None if view.seen.pods.get(&id).is_some_and(|pod| pod.overdue) => false,
        None if VOTER_IDS.contains(&id) => !view.seen.answers.contains_key(&id),
        None => view.is_failing(id),
    });
    let id =
        outdated.into_iter().filter(|&id| view.is_down(id) && !view.must_stay(id)).find(|&id| {
            let may_go =
                if view.leader.is_some() { view.can_spare(id) } else { is_past_election(view, id) };
            view.is_failing(id) && !is_on_trial(view, &current, id) || may_go && !is_suspect
        })?;
    renew(view, id, Removal::Delete)
}

/// Whether the member can go without costing a quorum that is about to form.
fn is_past_election(view: &View, id: u8) -> bool {
    let Some(pod) = view.seen.pods.get(&id) else { return true };
    let is_stalemate = view.seen.pods.range(VOTER_IDS).all(|(_, pod)| pod.long_unready);
    // A voter that runs is needed the moment that another starts, unless waiting has been tried.
    let has_waited = |id: &u8| {
        view.seen.pods.get(id).is_some_and(|pod| pod.uptime == Uptime::Long && !pod.terminating)
    };
    let voters = view.voters();
    let waiting = voters.iter().filter(|id| view.is_seated(**id) && has_waited(id)).count();
    let is_hopeless =
        waiting >= majority(voters.len()) || members(view).range(VOTER_IDS).all(has_waited);
    is_stalemate && (pod.uptime == Uptime::None || !VOTER_IDS.contains(&id) || is_hopeless)
}

/// Whether the revision meant for `id` runs nowhere, and is failing or starting somewhere. A member
/// that fails on its old revision may yet recover, which it could not on a bad one.
fn is_on_trial(view: &View, current: &[u8], id: u8) -> bool {
    let revision = |id| view.want.revision(Set::of(id));
    let mut others = current.iter().copied().filter(|&other| revision(other) == revision(id));
    let is_starting = |id| view.seen.pods.get(&id).is_none_or(|pod| !pod.long_unready);
    let runs = |id| pod_is_current(view, id) == Some(true) && view.seen.answers.contains_key(&id);
    !others.clone().any(runs)
        && others
            .any(|other| !view.is_damaged(other) && (view.is_failing(other) || is_starting(other)))
}

/// Restarts serving members: observers, then followers, then the leader.
pub fn roll(view: &View) -> Option<Plan> {
    let outdated = view.want.ids().filter(|&id| !is_current(view, id));
    let id = outdated.min_by_key(|&id| {
        (VOTER_IDS.contains(&id), view.leads(id), !set_is_current(view, id), Reverse(id))
    })?;
    if let Some(wait) = view.wait_for(view.want.ids(), (Reason::Rolling, Reason::RolloutStalled)) {
        return Some(wait);
    }
    if view.must_stay(id) {
        return Some(view.keep(id));
    }
    if let Some(wait) = await_dns(view).filter(|_| VOTER_IDS.contains(&id)) {
        return Some(wait);
    }
    // The hand-over comes before the template, which must not wait long for its restart.
    if view.leads(id) && view.want.voters > 1 {
        return view.restart(id, Removal::Evict, Reason::Rolling, WHY);
    }
    renew(view, id, Removal::Evict)
}

/// A restarted voter has a new address, and its name can lead clients to the old one for a minute:
/// the cluster's DNS and a JVM each keep an answer for 30 s. A roll that outran them would leave
/// no name in the connect string that works, and sessions would expire.
fn await_dns(view: &View) -> Option<Plan> {
    let is_new = |id: &u8| view.seen.pods.get(id).is_some_and(|pod| pod.uptime != Uptime::Long);
    let voters = view.want.ids().filter(|id| VOTER_IDS.contains(id));
    let moved = Vec::from_iter(voters.filter(|&id| is_current(view, id)).filter(is_new));
    (moved.len() >= majority(view.want.voters.into())).then(|| {
        let pods = Vec::from_iter(moved.iter().map(|&id| view.pod(id))).join(", ");
        Reason::Rolling.wait(format!(
            "Waiting: for up to a minute, clients' DNS may still give the old addresses of {pods}"
        ))
    })
}
