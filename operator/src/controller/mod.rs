//! The running operator: its lease, its watches, and its HTTP port.

mod dead_members;
mod metrics;
mod reconcile;

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use consort_admin::PlainClient;
use futures::channel::mpsc;
use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};
use kube::Client;
use kube::api::ListParams;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::{ObjectRef, Store};
use kube_lease_manager::LeaseManagerBuilder;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::{Instrument, error_span, info};

use self::dead_members::DeadMembers;
use self::metrics::Metrics;
pub use self::reconcile::{Outcome, Reconciler};
use crate::api::names::Names;
use crate::api::{Ensemble, OPERATOR};
use crate::cluster::Cluster;
use crate::observe::{Cache, Scope, watch_nodes};
use crate::render::Installation;

/// A standby takes over this many seconds after the holder last renewed.
const LEASE_SECONDS: u64 = 8;
/// The holder renews this often, which leaves six seconds for a slow API server or a wrong clock.
const RENEWAL_SECONDS: u64 = 2;
/// One change comes as a burst of watch events.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// What the command line decides.
pub struct Options {
    /// The operator's image, namespace and cluster.
    pub installation: Installation,
    /// The namespaces to serve; all, if there are none.
    pub namespaces: Vec<String>,
    /// Whether to watch nodes for their zones, which needs a ClusterRole.
    pub read_nodes: bool,
    /// This replica's name in the lease.
    pub identity: String,
    /// The name of the Lease that says which replica reconciles.
    pub lease: String,
    /// Where to serve `/metrics` and `/healthz`.
    pub port: u16,
}

/// Runs until it is told to stop, or loses the lease.
pub async fn run(options: Options) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let client = Client::try_default().await.context("cannot find a Kubernetes cluster")?;
    let scope = |namespace| Scope { client: client.clone(), namespace };
    let mut scopes = Vec::from_iter(options.namespaces.iter().cloned().map(Some).map(scope));
    if scopes.is_empty() {
        scopes.push(scope(None));
    }
    for scope in &scopes {
        scope.api::<Ensemble>().list_metadata(&ListParams::default().limit(1)).await.context(
            "cannot list Ensembles. If their definition is missing, run: \
             consort-operator crd | kubectl apply -f -",
        )?;
    }
    let metrics = Metrics::new()?;
    serve_http(options.port, metrics.clone()).await?;

    let lease = LeaseManagerBuilder::new(client.clone(), &options.lease)
        .with_namespace(&options.installation.namespace)
        .with_identity(&options.identity)
        .with_field_manager(OPERATOR)
        .with_duration(LEASE_SECONDS)
        .with_grace(LEASE_SECONDS - RENEWAL_SECONDS);
    let (mut held, keeper) = lease.build().await.context("cannot use the lease")?.watch().await;
    let outcome = tokio::select! {
        outcome = work(&options, client, &scopes, &metrics, &mut held) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    // With nobody listening, the keeper releases the lease, so a standby need not wait it out.
    drop(held);
    match tokio::time::timeout(Duration::from_secs(5), keeper).await {
        // What went wrong in the keeper is the cause of losing the lease.
        Ok(Ok(Err(cause))) => outcome.map_err(|error| anyhow::Error::new(cause).context(error)),
        _ => outcome,
    }
}

/// What one scope's watches have seen. A standby keeps this too, to find dead members by.
struct Watched {
    ensembles: Store<Ensemble>,
    cache: Arc<Cache>,
    changes: mpsc::UnboundedReceiver<ObjectRef<Ensemble>>,
}

impl Watched {
    async fn start(scope: &Scope) -> Self {
        let (changed, changes) = mpsc::unbounded();
        let cache = Arc::new(Cache::watch(scope, &changed).await);
        Self { ensembles: scope.ensembles(&changed).await, cache, changes }
    }
}

/// Looks for dead members from the start, and reconciles once this replica holds the lease.
async fn work(
    options: &Options,
    client: Client,
    scopes: &[Scope],
    metrics: &Arc<Metrics>,
    held: &mut watch::Receiver<bool>,
) -> Result<()> {
    let mut watched = join_all(scopes.iter().map(Watched::start)).await;
    let dead_members = DeadMembers::new(Cluster::new(client.clone()), PlainClient::new()?);
    let look_for_dead_members = join_all(
        watched
            .iter()
            .map(|scope| dead_members.watch(scope.ensembles.clone(), scope.cache.clone())),
    );
    let lead = async {
        info!("Waiting for the lease {}", options.lease);
        // A standby throws changes away, as they would pile up for as long as it waits.
        let discard = join_all(watched.iter_mut().map(|scope| scope.changes.by_ref().count()));
        tokio::select! {
            taken = held.wait_for(|held| *held) => drop(taken.context("cannot take the lease")?),
            _ = discard => bail!("the watches have ended"),
        }
        info!("Holding the lease");
        metrics.active.set(1);
        tokio::select! {
            _ = held.wait_for(|held| !held) => bail!("the lease was lost"),
            outcome = control(options, client, watched, metrics) => outcome,
        }
    };
    tokio::select! {
        outcome = lead => outcome,
        _ = look_for_dead_members => bail!("the search for dead members has ended"),
    }
}

/// Makes a pass over each Ensemble at the start, at each change, and when the last pass asked for one.
async fn control(
    options: &Options,
    client: Client,
    watched: Vec<Watched>,
    metrics: &Arc<Metrics>,
) -> Result<()> {
    let cluster = Cluster::new(client.clone());
    let nodes = if options.read_nodes { Some(watch_nodes(client).await) } else { None };
    let installation = options.installation.clone();
    let reconciler = Arc::new(Reconciler::new(cluster, PlainClient::new()?, installation, nodes));
    let mut stores = Vec::new();
    let mut loops = Vec::new();
    for Watched { ensembles, cache, changes } in watched {
        stores.push(ensembles.clone());
        let (reconciler, metrics) = (reconciler.clone(), metrics.clone());
        let reconcile = move |ensemble: Arc<Ensemble>, cache: Arc<Cache>| {
            let Names { namespace, ensemble: name } = Names::from(&*ensemble);
            let span = error_span!("ensemble", %namespace, %name);
            let (reconciler, metrics) = (reconciler.clone(), metrics.clone());
            let pass = async move {
                let _timer = metrics.duration.start_timer();
                let cached = cache.of(&Names::from(&*ensemble));
                let outcome = reconciler.reconcile(ensemble, cached).await;
                metrics.reconciles.inc();
                metrics.errors.inc_by(outcome.failed.into());
                Ok::<_, Infallible>(Action::requeue(outcome.again_in))
            };
            pass.instrument(span).boxed()
        };
        let on_error = |_, never: &Infallible, _| match *never {};
        let config = Config::default().debounce(DEBOUNCE);
        let every_ensemble = ensembles.state().into_iter().map(|it| ObjectRef::from_obj(&*it));
        let queue = stream::iter(every_ensemble).chain(changes).map(Ok::<_, Infallible>);
        loops.push(applier(reconcile, on_error, cache, ensembles, queue, config).count());
    }
    metrics.ensembles.get_or_init(|| stores);
    join_all(loops).await;
    bail!("the watches have ended")
}

async fn serve_http(port: u16, metrics: Arc<Metrics>) -> Result<()> {
    let scrape = move || {
        let text = metrics.text();
        async { text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())) }
    };
    let routes = Router::new().route("/metrics", get(scrape)).route("/healthz", get("ok\n"));
    // The first takes both families, where the kernel has IPv6.
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let listener = TcpListener::bind(&addresses[..]).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
