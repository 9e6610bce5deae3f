//! Asking members about themselves.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use consort_admin::{Client, Credentials, Error, PlainClient, State, Status};
use futures::future::join_all;

use crate::api::names::port;

/// Short enough that a silent member does not hold back the news of the others.
const GLANCE: Duration = Duration::from_secs(1);
const QUESTION: Duration = Duration::from_secs(2);

/// Where members' pods are.
pub type Hosts = BTreeMap<u8, IpAddr>;
pub type Answers = BTreeMap<u8, Status>;

/// Reads the plain port, which needs no certificate. No step is taken on its word alone.
pub async fn glance(client: &PlainClient, hosts: &Hosts) -> Answers {
    let mut answers = glance_once(client, hosts).await;
    // On a busy machine one miss is common, and would be reported as the loss of the leader.
    for _ in 0..2 {
        let misses_leader = answers.values().any(|answer| answer.serving)
            && answers.values().all(|answer| answer.state != State::Leading);
        if answers.is_empty() || misses_leader {
            answers = glance_once(client, hosts).await;
        }
    }
    answers
}

async fn glance_once(client: &PlainClient, hosts: &Hosts) -> Answers {
    let ask = async |(&id, &host): (&u8, &IpAddr)| {
        let status = client.status(&SocketAddr::new(host, port::METRICS).to_string(), GLANCE).await;
        status.ok().filter(|status| status.id == id).map(|status| (id, status))
    };
    join_all(hosts.iter().map(ask)).await.into_iter().flatten().collect()
}

/// The members' admin ports.
pub struct Admin(BTreeMap<u8, Client>);

impl Admin {
    /// `name_of` gives the name that each member's certificate must prove.
    pub fn new(
        hosts: &Hosts,
        credentials: &Credentials,
        name_of: impl Fn(u8) -> String,
    ) -> Result<Self, Error> {
        let client = |(&id, &host): (&u8, &IpAddr)| {
            let address = SocketAddr::new(host, port::ADMIN).to_string();
            Ok((id, Client::with_name(&address, &name_of(id), credentials)?))
        };
        hosts.iter().map(client).collect::<Result<_, _>>().map(Self)
    }

    pub fn member(&self, id: u8) -> Option<&Client> {
        self.0.get(&id)
    }

    /// A client that gives up soon, for calls that need no quorum.
    pub fn impatient(&self, id: u8) -> Option<Client> {
        self.member(id).map(|client| client.clone().deadline(QUESTION))
    }

    /// The answers, and why the others gave none.
    pub async fn ask(&self) -> (Answers, BTreeMap<u8, String>) {
        let asked = self.0.iter().map(|(&id, client)| {
            let client = client.clone().deadline(QUESTION);
            async move { (id, client.status().await) }
        });
        let (mut answers, mut silences) = (Answers::new(), BTreeMap::new());
        for (id, outcome) in join_all(asked).await {
            match outcome {
                Ok(status) if status.id == id => drop(answers.insert(id, status)),
                Ok(other) => drop(silences.insert(id, format!("member {} answers", other.id))),
                Err(error) => drop(silences.insert(id, error.to_string())),
            }
        }
        (answers, silences)
    }
}
