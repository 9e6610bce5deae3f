//! What clients saw.

use std::fmt;
use std::iter::Sum;
use std::time::{Duration, Instant};

use consort_wire::ErrorCode;

#[derive(Clone, Copy, Debug)]
pub(super) struct Answer {
    pub asked: Instant,
    pub took: Duration,
}

impl Answer {
    pub fn time(request: impl FnOnce() -> Result<(), ErrorCode>) -> Result<Self, ErrorCode> {
        let asked = Instant::now();
        request()?;
        Ok(Self { asked, took: asked.elapsed() })
    }

    pub fn arrived(&self) -> Instant {
        self.asked + self.took
    }
}

/// The requests of one or more clients.
#[derive(Debug, Default)]
pub struct Tally {
    pub(super) answers: Vec<Answer>,
    /// Requests that failed or lost their connection, and sessions that could not be opened.
    pub failures: usize,
}

impl Tally {
    /// Makes one request.
    pub(super) fn of(request: impl FnOnce() -> Result<(), ErrorCode>) -> Self {
        match Answer::time(request) {
            Ok(answer) => Self { answers: vec![answer], failures: 0 },
            Err(_) => Self { answers: Vec::new(), failures: 1 },
        }
    }

    /// Forgets the answers that had arrived by `moment`. Every failure still counts.
    pub(super) fn since(mut self, moment: Instant) -> Self {
        self.answers.retain(|answer| answer.arrived() > moment);
        self
    }

    /// How many requests succeeded.
    pub fn answered(&self) -> usize {
        self.answers.len()
    }

    /// The time of the quickest answer, if there was one.
    pub fn quickest(&self) -> Option<Duration> {
        self.answers.iter().map(|answer| answer.took).min()
    }

    /// The time of the slowest answer, if there was one.
    pub fn slowest(&self) -> Option<Duration> {
        self.answers.iter().map(|answer| answer.took).max()
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut total = Self::default();
        for tally in tallies {
            total.answers.extend(tally.answers);
            total.failures += tally.failures;
        }
        total
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.slowest() {
            Some(slowest) => write!(f, "the slowest of {} in {slowest:.1?}", self.answered())?,
            None => write!(f, "none answered")?,
        }
        if self.failures > 0 {
            write!(f, ", {} FAILED", self.failures)?;
        }
        Ok(())
    }
}
