//! How a member shares out its memory.

use consort_config::Config;

const MIB: u64 = 1 << 20;
/// The program itself, and the buffers of the log and the peer links.
const BASE_BYTES: u64 = 16 * MIB;

/// The most that each use of memory may take, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// The largest [footprint](consort_tree::Tree::footprint) that the member has room for.
    pub tree: u64,
    /// All clients' input, output and watches.
    pub clients: usize,
    /// One reply to a multiRead or a getEphemerals.
    pub reply: usize,
    /// What the kernel holds for one client and has yet to send.
    pub socket: u32,
    /// The member's own clients' writes that are yet to be applied.
    pub writes: usize,
    /// What is unacknowledged on one peer link, or logged and not yet applied.
    pub window: usize,
    /// One proposal. Several buffers on its way to the disk and the peers grow to this size.
    pub batch: usize,
}

impl Shares {
    /// The shares of `config.memory.limit`, or the largest ones if that is not known.
    pub fn of(config: &Config) -> Self {
        let limit = config.memory.limit.unwrap_or(u64::MAX);
        // A request and its reply must fit, in buffers that grow by doubling.
        let one_exchange = 6 * config.clients.max_frame as u64;
        let default_clients = (limit / 5).min(256 * MIB).max(one_exchange);
        let clients = config.memory.clients.unwrap_or(default_clients);
        Self {
            // The tree gets two fifths, because a member holds two trees while it catches up by
            // snapshot, and nearly two while it writes one. The last fifth serves both the clients
            // and the allocator's waste, which seldom both peak while there are two trees.
            tree: limit.saturating_sub(BASE_BYTES) / 5 * 2,
            clients: clients as usize,
            reply: (clients / 4).min(32 * MIB) as usize,
            socket: (clients / 128).min(4 * MIB) as u32,
            writes: (limit / 64).min(16 * MIB) as usize,
            window: (limit / 64).clamp(MIB, 8 * MIB) as usize,
            batch: (limit / 256).clamp(MIB / 4, MIB) as usize,
        }
    }
}
