//! Connections between members. Like TCP, each delivers in order or breaks, and a blocked direction
//! holds its packets back rather than losing some of them. As in production, an urgent message
//! overtakes the others that still wait, and both members of a pair may dial at once.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use consort_zab::{FollowerMessage, LeaderMessage, MemberId, Message, Version};

use super::scheduler::{Job, Scheduler};

/// One direction of a connection.
pub(super) struct Pipe<T>(VecDeque<(Duration, T)>);

impl<T> Default for Pipe<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Pipe<T> {
    /// Returns when the item arrives: at `due`, unless an earlier one is later.
    pub fn push(&mut self, due: Duration, item: T) -> Duration {
        let due = self.0.back().map_or(due, |(last, _)| due.max(*last));
        self.0.push_back((due, item));
        due
    }

    /// Lets the item arrive at `due`, ahead of any that arrive later.
    pub fn overtake(&mut self, due: Duration, item: T) {
        self.0.insert(self.0.partition_point(|(other, _)| *other <= due), (due, item));
    }

    /// Lets everything arrive by `due`, in the same order.
    fn deliver_by(&mut self, due: Duration) {
        self.0.iter_mut().for_each(|(own, _)| *own = due.min(*own));
    }

    pub fn pop(&mut self, now: Duration) -> Option<T> {
        self.0.pop_front_if(|(due, _)| *due <= now).map(|(_, item)| item)
    }
}

/// What a link between two members adds to the plan's usual delay.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkQuality {
    /// The delay in each direction.
    pub one_way: Duration,
    /// The bandwidth in each direction; `None` is no limit.
    pub bytes_per_second: Option<u64>,
}

impl LinkQuality {
    /// The same link, made fast enough for all that a random run's clients write. It has no limit
    /// on its rate, and is short enough for the one window that is sent in each round trip.
    pub(super) fn made_ample(self, window_bytes: usize) -> Self {
        const AMPLE_BYTES_PER_SECOND: u64 = 8000;
        let round_trip = Duration::from_millis(1000 * window_bytes as u64 / AMPLE_BYTES_PER_SECOND);
        Self { one_way: self.one_way.min(round_trip / 2), bytes_per_second: None }
    }
}

/// Roughly the bytes that a message takes on a link.
fn size_of_message(message: &Message) -> u64 {
    let carried = match message {
        Message::FromLeader { body: LeaderMessage::Propose { entry, .. }, .. } => entry.size(),
        Message::FromLeader { body: LeaderMessage::Snapshot(chunk), .. } => chunk.bytes.len(),
        Message::ToLeader(FollowerMessage::Forward(submission)) => submission.payload.len(),
        _ => 0,
    };
    carried as u64
}

/// Names a connection at both its ends.
pub(super) type ConnectionId = u64;

pub(super) enum Packet {
    /// The first in each direction.
    Hello {
        boot: u64,
        newest_version: Version,
    },
    Message(Message),
    Closed,
}

/// The way from one member to another.
#[derive(Clone, Copy, Default)]
struct Route {
    blocked: bool,
    quality: LinkQuality,
}

/// One member's end of a connection, and what is on its way there.
#[derive(Default)]
struct End {
    peer: MemberId,
    arriving: Pipe<Packet>,
    /// Nothing more that is sent gets here.
    is_reset: bool,
    /// When the connection has finished with all that it has been given to carry here.
    busy_until: Duration,
    /// When the last urgent message arrives, or else the hello.
    urgent_due: Duration,
}

#[derive(Default)]
pub(super) struct Network {
    routes: BTreeMap<(MemberId, MemberId), Route>,
    ends: BTreeMap<(MemberId, ConnectionId), End>,
    connections_made: u64,
}

impl Network {
    pub fn set_blocked(&mut self, from: MemberId, to: MemberId, blocked: bool) {
        self.routes.entry((from, to)).or_default().blocked = blocked;
    }

    pub fn set_quality(&mut self, from: MemberId, to: MemberId, new: LinkQuality, now: Duration) {
        let old = std::mem::replace(&mut self.routes.entry((from, to)).or_default().quality, new);
        if old.bytes_per_second.is_none() || new.bytes_per_second.is_some() {
            return;
        }
        // What has queued for a thin link goes out at once when the limit is lifted.
        for (_, end) in self.ends.iter_mut().filter(|(key, end)| (end.peer, key.0) == (from, to)) {
            end.busy_until = end.busy_until.min(now);
            end.arriving.deliver_by(end.urgent_due.max(now + old.one_way));
        }
    }

