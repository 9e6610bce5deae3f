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
use super::agenda::{Agenda, Job};
use super::client::{Client, Task, Witness};
use super::host::Host;
use super::network::Pipe;

/// Each lasts for the time given.
#[derive(Clone, Copy, Debug)]
pub enum ClientFault {
    Pause(Duration),
    /// What it sends arrives late, perhaps after it has moved to another member.
    Delay(Duration),
    Reconnect,
    /// It starts afresh, and leaves its session to expire.
    Restart,
}

/// `None` ends the stream.
type Stream = Pipe<Option<Vec<u8>>>;

/// A member's end of a connection. It outlives the client's interest in it.
struct Socket {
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

struct Visitor {
    client: Client,
    members: Vec<MemberId>,
    socket: Option<u64>,
    connections: u64,
    arriving: Stream,
    heard: Duration,
    spoke: Duration,
    alarm: Duration,
    paused_until: Duration,
    delayed_until: Duration,
}

#[derive(Default)]
pub(super) struct Sockets {
    pub witness: Witness,
    visitors: Vec<Visitor>,
    sockets: BTreeMap<u64, Socket>,
    last_socket: u64,
}

impl Sockets {
    pub fn add(&mut self, members: Vec<MemberId>, timeout: Duration, agenda: &mut Agenda) -> usize {
        let (socket, connections, arriving) = Default::default();
        let [heard, spoke, alarm, paused_until, delayed_until] = Default::default();
        self.visitors.push(Visitor {
            client: Client::new(timeout),
            members,
            socket,
            connections,
            arriving,
            heard,
            spoke,
            alarm,
            paused_until,
            delayed_until,
        });
        agenda.wake(Job::Client(self.visitors.len() - 1));
        self.visitors.len() - 1
    }

    pub fn client(&self, index: usize) -> &Client {
        &self.visitors[index].client
    }

    pub fn connections(&self, index: usize) -> u64 {
        self.visitors[index].connections
    }

    pub fn direct(&mut self, index: usize, members: Vec<MemberId>) {
        self.visitors[index].members = members;
    }

    pub fn begin(&mut self, index: usize, task: Task, agenda: &mut Agenda) {
        let visitor = &mut self.visitors[index];
        if agenda.now >= visitor.paused_until {
            visitor.client.begin(task, &mut self.witness);
            agenda.at(agenda.now, Job::Client(index));
        }
    }

    pub fn inflict(&mut self, index: usize, fault: ClientFault, agenda: &mut Agenda) {
        tracing::debug!("client {index} suffers {fault:?}");
        let visitor = &mut self.visitors[index];
        match fault {
            ClientFault::Pause(time) => {
                visitor.paused_until = agenda.now + time;
                agenda.at(visitor.paused_until, Job::Client(index));
            }
            ClientFault::Delay(time) => visitor.delayed_until = agenda.now + time,
            ClientFault::Reconnect => self.hang_up(index, agenda),
            ClientFault::Restart => {
                visitor.client.forget_session();
                self.hang_up(index, agenda);
            }
        }
    }

    pub fn wake_sockets_of(&self, member: MemberId, agenda: &mut Agenda) {
        for (&id, _) in self.sockets.iter().filter(|(_, socket)| socket.member == member) {
            agenda.wake(Job::Socket(id));
        }
    }

    fn send(&mut self, index: usize, bytes: Option<Vec<u8>>, agenda: &mut Agenda) {
        let Visitor { socket: Some(id), delayed_until, .. } = self.visitors[index] else { return };
        if let Some(socket) = self.sockets.get_mut(&id) {
            let due = socket.arriving.push(agenda.within(3).max(delayed_until), bytes);
            agenda.at(due, Job::Socket(id));
        }
    }

    fn hang_up(&mut self, index: usize, agenda: &mut Agenda) {
        tracing::debug!("client {index} hangs up");
        self.send(index, None, agenda);
        let visitor = &mut self.visitors[index];
        (visitor.socket, visitor.arriving) = Default::default();
        visitor.client.lose_connection();
        visitor.alarm = agenda.within(100) + Duration::from_millis(1);
        agenda.at(visitor.alarm, Job::Client(index));
    }

    fn connect(&mut self, index: usize, hosts: &mut [Host], agenda: &mut Agenda) {
        let visitor = &mut self.visitors[index];
        let member = *agenda.rng.choice(&visitor.members).expect("a client knows some member");
        let host = &mut hosts[usize::from(member) - 1];
        let starts = host.starts;
        let Some(process) = host.running(agenda.now) else { return };
        tracing::debug!("client {index} connects to member {member}");
        self.last_socket += 1;
        let socket = Socket {
            client: index,
            member,
            process: starts,
            connection: process.service.connect(SocketAddr::from(([10, 0, 0, 1], 1)).into()),
            waker: agenda.waker(Job::Socket(self.last_socket)),
            arriving: Pipe::default(),
            input: Vec::new(),
            has_ended: false,
            is_finishing: false,
        };
        self.sockets.insert(self.last_socket, socket);
        (visitor.socket, visitor.heard) = (Some(self.last_socket), agenda.now);
        visitor.connections += 1;
        visitor.client.greet();
    }

