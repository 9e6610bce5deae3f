//! What one direction of a link does to each packet.

use std::time::{Duration, Instant};

/// How much traffic a thin link queues before it drops packets, as a router's buffer would.
const QUEUE: Duration = Duration::from_millis(100);

/// One direction between two members. The default passes everything at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// Half of a round trip, if the other direction has the same.
    pub delay: Duration,
    /// `None` is as fast as the machine.
    pub bits_per_second: Option<u64>,
    /// The share of packets that vanish, from 0 to 1.
    pub loss: f64,
}

/// A link and its queue.
#[derive(Debug, Default)]
pub(super) struct Line {
    pub link: Link,
    /// When the last packet in the queue will have left it.
    busy_until: Option<Instant>,
}

impl Line {
    /// When a packet that is sent `now` arrives, or `None` if it is lost.
    pub fn arrival(&mut self, now: Instant, bytes: usize) -> Option<Instant> {
        if fastrand::f64() < self.link.loss {
            return None;
        }
        let Some(bits_per_second) = self.link.bits_per_second else {
            return Some(now + self.link.delay);
        };
        let turn = self.busy_until.unwrap_or(now).max(now);
        if turn - now > QUEUE {
            return None;
        }
        let sent = turn + Duration::from_secs_f64(bytes as f64 * 8.0 / bits_per_second as f64);
        self.busy_until = Some(sent);
        Some(sent + self.link.delay)
    }
}