    pub fn make_all_ample(&mut self, window_bytes: usize, now: Duration) {
        for ((from, to), Route { quality, .. }) in self.routes.clone() {
            self.set_quality(from, to, quality.made_ample(window_bytes), now);
        }
    }

    fn route(&self, from: MemberId, to: MemberId) -> Route {
        self.routes.get(&(from, to)).copied().unwrap_or_default()
    }

    /// `None` unless packets pass both ways.
    pub fn connect(&mut self, dialler: MemberId, answerer: MemberId) -> Option<ConnectionId> {
        if self.route(dialler, answerer).blocked || self.route(answerer, dialler).blocked {
            return None;
        }
        self.connections_made += 1;
        for (member, peer) in [(dialler, answerer), (answerer, dialler)] {
            self.ends.insert((member, self.connections_made), End { peer, ..End::default() });
        }
        Some(self.connections_made)
    }

    /// The packet is lost if either end of the connection has gone.
    pub fn send(
        &mut self,
        from: MemberId,
        over: ConnectionId,
        packet: Packet,
        scheduler: &mut Scheduler,
    ) {
        let Some(&End { peer, .. }) = self.ends.get(&(from, over)) else { return };
        let LinkQuality { one_way, bytes_per_second } = self.route(from, peer).quality;
        let Some(end) = self.ends.get_mut(&(peer, over)).filter(|end| !end.is_reset) else {
            return;
        };
        let on_a_perfect_link = scheduler.arrival();
        let due = match &packet {
            Packet::Hello { .. } => {
                end.urgent_due = end.arriving.push(on_a_perfect_link + one_way, packet);
                end.urgent_due
            }
            Packet::Message(message) if message.is_urgent() => {
                end.urgent_due = end.urgent_due.max(on_a_perfect_link + one_way);
                end.arriving.overtake(end.urgent_due, packet);
                end.urgent_due
            }
            Packet::Message(message) => {
                let sending_ms =
                    bytes_per_second.map_or(0, |rate| 1000 * size_of_message(message) / rate);
                end.busy_until =
                    end.busy_until.max(on_a_perfect_link) + Duration::from_millis(sending_ms);
                end.arriving.push(end.busy_until + one_way, packet)
            }
            Packet::Closed => end.arriving.push(on_a_perfect_link + one_way, packet),
        };
        scheduler.at(due, Job::Consensus(peer));
    }

    pub fn close(&mut self, member: MemberId, connection: ConnectionId, scheduler: &mut Scheduler) {
        self.send(member, connection, Packet::Closed, scheduler);
        self.ends.remove(&(member, connection));
    }

    /// Each of the member's connections, and the peer at its other end.
    pub fn connections_of(&self, member: MemberId) -> Vec<(ConnectionId, MemberId)> {
        let ends = self.ends.range((member, 0)..=(member, ConnectionId::MAX));
        ends.map(|(&(_, connection), end)| (connection, end.peer)).collect()
    }

    /// The member's process ends, and its kernel closes its connections.
    pub fn close_all(&mut self, member: MemberId, scheduler: &mut Scheduler) {
        for (connection, _) in self.connections_of(member) {
            self.close(member, connection, scheduler);
        }
    }

    /// The member loses power: its peers are not told, and what it has sent may be lost.
    pub fn drop_all_silently(&mut self, member: MemberId, scheduler: &mut Scheduler) {
        for (connection, peer) in self.connections_of(member) {
            self.ends.remove(&(member, connection));
            if let Some(end) = self.ends.get_mut(&(peer, connection))
                && scheduler.rng.bool()
            {
                end.arriving = Pipe::default();
            }
        }
    }

    /// Both are told that their connections have broken, and get nothing that was on its way.
    pub fn reset(&mut self, a: MemberId, b: MemberId, now: Duration) {
        for (&(member, _), end) in &mut self.ends {
            if [(a, b), (b, a)].contains(&(member, end.peer)) {
                (end.is_reset, end.arriving) = (true, Pipe::default());
                end.arriving.push(now, Packet::Closed);
            }
        }
    }

    pub fn receive(&mut self, to: MemberId, over: ConnectionId, now: Duration) -> Option<Packet> {
        let end = self.ends.get_mut(&(to, over))?;
        let is_blocked = self.routes.get(&(end.peer, to)).is_some_and(|route| route.blocked);
        if is_blocked { None } else { end.arriving.pop(now) }
    }
}
