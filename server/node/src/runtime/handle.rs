//! What the rest of the program may ask of a running member.

use std::sync::Arc;
use std::time::{Duration, Instant};

use consort_admin::{self as admin, Reason};
use consort_config::{Address, Config};
use consort_security::{Security, Tls};
use consort_zab::{
    Change, HeldBackBy, Identity, Member, Membership, Phase, Problem, Refusal, Role, ServerState,
    Version, Zxid,
};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::Shared;
use crate::logic::roster;
use crate::logic::service::Service;
use crate::logic::statistics::Gauges;
use crate::runtime::consensus_thread::{Answer, Command};

/// The consensus thread ticks twenty times a second.
const STUCK_AFTER: Duration = Duration::from_secs(30);
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// How long `reconfig` waits for a new voter to catch up.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(2);
const CATCH_UP_CHECK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn security(&self) -> &Security {
        &self.0.security
    }

    pub fn service(&self) -> &Service {
        &self.0.service
    }

    pub fn gauges(&self) -> Gauges {
        *self.0.gauges.lock()
    }

    /// The latest committed membership of a founded ensemble.
    pub fn membership(&self) -> Option<Arc<Membership>> {
        self.0.view.lock().membership.clone().filter(|held| held.phase != Phase::Unfounded)
    }

    /// It has nothing to do with having a quorum.
    pub fn is_alive(&self) -> bool {
        self.0.view.lock().refreshed.is_none_or(|at| at.elapsed() < STUCK_AFTER)
    }

    pub fn status(&self) -> admin::Status {
        let view = self.0.view.lock().clone();
        let (service, tls) = (self.service(), self.security().peer_tls.as_ref());
        let (zxid, counts) = service.inspect(|replica| (replica.zxid.0, replica.tree.counts()));
        let followers = view.followers.iter();
        admin::Status {
            id: self.config().id,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            state: match view.member_status.state {
                ServerState::Looking => admin::State::Looking,
                ServerState::Following => admin::State::Following,
                ServerState::Leading => admin::State::Leading,
                ServerState::Observing => admin::State::Observing,
            },
            serving: view.member_status.serving && service.welcomes_clients(),
            leader: view.member_status.leader,
            epoch: Zxid(zxid).epoch().max(view.member_status.epoch),
            zxid,
            logged_zxid: Some(zxid.max(view.logged.0)),
            incarnation: hex(self.0.incarnation),
            ensemble: view.ensemble.map(hex),
            membership: self.membership().as_deref().map(describe),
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
            problem: view.problem.map(explain),
            waiting: view.waiting,
            ensemble_version: Some(admin::EnsembleVersion {
                in_force: view.membership.map_or(Version::OLDEST, |held| held.ensemble_version).0,
                supported: self.0.newest_version.0,
                held_back_by: view.version_held_back_by.into_iter().map(holds_back).collect(),
            }),
        }
    }

    pub async fn found(&self, founding: admin::Founding) -> Result<(), admin::Refusal> {
        let identity = Identity { ensemble: unhex(&founding.ensemble)?, predecessor: None };
        let members = founding.members.iter().map(member).collect::<Result<_, _>>()?;
        let founders = Membership::unfounded(identity, members);
        self.ask(|answer| Command::Found(founders, answer)).await.map_err(refusal)
    }

    pub async fn change_membership(
        &self,
        change: admin::MembershipChange,
    ) -> Result<admin::Membership, admin::Refusal> {
        let set = change.set.iter().map(|m| member(m).map(|(id, m)| (id, (m.role, m.address))));
        let change = Change {
            expected_version: Some(Zxid(change.expected_version)),
            set: set.collect::<Result<_, _>>()?,
            remove: change.remove,
            remove_others: false,
        };
        let settled = self.ask(|answer| Command::Reconfigure(change, answer)).await;
        settled.as_deref().map(describe).map_err(|refused| refusal(refused.clone()))
    }

    pub async fn hand_over(&self, request: admin::HandOver) -> Result<(), admin::Refusal> {
        self.ask(|answer| Command::HandOver(request.to, answer)).await.map(drop).map_err(refusal)
    }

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

fn describe(membership: &Membership) -> admin::Membership {
    let members = membership.members.iter().map(|(&id, member)| admin::Member {
        id,
        role: match member.role {
            Role::Voter => admin::Role::Voter,
            Role::Observer => admin::Role::Observer,
        },
        address: roster::server(member).map(|server| server.peer.to_string()).unwrap_or_default(),
        incarnation: member.incarnation.map(hex),
    });
    let settled = membership.phase == Phase::Settled;
    admin::Membership { version: membership.version.0, settled, members: members.collect() }
}

fn holds_back(held_back_by: HeldBackBy) -> admin::HoldsBack {
    let (id, reason) = match held_back_by {
        HeldBackBy::OlderRelease(id) => (id, admin::HoldReason::OlderRelease),
        HeldBackBy::NotCaughtUp(id) => (id, admin::HoldReason::NotCaughtUp),
    };
    admin::HoldsBack { id, reason }
}

fn member(member: &admin::Member) -> Result<(u8, Member), admin::Refusal> {
    let address: Address = member.address.parse().map_err(invalid)?;
    let (role, incarnation) = match member.role {
        _ if member.id == 0 => return Err(invalid("0 is not a member's id".to_owned())),
        admin::Role::Voter => (Role::Voter, member.incarnation.as_deref().map(unhex).transpose()?),
        admin::Role::Observer => (Role::Observer, None),
    };
    Ok((member.id, Member { role, address: address.to_string(), incarnation }))
}

pub(crate) fn explain(problem: Problem) -> admin::Problem {
    let (kind, message) = match problem {
        Problem::Foreign { peer, ensemble } => (
            admin::ProblemKind::ForeignData,
            format!(
                "member {peer} belongs to ensemble {}, and this member's data to another. Nothing \
                 was erased. Run `consort set-aside` on whichever side is out of date",
                hex(ensemble)
            ),
        ),
        Problem::Fenced => (
            admin::ProblemKind::Fenced,
            "a forced recovery has replaced this member's ensemble. To join the new one, run \
             `consort set-aside` on its directories and start it again"
                .to_owned(),
        ),
    };
    admin::Problem { kind, message }
}

fn refusal(refusal: Refusal) -> admin::Refusal {
    let reason = match refusal {
        Refusal::NoLeader | Refusal::NotLeader => Reason::NotLeader,
        Refusal::InProgress => Reason::InProgress,
        Refusal::StaleVersion(_) => Reason::StaleVersion,
        Refusal::NotCaughtUp(_) | Refusal::NoQuorum | Refusal::NoSuccessor => Reason::NoQuorum,
        Refusal::Interrupted => Reason::Interrupted,
        Refusal::NoVoters | Refusal::OtherHistory(_) | Refusal::NotAFounder => Reason::Invalid,
    };
    admin::Refusal { reason, message: refusal.to_string() }
}

fn invalid(message: String) -> admin::Refusal {
    admin::Refusal { reason: Reason::Invalid, message }
}

fn hex(identity: u64) -> String {
    format!("{identity:016x}")
}

fn unhex(text: &str) -> Result<u64, admin::Refusal> {
    u64::from_str_radix(text, 16).map_err(|_| invalid(format!("{text:?} is not 16 hex digits")))
}
