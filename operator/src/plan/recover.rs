//! Forced recovery, which makes one survivor's data the start of a new history. `seed` carries it out.
//!
//! 1. **It happens only on request, and only if no quorum can be serving or about to form.**
//! 2. **The survivor must be seen to hold this ensemble's data**, on a claim that outlasts its pod.
//! 3. **It loses no write that another member is seen to hold**, unless the request says so.

use std::cmp::Reverse;

use consort_admin::Status;

use super::advice::EVEN_IF_BEHIND;
use super::{Advice, Origin, Plan, Reason, Refusal, Seeding, Step, View, majority, requests};
use crate::api::names::VOTER_IDS;

/// Accepts or refuses a request at once, so that it cannot lie in wait for a later outage.
pub fn handle_request(view: &View) -> Option<Plan> {
    let request = requests::unhandled(view, |requests| &requests.recover)?;
    let mut record = view.next_record();
    record.handled.recover = Some(request.into());
    Some(match check_request(view, request) {
        Ok(survivor) => {
            record.origin = Origin::Seeding(seeding_from(view, survivor));
            // These were decided for the old history, and could cost the survivor its data.
            record.replacing = None;
            record.setting_aside.clear();
            let name = view.pod_name(survivor.id);
            let summary = format!("Recovering by force from the data of {name}");
            Reason::Recovering.step(Step::Record(record), summary)
        }
        Err(refusal) => Plan::refuse(record, format!("Not recovering from {request:?}"), refusal),
    })
}

/// The survivor that the request names, if the rules allow recovering from it.
fn check_request<'a>(view: &View<'a>, request: &str) -> Result<&'a Status, Refusal> {
    let voter = requests::named_member(view, request).filter(|id| VOTER_IDS.contains(id));
    let id = voter.ok_or(Refusal::NotAVoter)?;
    if may_have_quorum(view) {
        return Err(Refusal::MayHaveQuorum);
    }
    if view.has_terminating_claim(id) {
        return Err(Refusal::SurvivorClaimTerminating);
    }
    let survivor = view.seen.answers.get(&id).ok_or(Refusal::SurvivorSilent)?;
    if !view.is_ours(survivor) {
        return Err(Refusal::SurvivorWithoutData);
    }
    let accepts_loss = request.split('/').any(|part| part.trim() == EVEN_IF_BEHIND);
    if !accepts_loss && let Some(ahead) = furthest_ahead_of(view, survivor) {
        return Err(Refusal::SurvivorBehind {
            pod: view.pod_name(id),
            zxid: last_zxid(survivor),
            ahead: view.pod_name(ahead.id),
            ahead_zxid: last_zxid(ahead),
        });
    }
    Ok(survivor)
}

/// Rule 1.
fn may_have_quorum(view: &View) -> bool {
    let voters = view.voters();
    let may_be_serving = voters.iter().any(|&id| !view.is_down(id));
    let electing = voters.iter().filter(|&&id| view.can_vote(id) && !view.is_stuck_in_election(id));
    may_be_serving || electing.count() >= majority(voters.len())
}

/// The recovery from this survivor, for the request as it now stands.
pub fn seeding_from(view: &View, survivor: &Status) -> Seeding {
    Seeding {
        id: survivor.id,
        request: view.want.requests.recover.clone().unwrap_or_default(),
        recovering: survivor.ensemble.clone(),
        claim: view.seen.claims.get(&survivor.id).map(|claim| claim.uid.clone()),
    }
}

/// The best member to recover from, of those that answer.
pub fn furthest_voter<'a>(view: &View<'a>) -> Option<&'a Status> {
    survivors(view).filter(|answer| VOTER_IDS.contains(&answer.id)).max_by_key(|answer| {
        // The first difference decides, and `true` wins.
        let keeps_its_claim = !view.has_terminating_claim(answer.id);
        (last_zxid(answer), keeps_its_claim, view.can_vote(answer.id), Reverse(answer.id))
    })
}

/// How to ask for a recovery from the furthest voter, in a way that rule 3 lets through.
pub fn advice(view: &View, furthest: &Status) -> Advice {
    Advice::Recover {
        pod: view.pod_name(furthest.id),
        observer_ahead: furthest_ahead_of(view, furthest).map(|it| view.pod_name(it.id)),
    }
}

/// The furthest member that holds writes which `survivor` lacks. Of equals it is a voter, as a
/// person can recover from that one instead.
fn furthest_ahead_of<'a>(view: &View<'a>, survivor: &Status) -> Option<&'a Status> {
    let ahead = survivors(view).filter(|other| last_zxid(other) > last_zxid(survivor));
    ahead.max_by_key(|other| (last_zxid(other), VOTER_IDS.contains(&other.id)))
}

fn survivors<'a>(view: &View<'a>) -> impl Iterator<Item = &'a Status> {
    view.seen.answers.values().filter(|answer| view.is_ours(answer))
}

/// How far a member got. A recovery keeps all that is in the log, but release 0.1.0 tells only what
/// it has applied.
fn last_zxid(answer: &Status) -> u64 {
    answer.logged_zxid.unwrap_or(answer.zxid)
}
