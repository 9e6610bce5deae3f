//! The threads that wait for flushes which overlap.

use std::time::{Duration, Instant};
use std::{io, thread};

use consort_store::{Flush, Flushed};
use crossbeam_channel::{Receiver, Sender, unbounded};

/// A flush that has ended, and how long the disk took.
pub(super) type Outcome = (Flushed, Duration);

/// Starts threads as they are needed, so a member with a quick disk has none. They end when it is
/// dropped.
pub(super) struct Flushers {
    flushes: (Sender<Flush>, Receiver<Flush>),
    outcomes: Sender<Outcome>,
    threads: usize,
    under_way: usize,
}

impl Flushers {
    /// Call [`Self::count_outcome`] for each outcome that is received.
    pub fn new() -> (Self, Receiver<Outcome>) {
        let (outcomes, inbox) = unbounded();
        (Self { flushes: unbounded(), outcomes, threads: 0, under_way: 0 }, inbox)
    }

    pub fn under_way(&self) -> usize {
        self.under_way
    }

    pub fn run(&mut self, flush: Flush) -> io::Result<()> {
        self.under_way += 1;
        if self.threads < self.under_way {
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
        self.under_way -= 1;
    }
}
