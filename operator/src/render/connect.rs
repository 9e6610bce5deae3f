//! The addresses that applications should be given.
//!
//! They list the voters that the spec asks for, whatever state those are in. An application reads
//! them once, when it starts, and its client skips a member that is down or does not exist yet.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::Blueprint;
use crate::api::names::{part, port};

impl Blueprint<'_> {
    /// Every voter's plain port, or its TLS port if the plain one is closed.
    pub fn connect_string(&self) -> String {
        let requires_tls = self.spec.tls.as_ref().is_some_and(|tls| tls.is_required());
        self.voters_at(if requires_tls { port::SECURE_CLIENT } else { port::CLIENT })
    }

    /// Every voter's TLS port, if TLS is on.
    pub fn secure_connect_string(&self) -> Option<String> {
        self.spec.tls.is_some().then(|| self.voters_at(port::SECURE_CLIENT))
    }

    /// The ConfigMap from which applications' pods take the connect strings.
    pub fn connect_config_map(&self) -> Value {
        let data = json!({
            "connectString": self.connect_string(),
            "secureConnectString": self.secure_connect_string(),
        });
        self.object::<ConfigMap>(&self.names.of(part::CONNECT), json!({"data": data}))
    }

    fn voters_at(&self, port: u16) -> String {
        let address = |id| format!("{}:{port}", self.names.host(id));
        Vec::from_iter((1..=self.spec.replicas).map(address)).join(",")
    }
}
