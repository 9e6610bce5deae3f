//! One pass over one Ensemble.
//!
//! 1. It looks cheaply, through the cache and the members' plain ports. Most passes find nothing to
//!    do, and write the status from that.
//! 2. If there is something to do, it looks through the API server and mutual TLS, and acts on
//!    that look alone.
//! 3. Acting makes both looks out of date, so it then looks once more for the status. That look
//!    goes to the API server too, as the cache may not have the pass's own writes yet.

use std::sync::Arc;
use std::time::Duration;

use consort_admin::{MEMBER_NAME, PlainClient};
use kube::runtime::events::EventType;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tracing::{debug, info, warn};

use crate::act::{Actor, Error, Severity, hint_addresses};
use crate::api::Ensemble;
use crate::api::names::Names;
use crate::causes::with_causes;
use crate::cluster::{Cluster, Write};
use crate::observe::members::{self, Admin, Answers, Replies};
use crate::observe::{Nodes, Objects, Snapshot};
use crate::pki;
use crate::plan::{Observed, Plan, Reason, Step, View, Wanted, plan};
use crate::render::{Blueprint, Installation};
use crate::status::{Event, Report, events};
use crate::upkeep::Upkeep;

/// Members tell nobody of an election, so they are asked this often.
const POLL: Duration = Duration::from_secs(1);
const AFTER_A_STEP: Duration = Duration::from_millis(200);
/// How long a hand-over of the leadership is given before the members are asked who leads.
const HAND_OVER_TIME: Duration = Duration::from_millis(200);
/// With no member to ask, watches bring all the news but the passing of time.
const IDLE: Duration = Duration::from_secs(15);

/// A pass that acts holds a full copy of its Ensemble's objects, and a burst must not multiply that.
const MOST_ACTING: usize = 16;

/// Makes passes over Ensembles. It remembers nothing of one pass for the next.
pub struct Reconciler {
    cluster: Cluster,
    plain: PlainClient,
    installation: Installation,
    nodes: Option<Nodes>,
    /// Holds [`MOST_ACTING`] permits.
    acting: Semaphore,
}

/// What the controller needs to know of a pass.
pub struct Outcome {
    /// When to make the next pass, if no watch asks for one sooner.
    pub again_in: Duration,
    /// Some call failed in a way that a person may have to fix.
    pub failed: bool,
}

/// An Ensemble's objects, and what its members then said on their plain ports.
struct Look {
    snapshot: Snapshot,
    polled: Answers,
}

/// What follows from one look.
struct Decision<'a> {
    blueprint: Blueprint<'a>,
    want: Wanted,
    seen: Observed,
    plan: Plan,
    upkeep: Vec<Write>,
    certificate_expiry: Option<i64>,
}

impl Reconciler {
    /// Without `nodes`, the status knows a pod's zone only if the pod has a label for it.
    pub fn new(
        cluster: Cluster,
        plain: PlainClient,
        installation: Installation,
        nodes: Option<Nodes>,
    ) -> Self {
        Self { cluster, plain, installation, nodes, acting: Semaphore::new(MOST_ACTING) }
    }

    /// Makes one pass. `cached` holds the Ensemble's objects as watches last saw them.
    pub async fn reconcile(&self, ensemble: Arc<Ensemble>, cached: Objects) -> Outcome {
        if ensemble.metadata.deletion_timestamp.is_some() {
            return Outcome { again_in: IDLE, failed: false };
        }
        let first = self.look(Snapshot::new(ensemble, cached)).await;
        let Look { snapshot, polled } = &first;
        let decision = self.decide(snapshot, polled.clone(), polled);
        let hosts = snapshot.hosts();

        let is_paused = snapshot.ensemble.spec.paused;
        if !is_paused
            && polled.values().any(|answer| !answer.serving)
            && let Some(admin) = admin(snapshot)
        {
            hint_addresses(&admin, &hosts, polled).await;
        }

        let has_work =
            !is_paused && (decision.plan.step != Step::Nothing || !decision.upkeep.is_empty());
        let mut errors = Vec::new();
        let reported = if has_work {
            Box::pin(self.act_and_report(&first, &decision, &mut errors)).await
        } else {
            Box::pin(self.report(snapshot, &decision, &errors)).await
        };
        if let Err(error) = reported {
            if error.severity() == Severity::Failed {
                warn!("{}", with_causes(&error));
            }
            errors.push(error);
        }
        for error in &errors {
            debug!("{}", with_causes(error));
        }

        let is_held_up = errors.iter().any(|error| error.severity() != Severity::Outdated);
        let again_in = if has_work && !is_held_up {
            AFTER_A_STEP
        } else if hosts.is_empty() && errors.is_empty() {
            IDLE
        } else {
            POLL
        };
        let failed = errors.iter().any(|error| error.severity() == Severity::Failed);
        Outcome { again_in, failed }
    }

