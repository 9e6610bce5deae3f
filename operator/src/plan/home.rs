//! Where an ensemble lives, and what becomes of a copy that turns up elsewhere.
//!
//! A backup tool copies volumes, Secrets and the record as they are, so the copy's members would
//! take the original's for their own. It becomes an ensemble of its own in four stages:
//!
//! 1. Every member stops, and the peer CA is replaced.
//! 2. The voters start in isolation, to say how far each got.
//! 3. The furthest is recovered from, which gives a new identity and new addresses.
//! 4. The others' data is set aside. Only then does the isolation end, because a majority of them
//!    could otherwise elect a leader on the old history.

use consort_admin::Status;

use super::{Origin, Plan, Reason, Step, Uptime, View, majority, origin, recover, run};
use crate::api::names::VOTER_IDS;

/// Notes in the record that the Secrets, or the whole ensemble, came from elsewhere.
pub fn arrive(view: &View) -> Option<Plan> {
    let has_moved = has_moved(view);
    if !has_moved && !has_unnoted_foreign_keys(view) {
        return None;
    }
    let record = view.amended(|record| {
        record.foreign_roots = view.seen.peer_trust.roots.clone();
        if has_moved {
            let ensemble = match &record.origin {
                Origin::Founded { ensemble } => Some(ensemble.clone()),
                Origin::Copied { ensemble } => ensemble.clone(),
                _ => None,
            };
            record.origin = Origin::Copied { ensemble };
            record.home = Some(view.want.home.clone());
            record.isolated = true;
            // The original may hold on to an image that cannot say how far its log reaches.
            record.default_image = None;
        }
    });
    let message = match has_moved {
        true => "This is a copy of an Ensemble from elsewhere: making it an ensemble of its own",
        false => "The members' Secrets are those of an Ensemble elsewhere: replacing their CA",
    };
    Some(Reason::Moving.step(Step::Record(record), message))
}

fn has_unnoted_foreign_keys(view: &View) -> bool {
    view.seen.peer_trust.is_foreign && view.record().foreign_roots.is_empty()
}

fn has_moved(view: &View) -> bool {
    if *view.origin() == Origin::Unknown && has_foreign_addresses(view) {
        return true;
    }
    match &view.record().home {
        Some(home) => !home.is_same_place(&view.want.home),
        // The record is older than homes. Members that have been running for long live here,
        // wherever their data once came from, and upgrading the operator must not stop them.
        None => {
            let is_new_here = view.seen.pods.values().all(|pod| pod.uptime != Uptime::Long);
            has_unnoted_foreign_keys(view) || is_new_here && has_foreign_addresses(view)
        }
    }
}

fn has_foreign_addresses(view: &View) -> bool {
    let mut members = view.membership.iter().flat_map(|membership| &membership.members);
    members.any(|member| member.address != view.want.names.peer_address(member.id))
}

/// Brings the home in the record up to date, for an ensemble that has not moved. A record that is
/// older than homes waits until some member has told the addresses in its data.
pub fn note(view: &View) -> Option<Step> {
    let is_due = match &view.record().home {
        Some(home) => *home != view.want.home,
        None => view.membership.is_some(),
    };
    is_due.then(|| Step::Record(view.amended(|record| record.home = Some(view.want.home.clone()))))
}

/// Keeps every member stopped until nothing that it would mount trusts a foreign root.
pub fn replace_keys(view: &View) -> Option<Plan> {
    let (foreign, trust) = (&view.record().foreign_roots, &view.seen.peer_trust);
    if foreign.is_empty() {
        return None;
    }
    if let Some(stop) = run::stop_all(view, Reason::Moving) {
        return Some(stop);
    }
    if let Some((&id, _)) = view.seen.pods.iter().find(|(_, pod)| !pod.overdue) {
        return Some(Reason::Moving.wait(format!("Waiting: {}", view.troubles([id]))));
    }
    if trust.is_foreign || !foreign.is_disjoint(&trust.roots) {
        return Some(Reason::Moving.wait("Waiting for certificates from a new CA"));
    }
    let record = view.amended(|record| record.foreign_roots.clear());
    Some(Reason::Moving.step(Step::Record(record), "The members have a CA of their own"))
}

/// Picks the voter whose data the copy starts from. `ensemble` is the one that it is a copy of.
pub fn choose_survivor(view: &View, ensemble: Option<&str>) -> Plan {
    let View { seen, .. } = view;
    let copied = seen.claims.range(VOTER_IDS).map(|(&id, _)| id);
    let silent = Vec::from_iter(copied.filter(|id| !seen.answers.contains_key(id)));
    if silent.iter().any(|&id| !view.is_damaged(id)) {
        return origin::await_answers(view, silent);
    }
    let Some(survivor) = recover::furthest_voter(view) else {
        // An observer's data alone would make this look like a fresh copy again, without end.
        if ensemble.is_none() && view.membership.is_none() {
            let record = view.amended(|record| {
                record.origin = Origin::Unknown;
                record.isolated = false;
            });
            return Reason::Moving.step(Step::Record(record), "No history came with the copy");
        }
        let advice = origin::way_out(view);
        return Reason::QuorumLost
            .wait(format!("No sound volume holds the ensemble that was copied. {advice}"));
    };
    if view.is_doomed(survivor.id) {
        return view.keep(survivor.id);
    }
    if !has_every_write(view, survivor) {
        return Reason::QuorumLost.wait(format!(
            "Most of the voters' data did not come with the copy. Copy it too or, at the risk of \
             losing recent writes, {}",
            recover::advice(view, survivor)
        ));
    }
    if survivor.logged_zxid.is_none() {
        return Reason::QuorumLost.wait(format!(
            "The members' image does not say how far their logs reach, so the furthest is in \
             doubt. At the risk of losing the latest writes, {}",
            recover::advice(view, survivor)
        ));
    }
    let seeding = recover::seeding(view, survivor);
    let message = format!("Starting the copy from the data of {}", view.pod(survivor.id));
    Reason::Moving.step(view.move_to(Origin::Seeding(seeding)), message)
}

/// An acknowledged write is on a majority of the voters, and so on the furthest of any majority.
fn has_every_write(view: &View, furthest: &Status) -> bool {
    let is_seed = furthest.membership.is_none();
    let voters = view.voters();
    is_seed || voters.iter().filter(|&&id| view.is_seated(id)).count() >= majority(voters.len())
}

/// Lets the members of a copy link, once no voter holds the original's history.
pub fn end_isolation(view: &View) -> Option<Plan> {
    let running = view.seen.pods.range(VOTER_IDS).map(|(&id, _)| id);
    let is_clear = |id| view.seen.answers.contains_key(&id) && !view.is_superseded(id);
    let is_due = view.record().isolated && view.want.voter_ids().chain(running).all(is_clear);
    is_due.then(|| {
        let record = view.amended(|record| record.isolated = false);
        Reason::Moving.step(Step::Record(record), "The copy is an ensemble of its own")
    })
}
