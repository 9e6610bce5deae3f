//! Who a client or a peer is: TLS, SASL DIGEST-MD5, the `digest` scheme and host names.
//!
//! Key stores, files of users and the super user's secrets are read at start-up, where a bad one is an
//! error, and again whenever they change, where a bad one leaves the last good one in force.
//! Secrets are compared in constant time, and appear in no error and no `Debug` output.

#![warn(missing_docs)]

mod host;
mod jaas;
mod sasl;
mod tls;
mod users;
mod watched;

use consort_config::{Config, Error};

pub use host::confirmed_host_name;
pub use jaas::Passwords;
pub use sasl::{Sasl, SaslStep};
pub use tls::{Certificate, Tls, TlsStream};
pub use users::{Login, Users};

/// Everything that a [`Config`] names by file, loaded. Clones are cheap and share it.
#[derive(Clone, Debug)]
pub struct Security {
    /// For the secure client port.
    pub client_tls: Option<Tls>,
    /// For peers and the admin API: both sides always present a certificate.
    pub peer_tls: Option<Tls>,
    /// Checks clients' credentials.
    pub users: Users,
}

impl Security {
    /// Reads every key store and file of users that `config` names, and fails on a bad one. OpenSSL
    /// is not initialised unless something here needs it.
    pub fn load(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            client_tls: config.clients.tls.as_ref().map(Tls::load).transpose()?,
            peer_tls: config.peers.tls.as_ref().map(Tls::load).transpose()?,
            users: Users::load(&config.auth)?,
        })
    }
}