    /// Adds what goes wrong in acting to `errors`, and fails only if it cannot write the status.
    async fn act_and_report(
        &self,
        first: &Look,
        first_decision: &Decision<'_>,
        errors: &mut Vec<Error>,
    ) -> Result<(), Error> {
        let _permit = self.acting.acquire().await;
        let names = &first.snapshot.names;
        match self.fetch(names).await {
            Ok(snapshot) => {
                let acted = self.act(&snapshot, &first.polled, errors).await;
                errors.extend(acted.err());
            }
            Err(error) => {
                // Nothing was changed, so the first look still holds, and can carry the error.
                errors.push(error);
                return self.report(&first.snapshot, first_decision, errors).await;
            }
        }
        let Look { snapshot, polled } = self.look(self.fetch(names).await?).await;
        let decision = self.decide(&snapshot, polled.clone(), &polled);
        self.report(&snapshot, &decision, errors).await
    }

    /// Reads the Ensemble and its objects from the API server.
    async fn fetch(&self, names: &Names) -> Result<Snapshot, Error> {
        let (ensemble, objects) =
            futures::try_join!(self.cluster.ensemble(names), Objects::fetch(&self.cluster, names))?;
        Ok(Snapshot::new(Arc::new(ensemble), objects))
    }

    async fn look(&self, snapshot: Snapshot) -> Look {
        let polled = members::poll(&self.plain, &snapshot.hosts()).await;
        Look { snapshot, polled }
    }

