//! The addresses that applications should be given.
//!
//! They list the voters that the spec asks for, whatever state those are in. An application reads
//! them once, when it starts, and its client skips a member that is down or does not exist yet.

use k8s_openapi::api::core::v1::ConfigMap;

use super::{Blueprint, string_map};
use crate::api::Tls;
use crate::api::names::{Names, part, port};

/// Gives a member's host name, with or without its namespace.
type HostName = fn(&Names, u8) -> String;

impl Blueprint<'_> {
    /// Every voter's plain port, or its TLS port if the plain one is closed.
    pub fn connect_string(&self) -> String {
        self.voter_addresses(Names::host, self.default_client_port())
    }

    /// Every voter's TLS port, if TLS is on.
    pub fn secure_connect_string(&self) -> Option<String> {
        self.spec.tls.is_some().then(|| self.voter_addresses(Names::host, port::SECURE_CLIENT))
    }

    /// The ConfigMap from which applications' pods take the connect strings.
    ///
    /// Its host names have no namespace. In a copy of the namespace, applications may start before
    /// the operator has rewritten it, and would otherwise write to the original and take its locks.
    pub fn connect_config_map(&self) -> ConfigMap {
        let addresses = |port| self.voter_addresses(Names::local_host, port);
        let mut data = string_map([("connectString", &addresses(self.default_client_port()))]);
        if self.spec.tls.is_some() {
            data.insert("secureConnectString".into(), addresses(port::SECURE_CLIENT));
        }
        ConfigMap {
            metadata: self.metadata(self.names.of(part::CONNECT)),
            data: Some(data),
            ..ConfigMap::default()
        }
    }

    /// Whether the plain port is closed to applications.
    pub(super) fn requires_tls(&self) -> bool {
        self.spec.tls.as_ref().is_some_and(Tls::is_required)
    }

    fn default_client_port(&self) -> u16 {
        if self.requires_tls() { port::SECURE_CLIENT } else { port::CLIENT }
    }

    fn voter_addresses(&self, host: HostName, port: u16) -> String {
        let address = |id| format!("{}:{port}", host(&self.names, id));
        Vec::from_iter((1..=self.spec.replicas).map(address)).join(",")
    }
}
