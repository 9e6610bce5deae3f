//! Starts a member's threads and tasks, and stops them in good order.

mod apply;
mod backup;
mod client;
mod consensus_thread;
mod disk_thread;
mod flushers;
mod founding;
pub(crate) mod handle;
pub(crate) mod http;
pub(crate) mod memory_limit;
mod metrics;
mod net;
pub(crate) mod peers;
mod ports;
mod quotas;
mod waiting;
mod words;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use consort_config::{Config, Deployment};
use consort_security::Security;
use consort_store::{Options, RealFs};
use consort_zab::{Incarnation, Membership, Now, Phase, ServerState, Settings, Version, Zab};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::consensus_thread::{Channels, Command, View};
use self::ports::Ports;
use crate::Fatal;
use crate::Handle;
use crate::logic::durable::{Opened, Place};
use crate::logic::memory::Shares;
use crate::logic::replica::Replica;
use crate::logic::roster;
use crate::logic::service::{self, Service};
use crate::logic::statistics::Gauges;

const HAND_OVER_LIMIT: Duration = Duration::from_secs(2);
const DRAIN_LIMIT: Duration = Duration::from_secs(5);
const STOP_CHECK: Duration = Duration::from_millis(5);

/// What all of a member's threads share.
pub(crate) struct Shared {
    pub config: Config,
    pub security: Security,
    pub incarnation: Incarnation,
    /// The latest ensemble version that this member agrees to.
    pub newest_version: Version,
    pub service: Service,
    pub view: Mutex<View>,
    pub gauges: Mutex<Gauges>,
    pub commands: UnboundedSender<Command>,
}

/// A running member. Its clients are served on the tokio runtime that started it.
pub struct Member {
    handle: Handle,
    /// They end only with an error, until the member is told to stop.
    vital: JoinSet<Result<(), Fatal>>,
    /// The ports' tasks, and others that can simply be dropped when the member stops.
    listeners: JoinSet<()>,
}

