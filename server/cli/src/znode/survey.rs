//! `tree` and `du`: what fills an ensemble.

use std::cmp::Reverse;

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::Scope;
use crate::output::{self, Format};
use crate::walk::{Node, Subtree};

#[derive(clap::Args)]
pub struct Tree {
    /// Descend only this many levels
    #[arg(short, long, short_alias = 'L')]
    depth: Option<usize>,
    #[arg(default_value = "/")]
    path: String,
}

#[derive(Serialize)]
struct Entry<'a> {
    path: &'a str,
    bytes: u64,
    children: i32,
    ephemeral: bool,
}

impl<'a> From<&'a Node> for Entry<'a> {
    fn from(node: &'a Node) -> Self {
        Self {
            path: &node.path,
            bytes: node.bytes(),
            children: node.stat.map_or(0, |stat| stat.num_children),
            ephemeral: node.stat.is_some_and(|stat| stat.ephemeral_owner != 0),
        }
    }
}

impl Tree {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let subtree = Subtree::read(scope.client, &self.path, self.depth).await?;
        match scope.format {
            Format::Text => output::lines(drawing(&subtree))?,
            Format::Json => {
                let entries = subtree.depth_first().map(|(node, _)| Entry::from(node));
                output::json(&entries.collect::<Vec<_>>())?;
            }
        }
        subtree.ensure_complete()
    }
}

fn drawing(subtree: &Subtree) -> impl Iterator<Item = String> {
    let mut margins = Vec::new();
    subtree.depth_first().map(move |(node, last)| {
        if node.depth == 0 {
            return format!("{}{}", node.path, remarks(node));
        }
        let (branch, margin) = if last { ("└── ", "    ") } else { ("├── ", "│   ") };
        margins.truncate(node.depth - 1);
        let line = format!("{}{branch}{}{}", margins.concat(), node.name(), remarks(node));
        margins.push(margin);
        line
    })
}

fn remarks(node: &Node) -> String {
    let Entry { bytes, children, ephemeral, .. } = node.into();
    let cut_off = children > 0 && node.children.is_empty();
    let remarks = [
        (bytes > 0).then(|| HumanBytes(bytes).to_string()),
        ephemeral.then(|| "ephemeral".into()),
        cut_off.then(|| format!("{children} {}", if children == 1 { "child" } else { "children" })),
        node.stat.is_none().then(|| "not readable".into()),
    ];
    match remarks.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => none,
        remarks => format!("  ({remarks})"),
    }
}

#[derive(clap::Args)]
pub struct Du {
    /// List the nodes down to this many levels
    #[arg(short, long, default_value_t = 1)]
    depth: usize,
    /// Order by znodes rather than by bytes
    #[arg(short = 'n', long)]
    by_znodes: bool,
    #[arg(default_value = "/")]
    path: String,
}

#[derive(Clone, Copy, Serialize)]
struct Total<'a> {
    path: &'a str,
    znodes: u64,
    bytes: u64,
}

impl Du {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let subtree = Subtree::read(scope.client, &self.path, None).await?;
        let nodes = &subtree.nodes;
        let mut totals: Vec<_> =
            nodes.iter().map(|n| Total { path: &n.path, znodes: 1, bytes: n.bytes() }).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            for child in node.children.clone() {
                totals[index].znodes += totals[child].znodes;
                totals[index].bytes += totals[child].bytes;
            }
        }
        totals.truncate(nodes.partition_point(|node| node.depth <= self.depth));
        totals.sort_by_key(|total| {
            if self.by_znodes {
                Reverse((total.znodes, total.bytes))
            } else {
                Reverse((total.bytes, total.znodes))
            }
        });
        let row =
            |size: &str, znodes: &str, path: &str| format!("{size:>11}  {znodes:>10}  {path}");
        let rows = totals.iter().map(|total| {
            row(
                &HumanBytes(total.bytes).to_string(),
                &HumanCount(total.znodes).to_string(),
                total.path,
            )
        });
        scope.format.print(&totals, || [row("DATA", "ZNODES", "PATH")].into_iter().chain(rows))?;
        subtree.ensure_complete()
    }
}
