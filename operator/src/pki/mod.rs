//! The certificates that an Ensemble should have next, given those it has.
//!
//! A CA that is due and one that was deleted are replaced in the same way, in three stages: all
//! come to trust the new root, then certificates from it replace the old ones, then the old root
//! goes. Which stage applies follows from the Secrets and from what members say they have loaded.
//! A CA that came with a copy of an Ensemble is replaced at once instead, while its members are stopped.

mod home;
mod x509;

use std::collections::{BTreeMap, BTreeSet};

use consort_admin::{ADMIN_NAME, Credentials, MEMBER_NAME, Status};
use jiff::SignedDuration;

pub use self::home::peer_trust;
pub use self::x509::Certificate;
use self::x509::{Identity, SKEW};
use crate::api::names::{VOTER_IDS, file, part};
use crate::observe::members::Answers;
use crate::observe::{Snapshot, named};
use crate::plan::Record;
use crate::render::Blueprint;

/// The seconds within which a kubelet refreshes mounted files, with room to spare.
const REFRESH: i64 = 300;

const PARTS: [&str; 6] = [
    part::CA,
    part::MEMBER_TLS,
    part::ADMIN_TLS,
    part::CLIENT_CA,
    part::SERVER_TLS,
    part::CLIENT_TLS,
];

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

pub fn renew(
    blueprint: &Blueprint,
    snapshot: &Snapshot,
    answers: &Answers,
) -> Result<Outcome, rcgen::Error> {
    let lifetimes = &blueprint.spec.certificates;
    let seconds =
        |text: &str| text.parse().map_or(i64::from(u32::MAX), |it: SignedDuration| it.as_secs());
    let record = snapshot.record().unwrap_or_default().unwrap_or_default();
    let identity = |part| {
        let read = |name| stored(snapshot, part, name);
        let identity = Identity::parse(read(file::CERTIFICATE)?, read(file::KEY)?)?;
        (!record.foreign_roots.contains(&identity.certificate.fingerprint)).then_some(identity)
    };
    let mut renewal = Renewal {
        blueprint,
        snapshot,
        record: &record,
        now: snapshot.now.as_second(),
        lifetime: seconds(&lifetimes.lifetime),
        ca_lifetime: seconds(&lifetimes.ca_lifetime),
        held: PARTS.into_iter().filter_map(|part| Some((part, identity(part)?))).collect(),
        outcome: Outcome::default(),
    };
    renewal.for_members(answers)?;
    if let Some(tls) = blueprint.spec.tls.as_ref().filter(|tls| tls.secret_name.is_none()) {
        renewal.for_clients(&tls.dns_names)?;
    }
    Ok(renewal.outcome)
}

/// The operator's own credentials, if they are stored.
pub fn credentials(snapshot: &Snapshot) -> Option<Credentials> {
    let read = |name| stored(snapshot, part::ADMIN_TLS, name).map(str::as_bytes);
    Credentials::from_pem(read(file::CERTIFICATE)?, read(file::KEY)?, read(file::ROOTS)?).ok()
}

fn stored<'a>(snapshot: &'a Snapshot, part: &str, name: &str) -> Option<&'a str> {
    let secret = named(&snapshot.objects.secrets, &snapshot.names.of(part))?;
    str::from_utf8(&secret.data.as_ref()?.get(name)?.0).ok()
}

/// The roots that members mount.
fn published_roots(snapshot: &Snapshot) -> &str {
    let config = named(&snapshot.objects.config_maps, &snapshot.names.of(part::CONFIG));
    config.and_then(|config| config.data.as_ref()?.get(file::ROOTS)).map_or("", String::as_str)
}

/// Certificates by their fingerprints.
type Roots = BTreeMap<String, Certificate>;

fn bundle(roots: &Roots) -> String {
    roots.values().map(|root| root.pem.as_str()).collect()
}

struct Renewal<'a> {
    blueprint: &'a Blueprint<'a>,
    snapshot: &'a Snapshot,
    record: &'a Record,
    now: i64,
    lifetime: i64,
    ca_lifetime: i64,
    held: BTreeMap<&'static str, Identity>,
    outcome: Outcome,
}

