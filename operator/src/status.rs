//! Puts what one pass saw into words. It holds nothing that changes with every write.

use std::collections::{BTreeMap, BTreeSet};

use consort_admin::{HoldReason, Role, Status};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::ResourceExt;

use crate::act::{Error, Severity};
use crate::api::names::{Set, part};
use crate::api::{EnsembleStatus, MemberStatus, annotation, condition, label};
use crate::causes::with_causes;
use crate::json::digest;
use crate::observe::{Place, Snapshot, bytes, job_state, requested_size};
use crate::plan::{JobState, Plan, Reason, Step, View, majority};
use crate::render::Blueprint;

/// What a status is made from. All but `errors` must come from the same look at the Ensemble.
pub struct Report<'a> {
    /// Gives the connect strings and the image.
    pub blueprint: &'a Blueprint<'a>,
    /// Gives the last status, and the objects that planning does not read.
    pub snapshot: &'a Snapshot,
    /// Gives the leader, and each member's health.
    pub view: &'a View<'a>,
    /// What the operator would do next, which gives most conditions their reason.
    pub plan: &'a Plan,
    /// Where each member's pod runs.
    pub places: &'a BTreeMap<u8, Place>,
    /// When the first certificate that the operator issued expires, in seconds since 1970.
    pub certificate_expiry: Option<i64>,
    /// What went wrong in acting.
    pub errors: &'a [Error],
}

/// A condition, before it has a type and times.
struct Verdict {
    is_true: bool,
    reason: String,
    message: String,
}

fn verdict(is_true: bool, reason: &str, message: impl Into<String>) -> Verdict {
    Verdict { is_true, reason: reason.into(), message: message.into() }
}

