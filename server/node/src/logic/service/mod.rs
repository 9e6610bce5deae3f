//! Serves clients from a replica: ordering, sessions and watches. No I/O.
//!
//! Two kinds of caller drive the [`Service`]. Each connection's task calls [`Service::exchange`].
//! One other task calls [`Service::handle`] with the consensus layer's events, and
//! [`Service::tick`] as time passes.
//!
//! A write passes through these modules:
//!
//! 1. `processor` takes it from the connection's input. It answers most reads on the spot.
//! 2. `consensus_queue` holds it until the consensus layer [takes it](Service::take_inputs).
//! 3. Once it is committed, `state` applies it to the replica.
//! 4. `notifier` fires the watches, sends the reply, and answers the reads that waited for it.
//!
//! `api` defines the [`Service`] and owns its locks. The other modules are handed borrows.

mod api;
mod auth;
mod budget;
mod capacity;
mod clients;
mod connection;
mod consensus_queue;
mod digests;
mod download;
mod leader;
mod leaf_locks;
mod lease;
mod notifier;
mod processor;
mod reads;
mod reconfig;
mod settings;
mod state;
mod timeouts;
mod watches;

use std::time::Duration;

use consort_zab::Now;

pub use self::api::Service;
pub use self::budget::ClientMemory;
pub use self::connection::{Arrival, Connection, ConnectionInfo, Next};
pub use self::settings::Settings;
pub use self::watches::Watches;

/// How often [`Service::tick`] must be called.
pub const TICK: Duration = Duration::from_millis(200);

/// Tells the service the time: the system's in production, and a simulated one in tests.
pub type Clock = Box<dyn Fn() -> Now + Send + Sync>;
