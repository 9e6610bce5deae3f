//! `consort register`: an ephemeral node that exists for as long as a program runs.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};
use zookeeper_client::{Client, CreateMode, Error as ZkError};

use super::job::{self, Job, Signals};
use super::{Common, absence, await_service, own_node};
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
        let node = signals.interrupt(args.enter(&client)).await?;
        let mut job = Job::start(&args.common.command, &[("CONSORT_NODE", &node)], None).await?;
        let status = tokio::select! {
            status = job.ended(&mut signals) => status,
            never = args.keep(&mut client, connection, node) => match never {},
        };
        job.finish().await;
        await_service(&client).await;
        job::adopt(status?)
    };
    let outcome = work.await;
    // This removes the entry.
    connection::close(client).await;
    outcome
}

impl Args {
    /// Creates the entry, and returns its path.
    async fn enter(&self, client: &Client) -> Result<String> {
        let (path, data, acls) = (&self.path, self.data.as_bytes(), self.common.acl.acls());
        let options = match self.sequential {
            true => CreateMode::EphemeralSequential.with_acls(acls),
            false => CreateMode::Ephemeral.with_acls(acls),
        };
        loop {
            match client.create(path, data, &options).await {
                Ok((_, sequence)) if self.sequential => return Ok(format!("{path}{sequence}")),
                Ok(_) => return Ok(path.clone()),
                Err(ZkError::NoNode) => create_parents(client, path, acls).await?,
                Err(ZkError::NodeExists) if !self.sequential => self.outwait(client).await?,
                Err(error) if is_connection_loss(&error) => {
                    if let Some(node) = own_node(client).await? {
                        return Ok(node);
                    }
                }
                Err(error) => return Err(value::refused(error, path, data)),
            }
        }
    }

    /// An entry in the way may be that of an earlier run, whose session has yet to expire.
    async fn outwait(&self, client: &Client) -> Result<()> {
        let path = &self.path;
        let stat = retry(|| client.check_stat(path)).await.context(path.clone())?;
        if stat.is_none_or(|stat| stat.ephemeral_owner != 0) {
            output::note(format_args!("consort: waiting for another session to give up {path}"));
            if let Ok(gone) = timeout(client.session_timeout() * 2, absence(client, path)).await {
                return gone;
            }
        }
        Err(ZkError::NodeExists).context(path.clone())
    }

    /// Puts the entry back whenever it goes. The service is worth more running than stopped.
    async fn keep(
        &self,
        client: &mut Client,
        connection: &connection::Options,
        node: String,
    ) -> Infallible {
        let mut node = Some(node);
        loop {
            let step = async {
                if client.state().is_terminated() {
                    *client = session::renew(connection).await?;
                }
                match node.take() {
                    Some(node) => absence(client, &node).await?,
                    None => node = Some(self.enter(client).await?),
                }
                Ok(())
            };
            if let Err(error) = step.await
                && !is_session_expiry(&error)
            {
                exit::complain(&error.context("cannot keep the entry"));
                sleep(Duration::from_secs(5)).await;
            }
        }
    }
}
