//! The settings of one member.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Listen, Server, Tls};

/// Everything that one member is told at start-up. It displays as its effective settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The myid. A standalone server that was given none is 1.
    pub id: u8,
    /// Whether it has peers, and who decides the membership.
    pub deployment: Deployment,
    /// Where its data is kept.
    pub storage: Storage,
    /// The client ports, and the limits on clients.
    pub clients: Clients,
    /// How much memory it may use.
    pub memory: Memory,
    /// The bounds on session timeouts.
    pub sessions: Sessions,
    /// The other members, and how to reach them.
    pub peers: Peers,
    /// How clients prove who they are.
    pub auth: Auth,
    /// The plain, read-only ports that serve `/metrics`, `/healthz`, `/readyz` and `/status`.
    pub http: Vec<HttpPort>,
    /// The mutual-TLS admin API. When it is set, so is `peers.tls`.
    pub admin: Option<Listen>,
    /// `4lw.commands.whitelist`: the four-letter words that are answered.
    pub words: Whitelist,
    /// `enforceQuota`: hard quota limits refuse writes. `None` if the key is not given, which means
    /// yes from ensemble version 2.
    pub enforce_quota: Option<bool>,
    /// `extendedTypesEnabled`: TTL nodes may be created.
    pub extended_types: bool,
    /// How long a container must have been empty before it is deleted.
    pub container_check_interval: Duration,
    /// The member agrees to no later ensemble version, so that an upgrade can still be reverted.
    pub max_ensemble_version: Option<u32>,
    /// How long clients are still served after a request to stop.
    pub shutdown_delay: Duration,
    /// Each key in use with its value, defaults included and secrets hidden.
    pub effective: Vec<(String, String)>,
    /// What was in the file but has no effect.
    pub ignored: Vec<Ignored>,
}

/// Whether a server has peers, and who decides its ensemble's membership.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployment {
    /// A lone voter with no peer port.
    Standalone,
    /// An ensemble whose first members are those of the `server.N` lines. This member has a line.
    Ensemble,
    /// An ensemble that only the admin API founds and changes. Lines are just an address book.
    Managed,
}

/// Where a member keeps its data, and how much of it.
#[derive(Clone, Debug)]
pub struct Storage {
    /// `dataDir`: holds `myid`, the state file and the snapshots.
    pub data_dir: PathBuf,
    /// `dataLogDir`, or else the data directory.
    pub log_dir: PathBuf,
    /// `db.autocreate`: how many blank members it takes to found an ensemble. If true, a majority.
    /// If not given, every voter. If false, as when managed, they never found one by themselves.
    pub autocreate: Option<bool>,
    /// `datadir.autocreate`: the member may start on directories that nobody has prepared.
    pub create_directories: bool,
    /// `snapCount`: take a snapshot at least every so many transactions.
    pub snap_count: Option<u64>,
    /// `autopurge.snapRetainCount`: how many snapshots a purge keeps; 3 or more.
    pub snapshots_kept: usize,
}

/// Where clients connect, and the limits on them.
#[derive(Clone, Debug)]
pub struct Clients {
    /// `clientPort` and `clientPortAddress`: the port without TLS, if there is one.
    pub plain: Option<Listen>,
    /// The TLS port. It is set exactly when `tls` is.
    pub secure: Option<Listen>,
    /// The `ssl.*` settings of the TLS port.
    pub tls: Option<Tls>,
    /// `clientPortListenBacklog`: how many connections may wait to be accepted. `None` leaves it to
    /// the server.
    pub backlog: Option<u32>,
    /// `maxClientCnxns`; `None` is no limit.
    pub max_per_address: Option<usize>,
    /// `maxCnxns`; `None` leaves the bound to the server.
    pub max_total: Option<usize>,
    /// `jute.maxbuffer`: the longest request frame accepted.
    pub max_frame: usize,
    /// `consort.maxPathLength`: the longest path that may be created, in bytes.
    pub max_path: u64,
    /// Serve reads, without a quorum, to clients that ask for that.
    pub read_only_mode: bool,
}

/// Amounts of memory, in bytes.
#[derive(Clone, Debug)]
pub struct Memory {
    /// `consort.memoryLimit`: all that the member may use. `None` leaves it to find that out.
    pub limit: Option<u64>,
    /// `consort.clientMemory`: what its clients may hold. `None` is a share of the limit.
    pub clients: Option<u64>,
}

