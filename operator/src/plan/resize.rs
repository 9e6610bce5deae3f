//! Walks the membership to the wanted one. A voter both comes and goes by way of being an
//! observer, so it never holds a vote without data, nor stops serving before its pod does.

use consort_admin::{Member, MembershipChange, Role};

use super::{Plan, Reason, Step, View};
use crate::api::names::Set;

const WAITING: (Reason, Reason) = (Reason::Resizing, Reason::ResizeStalled);

pub fn resize(view: &View) -> Option<Plan> {
    if !view.is_settled() {
        return Some(Reason::Resizing.wait("Waiting for a change of membership to commit"));
    }
    let stages = [admit, stop_leaver, forget, promote, demote, await_leavers];
    stages.iter().find_map(|stage| stage(view))
}

fn change(view: &View, set: &[(u8, Role)], remove: &[u8], message: String) -> Option<Plan> {
    let member = |&(id, role): &(u8, Role)| Member {
        id,
        role,
        address: view.want.names.peer_address(id),
        incarnation: None,
    };
    let change = MembershipChange {
        expected_version: view.membership?.version,
        set: set.iter().map(member).collect(),
        remove: remove.to_vec(),
    };
    let step = Step::Reconfigure { leader: view.leader?.id, change };
    (!set.is_empty() || !remove.is_empty()).then(|| Reason::Resizing.step(step, message))
}

fn admit(view: &View) -> Option<Plan> {
    let newcomers = Vec::from_iter(view.want.ids().filter(|&id| view.role(id).is_none()));
    let set = Vec::from_iter(newcomers.iter().map(|&id| (id, Role::Observer)));
    change(view, &set, &[], format!("Adding members {newcomers:?}, without a vote"))
}

fn stop_leaver(view: &View) -> Option<Plan> {
    let &set = view.seen.sets.keys().find(|set| match **set {
        Set::Voter(id) => !view.want.includes(id) && view.role(id) != Some(Role::Voter),
        Set::Observers => view.want.observers == 0,
    })?;
    let message = format!("Removing {}, which has no vote", view.want.names.set(set));
    Some(Reason::Resizing.step(view.guard(Step::Remove(set)), message))
}

/// Unwanted members that have no vote.
fn leavers<'a>(view: &'a View) -> impl Iterator<Item = u8> + 'a {
    let members = view.membership.iter().flat_map(|membership| &membership.members);
    let observers = members.filter(|member| member.role == Role::Observer).map(|member| member.id);
    observers.filter(|&id| !view.want.includes(id))
}

fn forget(view: &View) -> Option<Plan> {
    let has_stopped = |id: &u8| view.seen.pods.get(id).is_none_or(|pod| pod.overdue);
    let gone = Vec::from_iter(leavers(view).filter(has_stopped));
    change(view, &[], &gone, format!("Removing members {gone:?}, which have stopped"))
}

fn await_leavers(view: &View) -> Option<Plan> {
    let name = view.pod(leavers(view).next()?);
    Some(Reason::Resizing.wait(format!("Waiting: {name} is stopping")))
}

fn promote(view: &View) -> Option<Plan> {
    let voters = view.voters();
    let newcomers = Vec::from_iter(view.want.voter_ids().filter(|id| !voters.contains(id)));
    let &id = newcomers.first()?;
    let doomed = newcomers.iter().find(|&&id| view.is_doomed(id)).map(|&id| {
        let name = view.pod(id);
        Reason::ResizeStalled.wait(format!(
            "Waiting: the claim of {name} has been deleted, and it gets a new one once every voter serves"
        ))
    });
    // All must be ready, or the voters could be left at an even number, which only adds risk.
    view.wait_for(newcomers, WAITING).or(doomed).or_else(|| {
        let message = format!("Giving {} a vote, now that it has caught up", view.pod(id));
        change(view, &[(id, Role::Voter)], &[], message)
    })
}

fn demote(view: &View) -> Option<Plan> {
    let mut voters = view.voters();
    let leaving = voters.iter().copied().filter(|&id| !view.want.includes(id));
    let id = leaving.max_by_key(|&id| (!view.is_live(id), view.is_doomed(id), id))?;
    voters.remove(&id);
    let staying = view.want.voter_ids().collect();
    // One that is down would hold up the rebuilding of one that stays.
    let can_finish = view.has_lasting_majority(&staying, None);
    let is_in_the_way = view.is_down(id) && staying.iter().any(|&id| view.is_doomed(id));
    if !can_finish && !is_in_the_way || !view.has_lasting_majority(&voters, None) {
        let doomed = || {
            Reason::ClaimDeleted.wait(
                "Not shrinking: the voters left would depend on a claim that has been deleted",
            )
        };
        return Some(view.wait_for(voters, WAITING).unwrap_or_else(doomed));
    }
    let leader = view.leader?.id;
    if can_finish && !staying.contains(&leader) {
        let to = staying.into_iter().find(|&id| view.is_live(id));
        let message = format!("Moving the leadership away from {}", view.pod(leader));
        return Some(Reason::Resizing.step(Step::HandOver { leader, to }, message));
    }
    change(view, &[(id, Role::Observer)], &[], format!("Taking the vote from {}", view.pod(id)))
}
