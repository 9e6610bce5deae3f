//! What the rest of the program may ask of a running member.

use std::sync::Arc;
use std::time::{Duration, Instant};

use consort_admin as admin;
use consort_config::Config;
use consort_security::{Security, Tls};
use consort_zab::{Change, Identity, Membership, Phase, Refusal, ServerState, Version, Zxid};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::admin_types::{
    describe_hold, describe_membership, describe_problem, describe_refusal, hex, parse_hex,
    parse_member,
};
use crate::logic::roster;
use crate::logic::service::Service;
use crate::logic::statistics::Gauges;
use crate::runtime::shared::{Answer, Command, Shared};

/// The consensus thread ticks twenty times a second, so one that is silent for this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// How long `reconfig` waits for a new voter to catch up.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);
const CATCH_UP_CHECK: Duration = Duration::from_millis(50);

/// A running member, as its HTTP ports, four-letter words and client connections see it.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    /// The settings that the member started with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Its certificates and users.
    pub fn security(&self) -> &Security {
        &self.0.security
    }

    /// The part that serves clients.
    pub fn service(&self) -> &Service {
        &self.0.service
    }

    /// A copy of what it has counted so far.
    pub fn gauges(&self) -> Gauges {
        *self.0.gauges.lock()
    }

    /// The latest committed membership of a founded ensemble.
    pub fn membership(&self) -> Option<Arc<Membership>> {
        self.0.view.lock().membership.clone().filter(|held| held.phase != Phase::Unfounded)
    }

    /// Whether the consensus thread still runs. A member without a quorum is alive too, as a restart
    /// would not help it.
    pub fn is_alive(&self) -> bool {
        self.0.view.lock().refreshed.is_none_or(|at| at.elapsed() < STUCK_AFTER)
    }

    /// What the admin API's status call answers.
    pub fn status(&self) -> admin::Status {
        let view = self.0.view.lock().clone();
        let (service, tls) = (self.service(), self.security().peer_tls.as_ref());
        let (zxid, counts) = service.inspect(|replica| (replica.zxid.0, replica.tree.counts()));
        let followers = view.followers.iter();
        admin::Status {
            id: self.config().id,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            state: match view.member_status.state {
                ServerState::Looking => admin::ServerState::Looking,
                ServerState::Following => admin::ServerState::Following,
                ServerState::Leading => admin::ServerState::Leading,
                ServerState::Observing => admin::ServerState::Observing,
            },
            serving: view.member_status.serving && service.welcomes_clients(),
            leader: view.member_status.leader,
            epoch: Zxid(zxid).epoch().max(view.member_status.epoch),
            zxid,
            logged_zxid: Some(zxid.max(view.logged.0)),
            incarnation: hex(self.0.incarnation),
            ensemble: view.ensemble.map(hex),
            membership: self.membership().as_deref().map(describe_membership),
            followers: followers
                .map(|f| admin::Follower { id: f.id, synced: f.synced, lag: f.lag })
                .collect(),
            peers: view.peers,
            connections: service.connection_count() as u64,
            sessions: counts.sessions as u64,
            znodes: counts.znodes as u64,
            certificate_expiry: tls.and_then(Tls::expiry),
            trusted_roots: tls.map(Tls::trusted_roots).unwrap_or_default(),
            tree_memory: Some(service.tree_memory()),
            problem: view.problem.map(describe_problem),
            waiting: view.waiting,
            ensemble_version: Some(admin::EnsembleVersion {
                in_force: view.membership.map_or(Version::OLDEST, |held| held.ensemble_version).0,
                supported: self.0.newest_version.0,
                held_back_by: view.version_held_back_by.into_iter().map(describe_hold).collect(),
            }),
        }
    }

    /// Starts a new ensemble with the given members, of which this must be one.
    pub async fn found(&self, founding: admin::Founding) -> Result<(), admin::Refusal> {
        let identity = Identity { ensemble: parse_hex(&founding.ensemble)?, predecessor: None };
        let members = founding.members.iter().map(parse_member).collect::<Result<_, _>>()?;
        let founders = Membership::unfounded(identity, members);
        self.ask(|answer| Command::Found(founders, answer)).await.map_err(describe_refusal)
    }

    /// Adds, removes, promotes or demotes members, and answers once the change has settled.
    pub async fn change_membership(
        &self,
        change: admin::MembershipChange,
    ) -> Result<admin::Membership, admin::Refusal> {
        let set =
            change.set.iter().map(|m| parse_member(m).map(|(id, m)| (id, (m.role, m.address))));
        let change = Change {
            expected_version: Some(Zxid(change.expected_version)),
            set: set.collect::<Result<_, _>>()?,
            remove: change.remove,
            remove_others: false,
        };
        let settled = self.ask(|answer| Command::Reconfigure(change, answer)).await;
        settled
            .as_deref()
            .map(describe_membership)
            .map_err(|refused| describe_refusal(refused.clone()))
    }

    /// Passes leadership to another voter.
    pub async fn hand_over(&self, request: admin::HandOver) -> Result<(), admin::Refusal> {
        self.ask(|answer| Command::HandOver(request.to, answer))
            .await
            .map(drop)
            .map_err(describe_refusal)
    }

    /// Tells the member where its peers are, so that it need not wait for DNS.
    pub fn set_addresses(&self, addresses: admin::Addresses) {
        self.0.commands.send(Command::Hint(addresses)).ok();
    }

    /// A client's `reconfig`. It may name a voter that the leader has never heard of.
    pub(crate) async fn reconfigure(&self, change: Change) -> Result<Arc<Membership>, Refusal> {
        let deadline = Instant::now() + CATCH_UP_LIMIT;
        loop {
            match self.ask(|answer| Command::Reconfigure(change.clone(), answer)).await {
                Err(Refusal::NotCaughtUp(id)) if Instant::now() < deadline => {
                    let line = change.set.get(&id).and_then(|(_, line)| roster::parse(line));
                    let server = line.ok_or(Refusal::NotCaughtUp(id))?;
                    self.0.commands.send(Command::Introduce(id, server.peer)).ok();
                    sleep(CATCH_UP_CHECK).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn ask<T>(&self, command: impl FnOnce(Answer<T>) -> Command) -> Result<T, Refusal> {
        let (answer, outcome) = oneshot::channel();
        self.0.commands.send(command(answer)).ok();
        let outcome = timeout(ANSWER_LIMIT, outcome).await.ok().and_then(Result::ok);
        outcome.unwrap_or(Err(Refusal::Interrupted))
    }
}
