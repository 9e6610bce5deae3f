//! Turns a TCP connection into a link with a known member, or refuses it.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use consort_admin::MEMBER_NAME;
use consort_config::{Address, Deployment};
use consort_security::{Certificate, Tls};
use consort_zab::{MemberId, Version};
use futures::FutureExt;
use futures::future::{join_all, select_ok};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::timeout;

use super::directory::Directory;
use super::hello::{Extension, Greeting, Hello};
use super::home::Home;
use crate::logic::dialling::{HANDSHAKE_LIMIT, Origin};
use crate::runtime::shared::Shared;

/// The kernel holds no more than this of a link's unsent output. The rest waits in the link's own
/// queue, where urgent messages can overtake it.
const KERNEL_UNSENT_BYTES: u32 = 128 << 10;
const TLS_BUFFER_BYTES: usize = 96 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// A peer that takes a connection and says nothing for this long is presumably loading its data.
const LOADING_AFTER: Duration = Duration::from_millis(250);
const MAX_WARNINGS: usize = 256;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(super) struct Established {
    pub peer: MemberId,
    pub origin: Origin,
    pub newest_version: Version,
    pub stream: Box<dyn Stream>,
}

/// What the connections of one dial share.
struct Attempt<'a> {
    peer: MemberId,
    is_loading: &'a (dyn Fn() + Sync),
    /// Two addresses may lead to the same peer. If both said hello, the peer would keep the later
    /// link and this member the earlier, and each would close the other's.
    turn_to_greet: tokio::sync::Mutex<()>,
}

pub(super) struct Handshaker {
    me: MemberId,
    boot: u64,
    newest_version: Version,
    home: Home,
    local: Option<SocketAddr>,
    tls: Option<Tls>,
    managed: bool,
    verify_server_names: bool,
    verify_client_names: bool,
    directory: Arc<Mutex<Directory>>,
    warnings: Mutex<BTreeSet<String>>,
}

impl Handshaker {
    pub fn new(
        shared: &Shared,
        local: Option<SocketAddr>,
        directory: Arc<Mutex<Directory>>,
    ) -> Self {
        let config = &shared.config;
        let tls = config.peers.tls.as_ref();
        Self {
            me: config.id,
            boot: rand::random(),
            newest_version: shared.newest_version,
            home: Home::from_environment(),
            local,
            tls: shared.security.peer_tls.clone(),
            managed: config.deployment == Deployment::Managed,
            verify_server_names: tls.is_some_and(|tls| tls.verify_server_names),
            verify_client_names: tls.is_some_and(|tls| tls.verify_client_names),
            directory,
            warnings: Mutex::default(),
        }
    }

