//! Forced recovery: which survivor to advise, and whether to honour a request.

use std::cmp::Reverse;

use consort_admin::Status;

use super::{Origin, Plan, Reason, Seeding, Step, View, addressee, majority, pending};
use crate::api::names::VOTER_IDS;
use crate::api::request;

/// The part of a request that accepts a survivor which is behind another, as in `POD/even-if-behind`.
const EVEN_IF_BEHIND: &str = "even-if-behind";

/// How far a member got. A recovery keeps all that is in the log, but the released image tells only
/// what it has applied.
fn progress(answer: &Status) -> u64 {
    answer.logged_zxid.unwrap_or(answer.zxid)
}

fn survivors<'a>(view: &View<'a>) -> impl Iterator<Item = &'a Status> {
    view.seen.answers.values().filter(|answer| view.is_ours(answer))
}

/// The best member to recover from, of those that answer.
pub fn furthest_voter<'a>(view: &View<'a>) -> Option<&'a Status> {
    survivors(view).filter(|answer| VOTER_IDS.contains(&answer.id)).max_by_key(|answer| {
        (
            progress(answer),
            !view.is_doomed(answer.id),
            view.is_seated(answer.id),
            Reverse(answer.id),
        )
    })
}

/// The furthest member that holds writes which `survivor` lacks.
fn ahead_of<'a>(view: &View<'a>, survivor: &Status) -> Option<&'a Status> {
    let ahead = survivors(view).filter(|other| progress(other) > progress(survivor));
    ahead.max_by_key(|other| (progress(other), VOTER_IDS.contains(&other.id)))
}

/// How to ask for a recovery from the furthest voter. It ends with the annotation.
pub fn advice(view: &View, furthest: &Status) -> String {
    let annotate = format!("annotate the Ensemble {}={}", request::RECOVER, view.pod(furthest.id));
    match ahead_of(view, furthest) {
        None => annotate,
        Some(observer) => {
            let name = view.pod(observer.id);
            format!("even some that {name} holds, {annotate}/{EVEN_IF_BEHIND}")
        }
    }
}

/// Takes up or refuses a request at once, so that it cannot lie in wait for a later outage.
pub fn request_recovery(view: &View) -> Option<Plan> {
    let request = pending(view, |requests| &requests.recover)?;
    let verdict = judge(view, request);
    let record = view.amended(|record| {
        record.handled.recover = Some(request.into());
        if let Ok(seeding) = &verdict {
            record.origin = Origin::Seeding(seeding.clone());
            record.replacing = None;
            record.setting_aside.clear();
        }
    });
    let (reason, message) = match verdict {
        Ok(Seeding { id, .. }) => {
            (Reason::Recovering, format!("Recovering by force from the data of {}", view.pod(id)))
        }
        Err(why) => (Reason::RequestRefused, format!("Not recovering from {request:?}: {why}")),
    };
    Some(reason.step(Step::Record(record), message))
}

fn judge(view: &View, request: &str) -> Result<Seeding, String> {
    let id = addressee(view, request).filter(|id| VOTER_IDS.contains(id));
    let id = id.ok_or("that is not the name of a voter's pod")?;
    let voters = view.voters();
    let present =
        voters.iter().filter(|&&id| view.is_seated(id) && !view.is_deadlocked(id)).count();
    if present >= majority(voters.len()) || voters.iter().any(|&id| !view.is_down(id)) {
        return Err("the ensemble has a quorum, or may have".into());
    }
    if view.is_doomed(id) {
        return Err("its claim has been deleted, so stopping it would lose its data".into());
    }
    let answer = view.seen.answers.get(&id).ok_or("that member does not answer")?;
    if !view.is_ours(answer) {
        return Err("that member holds none of this ensemble's data".into());
    }
    let accepts_loss = request.split('/').any(|part| part.trim() == EVEN_IF_BEHIND);
    if let Some(ahead) = ahead_of(view, answer).filter(|_| !accepts_loss) {
        return Err(format!(
            "it got to zxid {:#x}, and {} to {:#x}. To give up the writes in between, ask for \
             {}/{EVEN_IF_BEHIND}",
            progress(answer),
            view.pod(ahead.id),
            progress(ahead),
            view.pod(id),
        ));
    }
    Ok(seeding(view, answer))
}

/// The recovery from this survivor, for the request as it now stands.
pub fn seeding(view: &View, survivor: &Status) -> Seeding {
    Seeding {
        id: survivor.id,
        request: view.want.requests.recover.clone().unwrap_or_default(),
        recovering: survivor.ensemble.clone(),
        claim: view.seen.claims.get(&survivor.id).map(|claim| claim.uid.clone()),
    }
}
