//! The options that say where the ensemble is and how to log in, and connecting with them.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use consort_config::read_text;
use futures::future::join_all;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use zookeeper_client::{
    Client, Connector, Error as ZkError, SaslOptions, SessionState, TlsOptions,
};

use crate::exit::{self, failure};

const DEFAULT_PORT: u16 = 2181;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
#[group(skip)]
pub struct Options {
    /// The ensemble, as HOST[:PORT],... with an optional /CHROOT
    #[arg(long, global = true, env = "CONSORT_SERVER", value_name = "HOSTS")]
    #[arg(default_value = "127.0.0.1:2181")]
    pub server: String,
    /// How long to try to reach it
    #[arg(long, global = true, env = "CONSORT_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "5s", value_parser = parse_duration)]
    pub timeout: Duration,
    /// How long the session outlives a lost connection
    #[arg(long, global = true, env = "CONSORT_SESSION_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = parse_duration)]
    pub session_timeout: Duration,
    /// An identity such as digest:USER:PASSWORD; may be repeated
    #[arg(long, global = true, env = "CONSORT_AUTH", hide_env_values = true)]
    #[arg(value_name = "SCHEME:SECRET")]
    auth: Vec<String>,
    /// A file of such identities, one a line
    #[arg(long, global = true, env = "CONSORT_AUTH_FILE", value_name = "FILE")]
    auth_file: Option<PathBuf>,
    /// Log in with SASL DIGEST-MD5
    #[arg(long, global = true, env = "CONSORT_SASL", hide_env_values = true)]
    #[arg(value_name = "USER:PASSWORD")]
    sasl: Option<String>,
    /// A file that holds USER:PASSWORD for SASL
    #[arg(long, global = true, env = "CONSORT_SASL_FILE", value_name = "FILE")]
    sasl_file: Option<PathBuf>,
    /// Failing those, log in with SASL as `super`, whose password is in this file
    #[arg(long, global = true, env = "CONSORT_SUPER_PASSWORD_FILE", value_name = "FILE")]
    super_password_file: Option<PathBuf>,
    /// Use TLS, trusting the certificates in this PEM file
    #[arg(long, global = true, env = "CONSORT_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The client certificate, in PEM
    #[arg(long, global = true, env = "CONSORT_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, unless the certificate's file holds it
    #[arg(long, global = true, env = "CONSORT_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

/// A positive duration such as `500ms` or `2m`. A bare number could mean either unit.
pub fn parse_duration(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(20 * 24 * 3600);
    let duration = humantime::parse_duration(text)?;
    anyhow::ensure!(!duration.is_zero() && duration <= LONGEST, "must be above 0 and at most 20d");
    Ok(duration)
}

/// One server's client port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl std::str::FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
            _ => (text, Some(DEFAULT_PORT)),
        };
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let valid = ServerName::try_from(bare.unwrap_or(host)).is_ok();
        match port {
            Some(port @ 1..) if valid && (bare.is_some() || !host.contains(':')) => {
                Ok(Self { host: bare.unwrap_or(host).to_owned(), port })
            }
            _ => Err(failure(exit::USAGE, format!("{text:?} is not HOST[:PORT] or [IPV6][:PORT]"))),
        }
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

/// A stream that can be read and written, since a trait object can name only one of the two traits.
pub trait Duplex: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Duplex for T {}

/// A connection to a client port, over TLS if that was asked for.
pub type Stream = Pin<Box<dyn Duplex>>;

/// The PEM texts that the TLS options name.
pub struct TlsPems {
    pub ca: String,
    /// Certificate chain and key.
    pub identity: Option<(String, String)>,
}

impl Options {
    /// The same identities, at another ensemble.
    pub fn at(&self, server: &str) -> Self {
        Self { server: server.to_owned(), ..self.clone() }
    }

