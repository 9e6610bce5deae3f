//! Tells peer certificates that were issued here from those that came with a copy.

use std::collections::BTreeSet;

use super::{Certificate, published_roots, stored_file};
use crate::api::names::{Names, file, part};
use crate::observe::Snapshot;
use crate::plan::PeerTrust;

/// The name in the members' certificate that covers their pods, and so says where it was issued.
pub(super) fn wildcard_name(names: &Names) -> String {
    format!("*.{}", names.peer_domain())
}

/// Whether the members' certificate was issued for another namespace or Ensemble.
pub(super) fn is_foreign(member: &Certificate, names: &Names) -> bool {
    !member.names.contains(&wildcard_name(names))
}

/// What members would trust one another by, if they started now.
pub fn peer_trust(snapshot: &Snapshot) -> PeerTrust {
    let files = [
        stored_file(snapshot, part::CA, file::CERTIFICATE),
        stored_file(snapshot, part::MEMBER_TLS, file::ROOTS),
        stored_file(snapshot, part::ADMIN_TLS, file::ROOTS),
        Some(published_roots(snapshot)),
    ];
    // The copies are nearly always the same, and need parsing only once.
    let texts = BTreeSet::from_iter(files.into_iter().flatten());
    let member = stored_file(snapshot, part::MEMBER_TLS, file::CERTIFICATE);
    let member = member.and_then(|text| Certificate::all(text).next());
    PeerTrust {
        roots: texts.into_iter().flat_map(Certificate::all).map(|root| root.fingerprint).collect(),
        is_foreign: member.is_some_and(|member| is_foreign(&member, &snapshot.names)),
    }
}
