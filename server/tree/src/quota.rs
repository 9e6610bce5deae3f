//! Quotas. A client sets one on `/p` by creating `zookeeper_limits` and `zookeeper_stats` under
//! `/zookeeper/quota/p`. The tree keeps the second up to date, and enforces the first's hard limits.

use std::fmt;

use crate::child_table::Usage;
use crate::path::QUOTA;
use crate::slab::Id;
use crate::{ROOT, Tree};

const LIMITS: &[u8] = b"zookeeper_limits";
const STATS: &str = "zookeeper_stats";

/// The quota that is set on one node.
struct Quota {
    /// Its `zookeeper_limits` node.
    limits: Id,
    /// Its `zookeeper_stats` node.
    stats: Id,
    /// What the subtree holds; zero if the node that the quota is set on does not exist.
    usage: Usage,
}

/// A limit that a subtree is past.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExceededQuota {
    /// The node that the quota is set on.
    pub path: String,
    /// `znodes` or `bytes`.
    pub unit: &'static str,
    /// Whether it is a hard limit, which refuses writes. A soft one is only reported.
    pub is_hard: bool,
    /// What the subtree holds, in `unit`.
    pub used: i64,
    /// What the quota allows, in `unit`.
    pub limit: i64,
}

impl ExceededQuota {
    /// The limits that a subtree of `nodes` and `bytes` is past. `limits` is the data of its
    /// `zookeeper_limits` node, and `path` is called only for a limit that is exceeded.
    pub fn find(
        limits: &[u8],
        nodes: i64,
        bytes: i64,
        path: impl Fn() -> String,
    ) -> impl Iterator<Item = Self> {
        let kinds = [
            ("countHardLimit", true, "znodes", nodes),
            ("byteHardLimit", true, "bytes", bytes),
            ("count", false, "znodes", nodes),
            ("bytes", false, "bytes", bytes),
        ];
        kinds.into_iter().filter_map(move |(key, is_hard, unit, used)| {
            let limit = limit(limits, key).filter(|&limit| used > limit)?;
            Some(Self { path: path(), unit, is_hard, used, limit })
        })
    }
}

impl fmt::Display for ExceededQuota {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { path, unit, used, limit, .. } = self;
        let kind = if self.is_hard { "hard" } else { "soft" };
        write!(f, "{path} holds {used} {unit}, over its {kind} quota of {limit}")
    }
}

impl Tree {
    /// Up to `most` of the limits, soft or hard, that subtrees are past.
    pub fn exceeded_quotas(&self, most: usize) -> Vec<ExceededQuota> {
        let nodes = &self.nodes;
        let (mut exceeded, mut pending) = (Vec::new(), vec![(self.quota, ROOT)]);
        while exceeded.len() < most
            && let Some((quota_node, target)) = pending.pop()
        {
            for child in nodes.children(quota_node) {
                pending.extend(nodes.child(target, nodes[child].name()).map(|id| (child, id)));
            }
            if let Some(limits) = nodes.child(quota_node, LIMITS).and_then(|id| nodes[id].data()) {
                let (usage, path) = (nodes.usage(target), || nodes.pages().path(target));
                exceeded.extend(ExceededQuota::find(limits, usage.nodes, usage.bytes, path));
            }
        }
        exceeded.truncate(most);
        exceeded
    }

    #[inline]
    fn has_quotas(&self) -> bool {
        self.nodes[self.quota].child_table().is_some()
    }

    /// The quotas on `path` and on its ancestors.
    fn quotas_over(&self, path: &str) -> impl Iterator<Item = Quota> {
        let nodes = &self.nodes;
        let (mut quota_node, mut target) = (self.quota, Some(ROOT));
        let descend = move |name: &str| {
            quota_node = nodes.child(quota_node, name.as_bytes())?;
            target = target.and_then(|id| nodes.child(id, name.as_bytes()));
            Some((quota_node, target))
        };
        path.split('/').skip(1).map_while(descend).filter_map(|(quota_node, target)| {
            Some(Quota {
                limits: nodes.child(quota_node, LIMITS)?,
                stats: nodes.child(quota_node, STATS.as_bytes())?,
                usage: target.map_or_else(Usage::default, |id| nodes.usage(id)),
            })
        })
    }

    /// Whether `change` at `path` would leave that node or an ancestor past a hard limit.
    pub(crate) fn exceeds_quota(&self, path: &str, change: Usage) -> bool {
        if !self.has_quotas() {
            return false;
        }
        self.quotas_over(path).any(|Quota { limits, usage, .. }| {
            let limits = self.nodes[limits].data().unwrap_or_default();
            let exceeds = |key, used: i64, added: i64| {
                added != 0 && limit(limits, key).is_some_and(|max| used + added > max)
            };
            exceeds("countHardLimit", usage.nodes, change.nodes)
                || exceeds("byteHardLimit", usage.bytes, change.bytes)
        })
    }

    /// Updates the statistics that a change to `path` bears on. No version moves, no watch fires.
    #[inline]
    pub(crate) fn refresh_quotas(&mut self, path: &str) {
        if !self.has_quotas() {
            return;
        }
        // A change under /zookeeper/quota may have set a quota, which then needs its first count.
        let target = path.strip_prefix(QUOTA).filter(|rest| rest.starts_with('/')).unwrap_or(path);
        for Quota { stats, usage, .. } in self.quotas_over(target).collect::<Vec<_>>() {
            let text = format!("count={},bytes={}", usage.nodes, usage.bytes);
            self.nodes.set_data(stats, Some(text.as_bytes()), |_| {});
        }
    }

    pub(crate) fn refresh_all_quotas(&mut self) {
        let mut pending = vec![self.quota];
        while let Some(id) = pending.pop() {
            pending.extend(self.nodes.children(id));
            if self.nodes[id].name() == STATS.as_bytes() {
                self.refresh_quotas(&self.nodes.pages().path(id));
            }
        }
    }
}

/// Reads `count=-1,bytes=-1=;byteHardLimit=5;countHardLimit=2`. A negative limit is none.
fn limit(limits: &[u8], key: &str) -> Option<i64> {
    let text = str::from_utf8(limits).ok()?;
    let value =
        text.split([',', ';']).find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?;
    value.trim_end_matches('=').parse().ok().filter(|&limit| limit >= 0)
}
