//! One member: sessions, watches and the runtime around them.
//!
//! [`service`], [`replica`], [`disk`], [`durable`], [`routing`] and [`dialling`] have no sockets,
//! threads or clock of their own, so the simulator runs them as they are. [`Member`] gives them those.

pub mod backup;
mod codec;
pub mod dialling;
pub mod disk;
pub mod durable;
mod fatal;
#[cfg(test)]
mod golden;
mod handle;
mod http;
pub mod memory;
mod metrics;
mod net;
mod peers;
pub mod replica;
mod roster;
pub mod routing;
mod runtime;
pub mod service;
pub mod statistics;
mod transaction;
mod words;

pub use fatal::Fatal;
pub use handle::Handle;
pub use http::Http;
pub use runtime::Member;
use runtime::Shared;
