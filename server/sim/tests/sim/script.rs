//! The steps that scenarios are written in. The simulator checks every promise all along.

use std::time::Duration;

use consort_sim::simulator::{Plan, Simulator, Task};
use consort_zab::{MemberId, ServerState, Zxid};

/// Long enough that the session outlasts a scenario's faults.
pub const LONG_SESSION: Duration = Duration::from_secs(60);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Every member serves, and the voter with the highest id leads.
pub fn established(plan: Plan) -> Simulator {
    let mut sim = Simulator::new(1, plan);
    sim.finish();
    if sim.leader() != Some(plan.voters) {
        sim.lead(plan.voters);
    }
    sim
}

pub fn three_voters() -> Simulator {
    established(Plan::voters(3))
}

pub trait Script {
    fn await_leader(&mut self) -> MemberId;
    /// Has the leader hand over to `id`.
    fn lead(&mut self, id: MemberId);
    fn assert_nobody_leads(&mut self);
    fn await_state(&mut self, id: MemberId, state: ServerState);
    /// The end of the member's log.
    fn logged(&self, id: MemberId) -> Zxid;
    fn has(&self, id: MemberId, path: &str) -> bool;
    fn connect(&mut self, member: MemberId, timeout: Duration) -> usize;
    fn await_answers(&mut self, client: usize);
    fn perform(&mut self, client: usize, task: Task);
    /// Makes `count` writes, one after another, all of which must be acknowledged.
    fn write(&mut self, client: usize, count: u64);
    /// As [`Self::write`], in a session of its own.
    fn write_through(&mut self, member: MemberId, count: u64);
}

impl Script for Simulator {
    #[track_caller]
    fn await_leader(&mut self) -> MemberId {
        self.run_until("a leader", |sim| sim.leader().is_some());
        self.leader().unwrap()
    }

    #[track_caller]
    fn lead(&mut self, id: MemberId) {
        let leader = self.await_leader();
        self.run_for(millis(200));
        assert_eq!(self.hand_over(leader, Some(id)), Ok(id));
        self.run_until("the hand-over", |sim| sim.leader() == Some(id) && sim.is_settled());
    }

    #[track_caller]
    fn assert_nobody_leads(&mut self) {
        let end = self.now() + seconds(10);
        self.run_until("time to pass", |sim| sim.leader().is_some() || sim.now() >= end);
        assert_eq!(self.leader(), None);
    }

    #[track_caller]
    fn await_state(&mut self, id: MemberId, state: ServerState) {
        self.run_until(&format!("{id} to be {state:?}"), |sim| {
            sim.member_status(id).state == state
        });
    }

    fn logged(&self, id: MemberId) -> Zxid {
        self.zab(id).expect("the member is up").notification().last
    }

    fn has(&self, id: MemberId, path: &str) -> bool {
        self.inspect(id, |replica| replica.tree.lookup(path).is_some())
    }

    #[track_caller]
    fn connect(&mut self, member: MemberId, timeout: Duration) -> usize {
        let client = self.add_client(&[member], timeout);
        self.run_until("a session", |sim| sim.client(client).is_ready());
        client
    }

    #[track_caller]
    fn await_answers(&mut self, client: usize) {
        self.run_until("answers", |sim| sim.client(client).is_idle());
    }

    #[track_caller]
    fn perform(&mut self, client: usize, task: Task) {
        self.run_until("a connection", |sim| sim.client(client).is_ready());
        self.begin(client, task);
        self.await_answers(client);
    }

    #[track_caller]
    fn write(&mut self, client: usize, count: u64) {
        for _ in 0..count {
            let before = self.stats().writes;
            self.perform(client, Task::Write);
            assert!(self.stats().writes > before, "a write was not acknowledged");
        }
    }

    #[track_caller]
    fn write_through(&mut self, member: MemberId, count: u64) {
        let client = self.connect(member, LONG_SESSION);
        self.write(client, count);
    }
}
