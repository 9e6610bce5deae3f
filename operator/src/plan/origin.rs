//! How an ensemble comes by its history: found on kept claims, founded empty, or founded on a volume
//! that `seed` has prepared.
//!
//! 1. **Existing data always wins.** Nothing is founded or restored until every voter's volume has
//!    been seen to be empty, as a silent one may hold an earlier ensemble.
//! 2. **The founders are recorded before they are told**, each with its incarnation. An operator
//!    that dies halfway then repeats the same founding, and never starts a second one.
//! 3. **If the volumes that were to found it are lost, a person decides** what to start from.

use std::collections::BTreeMap;

use consort_admin::{Founding, Member, Role, Status};

use super::{Advice, Origin, Plan, Reason, Seeding, Step, View, home, majority, no_leader};
use crate::api::names::{VOTER_IDS, part};
use crate::json::sha256;

/// Holds up every later stage until the record names a founded ensemble.
pub fn establish(view: &View) -> Option<Plan> {
    match view.origin() {
        Origin::Unknown => Some(inspect_volumes(view)),
        Origin::Copied { ensemble } => Some(home::choose_survivor(view, ensemble.as_deref())),
        Origin::Seeded { id } => Some(inspect_seeded_volume(view, *id)),
        Origin::Founding { ensemble, founders } => Some(found(view, ensemble, founders)),
        Origin::Seeding(_) | Origin::Founded { .. } => None,
    }
}

/// Rule 1.
fn inspect_volumes(view: &View) -> Plan {
    if let Some(ensemble) = view.leader.and_then(|leader| leader.ensemble.clone()) {
        let summary = format!("The volumes hold ensemble {ensemble}, which carries on");
        return Reason::Starting.step(view.record_origin(Origin::Founded { ensemble }), summary);
    }
    if view.membership.is_some()
        && let Some(wait) = no_leader::wait_for_leader(view)
    {
        return wait;
    }

    let to_ask = VOTER_IDS.filter(|&id| view.want.includes(id) || view.has_claim(id));
    let silent: Vec<u8> = to_ask.filter(|&id| !view.answers(id)).collect();
    if !silent.is_empty() {
        let will_never_answer = silent.iter().all(|&id| view.is_damaged(id));
        let are_others_empty = view.seen.answers.values().all(|answer| answer.ensemble.is_none());
        if will_never_answer && are_others_empty {
            let summary = format!("Every volume is empty or damaged: {}", view.troubles(&silent));
            return Reason::QuorumLost.wait(summary).with_advice(Advice::RestoreBackup);
        }
        return view.wait_for_answers(&silent);
    }

    let mut voters = view.seen.answers.range(VOTER_IDS);
    voters
        .find_map(|(_, answer)| record_seeded_founder(view, answer))
        .unwrap_or_else(|| start_from_empty_volumes(view))
}

fn start_from_empty_volumes(view: &View) -> Plan {
    if let Some(request) = view.want.restore.clone() {
        let seeding = Seeding { id: 1, request, recovering: None, claim: None };
        let summary = "Every volume is empty: restoring the backup in spec.restore";
        return Reason::Restoring.step(view.record_origin(Origin::Seeding(seeding)), summary);
    }
    let answers = view.want.voter_ids().filter_map(|id| view.seen.answers.get(&id));
    let founders: BTreeMap<u8, String> =
        answers.map(|answer| (answer.id, answer.incarnation.clone())).collect();
    // Incarnations are random, so an identity made from them is too.
    let ensemble = sha256(format!("{founders:?}").as_bytes())[..16].to_owned();
    let summary = format!("Every volume is empty: founding ensemble {ensemble}");
    Reason::Founding.step(view.record_origin(Origin::Founding { ensemble, founders }), summary)
}

fn inspect_seeded_volume(view: &View, id: u8) -> Plan {
    if !view.answers(id) && !view.is_damaged(id) {
        return view.wait_for_answers(&[id]);
    }
    let answer = view.seen.answers.get(&id);
    answer.and_then(|answer| record_seeded_founder(view, answer)).unwrap_or_else(|| {
        let summary = format!("{} lacks the data that was prepared for it", view.pod_name(id));
        Reason::QuorumLost.wait(summary).with_advice(start_over(view))
    })
}

/// Makes this member the only founder, if it is seeded: it has a history, but no membership.
fn record_seeded_founder(view: &View, answer: &Status) -> Option<Plan> {
    if answer.membership.is_some() {
        return None;
    }
    let ensemble = answer.ensemble.clone()?;
    let summary =
        format!("Founding ensemble {ensemble} on the data of {}", view.pod_name(answer.id));
    let founders = BTreeMap::from([(answer.id, answer.incarnation.clone())]);
    Some(
        Reason::Founding.step(view.record_origin(Origin::Founding { ensemble, founders }), summary),
    )
}

/// Rule 2: tells the recorded founders again and again, until they have a leader.
fn found(view: &View, ensemble: &str, founders: &BTreeMap<u8, String>) -> Plan {
    let ensemble = ensemble.to_owned();
    if let Some(leader) = view.leader {
        let summary =
            format!("Ensemble {ensemble} is founded, led by {}", view.pod_name(leader.id));
        return Reason::Founding.step(view.record_origin(Origin::Founded { ensemble }), summary);
    }
    let intact = founders.iter().filter(|&(&id, incarnation)| !is_lost(view, id, incarnation));
    if intact.count() < majority(founders.len()) {
        let summary = "Most of the volumes that were to found the ensemble are gone";
        return Reason::QuorumLost.wait(summary).with_advice(start_over(view));
    }
    let member = |(&id, incarnation): (&u8, &String)| Member {
        id,
        role: Role::Voter,
        address: view.want.names.peer_address(id),
        incarnation: Some(incarnation.clone()),
    };
    let founding = Founding { ensemble, members: founders.iter().map(member).collect() };
    Reason::Founding.step(Step::Found(founding), "Waiting for the first election")
}

/// Whether the data directory that was recorded for this founder is gone, or as good as gone.
fn is_lost(view: &View, id: u8, incarnation: &str) -> bool {
    let is_going = view.has_terminating_claim(id) && !view.pod_is(id, |pod| !pod.terminating);
    let is_replaced = view.seen.answers.get(&id).is_some_and(|it| it.incarnation != incarnation);
    is_going || is_replaced || view.is_damaged(id)
}

/// Rule 3.
pub fn start_over(view: &View) -> Advice {
    Advice::DeleteRecord { config_map: view.want.names.of(part::RECORD) }
}
