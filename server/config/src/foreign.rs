//! Keys that Consort has no use for: which are harmless, and which it must not pretend to obey.
//! A name that ends in `*` is a prefix.

use crate::value;

/// Refused unless they are set to false.
const NOT_PROVIDED: &[(&str, &[&str])] = &[
    ("Kerberos", &["kerberos.*", "java.security.krb5.*", "security.auth_to_local"]),
    (
        "SASL between members (use sslQuorum=true)",
        &[
            "quorum.auth.enableSasl",
            "quorum.auth.learnerRequireSasl",
            "quorum.auth.serverRequireSasl",
        ],
    ),
    ("a weighted, grouped or oracle-backed quorum", &["group.*", "weight.*", "oraclePath"]),
    ("certificate revocation", &["ssl.crl", "ssl.ocsp", "ssl.quorum.crl", "ssl.quorum.ocsp"]),
    ("checking the host names of clients", &["ssl.clientHostnameVerification"]),
    ("a Java TLS context", &["ssl.context.supplier.class", "ssl.quorum.context.supplier.class"]),
    ("TLS on the plain client port (use secureClientPort)", &["client.portUnification"]),
    ("TLS on the read-only HTTP port", &["admin.forceHttps", "admin.needClientAuth"]),
    ("TLS on the metrics port", &["metricsProvider.ssl.*"]),
    ("an audit log", &["audit.enable"]),
    ("authentication by ensemble name", &["ensembleAuthName"]),
    ("a limit on the ephemeral nodes of a session", &["ephemeralNodes.*"]),
    ("the TTL encoding of ZooKeeper 3.5.3", &["emulate353TTLNodes"]),
];

const HARMLESS: &[(&str, &[&str])] = &[
    (
        "it tunes ZooKeeper's Java implementation",
        &[
            "serverCnxnFactory",
            "clientCnxnSocket",
            "nio.*",
            "netty.*",
            "commitProcessor.*",
            "jmx.*",
            "jvm.*",
            "log.*",
            "root.logger",
            "metricsProvider.*",
            "preAllocSize",
            "globalOutstandingLimit",
            "request_throttle*",
            "request_stale*",
            "throttled_op_wait_time",
            "connection_throttle*",
            "largeRequest*",
            "maxResponseCacheSize",
            "maxGetChildrenResponseCacheSize",
            "flushDelay",
            "maxWriteQueuePollTime",
            "maxBatchSize",
            "commitLogCount",
            "snapSizeLimitInKb",
            "txnLogSizeLimitInKb",
            "snapshotSizeFactor",
            "snapshot.*",
            "serializeLastProcessedZxid.enabled",
            "fsync.warningthresholdms",
            "watchManagerName",
            "watcherClean*",
            "learner.*",
            "leader.*",
            "follower.nodelay",
            "observer.*",
            "observerMasterPort",
            "quorum.cnxn.threads.size",
            "tcpKeepAlive",
            "clientTcpKeepAlive",
            "jute.maxbuffer.extrasize",
            "fips-mode",
            "jaasLoginRenew",
            "messageTracker.*",
            "pathStats.*",
            "traceFile",
            "audit.*",
            "admin.*",
            "multiAddress.*",
            "quorum.auth.*",
            "sasl.client*",
            "ssl.sslProvider",
            "ssl.handshakeDetectionTimeoutMillis",
            "ssl.authProvider",
            "ssl.allowReverseDnsLookup",
            "ssl.quorum.allowReverseDnsLookup",
            "ssl.quorum.sslProvider",
            "ssl.quorum.handshakeDetectionTimeoutMillis",
        ],
    ),
    (
        "failures are detected within about a second whatever it says",
        &[
            "initLimit",
            "syncLimit",
            "connectToLearnerMasterLimit",
            "cnxTimeout",
            "quorumCnxnTimeoutMs",
            "fastleader.*",
            "electionPortBindRetry",
            "leaderConnectDelayDuringRetryMs",
        ],
    ),
    ("every write is flushed to disk before it is acknowledged", &["forceSync", "syncEnabled"]),
    ("old files are purged after every snapshot", &["autopurge.purgeInterval"]),
    ("deleting container and TTL nodes needs no limit", &["znode.container.maxPerMinute"]),
    ("a container that never had a child stays", &["znode.container.maxNeverUsedIntervalMs"]),
    ("members always compare digests of their data", &["digest.enabled"]),
    (
        "every session is global, but for those of read-only mode",
        &["localSessionsEnabled", "localSessionsUpgradingEnabled"],
    ),
    ("the leader always serves clients", &["leaderServes"]),
    (
        "changed certificates are always reloaded",
        &["sslQuorumReloadCertFiles", "client.certReload"],
    ),
    ("sslQuorum alone decides whether members use TLS", &["portUnification"]),
    ("members always demand each other's certificates", &["ssl.quorum.clientAuth"]),
    ("it concerns clients, not servers", &["ssl.hostnameVerification", "client.secure"]),
    ("a failed SASL exchange always closes the connection", &["allowSaslFailedClients"]),
    ("the membership's version is kept in the data directory", &["version"]),
];

/// Under these, an unknown key is most likely a slip in one that was meant to protect something.
const GUARDED: &[&str] = &[
    "consort.*",
    "ssl*",
    "secure*",
    "enforce*",
    "sessionRequire*",
    "DigestAuthenticationProvider.*",
    "X509AuthenticationProvider.*",
    "SASLAuthenticationProvider.*",
    "java.security.*",
];

/// Why `key` can be ignored, or why it cannot.
pub(crate) fn check_key(key: &str, text: &str) -> Result<&'static str, String> {
    let matches = |name: &&str| name.strip_suffix('*').map_or(key == *name, |p| key.starts_with(p));
    let find = |table: &[(&'static str, &[&str])]| {
        table.iter().find(|(_, names)| names.iter().any(matches)).map(|&(about, _)| about)
    };
    if let Some(feature) = find(NOT_PROVIDED) {
        if text.is_empty() || value::boolean(text) == Ok(false) {
            return Ok("it is off");
        }
        return Err(format!("asks for {feature}, which Consort does not provide"));
    }
    match find(HARMLESS) {
        Some(reason) => Ok(reason),
        None if GUARDED.iter().any(matches) => Err("is not a key; check its spelling".into()),
        None => Ok("Consort does not know it"),
    }
}