    fn hosts_and_chroot(&self) -> (&str, &str) {
        let server = self.server.trim();
        server.split_at(server.find('/').unwrap_or(server.len()))
    }

    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        self.hosts_and_chroot().0.split(',').map(|host| host.trim().parse()).collect()
    }

    /// Empty, or a path with no trailing slash.
    pub fn chroot(&self) -> &str {
        self.hosts_and_chroot().1.trim_end_matches('/')
    }

    /// Each identity as its scheme and secret.
    pub fn identities(&self) -> Result<Vec<(String, String)>> {
        let file = self.auth_file.as_deref().map(read_text).transpose()?.unwrap_or_default();
        let given = self.auth.iter().map(String::as_str).chain(file.lines());
        let given = given.filter(|line| !line.trim().is_empty());
        given.map(|line| split_secret(line, "an identity must be SCHEME:SECRET")).collect()
    }

    /// The user and password to log in with, from the first of the SASL options that is given.
    pub fn sasl(&self) -> Result<Option<(String, String)>> {
        let text = match (&self.sasl, &self.sasl_file) {
            (None, None) => match &self.super_password_file {
                Some(path) => format!("super:{}", read_text(path)?),
                None => return Ok(None),
            },
            (Some(text), None) => text.clone(),
            (None, Some(path)) => read_text(path)?,
            (Some(_), Some(_)) => {
                bail!(failure(exit::USAGE, "give --sasl or --sasl-file, not both"))
            }
        };
        let line = text.lines().next().unwrap_or_default();
        split_secret(line, "a SASL login must be USER:PASSWORD").map(Some)
    }

    /// Reads the files that the TLS options name. `None` if TLS was not asked for.
    pub fn tls_pems(&self) -> Result<Option<TlsPems>> {
        let identity = match (&self.tls_cert, &self.tls_key) {
            (None, None) => None,
            (Some(cert), key) => Some((read_text(cert)?, read_text(key.as_ref().unwrap_or(cert))?)),
            (None, Some(_)) => bail!(failure(exit::USAGE, "--tls-key needs --tls-cert")),
        };
        match &self.tls_ca {
            Some(ca) => Ok(Some(TlsPems { ca: read_text(ca)?, identity })),
            None if identity.is_some() => Err(failure(exit::USAGE, "--tls-cert needs --tls-ca")),
            None => Ok(None),
        }
    }

    fn connector(&self) -> Result<Connector> {
        let mut connector =
            Client::connector().with_fail_eagerly().with_session_timeout(self.session_timeout);
        for (scheme, secret) in self.identities()? {
            connector = connector.with_auth(&scheme, secret.as_bytes());
        }
        if let Some((user, password)) = self.sasl()? {
            connector = connector.with_sasl(SaslOptions::digest_md5(user, password));
        }
        if let Some(TlsPems { ca, identity }) = self.tls_pems()? {
            let mut tls = TlsOptions::new().with_pem_ca(&ca)?;
            if let Some((cert, key)) = identity {
                tls = tls.with_pem_identity(&cert, &key)?;
            }
            connector = connector.with_tls(tls);
        }
        Ok(connector)
    }

    /// Opens a session. End it with [`close`], or it lingers until it expires.
    pub async fn connect(&self) -> Result<Client> {
        // Built first, because its errors name the file at fault.
        let dialer = self.dialer()?;
        let (connector, endpoints) = (self.connector()?, self.endpoints()?);
        let scheme = if self.tls_ca.is_some() { "tcp+tls" } else { "tcp" };
        let hosts: Vec<_> = endpoints.iter().map(|host| format!("{scheme}://{host}")).collect();
        let cluster = hosts.join(",") + self.chroot();
        let attempts = async {
            loop {
                match connector.clone().connect(&cluster).await {
                    Err(ZkError::NoHosts | ZkError::Timeout) => sleep(self.timeout / 25).await,
                    outcome => return outcome,
                }
            }
        };
        if let Ok(outcome) = timeout(self.timeout, attempts).await {
            return outcome.with_context(|| format!("cannot open a session on {}", self.server));
        }
        let reasons = join_all(endpoints.iter().map(|endpoint| dialer.diagnose(endpoint))).await;
        Err(failure(exit::UNAVAILABLE, format!("cannot open a session: {}", reasons.join("; "))))
    }

    /// Prepares plain connections to client ports, which bypass the client library.
    pub fn dialer(&self) -> Result<Dialer> {
        let Some(TlsPems { ca, identity }) = self.tls_pems()? else {
            return Ok(Dialer { tls: None });
        };
        let certificates = |pem: &str| {
            let found = CertificateDer::pem_slice_iter(pem.as_bytes());
            found.collect::<Result<Vec<_>, _>>().ok().filter(|found| !found.is_empty())
        };
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&ca).context("--tls-ca: no PEM certificate")?);
        let builder = rustls::ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match identity {
            None => builder.with_no_client_auth(),
            Some((cert, key)) => {
                let chain = certificates(&cert).context("--tls-cert: no PEM certificate")?;
                let key = PrivateKeyDer::from_pem_slice(key.as_bytes());
                let key = key.context("--tls-key: no unencrypted PEM private key")?;
                builder.with_client_auth_cert(chain, key).context("--tls-cert and --tls-key")?
            }
        };
        Ok(Dialer { tls: Some(Arc::new(config).into()) })
    }
}

