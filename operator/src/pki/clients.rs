//! The certificate that members present to clients, and one for clients to present.
//!
//! Clients cannot be asked which roots they trust. After the CA is replaced, the old certificates
//! therefore stay for as long as they safely can, to give clients time to load the new root.

use std::collections::BTreeSet;

use super::renewal::{Leaf, Renewal, Roots};
use super::{Certificate, stored_file};
use crate::api::names::{Names, VOTER_IDS, file, part};

const LEAVES: [&str; 2] = [part::SERVER_TLS, part::CLIENT_TLS];

/// Decides on the clients' CA and its two leaves. `extra_names` are those of `tls.dnsNames`.
pub fn renew(
    renewal: &mut Renewal,
    extra_names: &[String],
    cluster_domain: &str,
) -> Result<(), rcgen::Error> {
    let Some(ca) = renewal.renew_ca(part::CLIENT_CA)? else { return Ok(()) };
    let roots = roots_to_trust(renewal, &ca.certificate);
    // Once both leaves are back, every root in their Secrets counts again. So a missing leaf waits
    // until the other has really been stored without the roots that are to go.
    let has_a_leaf = LEAVES.into_iter().any(|part| renewal.stored(part).is_some());
    let missing_leaf_must_wait = has_a_leaf && is_dropping_a_root(renewal, &roots);

    let server_names = server_names(&renewal.snapshot.names, extra_names, cluster_domain);
    for (part, names) in [(part::SERVER_TLS, server_names), (part::CLIENT_TLS, BTreeSet::new())] {
        let may_change_ca = match renewal.stored(part) {
            Some(stored) => {
                let expires_soon = stored.expires - renewal.now < renewal.leaf_lifetime / 6;
                expires_soon || stored.names != names
            }
            None => !missing_leaf_must_wait,
        };
        renewal.renew_leaf(&Leaf { part, names, may_change_ca }, &ca, &roots)?;
    }
    Ok(())
}

/// Normally every root that has not expired. While a leaf is missing, only the current root and
/// the issuer of the leaf that is left.
///
/// After a key has leaked, the user deletes the Secrets. They go one by one, and a pass may come in
/// between. The leaked root must not survive by being copied from each to the successor of the next.
fn roots_to_trust(renewal: &Renewal, current: &Certificate) -> Roots {
    let mut roots = renewal.known_roots(current, "", LEAVES);
    let stored_leaves = Vec::from_iter(LEAVES.into_iter().filter_map(|part| renewal.stored(part)));
    let is_a_leaf_missing = stored_leaves.len() < LEAVES.len();
    if is_a_leaf_missing {
        roots.retain(|_, root| {
            let is_current = root.subject == current.subject;
            is_current || stored_leaves.iter().any(|leaf| leaf.is_issued_by(root))
        });
    }
    roots
}

/// Whether a leaf's Secret still holds a valid root that is not among `roots`.
fn is_dropping_a_root(renewal: &Renewal, roots: &Roots) -> bool {
    LEAVES
        .into_iter()
        .filter_map(|part| stored_file(renewal.snapshot, part, file::ROOTS))
        .flat_map(Certificate::all)
        .any(|root| root.expires > renewal.now && !roots.contains_key(&root.fingerprint))
}

/// Every name by which a client may reach a member.
fn server_names(names: &Names, extra_names: &[String], cluster_domain: &str) -> BTreeSet<String> {
    let mut all = BTreeSet::from_iter(extra_names.iter().cloned());
    all.insert("localhost".into());
    let namespace = &names.namespace;
    for host in [names.of(part::CLIENT), format!("*.{}", names.of(part::PEERS))] {
        all.insert(format!("{host}.{namespace}.svc.{cluster_domain}"));
        all.insert(format!("{host}.{namespace}.svc"));
        all.insert(format!("{host}.{namespace}"));
        all.insert(host);
    }
    // Clients refuse a wildcard that is followed by a single label, so these are spelled out.
    all.extend(VOTER_IDS.map(|id| names.local_host(id)));
    all
}
