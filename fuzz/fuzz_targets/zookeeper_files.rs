#![no_main]

use consort_fuzz::{write_seeds, zookeeper_files};

libfuzzer_sys::fuzz_target!(init: write_seeds(zookeeper_files::seeds), |input: &[u8]| zookeeper_files::run(input));
