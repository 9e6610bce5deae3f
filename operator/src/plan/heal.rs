//! Rebuilding a member on a new volume. A claim goes only while a quorum holds the data elsewhere.

use super::{Plan, Reason, Removal, Replacement, Step, View, addressee, pending, set_aside};
use crate::api::names::{Set, VOTER_IDS};

/// A StatefulSet makes a missing claim when it makes the pod, and not reliably afterwards.
pub fn reclaim(view: &View) -> Option<Plan> {
    let (&id, _) = view.seen.pods.iter().find(|(id, pod)| {
        !pod.scheduled && !pod.terminating && !view.seen.claims.contains_key(id)
    })?;
    view.restart(id, Removal::Delete, Reason::Rebuilding, "to give it a claim")
}

pub fn request_replacement(view: &View) -> Option<Plan> {
    let claim_of = |id| view.seen.claims.get(&id).map(|claim| claim.uid.clone());
    // A sound member is replaced only once the others are up, and that may take another request.
    let asked = pending(view, |requests| &requests.replace).and_then(|it| addressee(view, it));
    let is_sound = |id| view.seen.answers.contains_key(&id) && view.defect(id).is_none();
    let is_urgent =
        asked.is_some_and(|id| view.want.includes(id) && view.is_down(id) && !is_sound(id));
    let gives_way = |earlier: &Replacement| is_urgent && is_sound(earlier.id);
    if let Some(Replacement { id, claim }) = replacing(view).filter(|it| !gives_way(it)) {
        let done = Step::Record(view.amended(|record| record.replacing = None));
        let outcome = match view.want.includes(*id) && can_rebuild(view, *id) {
            _ if claim_of(*id).as_ref() != Some(claim) => "is gone",
            true => return None,
            false => "stays, as the ensemble has shrunk",
        };
        let message = format!("The old volume of {} {outcome}", view.pod(*id));
        return Some(Reason::Rebuilding.step(done, message));
    }
    let request = pending(view, |requests| &requests.replace)?;
    let member = addressee(view, request).filter(|&id| view.want.includes(id));
    let verdict = match member.and_then(|id| Some((id, claim_of(id)?))) {
        None => Err("no member with a claim has that name"),
        Some((id, _)) if !can_rebuild(view, id) => {
            Err("the other voters would be no quorum to rebuild it from")
        }
        Some((id, claim)) => Ok(Replacement { id, claim }),
    };
    let step = Step::Record(view.amended(|record| {
        record.handled.replace = Some(request.into());
        record.replacing = verdict.clone().ok();
    }));
    Some(match verdict {
        Ok(it) => Reason::Rebuilding.step(step, format!("Replacing {}", view.pod(it.id))),
        Err(why) => Reason::RequestRefused.step(step, format!("Not replacing {request:?}: {why}")),
    })
}

pub fn rebuild(view: &View) -> Option<Plan> {
    // The voters that stay may need a leaver back before one of them can give up a deleted claim.
    let needs_leavers = view.want.voter_ids().any(|id| view.is_doomed(id));
    let leavers = view.voters().into_iter().filter(|&id| needs_leavers && view.is_down(id));
    view.want
        .ids()
        .chain(leavers)
        .filter(|&id| view.can_spare(id))
        .find_map(|id| rebuild_member(view, id))
}

fn can_rebuild(view: &View, id: u8) -> bool {
    let voters = view.voters();
    voters.len() >= 3 || !voters.contains(&id)
}

fn replacing<'a>(view: &View<'a>) -> Option<&'a Replacement> {
    view.seen.record.as_ref()?.replacing.as_ref()
}

fn rebuild_member(view: &View, id: u8) -> Option<Plan> {
    let (claim, pod) = (view.seen.claims.get(&id)?, view.seen.pods.get(&id));
    let answer = view.seen.answers.get(&id);
    let requested = replacing(view).is_some_and(|replacement| replacement.claim == claim.uid);
    if !claim.terminating {
        if !requested {
            return set_aside::advance(view, id, &claim.uid);
        }
        let message = format!("Discarding the volume of {} as requested", view.pod(id));
        let is_useless = view.defect(id).is_some();
        let step = Step::DeleteClaim { id, uid: claim.uid.clone() };
        let step = if is_useless { step } else { view.guard(step) };
        // A useless volume is no loss, and its rebuilding may be what frees a deleted claim.
        let is_safe = is_useless || view.has_lasting_majority(&view.voters(), Some(id));
        return is_safe.then(|| Reason::Rebuilding.step(step, message));
    }
    // The claim stays for as long as a pod on some node uses it.
    let pod = pod.filter(|pod| pod.scheduled)?;
    // The budget counts newcomers too. An eviction that it must refuse would hold up their cure.
    let is_counted =
        |id: &u8| view.seen.pods.contains_key(id) || view.seen.sets.contains_key(&Set::Voter(*id));
    let is_affordable = VOTER_IDS.filter(is_counted).all(|other| view.is_live(other));
    let how = match view.is_down(id) {
        true if requested && answer.is_none() => Removal::Force,
        true if !pod.terminating => Removal::Delete,
        false if view.is_live(id) && !view.voters().contains(&id) => Removal::Delete,
        false if view.is_live(id) && is_affordable => Removal::Evict,
        _ => return None,
    };
    view.restart(id, how, Reason::Rebuilding, "on a new volume")
}