    /// The plan goes by `answers`. Certificates go by what was `polled` on the plain ports, as
    /// renewing them must not depend on their being good.
    fn decide<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        answers: Answers,
        polled: &Answers,
    ) -> Decision<'a> {
        let seen = snapshot.facts(answers);
        let blueprint =
            Blueprint::new(&snapshot.ensemble, seen.record.as_ref(), &self.installation);
        let want = blueprint.wanted();
        let certificates = pki::renew(&blueprint, snapshot, polled);
        let leftover = snapshot.leftover(&seen);

        let plan = if let Some(name) = &leftover {
            Reason::Starting.wait(format!("Waiting for {name}, of an earlier Ensemble, to go"))
        } else if let Err(error) = snapshot.record() {
            Reason::InvalidSpec.wait(with_causes(&error))
        } else if let Err(error) = blueprint.validate_config() {
            Reason::InvalidSpec.wait(with_causes(&error))
        } else if let Err(error) = &certificates {
            Reason::InvalidSpec.wait(format!("Cannot issue certificates: {}", with_causes(error)))
        } else {
            plan(&View::new(&want, &seen))
        };

        // Upkeep goes by the record too. With one that it cannot read, it would delete a Job that
        // is at work on a volume, and let the members of a copy link with the original's.
        let may_keep_up = leftover.is_none() && snapshot.record().is_ok();
        let certificates = certificates.ok().filter(|_| may_keep_up);
        let upkeep = certificates.as_ref().map_or_else(Vec::new, |certificates| {
            Upkeep { blueprint: &blueprint, snapshot, seen: &seen, plan: &plan, certificates }
                .writes()
        });
        let certificate_expiry = certificates.and_then(|certificates| certificates.expiry);
        Decision { blueprint, want, seen, plan, upkeep, certificate_expiry }
    }

    /// Does the upkeep, whose failures go to `errors` and hold up nothing, and then takes the step.
    async fn act(
        &self,
        snapshot: &Snapshot,
        polled: &Answers,
        errors: &mut Vec<Error>,
    ) -> Result<(), Error> {
        let Snapshot { ensemble, names, .. } = snapshot;
        if ensemble.spec.paused || ensemble.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let admin = admin(snapshot);
        let Replies { answers, failures } = match &admin {
            Some(admin) => admin.ask().await,
            None => Replies::default(),
        };
        let Decision { blueprint, plan, upkeep, .. } = self.decide(snapshot, answers, polled);
        for write in &upkeep {
            debug!("About to {write}");
            if let Err(error) = self.cluster.write(&names.namespace, write).await {
                errors.push(error.into());
            }
        }
        // No step is taken until upkeep has issued the operator's own certificate.
        let Some(admin) = admin else { return Ok(()) };
        if plan.step == Step::Nothing {
            // The status is planned from the plain ports, and may name a step that the admin ports
            // gave no grounds for. If a member answers only on its plain port, that is reported, or
            // the step would hang unexplained.
            return match failures.into_iter().find(|(id, _)| polled.contains_key(id)) {
                Some((id, source)) => Err(Error::AdminPort { pod: names.pod(id), source }),
                None => Ok(()),
            };
        }
        let actor =
            Actor { cluster: &self.cluster, admin: &admin, blueprint: &blueprint, snapshot };
        actor.take(&plan.step).await?;
        // A founding is repeated until it takes, and was announced when it was recorded.
        if !matches!(plan.step, Step::Found(_)) {
            self.announce(ensemble, &Event::from(&plan)).await;
        }
        // The leader answers as soon as a hand-over has begun. A look in the midst of it would find
        // no leader, and raise an alarm in every rolling update.
        if matches!(plan.step, Step::HandOver { .. }) {
            sleep(HAND_OVER_TIME).await;
        }
        Ok(())
    }

    /// Writes the status if it has changed, with an Event for each change that is worth one.
    async fn report(
        &self,
        snapshot: &Snapshot,
        decision: &Decision<'_>,
        errors: &[Error],
    ) -> Result<(), Error> {
        let report = Report {
            blueprint: &decision.blueprint,
            snapshot,
            view: &View::new(&decision.want, &decision.seen),
            plan: &decision.plan,
            places: &snapshot.places(self.nodes.as_ref()),
            certificate_expiry: decision.certificate_expiry,
            errors,
        };
        let before = snapshot.ensemble.status.clone().unwrap_or_default();
        let after = report.status();
        if after != before {
            self.cluster.write_status(&snapshot.ensemble, &after).await?;
            for event in events(&before, &after) {
                self.announce(&snapshot.ensemble, &event).await;
            }
        }
        Ok(())
    }

    async fn announce(&self, ensemble: &Ensemble, event: &Event) {
        let Event { is_warning, reason, note } = event;
        let type_ = if *is_warning {
            warn!("{note}");
            EventType::Warning
        } else {
            info!("{note}");
            EventType::Normal
        };
        self.cluster.announce(ensemble, type_, reason, note).await;
    }
}

/// `None` until the operator has a usable certificate for the members' admin ports.
fn admin(snapshot: &Snapshot) -> Option<Admin> {
    // The members of a copy prove only their own names while they are isolated, and only the name
    // that all members share while they still have the original's certificate.
    let is_foreign = pki::peer_trust(snapshot).is_foreign;
    let name_of = |id| if is_foreign { MEMBER_NAME.to_owned() } else { snapshot.names.host(id) };
    Admin::new(&snapshot.hosts(), &pki::credentials(snapshot)?, name_of)
        .inspect_err(|error| debug!("Cannot use the admin ports: {}", with_causes(error)))
        .ok()
}