/// Opens connections to client ports with no session, for four-letter words and the benchmark.
#[derive(Clone)]
pub struct Dialer {
    tls: Option<tokio_rustls::TlsConnector>,
}

impl Dialer {
    pub async fn dial(&self, endpoint: &Endpoint) -> Result<Stream> {
        let tcp = TcpStream::connect((endpoint.host.as_str(), endpoint.port)).await?;
        tcp.set_nodelay(true)?;
        Ok(match &self.tls {
            None => Box::pin(tcp),
            Some(tls) => {
                let name = ServerName::try_from(endpoint.host.clone())?;
                Box::pin(tls.connect(name, tcp).await.context("TLS handshake")?)
            }
        })
    }

    /// Sends a four-letter word, and returns the answer.
    pub async fn four_letter_word(
        &self,
        endpoint: &Endpoint,
        word: &str,
        time_limit: Duration,
    ) -> Result<String> {
        const LONGEST_ANSWER: u64 = 1 << 20;
        let deadline = Instant::now() + time_limit;
        let mut stream =
            timeout_at(deadline, self.dial(endpoint)).await.ok().context("no answer")??;
        let exchange = async {
            stream.write_all(word.as_bytes()).await?;
            stream.flush().await?;
            let mut answer = Vec::new();
            // Servers close abruptly once they have answered.
            match stream.take(LONGEST_ANSWER).read_to_end(&mut answer).await {
                Err(error) if answer.is_empty() => Err(error.into()),
                _ => Ok(String::from_utf8_lossy(&answer).into_owned()),
            }
        };
        // A TLS port waits for more than four bytes before it objects.
        let likely_cause =
            if self.tls.is_none() { "be stalled, or may need TLS" } else { "be stalled" };
        let answer = timeout_at(deadline, exchange).await.ok();
        answer.with_context(|| format!("connected, but no answer; it may {likely_cause}"))?
    }

    /// Why `endpoint` gave no session, which the client library does not tell.
    async fn diagnose(&self, endpoint: &Endpoint) -> String {
        let reason = match self.four_letter_word(endpoint, "srvr", Duration::from_secs(1)).await {
            Err(error) => format!("{error:#}"),
            Ok(answer) if answer.contains("not currently serving") => "it has no quorum".into(),
            Ok(answer) if answer.contains("Mode: read-only") => "it has no quorum".into(),
            Ok(answer) if answer.contains("Mode: ") => "it serves, but gave no session".into(),
            Ok(_) => "it hung up; it may need TLS, be full, or not be a client port".into(),
        };
        format!("{endpoint}: {reason}")
    }
}

/// Ends the session, so that its ephemeral nodes go now. `client` must have no other clone.
pub async fn close(client: Client) {
    let mut states = client.state_watcher();
    drop(client);
    let closed = async {
        while states.state() == SessionState::SyncConnected {
            states.changed().await;
        }
    };
    // A session that cannot be closed expires by itself.
    timeout(Duration::from_secs(2), closed).await.ok();
}

/// Splits at the first colon. The error leaves `text` out, as it may be a password.
fn split_secret(text: &str, expected: &str) -> Result<(String, String)> {
    let (name, secret) = text.split_once(':').ok_or_else(|| failure(exit::USAGE, expected))?;
    Ok((name.trim().to_owned(), secret.to_owned()))
}
