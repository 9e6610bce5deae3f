//! Rebuilding a member: it starts again on an empty data directory, and catches up from the others.
//!
//! A member is rebuilt if a person asks for it to be replaced, if its claim has been deleted, or if
//! its data is unusable. In the last case it keeps its volume: see `set_aside`. Otherwise the claim
//! is deleted, the pod is removed so that the claim can go, and the StatefulSet makes both anew.
//!
//! 1. **Only a member that the ensemble can spare is touched**, and that is checked at each step.
//! 2. **A claim is deleted here only on request.** If its data is usable, the other voters must
//!    also have a quorum on volumes that are staying, and any change of voters that is on its way
//!    is shut out first.
//! 3. **A pod is removed with every check that can apply.** A live voter is evicted. Force is used
//!    only on request, as only a person can know that a silent node will not come back.
//! 4. **A rebuild that has to wait never holds up the one that it waits for.**

use super::{
    Claim, Plan, Reason, Refusal, Removal, Replacement, Step, View, budget, requests, set_aside,
};
use crate::api::names::VOTER_IDS;

/// Deletes a pod that is pending for want of a claim. A StatefulSet makes a missing claim when it
/// makes the pod, and not reliably afterwards.
pub fn recreate_missing_claim(view: &View) -> Option<Plan> {
    let mut pods = view.seen.pods.iter();
    let (&id, _) =
        pods.find(|&(&id, pod)| !pod.scheduled && !pod.terminating && !view.has_claim(id))?;
    view.restart(id, Removal::Delete, Reason::Rebuilding, "to give it a claim")
}

/// Accepts or refuses requests to replace a member, one at a time.
pub fn handle_request(view: &View) -> Option<Plan> {
    let request = requests::unhandled(view, |requests| &requests.replace);
    if let Some(current) = &view.record().replacing {
        let gives_way = request.is_some_and(|request| is_more_urgent(view, request, current));
        if !gives_way {
            return close_if_over(view, current);
        }
    }
    let request = request?;
    let mut record = view.next_record();
    record.handled.replace = Some(request.into());
    Some(match check_request(view, request) {
        Ok(replacement) => {
            let summary = format!("Replacing {}", view.pod_name(replacement.id));
            record.replacing = Some(replacement);
            Reason::Rebuilding.step(Step::Record(record), summary)
        }
        Err(refusal) => {
            record.replacing = None;
            Plan::refuse(record, format!("Not replacing {request:?}"), refusal)
        }
    })
}

/// Rule 4. A working member is replaced only once the others are up, and bringing one of them up
/// may be what the new request is for.
fn is_more_urgent(view: &View, request: &str, current: &Replacement) -> bool {
    let Some(id) = requests::named_member(view, request) else { return false };
    let works = |id| view.answers(id) && !view.has_unusable_data(id);
    let is_broken = view.want.includes(id) && view.is_down(id) && !works(id);
    is_broken && works(current.id)
}

fn check_request(view: &View, request: &str) -> Result<Replacement, Refusal> {
    let member = requests::named_member(view, request).filter(|&id| view.want.includes(id));
    let id = member.ok_or(Refusal::NoSuchMember)?;
    let claim = view.seen.claims.get(&id).ok_or(Refusal::NoSuchMember)?;
    if is_in_every_quorum(view, id) {
        return Err(Refusal::TooFewVoters);
    }
    Ok(Replacement { id, claim: claim.uid.clone() })
}

/// One of one or two voters can never be spared, so a request to replace it would wait for ever.
fn is_in_every_quorum(view: &View, id: u8) -> bool {
    let voters = view.voters();
    voters.contains(&id) && voters.len() < 3
}

/// Drops a replacement from the record once it is done, or can no longer be.
fn close_if_over(view: &View, replacement: &Replacement) -> Option<Plan> {
    let id = replacement.id;
    let name = view.pod_name(id);
    let has_old_claim = view.seen.claims.get(&id).is_some_and(|it| it.uid == replacement.claim);
    let summary = if !has_old_claim {
        format!("The old volume of {name} is gone")
    } else if !view.want.includes(id) || is_in_every_quorum(view, id) {
        format!("No longer replacing {name}, as the ensemble has been scaled down")
    } else {
        return None;
    };
    let mut record = view.next_record();
    record.replacing = None;
    Some(Reason::Rebuilding.step(Step::Record(record), summary))
}

/// Takes the next step for the first member that needs rebuilding and can take one.
pub fn rebuild_next_member(view: &View) -> Option<Plan> {
    let mut candidates: Vec<u8> = view.want.ids().collect();
    // Rule 4. A surplus voter is not usually worth rebuilding. But a voter with a terminating claim
    // is restarted only once every other is live, surplus or not.
    if view.want.voter_ids().any(|id| view.has_terminating_claim(id)) {
        candidates.extend(view.voters().into_iter().filter(|&id| view.is_down(id)));
    }
    candidates.into_iter().filter(|&id| view.can_spare(id)).find_map(|id| next_step(view, id))
}

fn next_step(view: &View, id: u8) -> Option<Plan> {
    let claim = view.seen.claims.get(&id)?;
    let is_requested = view.record().replacing.as_ref().is_some_and(|it| it.claim == claim.uid);
    if claim.terminating {
        let how = how_to_remove_pod(view, id, is_requested)?;
        view.restart(id, how, Reason::Rebuilding, "on a new volume")
    } else if is_requested {
        delete_claim(view, id, claim)
    } else if view.has_unusable_data(id) {
        set_aside::next_step(view, id, claim)
    } else {
        None
    }
}

/// Rule 2.
fn delete_claim(view: &View, id: u8, claim: &Claim) -> Option<Plan> {
    let delete = Step::DeleteClaim { id, uid: claim.uid.clone() };
    let step = if view.has_unusable_data(id) {
        // Its data counts towards no quorum, so neither the durable quorum nor the guard is needed.
        // Asking for that quorum could deadlock, as another voter with a terminating claim is
        // rebuilt only after this one.
        delete
    } else if view.has_durable_quorum_without(id) {
        view.unless_voters_change(delete)?
    } else {
        return None;
    };
    let summary = format!("Deleting the claim of {} as requested", view.pod_name(id));
    Some(Reason::Rebuilding.step(step, summary))
}

/// Rule 3, for the pod that keeps a terminating claim from going. `None` is to leave it for now.
fn how_to_remove_pod(view: &View, id: u8, is_requested: bool) -> Option<Removal> {
    // A pod that has no node does not keep the claim.
    let pod = view.seen.pods.get(&id).filter(|pod| pod.scheduled)?;
    if view.is_down(id) {
        if is_requested && !view.answers(id) {
            Some(Removal::Force)
        } else if pod.terminating {
            None
        } else {
            Some(Removal::Delete)
        }
    } else if !view.is_live(id) {
        None
    } else if !view.voters().contains(&id) {
        Some(Removal::Delete)
    } else if VOTER_IDS.filter(|&id| budget::may_select_pod_of(view, id)).all(|id| view.is_live(id))
    {
        Some(Removal::Evict)
    } else {
        // Rule 4. The budget also counts pods that have no vote, and may refuse the eviction while
        // one is down. Trying again and again would hold up the stages that repair or remove it.
        None
    }
}
