//! The consensus thread: ZAB and the peer links. It never waits for the disk or the tree, so that
//! load cannot delay a heartbeat.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use consort_zab::{
    DiskOp, DiskReply, Event, Input, MemberStatus, Membership, ServerState, Zab, Zxid,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::task::unconstrained;
use tokio::time::MissedTickBehavior;

use super::admin_types::describe_problem;
use super::apply::Task;
use super::peers::Peers;
use super::shared::{Answer, Command, ConsensusView, Shared};
use super::waiting::{self, WaitingLog};
use crate::logic::routing::{Routed, route};

pub(super) struct Channels {
    pub commands: UnboundedReceiver<Command>,
    pub disk_ops: crossbeam_channel::Sender<Vec<DiskOp>>,
    pub disk_replies: UnboundedReceiver<Vec<DiskReply>>,
    pub work: UnboundedSender<Task>,
}

struct Driver<'a> {
    shared: &'a Shared,
    zab: Zab,
    peers: Peers,
    channels: Channels,
    /// Who waits for each change of membership, by the id that it was submitted under.
    changes: BTreeMap<u64, Answer<Arc<Membership>>>,
    changes_asked: u64,
    /// When each entry that is not yet delivered was logged.
    logged: VecDeque<(Zxid, Duration)>,
    waiting_log: WaitingLog,
}

/// Runs until [`Command::Stop`].
pub(super) async fn run(
    shared: &Shared,
    zab: Zab,
    tick: Duration,
    listener: Option<TcpListener>,
    channels: Channels,
) {
    let mut peers = Peers::new(shared, listener);
    // This comes before any peer is answered, as the answer gives the version of this member's log.
    peers.dial_missing([zab.committed_membership(), zab.membership()]);
    let mut driver = Driver {
        shared,
        zab,
        peers,
        channels,
        changes: BTreeMap::new(),
        changes_asked: 0,
        logged: VecDeque::new(),
        waiting_log: WaitingLog::default(),
    };
    let mut ticks = tokio::time::interval(tick);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut inputs = Vec::new();
    // Each turn bounds its own work, so tokio's budget is turned off. Under load the budget could
    // run out while receiving, turn after turn, and heartbeats would never be sent.
    unconstrained(poll_fn(|cx| {
        let now = shared.service.now();
        let mut refresh = false;
        while let Poll::Ready(Some(command)) = driver.channels.commands.poll_recv(cx) {
            if driver.handle_command(command).is_break() {
                return Poll::Ready(());
            }
            refresh = true;
        }
        while let Poll::Ready(Some(replies)) = driver.channels.disk_replies.poll_recv(cx) {
            inputs.extend(replies.into_iter().map(Input::Disk));
        }
        driver.peers.receive(cx, &mut inputs);
        shared.service.take_inputs(cx.waker(), &mut inputs);
        inputs.drain(..).for_each(|input| driver.zab.handle(now, input));
        while ticks.poll_tick(cx).is_ready() {
            refresh = true;
        }
        driver.carry_out_effects(cx, refresh);
        Poll::Pending
    }))
    .await;
}

impl Driver<'_> {
    fn handle_command(&mut self, command: Command) -> ControlFlow<()> {
        let now = self.shared.service.now();
        match command {
            Command::Found(founders, answer) => {
                self.peers.expect_founding();
                drop(answer.send(self.zab.found(founders)));
            }
            Command::HandOver(to, answer) => drop(answer.send(self.zab.hand_over(to))),
            Command::Reconfigure(change, answer) => {
                self.changes_asked += 1;
                self.changes.retain(|_, answer| !answer.is_closed());
                self.changes.insert(self.changes_asked, answer);
                self.zab.handle(now, Input::Reconfigure { id: self.changes_asked, change });
            }
            Command::Introduce(id, address) => self.peers.introduce(id, address),
            Command::Hint(addresses) => self.peers.hint(addresses),
            Command::Retire => self.zab.handle(now, Input::Retire),
            Command::Stop => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    fn carry_out_effects(&mut self, cx: &mut Context, refresh: bool) {
        let now = self.shared.service.now();
        let Routed { ops, events, changes } = route(self.zab.poll(now), &mut self.peers);
        self.peers.flush(cx);
        self.time_commits(&ops, &events, now.uptime);
        if !ops.is_empty() {
            self.channels.disk_ops.send(ops).ok();
        }
        let has_new_status = events.iter().any(|event| matches!(event, Event::StatusChanged(_)));
        if refresh || has_new_status || !changes.is_empty() {
            self.refresh_view();
        }
        // Whoever asked for a change may have stopped waiting for the answer.
        let answers = changes
            .into_iter()
            .filter_map(|(id, outcome)| Some(Task::Answer(self.changes.remove(&id)?, outcome)));
        for task in events.into_iter().map(Task::Event).chain(answers) {
            self.channels.work.send(task).ok();
        }
    }

    /// Records how long each delivered entry took since it was logged.
    fn time_commits(&mut self, ops: &[DiskOp], events: &[Event], now: Duration) {
        for op in ops {
            match op {
                DiskOp::Append(entry) => self.logged.push_back((entry.zxid, now)),
                DiskOp::Truncate(_) | DiskOp::Receive(_) => self.logged.clear(),
                _ => {}
            }
        }
        for event in events {
            // An entry that was logged before this process began has no time to measure.
            if let Event::Deliver(entry) = event
                && let Some((_, at)) = self.logged.pop_front_if(|(zxid, _)| *zxid == entry.zxid)
            {
                self.shared.gauges.lock().commits.record(now.saturating_sub(at), 1);
            }
        }
    }

    /// Publishes the consensus layer's state to the other threads, and dials any missing peer.
    fn refresh_view(&mut self) {
        let (zab, notification) = (&self.zab, self.zab.notification());
        self.peers.dial_missing([zab.committed_membership(), zab.membership()]);
        let view = ConsensusView {
            member_status: zab.member_status(),
            ensemble: notification
                .identity
                .filter(|_| notification.bound)
                .map(|identity| identity.ensemble),
            membership: zab.committed_membership().cloned(),
            logged: notification.last,
            followers: zab.followers(),
            version_held_back_by: zab.version_held_back_by(),
            peers: self.peers.linked(),
            problem: zab.problem(),
            waiting: zab
                .waiting()
                .and_then(|why| waiting::explain(why, self.shared.config.deployment)),
            log_needed_after: zab.log_needed_after(),
            refreshed: Some(Instant::now()),
        };
        self.waiting_log.observe(view.waiting.as_deref(), self.shared.service.now().uptime);
        let (member_status, problem) = (view.member_status, view.problem);
        let old = std::mem::replace(&mut *self.shared.view.lock(), view);
        if let Some(problem) = problem.filter(|_| old.problem.is_none()) {
            tracing::error!("{}", describe_problem(problem).message);
        }
        let (state, leader) = (member_status.state, member_status.leader);
        if state != old.member_status.state || leader != old.member_status.leader {
            self.report_new_leader(member_status, old.member_status.epoch);
        }
    }

    fn report_new_leader(&self, member_status: MemberStatus, old_epoch: u32) {
        let MemberStatus { state, epoch, .. } = member_status;
        match member_status.leader {
            None => tracing::info!("LOOKING for a leader"),
            Some(_) if state == ServerState::Leading => tracing::info!("LEADING in epoch {epoch}"),
            Some(leader) => {
                let state = format!("{state:?}").to_uppercase();
                tracing::info!("{state} member {leader} in epoch {epoch}");
            }
        }
        if member_status.leader.is_some() && epoch != old_epoch {
            self.shared.gauges.lock().elections += 1;
        }
    }
}
