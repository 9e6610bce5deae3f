//! `consort watch`: a stream of changes that goes on through lost connections and sessions.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use zookeeper_client::{AddWatchMode, Client, Error as ZkError, EventType, Stat, WatchedEvent};

use crate::client_error::is_session_expiry;
use crate::connection;
use crate::output::{self, Format};
use crate::session::{self, Subscription, retry};
use crate::walk::Subtree;
use crate::znode::Event;

#[derive(clap::Args)]
pub struct Args {
    /// Watch every node in the subtree
    #[arg(short = 'R', long)]
    recursive: bool,
    /// First print the nodes that exist, as NodeCreated
    #[arg(short, long)]
    initial: bool,
    /// Exit after this many events
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    path: String,
}

/// The zxids that tell whether a node has changed.
#[derive(Clone, Copy)]
struct Zxids {
    created: i64,
    data: i64,
    children: i64,
}

impl From<Stat> for Zxids {
    fn from(stat: Stat) -> Self {
        Self { created: stat.czxid, data: stat.mzxid, children: stat.pzxid }
    }
}

type Nodes = BTreeMap<String, Zxids>;

struct Stream {
    args: Args,
    format: Format,
    /// The nodes as the output has described them. `None` until they are first read.
    reported: Option<Nodes>,
    /// The latest zxid that a reading of the nodes has shown.
    last_zxid_read: i64,
    printed: u64,
}

pub async fn run(args: Args, connection: &connection::Options, format: Format) -> Result<()> {
    let mut client = connection.connect().await?;
    let mut stream = Stream { args, format, reported: None, last_zxid_read: 0, printed: 0 };
    loop {
        match stream.follow(&client).await {
            Err(error) if is_session_expiry(&error) => {
                client = session::reopen_expired(connection).await?
            }
            outcome => {
                connection::close(client).await;
                return outcome.context(stream.args.path);
            }
        }
    }
}

impl Stream {
    fn is_done(&self) -> bool {
        Some(self.printed) == self.args.count
    }

    async fn follow(&mut self, client: &Client) -> Result<()> {
        let mode = if self.args.recursive {
            AddWatchMode::PersistentRecursive
        } else {
            AddWatchMode::Persistent
        };
        let mut subscription = Subscription::new(client, &self.args.path, mode).await?;
        self.catch_up(client).await?;
        while !self.is_done() {
            match subscription.next().await? {
                Some(event) if self.is_already_reported(&event) => {}
                Some(event) => self.report(client, event.event_type, event.path).await?,
                None => self.catch_up(client).await?,
            }
        }
        Ok(())
    }

    /// The watch is set before the nodes are read, so both may show the same change.
    fn is_already_reported(&self, event: &WatchedEvent) -> bool {
        let may_have_been_read = (1..=self.last_zxid_read).contains(&event.zxid);
        if !may_have_been_read {
            return false;
        }
        let Some(zxids) = self.reported.as_ref().and_then(|nodes| nodes.get(&event.path)) else {
            return event.event_type == EventType::NodeDeleted;
        };
        match event.event_type {
            EventType::NodeDataChanged => zxids.data >= event.zxid,
            EventType::NodeChildrenChanged => zxids.children >= event.zxid,
            _ => zxids.created >= event.zxid,
        }
    }

    /// Reads the nodes, and reports how they differ from what has been reported so far.
    async fn catch_up(&mut self, client: &Client) -> Result<()> {
        let (path, quiet) = (&self.args.path, ProgressBar::hidden());
        let depth = (!self.args.recursive).then_some(0);
        let read = || async {
            // A new session may be on a server that lags the last one.
            client.sync(path).await?;
            Subtree::read_with(client, path, depth, &quiet).await
        };
        let nodes = match retry(read).await {
            Ok(subtree) if subtree.nodes[0].stat.is_none() => Err(ZkError::NoAuth)?,
            Err(ZkError::NoNode) => Vec::new(),
            subtree => subtree?.nodes,
        };
        let now: Nodes = nodes.into_iter().filter_map(|n| Some((n.path, n.stat?.into()))).collect();
        self.last_zxid_read =
            now.values().map(|zxids| zxids.data.max(zxids.children)).max().unwrap_or(0);
        if self.reported.is_none() {
            output::note(format_args!("Watching {path}"));
        }
        let reported = self
            .reported
            .get_or_insert_with(|| if self.args.initial { Nodes::new() } else { now.clone() });
        for (kind, path) in differences(reported, &now, !self.args.recursive) {
            self.report(client, kind, path).await?;
        }
        Ok(())
    }

    async fn report(&mut self, client: &Client, kind: EventType, path: String) -> Result<()> {
        if self.is_done() {
            return Ok(());
        }
        let (reported, mut data) = (self.reported.get_or_insert_default(), None);
        if kind == EventType::NodeDeleted {
            reported.remove(&path);
        } else {
            let (value, now) = match retry(|| client.get_data(&path)).await {
                Ok((value, stat)) => (Some(value), Zxids::from(stat)),
                // Gone already. Any node found there later is another one.
                Err(ZkError::NoNode | ZkError::NoAuth) => {
                    (None, Zxids { created: -1, data: -1, children: -1 })
                }
                Err(error) => return Err(error.into()),
            };
            let zxids = reported.entry(path.clone()).or_insert(now);
            match kind {
                EventType::NodeChildrenChanged => zxids.children = now.children,
                _ => (zxids.data, data) = (now.data, value),
            }
        }
        self.printed += 1;
        output::line(Event { kind, path, data }.render(self.format)?)
    }
}

/// Deletions come first, children before parents; then the rest, parents before children.
fn differences(before: &Nodes, now: &Nodes, children_too: bool) -> Vec<(EventType, String)> {
    let same = |nodes: &Nodes, path: &str, zxids: &Zxids| {
        nodes.get(path).copied().filter(|other| other.created == zxids.created)
    };
    let gone = before.iter().rev().filter(|(path, zxids)| same(now, path, zxids).is_none());
    let mut events: Vec<_> = gone.map(|(path, _)| (EventType::NodeDeleted, path.clone())).collect();
    for (path, zxids) in now {
        let Some(old) = same(before, path, zxids) else {
            events.push((EventType::NodeCreated, path.clone()));
            continue;
        };
        if old.data != zxids.data {
            events.push((EventType::NodeDataChanged, path.clone()));
        }
        if children_too && old.children != zxids.children {
            events.push((EventType::NodeChildrenChanged, path.clone()));
        }
    }
    events
}
