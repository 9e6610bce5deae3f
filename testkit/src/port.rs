//! TCP ports that no parallel test, in this process or another, will also pick.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use socket2::{Domain, Socket, Type};

/// Below every common system's ephemeral ports, so that no outgoing connection takes one while
/// its server is down.
const RANGE: Range<u16> = 12_000..30_000;

/// A TCP port that is ours until this is dropped, whether or not anything listens on it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: the kernel frees it however we end.
    _lock: UdpSocket,
}

impl Port {
    /// Picks a free port at random.
    pub fn reserve() -> Self {
        let start = fastrand::u16(RANGE);
        (start..RANGE.end).chain(RANGE.start..start).find_map(Self::claim).expect("no port is free")
    }

    /// Picks `count` free ports in a row, as `consort dev` needs.
    pub fn reserve_consecutive(count: u16) -> Vec<Self> {
        let from = |first: u16| (first..first + count).map(Self::claim).collect();
        let mut starts = std::iter::repeat_with(|| fastrand::u16(RANGE)).take(RANGE.len());
        starts.find_map(from).expect("no run of ports is free")
    }

    fn claim(number: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address).ok()?;
        // The probe never listens, so a copy that a concurrent fork holds cannot block the server.
        let probe = Socket::new(Domain::IPV4, Type::STREAM, None).ok()?;
        probe.set_reuse_address(true).ok()?;
        probe.bind(&address.into()).ok()?;
        Some(Self { number, _lock: lock })
    }

    /// The bare number, with no host.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// The port on loopback, to bind or to connect to.
    pub fn socket_addr(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    /// `127.0.0.1:<number>`.
    pub fn address(&self) -> String {
        self.socket_addr().to_string()
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_is_free_to_listen_on_but_not_to_reserve() {
        let port = Port::reserve();
        assert!(Port::claim(port.number()).is_none());
        TcpListener::bind(port.socket_addr()).unwrap();
    }

    #[test]
    fn a_port_with_a_listener_is_passed_over() {
        let port = Port::reserve();
        let (number, _listener) = (port.number(), TcpListener::bind(port.socket_addr()).unwrap());
        drop(port);
        assert!(Port::claim(number).is_none());
    }
}
