//! The names of an Ensemble's parts. No suffix ends another, so two Ensembles never share one.

use std::ops::RangeInclusive;

use kube::ResourceExt;

use super::Ensemble;
use crate::json::sha256;

pub const VOTER_IDS: RangeInclusive<u8> = 1..=9;
/// The myid of the observer whose ordinal is 0.
pub const FIRST_OBSERVER: u8 = 101;

pub mod port {
    pub const CLIENT: u16 = 2181;
    pub const SECURE_CLIENT: u16 = 2281;
    pub const PEER: u16 = 2888;
    pub const ADMIN: u16 = 2889;
    pub const METRICS: u16 = 8080;
}

/// The suffixes of the objects that an Ensemble has one of.
pub mod part {
    pub const CLIENT: &str = "client";
    pub const PEERS: &str = "peers";
    pub const ADMIN: &str = "admin";
    pub const CONFIG: &str = "config";
    pub const CONNECT: &str = "connect";
    pub const RECORD: &str = "record";
    pub const VOTERS: &str = "voters";
    pub const MEMBERS: &str = "members";
    pub const TASKS: &str = "tasks";
    pub const BACKUP: &str = "backup";
    pub const SEED: &str = "seed";
    pub const SET_ASIDE: &str = "aside";
    pub const CA: &str = "ca";
    pub const MEMBER_TLS: &str = "member-tls";
    pub const ADMIN_TLS: &str = "admin-tls";
    pub const CLIENT_CA: &str = "client-issuer";
    pub const SERVER_TLS: &str = "server-tls";
    pub const CLIENT_TLS: &str = "client-tls";
    /// The Secrets that clients' trust rests on, which last as long as the data.
    pub const FOR_CLIENTS: [&str; 3] = [CLIENT_CA, SERVER_TLS, CLIENT_TLS];
}

/// Keys of Secrets and ConfigMaps, and so names of mounted files.
pub mod file {
    pub const CERTIFICATE: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const ROOTS: &str = "ca.crt";
    /// The key and then its certificate, as ZooKeeper's Java client takes both from one file.
    pub const KEY_STORE: &str = "keystore.pem";
    pub const SERVERS: &str = "servers.cfg";
}

/// One of an Ensemble's StatefulSets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    Voter(u8),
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

    pub fn role(self) -> &'static str {
        match self {
            Self::Voter(_) => "voter",
            Self::Observers => "observer",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    pub ensemble: String,
    pub namespace: String,
}

impl From<&Ensemble> for Names {
    fn from(ensemble: &Ensemble) -> Self {
        Self { ensemble: ensemble.name_any(), namespace: ensemble.namespace().unwrap_or_default() }
    }
}

impl Names {
    pub fn of(&self, part: &str) -> String {
        format!("{}-{part}", self.ensemble)
    }

    /// The Job that serves one request.
    pub fn job(&self, task: &str, request: &str) -> String {
        self.of(&format!("{task}-{}", &sha256(request.as_bytes())[..10]))
    }

    pub fn set(&self, set: Set) -> String {
        match set {
            Set::Voter(id) => self.of(&format!("voter-{id}")),
            Set::Observers => self.of("observer"),
        }
    }

    pub fn pod(&self, id: u8) -> String {
        format!("{}-{}", self.set(Set::of(id)), Set::ordinal(id))
    }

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

    pub fn set_named(&self, name: &str) -> Option<Set> {
        self.pod_named(&format!("{name}-0")).map(Set::of)
    }

    pub fn pod_named(&self, name: &str) -> Option<u8> {
        let rest = name.strip_prefix(&self.ensemble)?;
        let id = match rest.strip_prefix("-observer-") {
            Some(ordinal) => ordinal.parse::<u8>().ok()?.checked_add(FIRST_OBSERVER)?,
            None => {
                let id = rest.strip_prefix("-voter-")?.strip_suffix("-0")?.parse().ok();
                id.filter(|id| VOTER_IDS.contains(id))?
            }
        };
        (self.pod(id) == name).then_some(id)
    }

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
