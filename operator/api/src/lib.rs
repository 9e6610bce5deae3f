//! The [`Ensemble`] resource, for the operator and for any other tool that reads or writes one.
//!
//! The crate also has the [names], [labels](label) and [annotations](annotation) by which to find an
//! Ensemble's other objects. It does no I/O.
//!
//! Doc comments on the fields of the spec and the status are the descriptions in the
//! [definition](crd()), so users read them in `kubectl explain` and on the reference page.

#![warn(missing_docs)]

mod backup;
pub mod config;
mod crd;
pub mod names;
mod pod;
mod security;
#[expect(clippy::duplicated_attributes, reason = "several printer columns have the same type")]
mod spec;
mod status;

pub use backup::{Backup, Location, Restore, S3};
pub use crd::{crd, crd_yaml};
pub use pod::PodOptions;
pub use security::{Auth, Certificates, ClientAuth, NetworkPolicy, Tls};
pub use spec::{Ensemble, EnsembleSpec, Observers, Reclaim, Service, ServiceType, Storage};
pub use status::{EnsembleStatus, MemberStatus, condition};

/// The operator's name in labels, Events and field ownership.
pub const OPERATOR: &str = "consort-operator";

/// Annotations on an Ensemble. Each acts once for each new value.
pub mod request {
    /// Restarts every member in turn.
    pub const RESTART: &str = "consort.dev/restart";
    /// `POD` or `POD/ANYTHING`: discards that member's volume and rebuilds it from the quorum.
    pub const REPLACE: &str = "consort.dev/replace";
    /// `POD` or `POD/ANYTHING`: makes that voter's data the whole truth, after a quorum is lost.
    /// Only `POD/even-if-behind` is honoured while another member is known to have got further.
    pub const RECOVER: &str = "consort.dev/recover";
    /// Takes a backup now.
    pub const BACKUP: &str = "consort.dev/backup";
}

/// Labels on what the operator makes.
pub mod label {
    /// The name of the Ensemble that the object belongs to. The operator watches only objects with it.
    pub const ENSEMBLE: &str = "consort.dev/ensemble";
    /// `voter` or `observer`.
    pub const ROLE: &str = "consort.dev/role";
    /// A voter's myid.
    pub const ID: &str = "consort.dev/id";
    /// A digest of the parts of the spec that a member's pod was made from.
    pub const REVISION: &str = "consort.dev/revision";
    /// `backup`, `seed` or `aside`, on Jobs.
    pub const TASK: &str = "consort.dev/task";
    /// The Ensemble, on the pods of Jobs, which must not be taken for members.
    pub const TASK_OF: &str = "consort.dev/task-of";
    /// Set to [`OPERATOR`](crate::OPERATOR), which tells the operator's objects from a user's.
    pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
    /// The zone. Kubernetes sets it on nodes, and from version 1.35 on pods.
    pub const ZONE: &str = "topology.kubernetes.io/zone";
}

/// Annotations on what the operator makes.
pub mod annotation {
    /// A digest of the object, or of a set's pod template, as the operator last rendered it.
    pub const DIGEST: &str = "consort.dev/digest";
    /// A member's `zoo.cfg`.
    pub const ZOO_CFG: &str = "consort.dev/zoo.cfg";
    /// When a pod's kubelet was last prompted to refresh its certificates.
    pub const NUDGED: &str = "consort.dev/nudged";
}
