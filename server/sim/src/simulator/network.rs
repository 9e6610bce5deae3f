//! Links between members. Like TCP, each delivers in order or breaks, and a blocked direction
//! holds its packets back rather than losing some of them.

use std::collections::VecDeque;
use std::time::Duration;

use consort_zab::{Input, MemberId, Message, Version};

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

    pub fn pop(&mut self, now: Duration) -> Option<T> {
        self.0.pop_front_if(|(due, _)| *due <= now).map(|(_, item)| item)
    }
}

#[derive(Default)]
struct Direction {
    pipe: Pipe<Input>,
    sender: End,
    blocked: bool,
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
            *direction = Direction { sender: End::Opening, ..Direction::default() };
            direction.pipe.push(now, Input::LinkUp(from, version));
        }
        true
    }

    /// Returns when the message arrives, if there is a link.
    pub fn send(
        &mut self,
        from: MemberId,
        to: MemberId,
        message: Message,
        due: Duration,
    ) -> Option<Duration> {
        let direction = self.direction(from, to);
        (direction.sender == End::Up)
            .then(|| direction.pipe.push(due, Input::Message(from, message)))
    }

    /// `from` closes the link. Returns when `to` hears of that, if it was open.
    pub fn close(&mut self, from: MemberId, to: MemberId, due: Duration) -> Option<Duration> {
        let direction = self.direction(from, to);
        (direction.sender == End::Up).then(|| {
            direction.sender = End::Down;
            direction.pipe.push(due, Input::LinkDown(from))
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
