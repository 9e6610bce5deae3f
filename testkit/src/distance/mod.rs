//! Slow links and slow disks that an ensemble must stay up through.
//!
//! Each function brings one situation about, on members that are [apart](crate::Builder::apart),
//! and reports what clients saw. Tests judge the reports, and the benchmark prints them.

mod probe;
mod tally;

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use consort_wire::{Create, CreateMode, Request};

use self::probe::{Probe, WATCHED, WRITTEN, set, within};
pub use self::tally::Tally;
use crate::{Ensemble, Member, Network, Session, wait_until};

/// How long a recovery is waited for.
pub const RECOVERY_LIMIT: Duration = Duration::from_secs(20);

/// What readers and writers saw.
#[derive(Debug)]
pub struct Service {
    /// Of one client on each member.
    pub reads: Tally,
    /// Of the writes that the situation makes.
    pub writes: Tally,
}

/// What clients saw of one follower with a slow disk.
#[derive(Debug)]
pub struct SlowFollower {
    /// Through that follower.
    pub writes: Tally,
    /// From setting a watch there, through a write at the leader, to the event.
    pub watches: Tally,
}

fn open(member: &Member) -> Session {
    Session::open(member).expect("a session, before anything is slow")
}

/// Creates the probes' znodes, and waits until every member has them.
fn prepare(ensemble: &Ensemble) {
    for path in [WRITTEN, WATCHED] {
        let create = Request::Create(Create::new(path, b"", CreateMode::Persistent));
        open(&ensemble[1]).call(create).expect("a write, before anything is slow");
    }
    for member in ensemble.members() {
        open(member).call(Request::Sync { path: "/" }).expect("a sync, before anything is slow");
    }
}

/// Starts a probe on each member, and waits until they are all at work.
fn on_each_member(ensemble: &Ensemble, start: fn(&Member) -> Probe) -> Vec<Probe> {
    let probes = Vec::from_iter(ensemble.members().iter().map(start));
    wait_until("every probe to be answered", || probes.iter().all(Probe::has_been_answered));
    probes
}

/// Makes one write in each session, all at once.
fn write_at_once(sessions: &mut [Session], data: &[u8]) -> Tally {
    thread::scope(|scope| {
        let writers = Vec::from_iter(
            sessions
                .iter_mut()
                .map(|session| scope.spawn(|| Tally::of(|| session.call(set(data))))),
        );
        writers.into_iter().map(|writer| writer.join().expect("the writer does not panic")).sum()
    })
}

/// Starts members that are all down, `round_trip` apart. Returns how long it took until they all
/// served, or `None` after [`RECOVERY_LIMIT`].
pub fn start_together(ensemble: &mut Ensemble, round_trip: Duration) -> Option<Duration> {
    ensemble.network().set_round_trip(round_trip);
    let start = Instant::now();
    ensemble.members_mut().iter_mut().for_each(Member::start);
    let all_serve = || ensemble.members().iter().all(|member| member.mode().is_some());
    within(RECOVERY_LIMIT, all_serve).then(|| start.elapsed())
}

/// Loses every packet for `outage`, between members that are `round_trip` apart and have a writer
/// each. Returns how long it then took until each of them had a write answered, or `None` after
/// [`RECOVERY_LIMIT`].
pub fn total_loss(ensemble: &Ensemble, round_trip: Duration, outage: Duration) -> Option<Duration> {
    prepare(ensemble);
    let network = ensemble.network();
    network.set_round_trip(round_trip);
    let writers = on_each_member(ensemble, Probe::writer);
    network.change_all(|link| link.loss = 1.0);
    let cut = Instant::now();
    sleep(outage);
    network.change_all(|link| link.loss = 0.0);
    let healed = Instant::now();

    let writes_again = |writer: &Probe| writer.has_been_answered_since(healed);
    let has_recovered = within(RECOVERY_LIMIT, || writers.iter().all(writes_again));
    let recovery = healed.elapsed();
    let writes = Probe::finish_all(writers);
    let got_through = writes.answers.iter().any(|it| it.asked > cut && it.arrived() < healed);
    assert!(!got_through, "a write was answered while no packet could pass");
    has_recovered.then_some(recovery)
}

