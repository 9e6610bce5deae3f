//! What renewing the members' certificates and renewing the clients' have in common.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::x509::{CLOCK_SKEW, Identity};
use super::{Certificate, Outcome, stored_file};
use crate::api::Certificates;
use crate::api::names::{file, part};
use crate::observe::Snapshot;
use crate::plan::Record;

/// The Secrets that hold a certificate and its key.
const SECRETS: [&str; 6] = [
    part::CA,
    part::MEMBER_TLS,
    part::ADMIN_TLS,
    part::CLIENT_CA,
    part::SERVER_TLS,
    part::CLIENT_TLS,
];

/// Root certificates by their fingerprints.
pub type Roots = BTreeMap<String, Certificate>;

/// The roots as one PEM file.
pub fn bundle(roots: &Roots) -> String {
    roots.values().map(|root| root.pem.as_str()).collect()
}

/// A certificate that should exist, and that is not a CA's.
pub struct Leaf {
    /// The Secret that holds it.
    pub part: &'static str,
    /// The DNS names that it should have.
    pub names: BTreeSet<String>,
    /// Whether the current CA may issue it if it is missing or came from another CA. That must wait
    /// until those who will be shown it trust the current CA.
    pub may_change_ca: bool,
}

/// One pass over an Ensemble's certificates. Times and lifetimes are in seconds.
pub struct Renewal<'a> {
    /// The Secrets and pods as they are.
    pub snapshot: &'a Snapshot,
    /// Says which roots came with a copy, and whether the members must be kept apart.
    pub record: Record,
    /// The time of the snapshot.
    pub now: i64,
    /// How long a leaf should last.
    pub leaf_lifetime: i64,
    ca_lifetime: i64,
    /// What the Secrets hold, less the CAs that came with a copy. It does not change during a pass.
    identities: BTreeMap<&'static str, Identity>,
    /// What has been decided so far.
    pub outcome: Outcome,
}

impl<'a> Renewal<'a> {
    /// Reads the stored certificates. One that cannot be read counts as missing.
    pub fn new(lifetimes: &Certificates, snapshot: &'a Snapshot) -> Self {
        let record = snapshot.record().ok().flatten().unwrap_or_default();
        let identities = SECRETS
            .into_iter()
            .filter_map(|part| Some((part, read_identity(snapshot, part)?)))
            .filter(|(_, identity)| {
                !record.foreign_roots.contains(&identity.certificate.fingerprint)
            })
            .collect();
        Self {
            snapshot,
            record,
            now: snapshot.now.as_second(),
            leaf_lifetime: seconds(&lifetimes.lifetime),
            ca_lifetime: seconds(&lifetimes.ca_lifetime),
            identities,
            outcome: Outcome::default(),
        }
    }

    /// The certificate that the Secret of `part` held when this pass began.
    pub fn stored(&self, part: &str) -> Option<&Certificate> {
        self.identities.get(part).map(|identity| &identity.certificate)
    }

    /// Returns the stored CA, or makes a new one if that is missing or due.
    ///
    /// A new one is not returned. Its write may fail, and nobody could then renew a certificate
    /// that it had issued.
    pub fn renew_ca(&mut self, part: &'static str) -> Result<Option<Identity>, rcgen::Error> {
        let stored = self.identities.get(part);
        let usable = stored.filter(|ca| !self.is_due(&ca.certificate, self.ca_lifetime)).cloned();
        let next = match &usable {
            Some(ca) => ca.clone(),
            None => {
                let common_name = self.snapshot.names.of(part);
                Identity::new_ca(&common_name, self.snapshot.now, self.ca_lifetime)?
            }
        };
        self.add_secret(part, next, None);
        Ok(usable)
    }

    /// The `current` root, and every earlier one that is in `published` or stored with one of the
    /// `leaves`. Roots that have expired or came with a copy are left out.
    pub fn known_roots(&self, current: &Certificate, published: &str, leaves: [&str; 2]) -> Roots {
        let stored =
            leaves.into_iter().filter_map(|part| stored_file(self.snapshot, part, file::ROOTS));
        // The files are nearly always the same, and need parsing only once.
        let files = BTreeSet::from_iter(stored.chain([published]));
        let all = files.into_iter().flat_map(Certificate::all).chain([current.clone()]);
        all.filter(|root| root.expires > self.now)
            .filter(|root| !self.record.foreign_roots.contains(&root.fingerprint))
            .map(|root| (root.fingerprint.clone(), root))
            .collect()
    }

    /// Issues the leaf anew if it needs that. Either way, its Secret gets `roots`.
    pub fn renew_leaf(
        &mut self,
        leaf: &Leaf,
        ca: &Identity,
        roots: &Roots,
    ) -> Result<(), rcgen::Error> {
        let should_issue = match self.stored(leaf.part) {
            Some(stored) if stored.is_issued_by(&ca.certificate) => {
                self.is_due(stored, self.leaf_lifetime) || stored.names != leaf.names
            }
            _ => leaf.may_change_ca,
        };
        if should_issue {
            let common_name = self.snapshot.names.of(leaf.part.trim_end_matches("-tls"));
            let issued =
                ca.issue(&common_name, &leaf.names, self.snapshot.now, self.leaf_lifetime)?;
            self.add_secret(leaf.part, issued, Some(roots));
        } else if let Some(stored) = self.identities.get(leaf.part) {
            self.add_secret(leaf.part, stored.clone(), Some(roots));
        }
        Ok(())
    }

    fn is_due(&self, certificate: &Certificate, lifetime: i64) -> bool {
        let remaining = certificate.expires - self.now;
        let is_in_last_third = remaining < lifetime / 3;
        let outlasts_the_spec = remaining > lifetime + CLOCK_SKEW;
        is_in_last_third || outlasts_the_spec
    }

    fn add_secret(&mut self, part: &'static str, identity: Identity, roots: Option<&Roots>) {
        let Identity { certificate, key } = identity;
        if self.outcome.expiry.is_none_or(|first| certificate.expires < first) {
            self.outcome.expiry = Some(certificate.expires);
        }
        let mut files = BTreeMap::new();
        if part == part::CLIENT_TLS {
            files.insert(file::KEY_STORE, format!("{key}{}", certificate.pem));
        }
        files.insert(file::CERTIFICATE, certificate.pem);
        files.insert(file::KEY, key);
        if let Some(roots) = roots {
            files.insert(file::ROOTS, bundle(roots));
        }
        self.outcome.secrets.insert(part, files);
    }
}

fn read_identity(snapshot: &Snapshot, part: &str) -> Option<Identity> {
    let certificate = stored_file(snapshot, part, file::CERTIFICATE)?;
    Identity::parse(certificate, stored_file(snapshot, part, file::KEY)?)
}

/// The API server admits only durations that parse. Any other counts as over a century.
fn seconds(duration: &str) -> i64 {
    duration.parse::<SignedDuration>().map_or(i64::from(u32::MAX), |duration| duration.as_secs())
}
