//! A member's HTTP ports: the read-only pages, and the admin API behind mutual TLS.

mod admin;
mod connections;
mod pages;

use std::sync::{Arc, OnceLock};

use consort_config::{Config, Error, HttpPort, Listen};
use tokio::net::TcpListener;

use crate::runtime::handle::Handle;
use crate::runtime::net;

/// Empty while the member loads its data.
type Slot = Arc<OnceLock<Handle>>;

/// The ports, served on the current tokio runtime for as long as that lasts.
pub struct Http {
    slot: Slot,
    admin: Option<TcpListener>,
}

impl Http {
    /// Call it before starting the member, so that `/healthz` answers through a long recovery.
    pub fn open(config: &Config) -> Result<Self, Error> {
        let slot = Slot::default();
        for HttpPort { listen, named } in &config.http {
            match bind("admin.serverPort", listen) {
                Ok(listener) => drop(tokio::spawn(pages::serve(listener, Arc::clone(&slot)))),
                Err(error) if *named => return Err(error),
                Err(error) => tracing::warn!("running without metrics or health checks: {error}"),
            }
        }
        let admin = config.admin.as_ref().map(|listen| bind("consort.adminPort", listen));
        Ok(Self { slot, admin: admin.transpose()? })
    }

    /// The member has started, so its status, metrics and admin API can be served.
    pub fn attach(self, member: &Handle) {
        self.slot.get_or_init(|| member.clone());
        if let Some((listener, tls)) = self.admin.zip(member.security().peer_tls.clone()) {
            tokio::spawn(admin::serve(listener, tls, member.clone()));
        }
    }
}

fn bind(key: &str, listen: &Listen) -> Result<TcpListener, Error> {
    TcpListener::from_std(net::listen(key, listen, None)?)
        .map_err(|error| Error::key(key, error.to_string()))
}
