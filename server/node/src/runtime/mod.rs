//! The half of a member that does I/O. This file starts its threads and tasks, and stops them in
//! good order.
//!
//! A write crosses them in this order: a [`client`] task, the [`consensus_thread`], the
//! [`disk_thread`], the consensus thread again, the [`apply`] task, and the client's task again.

mod admin_types;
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
mod shared;
mod startup;
mod waiting;
mod words;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use consort_config::Config;
use consort_security::Security;
use consort_zab::{Now, Phase, ServerState, Settings, Zab};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::consensus_thread::Channels;
use self::handle::Handle;
use self::ports::Ports;
use self::shared::{Command, Shared};
use self::startup::{allowed_version, check_against_file, load, open_peer_port};
use crate::Fatal;
use crate::logic::durable::Opened;
use crate::logic::memory::Shares;
use crate::logic::roster;
use crate::logic::service::{self, Service};

const HAND_OVER_LIMIT: Duration = Duration::from_secs(2);
const DRAIN_LIMIT: Duration = Duration::from_secs(5);
const STOP_CHECK: Duration = Duration::from_millis(5);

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
        let newest_version = zab.newest_version();
        let shared = Shared {
            config,
            security,
            incarnation,
            newest_version,
            service,
            view: Mutex::default(),
            gauges: Mutex::default(),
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

    /// What the HTTP ports need of this member.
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
    // The member stays until another leads, as its vote may be needed to elect that one.
    let has_other_leader = || {
        let view = shared.view.lock();
        view.peers.is_empty()
            || matches!(view.member_status.state, ServerState::Following | ServerState::Observing)
    };
    wait_until(HAND_OVER_LIMIT, has_other_leader).await;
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
