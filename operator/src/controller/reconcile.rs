//! One pass over one Ensemble.
//!
//! It first looks cheaply, through the cache and the members' plain ports. That is enough for the
//! status. Only if something is to be done does it look again, through the API server and mutual
//! TLS, and it acts on that second look alone.

use std::sync::Arc;
use std::time::Duration;

use consort_admin::MEMBER_NAME;
use consort_admin::PlainClient;
use kube::runtime::events::EventType;
use tokio::sync::Semaphore;
use tracing::{debug, info, warn};

use crate::act::{Actor, hint_addresses};
use crate::api::Ensemble;
use crate::api::names::Names;
use crate::cluster::{Cluster, Error, Write};
use crate::observe::members::{self, Admin, Answers};
use crate::observe::{Cache, Nodes, Objects, Snapshot};
use crate::pki;
use crate::plan::{Observed, Plan, Reason, Step, View, Wanted, plan};
use crate::render::{Blueprint, Installation};
use crate::status::{Report, news};
use crate::upkeep::Upkeep;

/// Members tell nobody of an election, so they are asked this often.
const POLL: Duration = Duration::from_secs(1);
const AFTER_A_STEP: Duration = Duration::from_millis(200);
/// With no member to ask, watches bring all the news but the passing of time.
const IDLE: Duration = Duration::from_secs(15);

/// A pass that acts holds a full copy of its Ensemble's objects, and a burst must not multiply that.
pub const MOST_AT_WORK: usize = 16;

pub struct Reconciler {
    pub cluster: Cluster,
    pub plain: PlainClient,
    pub installation: Installation,
    pub nodes: Option<Nodes>,
    /// Holds [`MOST_AT_WORK`] permits.
    pub turns: Semaphore,
}

pub struct Outcome {
    pub again_in: Duration,
    pub failed: bool,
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
    pub async fn reconcile(&self, ensemble: Arc<Ensemble>, cache: &Cache) -> Outcome {
        if ensemble.metadata.deletion_timestamp.is_some() {
            return Outcome { again_in: IDLE, failed: false };
        }
        let objects = cache.of(&Names::from(&*ensemble));
        let snapshot = Snapshot::new(ensemble, objects);
        let hosts = snapshot.hosts();
        let glanced = members::glance(&self.plain, &hosts).await;
        let decision = self.decide(&snapshot, glanced.clone(), &glanced);

        let is_paused = snapshot.ensemble.spec.paused;
        let has_work =
            !is_paused && (decision.plan.step != Step::Nothing || !decision.upkeep.is_empty());
        let mut errors = Vec::new();
        if !is_paused
            && glanced.values().any(|answer| !answer.serving)
            && let Some(admin) = admin(&snapshot)
        {
            hint_addresses(&admin, &hosts, &glanced).await;
        }
        if has_work {
            let _turn = self.turns.acquire().await;
            let acted = Box::pin(self.act(&snapshot.names, &glanced, &mut errors)).await;
            errors.extend(acted.err());
        }
        let reported = Box::pin(self.report(&snapshot, &decision, &errors)).await;
        if let Err(Error::Failed(why)) = &reported {
            warn!("{why}");
        }
        errors.extend(reported.err());
        errors.iter().for_each(|error| debug!("{error}"));

        let is_held = errors.iter().any(|error| !matches!(error, Error::Outdated(_)));
        let again_in = match hosts.is_empty() {
            _ if has_work && !is_held => AFTER_A_STEP,
            true if errors.is_empty() => IDLE,
            _ => POLL,
        };
        Outcome { again_in, failed: errors.iter().any(|error| matches!(error, Error::Failed(_))) }
    }