impl Report<'_> {
    /// The whole status, which equals the last one if nothing worth telling has changed.
    pub fn status(&self) -> EnsembleStatus {
        let Self { blueprint, snapshot, view, .. } = self;
        let members = self.members();
        let live = |role| members.iter().filter(|it| it.ready && it.role == role).count() as u8;
        let sizes = snapshot.claims().filter_map(|(_, claim)| requested_size(claim));
        let verdicts = [
            (condition::READY, self.ready()),
            (condition::AVAILABLE, self.available()),
            (condition::PROGRESSING, self.progressing()),
            (condition::DEGRADED, self.degraded()),
            (condition::RESILIENT, self.resilient()),
            (condition::MEMORY_PRESSURE, self.memory_pressure()),
        ];
        let (ensemble, role) = (label::ENSEMBLE, label::ROLE);
        EnsembleStatus {
            observed_generation: snapshot.ensemble.metadata.generation,
            conditions: verdicts.map(|(type_, verdict)| self.condition(type_, verdict)).into(),
            connect_string: Some(blueprint.connect_string()),
            secure_connect_string: blueprint.secure_connect_string(),
            leader: view.leader.map(|leader| snapshot.names.pod(leader.id)),
            voters: view.voters().len() as u8,
            live_voters: live("Voter"),
            ready_voters: format!("{}/{}", live("Voter"), view.want.voters),
            ready_observers: format!("{}/{}", live("Observer"), view.want.observers),
            selector: format!("{ensemble}={},{role}=voter", snapshot.names.ensemble),
            image: Some(blueprint.image.clone()),
            restart: blueprint.requests.restart.clone(),
            update_waiting: self.is_update_waiting(),
            ensemble_version: self.ensemble_version(),
            version_held_back_by: self.version_held_back_by(),
            ignored_config: blueprint.validate_config().unwrap_or_default(),
            storage_size: sizes.max_by_key(|size| bytes(size)).map(Into::into),
            certificate_expiry: self.certificate_expiry.and_then(time),
            last_backup_time: self.last_backup(),
            members,
        }
    }

    fn previous(&self) -> Option<&EnsembleStatus> {
        self.snapshot.ensemble.status.as_ref()
    }

    fn members(&self) -> Vec<MemberStatus> {
        let view = self.view;
        let known = view.members().iter().map(|member| member.id);
        let ids = BTreeSet::from_iter(view.want.ids().chain(known));
        let member = |id| {
            let (answer, ready) = (view.seen.answers.get(&id), view.is_live(id));
            // Founders start as voters, and any later member as an observer.
            let is_first_voter = view.membership.is_none() && Set::of(id) != Set::Observers;
            let unlisted = if is_first_voter { Role::Voter } else { Role::Observer };
            MemberStatus {
                id,
                pod: self.snapshot.names.pod(id),
                role: format!("{:?}", view.role(id).unwrap_or(unlisted)),
                state: answer
                    .map_or("UNKNOWN".into(), |it| format!("{:?}", it.state).to_uppercase()),
                epoch: answer.map(|answer| answer.epoch.into()),
                ready,
                message: (!ready).then(|| view.trouble(id)),
            }
        };
        ids.into_iter().map(member).collect()
    }

    fn condition(&self, type_: &str, verdict: Verdict) -> Condition {
        let Verdict { is_true, reason, message } = verdict;
        let status = if is_true { "True" } else { "False" }.to_owned();
        let before =
            self.previous().and_then(|it| it.condition(type_)).filter(|it| it.status == status);
        let now = || time(self.snapshot.now.as_second()).unwrap_or(Time(self.snapshot.now));
        Condition {
            type_: type_.into(),
            last_transition_time: before.map_or_else(now, |it| it.last_transition_time.clone()),
            observed_generation: self.snapshot.ensemble.metadata.generation,
            status,
            reason,
            message,
        }
    }

    /// A verdict with the plan's reason and message, and with whatever holds up its step.
    fn planned(&self, is_true: bool) -> Verdict {
        let mut message = self.plan.to_string();
        if self.plan.step != Step::Nothing
            && let Some(why) = self.first_error(Severity::NotYet)
        {
            message += &format!(". Not yet: {why}");
        }
        Verdict { is_true, reason: format!("{:?}", self.plan.reason), message }
    }

    fn failure(&self, is_true: bool) -> Option<Verdict> {
        Some(verdict(is_true, "ChangeFailed", self.first_error(Severity::Failed)?))
    }

    fn first_error(&self, severity: Severity) -> Option<String> {
        let error = self.errors.iter().find(|error| error.severity() == severity)?;
        Some(with_causes(error))
    }

    fn ready(&self) -> Verdict {
        let generation = self.snapshot.ensemble.metadata.generation;
        let before = self.previous().filter(|status| status.observed_generation == generation);
        self.failure(false).unwrap_or_else(|| match self.plan.reason {
            // These take one pass, and say nothing of the members.
            Reason::BackingUp | Reason::RequestRefused => {
                self.planned(before.is_some_and(|status| status.is(condition::READY)))
            }
            reason => self.planned(reason == Reason::Settled),
        })
    }

    fn available(&self) -> Verdict {
        let seen = self.view.seen;
        match self.view.leader {
            Some(_) => verdict(true, "Quorum", "A majority of the voters is serving"),
            None if self.view.want.stopped => self.planned(false),
            None if seen.answers.is_empty() && seen.pods.values().any(|pod| pod.ready) => verdict(
                false,
                "Unreachable",
                "No member answers the operator, though some may serve",
            ),
            None => verdict(false, "NoLeader", "No member leads, so writes wait"),
        }
    }

    fn progressing(&self) -> Verdict {
        if self.blueprint.spec.paused {
            verdict(false, "Paused", "The operator changes nothing while spec.paused is set")
        } else {
            self.planned(self.plan.reason.is_progress())
        }
    }

    fn degraded(&self) -> Verdict {
        if let Some(failure) = self.failure(true) {
            failure
        } else if self.plan.reason.is_trouble() {
            self.planned(true)
        } else if let Some(job) = self.failed_backup() {
            verdict(
                true,
                "BackupFailed",
                format!("Job {} failed; its log says why", job.name_any()),
            )
        } else {
            verdict(false, "AsExpected", "Nothing needs attention")
        }
    }

    /// The last backup Job to have ended, if it failed.
    fn failed_backup(&self) -> Option<&Job> {
        let has_ended =
            |job: &&Job| !matches!(job_state(job), JobState::Pending | JobState::Running);
        let newest =
            self.backup_jobs().filter(has_ended).max_by_key(|job| job.creation_timestamp())?;
        (job_state(newest) != JobState::Succeeded).then_some(newest)
    }

    /// Whether the quorum would outlast the loss of any one voter, node or zone.
    fn resilient(&self) -> Verdict {
        let voters = self.view.voters();
        let live = Vec::from_iter(voters.iter().filter(|&&id| self.view.is_live(id)));
        let spare = live.len().saturating_sub(majority(voters.len()));
        if self.view.leader.is_none() {
            return verdict(false, "NoFaultTolerance", "No quorum is known to serve");
        }
        if spare == 0 {
            let message =
                format!("{} of {} voters are live: none can be lost", live.len(), voters.len());
            return verdict(false, "NoFaultTolerance", message);
        }
        let crowded = |domain: fn(&Place) -> &Option<String>| {
            let places = live.iter().filter_map(|id| domain(self.places.get(id)?).as_ref());
            places
                .clone()
                .find(|place| places.clone().filter(|other| other == place).count() > spare)
        };
        if let Some(node) = crowded(|place| &place.node) {
            return verdict(false, "OneNode", format!("Losing node {node} would lose the quorum"));
        }
        if let Some(zone) = crowded(|place| &place.zone) {
            return verdict(false, "OneZone", format!("Losing zone {zone} would lose the quorum"));
        }
        verdict(true, "Spread", format!("The quorum can lose {spare} of {} voters", voters.len()))
    }

    fn memory_pressure(&self) -> Verdict {
        const ADVICE: &str = "Raise the memory limit in spec.pod.resources, or delete znodes";
        let answers = self.view.seen.answers.values();
        let reports = answers.filter_map(|answer| Some((answer.id, answer.tree_memory?)));
        if reports.clone().any(|(_, memory)| memory.is_full()) {
            let message = format!("Writes that grow the tree are refused. {ADVICE}");
            return verdict(true, "TreeFull", message);
        }
        match reports.min_by_key(|(_, memory)| memory.capacity_bytes) {
            Some((id, memory)) if memory.is_nearly_full() => {
                let pod = self.snapshot.names.pod(id);
                let message = format!("The tree takes over 80% of what {pod} can hold. {ADVICE}");
                verdict(true, "TreeNearlyFull", message)
            }
            Some(_) => verdict(false, "HasRoom", "The tree has room to grow"),
            None => verdict(false, "NotReported", "No member reports the size of its tree"),
        }
    }

    /// Whether a requested restart would give members another image or pod template.
    fn is_update_waiting(&self) -> bool {
        let blueprint = self.blueprint;
        let is_rendered_otherwise = self.snapshot.sets().any(|(set, object)| {
            let revision = object.labels().get(label::REVISION).map(String::as_str);
            revision == Some(self.view.want.revision(set))
                && object.annotations().get(annotation::DIGEST)
                    != Some(&digest(blueprint.template(set)))
        });
        let has_old_image = blueprint.image != blueprint.installation.image;
        let is_pinned_to_old_image = blueprint.spec.image.is_none() && has_old_image;
        is_rendered_otherwise || is_pinned_to_old_image
    }

    /// A leader that reports no version runs a release that knows only the first.
    fn ensemble_version(&self) -> Option<i64> {
        let reported = self.view.leader?.ensemble_version.as_ref();
        Some(reported.map_or(1, |version| version.in_force.into()))
    }

    fn version_held_back_by(&self) -> BTreeMap<String, String> {
        let Some(leader) = self.view.leader else { return BTreeMap::new() };
        let entry = |id, reason: HoldReason| (self.snapshot.names.pod(id), format!("{reason:?}"));
        if let Some(version) = &leader.ensemble_version {
            return version.held_back_by.iter().map(|held| entry(held.id, held.reason)).collect();
        }
        // A leader that knows nothing of versions cannot tell, so each member's own answer must.
        let supports_only_the_first = |answer: &&Status| {
            answer.ensemble_version.as_ref().is_none_or(|version| version.supported == 1)
        };
        let older = self.view.seen.answers.values().filter(supports_only_the_first);
        older.map(|answer| entry(answer.id, HoldReason::OlderRelease)).collect()
    }

    fn backup_jobs(&self) -> impl Iterator<Item = &Job> {
        let jobs = self.snapshot.objects.jobs.iter().map(AsRef::as_ref);
        jobs.filter(|job: &&Job| {
            job.labels().get(label::TASK).is_some_and(|task| task == part::BACKUP)
        })
    }

    /// Jobs are deleted in time, so this builds on the last status.
    fn last_backup(&self) -> Option<Time> {
        let completions =
            self.backup_jobs().filter_map(|job| job.status.as_ref()?.completion_time.clone());
        completions.chain(self.previous().and_then(|status| status.last_backup_time.clone())).max()
    }
}

