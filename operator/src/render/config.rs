//! The members' configuration.
//!
//! `zoo.cfg` travels in the pod template, so a pod that restarts during a roll gets the settings of
//! its own revision. What may change without a restart is in a ConfigMap.

use std::collections::{BTreeMap, BTreeSet};

use consort_config::{Config, Verdict, judge};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::Blueprint;
use super::pod::path;
use crate::api::ClientAuth;
use crate::api::config::{canonical, is_owned};
use crate::api::names::{file, part, port};

/// Settings that `spec.config` may change.
const DEFAULTS: [(&str, &str); 4] = [
    ("4lw.commands.whitelist", "conf,isro,mntr,ruok,srvr"),
    // Long enough for Services to stop sending clients to a pod that is stopping.
    ("consort.shutdownDelay", "3000"),
    // Behind a proxy or a mesh, all clients have one address.
    ("maxClientCnxns", "0"),
    ("tickTime", "2000"),
];

impl Blueprint<'_> {
    /// The keys of `spec.config` that have no effect, or why the server would not start.
    pub fn check_config(&self) -> Result<Vec<String>, String> {
        let refused = |error| format!("spec.config is refused: {error}");
        let mut ignored = Vec::new();
        for (key, value) in &self.spec.config {
            if is_owned(key) {
                return Err(format!("spec.config is refused: the operator owns {key}"));
            }
            if let Verdict::Ignored(why) = judge(key, value).map_err(refused)? {
                ignored.push(format!("{key}: {why}"));
            }
        }
        Config::from_pairs(self.settings(), Some(1)).map_err(refused)?;
        Ok(ignored)
    }

    pub(super) fn zoo_cfg(&self) -> String {
        let mut settings = self.settings();
        settings.insert("dynamicConfigFile", format!("{}/{}", path::SHARED, file::SERVERS));
        settings.iter().map(|(key, value)| format!("{}={}\n", escape(key), escape(value))).collect()
    }

    /// The addresses at which a blank member looks for the others, and the roots that all trust.
    pub fn config_map(&self, voters: &BTreeSet<u8>, roots: &str) -> Value {
        let line = |&id: &u8| format!("server.{id}={}:3888\n", self.names.peer_address(id));
        let data =
            json!({file::SERVERS: String::from_iter(voters.iter().map(line)), file::ROOTS: roots});
        self.object::<ConfigMap>(&self.names.of(part::CONFIG), json!({"data": data}))
    }

    fn settings(&self) -> BTreeMap<&str, String> {
        let own = self.spec.config.iter().map(|(key, value)| (canonical(key), value.clone()));
        let mut all = BTreeMap::from_iter(DEFAULTS.map(|(key, value)| (key, value.to_owned())));
        all.extend(own);
        let mut set = |key, value: &dyn ToString| drop(all.insert(key, value.to_string()));
        let within = |directory: &str, name: &str| format!("{directory}/{name}");
        set("consort.managed", &true);
        set("dataDir", &path::DATA);
        set("clientPort", &port::CLIENT);
        set("consort.peerPort", &port::PEER);
        set("consort.adminPort", &port::ADMIN);
        set("admin.serverPort", &port::METRICS);
        set("sslQuorum", &true);
        set("ssl.quorum.keyStore.location", &within(path::MEMBER_TLS, file::CERTIFICATE));
        set("consort.ssl.quorum.keyFile", &within(path::MEMBER_TLS, file::KEY));
        set("ssl.quorum.trustStore.location", &within(path::SHARED, file::ROOTS));
        if let Some(tls) = &self.spec.tls {
            set("secureClientPort", &port::SECURE_CLIENT);
            set("ssl.keyStore.location", &within(path::SERVER_TLS, file::CERTIFICATE));
            set("consort.ssl.keyFile", &within(path::SERVER_TLS, file::KEY));
            set("ssl.clientAuth", &format!("{:?}", tls.client_auth).to_lowercase());
            if tls.client_auth != ClientAuth::None {
                set("ssl.trustStore.location", &within(path::SERVER_TLS, file::ROOTS));
            }
            if tls.is_required() {
                set("clientPortAddress", &"127.0.0.1");
            }
        }
        if let Some(auth) = &self.spec.auth {
            if auth.users_secret.is_some() {
                set("consort.usersDir", &path::USERS);
            }
            if auth.super_user_secret.is_some() {
                set("consort.superPasswordFile", &path::SUPER_PASSWORD);
            }
            if auth.required {
                set("sessionRequireClientSASLAuth", &true);
            }
        }
        all
    }
}

/// Writes text so that a Java properties file reads it back unchanged, and as one line.
fn escape(text: &str) -> String {
    let each = |character: char| match character {
        '\\' => r"\\".to_owned(),
        _ if character.is_control() => format!(r"\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    text.chars().map(each).collect()
}
