#![no_main]

use consort_fuzz::{jks, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(jks::seeds), |input: &[u8]| jks::run(input));
