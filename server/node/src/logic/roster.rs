//! Members as `server.N` lines, and as the consensus layer holds them.

use std::collections::BTreeMap;

use consort_config::{self as config, Address, Config, Deployment, Server};
use consort_zab::{Identity, Member, MemberId, Membership, Role, Version};

/// A member as a `server.N` line. `None` for a standalone server, which has no peer address.
pub(crate) fn server(member: &Member) -> Option<Server> {
    let role = match member.role {
        Role::Voter => config::Role::Participant,
        Role::Observer => config::Role::Observer,
    };
    Some(Server { role, ..parse(&member.address)? })
}

/// Reads a member's address: a whole `server.N` value, or the bare peer address that the admin API
/// gives.
pub(crate) fn parse(address: &str) -> Option<Server> {
    address.parse().ok().or_else(|| {
        let peer: Address = address.parse().ok()?;
        let role = config::Role::Participant;
        Some(Server { election_port: peer.port, peer, role, client: None })
    })
}

/// The members' lines, as clients are shown them.
pub(crate) fn servers(membership: &Membership) -> impl Iterator<Item = (MemberId, Server)> {
    membership.members.iter().filter_map(|(&id, member)| {
        let mut server = server(member)?;
        // The text is part of the replicated tree. If it changed with the release and not with the
        // ensemble version, members' digests would differ during an upgrade.
        let separates_ports = membership.ensemble_version >= Version::V2;
        if separates_ports && server.election_port == server.peer.port {
            server.election_port = nominal_election_port(server.peer.port);
        }
        Some((id, server))
    })
}

/// No member opens an election port. But Curator parses `/zookeeper/config` with ZooKeeper's own
/// parser, which throws on a line whose two ports are the same.
fn nominal_election_port(peer_port: u16) -> u16 {
    const USUAL: u16 = 3888;
    if peer_port == USUAL { USUAL + 1 } else { USUAL }
}

/// A line's role, as the consensus layer names it.
pub(crate) fn role(server: &Server) -> Role {
    match server.role {
        config::Role::Participant => Role::Voter,
        config::Role::Observer => Role::Observer,
    }
}

/// Whether this is the membership of a server that runs alone, and so has no `server.N` line.
pub(crate) fn is_standalone(membership: &Membership) -> bool {
    servers(membership).next().is_none()
}

/// What `/zookeeper/config` holds: nothing, on a standalone server.
pub fn config_text(membership: &Membership) -> String {
    if is_standalone(membership) {
        return String::new();
    }
    let lines: String = servers(membership).map(|(id, server)| server.line(id) + "\n").collect();
    format!("{lines}version={:x}", membership.version.0)
}

/// The ensemble that `zoo.cfg` describes, under a new identity.
pub(crate) fn founders(config: &Config) -> Membership {
    let member = |role, address| Member { role, address, incarnation: None };
    let lines = config.peers.servers.iter();
    let members = match config.deployment {
        Deployment::Standalone => BTreeMap::from([(config.id, member(Role::Voter, String::new()))]),
        _ => lines.map(|(&id, line)| (id, member(role(line), line.to_string()))).collect(),
    };
    Membership::unfounded(Identity { ensemble: rand::random(), predecessor: None }, members)
}