/// The range into which a client's session timeout is forced.
#[derive(Clone, Debug)]
pub struct Sessions {
    /// `tickTime`: the unit from which the default bounds are derived.
    pub tick: Duration,
    /// `minSessionTimeout`; by default, 2 ticks.
    pub min_timeout: Duration,
    /// `maxSessionTimeout`; by default, 20 ticks.
    pub max_timeout: Duration,
}

/// How a member reaches the rest of its ensemble.
#[derive(Clone, Debug)]
pub struct Peers {
    /// The `server.N` lines. Empty when standalone.
    pub servers: BTreeMap<u8, Server>,
    /// Where peers are heard; `None` when standalone.
    pub listen: Option<Listen>,
    /// The `ssl.quorum.*` settings; `None` unless `sslQuorum` is on.
    pub tls: Option<Tls>,
    /// Clients may use the `reconfig` opcode. Never so when managed.
    pub reconfig: bool,
}

/// How clients prove who they are, and who is the super user.
#[derive(Clone, Debug)]
pub struct Auth {
    /// `skipACL`: no permission is checked.
    pub skip_acl: bool,
    /// The `host` scheme is on, at the cost of a reverse lookup for each connection.
    pub host_acl: bool,
    /// Unless this is empty, a connection needs an identity in one of these schemes.
    pub required_schemes: Vec<String>,
    /// `None` when the `digest` scheme is turned off.
    pub digest: Option<DigestAlgorithm>,
    /// `DigestAuthenticationProvider.superDigest`: the `user:hash` that skips every check.
    pub super_digest: Option<SecretSource>,
    /// `java.security.auth.login.config`: a JAAS file that lists SASL users.
    pub jaas_file: Option<PathBuf>,
    /// `sasl.serverconfig`: the section of that file to read; by default, `Server`.
    pub jaas_section: String,
    /// Each file is a SASL user: its name is the user's, and it holds the password.
    pub users_dir: Option<PathBuf>,
    /// Holds the password of the super user called `super`, for both SASL and `digest`.
    pub super_password_file: Option<PathBuf>,
    /// `superUser`: the SASL users who skip every check.
    pub sasl_super_users: Vec<String>,
    /// The password of the SASL user called `super`.
    pub sasl_super_password: Option<Secret>,
    /// The certificate subject that skips every check.
    pub x509_super_user: Option<String>,
}

impl Auth {
    /// The files and directories that SASL users come from. With none, there is no SASL.
    pub fn sasl_sources(&self) -> Vec<PathBuf> {
        let all = [&self.jaas_file, &self.users_dir, &self.super_password_file];
        all.into_iter().flatten().cloned().collect()
    }
}

/// The hash in the ids of the `digest` scheme: `DigestAuthenticationProvider.digestAlg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DigestAlgorithm {
    /// SHA-1, which is ZooKeeper's default.
    Sha1,
    /// SHA-256, of the SHA-2 family.
    Sha256,
    /// SHA3-256, of the SHA-3 family.
    Sha3_256,
}

/// A plain HTTP port for metrics, probes and status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpPort {
    /// Its address and number.
    pub listen: Listen,
    /// The file names this port. If it is only the default, the server can do without it.
    pub named: bool,
}

/// The four-letter words that are answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whitelist(pub(crate) BTreeSet<String>);

impl Whitelist {
    /// Whether `word` is listed, by name or by `*`.
    pub fn allows(&self, word: &str) -> bool {
        self.0.contains(word) || self.0.contains("*")
    }
}

/// A key that was accepted but has no effect, to be reported at start-up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    /// The key, or a pattern such as `ssl.*` for a group of them.
    pub key: String,
    /// Why it has no effect.
    pub reason: String,
}

impl fmt::Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is ignored: {}", self.key.escape_debug(), self.reason)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let deployment = match self.deployment {
            Deployment::Standalone => "standalone",
            Deployment::Ensemble => "member of an ensemble",
            Deployment::Managed => "member of a managed ensemble",
        };
        writeln!(f, "# myid {}, {deployment}", self.id)?;
        for (key, value) in &self.effective {
            writeln!(f, "{key}={value}")?;
        }
        self.ignored.iter().try_for_each(|ignored| writeln!(f, "# {ignored}"))
    }
}

/// Text that must not reach a log. It has no `==`, which would not take constant time.
#[derive(Clone, Default)]
pub struct Secret(String);

impl Secret {
    /// The text itself, which the caller must keep out of logs and errors.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// A secret given in `zoo.cfg` itself, or in a file that may change.
#[derive(Clone, Debug)]
pub enum SecretSource {
    /// The secret itself, fixed until the next start.
    Inline(Secret),
    /// A file that holds it, and is read again when it changes.
    File(PathBuf),
}
