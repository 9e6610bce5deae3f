//! How an ensemble comes by its history: founded empty, found on kept claims, restored from a
//! backup, or recovered from one survivor.

use std::collections::BTreeMap;

use consort_admin::{Founding, Member, Role, Status};

use super::{
    JobState, Origin, Plan, Reason, Seeding, Step, View, addressee, majority, pending, run,
};
use crate::api::names::{Set, VOTER_IDS, part};
use crate::api::request;
use crate::json::sha256;

pub fn found(view: &View) -> Option<Plan> {
    Some(match view.origin() {
        Origin::Unknown => survey(view),
        Origin::Seeded { id } => match view.seen.answers.get(id) {
            None if !view.is_damaged(*id) => await_answers(view, vec![*id]),
            answer => answer.and_then(|answer| found_on_seed(view, answer)).unwrap_or_else(|| {
                let (name, advice) = (view.pod(*id), way_out(view));
                Reason::QuorumLost
                    .wait(format!("{name} lacks the data that was prepared for it. {advice}"))
            }),
        },
        Origin::Founding { ensemble, seats } => press_founding(view, ensemble, seats),
        Origin::Seeding(_) | Origin::Founded { .. } => return None,
    })
}

/// Looks for an earlier life on every voter's volume before starting a new one.
fn survey(view: &View) -> Plan {
    let View { want, seen, .. } = view;
    if let Some(ensemble) = view.leader.and_then(|leader| leader.ensemble.clone()) {
        let message = format!("The volumes hold ensemble {ensemble}, which carries on");
        return Reason::Starting.step(view.move_to(Origin::Founded { ensemble }), message);
    }
    if let Some(plan) = await_leader(view).filter(|_| view.membership.is_some()) {
        return plan;
    }
    let asked = VOTER_IDS.filter(|id| want.includes(*id) || seen.claims.contains_key(id));
    let silent = Vec::from_iter(asked.filter(|id| !seen.answers.contains_key(id)));
    let are_blank = seen.answers.values().all(|answer| answer.ensemble.is_none());
    if !silent.is_empty() && silent.iter().all(|&id| view.is_damaged(id)) && are_blank {
        let troubles = view.troubles(silent);
        return Reason::QuorumLost.wait(format!(
            "No sound volume holds any history: {troubles}. Restore a backup into a new Ensemble"
        ));
    }
    if !silent.is_empty() {
        return await_answers(view, silent);
    }
    let voters = Vec::from_iter(seen.answers.range(VOTER_IDS).map(|(_, answer)| answer));
    if let Some(plan) = voters.iter().find_map(|answer| found_on_seed(view, answer)) {
        return plan;
    }
    if let Some(request) = want.restore.clone() {
        let seeding = Seeding { id: 1, request, recovering: None };
        let message = "Every volume is empty: restoring the backup in spec.restore";
        return Reason::Restoring.step(view.move_to(Origin::Seeding(seeding)), message);
    }
    let first = voters.iter().filter(|answer| want.includes(answer.id));
    let seats = BTreeMap::from_iter(first.map(|answer| (answer.id, answer.incarnation.clone())));
    // The directories' identities are random, so one made from them is too.
    let ensemble = sha256(format!("{seats:?}").as_bytes())[..16].to_owned();
    let message = format!("Every volume is empty: founding ensemble {ensemble}");
    Reason::Founding.step(view.move_to(Origin::Founding { ensemble, seats }), message)
}

/// Without its record the operator looks at every volume anew. After a forced recovery that came to
/// nothing, the others still hold the old history.
fn way_out(view: &View) -> String {
    let record = view.want.names.of(part::RECORD);
    format!(
        "To go on from any history on the other volumes, or else from spec.restore or afresh, delete \
         ConfigMap {record}. Members then take the operator's image, unless the spec names one"
    )
}

fn await_answers(view: &View, silent: Vec<u8>) -> Plan {
    let stuck = silent.iter().any(|&id| view.is_stuck(id));
    let reason = if stuck { Reason::FoundingStalled } else { Reason::Starting };
    reason.wait(format!("Waiting: {}", view.troubles(silent)))
}

