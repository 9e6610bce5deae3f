//! Clients' connections: both ends of each, with the pings and timeouts of the Java client.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use consort_node::logic::service::{Connection, Next};
use consort_wire::split_frame;
use consort_zab::MemberId;

use super::World;
use super::client::{Client, ClientHistory, Task};
use super::host::Host;
use super::member_checker::EndedSession;
use super::network::Pipe;
use super::scheduler::{Job, Scheduler};

/// What can go wrong with a client.
#[derive(Clone, Copy, Debug)]
pub enum ClientFault {
    /// It does nothing for this long, as in a garbage collection.
    Pause(Duration),
    /// For this long, what it sends is held up, perhaps until after it has moved to another member.
    Delay(Duration),
    /// It drops its connection, and keeps its session.
    Reconnect,
    /// It starts afresh, and leaves its session to expire.
    Restart,
}

/// `None` ends the stream.
type Stream = Pipe<Option<Vec<u8>>>;

/// A member's end of a connection. It outlives the client's interest in it.
struct ServerEnd {
    client: usize,
    member: MemberId,
    /// The member's [`Host::starts`] when it accepted.
    process: u64,
    connection: Arc<Connection>,
    waker: Waker,
    arriving: Stream,
    input: Vec<u8>,
    has_ended: bool,
    is_finishing: bool,
}

/// A client, with its end of its current connection and its timers.
#[derive(Default)]
struct ClientEnd {
    client: Client,
    members: Vec<MemberId>,
    socket: Option<u64>,
    connections: u64,
    arriving: Stream,
    heard_at: Duration,
    sent_at: Duration,
    wake_at: Duration,
    paused_until: Duration,
    delayed_until: Duration,
}

#[derive(Default)]
pub(super) struct Sockets {
    pub history: ClientHistory,
    clients: Vec<ClientEnd>,
    sockets: BTreeMap<u64, ServerEnd>,
    last_socket: u64,
}

impl Sockets {
    pub fn add(
        &mut self,
        members: Vec<MemberId>,
        timeout: Duration,
        scheduler: &mut Scheduler,
    ) -> usize {
        self.clients.push(ClientEnd {
            client: Client::new(timeout),
            members,
            ..ClientEnd::default()
        });
        scheduler.wake(Job::Client(self.clients.len() - 1));
        self.clients.len() - 1
    }

    pub fn client(&self, index: usize) -> &Client {
        &self.clients[index].client
    }

    pub fn connections(&self, index: usize) -> u64 {
        self.clients[index].connections
    }

    pub fn set_members(&mut self, index: usize, members: Vec<MemberId>) {
        self.clients[index].members = members;
    }

    pub fn begin(&mut self, index: usize, task: Task, scheduler: &mut Scheduler) {
        let client_end = &mut self.clients[index];
        if scheduler.now >= client_end.paused_until {
            client_end.client.begin(task, &mut self.history);
            scheduler.at(scheduler.now, Job::Client(index));
        }
    }

    pub fn inflict(&mut self, index: usize, fault: ClientFault, scheduler: &mut Scheduler) {
        tracing::debug!("client {index} suffers {fault:?}");
        let client_end = &mut self.clients[index];
        match fault {
            ClientFault::Pause(time) => {
                client_end.paused_until = scheduler.now + time;
                scheduler.at(client_end.paused_until, Job::Client(index));
            }
            ClientFault::Delay(time) => client_end.delayed_until = scheduler.now + time,
            ClientFault::Reconnect => self.hang_up(index, scheduler),
            ClientFault::Restart => {
                client_end.client.forget_session();
                self.hang_up(index, scheduler);
            }
        }
    }

    pub fn wake_sockets_of(&self, member: MemberId, scheduler: &mut Scheduler) {
        for (&id, _) in self.sockets.iter().filter(|(_, socket)| socket.member == member) {
            scheduler.wake(Job::Socket(id));
        }
    }

    fn send(&mut self, index: usize, bytes: Option<Vec<u8>>, scheduler: &mut Scheduler) {
        let ClientEnd { socket: Some(id), delayed_until, .. } = self.clients[index] else { return };
        if let Some(socket) = self.sockets.get_mut(&id) {
            let due = socket.arriving.push(scheduler.within(3).max(delayed_until), bytes);
            scheduler.at(due, Job::Socket(id));
        }
    }

    fn hang_up(&mut self, index: usize, scheduler: &mut Scheduler) {
        tracing::debug!("client {index} hangs up");
        self.send(index, None, scheduler);
        let client_end = &mut self.clients[index];
        client_end.socket = None;
        client_end.arriving = Pipe::default();
        client_end.client.lose_connection();
        client_end.wake_at = scheduler.within(100) + Duration::from_millis(1);
        scheduler.at(client_end.wake_at, Job::Client(index));
    }

    fn connect(&mut self, index: usize, hosts: &mut [Host], scheduler: &mut Scheduler) {
        let client_end = &mut self.clients[index];
        let member =
            *scheduler.rng.choice(&client_end.members).expect("a client knows some member");
        let host = &mut hosts[usize::from(member) - 1];
        let starts = host.starts;
        let Some(process) = host.running(scheduler.now) else { return };
        tracing::debug!("client {index} connects to member {member}");
        self.last_socket += 1;
        let socket = ServerEnd {
            client: index,
            member,
            process: starts,
            connection: process.service.connect(SocketAddr::from(([10, 0, 0, 1], 1)).into()),
            waker: scheduler.waker(Job::Socket(self.last_socket)),
            arriving: Pipe::default(),
            input: Vec::new(),
            has_ended: false,
            is_finishing: false,
        };
        self.sockets.insert(self.last_socket, socket);
        client_end.socket = Some(self.last_socket);
        client_end.heard_at = scheduler.now;
        client_end.connections += 1;
        client_end.client.send_connect_request();
    }

