//! Runs Consort ensembles on Kubernetes.
//!
//! Each pass [observes](observe) one Ensemble, [plans](plan) one step for its members and lists
//! the [upkeep] of its other objects, [acts](act), and reports a [status]. Only `observe`, `act`,
//! `cluster` and `controller` do I/O, and nothing is remembered between passes.

pub mod act;
#[warn(missing_docs)]
pub mod cluster;
pub mod controller;
#[warn(missing_docs)]
pub mod json;
pub mod observe;
#[warn(missing_docs)]
pub mod pki;
pub mod plan;
#[warn(missing_docs)]
pub mod render;
pub mod status;
#[warn(missing_docs)]
pub mod upkeep;

pub use consort_api as api;
