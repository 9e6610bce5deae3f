//! Asks every member how it is, and credits each answer to the member that gave it.
//!
//! An address in the connect string may be a Service or a load balancer, so it is no evidence of
//! who answers there. A member is asked at its own address first. An answer from anywhere else
//! counts as that member's only if it carries the member's id, or if the address has shown that it
//! leads to that member alone.

use anyhow::{Context, Result, anyhow, bail};
use consort_admin::PlainClient;
use futures::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::probe::{self, Report, State};
use super::roster::{MemberAddress, Roster, Seed};
use super::{Member, StatusOptions};
use crate::connection::{self, Endpoint};

/// How many times a balancer is tried, for each member that it may lead to. One that picks at
/// random then misses a given member less than once in a hundred surveys.
const TRIES_PER_MEMBER: usize = 5;

/// An ensemble at one moment.
pub struct Survey {
    /// In order of id. Servers whose id is unknown come last.
    pub members: Vec<Member>,
    /// How many members it has. One may have a second row, with no id.
    pub size: usize,
}

impl Survey {
    fn new(mut members: Vec<Member>, size: usize) -> Self {
        members.sort_by_key(|member| (member.id.is_none(), member.id));
        let zxid = |member: &Member| member.figures.as_ref().map(|figures| figures.zxid);
        let head = members.iter().filter(|m| m.state == State::Leading).filter_map(zxid).max();
        for member in &mut members {
            member.lag = zxid(member).zip(head).and_then(|(own, head)| probe::distance(own, head));
        }
        Self { members, size }
    }

    /// How many members are known to serve.
    pub fn serving(&self) -> usize {
        self.members.iter().filter(|member| member.state.serves()).count()
    }
}

/// Takes surveys of one ensemble.
pub struct Surveyor {
    roster: Roster,
    status_pages: Option<(PlainClient, u16)>,
}

impl Surveyor {
    pub fn new(connection: &connection::Options, options: &StatusOptions) -> Result<Self> {
        let status_pages = options.status_port.map(|port| anyhow::Ok((PlainClient::new()?, port)));
        Ok(Self { roster: Roster::new(connection)?, status_pages: status_pages.transpose()? })
    }

    /// Finds the members, and asks them all.
    pub async fn survey(&mut self) -> Survey {
        self.roster.discover().await;
        let addresses = self.roster.addresses();
        let mut members = join_all(addresses.iter().map(|address| self.ask_member(address))).await;
        if !members.iter().all(Member::has_answered) {
            self.fill_in_from_seeds(&mut members).await;
        }
        let pairs = members.iter_mut().zip(&addresses);
        join_all(pairs.map(|(member, address)| self.fill_in_from_page(member, &address.host)))
            .await;
        if members.iter().any(Member::has_answered) {
            return Survey::new(members, addresses.len());
        }

        // No answer can be credited to a member, so the rows name only the addresses given. If
        // there is one for each member, they stand for the whole ensemble.
        let seeds = join_all(self.roster.seeds().iter().map(|seed| self.ask_seed(seed))).await;
        let size = seeds.len().max(addresses.len());
        if seeds.len() == size {
            members.clear();
        }
        members.retain(|member| seeds.iter().all(|seed| seed.id != member.id));
        members.extend(seeds);
        Survey::new(members, size)
    }

    /// Consort's `mntr` gives the id and the state in one answer, so it is preferred.
    async fn ask(&self, endpoint: &Endpoint) -> Result<Report> {
        let mntr = self.roster.four_letter_word(endpoint, "mntr").await?;
        if let Some(report) = Report::from_mntr(&mntr) {
            return Ok(report);
        }
        let srvr = self.roster.four_letter_word(endpoint, "srvr").await?;
        let report = Report::from_srvr(&srvr);
        Ok(Report {
            mntr,
            ..report.context("no answer to srvr; it may need TLS, or another port")?
        })
    }

    async fn ask_member(&self, address: &MemberAddress) -> Member {
        let Some(endpoint) = &address.endpoint else {
            let unknown = anyhow!("its client port is not published; add its address to --server");
            return Member::new(Some(address.id), address.host.clone(), Err(unknown));
        };
        let answer = self.ask(endpoint).await.and_then(|report| match report.id {
            Some(other) if other != address.id => bail!("member {other} answers there"),
            _ => Ok(report),
        });
        Member::new(Some(address.id), endpoint.to_string(), answer)
    }

    async fn ask_seed(&self, seed: &Seed) -> Member {
        let answer = self.ask(&seed.endpoint).await;
        let own_id = answer.as_ref().ok().and_then(|report| report.id);
        // ZooKeeper calls a standalone server 0.
        let id = own_id.or(seed.only_member()).filter(|id| *id != 0);
        let mut member = Member::new(id, seed.endpoint.to_string(), answer);
        if member.has_answered() && id.is_some() {
            self.fill_in_from_page(&mut member, &seed.endpoint.host).await;
        }
        member
    }

    /// Looks behind the connect string's addresses for the members that gave no answer. From outside
    /// the members' network, those addresses may be the only way to reach them.
    async fn fill_in_from_seeds(&self, members: &mut [Member]) {
        let tries = TRIES_PER_MEMBER * members.len();
        let seeds = self.roster.seeds().iter().filter(|seed| {
            let address = seed.endpoint.to_string();
            members.iter().all(|member| member.address != address)
        });
        let found = join_all(seeds.map(|seed| self.members_behind(seed, tries))).await;
        for answer in found.into_iter().flatten() {
            let is_wanted = |member: &&mut Member| member.id == answer.id && !member.has_answered();
            if let Some(member) = members.iter_mut().find(is_wanted) {
                *member = answer;
            }
        }
    }

    async fn members_behind(&self, seed: &Seed, tries: usize) -> Vec<Member> {
        if seed.only_member().is_some() {
            return Vec::from_iter(Some(self.ask_seed(seed).await).filter(Member::has_answered));
        }
        let deadline = Instant::now() + self.roster.answer_timeout();
        let mut found = Vec::new();
        for _ in 0..tries {
            let asked = timeout_at(deadline, self.roster.four_letter_word(&seed.endpoint, "mntr"));
            let Ok(answer) = asked.await else { break };
            if let Some(report) = answer.ok().and_then(|mntr| Report::from_mntr(&mntr)) {
                found.push(Member::new(report.id, seed.endpoint.to_string(), Ok(report)));
            }
        }
        found
    }

    /// Where clients must use TLS, a pod's plain client port is open to that pod alone. The page
    /// also has the version of a member that does not allow `mntr`.
    async fn fill_in_from_page(&self, member: &mut Member, host: &str) {
        let Some((client, port)) = &self.status_pages else { return };
        if member.versions.is_some() {
            return;
        }
        let address = Endpoint { host: host.to_owned(), port: *port }.to_string();
        let Ok(status) = client.status(&address, self.roster.answer_timeout()).await else {
            return;
        };
        if member.id != Some(status.id) {
            return;
        }
        let report = Report::from_page(&status);
        if member.has_answered() {
            member.versions = report.versions;
        } else {
            *member = Member::new(member.id, member.address.clone(), Ok(report));
        }
    }
}
