//! What is known of the other members: which links are up, and what each peer last said.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Incarnation, MemberId, Notification, Version, Zxid};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Peers {
    links: BTreeMap<MemberId, Link>,
    /// Outlives links, to notice a peer that comes back with less than it had.
    memories: BTreeMap<MemberId, Memory>,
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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Memory {
    incarnation: Incarnation,
    /// The last of its processes that was heard and had not gone back.
    boot: u64,
    delivered: Zxid,
    rolled_back: bool,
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

    /// Records a sign of life; false if the link is down.
    pub fn heard(&mut self, id: MemberId, now: Duration) -> bool {
        self.links.get_mut(&id).map(|link| link.heard_at = now).is_some()
    }

    pub fn noticed(&mut self, id: MemberId, notification: Notification) {
        self.loading.remove(&id);
        let Some(link) = self.links.get_mut(&id) else { return };
        let (incarnation, boot) = (notification.incarnation, link.boot);
        let blank = Memory { incarnation, boot, delivered: Zxid::ZERO, rolled_back: false };
        let memory = self.memories.entry(id).or_insert(blank.clone());
        if memory.incarnation != notification.incarnation {
            *memory = blank;
        }
        // A link whose handshake was held up can bring an old notice after newer ones. So the
        // process that was known to hold the history clears its name by showing that it still does.
        // Any other process must catch up first, as it may have forgotten its promises too.
        let is_whole = notification.last >= memory.delivered;
        if notification.up_to_date || boot == memory.boot && is_whole {
            memory.rolled_back = false;
        } else if !is_whole && !memory.rolled_back {
            tracing::warn!(
                "member {id} is back at {} after reaching {}: its disk was rolled back, so it \
                 has no vote until it has caught up",
                notification.last,
                memory.delivered
            );
            memory.rolled_back = true;
        }
        if is_whole && !memory.rolled_back {
            memory.boot = boot;
        }
        // A lone founding entry may yet be replaced by a rival's.
        if notification.bound {
            memory.delivered = memory.delivered.max(notification.delivered);
        }
        link.notification = Some(notification);
    }

    pub fn is_rolled_back(&self, id: MemberId) -> bool {
        self.memories.get(&id).is_some_and(|memory| memory.rolled_back)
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

    /// The linked peers that do not support `version`.
    pub fn older_than(&self, version: Version) -> Vec<MemberId> {
        self.linked().filter(|&id| self.newest_version(id) < Some(version)).collect()
    }

    pub fn silent_since(&self, cutoff: Duration) -> Vec<MemberId> {
        self.links.iter().filter(|(_, link)| link.heard_at < cutoff).map(|(&id, _)| id).collect()
    }

    /// Excuses every peer for a time in which this member was not listening.
    pub fn excuse(&mut self, pause: Duration, now: Duration) {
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

    fn hear(peers: &mut Peers, boot: u64, counter: u32) -> bool {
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
        peers.noticed(PEER, notification);
        peers.is_rolled_back(PEER)
    }

    #[test]
    fn a_late_notification_costs_no_vote_once_the_running_process_is_heard_again() {
        let (earlier_process, running_process) = (10, 11);
        for late_process in [earlier_process, running_process] {
            let mut peers = Peers::default();
            hear(&mut peers, running_process, 9);
            hear(&mut peers, late_process, 3);
            assert!(!hear(&mut peers, running_process, 9));
        }
    }

    #[test]
    fn a_process_that_went_back_has_no_vote_however_often_it_links_or_restarts() {
        let mut peers = Peers::default();
        let verdicts =
            [(10, 9), (11, 3), (11, 9), (12, 9)].map(|(boot, at)| hear(&mut peers, boot, at));
        assert_eq!(verdicts, [false, true, true, true]);
    }

    #[test]
    fn a_machine_that_is_put_back_with_its_memory_has_no_vote() {
        let mut peers = Peers::default();
        assert_eq!([9, 3].map(|at| hear(&mut peers, 10, at)), [false, true]);
    }
}
