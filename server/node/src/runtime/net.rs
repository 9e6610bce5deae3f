//! Opening ports, and writing to sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use consort_config::{Error, Listen};
use socket2::{Domain, Socket, Type};
use tokio::io::AsyncWrite;
use tokio::net::{TcpListener, TcpStream};

const BACKLOG: u32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Opens the port that the `zoo.cfg` key `key` names, without tying it to a runtime.
pub(crate) fn listen(
    key: &str,
    at: &Listen,
    backlog: Option<u32>,
) -> Result<std::net::TcpListener, Error> {
    let backlog = backlog.unwrap_or(BACKLOG);
    let opened = match &at.host {
        Some(host) => (host.as_str(), at.port).to_socket_addrs().and_then(|addresses| {
            // Java, and so every ZooKeeper client, prefers IPv4 where a name has both.
            let address = addresses.min_by_key(SocketAddr::is_ipv6);
            open(address.ok_or(io::ErrorKind::AddrNotAvailable)?, backlog)
        }),
        None if Socket::new(Domain::IPV6, Type::STREAM, None).is_ok() => {
            open((Ipv6Addr::UNSPECIFIED, at.port).into(), backlog)
        }
        None => open((Ipv4Addr::UNSPECIFIED, at.port).into(), backlog),
    };
    opened.map_err(|error| Error::key(key, format!("cannot listen on {at}: {error}")))
}

fn open(address: SocketAddr, backlog: u32) -> io::Result<std::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(backlog.try_into().unwrap_or(i32::MAX))?;
    Ok(socket.into())
}

/// The next connection, and where it is from. An IPv4 address is given as such.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, from)) => {
                stream.set_nodelay(true).ok();
                return (stream, SocketAddr::new(from.ip().to_canonical(), from.port()));
            }
            Err(error) => {
                // Out of descriptors, most likely, and that takes time to pass.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Bytes on their way to a socket.
pub(crate) struct Outgoing {
    /// Append to send more.
    pub bytes: Vec<u8>,
    written: usize,
    kept_capacity: usize,
}

impl Outgoing {
    /// A buffer that has grown past `kept_capacity` gives the rest back once it is empty.
    pub fn keeping(kept_capacity: usize) -> Self {
        Self { bytes: Vec::new(), written: 0, kept_capacity }
    }

    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    /// True if there was output, and all of it has now gone. Otherwise `cx` hears when to go on.
    pub fn send(
        &mut self,
        to: &mut (impl AsyncWrite + Unpin),
        cx: &mut Context,
    ) -> io::Result<bool> {
        if self.bytes.is_empty() {
            return Ok(false);
        }
        while !self.unsent().is_empty() {
            match Pin::new(&mut *to).poll_write(cx, self.unsent())? {
                Poll::Ready(0) => return Err(io::ErrorKind::WriteZero.into()),
                Poll::Ready(count) => self.written += count,
                Poll::Pending => {
                    self.drop_written();
                    return Ok(false);
                }
            }
        }
        // TLS may hold back the last records.
        if Pin::new(to).poll_flush(cx)?.is_pending() {
            return Ok(false);
        }
        self.written = 0;
        self.bytes.clear();
        self.bytes.shrink_to(self.kept_capacity);
        Ok(true)
    }

    /// A buffer that is added to as fast as it is sent never empties.
    fn drop_written(&mut self) {
        if self.written > self.unsent().len() {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
    }
}
