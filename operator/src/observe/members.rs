//! Asking members about themselves.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use consort_admin::{Client, Credentials, Error, PlainClient, ServerState, Status};
use futures::future::join_all;

use crate::api::names::port;

/// Short enough that a silent member does not hold back the news of the others.
const PLAIN_DEADLINE: Duration = Duration::from_secs(1);
/// For a call to the admin port that needs no quorum.
const ADMIN_DEADLINE: Duration = Duration::from_secs(2);

/// Where members' pods are, by myid.
pub type Hosts = BTreeMap<u8, IpAddr>;
/// What each member that answered says of itself, by myid.
pub type Answers = BTreeMap<u8, Status>;

/// Reads the plain port, which needs no certificate. No step is taken on its word alone.
pub async fn poll(client: &PlainClient, hosts: &Hosts) -> Answers {
    let mut answers = poll_once(client, hosts).await;
    // On a busy machine one miss is common, and would be reported as the loss of the leader.
    for _ in 0..2 {
        let misses_leader = answers.values().any(|answer| answer.serving)
            && answers.values().all(|answer| answer.state != ServerState::Leading);
        if answers.is_empty() || misses_leader {
            answers = poll_once(client, hosts).await;
        }
    }
    answers
}

async fn poll_once(client: &PlainClient, hosts: &Hosts) -> Answers {
    let ask = async |(&id, &host): (&u8, &IpAddr)| {
        let address = SocketAddr::new(host, port::METRICS).to_string();
        let status = client.status(&address, PLAIN_DEADLINE).await.ok()?;
        // Another member may have been given the address of a pod that has gone.
        (status.id == id).then_some((id, status))
    };
    join_all(hosts.iter().map(ask)).await.into_iter().flatten().collect()
}

/// Why a member's admin port gave no status.
#[derive(Debug, thiserror::Error)]
pub enum NoAnswer {
    /// The call failed.
    #[error(transparent)]
    Call(#[from] Error),
    /// The pod's address now belongs to the member with this myid.
    #[error("member {0} answers")]
    OtherMember(u8),
}

/// What came of asking every member's admin port.
#[derive(Debug, Default)]
pub struct Replies {
    /// From the members that answered.
    pub answers: Answers,
    /// Why each of the others did not.
    pub failures: BTreeMap<u8, NoAnswer>,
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

    /// A client for this member, if its pod has an address.
    pub fn member(&self, id: u8) -> Option<&Client> {
        self.0.get(&id)
    }

    /// A client that gives up soon, for calls that need no quorum.
    pub fn member_with_short_deadline(&self, id: u8) -> Option<Client> {
        self.member(id).map(|client| client.clone().deadline(ADMIN_DEADLINE))
    }

    /// Asks all members for their status at once.
    pub async fn ask(&self) -> Replies {
        let calls = self.0.iter().map(|(&id, client)| {
            let client = client.clone().deadline(ADMIN_DEADLINE);
            async move { (id, client.status().await) }
        });
        let mut replies = Replies::default();
        for (id, outcome) in join_all(calls).await {
            match outcome {
                Ok(status) if status.id == id => {
                    replies.answers.insert(id, status);
                }
                Ok(other) => {
                    replies.failures.insert(id, NoAnswer::OtherMember(other.id));
                }
                Err(error) => {
                    replies.failures.insert(id, error.into());
                }
            }
        }
        replies
    }
}
