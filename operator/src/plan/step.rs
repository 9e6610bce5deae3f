//! What planning gives back.

use std::fmt;

use consort_admin::{Founding, MembershipChange};

use super::{Advice, Record, Refusal, Seeding, SetAside};
use crate::api::names::Set;

/// One step, and why. It displays as the message for conditions and Events.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// What the operator is to do.
    pub step: Step,
    /// The reason in conditions and Events.
    pub reason: Reason,
    /// What the operator does or waits for, in words. The message starts with it.
    pub summary: String,
    /// Why a request is refused, if the step records that it was.
    pub refusal: Option<Refusal>,
    /// What a person can do, if the operator cannot go on alone.
    pub advice: Option<Advice>,
}

impl Plan {
    /// Tells a person how to end the wait.
    pub(super) fn with_advice(self, advice: Advice) -> Self {
        Self { advice: Some(advice), ..self }
    }

    /// Writes a record that marks a request as handled, and says why nothing came of it.
    pub(super) fn refuse(record: Box<Record>, summary: String, refusal: Refusal) -> Self {
        let plan = Reason::RequestRefused.step(Step::Record(record), summary);
        Self { refusal: Some(refusal), ..plan }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.summary)?;
        if let Some(refusal) = &self.refusal {
            write!(f, ": {refusal}")?;
        }
        if let Some(advice) = &self.advice {
            write!(f, ". {advice}")?;
        }
        Ok(())
    }
}

/// One change to Kubernetes objects or to the ensemble.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// The ensemble is settled, or must wait.
    Nothing,
    /// Replaces the record, unless it has changed since it was read.
    Record(Box<Record>),
    /// Sets the voters' `minAvailable`, or removes their disruption budget.
    Budget(Option<u8>),
    /// Gives each StatefulSet this many pods, unless the disruption budget has changed since it
    /// was read. One that does not exist is made from the current spec.
    Scale(Vec<(Set, u8)>),
    /// Gives a StatefulSet the current pod template, which restarts nothing.
    Update(Set),
    /// Deletes a StatefulSet and its pods, but not their claims.
    Remove(Set),
    /// Commits an empty change of membership, to raise its version, and only then takes `step`.
    /// Of this and a change of voters that were planned on the same version, only one happens.
    Guarded {
        /// The member to ask.
        leader: u8,
        /// The version of the membership that `step` was planned on.
        version: u64,
        /// What is safe only with the voters of that version.
        step: Box<Step>,
    },
    /// Takes a member's pod away, so that its StatefulSet makes another.
    Restart {
        /// The member's myid.
        id: u8,
        /// The UID of the pod, so that a late step spares its successor.
        uid: String,
        /// Which checks Kubernetes is to make first.
        how: Removal,
    },
    /// Deletes a member's claim. The volume goes once the member's pod has.
    DeleteClaim {
        /// The member's myid.
        id: u8,
        /// The UID of the claim, so that a late step spares its successor.
        uid: String,
    },
    /// Starts the Job that restores or recovers one voter's volume.
    Seed(Seeding),
    /// Starts the Job that sets this member's data aside.
    SetAside(u8, SetAside),
    /// Starts a backup for the request, then writes the record.
    BackUp(Box<Record>),
    /// Tells the first voters of a new ensemble who they are. Repeating it does no harm.
    Found(Founding),
    /// Changes the membership, as ZooKeeper's `reconfig` does.
    Reconfigure {
        /// The member to ask.
        leader: u8,
        /// The change, with the version of the membership that it was planned on.
        change: MembershipChange,
    },
    /// Has the leader give way to another voter, which is quicker than an election after it stops.
    HandOver {
        /// The member to ask.
        leader: u8,
        /// The successors to offer it in turn, as it refuses one whose disk is slow. With none, it
        /// chooses for itself.
        to: Vec<u8>,
    },
}

/// How a pod is taken away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Within the disruption budget, which node drains share.
    Evict,
    /// For a pod that the quorum does not rest on, and only if its status is still as it was seen:
    /// a server that has started since may have completed a quorum.
    Delete,
    /// Without waiting for its node to confirm. Only ever on request.
    Force,
}

/// The reason in conditions and Events. Users see the variants' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Every member is serving and matches the spec. Upkeep takes this as leave to delete claims
    /// that have no pod.
    Settled,
    /// Members are starting, and nothing suggests that they will not.
    Starting,
    /// A new ensemble is getting its first membership.
    Founding,
    /// A backup is being restored into a new ensemble.
    Restoring,
    /// A forced recovery is under way.
    Recovering,
    /// A copy from another home is becoming an ensemble of its own.
    Moving,
    /// Members are being added or removed.
    Resizing,
    /// Members are being restarted on the current spec.
    Rolling,
    /// A member is starting again from an empty data directory.
    Rebuilding,
    /// A requested backup is being started.
    BackingUp,
    /// `spec.stopped` is set, and some pod has yet to go.
    Stopping,
    /// `spec.stopped` is set, and no pod is left.
    Stopped,
    /// There is a leader, but some member does not serve.
    MemberDown,
    /// No member leads, though the data for a quorum may still exist.
    NoLeader,
    /// The data that is left cannot make a quorum.
    QuorumLost,
    /// A claim is terminating while the ensemble needs its data.
    ClaimDeleted,
    /// A damaged member is not rebuilt until a person acts.
    RebuildHeld,
    /// A rolling update waits for a member that shows no sign of starting.
    RolloutStalled,
    /// A resize waits for a member that shows no sign of starting, or whose claim is terminating.
    ResizeStalled,
    /// A first start waits for a voter that shows no sign of starting.
    FoundingStalled,
    /// The Job of a restore or a forced recovery failed.
    SeedingFailed,
    /// An annotation asked for something that cannot be done.
    RequestRefused,
    /// The spec or the record cannot be used, so no step is planned.
    InvalidSpec,
}

impl Reason {
    /// A change is unfinished, so the `Progressing` condition is true.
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

    /// A person may have to act, so the `Degraded` condition is true.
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

    /// A plan to take `step` for this reason.
    pub fn step(self, step: Step, summary: impl Into<String>) -> Plan {
        Plan { step, reason: self, summary: summary.into(), refusal: None, advice: None }
    }

    /// A plan to do nothing for this reason.
    pub fn wait(self, summary: impl Into<String>) -> Plan {
        self.step(Step::Nothing, summary)
    }
}
