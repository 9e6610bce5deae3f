#![no_main]

use consort_fuzz::{snapshot, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(snapshot::seeds), |input: &[u8]| snapshot::run(input));
