//! What follows from the facts: who leads, who is live, and who can be spared.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use consort_admin::{Membership, ProblemKind, Role, State, Status};

use super::{
    FaultKind, JobState, Observed, Origin, Plan, Reason, Record, Removal, Step, Uptime, Wanted,
};
use crate::api::names::VOTER_IDS;

pub struct View<'a> {
    pub want: &'a Wanted,
    pub seen: &'a Observed,
    pub leader: Option<&'a Status>,
    /// The leader's, or else the latest that any member knows.
    pub membership: Option<&'a Membership>,
}

pub fn majority(voters: usize) -> usize {
    voters / 2 + 1
}

impl<'a> View<'a> {
    pub fn new(want: &'a Wanted, seen: &'a Observed) -> Self {
        let mut view = Self { want, seen, leader: None, membership: None };
        let ours = Vec::from_iter(seen.answers.values().filter(|answer| view.is_ours(answer)));
        // A deposed leader goes on claiming the title for a moment, in an earlier epoch.
        let epoch = ours.iter().filter(|answer| answer.serving).map(|answer| answer.epoch).max();
        view.leader = ours.iter().copied().find(|answer| {
            let leads = answer.state == State::Leading && answer.membership.is_some();
            leads && answer.serving && Some(answer.epoch) == epoch
        });
        let known = ours.iter().filter_map(|answer| answer.membership.as_ref());
        let of_leader = view.leader.and_then(|leader| leader.membership.as_ref());
        view.membership = of_leader.or(known.max_by_key(|membership| membership.version));
        view
    }

