//! `consort lock`: a fair lock, in the layout of Curator's `InterProcessMutex`.
//!
//! The holder works on a lease. A round trip through the leader that began at time `t` shows that
//! the session cannot expire before about `t` plus its timeout, so the program is stopped well
//! before then unless a later round trip succeeds. A lost connection alone stops nothing.

use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use zookeeper_client::{Client, CreateMode, Error as ZkError};

use super::job::{self, Job, Signals};
use super::{Common, await_deletion, await_leader, find_own_node};
use crate::client_error::{is_connection_loss, is_session_expiry};
use crate::connection::{self, parse_duration};
use crate::exit::{self, failure};
use crate::session::{self, retry};
use crate::walk::child_path;
use crate::znode::create_parents;

// These are fractions of the session timeout. Killing well before the whole of it has passed leaves
// room for a renewal that reached the leader late.
const RENEW_EVERY: f64 = 0.1;
const TERMINATE_AFTER: f64 = 0.5;
const KILL_AFTER: f64 = 0.7;

#[derive(clap::Args)]
pub struct Args {
    /// Give up if the lock is still taken after this long
    #[arg(short, long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Give up at once if the lock is taken
    #[arg(short, long, conflicts_with = "wait")]
    no_wait: bool,
    /// The value of this contender's node [default: HOST:PID]
    #[arg(long)]
    data: Option<String>,
    /// The lock, which is created if need be
    path: String,
    #[command(flatten)]
    common: Common,
}

/// Our node, once it is the first in the lock's queue.
struct HeldLock {
    node: String,
    /// The zxid that created the node. Later holders have greater ones.
    token: i64,
}

pub async fn run(args: Args, connection: &connection::Options) -> Result<()> {
    let mut client = connection.connect().await?;
    let mut signals = Signals::listen()?;
    let work = async {
        let longest_wait = args.wait.unwrap_or(Duration::MAX);
        let acquire = async {
            let acquired = timeout(longest_wait, args.acquire(&mut client, connection)).await;
            acquired.unwrap_or_else(|_| Err(args.taken()))
        };
        let (lock, confirmed) = signals.run_unless_signalled(acquire).await?;
        job::exit_like(args.hold(&client, &lock, confirmed, &mut signals).await?)
    };
    let outcome = work.await;
    // This releases the lock.
    connection::close(client).await;
    outcome
}

impl Args {
    fn taken(&self) -> anyhow::Error {
        failure(exit::LOCK_TAKEN, format!("{}: the lock is taken", self.path))
    }

