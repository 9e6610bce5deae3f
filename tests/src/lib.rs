//! What more than one test target of this package needs, and `consort-testkit` does not have.

mod chart;

use std::fs;
use std::path::{Path, PathBuf};

pub use chart::{Chart, helm_template};

/// Where a file is, given its path from the root of the repository.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The text of a file, given its path from the root of the repository.
pub fn read_from_repository(path: &str) -> String {
    fs::read_to_string(in_repository(path)).expect(path)
}
