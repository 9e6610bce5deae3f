//! One member on a disk in memory, with no threads, which takes its steps from an input.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Waker;
use std::time::Duration;

use consort_config::Config;
use consort_node::Fatal;
use consort_node::logic::disk::{Disk, SnapshotPolicy};
use consort_node::logic::durable::{DataLocation, Opened};
use consort_node::logic::routing::{Links, Routed, route};
use consort_node::logic::service::{self, Connection, Next, Service};
use consort_security::Users;
use consort_store::{MemDisk, Options};
use consort_wire::{ConnectRequest, frame};
use consort_zab::{
    Identity, Input, MemberId, Membership, Message, Now, Refusal, Role, Version, Zab,
};
use tempfile::TempDir;

/// More rounds of work than this with no new input means that the member spins.
const MOST_ROUNDS: usize = 10_000;
const CLIENTS: usize = 4;
/// Small enough that a few writes fill a log file.
pub const STORE_OPTIONS: Options = Options {
    snapshots_kept: 1,
    segment_bytes: 2048,
    preallocate_bytes: 512,
    page_bytes: 1024,
    snapshot_block_bytes: 512,
    snapshot_sync_bytes: 4096,
};

/// Every way to log in is on, so that inputs reach the code for each.
static SETTINGS: LazyLock<(Config, Users, TempDir)> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap();
    let password_file = dir.path().join("super");
    std::fs::write(&password_file, "secret").unwrap();
    let keys = [
        ("dataDir", "/nonexistent"),
        ("clientPort", "2181"),
        ("server.1", "member1:2888:3888"),
        ("standaloneEnabled", "false"),
        ("reconfigEnabled", "true"),
        ("minSessionTimeout", "1000"),
        ("consort.superPasswordFile", password_file.to_str().unwrap()),
    ];
    let config = Config::from_pairs(keys, Some(1)).unwrap();
    let users = Users::load(&config.auth).unwrap();
    (config, users, dir)
});

/// What a piece of an input does. Its tag holds this, and the client or peer that it concerns.
#[derive(Clone, Copy)]
pub enum Step {
    /// A client sends the body as a frame, after a handshake if it has no connection.
    Request,
    /// A client sends the body as it is.
    Bytes,
    HangUp,
    /// Time passes: 50 ms, and as much again for each byte of the body, up to a limit.
    Wait,
    Snapshot,
    /// A peer sends the body as a frame.
    Message,
    /// The peer supports the newest version, or with any body only the oldest.
    LinkUp,
    LinkDown,
}

impl Step {
    const ALL: [Self; 8] = [
        Self::Request,
        Self::Bytes,
        Self::HangUp,
        Self::Wait,
        Self::Snapshot,
        Self::Message,
        Self::LinkUp,
        Self::LinkDown,
    ];

    /// The tag of this step for a client or peer.
    pub fn tag(self, who: u8) -> u8 {
        who * 8 + self as u8
    }
}

struct Client {
    connection: Arc<Connection>,
    unread: Vec<u8>,
}

/// Links that only note what is sent over them.
struct Recorder<'a>(&'a mut Vec<(MemberId, Message)>);

impl Links for Recorder<'_> {
    fn send(&mut self, to: MemberId, message: Message) {
        self.0.push((to, message));
    }

    fn disconnect(&mut self, _: MemberId) {}
}

/// The production parts of a member, joined as its threads join them.
pub struct Member {
    pub service: Service,
    pub files: MemDisk,
    /// What it has sent to its peers.
    pub sent: Vec<(MemberId, Message)>,
    id: MemberId,
    zab: Zab,
    disk: Disk,
    clock: Arc<Mutex<Now>>,
    inputs: Vec<Input>,
    clients: [Option<Client>; CLIENTS],
}

/// Opens a member's data, as it does when it starts.
pub fn open(files: &MemDisk, id: MemberId) -> Result<Opened, Fatal> {
    let dir = "/data".as_ref();
    let location =
        DataLocation { fs: files.mount(), data_dir: dir, log_dir: dir, options: STORE_OPTIONS };
    location.open(id, id.into())
}

fn founders(voters: MemberId) -> Membership {
    let voter = |id| consort_zab::Member {
        role: Role::Voter,
        address: format!("member{id}:2888:3888"),
        incarnation: Some(u64::from(id)),
    };
    let members = (1..=voters).map(|id| (id, voter(id))).collect();
    Membership::unfounded(Identity { ensemble: 1, predecessor: None }, members)
}

impl Member {
    /// Starts member `id` of so many `voters` on `files`.
    pub fn start(files: MemDisk, id: MemberId, voters: MemberId) -> Result<Self, Fatal> {
        let Opened { disk, incarnation, replica, recovered } = open(&files, id)?;
        let now = Now { uptime: Duration::ZERO, wall_ms: 1 << 40 };
        // Each start needs a stream of its own, and an input must always get the same ones.
        let last_zxid = recovered.tail.last().map_or(recovered.applied, |entry| entry.zxid);
        let stream = last_zxid.0 << 8 | u64::from(id);
        let settings = consort_zab::Settings {
            batch_bytes: 256,
            cache_bytes: 0,
            ..consort_zab::Settings::new(id, incarnation, stream)
        };
        let mut zab = Zab::new(settings, recovered, now);
        // A member that holds some other history refuses, and carries on with that.
        zab.found(founders(voters)).ok();

        let (config, users, _) = &*SETTINGS;
        let settings = service::Settings {
            id,
            passwords: || [7; 16],
            ..service::Settings::new(config, users.clone(), stream)
        };
        let clock = Arc::new(Mutex::new(now));
        let dial = clock.clone();
        let mut member = Self {
            service: Service::new(settings, replica, Box::new(move || *dial.lock().unwrap())),
            files,
            sent: Vec::new(),
            id,
            zab,
            disk,
            clock,
            inputs: Vec::new(),
            clients: Default::default(),
        };
        member.settle()?;
        Ok(member)
    }

