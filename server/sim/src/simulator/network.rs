//! Links between members. Like TCP, each delivers in order or breaks, and a blocked direction
//! holds its packets back rather than losing some of them. As in production, an urgent message
//! overtakes the others that still wait.

use std::collections::VecDeque;
use std::time::Duration;

use consort_zab::{Input, MemberId, Message, Order, Report, Version};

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

    pub fn pop(&mut self, now: Duration) -> Option<T> {
        self.0.pop_front_if(|(due, _)| *due <= now).map(|(_, item)| item)
    }
}

#[derive(Default)]
struct Direction {
    pipe: Pipe<Input>,
    sender: End,
    blocked: bool,
    quality: LinkQuality,
    /// When the link has finished with all that it has been given to carry.
    busy_until: Duration,
    /// When the last urgent message arrives, or else the link itself.
    urgent_due: Duration,
}

/// What a link between two members adds to the plan's usual delay.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkQuality {
    pub one_way: Duration,
    /// `None` is no limit.
    pub bytes_per_second: Option<u64>,
}

/// Roughly the bytes that a message takes on a link.
fn size_of_message(message: &Message) -> u64 {
    let carried = match message {
        Message::Order { order: Order::Propose { entry, .. }, .. } => entry.size(),
        Message::Order { order: Order::Snapshot(chunk), .. } => chunk.bytes.len(),
        Message::Report(Report::Forward(submission)) => submission.payload.len(),
        _ => 0,
    };
    carried as u64
}

/// What a member believes of a link.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum End {
    #[default]
    Down,
    /// It has yet to hear of the new link, so what it sends is for the old one.
    Opening,
    Up,
}

pub(super) struct Network(Vec<Vec<Direction>>);

impl Network {
    pub fn new(members: MemberId) -> Self {
        Self((0..members).map(|_| (0..members).map(|_| Direction::default()).collect()).collect())
    }

    fn direction(&mut self, from: MemberId, to: MemberId) -> &mut Direction {
        &mut self.0[usize::from(from) - 1][usize::from(to) - 1]
    }

    pub fn set_blocked(&mut self, from: MemberId, to: MemberId, blocked: bool) {
        self.direction(from, to).blocked = blocked;
    }

    pub fn set_quality(&mut self, from: MemberId, to: MemberId, quality: LinkQuality) {
        self.direction(from, to).quality = quality;
    }

    /// Replaces the link, if `dialer` lacks one and packets pass both ways. Each end comes with the
    /// latest version that it supports.
    pub fn dial(
        &mut self,
        (dialer, dialer_version): (MemberId, Version),
        (peer, peer_version): (MemberId, Version),
        now: Duration,
    ) -> bool {
        let both_ways = [(dialer, peer), (peer, dialer)];
        if self.direction(dialer, peer).sender != End::Down
            || both_ways.iter().any(|&(from, to)| self.direction(from, to).blocked)
        {
            return false;
        }
        for ((from, to), version) in both_ways.into_iter().zip([dialer_version, peer_version]) {
            let direction = self.direction(from, to);
            let quality = direction.quality;
            *direction = Direction { sender: End::Opening, quality, ..Direction::default() };
            // The answerer has the link once the dialer's hello arrives, and the dialer once the
            // answer does.
            let due = now + quality.one_way * if from == dialer { 1 } else { 2 };
            direction.urgent_due = direction.pipe.push(due, Input::LinkUp(from, version));
        }
        true
    }

    /// Returns when the message arrives, if there is a link. A perfect link would bring it at `due`.
    pub fn send(
        &mut self,
        from: MemberId,
        to: MemberId,
        message: Message,
        due: Duration,
    ) -> Option<Duration> {
        let direction = self.direction(from, to);
        if direction.sender != End::Up {
            return None;
        }
        let LinkQuality { one_way, bytes_per_second } = direction.quality;
        if message.is_urgent() {
            direction.urgent_due = direction.urgent_due.max(due + one_way);
            direction.pipe.overtake(direction.urgent_due, Input::Message(from, message));
            return Some(direction.urgent_due);
        }
        let sending_ms = bytes_per_second.map_or(0, |rate| 1000 * size_of_message(&message) / rate);
        direction.busy_until = direction.busy_until.max(due) + Duration::from_millis(sending_ms);
        Some(direction.pipe.push(direction.busy_until + one_way, Input::Message(from, message)))
    }

    /// `from` closes the link. Returns when `to` hears of that, if it was open.
    pub fn close(&mut self, from: MemberId, to: MemberId, due: Duration) -> Option<Duration> {
        let direction = self.direction(from, to);
        (direction.sender == End::Up).then(|| {
            direction.sender = End::Down;
            direction.pipe.push(due + direction.quality.one_way, Input::LinkDown(from))
        })
    }

    /// `from` ceases to exist without a word, and what it has sent may be lost.
    pub fn vanish(&mut self, from: MemberId, to: MemberId, lose_packets: bool) {
        let direction = self.direction(from, to);
        direction.sender = End::Down;
        if lose_packets {
            direction.pipe = Pipe::default();
        }
    }

    /// Both ends are told that the link has broken, and get nothing that was on its way.
    pub fn reset(&mut self, a: MemberId, b: MemberId, now: Duration) {
        for (from, to) in [(a, b), (b, a)] {
            let direction = self.direction(from, to);
            (direction.sender, direction.pipe) = (End::Down, Pipe::default());
            direction.pipe.push(now, Input::LinkDown(from));
        }
    }

    pub fn receive(&mut self, from: MemberId, to: MemberId, now: Duration) -> Option<Input> {
        loop {
            let direction = self.direction(from, to);
            let input = if direction.blocked { None } else { direction.pipe.pop(now) }?;
            let receiver = &mut self.direction(to, from).sender;
            match (&input, *receiver) {
                (Input::LinkUp(..), End::Opening) => *receiver = End::Up,
                (Input::LinkDown(_), _) => *receiver = End::Down,
                (Input::Message(..), End::Up) => {}
                _ => continue,
            }
            return Some(input);
        }
    }
}
