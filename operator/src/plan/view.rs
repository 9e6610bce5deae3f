//! What follows from the facts: who leads, who votes, and what state each member is in.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use consort_admin::{Member, Membership, ProblemKind, Role, ServerState, Status};

use super::{FaultKind, Observed, Origin, Pod, Record, Step, Uptime, Wanted};
use crate::api::names::Set;

/// The facts of one pass, and the questions that stages ask of them.
pub struct View<'a> {
    /// What the spec asks for.
    pub want: &'a Wanted,
    /// What exists.
    pub seen: &'a Observed,
    /// The answer of the member that leads this ensemble in the latest epoch, if one does.
    pub leader: Option<&'a Status>,
    /// The leader's, or else the latest that any member knows.
    pub membership: Option<&'a Membership>,
}

/// The size of a quorum of so many voters.
pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

/// The ensemble as a whole.
impl<'a> View<'a> {
    /// Finds the leader and the membership. Members with another ensemble's data have no say.
    pub fn new(want: &'a Wanted, seen: &'a Observed) -> Self {
        let mut view = Self { want, seen, leader: None, membership: None };
        let ours: Vec<&Status> = seen.answers.values().filter(|it| view.is_ours(it)).collect();

        // A deposed leader goes on claiming the title for a moment, in an earlier epoch.
        let serving = || ours.iter().copied().filter(|answer| answer.serving);
        let latest_epoch = serving().map(|answer| answer.epoch).max();
        view.leader = serving().find(|answer| {
            answer.state == ServerState::Leading
                && answer.membership.is_some()
                && Some(answer.epoch) == latest_epoch
        });

        view.membership = match view.leader {
            Some(leader) => leader.membership.as_ref(),
            None => {
                let known = ours.iter().filter_map(|answer| answer.membership.as_ref());
                known.max_by_key(|membership| membership.version)
            }
        };
        view
    }

    /// The members of the committed membership, or none if no member has told it.
    pub fn members(&self) -> &'a [Member] {
        self.membership.map_or(&[], |membership| &membership.members)
    }

    /// The voters of the committed membership.
    pub fn voters(&self) -> BTreeSet<u8> {
        let voters = self.members().iter().filter(|member| member.role == Role::Voter);
        voters.map(|member| member.id).collect()
    }

    /// There is a leader, and the last change of membership that it has applied is complete. A
    /// later one may be logged and not yet committed, so steps still name the version.
    pub(super) fn has_settled_membership(&self) -> bool {
        self.leader.is_some() && self.membership.is_some_and(|membership| membership.settled)
    }

    /// The stored record, or a blank one if there is none yet.
    pub(super) fn record(&self) -> &'a Record {
        static BLANK: LazyLock<Record> = LazyLock::new(Record::default);
        self.seen.record.as_ref().unwrap_or(&BLANK)
    }

    pub(super) fn origin(&self) -> &'a Origin {
        &self.record().origin
    }

    /// A copy of the record to change and write back, or the first record if there is none yet.
    pub(super) fn next_record(&self) -> Box<Record> {
        let first = || Record {
            // Requests that came with the manifest were meant for an earlier Ensemble of this name.
            handled: self.want.requests.clone(),
            home: Some(self.want.home.clone()),
            ..Record::default()
        };
        Box::new(self.seen.record.clone().unwrap_or_else(first))
    }

    /// The step that records this origin, and changes nothing else.
    pub(super) fn record_origin(&self, origin: Origin) -> Step {
        let mut record = self.next_record();
        record.origin = origin;
        Step::Record(record)
    }
}