    /// Tries every address of `peer` at once, resolving names afresh. Calls `is_loading` if one of
    /// them takes the connection and leaves it unanswered, or holds history of a later version.
    pub async fn dial(
        &self,
        peer: MemberId,
        is_loading: &(dyn Fn() + Sync),
    ) -> Option<Established> {
        let (names, hint) = {
            let directory = self.directory.lock();
            (directory.addresses_to_dial(peer), directory.hints().get(&peer).copied())
        };
        let (names, foreign): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| self.home.includes(name));
        for name in foreign {
            self.warn_once(format!("{name} is not dialled, as it lies outside this member's home"));
        }
        let dialled = &Mutex::new(BTreeSet::from_iter(hint));
        let attempt = &Attempt { peer, is_loading, turn_to_greet: tokio::sync::Mutex::new(()) };
        let by_name = names.into_iter().map(|name| {
            async move {
                for address in resolve(&name).await {
                    let is_new = dialled.lock().insert(address);
                    if is_new && let Some(established) = self.dial_at(address, attempt).await {
                        return Ok(established);
                    }
                }
                Err(())
            }
            .boxed()
        });
        let by_hint = async { self.dial_at(hint.ok_or(())?, attempt).await.ok_or(()) }.boxed();
        let attempts = select_ok(by_name.chain([by_hint]));
        Some(timeout(HANDSHAKE_LIMIT, attempts).await.ok()?.ok()?.0)
    }

    async fn dial_at(&self, at: SocketAddr, attempt: &Attempt<'_>) -> Option<Established> {
        let Attempt { peer, is_loading, ref turn_to_greet } = *attempt;
        let stream = timeout(CONNECT_LIMIT, self.connect(at)).await.ok()?.ok()?;
        let greeting = async {
            let (mut stream, certificate) = self.secure(stream, true).await?;
            let _turn = turn_to_greet.lock().await;
            // Up to here the peer knows nothing of this dial, so dropping it costs neither side.
            if self.directory.lock().is_linked(peer) {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            self.write_hello(&mut stream, peer).await?;
            let hello = self.read_hello(&mut stream).await?;
            let from = hello.greeting.from;
            if from != peer {
                return Err(io::Error::other(format!("it is member {from}, not {peer}")));
            }
            self.check_certificate(peer, certificate, self.verify_server_names)?;
            if hello.oldest_version > self.newest_version {
                is_loading();
            }
            self.check_versions(&hello)?;
            Ok(self.admit(hello, at.ip(), self.me, stream))
        };
        let mut greeting = pin!(greeting);
        let outcome = match timeout(LOADING_AFTER, &mut greeting).await {
            Ok(outcome) => outcome,
            Err(_) => {
                is_loading();
                greeting.await
            }
        };
        self.log_if_refused(at.ip(), outcome)
    }

    async fn connect(&self, to: SocketAddr) -> io::Result<TcpStream> {
        let socket = if to.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // The peer knows this member by the address that it listens on.
        let source = self.local.map(|local| local.ip());
        if let Some(ip) = source.filter(|ip| !ip.is_unspecified() && ip.is_ipv4() == to.is_ipv4()) {
            socket.bind((ip, 0).into())?;
        }
        socket.set_nodelay(true)?;
        socket.connect(to).await
    }

    pub async fn answer(&self, stream: TcpStream, from: SocketAddr) -> Option<Established> {
        let greeting = async {
            let (mut stream, certificate) = self.secure(stream, false).await?;
            let hello = self.read_hello(&mut stream).await?;
            let peer = hello.greeting.from;
            self.check_certificate(peer, certificate, self.verify_client_names)?;
            if self.tls.is_none() {
                self.check_source(peer, from.ip()).await?;
            }
            self.write_hello(&mut stream, peer).await?;
            // After the answer, from which a caller of another release learns why it is refused.
            self.check_versions(&hello)?;
            Ok(self.admit(hello, from.ip(), peer, stream))
        };
        self.log_if_refused(from.ip(), timeout(HANDSHAKE_LIMIT, greeting).await.ok()?)
    }

    async fn secure(
        &self,
        stream: TcpStream,
        dialled: bool,
    ) -> io::Result<(Box<dyn Stream>, Option<Certificate>)> {
        SockRef::from(&stream).set_tcp_notsent_lowat(KERNEL_UNSENT_BYTES)?;
        let (stream, certificate) = match &self.tls {
            None => return Ok((Box::new(stream), None)),
            Some(tls) if dialled => tls.connect(buffered(stream)).await?,
            Some(tls) => tls.accept(buffered(stream)).await?,
        };
        Ok((Box::new(stream), certificate))
    }

    async fn write_hello(&self, stream: &mut impl Stream, to: MemberId) -> io::Result<()> {
        let (hints, oldest_version) = {
            let directory = self.directory.lock();
            (directory.hints().clone(), directory.ensemble_version())
        };
        let port = self.local.map_or(0, |local| local.port());
        let hello = Hello {
            oldest_version,
            greeting: Greeting { from: self.me, to, boot: self.boot, port, hints },
            extension: Extension {
                newest_version: self.newest_version,
                home: self.home.announced(),
            },
        };
        stream.write_all(&hello.encode()).await
    }

    async fn read_hello(&self, stream: &mut impl Stream) -> io::Result<Hello> {
        let hello = Hello::read(stream).await?;
        let Greeting { from, to, .. } = hello.greeting;
        if to != self.me || from == self.me {
            let problem = format!("it is member {from} calling {to}, and this is {}", self.me);
            return Err(io::Error::other(problem));
        }
        self.home.check_peer(hello.extension.home.as_deref())?;
        Ok(hello)
    }

    fn check_versions(&self, hello: &Hello) -> io::Result<()> {
        hello.check_versions(self.directory.lock().ensemble_version(), self.newest_version)
    }

    fn check_certificate(
        &self,
        peer: MemberId,
        proof: Option<Certificate>,
        verify_name: bool,
    ) -> io::Result<()> {
        let names = self.directory.lock().addresses(peer);
        let problem = match proof {
            None if self.tls.is_none() => return Ok(()),
            None => "it has no certificate".to_owned(),
            Some(proof) if self.managed && proof.has_name(MEMBER_NAME) => return Ok(()),
            Some(_) if self.managed => format!("its certificate lacks the name {MEMBER_NAME}"),
            Some(_) if !verify_name => return Ok(()),
            Some(proof) if names.iter().any(|name| proof.is_valid_for(&name.host)) => return Ok(()),
            Some(_) => format!("its certificate is not for the host in the server.{peer} line"),
        };
        Err(io::Error::other(problem))
    }

    async fn check_source(&self, peer: MemberId, source: IpAddr) -> io::Result<()> {
        let names = self.directory.lock().addresses(peer);
        let resolved = join_all(names.iter().map(resolve)).await;
        if resolved.iter().flatten().any(|address| address.ip().to_canonical() == source) {
            return Ok(());
        }
        Err(io::Error::other(format!("no server.{peer} line resolves to its address")))
    }

    fn admit(&self, hello: Hello, ip: IpAddr, dialler: u8, stream: Box<dyn Stream>) -> Established {
        let Greeting { from: peer, boot, port, hints, .. } = hello.greeting;
        if self.tls.is_some() {
            let mut directory = self.directory.lock();
            for (id, address) in hints {
                if !directory.hints().contains_key(&id) {
                    directory.hint(id, address);
                }
            }
            directory.hint(peer, (ip, port).into());
        }
        let (origin, newest_version) = (Origin { boot, dialler }, hello.extension.newest_version);
        Established { peer, origin, newest_version, stream }
    }

    fn log_if_refused(&self, ip: IpAddr, outcome: io::Result<Established>) -> Option<Established> {
        let error = match outcome {
            Ok(established) => return Some(established),
            Err(error) => error,
        };
        let warning = format!("no link with {ip}: {error}");
        if error.kind() == io::ErrorKind::Other {
            self.warn_once(warning);
        } else {
            tracing::debug!("{warning}");
        }
        None
    }

    /// Warns of each thing once, as a refused peer comes back every second.
    fn warn_once(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WARNINGS && warnings.insert(warning.clone()) {
            tracing::warn!("{warning}");
        } else {
            tracing::debug!("{warning}");
        }
    }
}

/// TLS reads a record at a time, and a large proposal is many records. Writes have no buffer, as
/// OpenSSL would fail a handshake whose flush had to wait, and no urgent frame could overtake it.
fn buffered(stream: TcpStream) -> BufReader<TcpStream> {
    BufReader::with_capacity(TLS_BUFFER_BYTES, stream)
}

async fn resolve(name: &Address) -> Vec<SocketAddr> {
    lookup_host((name.host.as_str(), name.port)).await.into_iter().flatten().collect()
}
