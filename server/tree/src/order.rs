//! Sorts nodes by path without spelling the paths out, which could take far more memory than the
//! nodes do.

use std::cmp::Ordering;

use crate::node::Node;
use crate::slab::{Id, Pages};

/// A step on the way up from a leaf to the root.
#[derive(Clone, Copy)]
struct Place {
    id: Id,
    depth: usize,
    /// The leaf lies below this node, so its path has a slash after this node's name.
    is_ancestor: bool,
}

/// `leaves`, none of which may have children, in the order of their paths' bytes.
pub(crate) fn by_path(nodes: &Pages<Node>, leaves: impl Iterator<Item = Id>) -> Vec<Id> {
    let place = |id| Place { id, depth: nodes.self_and_ancestors(id).count(), is_ancestor: false };
    let mut places: Vec<_> = leaves.map(place).collect();
    places.sort_unstable_by(|&left, &right| compare(nodes, left, right));
    places.into_iter().map(|place| place.id).collect()
}

/// Two paths first differ just below the nearest ancestor that they share.
fn compare(nodes: &Pages<Node>, mut left: Place, mut right: Place) -> Ordering {
    while nodes[left.id].parent != nodes[right.id].parent {
        let deeper = if left.depth > right.depth { &mut left } else { &mut right };
        *deeper = Place { id: nodes[deeper.id].parent, depth: deeper.depth - 1, is_ancestor: true };
    }
    let (left_name, right_name) = (nodes[left.id].name(), nodes[right.id].name());
    let common = left_name.len().min(right_name.len());
    let next_byte =
        |name: &[u8], place: Place| name.get(common).copied().or(place.is_ancestor.then_some(b'/'));
    let by_common_part = left_name[..common].cmp(&right_name[..common]);
    by_common_part.then_with(|| next_byte(left_name, left).cmp(&next_byte(right_name, right)))
}
