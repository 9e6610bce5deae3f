//! Verifies open connections again when the trust store changes. Without that, whoever got in with
//! a leaked key would stay in after its CA was replaced.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::certificate::{Certificate, chains_to};

/// The certificates in a trust store, as loaded at one time.
pub(super) type Roots = Arc<[Certificate]>;

/// The open connections whose other side presented a certificate.
#[derive(Debug, Default)]
pub(super) struct Connections(Mutex<Vec<Connection>>);

#[derive(Debug)]
struct Connection {
    /// The other side's certificate, then its issuers.
    chain: Vec<Certificate>,
    verified_by: Roots,
    /// Dropping it withdraws the connection's [`Trust`].
    trust: oneshot::Sender<()>,
}

/// Tells a connection when the trust store has stopped vouching for the other side.
pub(super) struct Trust(oneshot::Receiver<()>);

impl Trust {
    /// Whether the connection must close. If not, the task of `cx` is woken when it must.
    pub fn is_withdrawn(&mut self, cx: &mut Context) -> bool {
        self.0.is_terminated() || Pin::new(&mut self.0).poll(cx).is_ready()
    }
}

impl Connections {
    /// Notes a connection whose handshake verified `chain` against `roots`.
    pub fn add(&self, chain: Vec<Certificate>, roots: Roots) -> Trust {
        let (trust, receiver) = oneshot::channel();
        self.0.lock().push(Connection { chain, verified_by: roots, trust });
        Trust(receiver)
    }

    /// Withdraws the trust of each connection that `roots` do not vouch for, and forgets those that
    /// have closed.
    pub fn review(&self, roots: impl FnOnce() -> Roots) {
        // Handshakes must not wait for the verifying.
        let mut open = std::mem::take(&mut *self.0.lock());
        open.retain(|connection| !connection.trust.is_closed());
        if open.is_empty() {
            return;
        }
        // Read only now, so that no connection is judged by roots older than its handshake's.
        let (roots, before) = (roots(), open.len());
        open.retain_mut(|connection| connection.is_trusted_by(&roots));
        if open.len() < before {
            let closed = before - open.len();
            tracing::warn!("closing {closed} connections whose certificates are no longer trusted");
        }
        self.0.lock().append(&mut open);
    }
}

impl Connection {
    fn is_trusted_by(&mut self, roots: &Roots) -> bool {
        if Arc::ptr_eq(&self.verified_by, roots) {
            return true;
        }
        self.verified_by = Arc::clone(roots);
        let is_root = |link: &Certificate| roots.iter().any(|root| root.0 == link.0);
        // A root that was issued again for the same key is another certificate, and as good.
        self.chain.iter().any(is_root) || chains_to(&self.chain, roots)
    }
}
