//! Decides, from how long flushes take, whether to overlap them and how closely.
//!
//! A write that arrives during a flush would wait for that one and then for its own. A network
//! volume serves several flushes at once, so there it need only wait for its own. But on a quick
//! disk the extra threads cost more than they save, and on one that is limited in operations a
//! second the extra flushes slow each other down.

use std::time::Duration;

/// Flushes are judged in groups of this many. The quickest of a group shows what the disk can do,
/// as a busy processor or a hiccup slows only some.
const GROUP: u32 = 16;
const WORTH_OVERLAPPING: Duration = Duration::from_millis(1);
/// How many flushes the leader begins in the time that one takes.
const FLUSHES_PER_FLUSH: u32 = 6;
/// After overlapping has failed again and again, it is tried once in this many groups.
const LONGEST_REST: u32 = 64;

#[derive(Default)]
pub(crate) struct Pace {
    mode: Mode,
    group: Vec<Duration>,
    /// For how many groups the last failure to overlap was followed by single flushes.
    last_rest: u32,
}

#[derive(Clone, Copy)]
enum Mode {
    Single { groups_to_rest: u32 },
    Overlapped { single_flush: Duration, quickest: Duration },
}

impl Default for Mode {
    fn default() -> Self {
        Self::Single { groups_to_rest: 0 }
    }
}

impl Pace {
    /// How long after one flush has begun the next should, if they are to overlap.
    pub fn spacing(&self) -> Option<Duration> {
        match self.mode {
            Mode::Single { .. } => None,
            Mode::Overlapped { quickest, .. } => Some(quickest / FLUSHES_PER_FLUSH),
        }
    }

    pub fn record(&mut self, flush: Duration) {
        self.group.push(flush);
        if self.group.len() < GROUP as usize {
            return;
        }
        let quickest = self.group.iter().copied().fold(flush, Duration::min);
        let mean = self.group.drain(..).sum::<Duration>() / GROUP;
        self.mode = match self.mode {
            _ if quickest < WORTH_OVERLAPPING => Mode::default(),
            Mode::Single { groups_to_rest: 0 | 1 } => {
                Mode::Overlapped { single_flush: mean, quickest }
            }
            Mode::Single { groups_to_rest } => Mode::Single { groups_to_rest: groups_to_rest - 1 },
            // Either the flushes hinder each other or the disk has slowed. Single ones will tell.
            Mode::Overlapped { single_flush, .. } if quickest > single_flush * 3 / 2 => {
                self.last_rest = (2 * self.last_rest).clamp(1, LONGEST_REST);
                Mode::Single { groups_to_rest: self.last_rest }
            }
            Mode::Overlapped { single_flush, .. } => {
                self.last_rest = self.last_rest.saturating_sub(1);
                Mode::Overlapped { single_flush: single_flush.min(mean), quickest }
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The percentage of many flushes that overlap, given how many microseconds each kind takes.
    fn share_overlapped(pace: &mut Pace, single: u64, overlapped: u64) -> usize {
        let mut flush = || {
            let overlaps = pace.spacing().is_some();
            pace.record(Duration::from_micros(if overlaps { overlapped } else { single }));
            overlaps
        };
        (0..10_000).filter(|_| flush()).count() / 100
    }

    #[test]
    fn flushes_overlap_on_a_volume_that_serves_several_at_once_even_after_it_has_slowed() {
        let mut pace = Pace::default();
        assert_eq!(share_overlapped(&mut pace, 2000, 2200), 99);
        assert_eq!(share_overlapped(&mut pace, 12_000, 12_000), 99);
        assert_eq!(pace.spacing(), Some(Duration::from_millis(2)));
    }

    #[test]
    fn flushes_do_not_overlap_on_a_quick_disk() {
        assert_eq!(share_overlapped(&mut Pace::default(), 200, 200), 0);
    }

    #[test]
    fn flushes_that_hinder_each_other_are_seldom_overlapped() {
        assert!(share_overlapped(&mut Pace::default(), 2000, 8000) <= 3);
    }
}