    /// A blank one, until the record is made.
    pub(super) fn record(&self) -> &'a Record {
        static BLANK: LazyLock<Record> = LazyLock::new(Record::default);
        self.seen.record.as_ref().unwrap_or(&BLANK)
    }

    pub(super) fn origin(&self) -> &'a Origin {
        &self.record().origin
    }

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

    pub fn role(&self, id: u8) -> Option<Role> {
        self.membership?.members.iter().find(|member| member.id == id).map(|member| member.role)
    }

    /// The voters of the committed membership.
    pub fn voters(&self) -> BTreeSet<u8> {
        let members = self.membership.iter().flat_map(|membership| &membership.members);
        members.filter(|member| member.role == Role::Voter).map(|member| member.id).collect()
    }

    /// Whether the member runs on a data directory that holds a vote.
    pub(super) fn is_seated(&self, id: u8) -> bool {
        let mut members = self.membership.iter().flat_map(|membership| &membership.members);
        self.seen.answers.get(&id).is_some_and(|answer| {
            let held = Some(&answer.incarnation);
            members.any(|member| member.id == id && member.incarnation.as_ref() == held)
        })
    }

    pub(super) fn is_settled(&self) -> bool {
        self.leader.is_some() && self.membership.is_some_and(|membership| membership.settled)
    }

    pub(super) fn leads(&self, id: u8) -> bool {
        self.leader.is_some_and(|leader| leader.id == id)
    }

    fn is_synced(&self, id: u8) -> bool {
        let mut followers = self.leader.iter().flat_map(|leader| &leader.followers);
        self.leads(id) || followers.any(|follower| follower.id == id && follower.synced)
    }

    /// Kubernetes, the leader and the member itself all say that it serves, and is staying.
    pub fn is_live(&self, id: u8) -> bool {
        self.seen.pods.get(&id).is_some_and(|pod| pod.ready && !pod.terminating)
            && self.seen.answers.get(&id).is_some_and(|answer| answer.serving)
            && self.is_synced(id)
            && self.role(id).is_some_and(|role| role == Role::Observer || self.is_seated(id))
    }

    /// None of the three says that it serves. Between this and live, its health is unknown.
    pub(super) fn is_down(&self, id: u8) -> bool {
        !self.seen.pods.get(&id).is_some_and(|pod| pod.ready)
            && !self.seen.answers.get(&id).is_some_and(|answer| answer.serving)
            && !self.is_synced(id)
    }

    /// Its server will not start until something changes.
    pub(super) fn is_failing(&self, id: u8) -> bool {
        let fault = self.seen.pods.get(&id).and_then(|pod| pod.fault.as_ref());
        fault.is_some_and(|fault| fault.kind != FaultKind::Waiting)
    }

    pub(super) fn is_damaged(&self, id: u8) -> bool {
        let fault = self.seen.pods.get(&id).and_then(|pod| pod.fault.as_ref());
        fault.is_some_and(|fault| fault.kind == FaultKind::DamagedData)
            && !self.seen.answers.contains_key(&id)
    }

    /// It runs on a history that a recovery, or the move of a copy, has replaced.
    pub(super) fn is_superseded(&self, id: u8) -> bool {
        self.seen.answers.get(&id).is_some_and(|answer| {
            let is_fenced =
                answer.problem.as_ref().is_some_and(|it| it.kind == ProblemKind::Fenced);
            // In isolation no member can be told that it is fenced.
            let is_left_behind =
                self.record().isolated && answer.ensemble.is_some() && !self.is_ours(answer);
            is_fenced || is_left_behind
        })
    }

    /// Why the member's data is of no use to the ensemble, if it is not.
    pub(super) fn defect(&self, id: u8) -> Option<&'static str> {
        if self.is_superseded(id) {
            Some("its history has been replaced")
        } else {
            self.is_damaged(id).then_some("it is damaged")
        }
    }

    pub(super) fn is_stuck(&self, id: u8) -> bool {
        let pod = self.seen.pods.get(&id);
        self.is_failing(id) || pod.is_some_and(|pod| pod.long_unready || pod.overdue)
    }

    /// Its claim has been deleted, and lasts only as long as its pod.
    pub(super) fn is_doomed(&self, id: u8) -> bool {
        self.seen.claims.get(&id).is_some_and(|claim| claim.terminating)
    }

    /// Its pod is all that keeps a volume which the ensemble may need.
    pub(super) fn must_stay(&self, id: u8) -> bool {
        let is_held = self.seen.pods.get(&id).is_some_and(|pod| pod.scheduled && !pod.terminating);
        VOTER_IDS.contains(&id) && is_held && self.is_doomed(id) && !self.can_spare(id)
    }

    pub(super) fn keep(&self, id: u8) -> Plan {
        Reason::ClaimDeleted.wait(format!(
            "The claim of {} has been deleted, and its data is still needed, so its pod must not stop. \
             Set the reclaim policy of its PersistentVolume to Retain",
            self.pod(id)
        ))
    }

    /// Whether a majority of `voters` is live on volumes that will stay, not counting `without`.
    pub(super) fn has_lasting_majority(&self, voters: &BTreeSet<u8>, without: Option<u8>) -> bool {
        let lasts = |&&id: &&u8| self.is_live(id) && !self.is_doomed(id) && Some(id) != without;
        voters.iter().filter(lasts).count() >= majority(voters.len())
    }

    /// It runs, and has been without a leader for longer than any election takes.
    pub(super) fn is_deadlocked(&self, id: u8) -> bool {
        self.seen.answers.contains_key(&id)
            && self
                .seen
                .pods
                .get(&id)
                .is_some_and(|pod| pod.long_unready && pod.uptime == Uptime::Long)
    }

    /// Whether the ensemble can do without the member and its data. One that may be serving goes
    /// only while every other voter is live.
    pub(super) fn can_spare(&self, id: u8) -> bool {
        let voters = self.voters();
        let others = voters.iter().filter(|&&other| other != id);
        let live = others.clone().filter(|&&other| self.is_live(other)).count();
        self.is_settled()
            && live >= majority(voters.len())
            && (self.is_down(id) || live == others.count())
    }

    /// Why a member is not live.
    pub fn trouble(&self, id: u8) -> String {
        let Some(pod) = self.seen.pods.get(&id) else { return "has no pod".into() };
        let is_job_due = self.seen.set_aside_jobs.get(&id) == Some(&JobState::Pending);
        if let Some(task) = self.record().setting_aside.get(&id).filter(|_| is_job_due) {
            return format!("waits for Job {} to start", task.job(&self.want.names, id));
        }
        let Some(answer) = self.seen.answers.get(&id).filter(|_| !pod.terminating) else {
            return match &pod.fault {
                _ if pod.overdue => "is stuck terminating, so its node may be gone".into(),
                _ if pod.terminating => "is stopping".into(),
                Some(fault) => fault.message.clone(),
                None => "does not answer".into(),
            };
        };
        match &answer.problem {
            Some(problem) => format!("cannot take part: {}", problem.message),
            None if answer.ensemble.is_some() && !self.is_ours(answer) => {
                "holds another ensemble's data".into()
            }
            None if self.leader.is_none() => "has no leader".into(),
            None if answer.state == State::Looking => "has not joined the leader".into(),
            None if answer.serving && !pod.ready => "is not yet marked ready".into(),
            None => "is catching up".into(),
        }
    }

    pub(super) fn pod(&self, id: u8) -> String {
        self.want.names.pod(id)
    }

    /// "zk-voter-1-0 has no pod; zk-voter-2-0 is stopping".
    pub fn troubles(&self, ids: impl IntoIterator<Item = u8>) -> String {
        const MOST: usize = 5;
        let each = ids.into_iter().map(|id| format!("{} {}", self.pod(id), self.trouble(id)));
        Vec::from_iter(each.take(MOST)).join("; ")
    }

    /// Waits for those of `ids` that are not live, if any. The second reason is for when one of
    /// them shows no sign of starting.
    pub(super) fn wait_for(
        &self,
        ids: impl IntoIterator<Item = u8>,
        (waiting, stalled): (Reason, Reason),
    ) -> Option<Plan> {
        let absent = Vec::from_iter(ids.into_iter().filter(|&id| !self.is_live(id)));
        let reason = if absent.iter().any(|&id| self.is_stuck(id)) { stalled } else { waiting };
        (!absent.is_empty()).then(|| reason.wait(format!("Waiting: {}", self.troubles(absent))))
    }

    /// Takes the member's pod away, so that its set makes another. A leader hands over first.
    pub(super) fn restart(&self, id: u8, how: Removal, reason: Reason, why: &str) -> Option<Plan> {
        let name = self.pod(id);
        if self.leads(id) && self.voters().len() > 1 {
            let step = Step::HandOver { leader: id, to: None };
            return Some(reason.step(step, format!("Moving the leadership away from {name}")));
        }
        let step = Step::Restart { id, uid: self.seen.pods.get(&id)?.uid.clone(), how };
        Some(reason.step(step, format!("Restarting {name} {why}")))
    }

    /// For a step that is safe only with the voters as they are. A change of them may be on its way
    /// from an operator that has since died, or lost its lease.
    pub(super) fn guard(&self, step: Step) -> Step {
        match self.leader.zip(self.membership) {
            Some((leader, membership)) => {
                Step::Guarded { leader: leader.id, version: membership.version, step: step.into() }
            }
            None => step,
        }
    }

    pub(super) fn amended(&self, amend: impl FnOnce(&mut Record)) -> Box<Record> {
        // Requests that came with the manifest were meant for an earlier Ensemble of this name.
        let first = || Record {
            handled: self.want.requests.clone(),
            home: Some(self.want.home.clone()),
            ..Record::default()
        };
        let mut record = Box::new(self.seen.record.clone().unwrap_or_else(first));
        amend(&mut record);
        record
    }

    pub(super) fn move_to(&self, origin: Origin) -> Step {
        Step::Record(self.amended(|record| record.origin = origin))
    }
}