/// A member's place in the ensemble, and its health.
impl View<'_> {
    /// Its role in the committed membership. The member with a voter's myid is an observer while
    /// it joins or leaves.
    pub fn role(&self, id: u8) -> Option<Role> {
        self.members().iter().find(|member| member.id == id).map(|member| member.role)
    }

    pub(super) fn is_leader(&self, id: u8) -> bool {
        self.leader.is_some_and(|leader| leader.id == id)
    }

    /// It runs, and replied to the operator in this pass.
    pub(super) fn answers(&self, id: u8) -> bool {
        self.seen.answers.contains_key(&id)
    }

    /// It answers from the data directory that its vote is tied to. A voter that comes back on an
    /// empty volume has forgotten what it acknowledged, and cannot vote until it has caught up.
    pub(super) fn can_vote(&self, id: u8) -> bool {
        let Some(answer) = self.seen.answers.get(&id) else { return false };
        let incarnation = Some(&answer.incarnation);
        self.members().iter().any(|it| it.id == id && it.incarnation.as_ref() == incarnation)
    }

    /// Kubernetes, the leader and the member itself all say that it serves, and it is not stopping.
    pub fn is_live(&self, id: u8) -> bool {
        let fills_its_role = match self.role(id) {
            Some(Role::Voter) => self.can_vote(id),
            Some(Role::Observer) => true,
            None => false,
        };
        self.pod_is(id, |pod| pod.ready && !pod.terminating)
            && self.says_it_serves(id)
            && self.is_synced_with_leader(id)
            && fills_its_role
    }

    /// None of the three says that it serves. Between this and live, its health is unknown.
    pub(super) fn is_down(&self, id: u8) -> bool {
        !self.pod_is(id, |pod| pod.ready)
            && !self.says_it_serves(id)
            && !self.is_synced_with_leader(id)
    }

    fn says_it_serves(&self, id: u8) -> bool {
        self.seen.answers.get(&id).is_some_and(|answer| answer.serving)
    }

    fn is_synced_with_leader(&self, id: u8) -> bool {
        let Some(leader) = self.leader else { return false };
        leader.id == id || leader.followers.iter().any(|it| it.id == id && it.synced)
    }

    /// Its server will not start until something changes.
    pub(super) fn is_failing(&self, id: u8) -> bool {
        matches!(self.fault(id), Some(FaultKind::Failing | FaultKind::DamagedData))
    }

    /// It shows no sign of coming back unaided.
    pub(super) fn is_stuck(&self, id: u8) -> bool {
        self.is_failing(id) || self.pod_is(id, |pod| pod.long_unready || pod.overdue)
    }

    /// It runs, and has been without a leader for longer than any election takes.
    pub(super) fn is_stuck_in_election(&self, id: u8) -> bool {
        self.answers(id) && self.pod_is(id, |pod| pod.long_unready && pod.uptime == Uptime::Long)
    }

    fn fault(&self, id: u8) -> Option<FaultKind> {
        Some(self.seen.pods.get(&id)?.fault.as_ref()?.kind)
    }
}

/// A member's data.
impl View<'_> {
    /// Whether the member holds this ensemble's history, as opposed to none or another's.
    pub(super) fn is_ours(&self, answer: &Status) -> bool {
        match self.origin() {
            Origin::Unknown | Origin::Copied { ensemble: None } => answer.ensemble.is_some(),
            Origin::Seeding(_) | Origin::Seeded { .. } => false,
            Origin::Copied { ensemble: Some(ensemble) }
            | Origin::Founding { ensemble, .. }
            | Origin::Founded { ensemble } => answer.ensemble.as_ref() == Some(ensemble),
        }
    }

    /// Its server exited on finding its data damaged, and has not run since.
    pub(super) fn is_damaged(&self, id: u8) -> bool {
        self.fault(id) == Some(FaultKind::DamagedData) && !self.answers(id)
    }

    /// It runs on a history that a forced recovery, or the move of a copy, has replaced.
    pub(super) fn has_replaced_history(&self, id: u8) -> bool {
        let Some(answer) = self.seen.answers.get(&id) else { return false };
        let is_fenced = answer.problem.as_ref().is_some_and(|it| it.kind == ProblemKind::Fenced);
        // In isolation no member can be told that it is fenced.
        let holds_the_original =
            self.record().isolated && answer.ensemble.is_some() && !self.is_ours(answer);
        is_fenced || holds_the_original
    }

    /// The ensemble can make no use of its data, and so loses nothing if the data goes.
    pub(super) fn has_unusable_data(&self, id: u8) -> bool {
        self.is_damaged(id) || self.has_replaced_history(id)
    }
}

/// A member's Kubernetes objects.
impl View<'_> {
    pub(super) fn pod_name(&self, id: u8) -> String {
        self.want.names.pod(id)
    }

    pub(super) fn has_pod(&self, id: u8) -> bool {
        self.seen.pods.contains_key(&id)
    }

    /// It has a pod, and that pod passes the test.
    pub(super) fn pod_is(&self, id: u8, test: impl FnOnce(&Pod) -> bool) -> bool {
        self.seen.pods.get(&id).is_some_and(test)
    }

    pub(super) fn has_set(&self, id: u8) -> bool {
        self.seen.sets.contains_key(&Set::of(id))
    }

    pub(super) fn has_claim(&self, id: u8) -> bool {
        self.seen.claims.contains_key(&id)
    }

    /// Its claim has been deleted, so its data lasts only as long as its pod.
    pub(super) fn has_terminating_claim(&self, id: u8) -> bool {
        self.seen.claims.get(&id).is_some_and(|claim| claim.terminating)
    }
}
