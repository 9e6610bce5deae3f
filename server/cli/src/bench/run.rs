//! One run of one workload: make its nodes, apply the load, remove the nodes.

use std::io;
use std::iter::repeat_with;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use consort_wire::{EventType, OpCode, Reply, WatchEvent};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::client::{Client, Keys, Op};
use super::link::{Link, Message, PATIENCE, Servers, Session};
use super::tally::Tally;
use super::workload::{Shape, Workload};
use crate::output;

/// Below the listen backlog of a Java server.
const CONNECTING_AT_ONCE: usize = 32;

pub struct Run {
    pub workload: Workload,
    pub shape: Shape,
    pub servers: Arc<Servers>,
    pub keys: Arc<Keys>,
    /// How many leaves to create at most.
    pub leaves: usize,
    pub warm_up: Duration,
    /// `None` runs until the work is done.
    pub duration: Option<Duration>,
    pub keep: bool,
    pub stopped: AtomicBool,
}

/// A client whose load is over.
struct Finished {
    client: Client,
    tally: Tally,
    /// The number of the first leaf that it created.
    first_leaf: usize,
    leaves_created: usize,
}

impl Run {
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    fn is_running(&self) -> bool {
        !self.stopped.load(Relaxed)
    }

    pub async fn measure(self: Arc<Self>) -> Result<Tally> {
        let keys = 0..self.keys.paths.len();
        self.in_own_session([Op::CreateRoot].into_iter().chain(keys.clone().map(Op::CreateKey)))
            .await?;
        let rest = async {
            let tally = self.load().await?;
            if !self.keep {
                self.in_own_session(keys.map(Op::DeleteKey).chain([Op::DeleteRoot])).await?;
            }
            anyhow::Ok(tally)
        };
        rest.await.with_context(|| format!("the run failed, and left {}", self.keys.root))
    }

    async fn connect(&self, turn: usize) -> Result<Client> {
        let link = self.servers.open(turn, Session::default()).await?;
        let mut client = Client::new(link, self.keys.clone());
        client.call(Op::Sync).await?;
        Ok(client)
    }

    /// Runs `ops` in a session of their own, with about a megabyte in flight.
    async fn in_own_session(&self, ops: impl Iterator<Item = Op>) -> Result<()> {
        let mut client = self.connect(0).await?;
        client.pipeline(1 + (1 << 20) / (self.shape.value_bytes + 1024), ops, |_, _| {}).await?;
        client.link.close().await;
        Ok(())
    }

    async fn load(self: &Arc<Self>) -> Result<Tally> {
        let turns = stream::iter(0..self.shape.connections as usize);
        let connecting = turns.map(|turn| self.connect(turn)).buffered(CONNECTING_AT_ONCE);
        let clients: Vec<_> = connecting.try_collect().await?;
        let watch_trigger = match self.workload {
            Workload::Watch => Some(self.connect(0).await?),
            _ => None,
        };
        output::note(format_args!("{}: running under {}", self.workload.name(), self.keys.root));

        let mut total = Tally::after(self.warm_up);
        if let Some(duration) = self.duration {
            let (run, time_up) = (self.clone(), sleep(self.warm_up + duration));
            tokio::spawn(async move {
                time_up.await;
                run.stop();
            });
        }
        let mut tasks = JoinSet::new();
        let (watchers_ready, (written, last_write)) =
            (Arc::new(Semaphore::new(0)), watch::channel(None));
        for (number, client) in clients.into_iter().enumerate() {
            let (run, tally) = (self.clone(), total.clone());
            match self.workload {
                Workload::Watch => {
                    tasks.spawn(watcher(client, watchers_ready.clone(), last_write.clone(), tally))
                }
                Workload::Failover => tasks.spawn(run.serial_writer(client, number, tally)),
                _ => tasks.spawn(run.pipelined(client, number, tally)),
            };
        }
        if let Some(client) = watch_trigger {
            tasks.spawn(self.clone().watch_trigger(client, watchers_ready, written, total.clone()));
        }

        // No client tidies up while another is still being timed.
        let mut finished = Vec::new();
        while let Some(outcome) = tasks.join_next().await {
            finished.push(outcome??);
        }
        finished.iter().for_each(|finished| total.add(&finished.tally));
        let leaving = finished.into_iter().map(|finished| self.clean_up(finished));
        futures::future::try_join_all(leaving).await?;
        Ok(total)
    }

    /// One client's share of the leaves. With N clients it takes every Nth, beginning at `first`.
    fn leaves_from(&self, first: usize) -> impl Iterator<Item = usize> + use<> {
        (first..self.leaves).step_by(self.shape.connections as usize)
    }

