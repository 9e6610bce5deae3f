//! Which members to link with, and where they are.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use consort_config::{Address, Config, Deployment, Role, Server};
use consort_zab::{MemberId, Membership, Phase, Version};
use tokio::time::Instant;

use crate::logic::roster;

/// How long a member that is about to be added is let in without being one.
const INTRODUCTION: Duration = Duration::from_secs(60);

pub(super) struct Directory {
    me: MemberId,
    /// A blank member of a managed ensemble looks up no name. Its peers' pods may not exist yet,
    /// and the cluster's DNS would then go on telling clients so for half a minute after they do.
    /// It has no need to, as the operator gives it hints and members with data dial it.
    may_ask_dns: bool,
    /// From `zoo.cfg`. It says where this member finds a peer, and never who votes.
    lines: BTreeMap<MemberId, Server>,
    members: BTreeMap<MemberId, Server>,
    memberships: [Option<Arc<Membership>>; 2],
    introduced: BTreeMap<MemberId, (Address, Instant)>,
    /// Where peers were last seen, which may be newer than what DNS says.
    hints: BTreeMap<MemberId, SocketAddr>,
    linked: BTreeSet<MemberId>,
}

impl Directory {
    pub fn new(config: &Config) -> Self {
        Self {
            me: config.id,
            may_ask_dns: config.deployment != Deployment::Managed,
            lines: config.peers.servers.clone(),
            members: BTreeMap::new(),
            memberships: [None, None],
            introduced: BTreeMap::new(),
            hints: BTreeMap::new(),
            linked: BTreeSet::new(),
        }
    }

    pub fn update(&mut self, memberships: [Option<&Arc<Membership>>; 2]) {
        self.introduced.retain(|_, (_, since)| since.elapsed() < INTRODUCTION);
        self.may_ask_dns |= memberships.iter().any(Option::is_some);
        if self.memberships.each_ref().map(Option::as_ref) != memberships {
            self.memberships = memberships.map(Option::<&_>::cloned);
            self.members = memberships.iter().flatten().flat_map(|m| roster::servers(m)).collect();
        }
    }

    /// The version of the latest membership, which a peer must support.
    pub fn ensemble_version(&self) -> Version {
        let latest = self.memberships.iter().flatten().next_back();
        latest.map_or(Version::OLDEST, |membership| membership.ensemble_version)
    }

    /// Lets the tasks that dial know whether there is a link to this peer already.
    pub fn set_linked(&mut self, id: MemberId, is_linked: bool) {
        if is_linked {
            self.linked.insert(id);
        } else {
            self.linked.remove(&id);
        }
    }

    pub fn is_linked(&self, id: MemberId) -> bool {
        self.linked.contains(&id)
    }

    /// The member has been asked to found an ensemble, so the other founders exist.
    pub fn expect_founding(&mut self) {
        self.may_ask_dns = true;
    }

    pub fn introduce(&mut self, id: MemberId, address: Address) {
        self.introduced.insert(id, (address, Instant::now()));
    }

    /// True if the address differs from the last hint.
    pub fn hint(&mut self, id: MemberId, address: SocketAddr) -> bool {
        self.hints.insert(id, address) != Some(address)
    }

    pub fn hints(&self) -> &BTreeMap<MemberId, SocketAddr> {
        &self.hints
    }

    /// Everyone that this member knows of, except that observers have no use for each other.
    pub fn wanted(&self) -> impl Iterator<Item = MemberId> {
        let observes = |id| {
            // One that is being demoted still votes, and may have to lead the others that are.
            let is_outgoing = self.memberships.iter().flatten().any(
                |membership| matches!(&membership.phase, Phase::Joint(old) if old.contains_key(&id)),
            );
            let server = self.members.get(&id).or(self.lines.get(&id));
            !is_outgoing && server.is_some_and(|server| server.role == Role::Observer)
        };
        let mut known: Vec<_> =
            self.members.keys().chain(self.lines.keys()).chain(self.introduced.keys()).collect();
        known.sort_unstable();
        known.dedup();
        let others = known.into_iter().copied().filter(|&id| id != self.me);
        others.filter(move |&id| !(observes(id) && observes(self.me)))
    }

    /// Every name that this member has for a peer.
    pub fn addresses(&self, id: MemberId) -> Vec<Address> {
        let servers = [self.lines.get(&id), self.members.get(&id)].into_iter().flatten();
        let introduced = self.introduced.get(&id).map(|(address, _)| address);
        let mut addresses: Vec<_> = servers.map(|s| &s.peer).chain(introduced).cloned().collect();
        addresses.dedup();
        addresses
    }

    /// The addresses to dial a peer at, beside its hint.
    pub fn addresses_to_dial(&self, id: MemberId) -> Vec<Address> {
        let mut addresses = self.addresses(id);
        addresses.retain(|address| self.may_ask_dns || address.host.parse::<IpAddr>().is_ok());
        addresses
    }
}

#[cfg(test)]
mod tests {
    use consort_zab::{self as zab, Identity, Member};

    use super::*;

    #[test]
    fn voters_that_are_being_demoted_keep_their_links_until_the_change_settles() {
        let config = Config::from_pairs([("dataDir", "data"), ("clientPort", "2181")], Some(1));
        let mut directory = Directory::new(&config.unwrap());
        let member = |role| Member { role, address: "host:2888".into(), incarnation: None };
        let roles = [zab::Role::Observer, zab::Role::Observer, zab::Role::Voter];
        let identity = Identity { ensemble: 1, predecessor: None };
        let after = Membership::unfounded(identity, (1..).zip(roles.map(member)).collect());
        let joint = Phase::Joint([(1, None), (2, None)].into());
        for (phase, wanted) in [(joint, &[2, 3][..]), (Phase::Settled, &[3])] {
            directory.update([None, Some(&Arc::new(Membership { phase, ..after.clone() }))]);
            assert_eq!(Vec::from_iter(directory.wanted()), wanted);
        }
    }

    #[test]
    fn a_managed_member_looks_up_no_name_while_it_is_blank() {
        let keys = [
            ("dataDir", "data"),
            ("clientPort", "2181"),
            ("server.1", "one:2888:3888"),
            ("server.2", "two:2888:3888"),
        ];
        let mut config = Config::from_pairs(keys, Some(1)).unwrap();
        assert_eq!(Directory::new(&config).addresses_to_dial(2).len(), 1);

        config.deployment = Deployment::Managed;
        let mut directory = Directory::new(&config);
        assert_eq!(directory.addresses_to_dial(2), []);
        let identity = Identity { ensemble: 1, predecessor: None };
        directory.update([None, Some(&Arc::new(Membership::unfounded(identity, [].into())))]);
        assert_eq!(directory.addresses_to_dial(2).len(), 1);

        let mut founder = Directory::new(&config);
        founder.expect_founding();
        assert_eq!(founder.addresses_to_dial(2).len(), 1);
    }
}
