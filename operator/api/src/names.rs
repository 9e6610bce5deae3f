//! The names of an Ensemble's parts. No suffix ends another, so two Ensembles never share one.

use std::ops::RangeInclusive;

use kube::ResourceExt;
use sha2::{Digest, Sha256};

use super::Ensemble;

/// The myids that voters may have.
pub const VOTER_IDS: RangeInclusive<u8> = 1..=9;
/// The myid of the observer whose ordinal is 0.
pub const FIRST_OBSERVER: u8 = 101;

/// The ports that a member listens on.
pub mod port {
    /// ZooKeeper's client protocol, without TLS.
    pub const CLIENT: u16 = 2181;
    /// ZooKeeper's client protocol, over TLS.
    pub const SECURE_CLIENT: u16 = 2281;
    /// Elections and replication, over mutual TLS.
    pub const PEER: u16 = 2888;
    /// The admin API, over mutual TLS.
    pub const ADMIN: u16 = 2889;
    /// Metrics, probes and the status, over plain HTTP.
    pub const METRICS: u16 = 8080;
}

/// The suffixes of the objects that an Ensemble has one of.
pub mod part {
    /// The Service that applications connect to.
    pub const CLIENT: &str = "client";
    /// The headless Service that gives each member a DNS name.
    pub const PEERS: &str = "peers";
    /// The Service through which backups reach the admin API.
    pub const ADMIN: &str = "admin";
    /// The ConfigMap of what members may reload without a restart.
    pub const CONFIG: &str = "config";
    /// The ConfigMap of connect strings, for applications.
    pub const CONNECT: &str = "connect";
    /// The ConfigMap in which the operator records decisions that span several passes.
    pub const RECORD: &str = "record";
    /// The voters' PodDisruptionBudget.
    pub const VOTERS: &str = "voters";
    /// The members' NetworkPolicy.
    pub const MEMBERS: &str = "members";
    /// The NetworkPolicy of the pods of Jobs.
    pub const TASKS: &str = "tasks";
    /// The CronJob, and the Jobs, that take backups.
    pub const BACKUP: &str = "backup";
    /// The Jobs that restore a backup to a voter's volume, or prepare it for a recovery.
    pub const SEED: &str = "seed";
    /// The Jobs that move a member's data out of the way, so that it starts empty.
    pub const SET_ASIDE: &str = "aside";
    /// The Secret of the CA that members and the operator trust one another by.
    pub const CA: &str = "ca";
    /// The Secret of the certificate that members present on the peer and admin ports.
    pub const MEMBER_TLS: &str = "member-tls";
    /// The Secret of the certificate that the operator and backups present to the admin API.
    pub const ADMIN_TLS: &str = "admin-tls";
    /// The Secret of the CA for clients. It is a separate CA so that no client can pass for a member.
    pub const CLIENT_CA: &str = "client-issuer";
    /// The Secret of the certificate that members present to clients.
    pub const SERVER_TLS: &str = "server-tls";
    /// The Secret of a certificate for applications to present.
    pub const CLIENT_TLS: &str = "client-tls";
    /// The Secrets that clients' trust rests on, which last as long as the data.
    pub const FOR_CLIENTS: [&str; 3] = [CLIENT_CA, SERVER_TLS, CLIENT_TLS];
}

/// Keys of Secrets and ConfigMaps, and so names of mounted files.
pub mod file {
    /// A certificate, in PEM.
    pub const CERTIFICATE: &str = "tls.crt";
    /// The certificate's private key, in PEM.
    pub const KEY: &str = "tls.key";
    /// The root certificates to trust, in PEM.
    pub const ROOTS: &str = "ca.crt";
    /// The key and then its certificate, as ZooKeeper's Java client takes both from one file.
    pub const KEY_STORE: &str = "keystore.pem";
    /// The voters' `server.N` lines, by which a member without data finds the others.
    pub const SERVERS: &str = "servers.cfg";
}

/// One of an Ensemble's StatefulSets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    /// The set of the voter with this myid. Each has its own, so that it can be stopped alone.
    Voter(u8),
    /// The one set that runs all observers.
    Observers,
}

impl Set {
    /// The set that runs member `id`.
    pub fn of(id: u8) -> Self {
        if id < FIRST_OBSERVER { Self::Voter(id) } else { Self::Observers }
    }