fn found_on_seed(view: &View, seed: &Status) -> Option<Plan> {
    let ensemble = seed.ensemble.clone().filter(|_| seed.membership.is_none())?;
    let message = format!("Founding ensemble {ensemble} on the data of {}", view.pod(seed.id));
    let seats = BTreeMap::from([(seed.id, seed.incarnation.clone())]);
    Some(Reason::Founding.step(view.move_to(Origin::Founding { ensemble, seats }), message))
}

fn press_founding(view: &View, ensemble: &str, seats: &BTreeMap<u8, String>) -> Plan {
    let ensemble = ensemble.to_owned();
    if let Some(leader) = view.leader {
        let message = format!("Ensemble {ensemble} is founded, led by {}", view.pod(leader.id));
        return Reason::Founding.step(view.move_to(Origin::Founded { ensemble }), message);
    }
    let is_lost = |(id, holder): &(&u8, &String)| {
        let is_going =
            view.is_doomed(**id) && view.seen.pods.get(id).is_none_or(|pod| pod.terminating);
        is_going
            || view.is_damaged(**id)
            || view.seen.answers.get(id).is_some_and(|answer| answer.incarnation != **holder)
    };
    if seats.len() - seats.iter().filter(is_lost).count() < majority(seats.len()) {
        let advice = way_out(view);
        return Reason::QuorumLost.wait(format!(
            "Most of the volumes that were to found the ensemble are gone. {advice}"
        ));
    }
    let member = |(&id, holder): (&u8, &String)| Member {
        id,
        role: Role::Voter,
        address: view.want.names.peer_address(id),
        incarnation: Some(holder.clone()),
    };
    let founding = Founding { ensemble, members: seats.iter().map(member).collect() };
    Reason::Founding.step(Step::Found(founding), "Waiting for the first election")
}

pub fn await_leader(view: &View) -> Option<Plan> {
    if view.leader.is_some() {
        return None;
    }
    let mut voters = view.voters();
    if voters.is_empty() {
        voters.extend(VOTER_IDS.filter(|&id| view.seen.sets.contains_key(&Set::Voter(id))));
    }
    let answers = &view.seen.answers;
    let is_lost =
        |id: &u8| view.is_damaged(*id) || answers.contains_key(id) && !view.is_seated(*id);
    let (mut lost, kept): (Vec<u8>, Vec<u8>) = voters.iter().partition(|id| is_lost(id));
    // In a change of voters both sides count, and members report none that has yet to commit.
    let is_empty =
        |id: &u8| view.is_damaged(*id) || answers.get(id).is_some_and(|it| !view.is_ours(it));
    let is_unexplained = lost.is_empty() && view.membership.is_some_and(|it| it.settled);
    lost.extend(VOTER_IDS.filter(|&id| view.role(id) == Some(Role::Observer)).filter(is_empty));
    // A change that was cut short can make a lost member indispensable.
    let is_deadlock = !lost.is_empty() && kept.iter().all(|&id| view.is_deadlocked(id));
    if kept.len() < majority(voters.len()) || is_deadlock {
        let best = answers.range(VOTER_IDS).filter(|(_, answer)| view.is_ours(answer));
        let rank =
            |(id, answer): &(&u8, &Status)| (answer.epoch, answer.zxid, !view.is_doomed(**id));
        let advice = match best.max_by_key(rank) {
            Some((&id, _)) if view.is_doomed(id) => return Some(view.keep(id)),
            Some((&id, _)) => {
                format!("annotate the Ensemble {}={}", request::RECOVER, view.pod(id))
            }
            None => "restore a backup into a new Ensemble".into(),
        };
        let lost = Vec::from_iter(lost.into_iter().map(|id| view.pod(id))).join(", ");
        if is_unexplained {
            return Some(Reason::NoLeader.wait(format!(
                "No leader: check that the voters can reach one another. Only if they can, and {lost} \
                 lost a volume while being made a voter, {advice}"
            )));
        }
        return Some(Reason::QuorumLost.wait(format!(
            "No quorum forms without the former data of {lost}. Bring it back or, at the \
             risk of losing recent writes, {advice}"
        )));
    }
    let silent = Vec::from_iter(kept.into_iter().filter(|id| !answers.contains_key(id)));
    if let Some(&id) = silent.iter().find(|&&id| view.must_stay(id)) {
        return Some(view.keep(id));
    }
    Some(Reason::NoLeader.wait(match silent.is_empty() {
        true => "No leader: the voters are holding an election".into(),
        false => format!("No leader: {}", view.troubles(silent)),
    }))
}

