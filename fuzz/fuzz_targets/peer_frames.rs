#![no_main]

use consort_fuzz::{peer_frames, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(peer_frames::seeds), |input: &[u8]| peer_frames::run(input));
