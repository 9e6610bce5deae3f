//! What each key means, its default, and how keys depend on one another.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::address::{parse_host, parse_id, parse_port};
use crate::reader::Reader;
use crate::value::{self, at_least, list, number, one_of, positive_if_set};
use crate::{
    Auth, Clients, Config, Deployment, DigestAlgorithm, HttpPort, Listen, Memory, Peers, Role,
    Server, Sessions, Storage, Whitelist, tls,
};

/// Requests travel whole in log entries and peer frames, which must stay bounded.
const LARGEST_FRAME: i64 = 64 << 20;

/// Every four-letter word.
pub const WORDS: [&str; 18] = [
    "conf", "cons", "crst", "dirs", "dump", "envi", "gtmk", "hash", "isro", "mntr", "ruok", "srst",
    "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
];

/// What must be known before the member's id can be looked for.
pub(crate) struct Layout {
    pub deployment: Deployment,
    pub storage: Storage,
    pub servers: BTreeMap<u8, Server>,
}

pub(crate) fn layout(r: &mut Reader) -> Layout {
    let managed = r.flag("consort.managed", false);
    let standalone_enabled = r.flag("standaloneEnabled", true);
    let servers = servers(r);
    let deployment = match servers.len() {
        _ if managed => Deployment::Managed,
        0 => Deployment::Standalone,
        1 if standalone_enabled => Deployment::Standalone,
        _ => Deployment::Ensemble,
    };
    let has_voter = servers.values().any(|server| server.role == Role::Participant);
    r.require(managed || servers.is_empty() || has_voter, "server.N", "none is a participant");
    // Each member of what was meant as an ensemble would serve an empty tree of its own.
    let is_alone_by_mistake = !managed && servers.is_empty() && !standalone_enabled;
    r.require(!is_alone_by_mistake, "standaloneEnabled", "is false, but there is no server.N line");
    Layout { deployment, storage: storage(r, deployment), servers }
}

pub(crate) fn config(r: &mut Reader, layout: Layout, id: u8) -> Config {
    let Layout { deployment, storage, servers } = layout;
    let clients = clients(r, id, servers.get(&id).filter(|_| deployment != Deployment::Managed));
    let sessions = sessions(r);
    let peers = peers(r, deployment, id, servers);
    let auth = auth(r, &clients);
    let admin = listen(r, "consort.adminPort", "consort.adminPortAddress");
    r.require(admin.is_none() || peers.tls.is_some(), "consort.adminPort", "needs sslQuorum=true");
    r.require(
        admin.is_some() || deployment != Deployment::Managed,
        "consort.managed",
        "needs consort.adminPort",
    );
    let container_check_ms = r.or("znode.container.checkIntervalMs", at_least(1), 60_000);
    let config = Config {
        id,
        deployment,
        storage,
        memory: memory(r),
        http: http(r),
        admin,
        words: words(r, clients.read_only_mode),
        enforce_quota: r.get("enforceQuota", value::boolean),
        extended_types: r.flag("extendedTypesEnabled", true),
        container_check_interval: Duration::from_millis(container_check_ms),
        max_ensemble_version: r.get("consort.maxEnsembleVersion", at_least(1)),
        shutdown_delay: Duration::from_millis(r.or("consort.shutdownDelay", at_least(0), 0)),
        clients,
        sessions,
        peers,
        auth,
        effective: Vec::new(),
        ignored: Vec::new(),
    };
    r.settle_unread();
    config
}

fn servers(r: &mut Reader) -> BTreeMap<u8, Server> {
    let mut servers = BTreeMap::<u8, Server>::new();
    for key in r.keys_under("server.") {
        let line = r.get(&key, |text| Ok((parse_id(&key["server.".len()..])?, text.parse()?)));
        let Some((id, server)): Option<(u8, Server)> = line else {
            r.reject(&key, "has no address");
            continue;
        };
        r.show(&key, &server);
        if let Some((other, _)) = servers.iter().find(|(n, s)| **n == id || s.peer == server.peer) {
            r.reject(&key, format!("has the same id or address as server.{other}"));
        }
        servers.insert(id, server);
    }
    servers
}

