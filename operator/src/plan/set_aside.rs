//! Rebuilding a member whose data is of no use, without destroying that data. A member that stopped
//! for a differing digest may hold the only right copy, and one that a recovery left behind may hold
//! writes that the survivor lacked.
//!
//! A Job beside the member's pod moves the files into a subdirectory of their volume, as soon as no
//! server has them locked. The member then starts empty, and catches up.

use super::{JobState, Plan, Reason, Removal, SetAside, Step, View};
use crate::api::request;

/// Damage to a voter within so many seconds of the last is taken to have the same cause.
pub const DAMAGE_WINDOW: i64 = 24 * 60 * 60;

/// Notes each Job that has succeeded, and drops from the record what is finished or no longer needed.
pub fn tidy(view: &View) -> Option<Plan> {
    let View { want, seen, .. } = view;
    let is_over = |id: u8, claim: &str| {
        let has_claim = seen.claims.get(&id).is_some_and(|it| it.uid == claim && !it.terminating);
        let has_left = !want.includes(id) && !seen.pods.contains_key(&id);
        !has_claim || has_left || view.is_live(id)
    };
    let record = view.amended(|record| {
        record.setting_aside.retain(|&id, task| {
            if is_over(id, &task.claim) {
                return false;
            }
            if seen.set_aside_jobs.get(&id) != Some(&JobState::Succeeded) {
                return true;
            }
            let Some(pod) = seen.pods.get(&id) else { return false };
            let last_pod = task.last_pod.get_or_insert_with(|| pod.uid.clone());
            *last_pod == pod.uid && !seen.answers.contains_key(&id)
        });
        record.held.retain(|id, claim| !is_over(*id, claim));
    });
    (*record != *view.record()).then(|| {
        Reason::Rebuilding.step(Step::Record(record), "Noting how far the rebuilding has got")
    })
}

/// The next step for a member that the ensemble can spare, and whose claim has this UID.
pub fn advance(view: &View, id: u8, claim: &str) -> Option<Plan> {
    let why = view.defect(id)?;
    let name = view.pod(id);
    let Some(task) = view.record().setting_aside.get(&id) else {
        return begin(view, id, claim, why);
    };
    view.seen.pods.get(&id).filter(|pod| !pod.terminating)?;
    match view.seen.set_aside_jobs.get(&id) {
        None => {
            let message = format!("Starting a Job to set aside the data of {name}");
            Some(Reason::Rebuilding.step(Step::SetAside(id, task.clone()), message))
        }
        Some(JobState::Running) if view.is_superseded(id) => {
            view.restart(id, Removal::Delete, Reason::Rebuilding, "to unlock its data")
        }
        Some(JobState::Succeeded) => {
            view.restart(id, Removal::Delete, Reason::Rebuilding, "on its emptied volume")
        }
        // Only the Job's own word shows that the volume has no room, or is failing.
        Some(JobState::Refused) if view.want.may_delete_claims => {
            let message =
                format!("Discarding the volume of {name}, whose data cannot be set aside");
            Some(Reason::Rebuilding.step(Step::DeleteClaim { id, uid: claim.into() }, message))
        }
        Some(JobState::Pending | JobState::Running | JobState::Refused | JobState::Failed) => None,
    }
}

fn begin(view: &View, id: u8, claim: &str, why: &str) -> Option<Plan> {
    let (now, name) = (view.seen.now, view.pod(id));
    if view.record().held.contains_key(&id) {
        return None;
    }
    let damaged = Vec::from_iter(damaged_voters(view));
    let is_damaged_voter = damaged.contains(&id);
    let follows_another = view.record().last_damage.is_some_and(|then| now - then < DAMAGE_WINDOW);
    let is_beside_another = damaged.len() > 1 || !view.record().held.is_empty();
    if is_damaged_voter && (follows_another || is_beside_another) {
        let record = view.amended(|record| {
            record.last_damage = Some(now);
            let claims = view.seen.claims.iter().filter(|(id, _)| damaged.contains(id));
            record.held.extend(claims.map(|(&id, claim)| (id, claim.uid.clone())));
        });
        return Some(Reason::RebuildHeld.step(Step::Record(record), held_message(view, id)));
    }
    let record = view.amended(|record| {
        record
            .setting_aside
            .insert(id, SetAside { claim: claim.into(), since: now, last_pod: None });
        if is_damaged_voter {
            record.last_damage = Some(now);
        }
    });
    let message = format!("Setting aside the data of {name}, as {why}");
    Some(Reason::Rebuilding.step(Step::Record(record), message))
}

/// The wanted voters that are damaged, and not yet being rebuilt.
fn damaged_voters(view: &View) -> impl Iterator<Item = u8> {
    let is_in_hand = |id: &u8| view.is_doomed(*id) || view.record().setting_aside.contains_key(id);
    view.want.voter_ids().filter(move |id| view.is_damaged(*id) && !is_in_hand(id))
}

/// Holds up every other change while a member's rebuilding waits for a person.
pub fn await_person(view: &View) -> Option<Plan> {
    view.want.ids().filter(|&id| view.can_spare(id)).find_map(|id| {
        if view.record().held.contains_key(&id) {
            return Some(Reason::RebuildHeld.wait(held_message(view, id)));
        }
        let task = view.record().setting_aside.get(&id)?;
        let job_state = view.seen.set_aside_jobs.get(&id);
        let has_failed = matches!(job_state, Some(JobState::Refused | JobState::Failed));
        (has_failed && view.defect(id).is_some()).then(|| {
            let (job, name) = (task.job(&view.want.names, id), view.pod(id));
            Reason::RebuildHeld.wait(format!(
                "Job {job} could not set aside the data of {name}; its log or its Events say why. \
                 Make room, or correct that, and delete the Job or, to discard the volume, annotate the Ensemble {}={name}",
                request::REPLACE
            ))
        })
    })
}

fn held_message(view: &View, id: u8) -> String {
    let name = view.pod(id);
    format!(
        "Not rebuilding {name}: it is not the first voter to be damaged within a day, so the fault \
         may lie with those that still serve. Find the cause and then, to discard its volume, \
         annotate the Ensemble {}={name}",
        request::REPLACE
    )
}
