//! The members' configuration.
//!
//! `zoo.cfg` travels in the pod template, so a pod that restarts during a roll gets the settings of
//! its own revision. What may change without a restart is in a ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use consort_config::{Config, KeyUse, check_key};
use k8s_openapi::api::core::v1::ConfigMap;

use super::pod::path;
use super::{Blueprint, string_map};
use crate::api::config::{canonical, is_owned};
use crate::api::names::{file, part, port};
use crate::api::{Auth, ClientAuth, Tls};

/// Settings that `spec.config` may change.
const DEFAULTS: [(&str, &str); 4] = [
    ("4lw.commands.whitelist", "conf,isro,mntr,ruok,srvr"),
    // Long enough for Services to stop sending clients to a pod that is stopping.
    ("consort.shutdownDelay", "3000"),
    // Behind a proxy or a mesh, all clients have one address.
    ("maxClientCnxns", "0"),
    ("tickTime", "2000"),
];

/// The keys and values of a `zoo.cfg`.
type Settings<'a> = BTreeMap<&'a str, String>;

/// Why no pod may be given `spec.config`.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// It holds this key, which only the operator may set.
    #[error("spec.config is refused: the operator owns {0}")]
    OwnedKey(String),
    /// The server would not start with it.
    #[error("spec.config is refused: {0}")]
    Invalid(#[from] consort_config::Error),
}

impl Blueprint<'_> {
    /// Reads `spec.config` as the server would, so that a mistake in it stops no member. Returns
    /// the keys that have no effect, each with the reason.
    pub fn validate_config(&self) -> Result<Vec<String>, ConfigError> {
        let mut ignored = Vec::new();
        for (key, value) in &self.spec.config {
            if is_owned(key) {
                return Err(ConfigError::OwnedKey(key.clone()));
            }
            if let KeyUse::Ignored(why) = check_key(key, value)? {
                ignored.push(format!("{key}: {why}"));
            }
        }
        // Settings that are each valid may still contradict one another.
        Config::from_pairs(self.settings(), Some(1))?;
        Ok(ignored)
    }

    pub(super) fn zoo_cfg(&self) -> String {
        let mut settings = self.settings();
        settings.insert("dynamicConfigFile", format!("{}/{}", path::SHARED, file::SERVERS));
        settings.iter().map(|(key, value)| format!("{}={}\n", escape(key), escape(value))).collect()
    }

    /// The ConfigMap that all members mount. It has the addresses at which a member without data
    /// looks for the others, and the roots that all trust.
    pub fn config_map(&self, voters: &BTreeSet<u8>, roots: &str) -> ConfigMap {
        // ZooKeeper's syntax demands an election port, though nothing listens on it.
        let line = |&id: &u8| format!("server.{id}={}:3888\n", self.names.peer_address(id));
        let servers: String = voters.iter().map(line).collect();
        ConfigMap {
            metadata: self.metadata(self.names.of(part::CONFIG)),
            data: Some(string_map([(file::SERVERS, &servers), (file::ROOTS, roots)])),
            ..ConfigMap::default()
        }
    }

    /// The defaults, then the user's settings, then the operator's. Later ones take precedence.
    fn settings(&self) -> Settings<'_> {
        let mut settings = Settings::from(DEFAULTS.map(|(key, value)| (key, value.to_owned())));
        for (key, value) in &self.spec.config {
            settings.insert(canonical(key), value.clone());
        }
        settings.extend(fixed_settings());
        if let Some(tls) = &self.spec.tls {
            settings.extend(tls_settings(tls));
        }
        if let Some(auth) = &self.spec.auth {
            settings.extend(auth_settings(auth));
        }
        settings
    }
}

/// The ports, the directories and the TLS between members, which are the same for every Ensemble.
fn fixed_settings() -> Settings<'static> {
    Settings::from([
        ("consort.managed", "true".into()),
        ("dataDir", path::DATA.into()),
        ("clientPort", port::CLIENT.to_string()),
        ("consort.peerPort", port::PEER.to_string()),
        ("consort.adminPort", port::ADMIN.to_string()),
        ("admin.serverPort", port::METRICS.to_string()),
        ("sslQuorum", "true".into()),
        ("ssl.quorum.keyStore.location", join(path::MEMBER_TLS, file::CERTIFICATE)),
        ("consort.ssl.quorum.keyFile", join(path::MEMBER_TLS, file::KEY)),
        ("ssl.quorum.trustStore.location", join(path::SHARED, file::ROOTS)),
    ])
}

fn tls_settings(tls: &Tls) -> Settings<'static> {
    let client_auth = match tls.client_auth {
        ClientAuth::None => "none",
        ClientAuth::Want => "want",
        ClientAuth::Need => "need",
    };
    let mut settings = Settings::from([
        ("secureClientPort", port::SECURE_CLIENT.to_string()),
        ("ssl.keyStore.location", join(path::SERVER_TLS, file::CERTIFICATE)),
        ("consort.ssl.keyFile", join(path::SERVER_TLS, file::KEY)),
        ("ssl.clientAuth", client_auth.into()),
    ]);
    if tls.client_auth != ClientAuth::None {
        settings.insert("ssl.trustStore.location", join(path::SERVER_TLS, file::ROOTS));
    }
    if tls.is_required() {
        // The plain port stays open within the pod, for `kubectl exec`.
        settings.insert("clientPortAddress", "127.0.0.1".into());
    }
    settings
}

fn auth_settings(auth: &Auth) -> Settings<'static> {
    let mut settings = Settings::new();
    if auth.users_secret.is_some() {
        settings.insert("consort.usersDir", path::USERS.into());
    }
    if auth.super_user_secret.is_some() {
        settings.insert("consort.superPasswordFile", path::SUPER_PASSWORD.into());
    }
    if auth.required {
        settings.insert("sessionRequireClientSASLAuth", "true".into());
    }
    settings
}

fn join(directory: &str, file: &str) -> String {
    format!("{directory}/{file}")
}

/// Writes text so that a Java properties file reads it back unchanged, and as one line.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character == '\\' {
            escaped.push_str(r"\\");
        } else if character.is_control() {
            escaped.push_str(&format!(r"\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
