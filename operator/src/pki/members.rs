//! The certificates by which members trust one another and the operator.
//!
//! Members say which roots and which certificate they have loaded. Each stage of replacing the CA
//! waits until all have loaded the one before, so that no two members ever distrust each other.

use std::collections::BTreeSet;

use consort_admin::{ADMIN_NAME, MEMBER_NAME, Status};

use super::renewal::{Leaf, Renewal, bundle};
use super::{Certificate, home, published_roots};
use crate::api::names::part;
use crate::observe::members::Answers;

/// The seconds within which a kubelet refreshes mounted files, with room to spare.
const KUBELET_REFRESH: i64 = 300;

const LEAVES: [&str; 2] = [part::MEMBER_TLS, part::ADMIN_TLS];

/// Decides on the members' CA, its two leaves, and the roots that members mount.
pub fn renew(renewal: &mut Renewal, answers: &Answers) -> Result<(), rcgen::Error> {
    let published = published_roots(renewal.snapshot);
    let Some(ca) = renewal.renew_ca(part::CA)? else {
        renewal.outcome.roots = published.into();
        return Ok(());
    };
    let root = &ca.certificate;

    // The first stage: the current root joins the earlier ones.
    let mut roots = renewal.known_roots(root, published, LEAVES);
    // The third stage: the earlier ones go, once nobody presents a certificate from them.
    if all_use_leaves_from(root, renewal, answers) {
        roots.retain(|fingerprint, _| *fingerprint == root.fingerprint);
    }

    // The second stage: the leaves move to the current CA, once every member trusts it.
    let is_root_trusted = all_have_loaded(renewal, answers, root.issued, |status| {
        status.trusted_roots.contains(&root.fingerprint)
    });
    // The members of a copy are stopped for this, so there is nobody to wait for.
    let is_replacing_copied_ca = !renewal.record.foreign_roots.is_empty();
    let leaf = |part, names| {
        // Nobody accepts an expired certificate, so replacing it early cannot make things worse.
        let has_expired = renewal.stored(part).is_some_and(|stored| stored.expires <= renewal.now);
        Leaf {
            part,
            names,
            may_change_ca: is_root_trusted || has_expired || is_replacing_copied_ca,
        }
    };
    let mut leaves = vec![leaf(part::ADMIN_TLS, BTreeSet::from([ADMIN_NAME.into()]))];
    // A foreign certificate is what shows planning that the CA is a copy, so it stays until the
    // record says so too.
    let is_foreign = renewal
        .stored(part::MEMBER_TLS)
        .is_some_and(|stored| home::is_foreign(stored, &renewal.snapshot.names));
    if is_replacing_copied_ca || !is_foreign {
        leaves.push(leaf(part::MEMBER_TLS, member_names(renewal)));
    }
    for leaf in &leaves {
        renewal.renew_leaf(leaf, &ca, &roots)?;
    }

    renewal.outcome.behind = members_with_old_files(renewal, answers, published);
    renewal.outcome.roots = bundle(&roots);
    Ok(())
}

/// The DNS names for the members' certificate. They link with one another only if it has
/// [`MEMBER_NAME`].
fn member_names(renewal: &Renewal) -> BTreeSet<String> {
    let mut names = BTreeSet::from([home::wildcard_name(&renewal.snapshot.names)]);
    if !renewal.record.isolated {
        names.insert(MEMBER_NAME.into());
    }
    names
}

/// Whether both stored leaves come from `root`, and every member presents the stored one.
fn all_use_leaves_from(root: &Certificate, renewal: &Renewal, answers: &Answers) -> bool {
    let Some(member) = renewal.stored(part::MEMBER_TLS) else { return false };
    let Some(admin) = renewal.stored(part::ADMIN_TLS) else { return false };
    member.is_issued_by(root)
        && admin.is_issued_by(root)
        && all_have_loaded(renewal, answers, member.issued, |status| presents(status, member))
}

/// Whether every running member has loaded a file that was made at the time `made`.
fn all_have_loaded(
    renewal: &Renewal,
    answers: &Answers,
    made: i64,
    has_loaded: impl Fn(&Status) -> bool,
) -> bool {
    renewal.snapshot.hosts().keys().all(|id| match answers.get(id) {
        Some(status) => has_loaded(status),
        // A silent member gets its files all the same, and must not hold up renewal for ever.
        None => renewal.now - made > KUBELET_REFRESH,
    })
}

/// A member tells which certificate it has loaded only by when that expires.
fn presents(status: &Status, certificate: &Certificate) -> bool {
    status.certificate_expiry == Some(certificate.expires)
}

/// The members that have yet to load the stored certificate or the `published` roots.
fn members_with_old_files(renewal: &Renewal, answers: &Answers, published: &str) -> Vec<u8> {
    let stored = renewal.stored(part::MEMBER_TLS);
    let published = BTreeSet::from_iter(Certificate::all(published).map(|root| root.fingerprint));
    let has_old_files = |status: &&Status| {
        let has_old_certificate = stored.is_some_and(|stored| !presents(status, stored));
        let has_old_roots = BTreeSet::from_iter(status.trusted_roots.iter().cloned()) != published;
        has_old_certificate || has_old_roots
    };
    answers.values().filter(has_old_files).map(|status| status.id).collect()
}
