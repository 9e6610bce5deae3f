//! Reads or changes a whole subtree, with many requests in flight.

use std::collections::VecDeque;
use std::iter::from_fn;
use std::ops::Range;

use anyhow::{Context, Result};
use futures::TryFutureExt;
use indicatif::{ProgressBar, ProgressStyle};
use zookeeper_client::{Client, Error as ZkError, OneshotWatcher, Stat};

use crate::exit::{self, failure};

/// As many as ZooKeeper takes before it throttles.
pub const IN_FLIGHT: usize = 1000;
/// A sixteenth of the default `jute.maxbuffer`.
const MULTI_BYTES: usize = 64 << 10;
/// What a delete takes in a multi, beside its path.
const ENTRY_OVERHEAD: usize = 17;

pub struct Node {
    pub path: String,
    pub depth: usize,
    /// `None` if its ACL hides it.
    pub stat: Option<Stat>,
    /// Indices into [`Subtree::nodes`].
    pub children: Range<usize>,
}

impl Node {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn bytes(&self) -> u64 {
        self.stat.map_or(0, |stat| stat.data_length.unsigned_abs().into())
    }
}

/// A subtree as it was while being read, which is not one instant.
pub struct Subtree {
    /// Level by level, and siblings by name.
    pub nodes: Vec<Node>,
}

pub fn child_path(parent: &str, name: &str) -> String {
    format!("{}/{name}", parent.trim_end_matches('/'))
}

/// Draws on stderr, if that is a terminal.
pub fn progress_bar(verb: &'static str, znodes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} znodes");
    ProgressBar::new(znodes as u64).with_message(verb).with_style(style.expect("a valid template"))
}

impl Subtree {
    /// Reads `root` and `max_depth` levels below it, showing progress.
    pub async fn read(client: &Client, root: &str, max_depth: Option<usize>) -> Result<Self> {
        let progress = progress_bar("reading", 1);
        let subtree = Self::read_with(client, root, max_depth, &progress).await;
        subtree.with_context(|| root.to_owned())
    }

    /// Reads all of `root`, and gives `keep` a watch on the children of each node that it reads.
    pub async fn read_and_watch(
        client: &Client,
        root: &str,
        keep: impl FnMut(&str, OneshotWatcher),
    ) -> Result<Self> {
        let ask = |path: &str| client.get_and_watch_children(path);
        let progress = progress_bar("reading", 1);
        Self::walk(root, None, &progress, ask, keep).await.with_context(|| root.to_owned())
    }

    /// Like [`read`](Self::read), with the caller's progress bar and the client's own errors.
    pub async fn read_with(
        client: &Client,
        root: &str,
        max_depth: Option<usize>,
        progress: &ProgressBar,
    ) -> Result<Self, ZkError> {
        let ask = |path: &str| client.get_children(path).map_ok(|(names, stat)| (names, stat, ()));
        Self::walk(root, max_depth, progress, ask, |_, ()| {}).await
    }

    /// `ask` requests a node's children. Whatever else its reply holds goes to `keep`.
    async fn walk<Extra, Reply>(
        root: &str,
        max_depth: Option<usize>,
        progress: &ProgressBar,
        ask: impl Fn(&str) -> Reply,
        mut keep: impl FnMut(&str, Extra),
    ) -> Result<Self, ZkError>
    where
        Reply: Future<Output = Result<(Vec<String>, Stat, Extra), ZkError>>,
    {
        let mut nodes: Vec<Node> = Vec::new();
        let mut found = VecDeque::from([(root.to_owned(), 0, None)]);
        let mut asked = VecDeque::new();
        loop {
            while asked.len() < IN_FLIGHT
                && let Some((path, depth, parent)) = found.pop_front()
            {
                asked.push_back((ask(&path), path, depth, parent));
            }
            let Some((reply, path, depth, parent)) = asked.pop_front() else { break };
            progress.inc(1);
            let (mut names, stat) = match reply.await {
                Ok((names, stat, extra)) => {
                    keep(&path, extra);
                    (names, Some(stat))
                }
                Err(ZkError::NoAuth) => (Vec::new(), None),
                Err(ZkError::NoNode) if parent.is_some() => continue,
                Err(error) => return Err(error),
            };
            let index = nodes.len();
            if let Some(Node { children, .. }) = parent.map(|parent: usize| &mut nodes[parent]) {
                // Siblings are read one after another, so each extends its parent's range by one.
                let is_first_child = children.end == 0;
                if is_first_child {
                    children.start = index;
                }
                children.end = index + 1;
            }
            if !names.is_empty() && max_depth.is_none_or(|max| depth < max) {
                progress.inc_length(names.len() as u64);
                names.sort_unstable();
                found.extend(names.iter().map(|n| (child_path(&path, n), depth + 1, Some(index))));
            }
            nodes.push(Node { path, depth, stat, children: 0..0 });
        }
        Ok(Self { nodes })
    }