fn storage(r: &mut Reader, deployment: Deployment) -> Storage {
    let data_dir = r.get("dataDir", value::path);
    r.require(data_dir.is_some(), "dataDir", "is not set");
    let data_dir = data_dir.unwrap_or_default();
    let log_dir = r.get("dataLogDir", value::path).unwrap_or_else(|| data_dir.clone());
    r.show("dataLogDir", log_dir.display());
    let mut autocreate = r.get("db.autocreate", value::boolean);
    if deployment == Deployment::Managed {
        autocreate = Some(false);
        r.show("db.autocreate", false);
    }
    let mut create_directories = r.flag("datadir.autocreate", true);
    if deployment == Deployment::Managed && !create_directories {
        r.ignore("datadir.autocreate", "the operator mounts the volumes, and new ones are empty");
        create_directories = true;
    }
    let snap_count = r.get("snapCount", at_least(1));
    // ZooKeeper raises a lower number too.
    let snapshots_kept = r.or("autopurge.snapRetainCount", at_least(0), 3).max(3);
    r.show("autopurge.snapRetainCount", snapshots_kept);
    Storage { data_dir, log_dir, autocreate, create_directories, snap_count, snapshots_kept }
}

fn listen(r: &mut Reader, port_key: &str, host_key: &str) -> Option<Listen> {
    let port = r.get(port_key, positive_port).flatten();
    let host = r.get(host_key, parse_host);
    Some(Listen::new(host.as_deref(), port?))
}

/// A port, or `None` for 0, with which ZooKeeper's users turn a client port off.
fn positive_port(text: &str) -> value::Parsed<Option<u16>> {
    (text != "0").then(|| parse_port(text)).transpose()
}

fn clients(r: &mut Reader, id: u8, own_line: Option<&Server>) -> Clients {
    let port = r.get("clientPort", positive_port).flatten();
    let host = r.get("clientPortAddress", parse_host);
    let in_line = own_line.and_then(|line| line.client.as_ref()).map(Listen::from);
    let by_keys = port.or(in_line.as_ref().map(|listen| listen.port));
    let mut plain = by_keys.map(|port| Listen::new(host.as_deref(), port));
    if let (Some(plain), Some(line)) = (&mut plain, in_line) {
        let same_host = plain.host.is_none() || line.host.is_none() || plain.host == line.host;
        let problem = format!("{plain} differs from {line}, the client address in server.{id}");
        r.require(plain.port == line.port && same_host, "clientPort", problem);
        plain.host = plain.host.take().or(line.host);
    }
    let secure = listen(r, "secureClientPort", "secureClientPortAddress");
    let problem = "is not set, nor is secureClientPort, so no client could connect";
    r.require(plain.is_some() || secure.is_some(), "clientPort", problem);
    Clients {
        tls: tls::for_clients(r, secure.is_some()),
        plain,
        secure,
        backlog: r.get("clientPortListenBacklog", positive_if_set).flatten(),
        max_per_address: Some(r.or("maxClientCnxns", at_least(0), 60)).filter(|&limit| limit > 0),
        max_total: r.get("maxCnxns", positive_if_set).flatten(),
        max_frame: r.or("jute.maxbuffer", number(1024..=LARGEST_FRAME), 0xfffff),
        max_path: r.or("consort.maxPathLength", number(1024..=LARGEST_FRAME), 32 << 10),
        read_only_mode: r.flag("readonlymode.enabled", false),
    }
}

fn memory(r: &mut Reader) -> Memory {
    Memory {
        limit: r.get("consort.memoryLimit", value::size_from_mebibytes(32)),
        clients: r.get("consort.clientMemory", value::size_from_mebibytes(4)),
    }
}