/// Takes up or refuses a request at once, so that it cannot lie in wait for a later outage.
pub fn request_recovery(view: &View) -> Option<Plan> {
    let request = pending(view, |requests| &requests.recover)?;
    let verdict = judge_recovery(view, request);
    let record = view.amended(|record| {
        record.handled.recover = Some(request.into());
        if let Ok(seeding) = &verdict {
            record.origin = Origin::Seeding(seeding.clone());
            record.replacing = None;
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

fn judge_recovery(view: &View, request: &str) -> Result<Seeding, &'static str> {
    let id = addressee(view, request).filter(|id| VOTER_IDS.contains(id));
    let id = id.ok_or("that is not the name of a voter's pod")?;
    let voters = view.voters();
    let present =
        voters.iter().filter(|&&id| view.is_seated(id) && !view.is_deadlocked(id)).count();
    if present >= majority(voters.len()) || voters.iter().any(|&id| !view.is_down(id)) {
        return Err("the ensemble has a quorum, or may have");
    }
    if view.is_doomed(id) {
        return Err("its claim has been deleted, so stopping it would lose its data");
    }
    let answer = view.seen.answers.get(&id).ok_or("that member does not answer")?;
    let recovering = answer.ensemble.clone().filter(|_| view.is_ours(answer));
    let recovering = recovering.ok_or("that member holds none of this ensemble's data")?;
    Ok(Seeding { id, request: request.into(), recovering: Some(recovering) })
}

/// Runs the Job that restores or recovers one volume, with every member stopped.
pub fn seed(view: &View) -> Option<Plan> {
    let Origin::Seeding(seeding) = view.origin() else { return None };
    let (reason, asked) = match seeding.recovering {
        Some(_) => (Reason::Recovering, &view.want.requests.recover),
        None => (Reason::Restoring, &view.want.restore),
    };
    let (id, name) = (seeding.id, view.pod(seeding.id));
    let abandon = |why: String| {
        let before = seeding.recovering.clone().map(|ensemble| Origin::Founded { ensemble });
        reason.step(view.move_to(before.unwrap_or_default()), why)
    };
    Some(match view.seen.seed_job {
        Some(JobState::Running) => reason.wait(format!("A Job is preparing the volume of {name}")),
        Some(JobState::Succeeded) => {
            reason.step(view.move_to(Origin::Seeded { id }), format!("{name} has its data"))
        }
        _ if asked.as_ref() != Some(&seeding.request) => abandon("The request was changed".into()),
        _ if view.seen.claims.get(&id).is_none_or(|claim| claim.terminating) => {
            abandon(format!("The claim of {name} has been deleted"))
        }
        Some(JobState::Pending) => reason
            .wait(format!("Waiting for the pod of Job {} to start", seeding.job(&view.want.names))),
        Some(JobState::Failed) => Reason::SeedingFailed.wait(format!(
            "The Job that prepares the volume of {name} failed; its log says why. Change the \
             request, or delete the Job to try again"
        )),
        None => run::stop_all(view, reason).unwrap_or_else(|| match view.seen.pods.get(&id) {
            Some(_) => reason.wait(format!("Waiting: {}", view.troubles([id]))),
            None => reason.step(Step::Seed(seeding.clone()), format!("Preparing {name}'s volume")),
        }),
    })
}
