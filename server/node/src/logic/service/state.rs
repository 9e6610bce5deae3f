//! The replica, and everything that must change in step with it. Reads share it, and applying an
//! entry has it alone.

use std::time::Duration;

use consort_admin::TreeMemory;
use consort_zab::{Checkpoint, Entry, MemberId, MemberStatus, Now, ServerState, Version};
use parking_lot::Mutex;

use super::Settings;
use super::budget::Budget;
use super::capacity::Capacity;
use super::clients::Clients;
use super::digests::DigestChecker;
use super::leader::LeaderTasks;
use super::lease::Renewal;
use super::notifier::{Notified, Notifier};
use crate::Fatal;
use crate::logic::replica::Replica;
use crate::logic::transaction::{Header, TreeLimit};

pub(super) struct State {
    replica: Replica,
    /// It has a lock of its own because reads, which share the state, set watches. It is inside the
    /// state so that no write can come between a read and its watch.
    clients: Mutex<Clients>,
    member_status: MemberStatus,
    /// Present while this member leads.
    leader: Option<LeaderTasks>,
    digests: DigestChecker,
    capacity: Capacity,
}

impl State {
    pub fn new(settings: &Settings, replica: Replica) -> Self {
        Self {
            replica,
            clients: Mutex::default(),
            member_status: MemberStatus::default(),
            leader: None,
            digests: DigestChecker::default(),
            capacity: Capacity::new(TreeLimit { member: settings.id, bytes: settings.memory.tree }),
        }
    }

    pub fn replica(&self) -> &Replica {
        &self.replica
    }

    pub fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    pub fn clients(&self) -> &Mutex<Clients> {
        &self.clients
    }

    /// Takes no lock, as the caller has the state to itself.
    pub fn clients_mut(&mut self) -> &mut Clients {
        self.clients.get_mut()
    }

    pub fn is_looking(&self) -> bool {
        self.member_status.state == ServerState::Looking
    }

    pub fn tree_memory(&self, settings: &Settings) -> TreeMemory {
        let rules = settings.write_rules(self.replica.version(), self.capacity.limit_bytes());
        TreeMemory {
            bytes: self.replica.tree.footprint(),
            capacity_bytes: settings.memory.tree,
            limit_bytes: rules.max_footprint,
        }
    }

    /// Applies a committed entry, and queues its replies and watch events on their connections.
    /// Returns the work that needs no lock on the state, and where the replica then stands.
    pub fn apply(
        &mut self,
        entry: &Entry,
        settings: &Settings,
        budget: &Budget,
    ) -> Result<(Notified, Checkpoint), Fatal> {
        let applied = self.replica.zxid;
        assert!(entry.zxid > applied, "{} was delivered after {applied}", entry.zxid);
        let mut notifier = Notifier::new(
            settings.stream,
            budget,
            &mut self.capacity,
            self.clients.get_mut(),
            self.leader.as_mut(),
        );
        self.replica.apply(entry, &mut notifier)?;
        let notified = notifier.finish(entry.zxid)?;
        let checkpoint = self.replica.checkpoint();
        self.digests.record(checkpoint);
        Ok((notified, checkpoint))
    }

    /// Returns the old replica. Its digests are forgotten, as they say nothing of the new one.
    pub fn replace_replica(&mut self, replica: Replica) -> Replica {
        self.digests = DigestChecker::default();
        std::mem::replace(&mut self.replica, replica)
    }

    /// When the role or the epoch changes, forgets whatever held only under the last leader.
    pub fn set_member_status(&mut self, new: MemberStatus, now: Duration) {
        let old = std::mem::replace(&mut self.member_status, new);
        if old.state == new.state && old.epoch == new.epoch {
            return;
        }
        self.digests.forget_leader();
        self.capacity.forget_reports();
        let is_leading = new.state == ServerState::Leading;
        self.leader = is_leading.then(|| LeaderTasks::new(new.epoch, now));
    }

    /// Compares this member's digest with the leader's. Fails if they have differed for too long.
    pub fn check_digest(&mut self, leader: Checkpoint, now: Duration) -> Result<(), Fatal> {
        self.digests.check_against_leader(leader, now)
    }

    pub fn differs_from_leader(&self) -> bool {
        self.digests.differs()
    }

    /// What this member has to tell the leader when it renews its lease.
    pub fn renewal(&self, own_id: MemberId, active_sessions: Vec<i64>) -> Renewal {
        let reports_capacity = self.replica.version() >= Version::V2;
        Renewal {
            active_sessions,
            disputer: self.digests.differs().then_some(own_id),
            capacity: reports_capacity.then(|| self.capacity.report()),
        }
    }

    /// On the leader: handles a member's renewal. Fails if most voters dispute this leader's tree.
    pub fn handle_renewal(
        &mut self,
        renewal: Renewal,
        now: Duration,
        submit: impl FnOnce(&Header),
    ) -> Result<(), Fatal> {
        // The consensus layer passes on renewals only while this member leads.
        let Some(leader) = &mut self.leader else { return Ok(()) };
        leader.sessions.touch(&renewal.active_sessions, now);

        let Some(membership) = &self.replica.membership else { return Ok(()) };
        // A member that knows only version 1 could not read an announcement in the log.
        let may_announce_limit = self.replica.version() >= Version::V2;
        if may_announce_limit && let Some(report) = renewal.capacity {
            let voters = membership.seats().map(|(id, _)| id);
            if let Some(limit) = self.capacity.handle_report(report, voters) {
                submit(&Header::Limit(limit));
            }
        }
        if let Some(disputer) = renewal.disputer {
            self.digests.record_dispute(disputer, membership)?;
        }
        Ok(())
    }

    /// Warns of a full tree and frees unused memory. On the leader, it also expires sessions.
    pub fn tick(&mut self, settings: &Settings, now: Duration, submit: impl FnMut(&Header)) {
        let memory = self.tree_memory(settings);
        self.capacity.warn_if_full(memory, now);
        self.clients.get_mut().watches_mut().trim();
        if let Some(leader) = &mut self.leader {
            leader.sessions.expire_overdue(&self.replica.tree, now, submit);
        }
    }

    /// On the leader: submits the deletion of the container and TTL nodes that are due.
    pub fn reap(&mut self, now: Now, check_interval: Duration, submit: impl FnMut(&Header)) {
        if let Some(leader) = &mut self.leader {
            leader.reaper.sweep(&self.replica, now, check_interval, submit);
        }
    }
}
