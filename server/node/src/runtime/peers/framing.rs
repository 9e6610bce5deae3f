//! Frames on a link: a length, and a postcard [`Frame`].
//!
//! From ensemble version 2 a long frame travels in parts, each a frame of its own, so that an urgent
//! frame can go between them. A lease then waits for a fraction of a second on a thin link, rather
//! than for every proposal that was queued before it.

use std::collections::VecDeque;
use std::io;
use std::task::Context;

use consort_wire::{frame, split_frame};
use tokio::io::AsyncWrite;

use super::Frame;
use crate::logic::codec;
use crate::runtime::net::Outgoing;

/// Room for the largest request that `jute.maxbuffer` may allow, and a batch before it.
const MAX_FRAME: usize = consort_store::MAX_RECORD_BYTES + (1 << 20);
const KEPT_BYTES: usize = 2 << 20;
const LENGTH_BYTES: usize = 4;
const PART_BYTES: usize = 64 << 10;
/// The first byte of a part. No variant of [`Frame`] begins with either.
const MORE_PARTS: u8 = 0xfe;
const LAST_PART: u8 = 0xff;
/// TLS must be offered the same bytes again after a write that blocked, so these are never moved.
const PINNED_BYTES: usize = 32 << 10;

/// Frames on their way to the socket.
pub(crate) struct Sender {
    output: Outgoing,
    /// The lengths of the frames at the end of the output that an urgent one may overtake.
    overtakable: VecDeque<usize>,
    overtakable_bytes: usize,
}

impl Sender {
    pub fn new() -> Self {
        let output = Outgoing::keeping(KEPT_BYTES);
        Self { output, overtakable: VecDeque::new(), overtakable_bytes: 0 }
    }

    /// Queues a frame as version 1 does: whole, and behind all others.
    pub fn queue_whole(&mut self, message: &Frame) {
        frame(&mut self.output.bytes, |out| codec::append(message, out));
        self.overtakable.clear();
        self.overtakable_bytes = 0;
    }

    /// Queues a frame behind all others, in parts if it is long.
    pub fn queue(&mut self, message: &Frame) {
        let start = self.output.bytes.len();
        frame(&mut self.output.bytes, |out| codec::append(message, out));
        let length = self.output.bytes.len() - start;
        if length <= PART_BYTES {
            return self.queued(length);
        }
        let whole = self.output.bytes.split_off(start + LENGTH_BYTES);
        self.output.bytes.truncate(start);
        let mut parts = whole.chunks(PART_BYTES).peekable();
        while let Some(part) = parts.next() {
            let tag = if parts.peek().is_some() { MORE_PARTS } else { LAST_PART };
            frame(&mut self.output.bytes, |out| {
                out.push(tag);
                out.extend_from_slice(part);
            });
            self.queued(LENGTH_BYTES + 1 + part.len());
        }
    }

    fn queued(&mut self, length: usize) {
        self.overtakable.push_back(length);
        self.overtakable_bytes += length;
    }

    /// Queues a frame behind earlier urgent ones, and ahead of as many others as possible.
    pub fn queue_urgent(&mut self, message: &Frame) {
        self.pin_the_front();
        let mut bytes = Vec::new();
        frame(&mut bytes, |out| codec::append(message, out));
        let at = self.output.bytes.len() - self.overtakable_bytes;
        self.output.bytes.splice(at..at, bytes);
    }

    fn pin_the_front(&mut self) {
        let movable_bytes = self.output.unsent().len().saturating_sub(PINNED_BYTES);
        while self.overtakable_bytes > movable_bytes
            && let Some(length) = self.overtakable.pop_front()
        {
            self.overtakable_bytes -= length;
        }
    }

    /// Sends as much as the socket takes. `cx` hears when it takes more.
    pub fn send(&mut self, to: &mut (impl AsyncWrite + Unpin), cx: &mut Context) -> io::Result<()> {
        self.output.send(to, cx)?;
        self.pin_the_front();
        Ok(())
    }
}

/// Puts frames together from what arrives.
#[derive(Default)]
pub(crate) struct Receiver {
    parts: Vec<u8>,
}

impl Receiver {
    /// Takes the next whole frame from the front of `input`; `None` if more must arrive first.
    pub fn next(&mut self, input: &mut &[u8]) -> io::Result<Option<Frame>> {
        while let Some(bytes) = split_frame(input, MAX_FRAME).map_err(io::Error::other)? {
            let [tag @ (MORE_PARTS | LAST_PART), part @ ..] = bytes else {
                return decode(bytes).map(Some);
            };
            if self.parts.len() + part.len() > MAX_FRAME {
                return Err(io::Error::other("a frame in parts is too long"));
            }
            self.parts.extend_from_slice(part);
            if *tag == LAST_PART {
                let whole = decode(&self.parts);
                self.parts.clear();
                self.parts.shrink_to(KEPT_BYTES);
                return whole.map(Some);
            }
        }
        Ok(None)
    }
}

fn decode(bytes: &[u8]) -> io::Result<Frame> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn numbered(id: u8, length: usize) -> Frame {
        Frame::Introduce { id, address: "x".repeat(length) }
    }

    /// The number and the length of each frame, in the order of arrival.
    fn arrivals(mut bytes: &[u8]) -> Vec<(u8, usize)> {
        let (mut receiver, mut arrived) = (Receiver::default(), Vec::new());
        while let Some(Frame::Introduce { id, address }) = receiver.next(&mut bytes).unwrap() {
            arrived.push((id, address.len()));
        }
        assert!(bytes.is_empty());
        arrived
    }

    #[test]
    fn urgent_frames_overtake_a_long_one_that_is_half_sent_and_keep_their_own_order() {
        let (mut sender, mut sent) = (Sender::new(), Vec::new());
        let cx = &mut Context::from_waker(Waker::noop());
        sender.queue(&numbered(1, 1_000_000));
        sender.queue(&numbered(2, 10));
        let (mut narrow, _far_end) = tokio::io::duplex(500_000);
        let first_half = sender.output.unsent()[..500_000].to_vec();
        sender.send(&mut narrow, cx).unwrap();
        let offered = sender.output.unsent()[..PINNED_BYTES].to_vec();

        sender.queue_urgent(&numbered(3, 10));
        sender.queue_urgent(&numbered(4, 10));
        sender.queue(&numbered(5, 10));
        sender.send(&mut sent, cx).unwrap();
        assert!(sent.starts_with(&offered));
        let expected = [(3, 10), (4, 10), (1, 1_000_000), (2, 10), (5, 10)];
        assert_eq!(arrivals(&[first_half, sent].concat()), expected);
    }

    #[test]
    fn frames_arrive_whole_wherever_their_parts_end() {
        let near = |bytes: usize| bytes - 16..bytes + 16;
        for length in near(PART_BYTES).chain(near(2 * PART_BYTES)) {
            let mut sender = Sender::new();
            sender.queue(&numbered(1, length));
            sender.queue(&numbered(2, 0));
            assert_eq!(sender.overtakable_bytes, sender.output.unsent().len());
            assert_eq!(arrivals(sender.output.unsent()), [(1, length), (2, 0)]);
        }
    }

    #[test]
    fn parts_without_end_are_refused() {
        let mut part = Vec::new();
        frame(&mut part, |out| out.extend(vec![MORE_PARTS; 1 << 20]));
        let mut receiver = Receiver::default();
        let mut outcomes = (0..2 * (MAX_FRAME >> 20)).map(|_| receiver.next(&mut &part[..]));
        assert!(outcomes.any(|outcome| outcome.is_err()));
    }
}
