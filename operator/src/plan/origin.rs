//! How an ensemble comes by its history: founded empty, found on kept claims, restored from a
//! backup, or recovered from one survivor, as a copy is too.

use std::collections::BTreeMap;

use consort_admin::{Founding, Member, Role, Status};

use super::{
    Claim, JobState, Origin, Plan, Reason, Seeding, Step, View, home, majority, recover, run,
};
use crate::api::names::{Set, VOTER_IDS, part};
use crate::json::sha256;

pub fn found(view: &View) -> Option<Plan> {
    Some(match view.origin() {
        Origin::Unknown => survey(view),
        Origin::Copied { ensemble } => home::choose_survivor(view, ensemble.as_deref()),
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
        let seeding = Seeding { id: 1, request, recovering: None, claim: None };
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
pub fn way_out(view: &View) -> String {
    let record = view.want.names.of(part::RECORD);
    format!(
        "To go on from any history on the other volumes, or else from spec.restore or afresh, delete \
         ConfigMap {record}. Members then take the operator's image, unless the spec names one"
    )
}

pub fn await_answers(view: &View, silent: Vec<u8>) -> Plan {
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
        let advice = match recover::furthest_voter(view) {
            Some(best) if view.is_doomed(best.id) => return Some(view.keep(best.id)),
            Some(best) => recover::advice(view, best),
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

/// Runs the Job that restores or recovers one volume, with every member stopped.
pub fn seed(view: &View) -> Option<Plan> {
    let Origin::Seeding(seeding) = view.origin() else { return None };
    let is_copy = view.record().isolated;
    let (reason, asked) = match seeding.recovering {
        Some(_) if is_copy => (Reason::Moving, &view.want.requests.recover),
        Some(_) => (Reason::Recovering, &view.want.requests.recover),
        None => (Reason::Restoring, &view.want.restore),
    };
    let (id, name) = (seeding.id, view.pod(seeding.id));
    let abandon = |why: String| {
        let before = match seeding.recovering.clone() {
            Some(ensemble) if is_copy => Origin::Copied { ensemble: Some(ensemble) },
            Some(ensemble) => Origin::Founded { ensemble },
            None => Origin::Unknown,
        };
        reason.step(view.move_to(before), why)
    };
    let is_deleted = |claim: &Claim| {
        claim.terminating || seeding.claim.as_ref().is_some_and(|uid| *uid != claim.uid)
    };
    Some(match view.seen.seed_job {
        Some(JobState::Running) => reason.wait(format!("A Job is preparing the volume of {name}")),
        Some(JobState::Succeeded) => {
            reason.step(view.move_to(Origin::Seeded { id }), format!("{name} has its data"))
        }
        _ if asked.as_deref().unwrap_or_default() != seeding.request => {
            abandon("The request was changed".into())
        }
        _ if view.seen.claims.get(&id).is_none_or(is_deleted) => {
            abandon(format!("The claim of {name} has been deleted"))
        }
        Some(JobState::Pending) => reason
            .wait(format!("Waiting for the pod of Job {} to start", seeding.job(&view.want.names))),
        Some(JobState::Refused | JobState::Failed) => Reason::SeedingFailed.wait(format!(
            "The Job that prepares the volume of {name} failed; its log says why. Change the \
             request, or delete the Job to try again"
        )),
        None => run::stop_all(view, reason).unwrap_or_else(|| match view.seen.pods.get(&id) {
            Some(_) => reason.wait(format!("Waiting: {}", view.troubles([id]))),
            None => reason.step(Step::Seed(seeding.clone()), format!("Preparing {name}'s volume")),
        }),
    })
}