fn sessions(r: &mut Reader) -> Sessions {
    let tick: u64 = r.or("tickTime", number(1..=i64::from(i32::MAX) / 20), 3000);
    let mut timeout = |key, ticks: u64| {
        let millis = r.get(key, positive_if_set).flatten().unwrap_or(ticks * tick);
        r.show(key, millis);
        Duration::from_millis(millis)
    };
    let min_timeout = timeout("minSessionTimeout", 2);
    let max_timeout = timeout("maxSessionTimeout", 20);
    let problem = format!("{min_timeout:?} is above maxSessionTimeout, {max_timeout:?}");
    r.require(min_timeout <= max_timeout, "minSessionTimeout", problem);
    Sessions { tick: Duration::from_millis(tick), min_timeout, max_timeout }
}

fn peers(
    r: &mut Reader,
    deployment: Deployment,
    id: u8,
    mut servers: BTreeMap<u8, Server>,
) -> Peers {
    r.get("electionAlg", one_of(&[("3", ())]));
    let own_line = servers.get(&id);
    let peer_type = r.get("peerType", str::parse::<Role>);
    if peer_type.zip(own_line).is_some_and(|(role, line)| role != line.role) {
        r.ignore("peerType", "this member's server.N line says otherwise");
    }
    let on_all_addresses = r.flag("quorumListenOnAllIPs", false);
    let port = r.get("consort.peerPort", parse_port);
    let listen = match deployment {
        Deployment::Standalone => None,
        Deployment::Ensemble => {
            r.require(own_line.is_some(), "myid", format!("is {id}, but there is no server.{id}"));
            own_line.map(|Server { peer, .. }| {
                let host = Some(peer.host.as_str()).filter(|_| !on_all_addresses);
                Listen::new(host, port.unwrap_or(peer.port))
            })
        }
        Deployment::Managed => {
            r.require(port.is_some(), "consort.managed", "needs consort.peerPort");
            port.map(|port| Listen::new(None, port))
        }
    };
    let reconfig = r.flag("reconfigEnabled", false) && deployment != Deployment::Managed;
    r.show("reconfigEnabled", reconfig);
    if deployment == Deployment::Standalone {
        servers.clear();
    }
    Peers { servers, listen, tls: tls::for_peers(r), reconfig }
}

fn auth(r: &mut Reader, clients: &Clients) -> Auth {
    let providers = r.keys_under("authProvider.");
    let providers: Vec<_> =
        providers.iter().filter_map(|key| r.get(key, built_in_provider)).collect();
    let algorithms = [
        ("SHA1", DigestAlgorithm::Sha1),
        ("SHA-1", DigestAlgorithm::Sha1),
        ("SHA256", DigestAlgorithm::Sha256),
        ("SHA-256", DigestAlgorithm::Sha256),
        ("SHA3-256", DigestAlgorithm::Sha3_256),
    ];
    let algorithm = r.get("DigestAuthenticationProvider.digestAlg", one_of(&algorithms));
    let digest_enabled = r.get("DigestAuthenticationProvider.enabled", value::boolean);
    let super_user_keys = r.keys_under("superUser");
    let auth = Auth {
        skip_acl: r.get("skipACL", skip_acl).unwrap_or(false),
        host_acl: r.flag("consort.hostAcl", false),
        required_schemes: required_schemes(r),
        digest: (digest_enabled != Some(false)).then(|| algorithm.unwrap_or(DigestAlgorithm::Sha1)),
        super_digest: r
            .secret_source("DigestAuthenticationProvider.superDigest", "consort.superDigestFile"),
        jaas_file: r.get("java.security.auth.login.config", value::path),
        jaas_section: r.get("sasl.serverconfig", value::string).unwrap_or_else(|| "Server".into()),
        users_dir: r.get("consort.usersDir", value::path),
        super_password_file: r.get("consort.superPasswordFile", value::path),
        sasl_super_users: super_user_keys
            .iter()
            .filter_map(|key| r.get(key, value::string))
            .collect(),
        sasl_super_password: r.secret("SASLAuthenticationProvider.superPassword"),
        x509_super_user: r.get("X509AuthenticationProvider.superUser", value::string),
    };
    let has_sasl = !auth.sasl_sources().is_empty();
    // ZooKeeper is usually given its JAAS file as a JVM flag, which is easily left behind.
    if providers.contains(&"SASL") && !has_sasl {
        r.ignore("the SASL authProvider", "java.security.auth.login.config names no JAAS file");
    }
    for scheme in &auth.required_schemes {
        let (possible, key) = match scheme.as_str() {
            "sasl" => (has_sasl, "java.security.auth.login.config"),
            "x509" => (clients.secure.is_some(), "secureClientPort"),
            _ => (auth.digest.is_some(), "DigestAuthenticationProvider.enabled"),
        };
        r.require(possible, key, format!("is needed, as clients must authenticate by {scheme}"));
    }
    auth
}

