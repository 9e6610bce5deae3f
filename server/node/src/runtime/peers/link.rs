//! An established link, which carries frames in both directions.
//!
//! It has no task of its own. The consensus thread polls it, so a message crosses no queue.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use consort_zab::Version;
use tokio_util::io::poll_read_buf;

use super::Frame;
use super::framing::{Receiver, Sender};
use super::handshake::{Established, Stream};

const READ_BYTES: usize = 128 << 10;
/// One busy link must not keep the others, or a heartbeat, waiting.
const BYTES_PER_TURN: usize = 1 << 20;

/// Dropping it closes the link. The consensus layer's windows bound what is queued.
pub(super) struct Link {
    stream: Box<dyn Stream>,
    peer_version: Version,
    input: BytesMut,
    receiver: Receiver,
    sender: Sender,
    /// A failure to send, which the next [`Self::receive`] reports.
    failure: Option<io::Error>,
}

pub(super) enum Arrived {
    Whole(Frame),
    Part,
}

impl Link {
    pub fn new(Established { stream, newest_version, .. }: Established) -> Self {
        Self {
            stream,
            peer_version: newest_version,
            input: BytesMut::new(),
            receiver: Receiver::default(),
            sender: Sender::new(),
            failure: None,
        }
    }

    /// `version` is that of this member's log.
    pub fn queue(&mut self, frame: &Frame, version: Version) {
        if version.min(self.peer_version) < Version::V2 {
            self.sender.queue_whole(frame);
        } else if matches!(frame, Frame::Zab(message) if message.is_urgent()) {
            self.sender.queue_urgent(frame);
        } else {
            self.sender.queue(frame);
        }
    }

    /// Sends as much of what is queued as the socket takes.
    pub fn send(&mut self, cx: &mut Context) {
        if let Err(error) = self.sender.send(&mut self.stream, cx) {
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
            let mut has_whole = false;
            while let Some(frame) = self.receiver.next(&mut unread)? {
                has_whole = true;
                tell(Arrived::Whole(frame));
            }
            if !has_whole {
                tell(Arrived::Part);
            }
            self.input.advance(self.input.len() - unread.len());
        }
        cx.waker().wake_by_ref();
        Ok(())
    }
}
