//! The tree through its public API. That its rules are ZooKeeper's is shown end to end, by the
//! differential test in `tests/compat`.

mod access;
mod fixture;
mod histories;
mod lifetimes;
mod memory;
