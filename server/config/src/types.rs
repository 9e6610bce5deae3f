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
    pub deployment: Deployment,
    pub storage: Storage,
    pub clients: Clients,
    pub memory: Memory,
    pub sessions: Sessions,
    pub peers: Peers,
    pub auth: Auth,
    /// The plain, read-only ports that serve `/metrics`, `/healthz`, `/readyz` and `/status`.
    pub http: Vec<HttpPort>,
    /// The mutual-TLS admin API. When it is set, so is `peers.tls`.
    pub admin: Option<Listen>,
    pub words: Whitelist,
    /// `None` if the key is not given, which means yes from ensemble version 2.
    pub enforce_quota: Option<bool>,
    /// TTL nodes may be created.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployment {
    /// A lone voter with no peer port.
    Standalone,
    /// An ensemble that its `server.N` lines found. This member has a line.
    Ensemble,
    /// An ensemble that only the admin API founds and changes. Lines are just an address book.
    Managed,
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub data_dir: PathBuf,
    /// `dataLogDir`, or else the data directory.
    pub log_dir: PathBuf,
    /// `db.autocreate`: a majority of blank members may found an ensemble, or else none may, as is
    /// so when managed. If the key is not given, it takes every voter.
    pub autocreate: Option<bool>,
    /// `datadir.autocreate`: the member may start on directories that nobody has prepared.
    pub create_directories: bool,
    /// Take a snapshot at least every so many transactions.
    pub snap_count: Option<u64>,
    pub snapshots_kept: usize,
}

#[derive(Clone, Debug)]
pub struct Clients {
    pub plain: Option<Listen>,
    /// The TLS port. It is set exactly when `tls` is.
    pub secure: Option<Listen>,
    pub tls: Option<Tls>,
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

#[derive(Clone, Debug)]
pub struct Sessions {
    pub tick: Duration,
    pub min_timeout: Duration,
    pub max_timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct Peers {
    /// The `server.N` lines. Empty when standalone.
    pub servers: BTreeMap<u8, Server>,
    /// Where peers are heard; `None` when standalone.
    pub listen: Option<Listen>,
    pub tls: Option<Tls>,
    /// Clients may use the `reconfig` opcode. Never so when managed.
    pub reconfig: bool,
}

#[derive(Clone, Debug)]
pub struct Auth {
    pub skip_acl: bool,
    /// The `host` scheme is on, at the cost of a reverse lookup for each connection.
    pub host_acl: bool,
    /// Unless this is empty, a connection needs an identity in one of these schemes.
    pub required_schemes: Vec<String>,
    /// `None` when the `digest` scheme is turned off.
    pub digest: Option<DigestAlgorithm>,
    pub super_digest: Option<SecretSource>,
    pub jaas_file: Option<PathBuf>,
    pub jaas_section: String,
    /// Each file is a SASL user: its name is the user's, and it holds the password.
    pub users_dir: Option<PathBuf>,
    /// Holds the password of the super user called `super`, for both SASL and `digest`.
    pub super_password_file: Option<PathBuf>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DigestAlgorithm {
    Sha1,
    Sha256,
    Sha3_256,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpPort {
    pub listen: Listen,
    /// The file names this port. If it is only the default, the server can do without it.
    pub named: bool,
}

/// The four-letter words that are answered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Whitelist(pub(crate) BTreeSet<String>);

impl Whitelist {
    pub fn allows(&self, word: &str) -> bool {
        self.0.contains(word) || self.0.contains("*")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ignored {
    pub key: String,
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
    Inline(Secret),
    File(PathBuf),
}
