//! Finds out who an ensemble's members are, and where each takes clients.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::timeout;

use super::probe;
use crate::connection::{self, Dialer, Endpoint};

/// A seed is taken for one member once this many answers to `conf` have all had that member's id.
/// A balancer that picks one of two members at random passes for one once in 32,768 times.
const ANSWERS_THAT_MUST_AGREE: usize = 16;

/// A `server.N` line.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerLine {
    id: u8,
    peer_host: String,
    pub client: Option<Endpoint>,
}

/// Parses the `server.N` lines in an answer to `conf`, or in `/zookeeper/config`.
pub fn server_lines(text: &str) -> impl Iterator<Item = ServerLine> {
    text.lines().filter_map(|line| {
        let (id, addresses) = line.strip_prefix("server.")?.split_once('=')?;
        let (peer, client) = addresses.split_once(';').unwrap_or((addresses, ""));
        let peer_host = match peer.strip_prefix('[') {
            Some(bracketed) => bracketed.split_once(']')?.0,
            None => peer.split_once(':')?.0,
        };
        let client = client.parse().ok().map(|client: Endpoint| {
            let wildcard = client.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
            if wildcard { Endpoint { host: peer_host.to_owned(), ..client } } else { client }
        });
        Some(ServerLine { id: id.parse().ok()?, peer_host: peer_host.to_owned(), client })
    })
}

/// An address from the connect string. It may be a Service or a load balancer, which leads to
/// another member on each connection.
pub struct Seed {
    pub endpoint: Endpoint,
    /// How many times it has answered `conf`, and the ids in those answers.
    answers: usize,
    ids: BTreeSet<u8>,
}

impl Seed {
    /// The member that it leads to, if it has shown that it leads to no other.
    pub fn only_member(&self) -> Option<u8> {
        let is_proven = self.answers >= ANSWERS_THAT_MUST_AGREE && self.ids.len() == 1;
        self.ids.first().copied().filter(|_| is_proven)
    }
}

/// A member, and an address that leads to it alone.
pub struct MemberAddress {
    pub id: u8,
    pub host: String,
    /// `None` if nothing tells its client port from those of other members on its host.
    pub endpoint: Option<Endpoint>,
}

/// What is known of an ensemble's members, which lasts from one survey to the next.
pub struct Roster {
    connection: connection::Options,
    dialer: Dialer,
    answer_timeout: Duration,
    seeds: Vec<Seed>,
    listed: Vec<ServerLine>,
    /// The key in `conf` of the port that we would connect to, and its value on some member.
    port_key: &'static str,
    client_port: Option<u16>,
}

impl Roster {
    pub fn new(connection: &connection::Options) -> Result<Self> {
        let seed = |endpoint| Seed { endpoint, answers: 0, ids: BTreeSet::new() };
        let uses_tls = connection.tls_pems()?.is_some();
        Ok(Self {
            connection: connection.clone(),
            dialer: connection.dialer()?,
            answer_timeout: connection.timeout / 3,
            seeds: connection.endpoints()?.into_iter().map(seed).collect(),
            listed: Vec::new(),
            port_key: if uses_tls { "secureClientPort=" } else { "clientPort=" },
            client_port: None,
        })
    }

    /// How long to wait for one answer.
    pub fn answer_timeout(&self) -> Duration {
        self.answer_timeout
    }

    /// The addresses in the connect string.
    pub fn seeds(&self) -> &[Seed] {
        &self.seeds
    }

    /// Sends a four-letter word, and returns the answer.
    pub async fn four_letter_word(&self, endpoint: &Endpoint, word: &str) -> Result<String> {
        self.dialer.four_letter_word(endpoint, word, self.answer_timeout).await
    }

    /// Learns who the members are. If no server lists them, the last list is kept.
    pub async fn discover(&mut self) {
        let answers = join_all(self.seeds.iter().map(|seed| self.ask_conf(seed))).await;
        for (seed, answers) in self.seeds.iter_mut().zip(&answers) {
            seed.answers += answers.len();
            seed.ids.extend(answers.iter().filter_map(|it| probe::field::<u8>(it, "serverId=")));
        }
        let confs = || answers.iter().flatten();
        let port = confs().find_map(|conf| probe::field(conf, self.port_key));
        self.client_port = port.or(self.client_port);

        let mut lists = confs().map(|conf| Vec::from_iter(server_lines(conf)));
        let is_refused = confs().any(|answer| answer.contains("whitelist"));
        if let Some(listed) = lists.find(|listed| !listed.is_empty()) {
            self.listed = listed;
        } else if is_refused && self.listed.is_empty() {
            let listed = timeout(self.answer_timeout, self.read_config_node()).await;
            self.listed = listed.ok().flatten().unwrap_or_default();
        }
    }

    /// Asks often enough to tell a member from a balancer, and from then on once.
    async fn ask_conf(&self, seed: &Seed) -> Vec<String> {
        let times = ANSWERS_THAT_MUST_AGREE.saturating_sub(seed.answers).max(1);
        let answers =
            join_all((0..times).map(|_| self.four_letter_word(&seed.endpoint, "conf"))).await;
        answers.into_iter().flatten().filter(|answer| !answer.is_empty()).collect()
    }

    async fn read_config_node(&self) -> Option<Vec<ServerLine>> {
        let client = self.connection.connect().await.ok()?;
        let config = client.get_config().await;
        connection::close(client).await;
        Some(server_lines(&String::from_utf8_lossy(&config.ok()?.0)).collect())
    }

    /// Every member, in order of id. Empty for a standalone server, or if no server has listed them.
    pub fn addresses(&self) -> Vec<MemberAddress> {
        let endpoints = Vec::from_iter(self.listed.iter().map(|it| self.likely_endpoint(it)));
        let address = |(member, endpoint): (&ServerLine, &Endpoint)| {
            let is_its_own = endpoints.iter().filter(|other| *other == endpoint).count() == 1;
            let endpoint = is_its_own.then(|| endpoint.clone());
            MemberAddress { id: member.id, host: member.peer_host.clone(), endpoint }
        };
        let mut addresses = Vec::from_iter(self.listed.iter().zip(&endpoints).map(address));
        addresses.sort_by_key(|address| address.id);
        addresses
    }

    /// Where a member takes clients. Members on hosts of their own usually share a port number.
    fn likely_endpoint(&self, member: &ServerLine) -> Endpoint {
        member.client.clone().unwrap_or_else(|| {
            let on_its_host = self.seeds.iter().find(|seed| seed.endpoint.host == member.peer_host);
            let given = on_its_host.unwrap_or(&self.seeds[0]).endpoint.port;
            Endpoint { host: member.peer_host.clone(), port: self.client_port.unwrap_or(given) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_client_host_stands_for_the_peer_host() {
        let text = "server.1=a:1:2:participant;0.0.0.0:2181\nserver.2=[::1]:1:2:observer;b:7\n\
                    server.3=c:1:2:participant\nversion=0";
        let found =
            server_lines(text).map(|m| (m.id, m.peer_host, m.client.map(|c| c.to_string())));
        let expected = [(1, "a", Some("a:2181")), (2, "::1", Some("b:7")), (3, "c", None)];
        assert!(found.eq(expected.map(|(id, host, at)| (id, host.into(), at.map(String::from)))));
    }
}
