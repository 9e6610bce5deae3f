//! What is known of the other members: which links are up, and what each peer last said.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Incarnation, MemberId, Notification, Version, Zxid};

/// Invariant: a notification is kept only as long as the link that brought it, so elections and
/// quorum checks never count a peer that is out of reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Peers {
    links: BTreeMap<MemberId, Link>,
    /// These outlive links, so as to detect a peer that comes back with less than it had.
    high_water_marks: BTreeMap<MemberId, HighWaterMark>,
    /// Until when each unlinked peer is taken to be loading its data.
    loading: BTreeMap<MemberId, Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Link {
    boot: u64,
    heard_at: Duration,
    notification: Option<Notification>,
    newest_version: Version,
}

/// The most that a peer's data directory is known to have held. A directory that is put back from
/// an old copy keeps its incarnation, but has forgotten what it acknowledged and promised.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct HighWaterMark {
    incarnation: Incarnation,
    /// The last of the peer's processes that was seen to hold everything up to `delivered`.
    boot: u64,
    delivered: Zxid,
    rolled_back: bool,
}

impl HighWaterMark {
    fn new(incarnation: Incarnation, boot: u64) -> Self {
        Self { incarnation, boot, delivered: Zxid::ZERO, rolled_back: false }
    }

    /// Judges a notification from the process `boot` of member `id`.
    fn update(&mut self, id: MemberId, boot: u64, peer: &Notification) {
        if self.incarnation != peer.incarnation {
            *self = Self::new(peer.incarnation, boot);
        }
        let has_lost_entries = peer.last < self.delivered;
        // A link whose handshake was held up can bring an old notification after newer ones, which
        // looks like a rollback. The process that was known to hold the history disproves that by
        // showing that it still does. Any other process must catch up first, as it may have
        // forgotten its promises too.
        let was_false_alarm = boot == self.boot && !has_lost_entries;
        if peer.up_to_date || was_false_alarm {
            self.rolled_back = false;
        } else if has_lost_entries && !self.rolled_back {
            tracing::warn!(
                "member {id} is back at {} after reaching {}: its disk was rolled back, so it \
                 has no vote until it has caught up",
                peer.last,
                self.delivered
            );
            self.rolled_back = true;
        }
        if !has_lost_entries && !self.rolled_back {
            self.boot = boot;
        }
        // A lone founding entry may yet be replaced by a rival's, and that is no rollback.
        if peer.bound {
            self.delivered = self.delivered.max(peer.delivered);
        }
    }
}

impl Peers {
    /// The peer's silence counts from `heard_at`.
    pub fn link_up(
        &mut self,
        id: MemberId,
        boot: u64,
        newest_version: Version,
        heard_at: Duration,
    ) {
        self.links.insert(id, Link { boot, heard_at, notification: None, newest_version });
    }

    pub fn link_down(&mut self, id: MemberId) {
        self.links.remove(&id);
    }

    pub fn expect_loading(&mut self, id: MemberId, until: Duration) {
        self.loading.insert(id, until);
    }

    pub fn is_loading(&self, id: MemberId, now: Duration) -> bool {
        self.loading.get(&id).is_some_and(|&until| now < until)
    }

    /// Records a sign of life, if the link is up.
    pub fn on_heard(&mut self, id: MemberId, now: Duration) {
        if let Some(link) = self.links.get_mut(&id) {
            link.heard_at = now;
        }
    }

    pub fn on_notification(&mut self, id: MemberId, notification: Notification) {
        self.loading.remove(&id);
        let Some(link) = self.links.get_mut(&id) else { return };
        self.high_water_marks
            .entry(id)
            .or_insert_with(|| HighWaterMark::new(notification.incarnation, link.boot))
            .update(id, link.boot, &notification);
        link.notification = Some(notification);
    }

    /// Whether the peer has come back with less than it had, and is yet to catch up.
    pub fn is_rolled_back(&self, id: MemberId) -> bool {
        self.high_water_marks.get(&id).is_some_and(|mark| mark.rolled_back)
    }

    pub fn is_linked(&self, id: MemberId) -> bool {
        self.links.contains_key(&id)
    }

    pub fn linked(&self) -> impl Iterator<Item = MemberId> {
        self.links.keys().copied()
    }

    pub fn notification(&self, id: MemberId) -> Option<&Notification> {
        self.links.get(&id)?.notification.as_ref()
    }

    pub fn notifications(&self) -> impl Iterator<Item = (MemberId, &Notification)> {
        self.links.iter().filter_map(|(&id, link)| Some((id, link.notification.as_ref()?)))
    }

    /// The latest version that a linked peer supports.
    pub fn newest_version(&self, id: MemberId) -> Option<Version> {
        self.links.get(&id).map(|link| link.newest_version)
    }

    /// Whether the peer is linked and supports `version`.
    pub fn supports(&self, id: MemberId, version: Version) -> bool {
        self.newest_version(id).is_some_and(|newest| newest >= version)
    }

    /// The linked peers that do not support `version`.
    pub fn older_than(&self, version: Version) -> Vec<MemberId> {
        self.linked().filter(|&id| !self.supports(id, version)).collect()
    }

    pub fn silent_since(&self, cutoff: Duration) -> Vec<MemberId> {
        self.links.iter().filter(|(_, link)| link.heard_at < cutoff).map(|(&id, _)| id).collect()
    }

    /// Does not count a time in which this member was not listening as any peer's silence.
    pub fn discount_pause(&mut self, pause: Duration, now: Duration) {
        for link in self.links.values_mut() {
            link.heard_at = now.min(link.heard_at + pause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ElectionState, Priority};

    const PEER: MemberId = 2;

    /// Links to the process `boot`, which says that its log ends at `counter`.
    fn is_rolled_back_after(peers: &mut Peers, boot: u64, counter: u32) -> bool {
        let zxid = Zxid::new(1, counter);
        let notification = Notification {
            incarnation: 1,
            identity: None,
            bound: true,
            accepted_epoch: 1,
            last: zxid,
            delivered: zxid,
            up_to_date: false,
            priority: Priority::Normal,
            election_state: ElectionState::Looking { asked_voters: Vec::new(), vote: None },
        };
        peers.link_up(PEER, boot, Version::NEWEST, Duration::ZERO);
        peers.on_notification(PEER, notification);
        peers.is_rolled_back(PEER)
    }

    #[test]
    fn a_late_notification_costs_no_vote_once_the_running_process_is_heard_again() {
        let (earlier_process, running_process) = (10, 11);
        for late_process in [earlier_process, running_process] {
            let mut peers = Peers::default();
            is_rolled_back_after(&mut peers, running_process, 9);
            is_rolled_back_after(&mut peers, late_process, 3);
            assert!(!is_rolled_back_after(&mut peers, running_process, 9));
        }
    }

    #[test]
    fn a_process_that_went_back_has_no_vote_however_often_it_links_or_restarts() {
        let mut peers = Peers::default();
        let verdicts = [(10, 9), (11, 3), (11, 9), (12, 9)]
            .map(|(boot, at)| is_rolled_back_after(&mut peers, boot, at));
        assert_eq!(verdicts, [false, true, true, true]);
    }

    #[test]
    fn a_machine_that_is_put_back_with_its_memory_has_no_vote() {
        let mut peers = Peers::default();
        assert_eq!([9, 3].map(|at| is_rolled_back_after(&mut peers, 10, at)), [false, true]);
    }
}
