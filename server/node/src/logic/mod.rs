//! The half of a member that opens no socket, starts no thread and reads no clock.
//!
//! Time comes in as an argument, and files are reached through the store's file system, which the
//! caller supplies. So the simulator runs all of this unchanged.

pub(crate) mod codec;
pub mod dialling;
pub mod disk;
pub mod durable;
pub(crate) mod memory;
pub mod replica;
pub(crate) mod roster;
pub mod routing;
pub mod service;
pub mod statistics;
pub(crate) mod transaction;
