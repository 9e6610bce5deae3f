//! One member's consensus state machine: routes inputs to the election, the follower or the leader,
//! and moves between them.

use std::sync::Arc;
use std::time::Duration;

use crate::election::{Election, leader_to_follow};
use crate::follower::Follower;
use crate::founding::{self, FoundingPlan};
use crate::leader::Leader;
use crate::local_member::LocalMember;
use crate::{
    DiskReply, Effect, Event, FollowerMessage, FollowerStatus, FoundingQuorum, HeldBackBy, Input,
    MemberId, MemberStatus, Membership, Message, Notification, Now, Problem, Recovered, Refusal,
    Role, ServerState, Settings, Version, Waiting, Zxid,
};

/// One member's side of the protocol. See the [crate documentation](crate) for how to drive it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Zab {
    local: LocalMember,
    state: State,
    last_broadcast: Option<Broadcast>,
    /// The status that was last announced in an [`Event::StatusChanged`].
    status: MemberStatus,
    polled_at: Duration,
}

/// The data of each [`ElectionState`](crate::ElectionState).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum State {
    Looking(Election),
    Following(Follower),
    Leading(Leader),
}

/// A notification that was sent to every peer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Broadcast {
    notification: Notification,
    sent_at: Duration,
}

impl Zab {
    /// Starts a member in the LOOKING state, from what its disk holds.
    pub fn new(settings: Settings, recovered: Recovered, now: Now) -> Self {
        Self {
            local: LocalMember::new(settings, recovered, now),
            state: State::Looking(Election::default()),
            last_broadcast: None,
            status: MemberStatus::default(),
            polled_at: now.uptime,
        }
    }

    /// Lets this member found an ensemble, if it belongs to none. A voter without an incarnation
    /// stands for whichever directory turns up under that id. A restored history keeps its own
    /// identity.
    pub fn allow_founding(&mut self, founders: Membership, quorum: FoundingQuorum) {
        self.local.allow_founding(FoundingPlan { founders, quorum });
    }

    /// Like [`Self::allow_founding`], for a founding that must name this very directory and
    /// history.
    pub fn found(&mut self, founders: Membership) -> Result<(), Refusal> {
        let local = &self.local;
        if let Some(held) = local.identity()
            && local.log().is_bound()
            && held.ensemble != founders.identity.ensemble
        {
            return Err(Refusal::OtherHistory(held.ensemble));
        }
        // A request that is repeated after a disk was replaced must not found an empty ensemble.
        let names_every_directory = founders.seats().all(|(_, holder)| holder.is_some());
        let names_this_directory = founders.keeps_vote(local.id(), local.incarnation());
        if !names_every_directory || !names_this_directory {
            return Err(Refusal::NotAFounder);
        }
        // Whoever named every directory has heard from them all, so none of them holds other
        // history.
        self.allow_founding(founders, FoundingQuorum::Majority);
        Ok(())
    }

    /// Begins handing over to `to`, or else to the voter that is furthest along, and says to whom.
    pub fn hand_over(&mut self, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        match &mut self.state {
            State::Leading(leader) if leader.is_established(&self.local) => {
                leader.hand_over(&self.local, to)
            }
            _ => Err(Refusal::NotLeader),
        }
    }

    /// Takes one input. Whatever it calls for is returned by the next [`Self::poll`].
    pub fn handle(&mut self, now: Now, input: Input) {
        self.local.set_time(now);
        let is_up_to_date = self.is_up_to_date();
        let local = &mut self.local;
        match input {
            Input::LinkUp { peer, boot, newest_version } => {
                self.on_link_up(peer, boot, newest_version);
            }
            Input::LinkDown(peer) => self.on_link_down(peer),
            Input::Loading(peer) => {
                // This must last until the driver's next try has gone unanswered too.
                let until = now.uptime + 2 * local.settings().stall_timeout;
                local.peers_mut().expect_loading(peer, until);
            }
            Input::Message(from, message) => self.on_message(from, message),
            Input::Heard(from) => local.peers_mut().on_heard(from, now.uptime),
            Input::Disk(reply) => self.on_disk_reply(reply),
            Input::Submit { resets, count, payload } => {
                local.outbox_mut().submit(resets, count, payload);
            }
            Input::Applied(checkpoint) => local.on_applied(checkpoint),
            Input::Confirm { id, note } => match &mut self.state {
                State::Leading(leader) if is_up_to_date => {
                    leader.confirm(local, local.id(), id, note);
                }
                State::Following(follower) if is_up_to_date => {
                    follower.send_to_leader(local, FollowerMessage::Confirm { id, note });
                }
                _ => {}
            },
            Input::Reconfigure { id, change } => match &mut self.state {
                State::Leading(leader) if is_up_to_date => {
                    let outcome = leader.reconfigure(local, change);
                    local.on_change_decided(id, outcome);
                }
                State::Following(follower) if is_up_to_date => {
                    follower.reconfigure(local, id, change);
                }
                _ => local.on_change_decided(id, Err(Refusal::NoLeader)),
            },
            Input::Retire => local.preference_mut().begin_shutdown(),
        }
    }

