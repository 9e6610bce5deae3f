#![no_main]

use consort_fuzz::{jaas, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(jaas::seeds), |input: &[u8]| jaas::run(input));