/// Has `slow_down` change the links under a reader on each member. After `settling`, a new client
/// of each member opens a session and writes twice. The reads are timed from then on, but a reader
/// that was dropped counts at any time.
pub fn slow_links(
    ensemble: &Ensemble,
    settling: Duration,
    slow_down: impl FnOnce(&Network),
) -> Service {
    prepare(ensemble);
    let readers = on_each_member(ensemble, Probe::reader);
    slow_down(ensemble.network());
    sleep(settling);
    let settled = Instant::now();
    let write_twice = |member| match Session::open(member) {
        Ok(mut session) => (0..2).map(|_| Tally::of(|| session.call(set(b"value")))).sum(),
        Err(_) => Tally { answers: Vec::new(), failures: 2 },
    };
    let writes = thread::scope(|scope| {
        let members = ensemble.members().iter();
        let writers = Vec::from_iter(members.map(|it| scope.spawn(move || write_twice(it))));
        writers.into_iter().map(|it| it.join().expect("the writer does not panic")).sum()
    });
    Service { reads: Probe::finish_all(readers).since(settled), writes }
}

/// Has `count` clients, spread over the members, each write a megabyte at once over thin links.
pub fn large_writes(ensemble: &Ensemble, count: usize, bits_per_second: u64) -> Service {
    prepare(ensemble);
    let mut writers = Vec::from_iter(ensemble.members().iter().cycle().take(count).map(open));
    let readers = on_each_member(ensemble, Probe::reader);
    ensemble.network().set_round_trip(Duration::from_millis(2));
    ensemble.network().change_all(|link| link.bits_per_second = Some(bits_per_second));
    // The bytes are random, so that compression cannot make the link seem wider.
    let mut megabyte = vec![0; 1_000_000];
    fastrand::fill(&mut megabyte);
    let writes = write_at_once(&mut writers, &megabyte);
    Service { reads: Probe::finish_all(readers), writes }
}

/// Slows one follower's flushes for `length`, under a writer and a watcher of its own.
pub fn slow_follower(ensemble: &Ensemble, flush: Duration, length: Duration) -> SlowFollower {
    prepare(ensemble);
    let (leader, follower) = (&ensemble[ensemble.leader()], &ensemble[ensemble.follower()]);
    let (writer, watcher) = (Probe::writer(follower), Probe::watcher(follower, open(leader)));
    wait_until("both probes to be answered", || {
        writer.has_been_answered() && watcher.has_been_answered()
    });
    follower.set_flush_delay(flush);
    let slowed = Instant::now();
    sleep(length);
    SlowFollower { writes: writer.finish().since(slowed), watches: watcher.finish().since(slowed) }
}

/// Slows every member's flushes, and makes two writes, one after the other, through `through`.
pub fn slow_disks(ensemble: &Ensemble, flush: Duration, through: u8) -> Service {
    prepare(ensemble);
    let mut writer = open(&ensemble[through]);
    let readers = on_each_member(ensemble, Probe::reader);
    ensemble.members().iter().for_each(|member| member.set_flush_delay(flush));
    let writes = (0..2).map(|_| Tally::of(|| writer.call(set(b"value")))).sum();
    Service { reads: Probe::finish_all(readers), writes }
}

/// Times a write that is sent soon after another, on disks whose flushes take `flush`.
pub fn write_during_a_flush(ensemble: &Ensemble, flush: Duration) -> Tally {
    prepare(ensemble);
    let set_delay = |delay| ensemble.members().iter().for_each(|it| it.set_flush_delay(delay));
    let [mut first, mut second] = [(); 2].map(|()| open(&ensemble[ensemble.follower()]));
    // Members learn from their flushes that the disks are slow, and these are quicker to wait for.
    set_delay(Duration::from_millis(30));
    for _ in 0..40 {
        first.call(set(b"value")).expect("a write on a slow disk");
    }
    set_delay(flush);
    thread::scope(|scope| {
        scope.spawn(|| first.call(set(b"first")).expect("the first write"));
        sleep(flush / 10);
        Tally::of(|| second.call(set(b"second")))
    })
}
