//! An ACL indexed by identity, so that a check costs the same however many entries it has.

use std::hash::BuildHasher;
use std::net::IpAddr;

use consort_wire::Acl;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use ipnet::IpNet;
use subtle::ConstantTimeEq;

use crate::{AclEntry, Caller, Identity, Scheme};

/// The permissions that an ACL gives to particular callers.
#[derive(Debug, Default)]
pub(crate) struct Grants {
    /// One entry for each identity, with all of its permissions.
    identities: HashTable<AclEntry>,
    hasher: DefaultHashBuilder,
    /// Those of all `sasl` entries, since a SASL user called `super` matches each.
    any_sasl: i32,
    /// By suffix, in lower case.
    hosts: HashMap<String, i32>,
    networks: HashMap<IpNet, i32>,
    prefix_lengths: Vec<u8>,
}

pub(crate) fn network(id: &str) -> Option<IpNet> {
    id.parse().or_else(|_| id.parse::<IpAddr>().map(IpNet::from)).ok()
}

fn is_about(entry: &AclEntry, scheme: &str, id: &str) -> bool {
    let known = entry.as_wire();
    known.scheme == scheme && bool::from(known.id.as_bytes().ct_eq(id.as_bytes()))
}

impl Grants {
    pub fn new(entries: &[AclEntry]) -> Self {
        let mut grants = Self::default();
        entries.iter().for_each(|entry| grants.add(entry));
        grants
    }

    fn add(&mut self, entry: &AclEntry) {
        let Acl { perms, scheme, id } = entry.as_wire();
        if let Some(proved_by) = Scheme::named(scheme) {
            let hash = |entry: &AclEntry| self.hasher.hash_one(entry.as_wire().id);
            let slot = self.identities.entry(hash(entry), |it| is_about(it, scheme, id), hash);
            slot.or_insert_with(|| entry.clone()).get_mut().grant(perms);
            self.any_sasl |= if proved_by == Scheme::Sasl { perms } else { 0 };
        } else if scheme == "host" {
            *self.hosts.entry(id.to_ascii_lowercase()).or_default() |= perms;
        } else if let ("ip", Some(network)) = (scheme, network(id)) {
            *self.networks.entry(network.trunc()).or_default() |= perms;
            if !self.prefix_lengths.contains(&network.prefix_len()) {
                self.prefix_lengths.push(network.prefix_len());
            }
        }
    }

    /// Whether `caller` has any one of `wanted`.
    pub fn permits(&self, caller: &Caller, wanted: i32) -> bool {
        caller.identities.iter().any(|identity| self.of_identity(identity) & wanted != 0)
            || caller.ip.is_some_and(|ip| self.of_address(ip.to_canonical()) & wanted != 0)
            || caller.host.as_ref().is_some_and(|host| self.of_host(host) & wanted != 0)
    }

    fn of_identity(&self, identity: &Identity) -> i32 {
        if identity.scheme == Scheme::Sasl && identity.id == "super" {
            return self.any_sasl;
        }
        let (scheme, id) = (identity.scheme.name(), identity.id.as_str());
        let found = self.identities.find(self.hasher.hash_one(id), |it| is_about(it, scheme, id));
        found.map_or(0, |entry| entry.as_wire().perms)
    }

    fn of_address(&self, ip: IpAddr) -> i32 {
        let around = self.prefix_lengths.iter().filter_map(|&bits| IpNet::new(ip, bits).ok());
        around.filter_map(|net| self.networks.get(&net.trunc())).fold(0, |all, perms| all | perms)
    }

    /// An entry matches a suffix of whole labels.
    fn of_host(&self, host: &str) -> i32 {
        let host = host.to_ascii_lowercase();
        let suffixes = std::iter::successors(Some(&*host), |rest| Some(rest.split_once('.')?.1));
        suffixes.filter_map(|suffix| self.hosts.get(suffix)).fold(0, |all, perms| all | perms)
    }
}
