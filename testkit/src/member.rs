//! One server process and its files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::network::Host;
use crate::slow_disk::SlowDisk;
use crate::{Port, Program, wait_for};

const WORD_TIMEOUT: Duration = Duration::from_secs(10);

/// The part that a member is configured to play. [`Member::mode`] tells what it does at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The only server, whose `zoo.cfg` has no `server.N` lines.
    Standalone,
    /// A participant, which votes and can lead.
    Voter,
    /// It serves clients, but does not vote.
    Observer,
}

/// A member's ports. `secure` and `admin` are only reserved, for a test to configure.
/// A member that is apart listens on its own [`ip`](Member::ip), not at [`Port::address`].
#[derive(Debug)]
pub struct Ports {
    /// `clientPort`, for clients and four-letter words.
    pub client: Port,
    /// The quorum port: the first in its `server.N` line.
    pub peer: Port,
    /// The election port: the second in its `server.N` line.
    pub election: Port,
    /// Consort's `admin.serverPort`.
    pub http: Port,
    /// Free for `secureClientPort`.
    pub secure: Port,
    /// Free for the admin API, which the operator calls.
    pub admin: Port,
}

/// What a member has to itself when it is apart from the others.
#[derive(Debug)]
struct Machine {
    host: Host,
    disk: SlowDisk,
}

/// One server: its files, its ports and, while it runs, its process. Dropping it kills the process.
#[derive(Debug)]
pub struct Member {
    /// Its `myid`, by which an [`Ensemble`](crate::Ensemble) is indexed.
    pub id: u8,
    /// The role that its `server.N` line gives it.
    pub role: Role,
    /// They stay reserved while it is down, so that it can start again on the same ones.
    pub ports: Ports,
    program: Program,
    dir: PathBuf,
    machine: Option<Machine>,
    process: Option<Child>,
    paused: bool,
}

impl Member {
    /// Makes the member's directory under `parent`, with a `zoo.cfg` that names no other member.
    pub(crate) fn new(
        id: u8,
        role: Role,
        program: Program,
        parent: &Path,
        host: Option<Host>,
    ) -> Self {
        let [client, peer, election, http, secure, admin] = [(); 6].map(|()| Port::reserve());
        let ports = Ports { client, peer, election, http, secure, admin };
        let dir = parent.join(id.to_string());
        let mut member =
            Self { id, role, ports, program, dir, machine: None, process: None, paused: false };
        member.make_data_dir();
        member.machine = host.map(|host| Machine { host, disk: SlowDisk::new(&member.dir) });
        let ip = member.ip();
        member.configure("tickTime=2000\ninitLimit=10\nsyncLimit=5\nmaxClientCnxns=0");
        member.configure(format!("dataDir={}", member.data_dir().display()));
        member.configure(format!("clientPortAddress={ip}\nclientPort={}", member.ports.client));
        member.configure(match member.program {
            Program::Consort { .. } => {
                format!("admin.serverAddress={ip}\nadmin.serverPort={}", member.ports.http)
            }
            Program::ZooKeeper { .. } => "admin.enableServer=false".into(),
        });
        member
    }

    fn make_data_dir(&self) {
        fs::create_dir_all(self.data_dir()).expect("creating the data directory");
        fs::write(self.data_dir().join("myid"), format!("{}\n", self.id)).expect("writing myid");
    }

    /// Holds `zoo.cfg`, the log and the data directory. A test may keep its own files here.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Its `dataDir`, which holds `myid` and all that it stores.
    pub fn data_dir(&self) -> PathBuf {
        self.dir.join("data")
    }

    /// The path of its configuration, which [`configure`](Self::configure) edits.
    pub fn zoo_cfg(&self) -> PathBuf {
        self.dir.join("zoo.cfg")
    }

    /// Where its ports are: on loopback, unless it is [apart](crate::Builder::apart).
    pub fn ip(&self) -> Ipv4Addr {
        self.machine.as_ref().map_or(Ipv4Addr::LOCALHOST, |machine| machine.host.address)
    }

    fn client_address(&self) -> SocketAddr {
        (self.ip(), self.ports.client.number()).into()
    }

    /// `host:port` for clients.
    pub fn address(&self) -> String {
        self.client_address().to_string()
    }

    /// Its `server.N=` line, without the client address.
    pub fn server_line(&self) -> String {
        let role = if self.role == Role::Observer { "observer" } else { "participant" };
        let Ports { peer, election, .. } = &self.ports;
        format!("server.{}={}:{peer}:{election}:{role}", self.id, self.ip())
    }

    /// Appends `lines` to its `zoo.cfg`, in place of any that set the same keys.
    pub fn configure(&self, lines: impl AsRef<str>) {
        let key = |line: &str| line.split('=').next().map(str::to_owned);
        let new: Vec<_> = lines.as_ref().lines().collect();
        let old = fs::read_to_string(self.zoo_cfg()).unwrap_or_default();
        let kept = old.lines().filter(|line| new.iter().all(|other| key(other) != key(line)));
        let text: String = kept.chain(new.clone()).flat_map(|line| [line, "\n"]).collect();
        fs::write(self.zoo_cfg(), text).expect("writing zoo.cfg");
    }

