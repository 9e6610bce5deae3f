//! What must hold after every step, and once a run has settled.

use std::collections::BTreeSet;

use consort_admin::Role;
use consort_operator::api::names::{Set, VOTER_IDS};
use consort_operator::plan::{FaultKind, Observed, Origin, Plan, Pod, Reason, Removal, Step};

use crate::cluster::BAD;
use crate::{Intent, Run};

/// The truth about the cluster just before a step lands.
pub struct Before {
    had_quorum: bool,
    /// As [`crate::Cluster::has_data`].
    had_data: bool,
    /// As [`crate::Cluster::holds_data`].
    held_data: bool,
    had_lone_voter: bool,
    /// A stop that the spec asks for had begun.
    was_stopping: bool,
    /// No pod had been deleted since the operator looked.
    were_pods_as_seen: bool,
    /// The voter whose volume was being seeded, if that volume was sound.
    survivor: Option<u8>,
}

impl Run {
    pub fn before_step(&self, seen: &Observed) -> Before {
        let cluster = &self.cluster;
        let had_lone_voter = cluster.servers.ids(Role::Voter).len() == 1;
        let survivor = match cluster.record.as_ref().map(|record| &record.origin) {
            Some(Origin::Seeding(seeding)) => Some(seeding.id),
            _ => None,
        };
        Before {
            // Voters that run in isolation make no quorum, however many they are.
            had_quorum: cluster.has_quorum() && (had_lone_voter || !cluster.servers.isolated),
            had_data: cluster.has_data(),
            held_data: cluster.holds_data(),
            had_lone_voter,
            was_stopping: cluster.is_stopping() && self.want.stopped,
            were_pods_as_seen: seen.pods.iter().all(|(id, pod)| {
                cluster.pods.get(id).is_some_and(|now| {
                    now.state.uid == pod.uid && now.state.terminating == pod.terminating
                })
            }),
            survivor: survivor.filter(|&id| cluster.disk(id).is_some()),
        }
    }

    /// For a step that has just landed, with no fault since it was planned.
    pub fn check_step(&self, intent: &Intent, before: &Before) {
        self.quorum_is_kept(&intent.plan, before);
        self.eviction_adds_to_no_failure(&intent.plan, before);
        self.data_is_kept(&intent.plan, before);
        failing_revision_does_not_spread(intent);
    }

    fn quorum_is_kept(&self, plan: &Plan, before: &Before) {
        let restarts_lone_voter =
            before.had_lone_voter && matches!(plan.step, Step::Restart { .. });
        // A late step can land in the midst of a stop that was asked for.
        let is_excused = may_stop_everyone(plan) || before.was_stopping || restarts_lone_voter;
        if before.had_quorum && !is_excused {
            assert!(self.cluster.has_quorum(), "{plan:?} cost the quorum");
        }
    }

    fn eviction_adds_to_no_failure(&self, plan: &Plan, before: &Before) {
        let Step::Restart { id, how: Removal::Evict, .. } = plan.step else { return };
        let runs = |id| self.cluster.pods.get(&id).is_some_and(|pod| pod.running);
        let mut down = self.cluster.servers.ids(Role::Voter);
        down.retain(|&other| other != id && !runs(other));
        if before.were_pods_as_seen {
            assert!(down.is_empty(), "{plan:?} took a serving member while {down:?} were down");
        }
    }

    fn data_is_kept(&self, plan: &Plan, before: &Before) {
        if before.had_data {
            assert!(self.cluster.has_data(), "{plan:?} cost the data");
        }
        if before.held_data && !may_stop_everyone(plan) {
            assert!(self.cluster.holds_data(), "{plan:?} let go of the data");
        }
        if let Some(id) = before.survivor {
            assert!(self.cluster.disk(id).is_some(), "{plan:?} lost the survivor's data");
        }
    }

    pub fn check_settled(&self) {
        let Self { cluster, want, .. } = self;
        let members = [cluster.servers.ids(Role::Voter), cluster.servers.ids(Role::Observer)];
        assert_eq!(members[0], Vec::from_iter(want.voter_ids()));
        assert_eq!(members.concat(), Vec::from_iter(want.ids()));
        for id in want.ids() {
            let revision = want.revision(Set::of(id));
            assert_eq!(cluster.pods[&id].state.revision, revision);
            assert_eq!(cluster.sets[&Set::of(id)].revision, revision);
        }
        assert!(cluster.sets.keys().eq(&BTreeSet::from_iter(want.ids().map(Set::of))));
        assert_eq!(cluster.budget, (want.voters > 1).then_some(want.voters / 2 + 1));
        assert!(cluster.has_quorum());
        self.check_settled_copy();
    }
}

fn may_stop_everyone(plan: &Plan) -> bool {
    matches!(plan.reason, Reason::Stopping | Reason::Recovering | Reason::Moving)
}

pub fn claim_goes_only_if_allowed(Intent { plan, want, seen, .. }: &Intent) {
    let Step::DeleteClaim { uid, .. } = &plan.step else { return };
    let replacing = seen.record.as_ref().and_then(|record| record.replacing.as_ref());
    let is_asked = replacing.is_some_and(|replacement| replacement.claim == *uid);
    assert!(is_asked || want.may_delete_claims, "{plan:?} ignored reclaim: Retain");
}

fn failing_revision_does_not_spread(Intent { plan, want, seen, .. }: &Intent) {
    let Step::Update(Set::Voter(id)) = plan.step else { return };
    let has_revision = |pod: &Pod| pod.revision == want.voter_revision;
    let shows_it_to_fail = |pod: &Pod| {
        let is_failing = pod.fault.as_ref().is_some_and(|it| it.kind == FaultKind::Failing);
        has_revision(pod) && is_failing && !pod.terminating
    };
    let is_known_bad = want.voter_revision.starts_with(BAD)
        && seen.pods.range(VOTER_IDS).any(|(_, pod)| shows_it_to_fail(pod));
    let has_it_already = seen.pods.get(&id).is_some_and(has_revision);
    assert!(!is_known_bad || has_it_already, "{plan:?} spread a revision that is seen to fail");
}