    /// Deletes the leaves that a client created, unless they are to be kept, and ends its session.
    async fn clean_up(
        &self,
        Finished { mut client, first_leaf, leaves_created, .. }: Finished,
    ) -> Result<()> {
        if !self.keep {
            let deletes = self.leaves_from(first_leaf).take(leaves_created).map(Op::DeleteLeaf);
            client.pipeline(self.shape.in_flight.max(128), deletes, |_, _| {}).await?;
        }
        client.link.close().await;
        Ok(())
    }

    async fn pipelined(
        self: Arc<Self>,
        mut client: Client,
        number: usize,
        mut tally: Tally,
    ) -> Result<Finished> {
        let (mut rng, mut leaves, mut created) =
            (fastrand::Rng::new(), self.leaves_from(number), 0);
        let next = || {
            let key = rng.usize(..self.keys.paths.len());
            if !self.is_running() {
                return None;
            }
            Some(match self.workload {
                Workload::Create | Workload::Fill => {
                    Op::CreateLeaf(leaves.next().inspect(|_| created += 1)?)
                }
                Workload::Get | Workload::GetBlocking => Op::Get(key),
                Workload::Mixed if rng.u8(..10) > 0 => Op::Get(key),
                Workload::Multi => Op::Multi(key),
                Workload::Children => Op::List,
                _ => Op::Set(key),
            })
        };
        let ops = repeat_with(next).map_while(|op| op);
        client.pipeline(self.shape.in_flight, ops, |sent, now| tally.record(sent, now)).await?;
        Ok(Finished { client, tally, first_leaf: number, leaves_created: created })
    }

    /// Writes the first key whenever every watcher is ready. The last write is not timed, which
    /// tells the watchers to stop.
    async fn watch_trigger(
        self: Arc<Self>,
        mut client: Client,
        watchers_ready: Arc<Semaphore>,
        written: watch::Sender<Option<Instant>>,
        tally: Tally,
    ) -> Result<Finished> {
        let mut timed = true;
        loop {
            watchers_ready.acquire_many(self.shape.connections).await?.forget();
            written.send_replace(timed.then(Instant::now));
            client.call(Op::Set(0)).await?;
            if !timed {
                return Ok(Finished { client, tally, first_leaf: 0, leaves_created: 0 });
            }
            timed = self.is_running();
        }
    }

    /// Times from each acknowledgement to the next, and checks that each write counts once.
    async fn serial_writer(
        self: Arc<Self>,
        mut client: Client,
        key: usize,
        mut tally: Tally,
    ) -> Result<Finished> {
        let (mut version, mut in_doubt, mut acknowledged) = (0, 0, Instant::now());
        while self.is_running() || in_doubt > 0 {
            client.send(Op::Set(key));
            let read_version = |message: Message| match message {
                Message::Reply(body) => match Reply::decode(OpCode::SetData, body)? {
                    Reply::Stat(stat) => Ok(stat.version),
                    _ => bail!("a write was answered with no stat"),
                },
                Message::Event(_) => bail!("an event came with no watch set"),
            };
            match client.link.receive(read_version).await {
                Ok(new) => {
                    let possible = version + 1..=version + 1 + in_doubt;
                    ensure!(possible.contains(&new), "a write took version {version} to {new}");
                    let now = Instant::now();
                    tally.record(acknowledged, now);
                    (version, in_doubt, acknowledged) = (new, 0, now);
                }
                Err(error) if error.is::<io::Error>() => {
                    tally.dropped += 1;
                    in_doubt += 1;
                    client.link = self.reconnect(key, client.link.session()).await?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Finished { client, tally, first_leaf: 0, leaves_created: 0 })
    }

    /// Tries far more eagerly than client libraries do, so that the pause is the server's alone.
    async fn reconnect(&self, mut turn: usize, session: Session) -> Result<Link> {
        let start = Instant::now();
        loop {
            match self.servers.open(turn, session).await {
                Err(_) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(5)).await,
                outcome => return outcome,
            }
            turn += 1;
        }
    }
}

/// Watches the first key, and times each event from the write that caused it.
async fn watcher(
    mut client: Client,
    watchers_ready: Arc<Semaphore>,
    last_write: watch::Receiver<Option<Instant>>,
    mut tally: Tally,
) -> Result<Finished> {
    loop {
        client.call(Op::Watch(0)).await?;
        watchers_ready.add_permits(1);
        let due = WatchEvent { event: EventType::DataChanged, path: &client.keys.paths[0] };
        let is_due = |message: Message| {
            Ok(matches!(message, Message::Event(body) if WatchEvent::decode(body) == Ok(due)))
        };
        ensure!(client.link.receive(is_due).await?, "a watcher was sent the wrong event");
        let written = *last_write.borrow();
        match written {
            Some(written) => tally.record(written, Instant::now()),
            None => return Ok(Finished { client, tally, first_leaf: 0, leaves_created: 0 }),
        }
    }
}
