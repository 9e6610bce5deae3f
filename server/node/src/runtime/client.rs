//! Moves bytes between one client's socket and the service.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tokio_util::io::poll_read_buf;

use crate::logic::service::{Arrival, Connection, Next, Service};
use crate::runtime::handle::Handle;
use crate::runtime::net::Outgoing;
use crate::runtime::words;

const FIRST_BYTES_LIMIT: Duration = Duration::from_secs(10);
const CLOSE_LIMIT: Duration = Duration::from_secs(2);
/// Between slices of a departed connection's watches, so that writes get their turn.
const WATCH_REMOVAL_PAUSE: Duration = Duration::from_millis(1);
const SMALLEST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;
/// A buffer that has grown past this is given back once it is empty.
const KEPT_BYTES: usize = 256 << 10;

pub(super) async fn serve<S>(mut stream: S, arrival: Arrival, member: Handle)
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let mut input = BytesMut::with_capacity(SMALLEST_READ);
    let first_bytes = async {
        while input.len() < 4 && stream.read_buf(&mut input).await.is_ok_and(|read| read > 0) {}
    };
    timeout(FIRST_BYTES_LIMIT, first_bytes).await.ok();
    let Some(first) = input.first_chunk::<4>() else { return };
    // A four-letter word cannot be mistaken for a frame's length, as no frame may be that long.
    if let Some(word) = str::from_utf8(first).ok().filter(|_| first[0].is_ascii_lowercase()) {
        if let Some(answer) = words::answer(&member, word) {
            close_gracefully(&mut stream, answer.as_bytes(), FIRST_BYTES_LIMIT).await;
        }
        return;
    }

    let connection = member.service().connect(arrival);
    let output = Outgoing::keeping(KEPT_BYTES);
    let mut pump =
        Pump { stream, input, input_bytes: 0, read_size: SMALLEST_READ, output, ended: false };
    match poll_fn(|cx| pump.poll(cx, &member, &connection)).await {
        Ok(()) => tokio::select! {
            biased;
            () = poll_fn(|cx| connection.poll_shed(cx)) => {}
            () = close_gracefully(&mut pump.stream, pump.output.unsent(), CLOSE_LIMIT) => {}
        },
        Err(error) => tracing::debug!(from = %connection.address, "a client went away: {error}"),
    }
    drop(pump);
    while !member.service().disconnect(&connection) {
        sleep(WATCH_REMOVAL_PAUSE).await;
    }
}

/// Closing with input unread would reset the connection, and could discard the last replies.
async fn close_gracefully(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    last: &[u8],
    limit: Duration,
) {
    let closing = async {
        stream.write_all(last).await?;
        stream.shutdown().await?;
        tokio::io::copy(stream, &mut tokio::io::sink()).await
    };
    timeout(limit, closing).await.ok();
}

struct Pump<S> {
    stream: S,
    input: BytesMut,
    /// The size of the buffer behind `input`, for which the connection is charged.
    input_bytes: usize,
    read_size: usize,
    output: Outgoing,
    /// The client has sent all that it will.
    ended: bool,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Pump<S> {
    /// Ready once the service has closed the connection, with its last replies in `output`.
    fn poll(
        &mut self,
        cx: &mut Context,
        member: &Handle,
        connection: &Arc<Connection>,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut unread = &self.input[..];
            let next = member.service().exchange(
                connection,
                &mut unread,
                &mut self.output.bytes,
                cx.waker(),
            );
            self.input.advance(self.input.len() - unread.len());
            let (waits, unsent) = (next == Next::Wait, self.output.unsent().len());
            let wants_input = match next {
                Next::Close => return Poll::Ready(Ok(())),
                Next::Read if self.ended => {
                    connection.finish();
                    false
                }
                Next::Read => true,
                Next::Wait if self.ended => {
                    connection.client_hung_up();
                    false
                }
                // Reading on a little shows whether the client has hung up.
                Next::Wait => self.input.len() < LARGEST_READ,
                Next::Reconfigure(change) => {
                    let (member, connection) = (member.clone(), connection.clone());
                    tokio::spawn(async move {
                        let outcome = member.reconfigure(change).await;
                        member.service().reconfigured(&connection, outcome.map(drop));
                    });
                    false
                }
            };
            let wrote_all = self.output.send(&mut self.stream, cx)?;
            let has_read = wants_input && self.read(cx, member.service(), connection)?;
            // A slow reader's pings wait behind its own output, and it must not expire for that.
            if waits && (has_read || self.output.unsent().len() < unsent) {
                member.service().touch(connection);
            }
            if !has_read && !wrote_all {
                return Poll::Pending;
            }
        }
    }

    /// True if input has arrived, or the client has closed its side.
    fn read(
        &mut self,
        cx: &mut Context,
        service: &Service,
        connection: &Connection,
    ) -> io::Result<bool> {
        if self.input.is_empty() && self.input_bytes > KEPT_BYTES {
            self.give_back_input(connection);
        }
        self.input.reserve(self.read_size);
        if self.input.capacity() > self.input_bytes {
            self.input_bytes = self.input.capacity();
            connection.charge_for_input(self.input_bytes);
        }
        let Poll::Ready(count) = poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.input)?
        else {
            let is_spare = self.input.is_empty() && self.input_bytes > 2 * SMALLEST_READ;
            if is_spare && !service.may_keep_buffers(connection) {
                self.give_back_input(connection);
                self.read_size = SMALLEST_READ;
            }
            return Ok(false);
        };
        self.ended = count == 0;
        if count >= self.read_size {
            self.read_size = LARGEST_READ.min(self.read_size * 2);
        }
        Ok(true)
    }

    fn give_back_input(&mut self, connection: &Connection) {
        self.input = BytesMut::new();
        self.input_bytes = 0;
        connection.charge_for_input(0);
    }
}