fn built_in_provider(class: &str) -> value::Parsed<&'static str> {
    ["SASL", "X509", "Digest", "IP"]
        .into_iter()
        .find(|name| {
            class == format!("org.apache.zookeeper.server.auth.{name}AuthenticationProvider")
        })
        .ok_or_else(|| format!("{class:?} is not a provider that Consort has built in"))
}

fn skip_acl(text: &str) -> value::Parsed<bool> {
    match value::boolean(text)? {
        true if text != "yes" => Err(format!(
            "ZooKeeper takes {text:?} to mean no; write yes to turn off access control, or no"
        )),
        skip => Ok(skip),
    }
}

fn required_schemes(r: &mut Reader) -> Vec<String> {
    let names = [("sasl", "sasl"), ("digest", "digest"), ("x509", "x509")];
    let schemes = || list(|text| one_of(&names)(text).map(str::to_owned));
    let sasl_only = r.flag("sessionRequireClientSASLAuth", false);
    let enforced = r.flag("enforce.auth.enabled", false);
    let listed = r.get("enforce.auth.schemes", schemes()).unwrap_or_default();
    // Many guides give this key, although ZooKeeper itself never reads it.
    let by_custom = r.get("requireClientAuthScheme", schemes());
    if sasl_only {
        vec!["sasl".into()]
    } else if enforced {
        r.require(!listed.is_empty(), "enforce.auth.enabled", "needs enforce.auth.schemes");
        listed
    } else {
        by_custom.unwrap_or_default()
    }
}

fn http(r: &mut Reader) -> Vec<HttpPort> {
    let port = |r: &mut Reader, enabled: bool, port_key, host_key, default| {
        let host = r.get(host_key, parse_host);
        let named = r.get(port_key, number(0..=65535));
        let listen = Listen::new(host.as_deref(), named.unwrap_or(default));
        enabled.then(|| {
            r.show(port_key, listen.port);
            HttpPort { listen, named: named.is_some() }
        })
    };
    let enabled = r.flag("admin.enableServer", true);
    let admin = port(r, enabled, "admin.serverPort", "admin.serverAddress", 8080);
    let provider = r.get("metricsProvider.className", value::string);
    let enabled = provider.is_some_and(|class| class.ends_with(".PrometheusMetricsProvider"));
    let metrics = port(r, enabled, "metricsProvider.httpPort", "metricsProvider.httpHost", 7000);
    admin.into_iter().chain(metrics).collect()
}

fn words(r: &mut Reader, read_only_mode: bool) -> Whitelist {
    const KEY: &str = "4lw.commands.whitelist";
    let mut words = r.get(KEY, list(value::string)).unwrap_or_default();
    // `zkServer.sh status` needs the one, and read-only clients the other.
    words.push("srvr".into());
    words.extend(read_only_mode.then(|| "isro".into()));
    let (known, unknown): (Vec<_>, Vec<_>) =
        words.into_iter().partition(|word| word == "*" || WORDS.contains(&word.as_str()));
    for word in unknown {
        r.ignore(&format!("{word} in {KEY}"), "it is not a four-letter word");
    }
    let whitelist = Whitelist(known.into_iter().collect());
    r.show(KEY, Vec::from_iter(whitelist.0.iter().cloned()).join(","));
    whitelist
}
