//! Quotas, which a client sets by writing nodes under `/zookeeper/quota`.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;
use zookeeper_client::{Acls, Client, CreateMode, Error as ZkError};

use super::Scope;
use crate::exit::{self, failure};
use crate::walk::Subtree;

const QUOTAS: &str = "/zookeeper/quota";
const LIMITS: &str = "zookeeper_limits";
const USAGE: &str = "zookeeper_stats";

/// Limits, or usage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::Args)]
#[serde(rename_all = "camelCase")]
#[group(required = true, multiple = true)]
struct Amounts {
    /// Warn in the log above this many znodes
    #[arg(short = 'n')]
    count: Option<u64>,
    /// Warn in the log above this many bytes
    #[arg(short = 'b')]
    bytes: Option<u64>,
    /// Refuse writes above this many znodes, unless the server has enforceQuota=false
    #[arg(short = 'N')]
    count_hard_limit: Option<u64>,
    /// Refuse writes above this many bytes, unless the server has enforceQuota=false
    #[arg(short = 'B')]
    byte_hard_limit: Option<u64>,
}

impl Amounts {
    fn parse(stored: &[u8]) -> Self {
        let text = String::from_utf8_lossy(stored);
        let field = |key: &str| {
            let mut pairs = text.split([',', ';']).filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| *name == key)?.1.trim_end_matches('=').parse().ok()
        };
        Self {
            count: field("count"),
            bytes: field("bytes"),
            count_hard_limit: field("countHardLimit"),
            byte_hard_limit: field("byteHardLimit"),
        }
    }

    /// As ZooKeeper stores it, stray `=` and all.
    fn stored(self) -> String {
        let number = |n: Option<u64>| n.map_or("-1".into(), |n| n.to_string());
        let soft = format!("count={},bytes={}", number(self.count), number(self.bytes));
        match (self.byte_hard_limit, self.count_hard_limit) {
            (None, None) => soft,
            (bytes, count) => {
                format!("{soft}=;byteHardLimit={};countHardLimit={}", number(bytes), number(count))
            }
        }
    }
}

/// The quota of one path. Quotas know nothing of a chroot.
struct Quota {
    client: Client,
    path: String,
    directory: String,
}

impl Quota {
    fn of(client: &Client, path: &str) -> Result<Self> {
        ensure!(path.starts_with('/'), ZkError::BadArguments(&"path must start with '/'"));
        let path = format!("{}{path}", client.path().trim_end_matches('/'));
        let path = path.trim_end_matches('/').to_owned();
        ensure!(
            !path.is_empty() && !format!("{path}/").starts_with("/zookeeper/"),
            failure(exit::USAGE, "/ and /zookeeper cannot have a quota")
        );
        let client = client.clone().chroot("/").ok().context("cannot leave the chroot")?;
        Ok(Self { client, directory: format!("{QUOTAS}{path}"), path })
    }

    fn node(&self, name: &str) -> String {
        format!("{}/{name}", self.directory)
    }

    /// The amounts in one of its nodes, and that node's version.
    async fn read(&self, name: &str) -> Result<Option<(Amounts, i32)>> {
        match self.client.get_data(&self.node(name)).await {
            Ok((data, stat)) => Ok(Some((Amounts::parse(&data), stat.version))),
            Err(ZkError::NoNode) => Ok(None),
            Err(error) => Err(error).context(self.node(name)),
        }
    }

    async fn require(&self, name: &str) -> Result<(Amounts, i32)> {
        let missing = || failure(exit::NO_NODE, format!("{} has no quota", self.path));
        self.read(name).await?.ok_or_else(missing)
    }

    async fn replace(&self, limits: Amounts, version: i32) -> Result<()> {
        self.client.set_data(&self.node(LIMITS), limits.stored().as_bytes(), Some(version)).await?;
        Ok(())
    }

    async fn create(&self, limits: Amounts) -> Result<()> {
        self.client
            .check_stat(&self.path)
            .await?
            .ok_or(ZkError::NoNode)
            .context(self.path.clone())?;
        // A node counts against one quota only, so they must not nest.
        let quotas = Subtree::read(&self.client, QUOTAS, None).await?;
        let within = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
        for node in quotas.nodes.iter().filter(|node| node.name() == LIMITS) {
            let other = &node.path[QUOTAS.len()..node.path.len() - LIMITS.len() - 1];
            if within(other, &self.path) || within(&self.path, other) {
                bail!("{other} has a quota already, and quotas cannot nest");
            }
        }
        let options = CreateMode::Persistent.with_acls(Acls::anyone_all());
        self.client.mkdir(&self.directory, &options).await?;
        let mut both = self.client.new_multi_writer();
        both.add_create(&self.node(LIMITS), limits.stored().as_bytes(), &options)?;
        both.add_create(&self.node(USAGE), b"count=0,bytes=0", &options)?;
        both.commit().await.map_err(ZkError::from)?;
        Ok(())
    }

    async fn remove(&self) -> Result<()> {
        self.client.delete(&self.node(LIMITS), None).await?;
        let mut node = self.node(USAGE);
        while node != QUOTAS {
            match self.client.delete(&node, None).await {
                Ok(()) | Err(ZkError::NoNode) => node.truncate(node.rfind('/').unwrap_or(0)),
                Err(ZkError::NotEmpty) => break,
                Err(error) => return Err(error).context(node),
            }
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Set {
    #[command(flatten)]
    limits: Amounts,
    path: String,
}

impl Set {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let (quota, new) = (Quota::of(scope.client, &self.path)?, self.limits);
        let Some((old, version)) = quota.read(LIMITS).await? else {
            return quota.create(new).await;
        };
        let merged = Amounts {
            count: new.count.or(old.count),
            bytes: new.bytes.or(old.bytes),
            count_hard_limit: new.count_hard_limit.or(old.count_hard_limit),
            byte_hard_limit: new.byte_hard_limit.or(old.byte_hard_limit),
        };
        quota.replace(merged, version).await
    }
}

pub async fn list(scope: Scope<'_>, path: &str) -> Result<()> {
    let quota = Quota::of(scope.client, path)?;
    let ((limits, _), (usage, _)) = (quota.require(LIMITS).await?, quota.require(USAGE).await?);
    let used = json!({ "count": usage.count, "bytes": usage.bytes });
    scope.format.print(&json!({ "path": path, "limits": limits, "usage": used }), || {
        [
            format!("Output quota for {path} {}", limits.stored()),
            format!("Output stat for {path} {}", usage.stored()),
        ]
    })
}

#[derive(clap::Args)]
pub struct Delete {
    /// Only the soft limit on znodes
    #[arg(short = 'n')]
    count: bool,
    /// Only the soft limit on bytes
    #[arg(short = 'b')]
    bytes: bool,
    /// Only the hard limit on znodes
    #[arg(short = 'N')]
    hard_count: bool,
    /// Only the hard limit on bytes
    #[arg(short = 'B')]
    hard_bytes: bool,
    path: String,
}

impl Delete {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let quota = Quota::of(scope.client, &self.path)?;
        let (old, version) = quota.require(LIMITS).await?;
        let kept = Amounts {
            count: old.count.filter(|_| !self.count),
            bytes: old.bytes.filter(|_| !self.bytes),
            count_hard_limit: old.count_hard_limit.filter(|_| !self.hard_count),
            byte_hard_limit: old.byte_hard_limit.filter(|_| !self.hard_bytes),
        };
        let some = self.count || self.bytes || self.hard_count || self.hard_bytes;
        if some && kept != Amounts::default() {
            quota.replace(kept, version).await
        } else {
            quota.remove().await
        }
    }
}
