//! What is known of the other members: which links are up, and what each peer last said.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Incarnation, MemberId, Notice, Version, Zxid};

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
    heard_at: Duration,
    notice: Option<Notice>,
    newest_version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Memory {
    incarnation: Incarnation,
    delivered: Zxid,
    rolled_back: bool,
}

impl Peers {
    /// The peer's silence counts from `heard_at`.
    pub fn link_up(&mut self, id: MemberId, newest_version: Version, heard_at: Duration) {
        self.links.insert(id, Link { heard_at, notice: None, newest_version });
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

    pub fn noticed(&mut self, id: MemberId, notice: Notice) {
        self.loading.remove(&id);
        let blank =
            Memory { incarnation: notice.incarnation, delivered: Zxid::ZERO, rolled_back: false };
        let memory = self.memories.entry(id).or_insert(blank.clone());
        if memory.incarnation != notice.incarnation {
            *memory = blank;
        }
        if notice.last < memory.delivered && !memory.rolled_back && !notice.up_to_date {
            tracing::warn!(
                "member {id} is back at {} after reaching {}: its disk was rolled back, so it \
                 has no vote until it has caught up",
                notice.last,
                memory.delivered
            );
            memory.rolled_back = true;
        }
        memory.rolled_back &= !notice.up_to_date;
        // A lone founding entry may yet be replaced by a rival's.
        if notice.bound {
            memory.delivered = memory.delivered.max(notice.delivered);
        }
        if let Some(link) = self.links.get_mut(&id) {
            link.notice = Some(notice);
        }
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

    pub fn notice(&self, id: MemberId) -> Option<&Notice> {
        self.links.get(&id)?.notice.as_ref()
    }

    pub fn notices(&self) -> impl Iterator<Item = (MemberId, &Notice)> {
        self.links.iter().filter_map(|(&id, link)| Some((id, link.notice.as_ref()?)))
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
