//! Seeding: a Job prepares one voter's volume as the start of a history, from a backup or from the
//! data that is on it. `origin` then founds an ensemble of that one voter, and `resize` grows it.
//!
//! 1. **Every member is stopped first**, so that no server has the volume or goes on with the old
//!    history.
//! 2. **A Job that has started is seen through**, as it may have rewritten the volume already.
//! 3. **Any other is given up if its request changes or its claim goes.** So a request that cannot
//!    work can be corrected, and an empty volume never passes for the survivor's.

use super::{JobState, Origin, Plan, Reason, Seeding, Step, View, sets};

/// Holds up every later stage until the Job has succeeded, or is given up.
pub fn run_job(view: &View) -> Option<Plan> {
    let Origin::Seeding(seeding) = view.origin() else { return None };
    let reason = reason(view, seeding);
    let name = view.pod_name(seeding.id);
    Some(match view.seen.seed_job {
        Some(JobState::Running) => reason.wait(format!("A Job is preparing the volume of {name}")),
        Some(JobState::Succeeded) => {
            let step = view.record_origin(Origin::Seeded { id: seeding.id });
            reason.step(step, format!("The volume of {name} is prepared"))
        }
        Some(JobState::Pending) => give_up_if_obsolete(view, seeding).unwrap_or_else(|| {
            let job = seeding.job(&view.want.names);
            reason.wait(format!("Waiting for the pod of Job {job} to start"))
        }),
        Some(JobState::Refused | JobState::Failed) => give_up_if_obsolete(view, seeding)
            .unwrap_or_else(|| {
                Reason::SeedingFailed.wait(format!(
                    "The Job that prepares the volume of {name} failed; its log says why. Change \
                     the request, or delete the Job to try again"
                ))
            }),
        None => give_up_if_obsolete(view, seeding).unwrap_or_else(|| start_job(view, seeding)),
    })
}

/// Rule 1.
fn start_job(view: &View, seeding: &Seeding) -> Plan {
    let reason = reason(view, seeding);
    if let Some(stop) = sets::stop_all(view, reason) {
        return stop;
    }
    if view.has_pod(seeding.id) {
        return view.wait_for(&[seeding.id], reason);
    }
    let summary = format!("Starting a Job to prepare the volume of {}", view.pod_name(seeding.id));
    reason.step(Step::Seed(seeding.clone()), summary)
}

/// Rule 3. The record goes back to the origin from which the seeding began.
fn give_up_if_obsolete(view: &View, seeding: &Seeding) -> Option<Plan> {
    let request = match seeding.recovering {
        Some(_) => &view.want.requests.recover,
        None => &view.want.restore,
    };
    let has_its_claim = view.seen.claims.get(&seeding.id).is_some_and(|claim| {
        !claim.terminating && seeding.claim.as_ref().is_none_or(|uid| *uid == claim.uid)
    });
    let why = if request.as_deref().unwrap_or_default() != seeding.request {
        "the request has changed"
    } else if !has_its_claim {
        "its claim has been deleted"
    } else {
        return None;
    };
    let earlier = match seeding.recovering.clone() {
        Some(ensemble) if view.record().isolated => Origin::Copied { ensemble: Some(ensemble) },
        Some(ensemble) => Origin::Founded { ensemble },
        None => Origin::Unknown,
    };
    let name = view.pod_name(seeding.id);
    let summary = format!("No longer preparing the volume of {name}, as {why}");
    Some(reason(view, seeding).step(view.record_origin(earlier), summary))
}

fn reason(view: &View, seeding: &Seeding) -> Reason {
    if seeding.recovering.is_none() {
        Reason::Restoring
    } else if view.record().isolated {
        Reason::Moving
    } else {
        Reason::Recovering
    }
}