    /// Does whatever the inputs so far, or the time, call for, and returns all that must be done.
    pub fn poll(&mut self, now: Now) -> impl Iterator<Item = Effect> {
        self.local.set_time(now);
        self.drop_silent_peers();
        self.drop_outdated_peers();
        self.stop_following_if_due();
        while self.poll_state() {}
        self.broadcast_notification();
        self.announce_status();
        self.local.send_flush_reports(self.status.leader);
        self.local.drain_effects()
    }

    /// This member's place in the ensemble, as of the last poll.
    pub fn member_status(&self) -> MemberStatus {
        self.status
    }

    /// The latest membership in the log, committed or not: the members to keep links with.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.local.log().membership()
    }

    /// The latest membership that has been delivered: the one to show to users.
    pub fn committed_membership(&self) -> Option<&Arc<Membership>> {
        self.local.log().delivered_membership()
    }

    /// How far along each follower and observer is. Empty unless this member leads.
    pub fn followers(&self) -> Vec<FollowerStatus> {
        match &self.state {
            State::Leading(leader) => leader.follower_statuses(&self.local),
            _ => Vec::new(),
        }
    }

    /// The latest version that this member supports, which its driver announces on each link.
    pub fn newest_version(&self) -> Version {
        self.local.settings().newest_version
    }

    /// Who keeps the version from rising. Empty unless this member leads.
    pub fn version_held_back_by(&self) -> Vec<HeldBackBy> {
        match &self.state {
            State::Leading(leader) => leader.version_held_back_by(&self.local),
            _ => Vec::new(),
        }
    }

    /// The zxid after which the log must be kept, for followers that are catching up.
    pub fn log_needed_after(&self) -> Option<Zxid> {
        match &self.state {
            State::Leading(leader) => leader.log_needed_after(),
            _ => None,
        }
    }

    /// What keeps this member out of the ensemble until an administrator acts, if anything.
    pub fn problem(&self) -> Option<Problem> {
        if self.local.is_fenced() {
            return Some(Problem::Fenced);
        }
        if !self.is_looking() {
            return None;
        }
        let mut notifications = self.local.peers().notifications();
        let (peer, foreign) = notifications.find(|(_, peer)| self.local.is_foreign(peer))?;
        Some(Problem::Foreign { peer, ensemble: foreign.identity?.ensemble })
    }

    /// Why this member has no leader, unless an election may yet give it one.
    pub fn waiting(&self) -> Option<Waiting> {
        if self.is_looking() { founding::reason_for_waiting(&self.local) } else { None }
    }

    /// What this member would tell its peers now.
    pub fn notification(&self) -> Notification {
        let local = &self.local;
        let log = local.log();
        Notification {
            incarnation: local.incarnation(),
            identity: local.identity(),
            bound: log.is_bound(),
            accepted_epoch: local.accepted_epoch(),
            last: log.last(),
            delivered: log.delivered().min(log.durable()),
            up_to_date: self.is_up_to_date(),
            priority: local.priority(),
            election_state: match &self.state {
                State::Looking(election) => election.election_state(),
                State::Following(follower) => follower.election_state(),
                State::Leading(leader) => leader.election_state(),
            },
        }
    }

    fn is_looking(&self) -> bool {
        matches!(self.state, State::Looking(_))
    }

    fn is_up_to_date(&self) -> bool {
        match &self.state {
            State::Looking(_) => false,
            State::Following(follower) => follower.is_up_to_date(&self.local),
            State::Leading(leader) => leader.is_established(&self.local),
        }
    }

    fn on_link_up(&mut self, peer: MemberId, boot: u64, newest_version: Version) {
        // The link that this one replaces may have lost messages.
        self.on_link_down(peer);
        // The peer's first message takes a round trip to come, which on a very long link is near
        // the peer timeout. Without the extra time, such a link would be dropped as silent at once.
        let silent_from = self.local.uptime() + self.local.settings().peer_timeout;
        self.local.peers_mut().link_up(peer, boot, newest_version, silent_from);
        self.local.send(peer, Message::Notification(self.notification()));
        // If the state went back to that of the last broadcast, no new one would go out, and this
        // peer would be left with the notification above.
        self.last_broadcast = None;
    }

    fn on_link_down(&mut self, peer: MemberId) {
        self.local.peers_mut().link_down(peer);
        self.local.flush_reports_mut().link_down(peer);
        match &mut self.state {
            State::Leading(leader) => leader.remove_follower(peer),
            _ => self.stop_following_if_due(),
        }
    }

    /// The driver sends no [`Input::LinkDown`] for a link that the follower or the leader has
    /// closed itself, so the same clean-up is done here.
    fn clean_up_if_disconnected(&mut self, peer: MemberId) {
        if !self.local.peers().is_linked(peer) {
            self.on_link_down(peer);
        }
    }

    fn on_message(&mut self, from: MemberId, message: Message) {
        let local = &mut self.local;
        // The driver may still have had messages queued from a link that this member has closed.
        if !local.peers().is_linked(from) {
            return;
        }
        let now = local.uptime();
        local.peers_mut().on_heard(from, now);
        match message {
            Message::Notification(notification) => self.on_notification(from, notification),
            Message::FromLeader { attempt, body } => {
                if let State::Following(follower) = &mut self.state
                    && follower.leader() == from
                {
                    follower.on_leader_message(local, attempt, body);
                }
            }
            Message::ToLeader(message) => {
                if let State::Leading(leader) = &mut self.state {
                    leader.on_follower_message(local, from, message);
                }
            }
            Message::Stream(stream) => local.flush_reports_mut().on_stream(from, stream),
            Message::Flushed(zxid) => local.flush_reports_mut().on_flushed(from, zxid),
        }
        self.clean_up_if_disconnected(from);
    }

    fn on_notification(&mut self, from: MemberId, notification: Notification) {
        let local = &mut self.local;
        // After a forced recovery, the members that it left behind could still form a quorum of
        // their own, and clients would see two diverging trees.
        let recovered_from = notification.identity.and_then(|identity| identity.predecessor);
        let was_replaced =
            local.identity().is_some_and(|ours| recovered_from == Some(ours.ensemble));
        if was_replaced && !local.is_fenced() {
            tracing::error!("member {from} belongs to a recovery that replaced this ensemble");
            local.fence();
        }
        if let State::Leading(leader) = &mut self.state {
            leader.on_notification(local, from, &notification);
        }
        local.peers_mut().on_notification(from, notification);
        self.stop_following_if_due();
    }

    fn on_disk_reply(&mut self, reply: DiskReply) {
        let local = &mut self.local;
        match reply {
            DiskReply::Done(count) => local.on_disk_done(count),
            DiskReply::WantsNextFlush => local.on_disk_wants_next_flush(),
            DiskReply::Installed { snapshot, membership } => {
                local.on_snapshot_installed(snapshot, membership);
                if let State::Following(follower) = &mut self.state {
                    follower.on_snapshot_installed();
                }
            }
            DiskReply::Rejected => {
                local.on_snapshot_rejected();
                if let State::Following(follower) = &self.state {
                    local.disconnect(follower.leader(), "its snapshot was damaged");
                    self.stop_following_if_due();
                }
            }
            DiskReply::Entries { peer, after, entries } => {
                if let State::Leading(leader) = &mut self.state {
                    leader.on_entries_read(local, peer, after, entries);
                    self.clean_up_if_disconnected(peer);
                }
            }
            DiskReply::Chunk { peer, at, chunk } => {
                if let State::Leading(leader) = &mut self.state {
                    leader.on_chunk_read(local, peer, at, chunk);
                    self.clean_up_if_disconnected(peer);
                }
            }
        }
    }

    fn drop_silent_peers(&mut self) {
        let now = self.local.uptime();
        let peer_timeout = self.local.settings().peer_timeout;
        // A long gap between polls means that this member was itself paused or starved of CPU.
        let since_last_poll = now.saturating_sub(self.polled_at);
        self.polled_at = now;
        if since_last_poll > peer_timeout / 4 {
            self.local.discount_pause(since_last_poll);
        }
        for peer in self.local.peers().silent_since(now.saturating_sub(peer_timeout)) {
            self.local.disconnect(peer, "it has gone silent");
            self.on_link_down(peer);
        }
    }

    /// A peer that cannot read this member's log could neither follow it nor be trusted to lead it.
    fn drop_outdated_peers(&mut self) {
        for peer in self.local.peers().older_than(self.local.log().ensemble_version()) {
            self.local.disconnect(peer, "it does not support the ensemble's version");
            self.on_link_down(peer);
        }
    }

    fn stop_following_if_due(&mut self) {
        if let State::Following(follower) = &self.state
            && let Some(reason) = follower.reason_to_stop(&self.local)
        {
            tracing::info!("no longer following member {}: {reason}", follower.leader());
            self.enter(State::Looking(Election::default()));
        }
    }

    fn enter(&mut self, state: State) {
        if let State::Following(follower) = &mut self.state {
            follower.stop(&mut self.local);
        }
        self.state = state;
        if !self.is_looking() {
            self.local.preference_mut().on_election_over();
        }
        // What was sent to the last leader may be lost, and is sent again after the next catch-up.
        self.local.outbox_mut().rewind();
    }

    /// Lets the current state act. True if the state has changed, and the new one is yet to act.
    fn poll_state(&mut self) -> bool {
        let local = &mut self.local;
        let current_epoch = match &self.state {
            State::Looking(_) => 0,
            State::Following(follower) => follower.epoch(),
            State::Leading(leader) => leader.epoch(),
        };
        if let Some(leader) = leader_to_follow(local, current_epoch) {
            let follower = Follower::new(local, leader.id, leader.epoch);
            self.enter(State::Following(follower));
            // This must reach the leader before the `Follow` message does. The leader judges that
            // message by the last notification, and drops a follower that says it follows another.
            self.broadcast_notification();
            return true;
        }
        match &mut self.state {
            State::Looking(election) => {
                local.deliver_committed();
                let Some(elected) = election.poll(local) else { return false };
                let Some(leader) = Leader::new(local, elected) else { return false };
                tracing::info!("won the vote; asking a quorum for epoch {}", leader.epoch());
                self.enter(State::Leading(leader));
                true
            }
            State::Following(follower) => {
                follower.poll(local);
                false
            }
            State::Leading(leader) => {
                let Err(reason) = leader.poll(local) else { return false };
                tracing::info!("stepping down from epoch {}: {reason}", leader.epoch());
                self.enter(State::Looking(Election::default()));
                true
            }
        }
    }

    /// Sends the notification if a heartbeat is due, or if it has changed in a way that peers act
    /// on.
    fn broadcast_notification(&mut self) {
        let notification = self.notification();
        let now = self.local.uptime();
        let is_due = self.last_broadcast.as_ref().is_none_or(|last| {
            let is_heartbeat_due = now >= last.sent_at + self.local.settings().heartbeat;
            is_heartbeat_due || has_news(&notification, &last.notification)
        });
        if is_due {
            self.local.broadcast(&notification);
            self.last_broadcast = Some(Broadcast { notification, sent_at: now });
        }
    }

    fn announce_status(&mut self) {
        let status = self.current_status();
        if status != self.status {
            self.status = status;
            self.local.emit(Event::StatusChanged(status));
        }
    }

    fn current_status(&self) -> MemberStatus {
        let local = &self.local;
        let epoch = local.log().delivered().epoch();
        if !self.is_up_to_date() {
            return MemberStatus {
                state: ServerState::Looking,
                leader: None,
                epoch,
                serving: false,
            };
        }
        let membership = self.committed_membership();
        let me = membership.and_then(|membership| membership.members.get(&local.id()));
        let is_voter = me.is_some_and(|me| me.role == Role::Voter);
        let (state, leader) = match &self.state {
            State::Following(follower) if is_voter => (ServerState::Following, follower.leader()),
            State::Following(follower) => (ServerState::Observing, follower.leader()),
            _ => (ServerState::Leading, local.id()),
        };
        // A voter on a new disk is of no use to a quorum while any seat, even an outgoing one,
        // still names its old disk. If it counted as serving, a rolling restart would take the next
        // voter.
        let holds_its_seats = membership.is_some_and(|membership| {
            let mut own_seats = membership.all_seats().filter(|(id, _)| *id == local.id());
            own_seats.all(|(_, holder)| holder == Some(local.incarnation()))
        });
        let serving = local.is_eligible() && me.is_some() && holds_its_seats;
        MemberStatus { state, leader: Some(leader), epoch, serving }
    }
}

/// Whether a notification differs from the one that was last sent in a way that peers act on.
fn has_news(current: &Notification, sent: &Notification) -> bool {
    if current.up_to_date {
        // The log moves with every write, and only elections look at it. Counting that as news
        // would cost a broadcast for each write.
        *sent != Notification { last: sent.last, delivered: sent.delivered, ..current.clone() }
    } else {
        sent != current
    }
}
