//! Tests the production replication code in one thread, on simulated disks, links and clocks.
//!
//! - [`simulator`] runs a whole ensemble and its clients. A scenario in `tests/sim` drives it by
//!   hand, and [`simulator::run_seed`] drives it at random.
//! - [`model`] tries every run of three members' consensus layers, within bounds.
//!
//! # What is checked, and where
//!
//! A failure begins with the name that `docs/guarantees.md` gives the broken promise, such as `I3`.
//!
//! | File | Watches | Promises |
//! | --- | --- | --- |
//! | `history_checker.rs` | Every entry that is logged or delivered | I1 to I5 |
//! | `simulator/member_checker.rs` | Each member's disk, restarts and tree | I1 to I3, C1 |
//! | `simulator/process.rs` | Each member's effects | I3, I7 |
//! | `simulator/client.rs` | Every frame that a client receives | I5, C5, C7, C9 |
//! | `simulator/sockets.rs` | Each session that expires | C3, C4 |
//! | `register.rs` | All clients' reads and writes, after the run | I3, I5 |
//! | `simulator/random_run.rs` | That a healthy quorum commits | I6 |
//!
//! # Replaying a seed
//!
//! ```sh
//! cargo run -p consort-sim -- replay 42                 # faults, elections and status changes
//! cargo run -p consort-sim -- replay 42 --level trace   # every input of every member as well
//! ```
//!
//! The first line gives the ensemble and the kinds of fault that the seed picked. Later lines begin
//! with the simulated time and the job that ran: `at{ms=27 job=Consensus(3)}` is member 3's
//! consensus thread. A broken promise ends the output with a panic, so read back from there.
//!
//! A seed gives the same run only at the same commit. All choices come from seeded generators, so a
//! change that adds or reorders a draw, or a message, changes what every seed does.

#![warn(missing_docs)]

mod history_checker;
pub mod model;
pub mod register;
pub mod simulator;

/// A broken promise. It begins with the name that `docs/guarantees.md` gives the promise.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);

impl std::fmt::Debug for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// The outcome of a check: the first broken promise, if any.
pub type CheckResult = Result<(), Violation>;

/// Returns a [`Violation`] unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::Violation(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
