//! The client ports: who gets in, and as whom.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Arguments;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use consort_config::{Config, Listen};
use consort_security::{Tls, confirmed_host_name};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use super::client;
use crate::Fatal;
use crate::logic::memory::Shares;
use crate::logic::service::Arrival;
use crate::runtime::handle::Handle;
use crate::runtime::net;

const TLS_LIMIT: Duration = Duration::from_secs(10);
/// File descriptors that clients may not take, so that the log and the peers always have some.
const RESERVED_DESCRIPTORS: u64 = 256;

pub(super) struct Ports {
    plain: Option<TcpListener>,
    secure: Option<TcpListener>,
}

impl Ports {
    pub fn open(config: &Config) -> Result<Self, Fatal> {
        let open = |key, at: &Listen| -> Result<_, Fatal> {
            let listener = TcpListener::from_std(net::listen(key, at, config.clients.backlog)?)?;
            tracing::info!("listening for clients on {at}");
            Ok(listener)
        };
        let clients = &config.clients;
        Ok(Self {
            plain: clients.plain.as_ref().map(|at| open("clientPort", at)).transpose()?,
            secure: clients.secure.as_ref().map(|at| open("secureClientPort", at)).transpose()?,
        })
    }

    /// Dropping the result closes the ports, and leaves the connections open.
    pub fn serve(self, member: &Handle) -> JoinSet<()> {
        let limits = Arc::new(ConnectionLimits::new(member.config()));
        let tls = member.security().client_tls.clone();
        let ports = self.plain.map(|port| (port, None)).into_iter();
        let ports = ports.chain(self.secure.map(|port| (port, tls)));
        ports.map(|(port, tls)| accept(port, tls, limits.clone(), member.clone())).collect()
    }
}

async fn accept(
    listener: TcpListener,
    tls: Option<Tls>,
    limits: Arc<ConnectionLimits>,
    member: Handle,
) {
    let unsent_bytes = Shares::of(member.config()).socket;
    loop {
        let (stream, from) = net::accept(&listener).await;
        if let Some(permit) = limits.admit(from.ip()) {
            // The kernel's buffers count against a cgroup's limit too. This keeps what a slow
            // client has yet to take in ours, where the clients' budget sees it.
            SockRef::from(&stream).set_tcp_notsent_lowat(unsent_bytes).ok();
            let (tls, member) = (tls.clone(), member.clone());
            tokio::spawn(async move {
                if let Err(error) = identify(stream, from, tls, member).await {
                    permit
                        .limits
                        .open_connections
                        .lock()
                        .failed_handshakes
                        .note(from.ip(), format_args!("{error}"));
                }
            });
        }
    }
}

async fn identify(
    stream: TcpStream,
    from: SocketAddr,
    tls: Option<Tls>,
    member: Handle,
) -> io::Result<()> {
    let mut arrival = Arrival::from(from);
    if member.config().auth.host_acl {
        arrival.host = spawn_blocking(move || confirmed_host_name(from.ip())).await.ok().flatten();
    }
    if let Some(tls) = tls {
        let (stream, certificate) = timeout(TLS_LIMIT, Box::pin(tls.accept(stream))).await??;
        arrival.x509 = certificate.and_then(|proof| member.security().users.x509(&proof));
        Box::pin(client::serve(stream, arrival, member)).await;
    } else {
        client::serve(stream, arrival, member).await;
    }
    Ok(())
}

/// Counts connections against `maxClientCnxns` and `maxCnxns`.
struct ConnectionLimits {
    per_address: usize,
    total: usize,
    open_connections: Mutex<OpenConnections>,
}

#[derive(Default)]
struct OpenConnections {
    by_address: HashMap<IpAddr, usize>,
    total: usize,
    over_limit: Refusals,
    failed_handshakes: Refusals,
}

/// A refused client comes straight back, and must not flood the log.
#[derive(Default)]
struct Refusals(u64);

impl Refusals {
    fn note(&mut self, ip: IpAddr, why: Arguments) {
        self.0 += 1;
        if self.0 <= 16 || self.0.is_power_of_two() {
            tracing::warn!(refusals = self.0, "refused {ip}: {why}");
        }
    }
}

/// Counts as one open connection until it is dropped.
struct Permit {
    limits: Arc<ConnectionLimits>,
    ip: IpAddr,
}

impl ConnectionLimits {
    fn new(config: &Config) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(descriptors / 2);
        Self {
            per_address: config.clients.max_per_address.unwrap_or(usize::MAX),
            total: config.clients.max_total.unwrap_or(usize::MAX).min(room as usize),
            open_connections: Mutex::default(),
        }
    }

    fn admit(self: &Arc<Self>, ip: IpAddr) -> Option<Permit> {
        let mut open_connections = self.open_connections.lock();
        let from_this_address = open_connections.by_address.get(&ip).copied();
        let limit = if from_this_address.is_some_and(|open| open >= self.per_address) {
            "maxClientCnxns"
        } else if open_connections.total >= self.total {
            "maxCnxns, or the limit on open files,"
        } else {
            open_connections.total += 1;
            *open_connections.by_address.entry(ip).or_default() += 1;
            return Some(Permit { limits: self.clone(), ip });
        };
        open_connections.over_limit.note(ip, format_args!("{limit} has been reached"));
        None
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut open_connections = self.limits.open_connections.lock();
        open_connections.total -= 1;
        if let Entry::Occupied(mut open) = open_connections.by_address.entry(self.ip) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}
