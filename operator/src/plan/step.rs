//! What planning gives back.

use consort_admin::{Founding, MembershipChange};

use super::{Record, Seeding, SetAside};
use crate::api::names::Set;

/// One step, and the words for it in conditions and events.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub step: Step,
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The ensemble is settled, or must wait.
    Nothing,
    Record(Box<Record>),
    /// Sets the voters' `minAvailable`, or removes their budget.
    Budget(Option<u8>),
    /// Gives each set this many pods. One that does not exist is made from the current spec.
    Scale(Vec<(Set, u8)>),
    /// Gives a set the current pod template, which restarts nothing.
    Update(Set),
    Remove(Set),
    /// Moves the membership on from `version`, changing nothing else, and only then takes `step`.
    /// Of this and a change of voters that were planned on the same version, only one happens.
    Guarded {
        leader: u8,
        version: u64,
        step: Box<Step>,
    },
    Restart {
        id: u8,
        uid: String,
        how: Removal,
    },
    DeleteClaim {
        id: u8,
        uid: String,
    },
    Seed(Seeding),
    /// Starts the Job that sets this member's data aside.
    SetAside(u8, SetAside),
    /// Starts a backup for the request, then writes the record.
    BackUp(Box<Record>),
    Found(Founding),
    Reconfigure {
        leader: u8,
        change: MembershipChange,
    },
    HandOver {
        leader: u8,
        to: Option<u8>,
    },
}

/// How a pod is taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Within the disruption budget, which node drains share.
    Evict,
    /// For a pod that is not serving, and only if its status is still as it was seen: a server that
    /// has started since may have completed a quorum.
    Delete,
    /// Without waiting for its node to confirm. Only ever on request.
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Settled,
    Starting,
    Founding,
    Restoring,
    Recovering,
    Moving,
    Resizing,
    Rolling,
    Rebuilding,
    BackingUp,
    Stopping,
    Stopped,
    MemberDown,
    NoLeader,
    QuorumLost,
    ClaimDeleted,
    RebuildHeld,
    RolloutStalled,
    ResizeStalled,
    FoundingStalled,
    SeedingFailed,
    RequestRefused,
    InvalidSpec,
}

impl Reason {
    /// A change is unfinished.
    pub fn is_progress(self) -> bool {
        use Reason::*;
        !matches!(
            self,
            Settled
                | Stopped
                | BackingUp
                | MemberDown
                | NoLeader
                | QuorumLost
                | ClaimDeleted
                | RebuildHeld
                | RequestRefused
        )
    }

    /// A person may have to act.
    pub fn is_trouble(self) -> bool {
        use Reason::*;
        matches!(
            self,
            MemberDown
                | NoLeader
                | QuorumLost
                | ClaimDeleted
                | RebuildHeld
                | RolloutStalled
                | ResizeStalled
                | FoundingStalled
                | SeedingFailed
                | RequestRefused
                | InvalidSpec
        )
    }

    pub fn step(self, step: Step, message: impl Into<String>) -> Plan {
        Plan { step, reason: self, message: message.into() }
    }

    pub fn wait(self, message: impl Into<String>) -> Plan {
        self.step(Step::Nothing, message)
    }
}