    /// Certificates go by `glanced`, as renewing them must not depend on their being good.
    fn decide<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        answers: Answers,
        glanced: &Answers,
    ) -> Decision<'a> {
        let seen = snapshot.facts(answers);
        let blueprint =
            Blueprint::new(&snapshot.ensemble, seen.record.as_ref(), &self.installation);
        let want = blueprint.wanted();
        let certificates = pki::renew(&blueprint, snapshot, glanced);
        let leftover = snapshot.leftover(&seen);
        let obstacle =
            (snapshot.record().err()).or_else(|| blueprint.check_config().err()).or_else(|| {
                Some(format!("Cannot issue certificates: {}", certificates.as_ref().err()?))
            });
        let plan = match (&leftover, obstacle) {
            (Some(name), _) => {
                Reason::Starting.wait(format!("Waiting for {name}, of an earlier Ensemble, to go"))
            }
            (None, Some(why)) => Reason::InvalidSpec.wait(why),
            (None, None) => plan(&View::new(&want, &seen)),
        };
        let certificates = certificates.ok().filter(|_| leftover.is_none());
        let upkeep = certificates.as_ref().map_or_else(Vec::new, |certificates| {
            Upkeep { blueprint: &blueprint, snapshot, seen: &seen, plan: &plan, certificates }
                .writes()
        });
        let certificate_expiry = certificates.and_then(|certificates| certificates.expiry);
        Decision { blueprint, want, seen, plan, upkeep, certificate_expiry }
    }

    async fn act(
        &self,
        names: &Names,
        glanced: &Answers,
        errors: &mut Vec<Error>,
    ) -> Result<(), Error> {
        let (ensemble, objects) =
            futures::try_join!(self.cluster.ensemble(names), Objects::fetch(&self.cluster, names))?;
        if ensemble.spec.paused || ensemble.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let snapshot = Snapshot::new(Arc::new(ensemble), objects);
        let admin = admin(&snapshot);
        let (answers, silences) = match &admin {
            Some(admin) => admin.ask().await,
            None => Default::default(),
        };
        let Decision { blueprint, plan, upkeep, .. } = self.decide(&snapshot, answers, glanced);
        for write in &upkeep {
            debug!("About to {write}");
            errors.extend(self.cluster.write(&names.namespace, write).await.err());
        }
        let Some(admin) = admin else { return Ok(()) };
        if plan.step == Step::Nothing {
            let unheard = silences.into_iter().find(|(id, _)| glanced.contains_key(id));
            return unheard.map_or(Ok(()), |(id, why)| {
                Err(Error::NotYet(format!("the admin port of {} fails: {why}", names.pod(id))))
            });
        }
        let actor = Actor {
            cluster: &self.cluster,
            admin: &admin,
            blueprint: &blueprint,
            snapshot: &snapshot,
        };
        actor.take(&plan.step).await?;
        // A founding is repeated until it takes, and was announced when it was recorded.
        if !matches!(plan.step, Step::Found(_)) {
            let reason = format!("{:?}", plan.reason);
            self.announce(&snapshot.ensemble, plan.reason.is_trouble(), &reason, &plan.message)
                .await;
        }
        Ok(())
    }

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
        let (before, after) =
            (snapshot.ensemble.status.clone().unwrap_or_default(), report.status());
        if after != before {
            self.cluster.write_status(&snapshot.ensemble, &after).await?;
            for (is_warning, reason, note) in news(&before, &after) {
                self.announce(&snapshot.ensemble, is_warning, &reason, &note).await;
            }
        }
        Ok(())
    }

    async fn announce(&self, ensemble: &Ensemble, is_warning: bool, reason: &str, note: &str) {
        match is_warning {
            true => warn!("{note}"),
            false => info!("{note}"),
        }
        let type_ = if is_warning { EventType::Warning } else { EventType::Normal };
        self.cluster.announce(ensemble, type_, reason, note).await;
    }
}

fn admin(snapshot: &Snapshot) -> Option<Admin> {
    // The members of a copy prove only their own names while they are isolated, and only the name
    // that all members share while they still have the original's certificate.
    let is_foreign = pki::peer_trust(snapshot).is_foreign;
    let name_of = |id| if is_foreign { MEMBER_NAME.to_owned() } else { snapshot.names.host(id) };
    Admin::new(&snapshot.hosts(), &pki::credentials(snapshot)?, name_of).ok()
}
