//! An established link: frames of a length and a postcard value, in both directions.
//!
//! It has no task of its own. The consensus thread polls it, so a message crosses no queue.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use consort_wire::{frame, split_frame};
use consort_zab::MemberId;
use tokio_util::io::poll_read_buf;

use super::Frame;
use super::handshake::{Greeted, Stream};
use crate::net::Outgoing;

/// Room for the largest request that `jute.maxbuffer` may allow, and a batch before it.
const MAX_FRAME: usize = consort_store::MAX_RECORD_BYTES + (1 << 20);
const READ_BYTES: usize = 128 << 10;
/// One busy link must not keep the others, or a heartbeat, waiting.
const BYTES_PER_TURN: usize = 1 << 20;
const KEPT_OUTPUT_BYTES: usize = 2 << 20;

/// Dropping it closes the link. The consensus layer's windows bound what is queued.
pub(super) struct Link {
    pub boot: u64,
    pub dialler: MemberId,
    stream: Box<dyn Stream>,
    input: BytesMut,
    output: Outgoing,
    /// A failure to send, which the next [`Self::receive`] reports.
    failure: Option<io::Error>,
}

pub(super) enum Arrived {
    Whole(Frame),
    Part,
}

impl Link {
    pub fn new(Greeted { boot, dialler, stream, .. }: Greeted) -> Self {
        let (input, output) = (BytesMut::new(), Outgoing::keeping(KEPT_OUTPUT_BYTES));
        Self { boot, dialler, stream, input, output, failure: None }
    }

    pub fn queue(&mut self, message: &Frame) {
        frame(&mut self.output.bytes, |out| crate::codec::append(message, out));
    }

    /// Sends as much of what is queued as the socket takes.
    pub fn send(&mut self, cx: &mut Context) {
        if let Err(error) = self.output.send(&mut self.stream, cx) {
            self.failure = Some(error);
            cx.waker().wake_by_ref();
        }
    }

    /// Passes on what has arrived. An error ends the link.
    pub fn receive(&mut self, cx: &mut Context, mut tell: impl FnMut(Arrived)) -> io::Result<()> {
        let mut received = 0;
        while received < BYTES_PER_TURN {
            self.input.reserve(READ_BYTES);
            match poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.input)? {
                Poll::Pending => return self.failure.take().map_or(Ok(()), Err),
                Poll::Ready(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Poll::Ready(count) => received += count,
            }
            let mut unread = &self.input[..];
            while let Some(bytes) = split_frame(&mut unread, MAX_FRAME).map_err(io::Error::other)? {
                tell(Arrived::Whole(postcard::from_bytes(bytes).map_err(io::Error::other)?));
            }
            if !unread.is_empty() {
                tell(Arrived::Part);
            }
            self.input.advance(self.input.len() - unread.len());
        }
        cx.waker().wake_by_ref();
        Ok(())
    }
}
