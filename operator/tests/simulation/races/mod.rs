//! The races and deadlocks that random runs have found, each told as a story. Every step in them
//! also goes through `checks`.

mod deleted_claims;
mod late_steps;
mod outages;
mod starts;
mod updates;

use consort_admin::Role;
use consort_operator::plan::Step;

fn is_promotion(step: &Step) -> bool {
    let Step::Reconfigure { change, .. } = step else { return false };
    change.set.iter().any(|member| member.role == Role::Voter)
}

/// Only for a scale-down, as a new member is added with the same change.
fn is_demotion(step: &Step) -> bool {
    let Step::Reconfigure { change, .. } = step else { return false };
    change.set.iter().any(|member| member.role == Role::Observer)
}