fn time(second: i64) -> Option<Time> {
    Timestamp::from_second(second).ok().map(Time)
}

/// Something to record as a Kubernetes Event, and to log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Its type is `Warning`, and not `Normal`.
    pub is_warning: bool,
    /// One word in CamelCase, as in a condition.
    pub reason: String,
    /// The text for people.
    pub note: String,
}

impl From<&Plan> for Event {
    fn from(plan: &Plan) -> Self {
        let reason = format!("{:?}", plan.reason);
        Self { is_warning: plan.reason.is_trouble(), reason, note: plan.to_string() }
    }
}

/// What deserves an Event in a change of status. Nothing is told again while it stays as it is.
pub fn events(before: &EnsembleStatus, after: &EnsembleStatus) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(leader) = &after.leader
        && after.leader != before.leader
    {
        let note = format!("{leader} leads");
        events.push(Event { is_warning: false, reason: "LeaderElected".into(), note });
    }

    let event = |type_, is_warning| {
        let Condition { reason, message, .. } = after.condition(type_)?;
        Some(Event { is_warning, reason: reason.clone(), note: message.clone() })
    };
    let has_new_reason = |type_| {
        before.condition(type_).map(|it| &it.reason) != after.condition(type_).map(|it| &it.reason)
    };
    let is_ready = after.is(condition::READY);
    let has_become_ready = is_ready && !before.is(condition::READY);

    if has_become_ready {
        events.extend(event(condition::READY, false));
    }
    for type_ in [condition::DEGRADED, condition::MEMORY_PRESSURE] {
        if after.is(type_) && has_new_reason(type_) {
            events.extend(event(type_, true));
        }
    }
    // Every rolling update costs some resilience, which is worth a warning only if it stays lost.
    let stays_at_risk = is_ready && !after.is(condition::RESILIENT);
    if stays_at_risk && (has_become_ready || has_new_reason(condition::RESILIENT)) {
        events.extend(event(condition::RESILIENT, true));
    }
    events
}
