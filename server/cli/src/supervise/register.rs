//! `consort register`: an ephemeral node that exists for as long as a program runs.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};
use zookeeper_client::{Client, CreateMode, Error as ZkError};

use super::job::{self, Job, Signals};
use super::{Common, await_deletion, await_leader, find_own_node};
use crate::client_error::{is_connection_loss, is_session_expiry};
use crate::session::{self, retry};
use crate::znode::{create_parents, value};
use crate::{connection, exit, output};

#[derive(clap::Args)]
pub struct Args {
    /// Append a rising number to the entry's name
    #[arg(short)]
    sequential: bool,
    /// The entry. Its parents are created if need be
    path: String,
    /// Its value, such as the service's address
    data: OsString,
    #[command(flatten)]
    common: Common,
}

pub async fn run(args: Args, connection: &connection::Options) -> Result<()> {
    let mut client = connection.connect().await?;
    let mut signals = Signals::listen()?;
    let work = async {
        let node = signals.run_unless_signalled(args.create_entry(&client)).await?;
        let mut job = Job::start(&args.common.command, &[("CONSORT_NODE", &node)], None).await?;
        let status = tokio::select! {
            status = job.ended(&mut signals) => status,
            never = args.keep_entry(&mut client, connection, node) => match never {},
        };
        job.finish().await;
        await_leader(&client).await;
        job::exit_like(status?)
    };
    let outcome = work.await;
    // This removes the entry.
    connection::close(client).await;
    outcome
}

impl Args {
    /// Creates the entry, and returns its path.
    async fn create_entry(&self, client: &Client) -> Result<String> {
        let (path, data, acls) = (&self.path, self.data.as_bytes(), self.common.acl.acls());
        let options = if self.sequential {
            CreateMode::EphemeralSequential.with_acls(acls)
        } else {
            CreateMode::Ephemeral.with_acls(acls)
        };
        loop {
            match client.create(path, data, &options).await {
                Ok((_, sequence)) if self.sequential => return Ok(format!("{path}{sequence}")),
                Ok(_) => return Ok(path.clone()),
                Err(ZkError::NoNode) => create_parents(client, path, acls).await?,
                Err(ZkError::NodeExists) if !self.sequential => {
                    self.await_previous_owner(client).await?
                }
                Err(error) if is_connection_loss(&error) => {
                    if let Some(node) = find_own_node(client).await? {
                        return Ok(node);
                    }
                }
                Err(error) => return Err(value::write_error(error, path, data)),
            }
        }
    }

    /// An entry in the way may be that of an earlier run, whose session has yet to expire.
    async fn await_previous_owner(&self, client: &Client) -> Result<()> {
        let path = &self.path;
        let stat = retry(|| client.check_stat(path)).await.context(path.clone())?;
        if stat.is_none_or(|stat| stat.ephemeral_owner != 0) {
            output::note(format_args!("consort: waiting for another session to give up {path}"));
            if let Ok(gone) =
                timeout(client.session_timeout() * 2, await_deletion(client, path)).await
            {
                return gone;
            }
        }
        Err(ZkError::NodeExists).context(path.clone())
    }

    /// Puts the entry back whenever it goes. A failure is only printed, because losing the entry
    /// for a while does less harm than stopping the service.
    async fn keep_entry(
        &self,
        client: &mut Client,
        connection: &connection::Options,
        node: String,
    ) -> Infallible {
        let mut node = Some(node);
        loop {
            let step = async {
                if client.state().is_terminated() {
                    *client = session::reopen_expired(connection).await?;
                }
                match node.take() {
                    Some(node) => await_deletion(client, &node).await?,
                    None => node = Some(self.create_entry(client).await?),
                }
                Ok(())
            };
            if let Err(error) = step.await
                && !is_session_expiry(&error)
            {
                exit::print_error(&error.context("cannot keep the entry"));
                sleep(Duration::from_secs(5)).await;
            }
        }
    }
}
