//! Walks the membership to the wanted one.
//!
//! To scale up, `sets` starts the pod, the member is added as an observer, and it is promoted once
//! it has caught up. To scale down, a surplus voter is demoted to an observer, its StatefulSet is
//! deleted, and it is removed from the membership once its pod has gone. Its claim stays,
//! unless `reclaim` is `Delete`.
//!
//! 1. **One vote changes at a time**, and only once the last change has committed.
//! 2. **A voter comes and goes by way of being an observer.** So it never has a vote without the
//!    data, and never stops serving clients before its pod has left the Service.
//! 3. **A vote goes only to a durable member**: one that is live, on a claim that is staying.
//! 4. **A vote is taken only if the remaining voters have a durable quorum.**
//! 5. **A resize starts only if it can finish.** Halfway there is an even number of voters, which
//!    needs a larger quorum and tolerates no more failures than one voter fewer.

use std::collections::BTreeSet;

use consort_admin::{Member, MembershipChange, Role};

use super::{Plan, Reason, Stage, Step, View};
use crate::api::names::Set;

/// What needs no healthy member comes first, so that reverting a stalled resize always works.
const PARTS: &[Stage] = &[
    add_as_observers,
    delete_surplus_set,
    remove_stopped_members,
    promote,
    demote,
    wait_for_surplus_pods,
];

/// Takes the next step towards the wanted voters and observers.
pub fn resize(view: &View) -> Option<Plan> {
    if !view.has_settled_membership() {
        return Some(Reason::Resizing.wait("Waiting for a change of membership to commit"));
    }
    PARTS.iter().find_map(|part| part(view))
}

fn add_as_observers(view: &View) -> Option<Plan> {
    let new: Vec<u8> = view.want.ids().filter(|&id| view.role(id).is_none()).collect();
    if new.is_empty() {
        return None;
    }
    let summary = format!("Adding members {new:?}, without a vote");
    reconfigure(view, set_role(view, &new, Role::Observer), summary)
}

fn promote(view: &View) -> Option<Plan> {
    let voters = view.voters();
    let new: Vec<u8> = view.want.voter_ids().filter(|id| !voters.contains(id)).collect();
    let &next = new.first()?;

    // Rules 3 and 5: not only the next of them must be durable, but all.
    if let Some(wait) = wait_until_live(view, new.iter().copied()) {
        return Some(wait);
    }
    if let Some(&id) = new.iter().find(|&&id| view.has_terminating_claim(id)) {
        return Some(Reason::ResizeStalled.wait(format!(
            "Waiting: the claim of {} has been deleted, and it gets a new one once every voter serves",
            view.pod_name(id)
        )));
    }
    let summary = format!("Giving {} a vote, now that it has caught up", view.pod_name(next));
    reconfigure(view, set_role(view, &[next], Role::Voter), summary)
}

fn demote(view: &View) -> Option<Plan> {
    let id = next_to_demote(view)?;
    let mut remaining = view.voters();
    remaining.remove(&id);
    let wanted: BTreeSet<u8> = view.want.voter_ids().collect();

    let is_safe = view.has_durable_quorum(&remaining);
    let can_finish = view.has_durable_quorum(&wanted);
    // Rule 5 adds to rule 4 only when four or more voters go, as from five to one. It has one
    // exception. If a voter that stays has a terminating claim, it is rebuilt only once every other
    // voter is live. If `id` is down, that rebuild waits for this demotion, so the demotion must not
    // wait for the rebuild.
    let blocks_a_rebuild =
        view.is_down(id) && wanted.iter().any(|&staying| view.has_terminating_claim(staying));
    let is_worthwhile = can_finish || blocks_a_rebuild;
    if !is_safe || !is_worthwhile {
        return Some(wait_until_live(view, remaining).unwrap_or_else(|| {
            Reason::ClaimDeleted.wait(
                "Not scaling down: the remaining voters would depend on a claim that has been deleted",
            )
        }));
    }

    // Handing over straight to a voter that stays makes it the only election of the scale-down.
    let leader = view.leader?.id;
    if can_finish && !wanted.contains(&leader) {
        let to = wanted.into_iter().filter(|&id| view.is_live(id)).collect();
        let summary = format!("Moving the leadership away from {}", view.pod_name(leader));
        return Some(Reason::Resizing.step(Step::HandOver { leader, to }, summary));
    }
    let summary = format!("Taking the vote from {}", view.pod_name(id));
    reconfigure(view, set_role(view, &[id], Role::Observer), summary)
}

/// The surplus voter that the quorum would miss least.
fn next_to_demote(view: &View) -> Option<u8> {
    let surplus = view.voters().into_iter().filter(|&id| !view.want.includes(id));
    surplus.max_by_key(|&id| {
        // The first difference decides, and `true` goes first.
        let is_not_live = !view.is_live(id);
        (is_not_live, view.has_terminating_claim(id), id)
    })
}

fn delete_surplus_set(view: &View) -> Option<Plan> {
    let set = view.seen.sets.keys().copied().find(|&set| match set {
        Set::Voter(id) => !view.want.includes(id) && view.role(id) != Some(Role::Voter),
        Set::Observers => view.want.observers == 0,
    })?;
    // A late promotion would otherwise give a vote to a member that is about to stop.
    let step = view.unless_voters_change(Step::Remove(set))?;
    let summary = format!("Removing {}, which has no vote", view.want.names.set(set));
    Some(Reason::Resizing.step(step, summary))
}

fn remove_stopped_members(view: &View) -> Option<Plan> {
    // An overdue pod is on a lost node, and may never go.
    let has_stopped = |id: &u8| view.seen.pods.get(id).is_none_or(|pod| pod.overdue);
    let stopped: Vec<u8> = surplus_observers(view).filter(has_stopped).collect();
    if stopped.is_empty() {
        return None;
    }
    let summary = format!("Removing members {stopped:?}, which have stopped");
    reconfigure(view, MembershipChange { remove: stopped, ..Default::default() }, summary)
}

fn wait_for_surplus_pods(view: &View) -> Option<Plan> {
    let id = surplus_observers(view).next()?;
    Some(Reason::Resizing.wait(format!("Waiting: {} is stopping", view.pod_name(id))))
}

/// The members that are not wanted and have no vote, demoted voters among them.
fn surplus_observers(view: &View) -> impl Iterator<Item = u8> {
    let observers = view.members().iter().filter(|member| member.role == Role::Observer);
    observers.map(|member| member.id).filter(|&id| !view.want.includes(id))
}

fn wait_until_live(view: &View, ids: impl IntoIterator<Item = u8>) -> Option<Plan> {
    view.wait_until_live(ids, Reason::Resizing, Reason::ResizeStalled)
}

fn set_role(view: &View, ids: &[u8], role: Role) -> MembershipChange {
    let member = |&id: &u8| Member {
        id,
        role,
        address: view.want.names.peer_address(id),
        incarnation: None,
    };
    MembershipChange { set: ids.iter().map(member).collect(), ..Default::default() }
}

/// Asks the leader for a change, which it refuses unless the membership is still as it was seen.
fn reconfigure(view: &View, mut change: MembershipChange, summary: String) -> Option<Plan> {
    change.expected_version = view.membership?.version;
    Some(Reason::Resizing.step(Step::Reconfigure { leader: view.leader?.id, change }, summary))
}