    pub fn run_client(&mut self, index: usize, hosts: &mut [Host], scheduler: &mut Scheduler) {
        let (now, client_end) = (scheduler.now, &self.clients[index]);
        let is_paused = now < client_end.paused_until;
        let waits_to_reconnect = client_end.socket.is_none() && now < client_end.wake_at;
        if is_paused || waits_to_reconnect {
            return;
        }
        if client_end.socket.is_none() {
            self.connect(index, hosts, scheduler);
        }
        let client_end = &mut self.clients[index];
        if client_end.socket.is_none() || !client_end.read(now, &mut self.history) {
            return self.hang_up(index, scheduler);
        }
        let ping_period = client_end.client.timeout / 3;
        if client_end.client.is_connected && now >= client_end.sent_at + ping_period {
            client_end.client.ping();
        }
        let output = std::mem::take(&mut client_end.client.output);
        if !output.is_empty() {
            client_end.sent_at = now;
        }
        let wake_at = client_end.deadline().min(client_end.sent_at + ping_period);
        if client_end.wake_at <= now || wake_at < client_end.wake_at {
            client_end.wake_at = wake_at;
            scheduler.at(wake_at, Job::Client(index));
        }
        if !output.is_empty() {
            self.send(index, Some(output), scheduler);
        }
    }

    pub fn run_socket(&mut self, id: u64, hosts: &mut [Host], scheduler: &mut Scheduler) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        let host = &mut hosts[usize::from(socket.member) - 1];
        let (mut output, mut closes) = (Vec::new(), true);
        if host.starts == socket.process {
            // A machine that is down or paused says nothing.
            let Some(process) = host.running(scheduler.now) else { return };
            while let Some(bytes) = socket.arriving.pop(scheduler.now) {
                socket.has_ended |= bytes.is_none();
                socket.input.extend(bytes.unwrap_or_default());
            }
            let mut unread = &socket.input[..];
            let next = process.service.exchange(
                &socket.connection,
                &mut unread,
                &mut output,
                &socket.waker,
            );
            socket.input.drain(..socket.input.len() - unread.len());
            closes = next == Next::Close;
            match next {
                Next::Close => while !process.service.disconnect(&socket.connection) {},
                Next::Read if socket.has_ended && !socket.is_finishing => {
                    socket.is_finishing = true;
                    socket.connection.finish();
                }
                Next::Wait if !output.is_empty() => scheduler.wake(Job::Socket(id)),
                _ => {}
            }
        }
        let client_end = &mut self.clients[socket.client];
        if client_end.socket == Some(id) {
            let bytes = (!output.is_empty()).then_some(Some(output));
            for item in bytes.into_iter().chain(closes.then_some(None)) {
                let due = client_end.arriving.push(scheduler.within(3), item);
                scheduler.at(due, Job::Client(socket.client));
            }
        }
        if closes {
            self.sockets.remove(&id);
        }
    }

    /// Checks that an expiry came neither too early (C3) nor unannounced (C4).
    pub fn session_ended(
        &self,
        EndedSession { id: session, epoch_began }: EndedSession,
        hosts: &[Host],
        world: &mut World,
    ) {
        let mut clients = self.clients.iter();
        let Some(client_end) = clients.find(|v| v.client.session_id() == Some(session)) else {
            return;
        };
        let (now, timeout) = (world.scheduler.now, client_end.client.timeout);
        world.checker.stats.expiries += 1;
        assert!(now >= epoch_began + timeout, "C3: a new leader cut session {session:#x} short");

        // The client must have lost its connection by now, or it could go on acting as the holder
        // of a lock that another client has taken.
        let socket = client_end.socket.and_then(|id| self.sockets.get(&id));
        let member_has_closed = client_end.socket.is_some() && socket.is_none();
        let is_warned = !client_end.client.is_connected || member_has_closed;

        // There are two exceptions. Nobody can warn a paused client. And a frozen member can warn
        // nobody, so its clients must notice the silence, which is too late if their pings were
        // late.
        let is_recent = |time: Duration| !time.is_zero() && now < time + timeout * 2;
        let is_paused = now <= client_end.paused_until;
        let pings_were_late =
            is_recent(client_end.paused_until) || is_recent(client_end.delayed_until);
        let member_was_frozen =
            socket.is_none_or(|socket| is_recent(hosts[usize::from(socket.member) - 1].frozen_at));
        let is_excused = is_paused || (pings_were_late && member_was_frozen);
        assert!(is_warned || is_excused, "C4: session {session:#x} expired under its client");
    }
}

impl ClientEnd {
    /// When the client gives up on a silent member: after two thirds of its session timeout, or one
    /// third if it is still connecting.
    fn deadline(&self) -> Duration {
        self.heard_at + self.client.timeout / 3 * if self.client.is_connected { 2 } else { 1 }
    }

    /// False if the connection is of no more use.
    fn read(&mut self, now: Duration, history: &mut ClientHistory) -> bool {
        if now >= self.deadline() {
            return false;
        }
        while let Some(bytes) = self.arriving.pop(now) {
            let Some(mut unread) = bytes.as_deref() else { return false };
            self.heard_at = now;
            while let Some(frame) = split_frame(&mut unread, usize::MAX).unwrap() {
                if !self.client.receive(frame, history) {
                    return false;
                }
            }
        }
        true
    }
}
