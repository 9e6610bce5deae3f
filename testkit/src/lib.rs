//! Launches real Consort and Apache ZooKeeper processes, for tests and benchmarks. They run on
//! loopback, or [apart](Builder::apart) on a network whose links and disks can be slowed.
//!
//! Tests talk to them through a bare [`Session`], or through the command line with a [`Cli`].
//!
//! Whatever goes wrong is a panic that says why. Dropping an [`Ensemble`] kills its members and
//! removes their files; during a panic it first prints the end of each member's log.
//!
//! ```no_run
//! use consort_testkit::{Ensemble, Program};
//!
//! let mut ensemble = Ensemble::builder(Program::consort("target/debug/consort"))
//!     .voters(3)
//!     .config("4lw.commands.whitelist=*")
//!     .start();
//! let first = ensemble.leader();
//! ensemble[first].kill();
//! assert_ne!(ensemble.leader(), first);
//! ensemble[first].start();
//! ensemble.await_serving();
//! ```

#![warn(missing_docs)]

mod authority;
mod cli;
pub mod distance;
mod ensemble;
mod isolation;
mod member;
mod network;
mod port;
mod process;
mod program;
mod session;
mod slow_disk;
mod wait;

pub use authority::{Authority, Credential, Profile};
pub use cli::Cli;
pub use ensemble::{Builder, Ensemble};
pub use isolation::{MEMORY_DIR, is_isolated, isolated, isolated_self};
pub use member::{Member, Ports, Role};
pub use network::{Link, Network};
pub use port::Port;
pub use process::{Running, failed, succeeded, text};
pub use program::{Program, classpath_of, released_binary, zookeeper_classpath};
pub use session::{EncodedRequest, Message, Opening, Session};
pub use wait::{PATIENCE, wait_for, wait_until};
