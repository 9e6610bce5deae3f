//! The ensemble version in force, and the members that keep it from rising.

use std::collections::BTreeSet;

use consort_admin::Status;
use serde::Serialize;

use super::Member;
use super::probe::metric;

/// A Consort member that names no version runs a release from before there were any.
const FIRST_VERSION: u32 = 1;

/// What one Consort member says of the ensemble version.
#[derive(Clone, Serialize)]
pub struct Versions {
    #[serde(rename = "ensembleVersion")]
    in_force: u32,
    #[serde(rename = "supportedEnsembleVersion")]
    supported: u32,
    /// Only a leader fills this, and only if its own release has versions.
    #[serde(skip)]
    held_back_by: Vec<u8>,
}

impl Versions {
    /// From a Consort member's answer to `mntr`.
    pub fn from_mntr(mntr: &str) -> Self {
        let ids: String = metric(mntr, "ensemble_version_held_back_by").unwrap_or_default();
        Self {
            in_force: metric(mntr, "ensemble_version").unwrap_or(FIRST_VERSION),
            supported: metric(mntr, "supported_ensemble_version").unwrap_or(FIRST_VERSION),
            held_back_by: ids.split(',').filter_map(|id| id.parse().ok()).collect(),
        }
    }

    /// From a member's status page.
    pub fn from_page(status: &Status) -> Self {
        let reported = status.ensemble_version.as_ref();
        Self {
            in_force: reported.map_or(FIRST_VERSION, |reported| reported.in_force),
            supported: reported.map_or(FIRST_VERSION, |reported| reported.supported),
            held_back_by: reported.iter().flat_map(|it| &it.held_back_by).map(|it| it.id).collect(),
        }
    }
}

/// Whether the members run Consort, and none of them reported the ensemble version.
pub fn is_unknown(members: &[Member]) -> bool {
    members.iter().any(|member| member.is_consort)
        && members.iter().all(|member| member.versions.is_none())
}

/// A sentence on the version in force and who holds it back. `None` if no member reported it.
pub fn summary(members: &[Member]) -> Option<String> {
    let reported = || members.iter().filter_map(|member| member.versions.as_ref());
    let in_force = reported().map(|versions| versions.in_force).max()?;

    // During a roll the leader often still runs the older release, which names nobody. So once
    // any member supports a later version, each member that does not is named too.
    let mut holders =
        BTreeSet::from_iter(reported().flat_map(|it| it.held_back_by.iter().copied()));
    let is_at_its_limit =
        |member: &Member| member.versions.as_ref().is_some_and(|it| it.supported <= in_force);
    if reported().any(|versions| versions.supported > in_force) {
        let at_their_limit = members.iter().filter(|member| is_at_its_limit(member));
        holders.extend(at_their_limit.filter_map(|member| member.id));
    }

    let describe = |id: u8| match members.iter().find(|member| member.id == Some(id)) {
        Some(member) if is_at_its_limit(member) => format!("member {id} (supports no later one)"),
        Some(member) if member.has_answered() => format!("member {id} (not caught up)"),
        _ => format!("member {id} (unreachable)"),
    };
    let holders = Vec::from_iter(holders.into_iter().map(describe));
    Some(if holders.is_empty() {
        format!("Ensemble version {in_force}")
    } else {
        format!("Ensemble version {in_force}, held back by {}", holders.join(", "))
    })
}