impl Member {
    /// Loads the data and opens the ports.
    pub async fn start(mut config: Config) -> Result<Self, Fatal> {
        config.memory.limit.get_or_insert_with(memory_limit::detect_memory_limit);
        let security = Security::load(&config)?;
        // Before the data is loaded, so that blank peers can tell that this member is on its way.
        let peer_port = open_peer_port(&config)?;
        let loading = tokio::task::spawn_blocking(move || load(&config).map(|data| (config, data)));
        let (config, opened) = loading.await.map_err(std::io::Error::other)??;
        let Opened { disk, incarnation, replica, recovered } = opened;
        let ports = Ports::open(&config)?;

        let shares = Shares::of(&config);
        let settings = Settings {
            newest_version: allowed_version(&config, &replica, &shares),
            window_bytes: shares.window,
            batch_bytes: shares.batch,
            ..Settings::new(config.id, incarnation, rand::random())
        };
        let (tick, users) = (settings.tick, security.users.clone());
        let service_settings = service::Settings::new(&config, users, settings.stream);
        let service = Service::new(service_settings, replica, system_clock());
        let is_seed = recovered.membership.as_ref().is_some_and(|m| m.phase == Phase::Unfounded);
        let mut zab = Zab::new(settings, recovered, service.now());
        if let Some(membership) = zab.membership() {
            check_against_file(&config, membership)?;
        }
        if let Some(quorum) = founding::quorum(&config, is_seed)? {
            zab.allow_founding(roster::founders(&config), quorum);
        }

        let (commands, command_inbox) = unbounded_channel();
        let (disk_ops, disk_inbox) = crossbeam_channel::unbounded();
        let (disk_answers, disk_replies) = unbounded_channel();
        let (work, work_inbox) = unbounded_channel();
        let channels = Channels { commands: command_inbox, disk_ops, disk_replies, work };
        let (view, gauges) = Default::default();
        let newest_version = zab.newest_version();
        let shared = Shared {
            config,
            security,
            incarnation,
            newest_version,
            service,
            view,
            gauges,
            commands,
        };
        let handle = Handle(Arc::new(shared));

        let mut vital = JoinSet::new();
        let shared = handle.0.clone();
        vital.spawn(on_thread("disk", move || {
            disk_thread::run(&shared, disk, &disk_inbox, &disk_answers)
        }));
        let shared = handle.0.clone();
        vital.spawn(on_thread("consensus", move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let outcome = runtime.block_on(async {
                let listener = peer_port.map(TcpListener::from_std).transpose()?;
                consensus_thread::run(&shared, zab, tick, listener, channels).await;
                Ok(())
            });
            // A name look-up that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        }));
        let shared = handle.0.clone();
        vital.spawn(async move {
            apply::run(&shared.service, shared.config.container_check_interval, work_inbox).await
        });
        let mut listeners = ports.serve(&handle);
        listeners.spawn(quotas::warn_of_exceeded(handle.clone()));
        Ok(Self { listeners, handle, vital })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Serves until `stop` is ready, then hands over, finishes the requests in flight and closes.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<(), Fatal> {
        let shared = &self.handle.0;
        let stopped = async {
            stop.await;
            wind_down(shared, &mut self.listeners).await;
        };
        let outcome = tokio::select! {
            () = stopped => Ok(()),
            Some(ended) = self.vital.join_next() => ended.unwrap_or_else(|e| Err(Fatal::System(e.into()))),
        };
        shared.commands.send(Command::Stop).ok();
        shared.service.close_all("the member is stopping");
        outcome?;
        let threads = timeout(DRAIN_LIMIT, self.vital.join_all()).await;
        threads.into_iter().flatten().collect()
    }
}

async fn wind_down(shared: &Shared, listeners: &mut JoinSet<()>) {
    tracing::info!("stopping");
    shared.service.retire();
    shared.commands.send(Command::Retire).ok();
    let delay = sleep(shared.config.shutdown_delay);
    // Its vote may be needed to elect its successor.
    let is_relieved = || {
        let view = shared.view.lock();
        view.peers.is_empty()
            || matches!(view.member_status.state, ServerState::Following | ServerState::Observing)
    };
    wait_until(HAND_OVER_LIMIT, is_relieved).await;
    delay.await;
    listeners.shutdown().await;
    shared.service.drain();
    wait_until(DRAIN_LIMIT, || shared.service.connection_count() == 0).await;
}

async fn wait_until(limit: Duration, holds: impl Fn() -> bool) {
    let deadline = Instant::now() + limit;
    while !holds() && Instant::now() < deadline {
        sleep(STOP_CHECK).await;
    }
}

/// The latest ensemble version that this member agrees to.
fn allowed_version(config: &Config, replica: &Replica, shares: &Shares) -> Version {
    if let Some(written) = config.max_ensemble_version {
        return Version(written).clamp(Version::OLDEST, Version::NEWEST);
    }
    // Version 2 would refuse every create, locks and registrations too, in an ensemble that works
    // today, and at the very moment when its upgrade can no longer be reverted.
    let is_founded = replica.membership.as_ref().is_some_and(|it| it.phase != Phase::Unfounded);
    let (bytes, capacity) = (replica.tree.footprint(), shares.tree);
    if is_founded && replica.version() == Version::V1 && bytes >= capacity {
        tracing::warn!(
            "this member holds the ensemble at version 1, because the tree takes {bytes} bytes and \
             version 2 would let it grow only to {capacity}. Give the member more memory, or \
             delete znodes and restart it"
        );
        return Version::V1;
    }
    Version::NEWEST
}

/// `None` for a standalone server.
fn open_peer_port(config: &Config) -> Result<Option<std::net::TcpListener>, Fatal> {
    let Some(at) = &config.peers.listen else { return Ok(None) };
    let listener = net::listen(&format!("server.{}", config.id), at, None)?;
    tracing::info!("listening for peers on {at}");
    Ok(Some(listener))
}

fn load(config: &Config) -> Result<Opened, Fatal> {
    let (storage, began) = (&config.storage, Instant::now());
    let place = Place {
        fs: Arc::new(RealFs),
        data_dir: &storage.data_dir,
        log_dir: &storage.log_dir,
        options: Options { snapshots_kept: storage.snapshots_kept, ..Options::default() },
    };
    let opened = place.open(config.id, rand::random())?;
    tracing::info!("loaded the data up to {} in {:.2?}", opened.replica.zxid, began.elapsed());
    Ok(opened)
}

/// The replicated membership wins over `zoo.cfg`, which must not pass unnoticed.
fn check_against_file(config: &Config, membership: &Membership) -> Result<(), Fatal> {
    if membership.phase == Phase::Unfounded {
        return Ok(());
    }
    let (was_alone, is_alone) =
        (roster::is_standalone(membership), config.deployment == Deployment::Standalone);
    if was_alone != is_alone {
        let name = |alone| if alone { "a standalone server" } else { "a member of an ensemble" };
        let dir = config.storage.data_dir.clone();
        return Err(Fatal::OtherDeployment {
            dir,
            written_by: name(was_alone),
            described: name(is_alone),
        });
    }
    let in_file = config.peers.servers.iter().map(|(&id, server)| (id, server.role));
    let in_force = roster::servers(membership).map(|(id, server)| (id, server.role));
    if config.deployment == Deployment::Ensemble && !in_file.eq(in_force) {
        tracing::warn!(
            "the server lines differ from the ensemble's membership, which only `reconfig` \
             changes. In force: {}",
            roster::config_text(membership).replace('\n', " ")
        );
    }
    Ok(())
}

fn system_clock() -> service::Clock {
    let started = Instant::now();
    Box::new(move || Now {
        uptime: started.elapsed(),
        wall_ms: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64),
    })
}

async fn on_thread(
    name: &str,
    job: impl FnOnce() -> Result<(), Fatal> + Send + 'static,
) -> Result<(), Fatal> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(|| sender.send(job()).ok())?;
    outcome.await.map_err(|_| std::io::Error::other(format!("the {name} thread panicked")))?
}
