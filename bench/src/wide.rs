//! Inputs far from the usual ones, on Consort alone, in search of costs that grow when they should not.

use std::fs;
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use consort_testkit::{Authority, Ensemble, Member, Opening, Session, wait_until};
use consort_wire::{Create, CreateMode, ErrorCode, Request, WatchMode};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Options;
use crate::lab::{Load, Server};
use crate::measure::{largest_resident_mb, let_the_disk_rest};
use crate::results::Wide;
use crate::tables::number;

type Input = (&'static str, &'static str, fn(&Options) -> Result<Vec<String>>);

/// Each one's name, its label and its method.
pub const INPUTS: [Input; 10] = [
    ("plain", "Nothing unusual, for comparison", plain),
    ("siblings", "A million children of one node", siblings),
    ("sessions", "10,000 sessions, each with an ephemeral", sessions),
    ("ephemerals", "One session with 100,000 ephemerals", ephemerals),
    ("watches", "One session with a million watches", watches),
    ("recursive", "Keys 32 levels deep, under a recursive watch, beside 10,000 more", recursive),
    ("acl", "Every node under a digest ACL", acl),
    ("tls", "TLS for clients and peers", tls),
    ("seven", "Five voters and two observers", seven),
    ("catch-up", "A wiped member rejoins a million znodes under load", catch_up),
];

pub fn measure(options: &Options, rows: &mut Vec<Wide>) -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let is_wanted = |name| options.rows.iter().any(|row| row == "wide" || row == name);
    for (name, label, method) in INPUTS.into_iter().filter(|(name, ..)| is_wanted(*name)) {
        if rows.is_empty() {
            let_the_disk_rest();
        }
        let figures = method(options).context(label)?;
        eprintln!("{name}: {}", figures.join("; "));
        rows.push(Wide { label, figures });
    }
    Ok(())
}

fn plain(options: &Options) -> Result<Vec<String>> {
    rates(options, &options.start(Server::Consort).connect_string(), "")
}

fn siblings(options: &Options) -> Result<Vec<String>> {
    let ensemble = options.start(Server::Consort);
    let hosts = ensemble.connect_string();
    let fill = options.load(&hosts, "fill -k 1")?.finish()?;
    let command = |arguments: &[&str]| {
        let mut command = Command::new(&options.consort);
        command.env_clear().args(["--server", &hosts]).args(arguments).stdout(Stdio::null());
        ensure!(command.status()?.success(), "{command:?} failed");
        Ok(())
    };
    let parent = format!("{}/key0000", fill.root);
    let bystander = Bystander::start(options, &ensemble)?;
    Ok(vec![
        format!("created in {} s, the slowest in {} ms", number(fill.seconds), number(fill.max_ms)),
        timed("`ls`", || command(&["ls", &parent]))?,
        timed("`deleteall`", || command(&["deleteall", &parent]))?,
        bystander.finish()?,
    ])
}

fn sessions(options: &Options) -> Result<Vec<String>> {
    const TIMEOUT: Duration = Duration::from_secs(20);
    const IDLING: Duration = Duration::from_secs(5);
    let ensemble = options.start(Server::Consort);
    let (before, mut sessions) = (znodes(&ensemble[1]), Vec::new());
    let connecting = timed("connected", || {
        let addresses = ensemble.members().iter().map(Member::address).cycle().take(10_000);
        let opening = addresses.map(|address| Opening::new(&address, TIMEOUT));
        for opening in opening.collect::<Result<Vec<_>, _>>()? {
            sessions.push(opening.finish()?);
        }
        Ok(())
    })?;
    for (number, session) in sessions.iter_mut().enumerate() {
        for_each_path(session, &[format!("/session{number}")], ephemeral, Ok(()))?;
    }
    let (leader, memory) = (&ensemble[ensemble.leader()], resident(&ensemble));
    let used = processor_time(leader)?;
    sleep(IDLING);
    let share = (processor_time(leader)? - used).div_duration_f64(IDLING);
    let bystander = Bystander::start(options, &ensemble)?;
    let remains = || znodes(&ensemble[1]) > before + Bystander::ZNODES;
    wait_until("the sessions to expire", || !remains());
    let idling = format!("{:.1}% of a core on the idle leader", share * 100.0);
    Ok(vec![connecting, memory, idling, format!("as they expire, {}", bystander.finish()?)])
}

