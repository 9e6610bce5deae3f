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

/// A flush that has ended.
pub(super) struct Outcome {
    pub flushed: Flushed,
    /// When it was given to [`Flushers::run`], which tells it from the others that are under way.
    pub began: Instant,
    /// How long the disk took over it.
    pub took: Duration,
}

/// Starts threads as they are needed, so a member with a quick disk has none. They end when it is
/// dropped.
pub(super) struct Flushers {
    queue: Sender<(Flush, Instant)>,
    /// Each new thread takes flushes from a clone of this.
    queued: Receiver<(Flush, Instant)>,
    outcomes: Sender<Outcome>,
    threads: usize,
    /// When each flush that is under way began, oldest first.
    began: VecDeque<Instant>,
}

impl Flushers {
    /// Call [`Self::ended`] for each outcome that is received.
    pub fn new() -> (Self, Receiver<Outcome>) {
        let (outcomes, inbox) = unbounded();
        let (queue, queued) = unbounded();
        (Self { queue, queued, outcomes, threads: 0, began: VecDeque::new() }, inbox)
    }

    pub fn is_idle(&self) -> bool {
        self.began.is_empty()
    }

    pub fn has_room(&self, now: Instant) -> bool {
        self.began.len() < MOST_UNDER_WAY
            && self.began.front().is_none_or(|&oldest| now < oldest + OLDEST_TO_OVERLAP)
    }

    pub fn run(&mut self, flush: Flush) -> io::Result<()> {
        let began = Instant::now();
        self.began.push_back(began);
        if self.threads < self.began.len() {
            let (queued, outcomes) = (self.queued.clone(), self.outcomes.clone());
            thread::Builder::new().name("flush".into()).spawn(move || {
                for (flush, began) in queued {
                    let started = Instant::now();
                    let flushed = flush.run();
                    outcomes.send(Outcome { flushed, began, took: started.elapsed() }).ok();
                }
            })?;
            self.threads += 1;
        }
        self.queue.send((flush, began)).expect("the other end of the channel is held too");
        Ok(())
    }

    /// Flushes end in any order, so the one that ends need not be the oldest.
    pub fn ended(&mut self, began: Instant) {
        if let Some(index) = self.began.iter().position(|&other| other == began) {
            self.began.remove(index);
        }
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

        let later = began + OLDEST_TO_OVERLAP / 2;
        flushers.began.push_back(later);
        flushers.ended(later);
        assert!(!flushers.has_room(began + OLDEST_TO_OVERLAP), "the oldest is still under way");
        flushers.ended(began);
        assert!(flushers.has_room(began + OLDEST_TO_OVERLAP));
    }
}