    /// The only voter of an ensemble, once it has had the time to elect itself.
    pub fn alone(files: MemDisk) -> Result<Self, Fatal> {
        let mut member = Self::start(files, 1, 1)?;
        member.step(Step::Wait.tag(0), &[0; 4])?;
        Ok(member)
    }

    /// Takes one step, and does all the work that follows from it.
    pub fn step(&mut self, tag: u8, body: &[u8]) -> Result<(), Fatal> {
        let who = tag / 8;
        let slot = usize::from(who) % CLIENTS;
        match Step::ALL[usize::from(tag % 8)] {
            Step::Request => self.request(slot, body),
            Step::Bytes => self.client(slot).unread.extend_from_slice(body),
            Step::HangUp => self.hang_up(slot),
            Step::Wait => self.wait(1 + body.len().min(40))?,
            Step::Snapshot => self.take_snapshot()?,
            // The handshake between members admits no link to oneself.
            _ if who == self.id => {}
            Step::Message => self.inputs.push(match postcard::from_bytes(body) {
                Ok(message) => Input::Message(who, message),
                Err(_) => Input::LinkDown(who),
            }),
            Step::LinkUp => {
                let newest_version =
                    if body.is_empty() { Version::NEWEST } else { Version::OLDEST };
                self.inputs.push(Input::LinkUp {
                    peer: who,
                    boot: body.len() as u64,
                    newest_version,
                });
            }
            Step::LinkDown => self.inputs.push(Input::LinkDown(who)),
        }
        self.settle()
    }

    fn request(&mut self, slot: usize, body: &[u8]) {
        let is_new = self.clients[slot].is_none();
        let unread = &mut self.client(slot).unread;
        if is_new {
            let handshake = ConnectRequest {
                last_zxid_seen: 0,
                timeout_ms: 2000,
                session_id: 0,
                password: &[],
                read_only: None,
            };
            handshake.encode(unread);
        }
        frame(unread, |out| out.extend_from_slice(body));
    }

    fn client(&mut self, slot: usize) -> &mut Client {
        self.clients[slot].get_or_insert_with(|| {
            let address = SocketAddr::from(([10, 0, 0, slot as u8], 1024));
            Client { connection: self.service.connect(address.into()), unread: Vec::new() }
        })
    }

    fn hang_up(&mut self, slot: usize) {
        if let Some(client) = self.clients[slot].take() {
            while !self.service.disconnect(&client.connection) {}
        }
    }

    fn wait(&mut self, ticks: usize) -> Result<(), Fatal> {
        for _ in 0..ticks {
            let Now { uptime, wall_ms } = self.service.now();
            let uptime = uptime + Duration::from_millis(50);
            *self.clock.lock().unwrap() = Now { uptime, wall_ms: wall_ms + 50 };
            if uptime.as_millis().is_multiple_of(service::TICK.as_millis()) {
                self.service.tick();
                self.service.reap(service::TICK);
            }
            self.settle()?;
        }
        Ok(())
    }

    fn take_snapshot(&mut self) -> Result<(), Fatal> {
        let policy = SnapshotPolicy { log_bytes: 0, transactions: Some(1) };
        if self.disk.is_snapshot_due(policy)
            && let Some(job) = self.disk.begin_snapshot(|| self.service.freeze())?
        {
            self.disk.finish_snapshot(job.run()?, self.zab.log_needed_after())?.delete()?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Fatal> {
        for _ in 0..MOST_ROUNDS {
            let served = self.serve_clients();
            let replicated = self.run_consensus()?;
            if !served && !replicated {
                return Ok(());
            }
        }
        panic!("the member never runs out of work");
    }

    /// True if any bytes moved.
    fn serve_clients(&mut self) -> bool {
        let mut has_moved = false;
        for slot in 0..CLIENTS {
            let Some(Client { connection, unread }) = &mut self.clients[slot] else { continue };
            let (mut rest, mut output) = (&unread[..], Vec::new());
            let next = self.service.exchange(connection, &mut rest, &mut output, Waker::noop());
            let taken = unread.len() - rest.len();
            unread.drain(..taken);
            has_moved |= taken > 0 || !output.is_empty();
            match next {
                Next::Close => self.hang_up(slot),
                Next::Reconfigure(_) => {
                    self.service.reconfigured(connection, Err(Refusal::NoQuorum));
                }
                Next::Read | Next::Wait => {}
            }
        }
        has_moved
    }

    /// True if the consensus layer had anything to be done.
    fn run_consensus(&mut self) -> Result<bool, Fatal> {
        let now = self.service.now();
        self.service.take_inputs(Waker::noop(), &mut self.inputs);
        for input in self.inputs.drain(..) {
            self.zab.handle(now, input);
        }
        let sent_before = self.sent.len();
        let Routed { ops, events, .. } = route(self.zab.poll(now), &mut Recorder(&mut self.sent));
        let was_busy = self.sent.len() > sent_before || !ops.is_empty() || !events.is_empty();
        events.into_iter().try_for_each(|event| self.service.handle(event))?;
        if !ops.is_empty() {
            self.inputs.extend(self.disk.execute(ops)?.into_iter().map(Input::Disk));
        }
        Ok(was_busy)
    }
}
