//! Runs Consort ensembles on Kubernetes.
//!
//! Each pass [observes](observe) one Ensemble, [plans](plan) one step for its members and lists
//! the [upkeep] of its other objects, [acts](act), and reports a [status]. Only `observe`, `act`,
//! `cluster` and `controller` do I/O, and nothing is remembered between passes.

#![warn(missing_docs)]

pub mod act;
mod causes;
pub mod cluster;
pub mod controller;
pub mod json;
pub mod observe;
pub mod pki;
pub mod plan;
pub mod render;
pub mod status;
pub mod upkeep;

pub use consort_api as api;
