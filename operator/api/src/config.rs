//! What `spec.config` may hold.

use schemars::{Schema, SchemaGenerator, json_schema};

/// Keys that the operator sets, or that would get round those it sets. A final `*` ends a prefix.
const OWNED: &[&str] = &[
    "admin.enableServer",
    "admin.server*",
    "clientPort",
    "clientPortAddress",
    "consort.adminPort",
    "consort.managed",
    "consort.peerPort",
    "consort.ssl.*",
    "consort.super*",
    "consort.usersDir",
    "dataDir",
    "dataLogDir",
    "db.autocreate",
    "DigestAuthenticationProvider.superDigest",
    "dynamicConfigFile",
    "java.security.*",
    "metricsProvider.*",
    "peerType",
    "reconfigEnabled",
    "SASLAuthenticationProvider.*",
    "secureClientPort*",
    "server.*",
    "sessionRequireClientSASLAuth",
    "ssl.clientAuth",
    "ssl.keyStore.*",
    "ssl.quorum.*",
    "ssl.trustStore.*",
    "sslQuorum",
    "standaloneEnabled",
];

/// The key without any `zookeeper.` prefix. The server takes a key with or without one.
pub fn canonical(key: &str) -> &str {
    key.trim_start_matches("zookeeper.")
}

/// Whether the key is the operator's to set, so that `spec.config` may not hold it.
pub fn is_owned(key: &str) -> bool {
    let key = canonical(key);
    OWNED.iter().any(|owned| match owned.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => key == *owned,
    })
}

/// The schema of `spec.config`, with which the API server refuses the keys that [`is_owned`] names.
pub(super) fn schema(_: &mut SchemaGenerator) -> Schema {
    let owned = OWNED.join("|").replace('.', "[.]").replace('*', ".*");
    json_schema!({
        "type": "object",
        "maxProperties": 100,
        "additionalProperties": {"type": "string", "maxLength": 1024, "pattern": r"^[^\x00-\x1f]*$"},
        "x-kubernetes-validations": [
            {
                "rule": "self.all(key, key.matches('^[-._a-zA-Z0-9]{1,128}$'))",
                "message": "a key may hold only letters, digits, '.', '_' and '-'",
            },
            {
                "rule": format!("self.all(key, !key.matches('^(zookeeper[.])*({owned})$'))"),
                "message": "the operator owns the keys for ports, directories, members, TLS and \
                            credentials; use spec.replicas, spec.tls and spec.auth instead",
            },
        ],
    })
}
