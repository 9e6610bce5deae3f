//! Commands that read one node.

use anyhow::{Context, Result};
use serde_json::json;
use zookeeper_client::{Client, Error as ZkError};

use super::value::{self, ReadOptions};
use super::{Scope, Watch, Watches, stat};
use crate::output;
use crate::walk::Subtree;

#[derive(clap::Args)]
pub struct Ls {
    #[command(flatten)]
    options: ReadOptions,
    /// List the full path of every node in the subtree
    #[arg(short = 'R')]
    recursive: bool,
    #[arg(default_value = "/")]
    path: String,
}

impl Ls {
    pub async fn run(self, scope: Scope<'_>, watches: &mut Watches) -> Result<()> {
        if self.recursive {
            return self.run_recursively(scope, watches).await;
        }
        let Self { options, path, .. } = self;
        let reply = if options.watch {
            scope.client.get_and_watch_children(&path).await.map(|r| (r.0, r.1, Some(r.2)))
        } else {
            scope.client.get_children(&path).await.map(|r| (r.0, r.1, None))
        };
        let (mut children, stat, watcher) = reply.with_context(|| path.clone())?;
        children.sort_unstable();
        let json = json!({ "path": path, "children": children, "stat": stat::json(&stat) });
        scope
            .format
            .print(&json, || children.into_iter().chain(stat::lines_if(options.stat, &stat)))?;
        if let Some(watcher) = watcher {
            watches.add(Watch::Children(path, watcher));
        }
        Ok(())
    }

    async fn run_recursively(self, scope: Scope<'_>, watches: &mut Watches) -> Result<()> {
        let Self { options, path, .. } = self;
        let subtree = if options.watch {
            read_and_watch(scope.client, &path, watches).await?
        } else {
            Subtree::read(scope.client, &path, None).await?
        };
        let paths: Vec<_> = subtree.depth_first().map(|(node, _)| &node.path).collect();
        let stat = subtree.nodes[0].stat.map_or(Vec::new(), |s| stat::lines_if(options.stat, &s));
        scope.format.print(&paths, || paths.iter().copied().chain(&stat))?;
        subtree.ensure_complete()
    }
}

/// Sets the watches of zkCli's `ls -R -w`: one on the root's data, and one on each node's children.
async fn read_and_watch(client: &Client, root: &str, watches: &mut Watches) -> Result<Subtree> {
    let (_, _, watcher) = client.get_and_watch_data(root).await.with_context(|| root.to_owned())?;
    watches.add(Watch::Data(root.to_owned(), watcher));
    let watch_children = |path: &str, watcher| watches.add(Watch::Children(path.into(), watcher));
    Subtree::read_and_watch(client, root, watch_children).await
}

#[derive(clap::Args)]
pub struct Get {
    #[command(flatten)]
    options: ReadOptions,
    path: String,
}

impl Get {
    pub async fn run(self, scope: Scope<'_>, watches: &mut Watches) -> Result<()> {
        let Self { options, path } = self;
        let reply = if options.watch {
            scope.client.get_and_watch_data(&path).await.map(|r| (r.0, r.1, Some(r.2)))
        } else {
            scope.client.get_data(&path).await.map(|r| (r.0, r.1, None))
        };
        let (data, stat, watcher) = reply.with_context(|| path.clone())?;
        value::print(scope, &path, &data, &stat, options)?;
        if let Some(watcher) = watcher {
            watches.add(Watch::Data(path, watcher));
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct StatOf {
    /// Then wait for the node to be created, changed or deleted, and print the event
    #[arg(short)]
    watch: bool,
    path: String,
}

impl StatOf {
    pub async fn run(self, scope: Scope<'_>, watches: &mut Watches) -> Result<()> {
        let Self { watch, path } = self;
        let reply = if watch {
            scope.client.check_and_watch_stat(&path).await.map(|r| (r.0, Some(r.1)))
        } else {
            scope.client.check_stat(&path).await.map(|stat| (stat, None))
        };
        let (stat, watcher) = reply.with_context(|| path.clone())?;
        match stat {
            Some(stat) => scope.format.print(&stat::json(&stat), || stat::lines(&stat))?,
            None if watch => output::note(format_args!("Watching {path}, which does not exist")),
            None => return Err(ZkError::NoNode).context(path),
        }
        if let Some(watcher) = watcher {
            watches.add(Watch::Data(path, watcher));
        }
        Ok(())
    }
}

pub async fn ephemerals(scope: Scope<'_>, prefix: &str) -> Result<()> {
    let mut paths = scope.client.list_ephemerals(prefix).await.context(prefix.to_owned())?;
    paths.sort_unstable();
    scope.format.print(&paths, || &paths)
}

pub async fn descendants(scope: Scope<'_>, path: &str) -> Result<()> {
    output::line(scope.client.count_descendants_number(path).await.context(path.to_owned())?)
}
