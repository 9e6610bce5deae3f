//! Fuzz targets for what clients, peers and files can send. `docs/testing.md` says how to run them.
//!
//! Each target is a module with two functions: `run` takes one input and panics if Consort
//! mishandles it, and `seeds` gives valid inputs for the fuzzer to start from.
//!
//! A mutation almost never keeps a checksum or a compressed stream valid. So inputs hold the plain
//! contents, and a target adds the checksums and compression itself unless the input says not to.

pub mod backup;
pub mod client_frames;
pub mod jaas;
pub mod jks;
pub mod log;
pub mod peer_frames;
pub mod snapshot;
pub mod zookeeper_files;

mod checksums;
mod member;
mod pieces;
mod trees;
mod workload;

use std::path::PathBuf;
use std::{env, fs};

/// Writes a target's seeds into the directory that `CONSORT_FUZZ_CORPUS` names, if it is set.
pub fn write_seeds(seeds: fn() -> Vec<Vec<u8>>) {
    let Some(corpus) = env::var_os("CONSORT_FUZZ_CORPUS").map(PathBuf::from) else { return };
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}

/// The files in one folder of the samples that `fuzz/run` has Java write, in order of name.
fn samples(folder: &str) -> Vec<PathBuf> {
    let root = PathBuf::from(env::var_os("CONSORT_FUZZ_SAMPLES").expect("fuzz/run sets this"));
    let entries = fs::read_dir(root.join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
