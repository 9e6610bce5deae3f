use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// TLS for clients. Members use TLS among themselves whatever this says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
// Earlier definitions stored `required: false` in every Ensemble with TLS, so a value that is merely
// left standing does not show that anyone wants the plain port open.
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.clientAuth != 'Need' || oldSelf.clientAuth == 'Need' \
             || !has(self.required) || self.required || !has(oldSelf.required) || oldSelf.required",
    "message": "required is false, which would leave port 2181 open to clients without a \
                certificate. Set it to true or remove it. To keep that port open, remove it \
                first, and write it again along with clientAuth: Need",
}]))]
pub struct Tls {
    /// A Secret with `tls.crt`, `tls.key` and, to verify clients, `ca.crt`, as cert-manager writes
    /// it. By default the operator issues one, and a client certificate in `NAME-client-tls`.
    pub secret_name: Option<String>,
    /// More host names for the certificate that the operator issues.
    #[schemars(length(max = 32), inner(length(max = 253), regex(pattern = r"^[-*.a-z0-9]+$")))]
    pub dns_names: Vec<String>,
    /// Whether clients must present a certificate.
    pub client_auth: ClientAuth,
    /// Closes port 2181 to all but the member's own pod. By default it is true if `clientAuth` is
    /// `Need`, and otherwise false.
    pub required: Option<bool>,
}

impl Tls {
    /// Whether the plain port is closed. By default it is when clients need a certificate, as they
    /// could otherwise get round that by using the plain port.
    pub fn is_required(&self) -> bool {
        self.required.unwrap_or(self.client_auth == ClientAuth::Need)
    }
}

/// Whether clients must present a certificate, as in ZooKeeper's `ssl.clientAuth`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ClientAuth {
    /// No certificate is asked for.
    #[default]
    None,
    /// A certificate is asked for, but a client may connect without one.
    Want,
    /// A client without a trusted certificate is refused.
    Need,
}

/// The users who may log in with SASL, and whether clients have to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Auth {
    /// A Secret whose keys are SASL user names and whose values are their passwords.
    pub users_secret: Option<String>,
    /// A Secret whose key `password` is that of the user `super`, whom no ACL restricts.
    pub super_user_secret: Option<String>,
    /// Refuses sessions that have not logged in with SASL.
    pub required: bool,
}

/// The lifetimes of the certificates that the operator issues.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "duration(self.lifetime) >= duration('1m')", "message": "lifetime must be at least 1m"},
    {
        "rule": "duration(self.caLifetime) >= duration(self.lifetime)",
        "message": "caLifetime must be at least as long as lifetime",
    },
]))]
pub struct Certificates {
    /// How long a certificate lasts, in `h`, `m` or `s`. It is renewed with a third left.
    #[schemars(length(max = 7), regex(pattern = "^[0-9]{1,6}[hms]$"))]
    pub lifetime: String,
    /// How long a CA lasts. It is renewed with a third left.
    #[schemars(length(max = 7), regex(pattern = "^[0-9]{1,6}[hms]$"))]
    pub ca_lifetime: String,
}

impl Default for Certificates {
    fn default() -> Self {
        Self { lifetime: "2160h".into(), ca_lifetime: "87600h".into() }
    }
}

/// Who may reach the members' ports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicy {
    /// Admits only members, the operator and backups to the internal ports, and lets members reach
    /// only one another and DNS.
    pub enabled: bool,
    /// Who may reach the client ports, as in a NetworkPolicy's `from`. By default, anyone.
    pub clients: Vec<NetworkPolicyPeer>,
    /// Who may reach the metrics port, as in a NetworkPolicy's `from`. By default, anyone.
    pub metrics: Vec<NetworkPolicyPeer>,
}

impl Default for NetworkPolicy {
    fn default() -> Self {
        Self { enabled: true, clients: Vec::new(), metrics: Vec::new() }
    }
}