fn ephemerals(options: &Options) -> Result<Vec<String>> {
    let ensemble = options.start(Server::Consort);
    let mut session = Session::open(&ensemble[1])?;
    for_each_path(&mut session, &numbered("/ephemeral", 100_000), ephemeral, Ok(()))?;
    let bystander = Bystander::start(options, &ensemble)?;
    Ok(vec![timed("closed", || close(session))?, bystander.finish()?])
}

fn watches(options: &Options) -> Result<Vec<String>> {
    let ensemble = options.start(Server::Consort);
    let mut session = Session::open(&ensemble[ensemble.follower()])?;
    let bystander = Bystander::start(options, &ensemble)?;
    let paths = numbered("/services/absent/instance", 1_000_000);
    for_each_path(
        &mut session,
        &paths,
        |path| Request::Exists { path, watch: true },
        Err(ErrorCode::NoNode),
    )?;
    let mut figures =
        vec![format!("as they are set, {}", bystander.finish()?), resident(&ensemble)];
    figures.extend(rates(options, &ensemble.connect_string(), "")?);
    let bystander = Bystander::start(options, &ensemble)?;
    close(session)?;
    figures.push(format!("as it closes, {}", bystander.finish()?));
    Ok(figures)
}

fn recursive(options: &Options) -> Result<Vec<String>> {
    let ensemble = options.start(Server::Consort);
    let levels = Vec::from_iter((1..=30).map(|depth| "/level".repeat(depth)));
    let mut watched = numbered("/level/elsewhere", 10_000);
    watched.push("/level".into());
    for_each_path(&mut Session::open(&ensemble[1])?, &levels, persistent, Ok(()))?;
    for member in ensemble.members() {
        let mut session = Session::open(member)?;
        for_each_path(&mut session, &["/".into()], |path| Request::Sync { path }, Ok(()))?;
        for_each_path(
            &mut session,
            &watched,
            |path| Request::AddWatch { path, mode: WatchMode::Recursive },
            Ok(()),
        )?;
        thread::spawn(|| session.discard_until_closed());
    }
    rates(options, &(ensemble.connect_string() + &levels[levels.len() - 1]), "")
}

fn acl(options: &Options) -> Result<Vec<String>> {
    let ensemble = options.start(Server::Consort);
    rates(options, &ensemble.connect_string(), " --auth digest:bench:secret")
}

fn tls(options: &Options) -> Result<Vec<String>> {
    let authority = Authority::new("bench");
    let own = authority.issue("member", &["127.0.0.1"]);
    let (keys, roots) = (own.key_store.display(), authority.trust_store().display());
    let stores = |of| format!("{of}.keyStore.location={keys}\n{of}.trustStore.location={roots}");
    let plan = options.plan(Server::Consort).config("sslQuorum=true");
    let mut ensemble = plan.config(stores("ssl")).config(stores("ssl.quorum")).build();
    for member in ensemble.members() {
        member.configure(format!("secureClientPort={}", member.ports.secure));
    }
    ensemble.start();
    let hosts = Vec::from_iter(ensemble.members().iter().map(|it| it.ports.secure.address()));
    rates(options, &hosts.join(","), &format!(" --tls-ca {roots} --tls-cert {keys}"))
}

fn seven(options: &Options) -> Result<Vec<String>> {
    let ensemble = options.plan(Server::Consort).voters(5).observers(2).start();
    rates(options, &ensemble.connect_string(), "")
}

