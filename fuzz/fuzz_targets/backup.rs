#![no_main]

use consort_fuzz::{backup, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(backup::seeds), |input: &[u8]| backup::run(input));
