//! The four kinds of watch, and which events fire each.

use consort_wire::{EventType, WatchKind, WatchMode};

/// A set of the four kinds of watch.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::logic::service) struct Kinds(u8);

impl Kinds {
    pub const DATA: Self = Self(1);
    pub const CHILDREN: Self = Self(2);
    pub const PERSISTENT: Self = Self(4);
    pub const RECURSIVE: Self = Self(8);
    pub(super) const ONE_SHOT: Self = Self::DATA.union(Self::CHILDREN);
    pub(super) const ALL: Self = Self(15);

    pub(super) const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(super) fn intersects(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(super) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The watches on a node that an event on it fires.
    pub(super) fn fired_by(event: EventType) -> Self {
        match event {
            EventType::Deleted => Self::ALL,
            EventType::ChildrenChanged => Self::CHILDREN.union(Self::PERSISTENT),
            _ => Self::DATA.union(Self::PERSISTENT).union(Self::RECURSIVE),
        }
    }
}

impl From<WatchKind> for Kinds {
    fn from(kind: WatchKind) -> Self {
        match kind {
            WatchKind::Children => Self::CHILDREN,
            WatchKind::Data => Self::DATA,
            WatchKind::Any => Self::ALL,
            WatchKind::Persistent => Self::PERSISTENT,
            WatchKind::Recursive => Self::RECURSIVE,
        }
    }
}

impl From<WatchMode> for Kinds {
    fn from(mode: WatchMode) -> Self {
        match mode {
            WatchMode::Persistent => Self::PERSISTENT,
            WatchMode::Recursive => Self::RECURSIVE,
        }
    }
}