impl Renewal<'_> {
    fn for_members(&mut self, answers: &Answers) -> Result<(), rcgen::Error> {
        let names = &self.snapshot.names;
        let published = published_roots(self.snapshot);
        let Some(ca) = self.authority(part::CA)? else {
            self.outcome.roots = published.into();
            return Ok(());
        };
        let (root, now, hosts) = (&ca.certificate, self.now, self.snapshot.hosts());
        // A silent member gets its files all the same, only without saying so.
        let all_have = |since: i64, has: &dyn Fn(&Status) -> bool| {
            hosts.keys().all(|id| answers.get(id).map_or(now - since > REFRESH, has))
        };
        let member = self.identity(part::MEMBER_TLS).map(|member| member.certificate);
        let presents = |answer: &Status| {
            member.as_ref().is_none_or(|member| answer.certificate_expiry == Some(member.expires))
        };
        let leaves = [part::MEMBER_TLS, part::ADMIN_TLS];
        let is_new =
            |part| self.identity(part).is_some_and(|it| it.certificate.issuer == root.subject);
        let has_switched = leaves.into_iter().all(is_new)
            && member.as_ref().is_some_and(|member| all_have(member.issued, &presents));
        let mut roots = self.roots(root, published, leaves);
        roots.retain(|fingerprint, _| !has_switched || *fingerprint == root.fingerprint);

        let is_trusted = all_have(root.issued, &|it| it.trusted_roots.contains(&root.fingerprint));
        let is_rekeying = !self.record.foreign_roots.is_empty();
        let mut member_names = BTreeSet::from([home::pods_name(names)]);
        if !self.record.isolated {
            member_names.insert(MEMBER_NAME.into());
        }
        let mut wanted = vec![(part::ADMIN_TLS, BTreeSet::from([ADMIN_NAME.into()]))];
        // A foreign certificate is what shows planning that the CA is a copy, so it stays until
        // the record says so too.
        let is_foreign = member.as_ref().is_some_and(|member| home::is_foreign(member, names));
        if is_rekeying || !is_foreign {
            wanted.push((part::MEMBER_TLS, member_names));
        }
        for (part, names) in wanted {
            let has_expired = self.identity(part).is_some_and(|it| it.certificate.expires <= now);
            self.leaf(part, &names, (&ca, &roots), is_trusted || has_expired || is_rekeying)?;
        }

        let on_offer =
            BTreeSet::from_iter(Certificate::all(published).map(|root| root.fingerprint));
        let is_behind = |answer: &&Status| {
            !presents(answer) || on_offer != BTreeSet::from_iter(answer.trusted_roots.clone())
        };
        self.outcome.behind = answers.values().filter(is_behind).map(|answer| answer.id).collect();
        self.outcome.roots = bundle(&roots);
        Ok(())
    }

    /// Clients cannot be asked what they trust, so they get as long as the old certificates allow.
    fn for_clients(&mut self, extra: &[String]) -> Result<(), rcgen::Error> {
        let Some(ca) = self.authority(part::CLIENT_CA)? else { return Ok(()) };
        let (names, domain) = (&self.snapshot.names, &self.blueprint.installation.cluster_domain);
        let mut hosts = BTreeSet::from_iter(extra.iter().cloned().chain(["localhost".into()]));
        for host in [names.of(part::CLIENT), format!("*.{}", names.of(part::PEERS))] {
            let local = format!("{host}.{}", names.namespace);
            hosts.extend([format!("{local}.svc.{domain}"), format!("{local}.svc"), local, host]);
        }
        // Clients refuse a wildcard that is followed by a single label.
        hosts.extend(VOTER_IDS.map(|id| names.local_host(id)));
        let leaves = [part::SERVER_TLS, part::CLIENT_TLS];
        let mut roots = self.roots(&ca.certificate, "", leaves);
        // Secrets that are deleted after a leak go one by one, and a pass may come in between. The
        // old root must not survive that by being copied from each to the successor of the next.
        if leaves.into_iter().any(|part| self.identity(part).is_none()) {
            let left = leaves.into_iter().filter_map(|part| self.identity(part));
            let mut issuers = BTreeSet::from_iter(left.map(|leaf| leaf.certificate.issuer));
            issuers.insert(ca.certificate.subject.clone());
            roots.retain(|_, root| issuers.contains(&root.subject));
        }
        // Once both are back, every stored root counts again. So a missing one waits until the
        // other has really been stored without the roots that are to go.
        let snapshot = self.snapshot;
        let stored_roots =
            leaves.into_iter().filter_map(|part| stored(snapshot, part, file::ROOTS));
        let is_pruning = stored_roots
            .flat_map(Certificate::all)
            .any(|root| root.expires > self.now && !roots.contains_key(&root.fingerprint));
        let has_one_left = leaves.into_iter().any(|part| self.identity(part).is_some());
        for (part, names) in leaves.into_iter().zip([hosts, BTreeSet::new()]) {
            if is_pruning && has_one_left && self.identity(part).is_none() {
                continue;
            }
            let cannot_wait = self.identity(part).is_none_or(|it| {
                it.certificate.expires - self.now < self.lifetime / 6
                    || it.certificate.names != names
            });
            self.leaf(part, &names, (&ca, &roots), cannot_wait)?;
        }
        Ok(())
    }

    /// `None` while a new one is on its way: nothing may depend on a CA that is not yet stored.
    fn authority(&mut self, part: &'static str) -> Result<Option<Identity>, rcgen::Error> {
        let current = self.identity(part).filter(|ca| !self.is_due(ca, self.ca_lifetime));
        let title = self.snapshot.names.of(part);
        let fresh = || Identity::authority(&title, self.snapshot.now, self.ca_lifetime);
        let next = current.clone().map_or_else(fresh, Ok)?;
        self.store(part, next, None);
        Ok(current)
    }

    /// The current root, and every earlier one that is still about.
    fn roots(&self, current: &Certificate, published: &str, leaves: [&str; 2]) -> Roots {
        let copies = leaves.into_iter().filter_map(|part| stored(self.snapshot, part, file::ROOTS));
        // The copies are nearly always the same, and need parsing only once.
        let texts = BTreeSet::from_iter(copies.chain([published]));
        let all = texts.into_iter().flat_map(Certificate::all).chain([current.clone()]);
        all.filter(|root| root.expires > self.now)
            .filter(|root| !self.record.foreign_roots.contains(&root.fingerprint))
            .map(|root| (root.fingerprint.clone(), root))
            .collect()
    }

    fn leaf(
        &mut self,
        part: &'static str,
        names: &BTreeSet<String>,
        (ca, roots): (&Identity, &Roots),
        may_switch: bool,
    ) -> Result<(), rcgen::Error> {
        let mut leaf = self.identity(part);
        let issue = match leaf.as_ref().filter(|it| it.certificate.issuer == ca.certificate.subject)
        {
            Some(leaf) => self.is_due(leaf, self.lifetime) || leaf.certificate.names != *names,
            None => may_switch,
        };
        if issue {
            let title = self.snapshot.names.of(part.trim_end_matches("-tls"));
            leaf = Some(ca.issue(&title, names, self.snapshot.now, self.lifetime)?);
        }
        if let Some(leaf) = leaf {
            self.store(part, leaf, Some(roots));
        }
        Ok(())
    }

    /// A third of its life is left, or it would last longer than the spec now allows.
    fn is_due(&self, identity: &Identity, lifetime: i64) -> bool {
        !(lifetime / 3..=lifetime + SKEW).contains(&(identity.certificate.expires - self.now))
    }

    fn identity(&self, part: &str) -> Option<Identity> {
        self.held.get(part).cloned()
    }

    fn store(&mut self, part: &'static str, identity: Identity, roots: Option<&Roots>) {
        let Identity { certificate, key } = identity;
        self.outcome.expiry = self.outcome.expiry.into_iter().chain([certificate.expires]).min();
        let mut files = BTreeMap::new();
        if part == part::CLIENT_TLS {
            files.insert(file::KEY_STORE, format!("{key}{}", certificate.pem));
        }
        files.extend([(file::CERTIFICATE, certificate.pem), (file::KEY, key)]);
        files.extend(roots.map(|roots| (file::ROOTS, bundle(roots))));
        self.outcome.secrets.insert(part, files);
    }
}
