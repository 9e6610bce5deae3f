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
use crate::Handle;
use crate::logic::memory::Shares;
use crate::logic::service::Arrival;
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
        let door = Arc::new(Door::new(member.config()));
        let tls = member.security().client_tls.clone();
        let ports = self.plain.map(|port| (port, None)).into_iter();
        let ports = ports.chain(self.secure.map(|port| (port, tls)));
        ports.map(|(port, tls)| accept(port, tls, door.clone(), member.clone())).collect()
    }
}

async fn accept(listener: TcpListener, tls: Option<Tls>, door: Arc<Door>, member: Handle) {
    let unsent_bytes = Shares::of(member.config()).socket;
    loop {
        let (stream, from) = net::accept(&listener).await;
        if let Some(pass) = door.enter(from.ip()) {
            // The kernel's buffers count against a cgroup's limit too. This keeps what a slow
            // client has yet to take in ours, where the clients' budget sees it.
            SockRef::from(&stream).set_tcp_notsent_lowat(unsent_bytes).ok();
            let (tls, member) = (tls.clone(), member.clone());
            tokio::spawn(async move {
                if let Err(error) = identify(stream, from, tls, member).await {
                    pass.0.inside.lock().failed_handshakes.note(from.ip(), format_args!("{error}"));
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
struct Door {
    per_address: usize,
    total: usize,
    inside: Mutex<Inside>,
}

#[derive(Default)]
struct Inside {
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

struct Pass(Arc<Door>, IpAddr);

impl Door {
    fn new(config: &Config) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let room = descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(descriptors / 2);
        Self {
            per_address: config.clients.max_per_address.unwrap_or(usize::MAX),
            total: config.clients.max_total.unwrap_or(usize::MAX).min(room as usize),
            inside: Mutex::default(),
        }
    }

    fn enter(self: &Arc<Self>, ip: IpAddr) -> Option<Pass> {
        let mut inside = self.inside.lock();
        let limit = match inside.by_address.get(&ip) {
            Some(&open) if open >= self.per_address => "maxClientCnxns",
            _ if inside.total >= self.total => "maxCnxns, or the limit on open files,",
            _ => {
                inside.total += 1;
                *inside.by_address.entry(ip).or_default() += 1;
                return Some(Pass(self.clone(), ip));
            }
        };
        inside.over_limit.note(ip, format_args!("{limit} has been reached"));
        None
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut inside = self.0.inside.lock();
        inside.total -= 1;
        if let Entry::Occupied(mut open) = inside.by_address.entry(self.1) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}
