//! The `ssl.*` and `ssl.quorum.*` keys.

use std::path::PathBuf;

use crate::SecretSource;
use crate::reader::Reader;
use crate::value::{self, list, one_of};

/// The TLS settings of the secure client port (`ssl.*`) or of the peer port (`ssl.quorum.*`).
#[derive(Clone, Debug)]
pub struct Tls {
    /// `keyStore`: the certificate chain that the member presents, and usually its private key.
    pub key_store: Store,
    /// The private key, when a PEM key store holds only the chain.
    pub key_file: Option<PathBuf>,
    /// `trustStore`: the certificates that the other side's chain must lead to. Present unless
    /// `client_auth` is `None`.
    pub trust_store: Option<Store>,
    /// Whether the side that connects must present a certificate. Peers always must.
    pub client_auth: ClientAuth,
    /// A member that is dialled must have a certificate for the host in its `server.N` line.
    pub verify_server_names: bool,
    /// A member that dials must have a certificate for the host in its `server.N` line.
    pub verify_client_names: bool,
    /// The oldest of `enabledProtocols`.
    pub min_version: TlsVersion,
    /// The newest of `enabledProtocols`.
    pub max_version: TlsVersion,
    /// `ciphersuites`, by their IANA names. Empty for the defaults.
    pub cipher_suites: Vec<String>,
}

/// A PEM, PKCS12 or JKS file. Its content tells which, as `keytool` writes PKCS12 under any name.
#[derive(Clone, Debug)]
pub struct Store {
    /// The store's `location`.
    pub path: PathBuf,
    /// Its `password` or `passwordPath`, if it has either.
    pub password: Option<SecretSource>,
}

/// `ssl.clientAuth`: whether a client must present a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    /// A client without a trusted certificate is refused. This is the default.
    Need,
    /// A client may present none, but one that it presents must be trusted.
    Want,
    /// No certificate is asked for.
    None,
}

/// The versions of TLS that Consort speaks, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsVersion {
    /// `TLSv1.2` in `enabledProtocols`.
    V1_2,
    /// `TLSv1.3` in `enabledProtocols`.
    V1_3,
}

pub(crate) fn for_clients(r: &mut Reader, wanted: bool) -> Option<Tls> {
    let choices =
        [("need", ClientAuth::Need), ("want", ClientAuth::Want), ("none", ClientAuth::None)];
    let client_auth = r.get("ssl.clientAuth", one_of(&choices)).unwrap_or(ClientAuth::Need);
    read(r, "ssl", ("secureClientPort", wanted), client_auth)
}

pub(crate) fn for_peers(r: &mut Reader) -> Option<Tls> {
    let wanted = r.flag("sslQuorum", false);
    let servers = r.get("ssl.quorum.hostnameVerification", value::boolean).unwrap_or(true);
    let clients = r.get("ssl.quorum.clientHostnameVerification", value::boolean).unwrap_or(true);
    let tls = read(r, "ssl.quorum", ("sslQuorum", wanted), ClientAuth::Need)?;
    Some(Tls { verify_server_names: servers, verify_client_names: servers && clients, ..tls })
}

fn read(
    r: &mut Reader,
    prefix: &str,
    (wanted_by, wanted): (&str, bool),
    client_auth: ClientAuth,
) -> Option<Tls> {
    let key_store = store(r, &format!("{prefix}.keyStore"));
    let key_file = r.get(&format!("consort.{prefix}.keyFile"), value::path);
    let trust_store = store(r, &format!("{prefix}.trustStore"));
    let (min_version, max_version) = versions(r, prefix);
    let cipher_suites = r.get(&format!("{prefix}.ciphersuites"), list(value::string));

    if !wanted {
        if key_store.is_some() {
            r.ignore(&format!("{prefix}.*"), &format!("there is no TLS without {wanted_by}"));
        }
        return None;
    }
    r.require(key_store.is_some(), wanted_by, format!("needs {prefix}.keyStore.location"));
    let can_verify = trust_store.is_some() || client_auth == ClientAuth::None;
    r.require(can_verify, wanted_by, format!("needs {prefix}.trustStore.location"));
    Some(Tls {
        key_store: key_store?,
        key_file,
        trust_store,
        client_auth,
        verify_server_names: false,
        verify_client_names: false,
        min_version,
        max_version,
        cipher_suites: cipher_suites.unwrap_or_default(),
    })
}

fn store(r: &mut Reader, prefix: &str) -> Option<Store> {
    let path = r.get(&format!("{prefix}.location"), value::path);
    r.get(&format!("{prefix}.type"), one_of(&[("PEM", ()), ("PKCS12", ()), ("JKS", ())]));
    let password =
        r.secret_source(&format!("{prefix}.password"), &format!("{prefix}.passwordPath"));
    Some(Store { path: path?, password })
}

fn versions(r: &mut Reader, prefix: &str) -> (TlsVersion, TlsVersion) {
    use TlsVersion::{V1_2, V1_3};
    let names = [
        ("TLSv1.3", Some(V1_3)),
        ("TLSv1.2", Some(V1_2)),
        ("TLSv1.1", None),
        ("TLSv1", None),
        ("TLS", None),
    ];
    // To Java this is only the newest version on offer, so it protects nothing.
    r.get(&format!("{prefix}.protocol"), one_of(&names));
    let enabled = r.get(&format!("{prefix}.enabledProtocols"), |text| {
        let usable: Vec<_> = list(one_of(&names))(text)?.into_iter().flatten().collect();
        let range = usable.iter().min().copied().zip(usable.iter().max().copied());
        range.ok_or_else(|| "must include TLSv1.2 or TLSv1.3".to_owned())
    });
    enabled.unwrap_or((V1_2, V1_3))
}
