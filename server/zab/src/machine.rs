//! One member's consensus state: routes inputs to its current role, and moves between roles.

use std::sync::Arc;
use std::time::Duration;

use crate::election::{Election, leader_to_follow};
use crate::flush_reports;
use crate::follower::Follower;
use crate::founding::{self, FoundingPlan};
use crate::leader::Leader;
use crate::local::Local;
use crate::{
    DiskOp, DiskReply, Effect, ElectionState, Event, FollowerMessage, FollowerStatus,
    FoundingQuorum, HeldBackBy, Input, MemberId, MemberStatus, Membership, Message, Notification,
    Now, Priority, Problem, Recovered, Refusal, Role, ServerState, Settings, Version, Waiting,
    Zxid,
};

/// See the [crate documentation](crate) for how to drive it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Zab {
    local: Local,
    mode: Mode,
    /// The last notice sent to every peer, and when.
    published: Option<(Notification, Duration)>,
    member_status: MemberStatus,
    polled_at: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Mode {
    Looking(Election),
    Following(Follower),
    Leading(Leader),
}

impl Zab {
    pub fn new(settings: Settings, recovered: Recovered, now: Now) -> Self {
        Self {
            local: Local::new(settings, recovered, now),
            mode: Mode::Looking(Election::default()),
            published: None,
            member_status: MemberStatus::default(),
            polled_at: now.uptime,
        }
    }

    /// Lets this member found an ensemble, if it belongs to none. A voter without an incarnation
    /// stands for whichever directory turns up under that id. A restored history keeps its own
    /// identity.
    pub fn allow_founding(&mut self, founders: Membership, quorum: FoundingQuorum) {
        self.local.founding = Some(FoundingPlan { founders, quorum });
    }

    /// Like [`Self::allow_founding`], for a founding that must name this very directory and history.
    pub fn found(&mut self, founders: Membership) -> Result<(), Refusal> {
        let Local { settings, log, .. } = &self.local;
        let held = self.local.identity().filter(|_| log.is_bound()).map(|held| held.ensemble);
        if let Some(other) = held.filter(|held| *held != founders.identity.ensemble) {
            return Err(Refusal::OtherHistory(other));
        }
        let all_named = founders.seats().all(|(_, holder)| holder.is_some());
        if !all_named || !founders.keeps_vote(settings.id, settings.incarnation) {
            return Err(Refusal::NotAFounder);
        }
        // Whoever named every directory has heard from them all.
        self.allow_founding(founders, FoundingQuorum::Majority);
        Ok(())
    }

    /// Begins handing over to `to`, or else to the voter that is furthest along, and says to whom.
    pub fn hand_over(&mut self, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        match &mut self.mode {
            Mode::Leading(leader) if leader.is_established(&self.local) => {
                leader.hand_over(&self.local, to)
            }
            _ => Err(Refusal::NotLeader),
        }
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        self.local.now = now;
        let up_to_date = self.is_up_to_date();
        let local = &mut self.local;
        match input {
            Input::LinkUp { peer, boot, newest_version } => {
                self.link_down(peer);
                // The peer's first word comes a round trip after the link, not a heartbeat.
                let first_word = now.uptime + self.local.settings.silence;
                self.local.peers.link_up(peer, boot, newest_version, first_word);
                self.local.send(peer, Message::Notification(self.notification()));
                // The others must not be left with an older notice than this peer.
                self.published = None;
            }
            Input::LinkDown(peer) => self.link_down(peer),
            Input::Loading(peer) => {
                // Long enough to last until the driver's next try has gone unanswered too.
                local.peers.expect_loading(peer, now.uptime + 2 * local.settings.patience);
            }
            Input::Message(from, message) => self.receive(from, message),
            Input::Heard(from) => _ = local.peers.heard(from, now.uptime),
            Input::Disk(reply) => self.disk_replied(reply),
            Input::Submit { resets, count, payload } => {
                if resets == local.resets && count > 0 {
                    local.outbox.push(count, payload);
                }
            }
            Input::Applied(checkpoint) => {
                let (applied, delivered) = (checkpoint.zxid, local.log.delivered());
                assert!(
                    applied <= delivered,
                    "{applied} is applied, but only {delivered} delivered"
                );
                local.applied = checkpoint;
                local.unapplied.release_through(checkpoint.zxid);
            }
            Input::Confirm { id, note } => match &mut self.mode {
                Mode::Leading(leader) if up_to_date => {
                    leader.confirm(local, local.settings.id, id, note);
                }
                Mode::Following(follower) if up_to_date => {
                    follower.report(local, FollowerMessage::Confirm { id, note });
                }
                _ => {}
            },
            Input::Reconfigure { id, change } => match &mut self.mode {
                Mode::Leading(leader) if up_to_date => {
                    let outcome = leader.reconfigure(local, change);
                    local.change_decided(id, outcome);
                }
                Mode::Following(follower) if up_to_date => follower.reconfigure(local, id, change),
                _ => local.change_decided(id, Err(Refusal::NoLeader)),
            },
            Input::Retire => local.retiring = true,
        }
    }

