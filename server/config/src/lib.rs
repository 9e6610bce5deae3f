//! Reads ZooKeeper's `zoo.cfg` and `myid` into one validated [`Config`].
//!
//! Every key is used, reported as ignored, or refused: one that asks for safety or security that
//! Consort does not provide stops start-up. Key stores and JAAS files are only named here;
//! `consort-security` opens them.

#![warn(missing_docs)]

mod address;
mod foreign;
mod keys;
mod load;
mod reader;
mod text;
mod tls;
mod types;
mod value;

use std::path::PathBuf;

pub use address::{Address, Listen, Role, Server};
pub use keys::WORDS;
pub use load::{KeyUse, check_key};
pub use text::read_text;
pub use tls::{ClientAuth, Store, Tls, TlsVersion};
pub use types::*;

/// Why a configuration cannot be used. It never holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is missing, unreadable, or holds something wrong.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file or directory at fault.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A key has a bad value, conflicts with another, or asks for what Consort does not provide.
    #[error("{}: {problem}", key.escape_debug())]
    Key {
        /// The key at fault.
        key: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl Error {
    /// An error that blames the file at `path`. `problem` must not quote a secret.
    pub fn file(path: impl Into<PathBuf>, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }

    /// An error that blames `key`. `problem` must not quote a secret.
    pub fn key(key: impl Into<String>, problem: impl ToString) -> Self {
        Self::Key { key: key.into(), problem: problem.to_string() }
    }
}