    /// Each node before its children, with whether it is the last of its siblings.
    pub fn depth_first(&self) -> impl Iterator<Item = (&Node, bool)> {
        let mut levels = vec![self.nodes[..1].iter()];
        from_fn(move || {
            loop {
                let siblings = levels.last_mut()?;
                let Some(node) = siblings.next() else {
                    levels.pop();
                    continue;
                };
                let last = siblings.len() == 0;
                levels.push(self.nodes[node.children.clone()].iter());
                return Some((node, last));
            }
        })
    }

    /// Fails if an ACL hid a part.
    pub fn ensure_complete(&self) -> Result<()> {
        let mut hidden = self.nodes.iter().filter(|node| node.stat.is_none());
        let Some(first) = hidden.next() else { return Ok(()) };
        let others = match hidden.count() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let message = format!("{}{others}: the ACL does not allow reading (NoAuth)", first.path);
        Err(failure(exit::NOT_AUTHORIZED, message))
    }

    /// Sends `change` for every node, children first. Nodes that are gone are passed over.
    pub async fn change<T, F>(&self, change: impl Fn(&str) -> F) -> Result<()>
    where
        F: Future<Output = Result<T, ZkError>>,
    {
        change_each(&self.nodes, &progress_bar("changing", self.nodes.len()), change).await
    }

    /// Deletes every node, children first and up to `batch` in one multi.
    pub async fn delete(&self, client: &Client, batch: usize) -> Result<()> {
        let progress = progress_bar("deleting", self.nodes.len());
        let mut rest = &self.nodes[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let fitting = rest.iter().rev().take(batch).take_while(|node| {
                bytes += client.path().len() + node.path.len() + ENTRY_OVERHEAD;
                bytes <= MULTI_BYTES
            });
            let nodes;
            (rest, nodes) = rest.split_at(rest.len() - fitting.count().max(1));
            let mut multi = client.new_multi_writer();
            nodes.iter().rev().try_for_each(|node| multi.add_delete(&node.path, None))?;
            match multi.commit().await {
                Ok(_) => progress.inc(nodes.len() as u64),
                // A multi fails as a whole. Single deletes pass over the nodes that are already
                // gone, and name the one that is refused.
                Err(_) => change_each(nodes, &progress, |path| client.delete(path, None)).await?,
            }
        }
        Ok(())
    }
}

async fn change_each<T, F>(
    nodes: &[Node],
    progress: &ProgressBar,
    change: impl Fn(&str) -> F,
) -> Result<()>
where
    F: Future<Output = Result<T, ZkError>>,
{
    let mut requests = nodes.iter().rev().map(|node| (change(&node.path), &node.path));
    let mut asked: VecDeque<_> = requests.by_ref().take(IN_FLIGHT).collect();
    while let Some((reply, path)) = asked.pop_front() {
        match reply.await {
            Ok(_) | Err(ZkError::NoNode) => progress.inc(1),
            Err(error) => return Err(error).context(path.clone()),
        }
        asked.extend(requests.next());
    }
    Ok(())
}
