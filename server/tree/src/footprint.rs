//! How much memory a tree takes, as every member reckons it.
//!
//! The figure follows from the tree's contents alone, never from the allocator or from the order in
//! which the tree was built. It decides which writes a full tree refuses, so the numbers here are
//! part of what a log entry means: to change one, add a rule to [`Rules`](crate::Rules).

use consort_wire::Acl;

use crate::node::{Kind, Node};

/// A node's slot, its place among its siblings, and the header of its name and data.
const NODE_BYTES: u64 = 144;
/// What a node takes in addition while it has children.
pub(crate) const CHILD_TABLE_BYTES: u64 = 192;
/// What an ephemeral, container or TTL node takes in addition, with its place in an index.
const LIFETIME_BYTES: u64 = 80;
const ACL_BYTES: u64 = 256;
const ACL_ENTRY_BYTES: u64 = 56;
const PRINCIPAL_BYTES: u64 = 112;

/// A name counts twice, because the parent's cached listing repeats it.
#[inline]
pub(crate) fn of_node(node: &Node) -> u64 {
    let lifetime = if node.kind() == Kind::Persistent { 0 } else { LIFETIME_BYTES };
    NODE_BYTES + lifetime + 2 * node.name().len() as u64 + node.data_len() as u64
}

/// Lists share their principals in memory, but a snapshot and a backup spell them out for each list.
/// Counting them here too keeps those files no larger than the footprint.
pub(crate) fn of_acl<'a>(entries: impl Iterator<Item = Acl<'a>>) -> u64 {
    let text_bytes = |entry: Acl| (entry.scheme.len() + entry.id.len()) as u64;
    ACL_BYTES + entries.map(|entry| ACL_ENTRY_BYTES + text_bytes(entry)).sum::<u64>()
}

pub(crate) fn of_principal(scheme: &str, id: &str) -> u64 {
    PRINCIPAL_BYTES + (scheme.len() + id.len()) as u64
}