    pub fn run_client(&mut self, index: usize, hosts: &mut [Host], agenda: &mut Agenda) {
        let (now, visitor) = (agenda.now, &self.visitors[index]);
        if now < visitor.paused_until || visitor.socket.is_none() && now < visitor.alarm {
            return;
        }
        if visitor.socket.is_none() {
            self.connect(index, hosts, agenda);
        }
        let visitor = &mut self.visitors[index];
        if visitor.socket.is_none() || !visitor.read(now, &mut self.witness) {
            return self.hang_up(index, agenda);
        }
        let ping_period = visitor.client.timeout / 3;
        if visitor.client.is_connected && now >= visitor.spoke + ping_period {
            visitor.client.ping();
        }
        let output = std::mem::take(&mut visitor.client.output);
        if !output.is_empty() {
            visitor.spoke = now;
        }
        let alarm = visitor.deadline().min(visitor.spoke + ping_period);
        if visitor.alarm <= now || alarm < visitor.alarm {
            visitor.alarm = alarm;
            agenda.at(alarm, Job::Client(index));
        }
        if !output.is_empty() {
            self.send(index, Some(output), agenda);
        }
    }

    pub fn run_socket(&mut self, id: u64, hosts: &mut [Host], agenda: &mut Agenda) {
        let Some(socket) = self.sockets.get_mut(&id) else { return };
        let host = &mut hosts[usize::from(socket.member) - 1];
        let (mut output, mut closes) = (Vec::new(), true);
        if host.starts == socket.process {
            // A machine that is down or paused says nothing.
            let Some(process) = host.running(agenda.now) else { return };
            while let Some(bytes) = socket.arriving.pop(agenda.now) {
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
                Next::Wait if !output.is_empty() => agenda.wake(Job::Socket(id)),
                _ => {}
            }
        }
        let visitor = &mut self.visitors[socket.client];
        if visitor.socket == Some(id) {
            let bytes = (!output.is_empty()).then_some(Some(output));
            for item in bytes.into_iter().chain(closes.then_some(None)) {
                let due = visitor.arriving.push(agenda.within(3), item);
                agenda.at(due, Job::Client(socket.client));
            }
        }
        if closes {
            self.sockets.remove(&id);
        }
    }

    /// Judges the end of a session that its client did not ask for.
    pub fn session_ended(
        &self,
        session: i64,
        epoch_began: Duration,
        hosts: &[Host],
        world: &mut World,
    ) {
        let mut visitors = self.visitors.iter();
        let Some(visitor) = visitors.find(|v| v.client.session_id() == Some(session)) else {
            return;
        };
        let (now, timeout) = (world.agenda.now, visitor.client.timeout);
        world.audit.tally.expiries += 1;
        assert!(now >= epoch_began + timeout, "C3: a new leader cut session {session:#x} short");

        // Nobody can warn a paused client. Nor can a frozen member, so its clients must notice
        // the silence, which they do in time only if their pings were punctual.
        let is_recent = |time: Duration| !time.is_zero() && now < time + timeout * 2;
        let was_late = is_recent(visitor.paused_until) || is_recent(visitor.delayed_until);
        let socket = visitor.socket.and_then(|id| self.sockets.get(&id));
        let was_frozen =
            socket.is_none_or(|s| is_recent(hosts[usize::from(s.member) - 1].frozen_at));
        let is_excused = now <= visitor.paused_until || was_late && was_frozen;
        let is_warned =
            !visitor.client.is_connected || visitor.socket.is_some() && socket.is_none();
        assert!(is_warned || is_excused, "C4: session {session:#x} expired under its client");
    }
}

impl Visitor {
    fn deadline(&self) -> Duration {
        self.heard + self.client.timeout / 3 * if self.client.is_connected { 2 } else { 1 }
    }

    /// False if the connection is of no more use.
    fn read(&mut self, now: Duration, witness: &mut Witness) -> bool {
        if now >= self.deadline() {
            return false;
        }
        while let Some(bytes) = self.arriving.pop(now) {
            let Some(mut unread) = bytes.as_deref() else { return false };
            self.heard = now;
            while let Some(frame) = split_frame(&mut unread, usize::MAX).unwrap() {
                if !self.client.receive(frame, witness) {
                    return false;
                }
            }
        }
        true
    }
}
