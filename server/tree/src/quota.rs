//! Quotas. A client sets one on `/p` by creating `zookeeper_limits` and `zookeeper_stats` under
//! `/zookeeper/quota/p`. The tree keeps the second up to date, and enforces the first's hard limits.

use std::fmt;

use crate::directory::Usage;
use crate::path::QUOTA;
use crate::slab::Id;
use crate::{ROOT, Tree};

const LIMITS: &[u8] = b"zookeeper_limits";
const STATS: &str = "zookeeper_stats";

struct Quota {
    limits: Id,
    stats: Id,
    /// Nothing, if the node that it is set on does not exist.
    usage: Usage,
}

/// A limit that a subtree is past.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExceededQuota {
    /// The node that the quota is set on.
    pub path: String,
    /// `znodes` or `bytes`.
    pub unit: &'static str,
    pub is_hard: bool,
    pub used: i64,
    pub limit: i64,
}

impl ExceededQuota {
    /// Those of `limits`, the data of a `zookeeper_limits` node, that this usage is past.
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
        let forest = &self.forest;
        let (mut exceeded, mut pending) = (Vec::new(), vec![(self.quota, ROOT)]);
        while exceeded.len() < most
            && let Some((mirror, subject)) = pending.pop()
        {
            for child in forest.children(mirror) {
                pending.extend(forest.child(subject, forest[child].name()).map(|id| (child, id)));
            }
            if let Some(limits) = forest.child(mirror, LIMITS).and_then(|id| forest[id].data()) {
                let (usage, path) = (forest.usage(subject), || forest.pages().path(subject));
                exceeded.extend(ExceededQuota::find(limits, usage.nodes, usage.bytes, path));
            }
        }
        exceeded.truncate(most);
        exceeded
    }

    #[inline]
    fn has_quotas(&self) -> bool {
        self.forest[self.quota].directory().is_some()
    }

    /// The quotas on `path` and on its ancestors.
    fn quotas_over(&self, path: &str) -> impl Iterator<Item = Quota> {
        let forest = &self.forest;
        let (mut mirror, mut subject) = (self.quota, Some(ROOT));
        let descend = move |name: &str| {
            mirror = forest.child(mirror, name.as_bytes())?;
            subject = subject.and_then(|id| forest.child(id, name.as_bytes()));
            Some((mirror, subject))
        };
        path.split('/').skip(1).map_while(descend).filter_map(|(mirror, subject)| {
            Some(Quota {
                limits: forest.child(mirror, LIMITS)?,
                stats: forest.child(mirror, STATS.as_bytes())?,
                usage: subject.map_or_else(Usage::default, |id| forest.usage(id)),
            })
        })
    }

    pub(crate) fn exceeds_quota(&self, path: &str, change: Usage) -> bool {
        if !self.has_quotas() {
            return false;
        }
        self.quotas_over(path).any(|Quota { limits, usage, .. }| {
            let limits = self.forest[limits].data().unwrap_or_default();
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
        // Setting a quota starts its count.
        let subject = path.strip_prefix(QUOTA).filter(|rest| rest.starts_with('/')).unwrap_or(path);
        for Quota { stats, usage, .. } in self.quotas_over(subject).collect::<Vec<_>>() {
            let text = format!("count={},bytes={}", usage.nodes, usage.bytes);
            self.forest.rewrite(stats, Some(text.as_bytes()), |_| {});
        }
    }

    pub(crate) fn refresh_all_quotas(&mut self) {
        let mut pending = vec![self.quota];
        while let Some(id) = pending.pop() {
            pending.extend(self.forest.children(id));
            if self.forest[id].name() == STATS.as_bytes() {
                self.refresh_quotas(&self.forest.pages().path(id));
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
