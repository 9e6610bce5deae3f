//! One member: sessions, watches and the runtime around them.
//!
//! - [`logic`] makes every decision. It has no sockets, threads or clock of its own, so the
//!   simulator runs it as it is.
//! - `runtime` gives it those, and is reached through [`Member`], [`Handle`] and [`Http`].
//! - [`offline`] works on the directories of a member that is not running.

#![warn(missing_docs)]

mod fatal;
#[cfg(test)]
mod golden;
pub mod logic;
pub mod offline;
mod runtime;

pub use fatal::Fatal;
pub use runtime::Member;
pub use runtime::handle::Handle;
pub use runtime::http::Http;
pub use runtime::memory_limit::detect_memory_limit;
