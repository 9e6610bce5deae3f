//! A Java key store, as the key store and the trust store of the client port.

use std::fs;
use std::io::Write;

use consort_config::{Config, Error};
use consort_security::Security;

use crate::samples;

/// The one that `fuzz/run` gives `keytool`.
const PASSWORD: &str = "password";
const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const HASH_BYTES: usize = 20;

/// The input is what lies between the file's magic number and its hash. It may be refused.
pub fn run(input: &[u8]) {
    load(input).ok();
}

fn load(entries: &[u8]) -> Result<Security, Error> {
    let password = Vec::from_iter(PASSWORD.encode_utf16().flat_map(u16::to_be_bytes));
    let hash = openssl::sha::sha1(&[&password[..], b"Mighty Aphrodite", &MAGIC, entries].concat());
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&[&MAGIC, entries, &hash].concat()).unwrap();
    let path = file.path().to_str().unwrap();
    let keys = [
        ("dataDir", "/nonexistent"),
        ("secureClientPort", "2281"),
        ("ssl.keyStore.location", path),
        ("ssl.keyStore.password", PASSWORD),
        ("ssl.trustStore.location", path),
        ("ssl.trustStore.password", PASSWORD),
    ];
    Security::load(&Config::from_pairs(keys, Some(1)).unwrap())
}

/// The stores that `keytool` wrote.
pub fn seeds() -> Vec<Vec<u8>> {
    let entries_of = |path| {
        let file = fs::read(path).unwrap();
        let entries = &file[MAGIC.len()..file.len() - HASH_BYTES];
        load(entries).expect("a store that keytool wrote can be loaded");
        entries.to_vec()
    };
    samples("jks").into_iter().map(entries_of).collect()
}