    /// Has its next start run another release of the same server.
    pub fn install(&mut self, program: Program) {
        self.program = program;
    }

    /// Launches the process, without waiting for it to serve.
    pub fn start(&mut self) {
        self.start_with(|_| {});
    }

    /// Like [`start`](Self::start), after `adjust` has added arguments or environment.
    pub fn start_with(&mut self, adjust: impl FnOnce(&mut Command)) {
        assert!(self.process.is_none(), "member {} is already running", self.id);
        let log = || File::options().create(true).append(true).open(self.log_path()).expect("log");
        let mut command = self.command();
        command.stdin(Stdio::null()).stdout(log()).stderr(log());
        adjust(&mut command);
        let process = command.spawn();
        self.process = Some(process.unwrap_or_else(|e| panic!("cannot run {command:?}: {e}")));
    }

    fn command(&self) -> Command {
        let server = self.program.command(&self.zoo_cfg());
        let Some(Machine { host, disk }) = &self.machine else { return server };
        let mut command = host.command();
        command.args(disk.launcher()).arg(server.get_program()).args(server.get_args());
        command
    }

    /// Adds `delay` to each flush that begins from now on. It must be [apart](crate::Builder::apart).
    pub fn set_flush_delay(&self, delay: Duration) {
        self.machine.as_ref().expect("the member is apart").disk.set_delay(delay);
    }

    /// SIGKILL; returns once the process is gone. Does nothing to a member that is down.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Both fail only if it has ended already.
            process.kill().ok();
            process.wait().ok();
        }
        self.paused = false;
    }

    /// SIGTERM, without waiting.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    /// SIGTERM; returns once the process is gone.
    pub fn stop(&mut self) -> ExitStatus {
        self.terminate();
        self.await_exit()
    }

    /// Waits for the process to end by itself.
    pub fn await_exit(&mut self) -> ExitStatus {
        let mut process = self.process.as_mut();
        let status = wait_for(&format!("member {} to exit", self.id), || {
            process.as_mut().expect("the member is running").try_wait().expect("waitpid")
        });
        self.process = None;
        status
    }

    /// SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
        self.paused = true;
    }

    /// SIGCONT.
    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
        self.paused = false;
    }

    /// Kills it and starts it again, without waiting for it to serve.
    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    /// Kills it and empties its data directory, but for `myid`.
    pub fn wipe(&mut self) {
        self.kill();
        fs::remove_dir_all(self.data_dir()).expect("removing the data directory");
        self.make_data_dir();
    }

    fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("the member is running");
        kill_process(Pid::from_child(process), signal).expect("sending a signal");
    }

    /// The id of its process. Panics if it is down.
    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("the member is running").id()
    }

    /// It was started, and has not been killed, stopped or paused since.
    pub fn is_up(&self) -> bool {
        self.process.is_some() && !self.paused
    }

    /// Sends a four-letter word. Only `srvr` is allowed unless `4lw.commands.whitelist` is set.
    pub fn word(&self, word: &str) -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&self.client_address(), WORD_TIMEOUT)?;
        stream.set_read_timeout(Some(WORD_TIMEOUT))?;
        stream.write_all(word.as_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }

    /// A field of `srvr`, such as `Zxid` or `Node count`; `None` unless it is serving.
    pub fn srvr(&self, field: &str) -> Option<String> {
        let answer = self.word("srvr").ok()?;
        answer.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(": ")?.into()))
    }

    /// `standalone`, `leader`, `follower`, `observer` or `read-only`; `None` unless it is serving.
    pub fn mode(&self) -> Option<String> {
        self.srvr("Mode")
    }

    /// Waits until it serves within a quorum. Panics at once if the process ends.
    #[track_caller]
    pub fn await_serving(&self) {
        wait_for(&format!("member {} to serve", self.id), || {
            assert!(!self.has_ended(), "member {} ended instead of serving", self.id);
            self.mode().filter(|mode| mode != "read-only")
        });
    }

    fn has_ended(&self) -> bool {
        use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
        let peek = Options::EXITED | Options::NOHANG | Options::NOWAIT;
        self.process.as_ref().is_none_or(|process| {
            waitid(WaitId::Pid(Pid::from_child(process)), peek).expect("waitid").is_some()
        })
    }

    /// Its resident memory, in bytes.
    pub fn resident_bytes(&self) -> u64 {
        self.memory_figure("VmRSS:")
    }

    /// The most memory that has been resident since it last started, in bytes.
    pub fn peak_resident_bytes(&self) -> u64 {
        self.memory_figure("VmHWM:")
    }

    fn memory_figure(&self, label: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("/proc");
        let field = status.lines().find_map(|line| line.strip_prefix(label));
        let kib = field.and_then(|field| field.split_whitespace().next()?.parse::<u64>().ok());
        kib.expect("a running process has memory") * 1024
    }

    fn log_path(&self) -> PathBuf {
        self.dir.join("server.log")
    }

    /// All that it has written to stdout and stderr, over every start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        const LINES_SHOWN: usize = 80;
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("---- log of member {} ({}) ----\n{tail}", self.id, self.address());
        }
    }
}
