//! Raises the ensemble [`Version`] once every member supports a later one.

use std::sync::Arc;

use super::Leader;
use crate::local_member::LocalMember;
use crate::{Body, HeldBackBy, MemberId, Membership, Version};

/// A new ensemble has no older release to go back to, so it begins at the latest version that all
/// its members within reach support.
pub(super) fn version_to_found(local: &LocalMember, founders: &Membership) -> Version {
    let in_reach = founders.members.keys().filter_map(|&id| local.peers().newest_version(id));
    in_reach.fold(local.settings().newest_version, Version::min).max(local.log().ensemble_version())
}

impl Leader {
    /// The latest version that a member supports; `None` until it has caught up. A release that
    /// links and then fails to catch up is one that its user may well want to revert.
    fn supported_by(&self, local: &LocalMember, id: MemberId) -> Option<Version> {
        if id == local.id() {
            return Some(local.settings().newest_version);
        }
        self.synced_incarnation(id).and(local.peers().newest_version(id))
    }

    /// Proposes the same members under the latest version that all of them support.
    pub(super) fn raise_version(&mut self, local: &mut LocalMember) {
        let in_force = self.membership.ensemble_version;
        if in_force >= local.settings().newest_version || !self.is_membership_settled(local) {
            return;
        }
        // The leader may be on its way out of the members, and must still read what it proposes.
        let mut common = local.settings().newest_version;
        for &id in self.membership.members.keys() {
            common = common.min(self.supported_by(local, id).unwrap_or(in_force));
        }
        if common > in_force
            && let Some(zxid) = self.next_zxid(local, 1)
        {
            tracing::info!("every member supports ensemble version {common}; raising it");
            let raised = Membership {
                version: zxid,
                ensemble_version: common,
                ..Membership::clone(&self.membership)
            };
            self.propose(local, zxid, Body::Membership(Arc::new(raised)));
        }
    }

    /// Empty while neither this release nor any linked peer knows a later version.
    pub fn version_held_back_by(&self, local: &LocalMember) -> Vec<HeldBackBy> {
        let in_force = self.membership.ensemble_version;
        let of_peers = local.peers().linked().filter_map(|id| local.peers().newest_version(id));
        if of_peers.fold(Version::NEWEST, Version::max) <= in_force {
            return Vec::new();
        }
        let holds_back = |&id: &MemberId| match self.supported_by(local, id) {
            None => Some(HeldBackBy::NotCaughtUp(id)),
            Some(supported) if supported <= in_force => Some(HeldBackBy::OlderRelease(id)),
            Some(_) => None,
        };
        self.membership.members.keys().filter_map(holds_back).collect()
    }
}