    /// Does whatever the inputs so far, or the time, call for, and returns all that must be done.
    pub fn poll(&mut self, now: Now) -> impl Iterator<Item = Effect> {
        self.local.now = now;
        self.drop_silent_peers();
        self.drop_outdated_peers();
        self.leave_if_due();
        while self.poll_mode() {}
        self.publish();
        self.announce_member_status();
        flush_reports::send(&mut self.local, self.member_status.leader);
        self.local.effects.drain(..)
    }

    pub fn member_status(&self) -> MemberStatus {
        self.member_status
    }

    /// The latest membership in the log, committed or not: the members to keep links with.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.local.log.membership()
    }

    pub fn committed_membership(&self) -> Option<&Arc<Membership>> {
        self.local.log.delivered_membership()
    }

    /// Empty unless this member leads.
    pub fn followers(&self) -> Vec<FollowerStatus> {
        match &self.mode {
            Mode::Leading(leader) => leader.follower_statuses(&self.local),
            _ => Vec::new(),
        }
    }

    /// The latest version that this member supports, which its driver announces on each link.
    pub fn newest_version(&self) -> Version {
        self.local.settings.newest_version
    }

    /// Who keeps the version from rising. Empty unless this member leads.
    pub fn version_held_back_by(&self) -> Vec<HeldBackBy> {
        match &self.mode {
            Mode::Leading(leader) => leader.version_held_back_by(&self.local),
            _ => Vec::new(),
        }
    }

    /// The zxid after which the log must be kept, for followers that are catching up.
    pub fn log_needed_after(&self) -> Option<Zxid> {
        match &self.mode {
            Mode::Leading(leader) => leader.log_needed_after(),
            _ => None,
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        if self.local.promise.fenced {
            return Some(Problem::Fenced);
        }
        let mut notifications = self.local.peers.notifications();
        let (peer, notification) =
            notifications.find(|(_, notification)| self.local.is_foreign(notification))?;
        let ensemble = notification.identity?.ensemble;
        matches!(self.mode, Mode::Looking(_)).then_some(Problem::Foreign { peer, ensemble })
    }

    /// Why this member has no leader, unless an election may yet give it one.
    pub fn waiting(&self) -> Option<Waiting> {
        founding::waiting(&self.local).filter(|_| matches!(self.mode, Mode::Looking(_)))
    }

    /// What this member would tell its peers now.
    pub fn notification(&self) -> Notification {
        let local = &self.local;
        Notification {
            incarnation: local.settings.incarnation,
            identity: local.identity(),
            bound: local.log.is_bound(),
            accepted_epoch: local.promise.accepted_epoch,
            last: local.log.last(),
            delivered: local.log.delivered().min(local.durable),
            up_to_date: self.is_up_to_date(),
            priority: local.priority(),
            election_state: match &self.mode {
                Mode::Looking(election) => election.election_state(),
                Mode::Following(f) => ElectionState::Following { leader: f.leader, epoch: f.epoch },
                Mode::Leading(leader) => leader.election_state(),
            },
        }
    }

    fn is_up_to_date(&self) -> bool {
        match &self.mode {
            Mode::Looking(_) => false,
            Mode::Following(follower) => follower.is_up_to_date(&self.local),
            Mode::Leading(leader) => leader.is_established(&self.local),
        }
    }

    fn link_down(&mut self, peer: MemberId) {
        self.local.peers.link_down(peer);
        self.local.flush_reports.link_down(peer);
        match &mut self.mode {
            Mode::Leading(leader) => leader.forget(peer),
            _ => self.leave_if_due(),
        }
    }

    fn receive(&mut self, from: MemberId, message: Message) {
        let local = &mut self.local;
        if !local.peers.heard(from, local.now.uptime) {
            return;
        }
        match (message, &mut self.mode) {
            (Message::Notification(notification), _) => self.noticed(from, notification),
            (Message::FromLeader { attempt, body }, Mode::Following(f)) if f.leader == from => {
                f.obey(local, attempt, body);
            }
            (Message::Stream(stream), _) => local.flush_reports.heard_stream(from, stream),
            (Message::Flushed(zxid), _) => local.flush_reports.heard_flushed(from, zxid),
            (Message::ToLeader(report), Mode::Leading(leader)) => leader.heed(local, from, report),
            _ => {}
        }
        self.notification_disconnection(from);
    }

    /// Lets the role catch up with a link that it has just cut itself.
    fn notification_disconnection(&mut self, peer: MemberId) {
        if !self.local.peers.is_linked(peer) {
            self.link_down(peer);
        }
    }

    fn noticed(&mut self, from: MemberId, notification: Notification) {
        let local = &mut self.local;
        let replaced = notification.identity.and_then(|identity| identity.predecessor);
        let ours = local.identity().map(|identity| identity.ensemble);
        if replaced.is_some() && replaced == ours && !local.promise.fenced {
            tracing::error!("member {from} belongs to a recovery that replaced this ensemble");
            local.promise.fenced = true;
            local.ask_disk(DiskOp::Save(local.promise));
        }
        if let Mode::Leading(leader) = &mut self.mode {
            leader.noticed(local, from, &notification);
        }
        local.peers.noticed(from, notification);
        self.leave_if_due();
    }

    fn disk_replied(&mut self, reply: DiskReply) {
        let local = &mut self.local;
        match (reply, &mut self.mode) {
            (DiskReply::Done(count), _) => local.disk_done(count),
            (DiskReply::HasRoom, _) => local.disk_has_room = true,
            (DiskReply::Installed { zxid, membership }, mode) => {
                local.installing = false;
                local.installed(zxid, membership);
                if let Mode::Following(follower) = mode {
                    follower.snapshot_installed();
                }
            }
            (DiskReply::Rejected, mode) => {
                local.installing = false;
                if let Mode::Following(follower) = mode {
                    local.disconnect(follower.leader, "its snapshot was damaged");
                    self.leave_if_due();
                }
            }
            (
                reply @ (DiskReply::Entries { peer, .. } | DiskReply::Chunk { peer, .. }),
                Mode::Leading(leader),
            ) => {
                leader.disk_read(local, reply);
                self.notification_disconnection(peer);
            }
            _ => {}
        }
    }

    fn drop_silent_peers(&mut self) {
        let (now, silence) = (self.local.now.uptime, self.local.settings.silence);
        // A member that was itself paused or starved has not been listening.
        let pause = now.saturating_sub(std::mem::replace(&mut self.polled_at, now));
        if pause > silence / 4 {
            self.local.excuse(pause);
        }
        for peer in self.local.peers.silent_since(now.saturating_sub(silence)) {
            self.local.disconnect(peer, "it has gone silent");
            self.link_down(peer);
        }
    }

    /// A peer that cannot read this member's log could neither follow it nor be trusted to lead it.
    fn drop_outdated_peers(&mut self) {
        for peer in self.local.peers.older_than(self.local.log.ensemble_version()) {
            self.local.disconnect(peer, "it does not support the ensemble's version");
            self.link_down(peer);
        }
    }

    fn leave_if_due(&mut self) {
        if let Mode::Following(follower) = &self.mode
            && let Some(reason) = follower.reason_to_leave(&self.local)
        {
            tracing::info!("no longer following member {}: {reason}", follower.leader);
            self.enter(Mode::Looking(Election::default()));
        }
    }

    fn enter(&mut self, mode: Mode) {
        if let Mode::Following(follower) = &mut self.mode {
            follower.leave(&mut self.local);
        }
        self.local.chosen &= matches!(mode, Mode::Looking(_));
        self.local.outbox.rewind();
        self.mode = mode;
    }

    /// Lets the current role act. True if the role has changed, and the new one is yet to act.
    fn poll_mode(&mut self) -> bool {
        let local = &mut self.local;
        let epoch = match &self.mode {
            Mode::Looking(_) => 0,
            Mode::Following(Follower { epoch, .. }) | Mode::Leading(Leader { epoch, .. }) => *epoch,
        };
        if let Some((leader, epoch)) = leader_to_follow(local, epoch) {
            let follower = Follower::new(local, leader, epoch);
            self.enter(Mode::Following(follower));
            // Announced before the report that the disk's answer will trigger.
            self.publish();
            return true;
        }
        let next = match &mut self.mode {
            Mode::Looking(election) => {
                local.deliver();
                election.poll(local).and_then(|won| Leader::new(local, won)).map(|leader| {
                    tracing::info!("won the vote; asking a quorum for epoch {}", leader.epoch);
                    Mode::Leading(leader)
                })
            }
            Mode::Following(follower) => {
                follower.poll(local);
                None
            }
            Mode::Leading(leader) => leader.poll(local).err().map(|reason| {
                tracing::info!("stepping down from epoch {}: {reason}", leader.epoch);
                Mode::Looking(Election::default())
            }),
        };
        next.map(|mode| self.enter(mode)).is_some()
    }

    /// Sends the notice if a heartbeat is due, or if it has changed in a way that peers act on.
    fn publish(&mut self) {
        let notification = self.notification();
        let now = self.local.now.uptime;
        let current = self.published.as_ref().is_some_and(|(sent, at)| {
            // The log moves with every write, and only elections look at it.
            let same = if notification.up_to_date {
                *sent
                    == Notification {
                        last: sent.last,
                        delivered: sent.delivered,
                        ..notification.clone()
                    }
            } else {
                *sent == notification
            };
            same && now < *at + self.local.settings.heartbeat
        });
        if !current {
            let send = |peer| Effect::Send(peer, Message::Notification(notification.clone()));
            self.local.effects.extend(self.local.peers.linked().map(send));
            self.published = Some((notification, now));
        }
    }

    fn announce_member_status(&mut self) {
        let Settings { id, incarnation, .. } = self.local.settings;
        let me = self.committed_membership().and_then(|membership| membership.members.get(&id));
        let votes = me.is_some_and(|me| me.role == Role::Voter);
        let (state, leader) = match &self.mode {
            _ if !self.is_up_to_date() => (ServerState::Looking, None),
            Mode::Following(follower) if votes => (ServerState::Following, Some(follower.leader)),
            Mode::Following(follower) => (ServerState::Observing, Some(follower.leader)),
            _ => (ServerState::Leading, Some(id)),
        };
        // A change under way may still count on a seat that this member held with an earlier disk.
        let holds_its_seats = |membership: &Arc<Membership>| {
            membership.all_seats().all(|(seat, holder)| seat != id || holder == Some(incarnation))
        };
        let serving = state != ServerState::Looking
            && self.local.priority() != Priority::Ineligible
            && me.is_some()
            && self.committed_membership().is_some_and(holds_its_seats);
        let member_status =
            MemberStatus { state, leader, epoch: self.local.log.delivered().epoch(), serving };
        if member_status != self.member_status {
            self.member_status = member_status;
            self.local.emit(Event::StatusChanged(member_status));
        }
    }
}
