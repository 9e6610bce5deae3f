//! The allocator, and the return of freed memory to the system.
//!
//! Left to itself, the allocator keeps freed memory for a few seconds in case it is needed again,
//! and gives it back only while the program allocates. That is fast, but a member that falls quiet
//! after a burst would keep all of it, and one near its limit would be killed for memory that it
//! no longer uses.

use std::time::Duration;
use std::{fs, io, thread};

use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_purge_delay};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CHECK_PERIOD: Duration = Duration::from_millis(250);
/// A freed block of this size always goes back at once. Steady work needs none so large.
const LARGE_BLOCK_KIB: std::ffi::c_long = 4 << 10;
/// Freed memory is kept only while the process could double, and still have this much to spare.
const HEADROOM_BYTES: u64 = 128 << 20;

/// Starts a thread that returns freed memory, and does so eagerly as the process nears `limit`.
pub fn keep_returning_memory(limit: u64) -> io::Result<()> {
    mimalloc::option_set(mi_option_arena_purge_immediate_size, LARGE_BLOCK_KIB);
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    let return_memory = move || {
        loop {
            let is_near_limit =
                resident_bytes().is_some_and(|used| 2 * used + HEADROOM_BYTES > limit);
            mimalloc::option_set(
                mi_option_purge_delay,
                if is_near_limit { 0 } else { usual_delay },
            );
            mimalloc::collect(is_near_limit);
            thread::sleep(CHECK_PERIOD);
        }
    };
    thread::Builder::new().name("allocator".to_owned()).spawn(return_memory).map(drop)
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
