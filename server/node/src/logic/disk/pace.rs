//! Decides, from how long flushes take, whether to overlap them and how closely.
//!
//! A write that arrives during a flush would wait for that one and then for its own. A network
//! volume serves several flushes at once, so there it need only wait for its own. But on a quick
//! disk the extra threads cost more than they save, and on one that is limited in operations a
//! second the extra flushes slow each other down.

use std::time::Duration;

/// Flushes are judged in groups of this many.
const GROUP: usize = 16;
/// Flushes overlap if even the quickest of a group takes this long. The quickest is the one to go
/// by, as a busy processor slows some flushes on any disk.
const WORTH_OVERLAPPING: Duration = Duration::from_millis(1);
/// How many flushes the leader begins in the time that one takes.
const FLUSHES_PER_FLUSH: u32 = 6;
/// This makes 3,000 flushes a second, which is what a common network volume is allowed.
const CLOSEST_SPACING: Duration = Duration::from_micros(333);
/// After this many groups that overlapped, one of single flushes shows whether the disk has changed.
const LONGEST_RUN: u32 = 256;
/// After overlapping has failed again and again, it is tried once in this many groups.
const LONGEST_REST: u32 = 256;
/// Overlapping that has lasted this many groups has worked, so earlier failures are forgotten.
const GROUPS_TO_FORGIVE: u32 = 16;

#[derive(Default)]
pub(crate) struct Pace {
    flushing: Flushing,
    group: Vec<Duration>,
    /// For how many groups the last failure to overlap was followed by single flushes.
    last_rest: u32,
}

#[derive(Clone, Copy)]
enum Flushing {
    Single { groups_left: u32 },
    Overlapped { groups_left: u32, single_flush: Duration, spacing: Duration },
}

impl Default for Flushing {
    fn default() -> Self {
        Self::Single { groups_left: 1 }
    }
}

impl Pace {
    /// How long after one flush has begun the next should, if they are to overlap.
    pub fn spacing(&self) -> Option<Duration> {
        match self.flushing {
            Flushing::Single { .. } => None,
            Flushing::Overlapped { spacing, .. } => Some(spacing),
        }
    }

    pub fn record_single(&mut self, flush: Duration) {
        if let Flushing::Single { groups_left } = self.flushing
            && let Some(Group { quickest, median }) = self.add_to_group(flush)
        {
            self.flushing = if quickest < WORTH_OVERLAPPING || groups_left > 1 {
                Flushing::Single { groups_left: groups_left.saturating_sub(1) }
            } else {
                let spacing = spacing_for(quickest);
                Flushing::Overlapped { groups_left: LONGEST_RUN, single_flush: median, spacing }
            };
        }
    }

    pub fn record_overlapped(&mut self, flush: Duration) {
        if let Flushing::Overlapped { groups_left, single_flush, .. } = self.flushing
            && let Some(Group { quickest, median }) = self.add_to_group(flush)
        {
            // Either the flushes hinder each other or the disk has slowed. Single ones will tell.
            self.flushing = if median > single_flush * 3 / 2 {
                self.last_rest = (2 * self.last_rest).clamp(1, LONGEST_REST);
                Flushing::Single { groups_left: self.last_rest }
            } else if quickest < WORTH_OVERLAPPING || groups_left == 1 {
                Flushing::default()
            } else {
                let has_lasted = LONGEST_RUN - groups_left >= GROUPS_TO_FORGIVE;
                self.last_rest = if has_lasted { 0 } else { self.last_rest };
                let spacing = spacing_for(quickest);
                Flushing::Overlapped { groups_left: groups_left - 1, single_flush, spacing }
            };
        }
    }

    /// Gives the group if this completes it.
    fn add_to_group(&mut self, flush: Duration) -> Option<Group> {
        self.group.push(flush);
        (self.group.len() == GROUP).then(|| {
            self.group.sort_unstable();
            let group = Group { quickest: self.group[0], median: self.group[GROUP / 2] };
            self.group.clear();
            group
        })
    }
}

struct Group {
    quickest: Duration,
    median: Duration,
}

fn spacing_for(flush: Duration) -> Duration {
    CLOSEST_SPACING.max(flush / FLUSHES_PER_FLUSH)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The percentage of many flushes that overlap. `disk` gives the milliseconds that one takes,
    /// from how many have overlapped in a row before it.
    fn share_overlapped(pace: &mut Pace, mut disk: impl FnMut(u64) -> f64) -> usize {
        let (mut in_a_row, mut overlapped) = (0, 0);
        for _ in 0..20_000 {
            let took = Duration::from_secs_f64(disk(in_a_row) / 1000.0);
            if pace.spacing().is_some() {
                (in_a_row, overlapped) = (in_a_row + 1, overlapped + 1);
                pace.record_overlapped(took);
            } else {
                pace.record_single(took);
            }
            in_a_row *= u64::from(pace.spacing().is_some());
        }
        overlapped / 200
    }

    /// It serves one flush at a time, so each waits for those that are under way.
    fn queueing_disk(in_a_row: u64) -> f64 {
        2.0 * (1 + in_a_row.min(7)) as f64
    }

    #[test]
    fn flushes_overlap_on_a_volume_that_serves_several_at_once_even_after_it_has_slowed() {
        let mut pace = Pace::default();
        assert_eq!(share_overlapped(&mut pace, |_| 2.0), 99);
        assert_eq!(share_overlapped(&mut pace, |_| 12.0), 99);
        assert_eq!(pace.spacing(), Some(Duration::from_millis(2)));
    }

    #[test]
    fn flushes_do_not_overlap_on_a_quick_disk() {
        assert_eq!(share_overlapped(&mut Pace::default(), |_| 0.2), 0);
    }

    #[test]
    fn flushes_that_hinder_each_other_are_seldom_overlapped_even_after_a_hiccup() {
        let mut hiccup = Some(200.0);
        let disk = |in_a_row| hiccup.take().unwrap_or(queueing_disk(in_a_row));
        assert!(share_overlapped(&mut Pace::default(), disk) <= 1);
    }
}
