//! Simulated time, and whose turn it is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::Duration;

use consort_zab::MemberId;
use fastrand::Rng;

use super::Plan;

/// One turn of what would be a thread or a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    /// A member's periodic timer.
    Tick(MemberId),
    Disk(MemberId),
    Snapshot(MemberId),
    /// A member's state machine applies what has been delivered.
    Apply(MemberId),
    /// A member serves one client connection.
    Socket(u64),
    Consensus(MemberId),
    Client(usize),
}

/// The simulated clock and the queue of jobs, with the generator that decides every delay.
pub(super) struct Scheduler {
    pub now: Duration,
    pub rng: Rng,
    plan: Plan,
    jobs: BinaryHeap<Reverse<(Duration, Job)>>,
    /// Carries jobs from the wakers that production code holds.
    woken: (mpsc::Sender<Job>, mpsc::Receiver<Job>),
}

/// Members' jobs run only when production would wake them, so a lost wake-up shows as a stall.
struct JobWaker(Job, mpsc::Sender<Job>);

impl Wake for JobWaker {
    fn wake(self: Arc<Self>) {
        self.1.send(self.0).ok();
    }
}

impl Scheduler {
    pub fn new(rng: Rng, plan: Plan) -> Self {
        Self { now: Duration::ZERO, rng, plan, jobs: BinaryHeap::new(), woken: mpsc::channel() }
    }

    /// Runs the job after the delay that waking a thread takes.
    pub fn waker(&self, job: Job) -> Waker {
        Arc::new(JobWaker(job, self.woken.0.clone())).into()
    }

    pub fn at(&mut self, time: Duration, job: Job) {
        self.jobs.push(Reverse((time, job)));
    }

    pub fn wake(&mut self, job: Job) {
        let time = self.within(self.plan.thread_ms);
        self.at(time, job);
    }

    /// A random time from now to `ms` later.
    pub fn within(&mut self, ms: u64) -> Duration {
        self.now + Duration::from_millis(self.rng.u64(..=ms))
    }

    /// When a message that is sent now arrives.
    pub fn arrival(&mut self) -> Duration {
        self.after_io(self.plan.network_ms)
    }

    /// When a flush that begins now ends.
    pub fn flush_end(&mut self) -> Duration {
        self.after_io(self.plan.disk_ms)
    }

    fn after_io(&mut self, usual_ms: u64) -> Duration {
        let longest = if self.rng.f32() < self.plan.spikes { 250 } else { usual_ms };
        self.now + Duration::from_millis(self.rng.u64(1..=longest))
    }

    /// Moves the time on to the next job, or else to `limit`.
    pub fn next(&mut self, limit: Duration) -> Option<Job> {
        while let Ok(job) = self.woken.1.try_recv() {
            self.wake(job);
        }
        let Some(&next) = self.jobs.peek().filter(|Reverse((time, _))| *time <= limit) else {
            self.now = limit;
            return None;
        };
        // A thread that is woken twice at the same time runs once.
        while self.jobs.peek() == Some(&next) {
            self.jobs.pop();
        }
        let Reverse((time, job)) = next;
        self.now = time;
        Some(job)
    }
}
