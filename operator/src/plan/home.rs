//! Where an ensemble lives, and what becomes of a copy that turns up elsewhere.
//!
//! A backup tool copies volumes, Secrets and the record as they are, so the copy's members would
//! take the original's for their own. The rule is that **no member of a copy links with another
//! until it shares neither keys, identity nor addresses with the original.** That takes four phases:
//!
//! 1. Every member stops, and the peer CA is replaced.
//! 2. The voters start in isolation, to say how far each got.
//! 3. The furthest is recovered from, which gives a new identity and new addresses. If that could
//!    lose an acknowledged write, it waits for a request like any forced recovery.
//! 4. The others' data is set aside. Only then does the isolation end, because a majority of them
//!    could otherwise elect a leader on the old history.

use consort_admin::Status;

use super::{Origin, Plan, Reason, Step, Uptime, View, majority, origin, recover, sets};
use crate::api::names::VOTER_IDS;

/// Notes in the record that the Secrets, or the whole ensemble, came from elsewhere.
pub fn detect_copy(view: &View) -> Option<Plan> {
    let has_moved = has_moved(view);
    if !has_moved && !has_unrecorded_foreign_ca(view) {
        return None;
    }
    let mut record = view.next_record();
    record.foreign_roots = view.seen.peer_trust.roots.clone();
    if !has_moved {
        let summary = "The members' Secrets are those of an Ensemble elsewhere: replacing their CA";
        return Some(Reason::Moving.step(Step::Record(record), summary));
    }
    let original = match view.origin() {
        Origin::Founded { ensemble } => Some(ensemble.clone()),
        Origin::Copied { ensemble } => ensemble.clone(),
        _ => None,
    };
    record.origin = Origin::Copied { ensemble: original };
    record.home = Some(view.want.home.clone());
    record.isolated = true;
    // The original may be pinned to an image that cannot say how far its log reaches.
    record.default_image = None;
    let summary = "This is a copy of an Ensemble from elsewhere: making it an ensemble of its own";
    Some(Reason::Moving.step(Step::Record(record), summary))
}

fn has_moved(view: &View) -> bool {
    // The volumes came without their record.
    if *view.origin() == Origin::Unknown && has_foreign_addresses(view) {
        return true;
    }
    if let Some(home) = &view.record().home {
        return !home.is_same_place(&view.want.home);
    }
    // Release 0.1.0 recorded no home. Members that have been running for long live here, wherever
    // their data once came from, and upgrading the operator must not stop them.
    let is_new_here = view.seen.pods.values().all(|pod| pod.uptime != Uptime::Long);
    has_unrecorded_foreign_ca(view) || (is_new_here && has_foreign_addresses(view))
}

fn has_unrecorded_foreign_ca(view: &View) -> bool {
    view.seen.peer_trust.is_foreign && view.record().foreign_roots.is_empty()
}

fn has_foreign_addresses(view: &View) -> bool {
    view.members().iter().any(|member| member.address != view.want.names.peer_address(member.id))
}

/// Brings the home in the record up to date, for an ensemble that has not moved.
pub fn record_home(view: &View) -> Option<Step> {
    let is_due = match &view.record().home {
        Some(home) => *home != view.want.home,
        // Until some member has told the addresses in its data, this may yet prove to be a copy.
        None => view.membership.is_some(),
    };
    if !is_due {
        return None;
    }
    let mut record = view.next_record();
    record.home = Some(view.want.home.clone());
    Some(Step::Record(record))
}

/// Phase 1. Keeps every member stopped until nothing that it would mount trusts a foreign root.
pub fn replace_foreign_ca(view: &View) -> Option<Plan> {
    let foreign_roots = &view.record().foreign_roots;
    if foreign_roots.is_empty() {
        return None;
    }
    if let Some(stop) = sets::stop_all(view, Reason::Moving) {
        return Some(stop);
    }
    if let Some((&id, _)) = view.seen.pods.iter().find(|(_, pod)| !pod.overdue) {
        return Some(view.wait_for(&[id], Reason::Moving));
    }
    let trust = &view.seen.peer_trust;
    if trust.is_foreign || !foreign_roots.is_disjoint(&trust.roots) {
        return Some(Reason::Moving.wait("Waiting for certificates from a new CA"));
    }
    let mut record = view.next_record();
    record.foreign_roots.clear();
    Some(Reason::Moving.step(Step::Record(record), "The members have a CA of their own"))
}

/// Phases 2 and 3. Picks the voter whose data the copy starts from. `original` is the identity of
/// the ensemble that was copied, if the record came along.
pub fn choose_survivor(view: &View, original: Option<&str>) -> Plan {
    let silent: Vec<u8> = VOTER_IDS.filter(|&id| view.has_claim(id) && !view.answers(id)).collect();
    if silent.iter().any(|&id| !view.is_damaged(id)) {
        return view.wait_for_answers(&silent);
    }
    let Some(survivor) = recover::furthest_voter(view) else {
        return without_survivor(view, original);
    };
    if view.has_terminating_claim(survivor.id) {
        return view.wait_for_volume_rescue(survivor.id);
    }
    if !has_every_write(view, survivor) {
        let summary = "Most of the voters' data did not come with the copy. Copy it too if you can";
        return Reason::QuorumLost.wait(summary).with_advice(recover::advice(view, survivor));
    }
    if survivor.logged_zxid.is_none() {
        let summary = "The members' image does not say how far their logs reach, so the operator \
                       cannot tell which has the latest writes";
        return Reason::QuorumLost.wait(summary).with_advice(recover::advice(view, survivor));
    }
    let step = view.record_origin(Origin::Seeding(recover::seeding_from(view, survivor)));
    let summary = format!("Starting the copy from the data of {}", view.pod_name(survivor.id));
    Reason::Moving.step(step, summary)
}

fn without_survivor(view: &View, original: Option<&str>) -> Plan {
    // An observer's data counts too. Starting afresh beside it would make this look like a new copy
    // again, without end.
    let had_history = original.is_some() || view.membership.is_some();
    if had_history {
        let summary = "No voter has usable data of the ensemble that was copied";
        return Reason::QuorumLost.wait(summary).with_advice(origin::start_over(view));
    }
    let mut record = view.next_record();
    record.origin = Origin::Unknown;
    record.isolated = false;
    Reason::Moving.step(Step::Record(record), "No data came with the copy")
}

/// An acknowledged write is on a majority of the voters, and so on the furthest of any majority.
fn has_every_write(view: &View, furthest: &Status) -> bool {
    // A volume that is seeded and not yet founded holds all of its history.
    let is_seeded = furthest.membership.is_none();
    let voters = view.voters();
    is_seeded || voters.iter().filter(|&&id| view.can_vote(id)).count() >= majority(voters.len())
}

/// Phase 4. Lets the members of a copy link, once no voter holds the original's history.
pub fn end_isolation(view: &View) -> Option<Plan> {
    if !view.record().isolated {
        return None;
    }
    let mut voters = VOTER_IDS.filter(|&id| view.want.includes(id) || view.has_pod(id));
    // This stage does not wait. A silent voter may be surplus, and only `resize`, which comes next,
    // can remove it.
    if voters.any(|id| !view.answers(id) || view.has_replaced_history(id)) {
        return None;
    }
    let mut record = view.next_record();
    record.isolated = false;
    Some(Reason::Moving.step(Step::Record(record), "The copy is an ensemble of its own"))
}
