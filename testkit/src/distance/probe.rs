//! Clients that repeat one request at one member, and note how each went.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use consort_wire::{ErrorCode, Request};

use super::tally::{Answer, Tally};
use crate::{Member, Opening, Session};

/// The znode that writers set.
pub(super) const WRITTEN: &str = "/written";
/// The znode that a watcher watches.
pub(super) const WATCHED: &str = "/watched";

/// Short enough for a session that is not renewed to expire within a test.
const READER_TIMEOUT: Duration = Duration::from_secs(10);
/// A session sends no pings while it waits for a write, however long that takes.
const WRITER_TIMEOUT: Duration = Duration::from_secs(40);
/// The pause after each request, which keeps a probe from loading the machine.
const PAUSE: Duration = Duration::from_millis(10);

pub(super) fn set(data: &[u8]) -> Request<'_> {
    Request::SetData { path: WRITTEN, data: Some(data), version: -1 }
}

/// A client on a thread of its own. When it is dropped by its member, it opens another session.
pub(super) struct Probe {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Tally>>,
}

#[derive(Default)]
struct Progress {
    last_answer: Mutex<Option<Instant>>,
    must_stop: AtomicBool,
}

impl Probe {
    pub fn reader(member: &Member) -> Self {
        // Reading the root keeps the replies small, whatever the writers store.
        Self::start(member, READER_TIMEOUT, |session| {
            session.call(Request::GetData { path: "/", watch: false })
        })
    }

    pub fn writer(member: &Member) -> Self {
        Self::start(member, WRITER_TIMEOUT, |session| session.call(set(b"value")))
    }

    /// Sets a watch at `member`, has `writer` fire it, and waits for the event. Nobody else writes
    /// its znode, so no event comes out of turn.
    pub fn watcher(member: &Member, mut writer: Session) -> Self {
        Self::start(member, WRITER_TIMEOUT, move |session| {
            session.call(Request::GetData { path: WATCHED, watch: true })?;
            writer.call(Request::SetData { path: WATCHED, data: None, version: -1 })?;
            // No request is in flight, so only an event can come.
            session.receive().map(drop).or(Err(ErrorCode::ConnectionLoss))
        })
    }

    fn start(
        member: &Member,
        timeout: Duration,
        mut request: impl FnMut(&mut Session) -> Result<(), ErrorCode> + Send + 'static,
    ) -> Self {
        let (address, progress) = (member.address(), Arc::<Progress>::default());
        let shared = progress.clone();
        let thread = thread::spawn(move || {
            let (mut tally, mut held) = (Tally::default(), None);
            while !shared.must_stop.load(Relaxed) {
                let open = || {
                    let session = Opening::new(&address, timeout).and_then(Opening::finish);
                    session.or(Err(ErrorCode::ConnectionLoss))
                };
                let outcome = held.take().map_or_else(open, Ok).and_then(|mut session| {
                    tally.answers.push(Answer::time(|| request(&mut session))?);
                    *shared.last_answer.lock().unwrap() = Some(Instant::now());
                    Ok(session)
                });
                match outcome {
                    Ok(session) => held = Some(session),
                    Err(_) => tally.failures += 1,
                }
                sleep(PAUSE);
            }
            tally
        });
        Self { progress, thread: Some(thread) }
    }

    pub fn has_been_answered(&self) -> bool {
        self.progress.last_answer.lock().unwrap().is_some()
    }

    pub fn has_been_answered_since(&self, moment: Instant) -> bool {
        self.progress.last_answer.lock().unwrap().is_some_and(|last| last > moment)
    }

    fn stop(&self) {
        self.progress.must_stop.store(true, Relaxed);
    }

    /// Waits for the request in flight.
    pub fn finish(mut self) -> Tally {
        self.stop();
        self.thread.take().expect("it finishes once").join().expect("the probe does not panic")
    }

    /// Stops them together, and adds up what they saw.
    pub fn finish_all(probes: Vec<Self>) -> Tally {
        probes.iter().for_each(Self::stop);
        probes.into_iter().map(Self::finish).sum()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Whether `holds` came true within `limit`.
pub(super) fn within(limit: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > limit {
            return false;
        }
        sleep(PAUSE);
    }
    true
}