    /// Waits for the lock, and returns when it was last known to be ours.
    async fn acquire(
        &self,
        client: &mut Client,
        connection: &connection::Options,
    ) -> Result<(HeldLock, Instant)> {
        loop {
            match self.wait_in_queue(client).await {
                Ok(Some(acquired)) => return Ok(acquired),
                Ok(None) => {}
                Err(error) if is_session_expiry(&error) => {
                    *client = session::reopen_expired(connection).await?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Joins the queue and waits to be first in it. `None` if somebody deleted our node.
    async fn wait_in_queue(&self, client: &Client) -> Result<Option<(HeldLock, Instant)>> {
        let node = self.enqueue(client).await?;
        let own = sequence_number(&node)
            .context("the lock's sequence numbers have run out; delete it")?;
        loop {
            let names = match retry(|| client.list_children(&self.path)).await {
                Err(ZkError::NoNode) => return Ok(None),
                names => names.context(self.path.clone())?,
            };
            let contenders = names.iter().filter_map(|name| Some((sequence_number(name)?, name)));
            match contenders.filter(|(sequence, _)| *sequence < own).max() {
                None => break,
                Some(_) if self.no_wait => return Err(self.taken()),
                Some((_, ahead)) => await_deletion(client, &child_path(&self.path, ahead)).await?,
            }
        }
        let confirmed = confirm(client, &node).await.context(self.path.clone())?;
        Ok(confirmed.map(|(token, at)| (HeldLock { node, token }, at)))
    }

    /// Creates our node in the queue, and the lock itself if need be. Returns the node's path.
    async fn enqueue(&self, client: &Client) -> Result<String> {
        let (prefix, acls) = (child_path(&self.path, "lock-"), self.common.acl.acls());
        let data = self.data.clone().unwrap_or_else(|| {
            let system = rustix::system::uname();
            format!("{}:{}", system.nodename().to_string_lossy(), std::process::id())
        });
        let options = CreateMode::EphemeralSequential.with_acls(acls);
        loop {
            match client.create(&prefix, data.as_bytes(), &options).await {
                Ok((_, sequence)) => return Ok(format!("{prefix}{sequence}")),
                Err(ZkError::NoNode) => {
                    create_parents(client, &self.path, acls).await?;
                    // As a container, a lock that nobody wants any more cleans up after itself.
                    let container = CreateMode::Container.with_acls(acls);
                    let created = retry(|| client.mkdir(&self.path, &container)).await;
                    created.context(self.path.clone())?;
                }
                Err(error) if is_connection_loss(&error) => {
                    if let Some(node) = find_own_node(client).await? {
                        return Ok(node);
                    }
                }
                Err(error) => return Err(error).context(self.path.clone()),
            }
        }
    }

    /// Runs the program while renewing the lease, and stops it once the lock may have been lost.
    async fn hold(
        &self,
        client: &Client,
        lock: &HeldLock,
        mut confirmed: Instant,
        signals: &mut Signals,
    ) -> Result<ExitStatus> {
        let share = |share| client.session_timeout().mul_f64(share);
        let token = lock.token.to_string();
        let environment = [("CONSORT_LOCK_TOKEN", &*token), ("CONSORT_LOCK_NODE", &lock.node)];
        let deadline = Some(confirmed + share(KILL_AFTER));
        let mut job = Job::start(&self.common.command, &environment, deadline).await?;
        let mut deletion = pin!(await_deletion(client, &lock.node));
        let mut renewals = pin!(stream::repeat(()).then(|()| async {
            sleep(share(RENEW_EVERY)).await;
            confirm(client, &lock.node).await
        }));
        let deleted = || anyhow!("its node was deleted");
        let reason_to_stop = loop {
            tokio::select! {
                // If this process was frozen, the guard has killed the program. The lease is checked
                // first, so that the lost lock is reported rather than a death by signal.
                biased;
                () = sleep_until(confirmed + share(TERMINATE_AFTER)) => {
                    break anyhow!("the ensemble has not confirmed it in time");
                }
                status = job.ended(signals) => {
                    job.finish().await;
                    await_leader(client).await;
                    return status;
                }
                outcome = &mut deletion => break outcome.err().unwrap_or_else(deleted),
                Some(renewal) = renewals.next() => match renewal {
                    Ok(Some((token, at))) if token == lock.token => {
                        confirmed = at;
                        job.extend(confirmed + share(KILL_AFTER)).await;
                    }
                    Ok(_) => break deleted(),
                    Err(error) => break error.into(),
                },
            }
        };
        let grace = Instant::now() + share(KILL_AFTER - TERMINATE_AFTER);
        job.terminate(grace.min(confirmed + share(KILL_AFTER))).await;
        job.finish().await;
        let message = format!("{}: the lock is in doubt, so the command was stopped", self.path);
        Err(reason_to_stop.context(exit::Failure::new(exit::LOCK_LOST, message)))
    }
}

/// Asks by way of the leader whether `node` exists. Returns its czxid, and when we asked.
async fn confirm(client: &Client, node: &str) -> Result<Option<(i64, Instant)>, ZkError> {
    let ask = || async {
        let asked = Instant::now();
        client.sync(node).await?;
        Ok(client.check_stat(node).await?.map(|stat| (stat.czxid, asked)))
    };
    retry(ask).await
}

/// A contender's sequence number. Curator's and kazoo's contenders count too.
fn sequence_number(name: &str) -> Option<u64> {
    let (prefix, digits) = name.split_at_checked(name.len().checked_sub(10)?)?;
    (prefix.ends_with("lock-") || prefix.ends_with("__lock__")).then(|| digits.parse().ok())?
}
