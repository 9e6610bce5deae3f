//! Finds the hard quotas that ZooKeeper let the tree grow past, as it does by default.

use consort_tree::{ExceededQuota, QUOTA};

use super::tree::Tree;

pub(super) fn exceeded_hard_limits(tree: &Tree) -> Vec<ExceededQuota> {
    let mut exceeded = Vec::new();
    for (path, limits) in tree.descendants(QUOTA) {
        let Some(subject) = path[QUOTA.len()..].strip_suffix("/zookeeper_limits") else { continue };
        let Some(top) = tree.get(subject) else { continue };
        let (mut nodes, mut bytes) = (0, 0);
        for node in tree.descendants(subject).map(|(_, node)| node).chain([top]) {
            nodes += 1;
            bytes += node.data.as_ref().map_or(0, |data| data.len() as i64);
        }
        let limits = limits.data.as_deref().unwrap_or_default();
        let found = ExceededQuota::find(limits, nodes, bytes, || subject.to_owned());
        exceeded.extend(found.filter(|quota| quota.is_hard));
    }
    exceeded
}
