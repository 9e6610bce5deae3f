#![no_main]

use consort_fuzz::{log, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(log::seeds), |input: &[u8]| log::run(input));
