//! The addresses that applications should be given.
//!
//! They list the voters that the spec asks for, whatever state those are in. An application reads
//! them once, when it starts, and its client skips a member that is down or does not exist yet.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::Blueprint;
use crate::api::names::{Names, part, port};

/// Gives a member's host name.
type Naming = fn(&Names, u8) -> String;

impl Blueprint<'_> {
    /// Every voter's plain port, or its TLS port if the plain one is closed.
    pub fn connect_string(&self) -> String {
        self.voters_at(self.usual_port(), Names::host)
    }

    /// Every voter's TLS port, if TLS is on.
    pub fn secure_connect_string(&self) -> Option<String> {
        self.secure_voters(Names::host)
    }

    /// The ConfigMap from which applications' pods take the connect strings. Its names have no
    /// namespace. In a copy of the namespace, applications may start before the operator has
    /// rewritten it, and would otherwise write to the original and take its locks.
    pub fn connect_config_map(&self) -> Value {
        let data = json!({
            "connectString": self.voters_at(self.usual_port(), Names::local_host),
            "secureConnectString": self.secure_voters(Names::local_host),
        });
        self.object::<ConfigMap>(&self.names.of(part::CONNECT), json!({"data": data}))
    }

    fn usual_port(&self) -> u16 {
        let requires_tls = self.spec.tls.as_ref().is_some_and(|tls| tls.is_required());
        if requires_tls { port::SECURE_CLIENT } else { port::CLIENT }
    }

    fn secure_voters(&self, host: Naming) -> Option<String> {
        self.spec.tls.is_some().then(|| self.voters_at(port::SECURE_CLIENT, host))
    }

    fn voters_at(&self, port: u16, host: Naming) -> String {
        let address = |id| format!("{}:{port}", host(&self.names, id));
        Vec::from_iter((1..=self.spec.replicas).map(address)).join(",")
    }
}
