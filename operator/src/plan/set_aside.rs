//! Rebuilding a member whose data is unusable, without destroying that data.
//!
//! A Job beside the member's pod moves the files into a subdirectory of their volume, as soon as no
//! server has them locked. The member then starts empty, and catches up.
//!
//! 1. **Unusable data is kept.** A member that stopped for a differing digest may hold the only
//!    right copy, and one that a forced recovery left behind may hold writes that the survivor
//!    lacked. Its claim is deleted unasked only if the Job finds no room and the spec allows it.
//! 2. **A second damaged voter waits for a person.** The fault may then lie with the voters that
//!    still serve, and rebuilding from them would spread it.

use super::{Advice, Claim, JobState, Plan, Reason, Removal, SetAside, Step, View};

/// Damage to a voter within so many seconds of the last is taken to have the same cause.
pub const DAMAGE_WINDOW: i64 = 24 * 60 * 60;

/// The next step for a member whose data is unusable, and that the ensemble can spare.
pub fn next_step(view: &View, id: u8, claim: &Claim) -> Option<Plan> {
    let Some(task) = view.record().setting_aside.get(&id) else { return begin(view, id, claim) };
    // The Job runs on the node of the member's pod.
    if !view.pod_is(id, |pod| !pod.terminating) {
        return None;
    }
    let name = view.pod_name(id);
    match view.seen.set_aside_jobs.get(&id) {
        None => {
            let summary = format!("Starting a Job to set aside the data of {name}");
            Some(Reason::Rebuilding.step(Step::SetAside(id, task.clone()), summary))
        }
        // Unlike a server with damaged data, this one keeps running, and holds the lock.
        Some(JobState::Running) if view.has_replaced_history(id) => {
            view.restart(id, Removal::Delete, Reason::Rebuilding, "to unlock its data")
        }
        Some(JobState::Succeeded) => {
            view.restart(id, Removal::Delete, Reason::Rebuilding, "on its emptied volume")
        }
        // Only the Job's own word shows that the volume has no room. `record_progress` runs first
        // and drops a task whose claim was replaced, so this is the claim that the Job refused.
        Some(JobState::Refused) if view.want.may_delete_claims => {
            let step = Step::DeleteClaim { id, uid: claim.uid.clone() };
            let summary = format!("Deleting the claim of {name}, whose data cannot be set aside");
            Some(Reason::Rebuilding.step(step, summary))
        }
        Some(JobState::Pending | JobState::Running | JobState::Refused | JobState::Failed) => None,
    }
}

/// Records that the member's data is to be set aside, or that rule 2 forbids it.
fn begin(view: &View, id: u8, claim: &Claim) -> Option<Plan> {
    if view.record().held.contains_key(&id) {
        return None;
    }
    let now = view.seen.now;
    let mut record = view.next_record();
    let damaged = newly_damaged_voters(view);
    if damaged.contains(&id) {
        let follows_another = record.last_damage.is_some_and(|then| now - then < DAMAGE_WINDOW);
        let is_beside_another = damaged.len() > 1 || !record.held.is_empty();
        record.last_damage = Some(now);
        if follows_another || is_beside_another {
            let claims = view.seen.claims.iter().filter(|(id, _)| damaged.contains(id));
            record.held.extend(claims.map(|(&id, claim)| (id, claim.uid.clone())));
            return Some(hold(view, id, Step::Record(record)));
        }
    }
    let task = SetAside { claim: claim.uid.clone(), since: now, last_pod: None };
    record.setting_aside.insert(id, task);
    let why = if view.is_damaged(id) { "it is damaged" } else { "its history has been replaced" };
    let summary = format!("Setting aside the data of {}, as {why}", view.pod_name(id));
    Some(Reason::Rebuilding.step(Step::Record(record), summary))
}

/// The wanted voters that are damaged, and not yet being rebuilt.
fn newly_damaged_voters(view: &View) -> Vec<u8> {
    let is_being_rebuilt =
        |id| view.has_terminating_claim(id) || view.record().setting_aside.contains_key(&id);
    view.want.voter_ids().filter(|&id| view.is_damaged(id) && !is_being_rebuilt(id)).collect()
}

/// Notes each Job that has succeeded, and drops from the record what is finished or no longer needed.
pub fn record_progress(view: &View) -> Option<Plan> {
    let mut record = view.next_record();
    record.held.retain(|&id, claim| still_needs_rebuild(view, id, claim));
    record.setting_aside.retain(|&id, task| {
        if !still_needs_rebuild(view, id, &task.claim) {
            return false;
        }
        if view.seen.set_aside_jobs.get(&id) != Some(&JobState::Succeeded) {
            return true;
        }
        // The task stays until the member has started again. Without it, the exit that the old
        // data caused would be taken for new damage.
        let Some(pod) = view.seen.pods.get(&id) else { return false };
        let last_pod = task.last_pod.get_or_insert_with(|| pod.uid.clone());
        *last_pod == pod.uid && !view.answers(id)
    });
    if *record == *view.record() {
        return None;
    }
    Some(Reason::Rebuilding.step(Step::Record(record), "Recording the progress of a rebuild"))
}

/// Whether the member is still out of service on the claim with this UID.
fn still_needs_rebuild(view: &View, id: u8, claim: &str) -> bool {
    let keeps_claim =
        view.seen.claims.get(&id).is_some_and(|it| it.uid == claim && !it.terminating);
    let is_scaled_away = !view.want.includes(id) && !view.has_pod(id);
    keeps_claim && !is_scaled_away && !view.is_live(id)
}

/// Holds up every resize and rolling update while a wanted member's rebuild waits for a person.
pub fn wait_for_person(view: &View) -> Option<Plan> {
    // A member that cannot be spared would not be replaced on request either, so the advice would
    // mislead. Later stages report what is down.
    view.want.ids().filter(|&id| view.can_spare(id)).find_map(|id| {
        if view.record().held.contains_key(&id) {
            Some(hold(view, id, Step::Nothing))
        } else {
            report_failed_job(view, id)
        }
    })
}

fn report_failed_job(view: &View, id: u8) -> Option<Plan> {
    let task = view.record().setting_aside.get(&id)?;
    let state = view.seen.set_aside_jobs.get(&id)?;
    if !matches!(state, JobState::Refused | JobState::Failed) || !view.has_unusable_data(id) {
        return None;
    }
    let pod = view.pod_name(id);
    let summary = format!(
        "Job {} could not set aside the data of {pod}; its log or its Events say why. Make room on \
         the volume or fix that cause, then delete the Job to try again",
        task.job(&view.want.names, id)
    );
    Some(Reason::RebuildHeld.wait(summary).with_advice(Advice::Replace { pod }))
}

fn hold(view: &View, id: u8, step: Step) -> Plan {
    let pod = view.pod_name(id);
    let summary = format!(
        "Not rebuilding {pod}: it is not the first voter to be damaged within a day, so the fault \
         may lie with those that still serve. Find the cause first"
    );
    Reason::RebuildHeld.step(step, summary).with_advice(Advice::Replace { pod })
}
