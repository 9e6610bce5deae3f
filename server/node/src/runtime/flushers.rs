//! The threads that wait for flushes which overlap.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use std::{io, thread};

use consort_store::{Flush, Flushed};
use crossbeam_channel::{Receiver, Sender, unbounded};

const MOST_UNDER_WAY: usize = 8;
/// No flush begins beside one that is this old. Members judge a disk by how long it finishes nothing,
/// so one whose flushes ended in a steady trickle would pass for quick, however long each took.
const OLDEST_TO_OVERLAP: Duration = Duration::from_secs(1);

/// A flush that has ended, and how long the disk took.
pub(super) type Outcome = (Flushed, Duration);

/// Starts threads as they are needed, so a member with a quick disk has none. They end when it is
/// dropped.
pub(super) struct Flushers {
    flushes: (Sender<Flush>, Receiver<Flush>),
    outcomes: Sender<Outcome>,
    threads: usize,
    /// When each flush that is under way began, oldest first.
    began: VecDeque<Instant>,
}

impl Flushers {
    /// Call [`Self::count_outcome`] for each outcome that is received.
    pub fn new() -> (Self, Receiver<Outcome>) {
        let (outcomes, inbox) = unbounded();
        (Self { flushes: unbounded(), outcomes, threads: 0, began: VecDeque::new() }, inbox)
    }

    pub fn is_idle(&self) -> bool {
        self.began.is_empty()
    }

    pub fn has_room(&self, now: Instant) -> bool {
        self.began.len() < MOST_UNDER_WAY
            && self.began.front().is_none_or(|&oldest| now < oldest + OLDEST_TO_OVERLAP)
    }

    pub fn run(&mut self, flush: Flush) -> io::Result<()> {
        self.began.push_back(Instant::now());
        if self.threads < self.began.len() {
            let (flushes, outcomes) = (self.flushes.1.clone(), self.outcomes.clone());
            thread::Builder::new().name("flush".into()).spawn(move || {
                for flush in flushes {
                    let began = Instant::now();
                    outcomes.send((flush.run(), began.elapsed())).ok();
                }
            })?;
            self.threads += 1;
        }
        self.flushes.0.send(flush).expect("this end of the channel is held too");
        Ok(())
    }

    pub fn count_outcome(&mut self) {
        self.began.pop_front();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flush_begins_beside_one_that_has_taken_a_second() {
        let ((mut flushers, _), began) = (Flushers::new(), Instant::now());
        flushers.began.push_back(began);
        assert!(flushers.has_room(began + OLDEST_TO_OVERLAP / 2));
        assert!(!flushers.has_room(began + OLDEST_TO_OVERLAP));
        flushers.count_outcome();
        assert!(flushers.has_room(began + OLDEST_TO_OVERLAP));
    }
}
