//! Commands that create, change and delete nodes.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zookeeper_client::{Acls, Client, CreateMode, Error as ZkError};

use super::value::{self, Source};
use super::{AclList, Scope, stat};
use crate::exit::{self, failure};
use crate::output;
use crate::session::retry;
use crate::walk::Subtree;

#[derive(clap::Args)]
pub struct Create {
    /// Delete it when the session ends
    #[arg(short)]
    ephemeral: bool,
    /// Append a rising number to its name
    #[arg(short)]
    sequential: bool,
    /// Delete it once its last child has gone
    #[arg(short, conflicts_with_all = ["ephemeral", "sequential", "ttl"])]
    container: bool,
    /// Delete it once it has been childless and unchanged for this many milliseconds
    #[arg(short, conflicts_with = "ephemeral")]
    ttl: Option<u64>,
    /// Create any missing parents
    #[arg(short)]
    parents: bool,
    path: String,
    #[command(flatten)]
    value: Source,
    /// SCHEME:ID:PERMISSIONS,...
    #[arg(default_value = AclList::OPEN)]
    acl: AclList,
}

impl Create {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let mode = match (self.ephemeral, self.sequential) {
            _ if self.container => CreateMode::Container,
            (false, false) => CreateMode::Persistent,
            (false, true) => CreateMode::PersistentSequential,
            (true, false) => CreateMode::Ephemeral,
            (true, true) => CreateMode::EphemeralSequential,
        };
        let mut options = mode.with_acls(self.acl.acls());
        if let Some(ttl) = self.ttl {
            options = options.with_ttl(Duration::from_millis(ttl));
        }
        let (mut path, data) = (self.path, self.value.read(scope.is_one_shot)?.unwrap_or_default());
        let mut reply = scope.client.create(&path, &data, &options).await;
        if self.parents && reply == Err(ZkError::NoNode) {
            create_parents(scope.client, &path, self.acl.acls()).await?;
            reply = scope.client.create(&path, &data, &options).await;
        }
        let (stat, sequence) = reply.map_err(|error| match error {
            ZkError::NoNode => failure(exit::NO_NODE, format!("{path}: {NO_PARENT}")),
            ZkError::Unimplemented if self.ttl.is_some() => {
                anyhow::anyhow!("{path}: TTL nodes need extendedTypesEnabled=true on the server")
            }
            error => value::write_error(error, &path, &data),
        })?;
        if self.sequential {
            path += &sequence.to_string();
        }
        if self.ephemeral && scope.is_one_shot {
            output::note("consort: the node goes with this session, now; see `consort register`");
        }
        scope.format.print(&json!({ "path": path, "stat": stat::json(&stat) }), || [&path])
    }
}

const NO_PARENT: &str = "the parent node does not exist (NoNode)";

pub async fn create_parents(client: &Client, path: &str, acls: Acls<'_>) -> Result<()> {
    let Some((parent, _)) = path.rsplit_once('/').filter(|(parent, _)| !parent.is_empty()) else {
        return Ok(());
    };
    let options = CreateMode::Persistent.with_acls(acls);
    retry(|| client.mkdir(parent, &options)).await.with_context(|| parent.to_owned())
}

#[derive(clap::Args)]
pub struct Set {
    /// Print the node's new metadata
    #[arg(short)]
    stat: bool,
    /// Only if this is the node's dataVersion
    #[arg(short, allow_negative_numbers = true)]
    version: Option<i32>,
    path: String,
    #[command(flatten)]
    value: Source,
}

impl Set {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let data = self.value.read(scope.is_one_shot)?;
        let data = data.ok_or_else(|| failure(exit::USAGE, "set needs DATA, - or --file"))?;
        let reply = scope.client.set_data(&self.path, &data, self.version).await;
        let stat = reply.map_err(|error| value::write_error(error, &self.path, &data))?;
        scope.format.print(&stat::json(&stat), || stat::lines_if(self.stat, &stat))
    }
}

#[derive(clap::Args)]
pub struct Delete {
    /// Only if this is the node's dataVersion
    #[arg(short, allow_negative_numbers = true)]
    version: Option<i32>,
    path: String,
}

impl Delete {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        scope.client.delete(&self.path, self.version).await.context(self.path.clone())
    }
}

#[derive(clap::Args)]
pub struct DeleteAll {
    /// The most deletes to send in one multi
    #[arg(short, default_value = "1000")]
    batch: NonZeroUsize,
    path: String,
}

impl DeleteAll {
    pub async fn run(self, Scope { client, .. }: Scope<'_>) -> Result<()> {
        // The server would refuse only at the end, with everything else gone.
        let full = format!("{}{}", client.path().trim_end_matches('/'), self.path);
        ensure!(
            self.path != "/" && !["/zookeeper", "/zookeeper/quota"].contains(&full.as_str()),
            failure(exit::USAGE, format!("{} cannot be deleted; nothing was changed", self.path))
        );
        let subtree = Subtree::read(client, &self.path, None).await?;
        subtree.delete(client, self.batch.get()).await
    }
}
