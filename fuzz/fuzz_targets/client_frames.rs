#![no_main]

use consort_fuzz::{client_frames, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(client_frames::seeds), |input: &[u8]| client_frames::run(input));
