//! The state that a member has in every role, and its dealings with its own disk.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::founding::FoundingPlan;
use crate::log::{Log, Window};
use crate::outbox::Outbox;
use crate::peers::Peers;
use crate::{
    Checkpoint, DiskOp, Effect, Entry, Event, Identity, Keenness, MemberId, Membership, Message,
    Notice, Now, Phase, Promise, Recovered, Refusal, Settings, Zxid,
};

/// Loading a snapshot is one disk operation, which may take this many times as long as another.
const INSTALL_ALLOWANCE: u32 = 60;

/// Numbers disk operations in the order that they were issued.
pub(crate) type Ticket = u64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Local {
    pub settings: Settings,
    pub now: Now,
    pub effects: Vec<Effect>,
    pub peers: Peers,
    pub log: Log,
    pub outbox: Outbox,
    pub promise: Promise,
    /// The log is on disk up to here.
    pub durable: Zxid,
    /// The log is known to be committed up to here.
    pub commit: Zxid,
    pub applied: Checkpoint,
    /// Delivered, and not yet applied.
    pub unapplied: Window,
    pub resets: u64,
    /// A snapshot is being installed, so nobody knows yet where the log ends.
    pub installing: bool,
    /// Whom to found an ensemble with, should this member come to.
    pub founding: Option<FoundingPlan>,
    pub retiring: bool,
    pub chosen: bool,
    pub shy_until: Duration,
    /// It has just handed over. If it is elected all the same, nobody else could be, so it leads
    /// until then before it tries again.
    pub stuck_leading_until: Duration,
    /// Accepted membership changes that this member asked for: their ids and versions.
    pub awaited_changes: Vec<(u64, Zxid)>,
    disk: DiskQueue,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct DiskQueue {
    issued: Ticket,
    done: Ticket,
    /// When it last finished something, or was last idle.
    moved_at: Duration,
    appends: VecDeque<(Ticket, Zxid)>,
}

impl Local {
    pub fn new(mut settings: Settings, recovered: Recovered, now: Now) -> Self {
        let Recovered { mut promise, base, epoch_ends, applied, membership, tail } = recovered;
        let mut log = Log::new(base, epoch_ends, applied, membership);
        tail.into_iter().for_each(|entry| log.append(entry));
        promise.accepted_epoch = promise.accepted_epoch.max(log.last().epoch());
        settings.newest_version = settings.newest_version.max(log.ensemble_version());
        Self {
            outbox: Outbox::new(settings.stream),
            settings,
            now,
            effects: Vec::new(),
            peers: Peers::default(),
            durable: log.last(),
            log,
            promise,
            commit: applied,
            applied: Checkpoint::default(),
            unapplied: Window::default(),
            resets: 0,
            installing: false,
            founding: None,
            retiring: false,
            chosen: false,
            shy_until: Duration::ZERO,
            stuck_leading_until: Duration::ZERO,
            awaited_changes: Vec::new(),
            disk: DiskQueue::default(),
        }
    }

    pub fn send(&mut self, to: MemberId, message: Message) {
        self.effects.push(Effect::Send(to, message));
    }

    pub fn emit(&mut self, event: Event) {
        self.effects.push(Effect::Event(event));
    }

    pub fn disconnect(&mut self, peer: MemberId, why: &str) {
        tracing::warn!("disconnecting from member {peer}: {why}");
        self.peers.link_down(peer);
        self.effects.push(Effect::Disconnect(peer));
    }

    pub fn ask_disk(&mut self, op: DiskOp) -> Ticket {
        if self.disk.issued == self.disk.done {
            self.disk.moved_at = self.now.uptime;
        }
        self.effects.push(Effect::Disk(op));
        self.disk.issued += 1;
        self.disk.issued
    }

    pub fn disk_done(&mut self, count: usize) {
        let disk = &mut self.disk;
        disk.done += count as u64;
        assert!(disk.done <= disk.issued, "the disk reports more operations than it was given");
        disk.moved_at = self.now.uptime;
        while let Some((_, zxid)) = disk.appends.pop_front_if(|(ticket, _)| *ticket <= disk.done) {
            self.durable = zxid;
        }
    }

    pub fn is_done(&self, ticket: Ticket) -> bool {
        ticket <= self.disk.done
    }

    /// Excuses the disk and the peers for a time in which this member did not run.
    pub fn excuse(&mut self, pause: Duration) {
        self.disk.moved_at += pause;
        self.peers.excuse(pause, self.now.uptime);
    }

    pub fn disk_is_stuck(&self) -> bool {
        let waited = self.now.uptime.saturating_sub(self.disk.moved_at);
        let allowance = if self.installing { INSTALL_ALLOWANCE } else { 1 };
        self.disk.done < self.disk.issued && waited > self.settings.patience * allowance
    }

    pub fn accept_epoch(&mut self, epoch: u32) -> Ticket {
        let promised = self.promise.accepted_epoch;
        assert!(epoch >= promised, "epoch {epoch} breaks the promise of epoch {promised}");
        self.promise.accepted_epoch = epoch;
        self.ask_disk(DiskOp::Save(self.promise))
    }

    pub fn append(&mut self, entry: Arc<Entry>) {
        let ticket = self.ask_disk(DiskOp::Append(entry.clone()));
        self.disk.appends.push_back((ticket, entry.zxid));
        self.log.append(entry);
    }

    pub fn truncate(&mut self, after: Zxid) {
        tracing::info!("dropping uncommitted proposals from {} back to {after}", self.log.last());
        assert!(after >= self.commit, "a truncation to {after} would drop {}", self.commit);
        self.log.truncate(after);
        // A flush that is under way must not vouch for entries that are now gone.
        self.disk.appends.retain(|(_, zxid)| *zxid <= after);
        self.durable = self.durable.min(after);
        self.ask_disk(DiskOp::Truncate(after));
    }

    pub fn installed(&mut self, zxid: Zxid, membership: Arc<Membership>) {
        assert!(zxid >= self.commit, "the snapshot at {zxid} is behind the commit {}", self.commit);
        self.log = Log::new(zxid, Vec::new(), zxid, Some(membership));
        self.disk.appends.clear();
        (self.durable, self.commit) = (zxid, zxid);
        self.outbox.clear();
        self.resets += 1;
        self.emit(Event::Reset);
    }

    /// Hands the state machine whatever is both committed and on this disk.
    pub fn deliver(&mut self) {
        let (last, commit, durable) = (self.log.last(), self.commit, self.durable);
        assert!(commit <= last, "{commit} is committed, but the log ends at {last}");
        assert!(durable <= last, "{durable} is on disk, but the log ends at {last}");
        while let Some(entry) = self.log.deliver(self.commit.min(self.durable)) {
            self.outbox.delivered(&entry);
            self.unapplied.add(&entry);
            self.emit(Event::Deliver(entry));
            self.answer_awaited_changes();
        }
        self.log.shrink_to(self.settings.cache_bytes);
    }

    pub fn change_decided(&mut self, id: u64, outcome: Result<Zxid, Refusal>) {
        match outcome {
            Ok(version) => self.awaited_changes.push((id, version)),
            Err(refusal) => self.emit(Event::Reconfigured { id, outcome: Err(refusal) }),
        }
    }

    fn answer_awaited_changes(&mut self) {
        if self.awaited_changes.is_empty() {
            return;
        }
        let Some(membership) = self.log.delivered_membership() else { return };
        let delivered = self.log.delivered();
        self.awaited_changes.retain(|&(id, version)| {
            let outcome = if membership.version == version && membership.phase == Phase::Settled {
                Ok(membership.clone())
            } else if membership.version != version && delivered >= version {
                Err(Refusal::Interrupted)
            } else {
                return true;
            };
            self.effects.push(Effect::Event(Event::Reconfigured { id, outcome }));
            false
        });
    }

    pub fn identity(&self) -> Option<Identity> {
        self.log.membership().map(|membership| membership.identity)
    }

    /// The latest membership, unless the ensemble is yet to be founded.
    pub fn founded_membership(&self) -> Option<&Arc<Membership>> {
        self.log.membership().filter(|membership| membership.phase != Phase::Unfounded)
    }

    /// Whether this member and the peer each hold the history of a different ensemble.
    pub fn is_foreign(&self, peer: &Notice) -> bool {
        peer.bound && self.log.is_bound() && peer.identity != self.identity()
    }

    pub fn keenness(&self) -> Keenness {
        let Settings { id, incarnation, .. } = self.settings;
        let leaving = self.founded_membership().is_some_and(|m| !m.keeps_vote(id, incarnation));
        if self.promise.fenced || self.installing || self.disk_is_stuck() {
            Keenness::Unfit
        } else if self.now.uptime < self.shy_until {
            Keenness::Shy
        } else if self.retiring || leaving {
            Keenness::Reluctant
        } else if self.chosen {
            Keenness::Chosen
        } else {
            Keenness::Keen
        }
    }
}
