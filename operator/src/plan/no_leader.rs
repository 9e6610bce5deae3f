//! Waits while there is no leader, and says whether waiting can help. It takes no step: members
//! elect a leader unaided if they can, and anything else may lose writes.
//!
//! 1. **A voter's data counts as lost only on evidence**: it is damaged, or the voter answers from
//!    another data directory. A silent voter may come back with everything.
//! 2. **A forced recovery is advised only if waiting cannot help.** Either the voters that are not
//!    lost are too few, or all of them have run for long without electing anybody while some data
//!    is lost. The second happens if a change of voters was cut short: it needs a quorum of both the
//!    old and the new voters, and members report no change that has yet to commit.
//! 3. **A volume that is about to go is saved first**, as a recovery stops every pod.

use std::collections::BTreeSet;

use consort_admin::Role;

use super::{Advice, Plan, Reason, View, majority, recover};
use crate::api::names::VOTER_IDS;

/// Holds up every later stage until there is a leader.
pub fn wait_for_leader(view: &View) -> Option<Plan> {
    if view.leader.is_some() {
        return None;
    }
    let voters = presumed_voters(view);
    let (lost, intact): (Vec<u8>, Vec<u8>) =
        voters.iter().partition(|&&id| is_lost_voter(view, id));
    let lost_in_transit: Vec<u8> = VOTER_IDS.filter(|&id| is_lost_in_transit(view, id)).collect();

    let are_too_few = intact.len() < majority(voters.len());
    let is_any_lost = !lost.is_empty() || !lost_in_transit.is_empty();
    let is_deadlocked = is_any_lost && intact.iter().all(|&id| view.is_stuck_in_election(id));
    if are_too_few || is_deadlocked {
        Some(advise_recovery(view, &lost, &lost_in_transit))
    } else {
        Some(wait_for_election(view, &intact))
    }
}

/// The voters as the members tell them or, if none does, those that have a StatefulSet.
fn presumed_voters(view: &View) -> BTreeSet<u8> {
    let voters = view.voters();
    if voters.is_empty() { VOTER_IDS.filter(|&id| view.has_set(id)).collect() } else { voters }
}

/// Rule 1.
fn is_lost_voter(view: &View, id: u8) -> bool {
    view.is_damaged(id) || (view.answers(id) && !view.can_vote(id))
}

/// Rule 1, for a member that is on its way to or from having a vote, and may have one after all.
fn is_lost_in_transit(view: &View, id: u8) -> bool {
    let lacks_our_data = view.seen.answers.get(&id).is_some_and(|answer| !view.is_ours(answer));
    view.role(id) == Some(Role::Observer) && (view.is_damaged(id) || lacks_our_data)
}

fn advise_recovery(view: &View, lost: &[u8], lost_in_transit: &[u8]) -> Plan {
    let advice = match recover::furthest_voter(view) {
        Some(survivor) if view.has_terminating_claim(survivor.id) => {
            return view.wait_for_volume_rescue(survivor.id);
        }
        Some(survivor) => recover::advice(view, survivor),
        None => Advice::RestoreBackup,
    };
    let pods = view.pod_names(&[lost, lost_in_transit].concat());
    // No known voter is lost and no change is known of, so a network fault is the likelier cause.
    let is_only_suspected = lost.is_empty() && view.membership.is_some_and(|it| it.settled);
    let plan = if is_only_suspected {
        Reason::NoLeader.wait(format!(
            "No leader: check that the voters can reach one another. The quorum is lost only if \
             they can, and {pods} lost its volume while it was being made a voter"
        ))
    } else if pods.is_empty() {
        Reason::QuorumLost.wait("No quorum can form, as the voters' claims are gone")
    } else {
        Reason::QuorumLost.wait(format!(
            "No quorum can form without the lost data of {pods}. Bring those volumes back if you can"
        ))
    };
    plan.with_advice(advice)
}

fn wait_for_election(view: &View, intact: &[u8]) -> Plan {
    let silent: Vec<u8> = intact.iter().copied().filter(|&id| !view.answers(id)).collect();
    // Told only that the pod does not answer, a person would be likely to delete it.
    if let Some(&id) = silent.iter().find(|&&id| view.pod_protects_needed_data(id)) {
        return view.wait_for_volume_rescue(id);
    }
    if silent.is_empty() {
        Reason::NoLeader.wait("No leader: the voters are holding an election")
    } else {
        Reason::NoLeader.wait(format!("No leader: {}", view.troubles(&silent)))
    }
}
