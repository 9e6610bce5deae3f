//! The operator's Prometheus metrics.

use std::sync::{Arc, OnceLock};

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus::core::Collector;
use prometheus::{
    Histogram, IntCounter, IntGauge, IntGaugeVec, Registry, Result, TextEncoder, histogram_opts,
    opts,
};

use crate::api::{Ensemble, EnsembleStatus, condition};
use crate::plan::majority;

type Reading = fn(&Ensemble, &EnsembleStatus) -> Option<i64>;

/// Read from each Ensemble when scraped, so a series goes with its Ensemble.
const PER_ENSEMBLE: [(&str, &str, Reading); 9] = [
    ("ready", "1 if a quorum serves and the members match the spec.", |_, status| {
        Some(status.is(condition::READY).into())
    }),
    ("paused", "1 if the spec pauses the operator or stops the members.", |ensemble, _| {
        Some((ensemble.spec.paused || ensemble.spec.stopped).into())
    }),
    (
        "has_leader",
        "1 if a member leads. Absent while the members are stopped.",
        |ensemble, status| (!ensemble.spec.stopped).then(|| status.leader.is_some().into()),
    ),
    ("leader_id", "The myid of the leader, or 0.", |_, status| {
        let leader = status.members.iter().find(|it| Some(&it.pod) == status.leader.as_ref());
        Some(leader.map_or(0, |leader| leader.id.into()))
    }),
    ("voters", "The voters in the committed membership.", |_, status| Some(status.voters.into())),
    ("live_voters", "The voters that are caught up and serving.", |_, status| {
        Some(status.live_voters.into())
    }),
    ("tolerable_failures", "How many more voters the quorum can lose.", |_, status| {
        Some(status.live_voters.saturating_sub(majority(status.voters.into()) as u8).into())
    }),
    (
        "certificate_expiry_timestamp_seconds",
        "When the first certificate that the operator issued expires.",
        |_, status| status.certificate_expiry.as_ref().map(|time| time.0.as_second()),
    ),
    (
        "last_backup_timestamp_seconds",
        "When a backup last succeeded, or 0. Absent unless backups are scheduled.",
        |ensemble, status| {
            ensemble.spec.backup.as_ref()?.schedule.as_ref()?;
            Some(status.last_backup_time.as_ref().map_or(0, |time| time.0.as_second()))
        },
    ),
];

/// The figures of this replica. Each one's help text, in [`Self::new`], says what it counts.
pub struct Metrics {
    pub reconciles: IntCounter,
    pub errors: IntCounter,
    pub duration: Histogram,
    pub active: IntGauge,
    /// Set once this replica holds the lease and has its caches.
    pub ensembles: OnceLock<Vec<Store<Ensemble>>>,
}

impl Metrics {
    /// Starts every figure at zero.
    pub fn new() -> Result<Arc<Self>> {
        let name = |name| format!("consort_operator_{name}");
        let buckets = vec![0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 30.0];
        let help = "How long a pass over one Ensemble takes.";
        Ok(Arc::new(Self {
            reconciles: IntCounter::new(name("reconciles_total"), "Passes over Ensembles.")?,
            errors: IntCounter::new(
                name("reconcile_errors_total"),
                "Passes in which a call failed.",
            )?,
            duration: Histogram::with_opts(histogram_opts!(
                name("reconcile_duration_seconds"),
                help,
                buckets
            ))?,
            active: IntGauge::new(name("active"), "1 if this replica holds the lease.")?,
            ensembles: OnceLock::new(),
        }))
    }

    /// The answer to a scrape, in Prometheus' text format.
    pub fn text(&self) -> Result<String> {
        let registry = Registry::new();
        let own: [Box<dyn Collector>; 4] = [
            Box::new(self.reconciles.clone()),
            Box::new(self.errors.clone()),
            Box::new(self.duration.clone()),
            Box::new(self.active.clone()),
        ];
        own.into_iter().try_for_each(|collector| registry.register(collector))?;
        let ensembles =
            Vec::from_iter(self.ensembles.get().into_iter().flatten().flat_map(Store::state));
        for (name, help, read) in PER_ENSEMBLE {
            let opts = opts!(format!("consort_ensemble_{name}"), help);
            let gauge = IntGaugeVec::new(opts, &["namespace", "ensemble"])?;
            for ensemble in &ensembles {
                if let Some(value) =
                    ensemble.status.as_ref().and_then(|status| read(ensemble, status))
                {
                    let labels = [ensemble.namespace().unwrap_or_default(), ensemble.name_any()];
                    gauge.with_label_values(&labels).set(value);
                }
            }
            registry.register(Box::new(gauge))?;
        }
        // The default registry holds the process's figures.
        TextEncoder::new().encode_to_string(&[registry.gather(), prometheus::gather()].concat())
    }
}
