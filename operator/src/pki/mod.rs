//! The certificates that an Ensemble should have next, given those it has.
//!
//! There are two CAs: one that members and the operator trust one another by, and one for clients.
//!
//! A CA that is due and one that was deleted are replaced in the same way, in three stages: all
//! come to trust the new root, then certificates from it replace the old ones, then the old root
//! goes. Which stage applies follows from the Secrets and from what members say they have loaded.
//! A CA that came with a copy of an Ensemble is replaced at once instead, while its members are stopped.

mod clients;
mod home;
mod members;
mod renewal;
mod x509;

use std::collections::BTreeMap;

use consort_admin::Credentials;

pub use self::home::peer_trust;
use self::renewal::Renewal;
pub use self::x509::Certificate;
use crate::api::names::{file, part};
use crate::observe::members::Answers;
use crate::observe::{Snapshot, named};
use crate::render::Blueprint;

/// What should be stored. A Secret that is left out stays as it is, or stays missing.
#[derive(Default)]
pub struct Outcome {
    /// The files of each Secret, by its [`part`].
    pub secrets: BTreeMap<&'static str, BTreeMap<&'static str, String>>,
    /// The roots that members trust one another and the operator by.
    pub roots: String,
    /// The members that have yet to load what is stored.
    pub behind: Vec<u8>,
    /// When the first certificate expires, in seconds since 1970.
    pub expiry: Option<i64>,
}

/// Issues whatever is missing or due, and keeps the rest. It stores nothing; upkeep does that.
pub fn renew(
    blueprint: &Blueprint,
    snapshot: &Snapshot,
    answers: &Answers,
) -> Result<Outcome, rcgen::Error> {
    let mut renewal = Renewal::new(&blueprint.spec.certificates, snapshot);
    members::renew(&mut renewal, answers)?;
    // A user who names a Secret brings the certificate for clients, and renews it.
    if let Some(tls) = &blueprint.spec.tls
        && tls.secret_name.is_none()
    {
        clients::renew(&mut renewal, &tls.dns_names, &blueprint.installation.cluster_domain)?;
    }
    Ok(renewal.outcome)
}

/// The operator's own credentials for the admin API, if they are stored.
pub fn credentials(snapshot: &Snapshot) -> Option<Credentials> {
    let read = |name| stored_file(snapshot, part::ADMIN_TLS, name).map(str::as_bytes);
    Credentials::from_pem(read(file::CERTIFICATE)?, read(file::KEY)?, read(file::ROOTS)?).ok()
}

/// One file of the Secret of `part`.
fn stored_file<'a>(snapshot: &'a Snapshot, part: &str, name: &str) -> Option<&'a str> {
    let secret = named(&snapshot.objects.secrets, &snapshot.names.of(part))?;
    str::from_utf8(&secret.data.as_ref()?.get(name)?.0).ok()
}

/// The roots that members mount, from their shared ConfigMap.
fn published_roots(snapshot: &Snapshot) -> &str {
    let config = named(&snapshot.objects.config_maps, &snapshot.names.of(part::CONFIG));
    config.and_then(|config| config.data.as_ref()?.get(file::ROOTS)).map_or("", String::as_str)
}
