//! The ensemble's members, as ZooKeeper's clients see and change them.

use anyhow::{Context, Result};
use serde_json::json;
use zookeeper_client::{EnsembleUpdate, Error as ZkError};

use super::value::{self, ReadOptions};
use super::{Scope, Watch, Watches};
use crate::health::server_lines;

const CONFIG_NODE: &str = "/zookeeper/config";

#[derive(clap::Args)]
pub struct Config {
    /// Print only the version and the members' client addresses
    #[arg(short)]
    clients: bool,
    #[command(flatten)]
    options: ReadOptions,
}

impl Config {
    pub async fn run(self, scope: Scope<'_>, watches: &mut Watches) -> Result<()> {
        let (data, stat, watcher) = if self.options.watch {
            scope.client.get_and_watch_config().await.map(|r| (r.0, r.1, Some(r.2)))?
        } else {
            scope.client.get_config().await.map(|r| (r.0, r.1, None))?
        };
        if self.clients {
            let text = String::from_utf8_lossy(&data);
            let version = text.lines().find_map(|line| line.strip_prefix("version="));
            let clients = server_lines(&text).filter_map(|member| member.client);
            let clients: Vec<_> = clients.map(|client| client.to_string()).collect();
            let json = json!({ "version": version, "clients": clients });
            let line = format!("{} {}", version.unwrap_or_default(), clients.join(","));
            scope.format.print(&json, || [line.trim()])?;
        } else {
            value::print(
                Scope { is_one_shot: false, ..scope },
                CONFIG_NODE,
                &data,
                &stat,
                self.options,
            )?;
        }
        if let Some(watcher) = watcher {
            watches.add(Watch::Data(CONFIG_NODE.into(), watcher));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Reconfig {
    /// Print the metadata of the new membership too
    #[arg(short)]
    stat: bool,
    /// Only if this is the membership's version, in hexadecimal
    #[arg(short, value_parser = |text: &str| i64::from_str_radix(text.trim_start_matches("0x"), 16))]
    version: Option<i64>,
    /// Members to add or change: server.ID=HOST:PORT:PORT[:ROLE][;CLIENT_PORT],...
    #[arg(long, group = "change", value_name = "LINES")]
    add: Vec<String>,
    /// Members to remove: ID,...
    #[arg(long, group = "change", value_name = "IDS")]
    remove: Vec<String>,
    /// The whole new membership
    #[arg(long, group = "change", value_name = "LINES", conflicts_with_all = ["add", "remove"])]
    members: Vec<String>,
}

impl Reconfig {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let [joinings, leavings, ensemble] =
            [&self.add, &self.remove, &self.members].map(|list| list.iter().map(String::as_str));
        let update = if self.members.is_empty() {
            EnsembleUpdate::Incremental { joinings, leavings }
        } else {
            EnsembleUpdate::New { ensemble }
        };
        let (data, stat) = match scope.client.update_ensemble(update, self.version).await {
            Err(ZkError::UnexpectedErrorCode(-13)) => {
                anyhow::bail!("too few of the new voters are running (NewConfigNoQuorum)")
            }
            Err(ZkError::UnexpectedErrorCode(-14)) => {
                anyhow::bail!("another change is under way (ReconfigInProgress)")
            }
            reply => reply.context(CONFIG_NODE)?,
        };
        let options = ReadOptions { stat: self.stat, watch: false };
        value::print(Scope { is_one_shot: false, ..scope }, CONFIG_NODE, &data, &stat, options)
    }
}
