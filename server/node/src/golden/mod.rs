//! Pins the bytes of each ensemble version: peer messages, log entries and snapshots.
//!
//! Postcard writes no names, so moving a field or a variant changes the format without a compile
//! error. Each `version-N.txt` holds a name and its bytes on every line. The file of a released
//! version never changes. `CONSORT_GENERATE=1` rewrites the file of the version in development.

mod history;
mod messages;

use std::fmt::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::logic::codec;

/// The text of a golden file.
#[derive(Default)]
struct Golden(String);

impl Golden {
    fn add_bytes(&mut self, name: &str, bytes: &[u8]) {
        writeln!(self.0, "{name} {}", hex::encode(bytes)).unwrap();
    }

    /// Also checks that the value is read back as it was written.
    fn add<T: Serialize + DeserializeOwned>(&mut self, name: &str, value: &T) {
        let bytes = codec::to_vec(value);
        let read: T = postcard::from_bytes(&bytes).unwrap();
        assert_eq!(codec::to_vec(&read), bytes, "{name}");
        self.add_bytes(name, &bytes);
    }

    fn assert_matches(&self, pinned: &str) {
        for (actual, pinned) in self.0.lines().zip(pinned.lines()) {
            assert_eq!(actual, pinned);
        }
        assert_eq!(self.0.lines().count(), pinned.lines().count());
    }
}

#[test]
fn version_1_is_written_and_applied_as_it_was_released() {
    let mut golden = Golden::default();
    messages::add_version_1(&mut golden);
    history::add_version_1(&mut golden);
    golden.assert_matches(include_str!("version-1.txt"));
}

#[test]
fn version_2_is_written_and_applied_as_it_is_pinned() {
    let mut golden = Golden::default();
    messages::add_version_2(&mut golden);
    history::add_version_2(&mut golden);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/golden/version-2.txt");
    if std::env::var_os("CONSORT_GENERATE").is_some() {
        std::fs::write(path, &golden.0).unwrap();
    }
    golden.assert_matches(&std::fs::read_to_string(path).unwrap());
}