fn catch_up(options: &Options) -> Result<Vec<String>> {
    let mut ensemble = options.start(Server::Consort);
    options.load(&ensemble.connect_string(), "fill")?.finish()?;
    let wiped = ensemble.follower();
    ensemble[wiped].wipe();
    let others = ensemble.members().iter().filter(|member| member.is_up());
    let hosts = Vec::from_iter(others.map(Member::address)).join(",");
    // So that the start of the log is gone, and it needs a snapshot.
    options.load(&hosts, "set-medium -d 5s")?.finish()?;
    let load = options.load(&hosts, "set -d 1h")?;
    let serving = timed("serving", || {
        ensemble[wiped].start();
        ensemble[wiped].await_serving();
        Ok(())
    })?;
    let writes = load.interrupt()?;
    let (rate, slowest) = (number(writes.per_second), number(writes.max_ms));
    Ok(vec![serving, format!("meanwhile {rate} sets/s, the slowest in {slowest} ms")])
}

/// One client that writes serially through a follower, to show what others' work costs it.
struct Bystander(Load);

impl Bystander {
    const ZNODES: u64 = 2;

    fn start(options: &Options, ensemble: &Ensemble) -> Result<Self> {
        options.load(&ensemble[ensemble.follower()].address(), "failover -k 1 -d 1h").map(Self)
    }

    fn finish(self) -> Result<String> {
        // What a closed connection sets off may only just have begun.
        sleep(Duration::from_secs(1));
        Ok(format!("another client waits at most {} ms", number(self.0.interrupt()?.max_ms)))
    }
}

/// Of the workloads `set` and `get`. Each of `flags` follows a space.
fn rates(options: &Options, hosts: &str, flags: &str) -> Result<Vec<String>> {
    let rate = |workload| {
        let arguments =
            format!("{workload} --warm-up 3s -d {}ms{flags}", options.duration.as_millis());
        let report = options.load(hosts, &arguments)?.finish()?;
        Ok(format!("{} {workload}s/s", number(report.per_second)))
    };
    ["set", "get"].into_iter().map(rate).collect()
}

fn timed(what: &str, job: impl FnOnce() -> Result<()>) -> Result<String> {
    let start = Instant::now();
    job()?;
    Ok(format!("{what} in {} s", number(start.elapsed().as_secs_f64())))
}

fn resident(ensemble: &Ensemble) -> String {
    format!("{} MB", number(largest_resident_mb(ensemble)))
}

fn processor_time(member: &Member) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for thread in fs::read_dir(format!("/proc/{}/task", member.pid()))? {
        let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
        total += Duration::from_nanos(statistics.split(' ').next().unwrap_or_default().parse()?);
    }
    Ok(total)
}

fn znodes(member: &Member) -> u64 {
    member.srvr("Node count").and_then(|count| count.parse().ok()).unwrap_or(u64::MAX)
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}

fn ephemeral(path: &str) -> Request<'_> {
    Request::Create(Create::new(path, b"", CreateMode::Ephemeral))
}

fn persistent(path: &str) -> Request<'_> {
    Request::Create(Create::new(path, b"", CreateMode::Persistent))
}

/// Makes one request for each of `paths`, and requires each to come to `expected`.
fn for_each_path(
    session: &mut Session,
    paths: &[String],
    request: impl Fn(&str) -> Request,
    expected: Result<(), ErrorCode>,
) -> Result<()> {
    /// Few enough that their replies never make the server stop reading.
    const IN_FLIGHT: usize = 1000;
    for chunk in paths.chunks(IN_FLIGHT) {
        let outcomes = session.pipeline(chunk.iter().map(|path| request(path)))?;
        for (path, outcome) in chunk.iter().zip(outcomes) {
            ensure!(outcome == expected, "a request for {path} came to {outcome:?}");
        }
    }
    Ok(())
}

/// Ends the session, and waits until the server has done so.
fn close(mut session: Session) -> Result<()> {
    let outcome = session.call(Request::CloseSession);
    ensure!(outcome.is_ok(), "closing a session came to {outcome:?}");
    Ok(())
}