    /// The ordinal of member `id` within its set.
    pub fn ordinal(id: u8) -> u8 {
        id.saturating_sub(FIRST_OBSERVER)
    }

    /// The value of the [role label](crate::label::ROLE) on the set and its pods.
    pub fn role(self) -> &'static str {
        match self {
            Self::Voter(_) => "voter",
            Self::Observers => "observer",
        }
    }
}

/// Gives the names of one Ensemble's objects, and finds the member that a name belongs to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    /// The Ensemble's name, with which its objects are named.
    pub ensemble: String,
    /// The namespace of the Ensemble and of all its objects.
    pub namespace: String,
}

impl From<&Ensemble> for Names {
    fn from(ensemble: &Ensemble) -> Self {
        Self { ensemble: ensemble.name_any(), namespace: ensemble.namespace().unwrap_or_default() }
    }
}

impl Names {
    /// The name of the object that has this suffix from [`part`].
    pub fn of(&self, part: &str) -> String {
        format!("{}-{part}", self.ensemble)
    }

    /// The Job that serves one request. A request always gets the same name, so it cannot get two Jobs.
    pub fn job(&self, task: &str, request: &str) -> String {
        let digest = hex::encode(Sha256::digest(request));
        self.of(&format!("{task}-{}", &digest[..10]))
    }

    /// A StatefulSet's name, such as `zk-voter-1` or `zk-observer`.
    pub fn set(&self, set: Set) -> String {
        match set {
            Set::Voter(id) => self.of(&format!("voter-{id}")),
            Set::Observers => self.of("observer"),
        }
    }

    /// The name of member `id`'s pod, such as `zk-voter-1-0`.
    pub fn pod(&self, id: u8) -> String {
        format!("{}-{}", self.set(Set::of(id)), Set::ordinal(id))
    }

    /// The name that its StatefulSet gives to member `id`'s claim.
    pub fn claim(&self, id: u8) -> String {
        format!("data-{}", self.pod(id))
    }

    /// A member's DNS name. A pod's search list supplies the cluster's domain.
    pub fn host(&self, id: u8) -> String {
        format!("{}.{}", self.pod(id), self.peer_domain())
    }

    /// A member's DNS name for pods in its own namespace, whichever that is.
    pub fn local_host(&self, id: u8) -> String {
        format!("{}.{}", self.pod(id), self.of(part::PEERS))
    }

    /// The DNS domain of all the members.
    pub fn peer_domain(&self) -> String {
        format!("{}.{}.svc", self.of(part::PEERS), self.namespace)
    }

    /// The host and peer port.
    pub fn peer_address(&self, id: u8) -> String {
        format!("{}:{}", self.host(id), port::PEER)
    }

    /// Which of this Ensemble's StatefulSets has this name, if any.
    pub fn set_named(&self, name: &str) -> Option<Set> {
        self.pod_named(&format!("{name}-0")).map(Set::of)
    }

    /// The myid of the member whose pod has this name, if any.
    pub fn pod_named(&self, name: &str) -> Option<u8> {
        let rest = name.strip_prefix(&self.ensemble)?;
        let id = match rest.strip_prefix("-observer-") {
            Some(ordinal) => ordinal.parse::<u8>().ok()?.checked_add(FIRST_OBSERVER)?,
            None => {
                let digits = rest.strip_prefix("-voter-")?.strip_suffix("-0")?;
                digits.parse().ok().filter(|id| VOTER_IDS.contains(id))?
            }
        };
        // Parsing also takes spellings such as `01`, which are not the name of this member.
        (self.pod(id) == name).then_some(id)
    }

    /// The myid of the member whose claim has this name, if any.
    pub fn claim_named(&self, name: &str) -> Option<u8> {
        self.pod_named(name.strip_prefix("data-")?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lead_back_to_their_members_and_to_no_others() {
        let names = Names { ensemble: "zk".into(), namespace: "apps".into() };
        for id in VOTER_IDS.chain(FIRST_OBSERVER..=200) {
            assert_eq!(names.claim_named(&names.claim(id)), Some(id));
            assert_eq!(names.set_named(&names.set(Set::of(id))), Some(Set::of(id)));
        }
        for name in ["zk-voter-0-0", "zk-voter-01-0", "zk-voter-1-1", "zk-observer-200", "zk2"] {
            assert_eq!(names.pod_named(name), None, "{name}");
        }
    }
}
