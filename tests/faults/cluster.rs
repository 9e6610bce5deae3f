//! Five voters and an observer, and the faults that befall them.

use std::time::Duration;

use consort_testkit::{Ensemble, Member, Program};
use fastrand::Rng;

const VOTERS: u8 = 5;
const MEMBERS: u8 = VOTERS + 1;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    KillAll,
    Pause,
    Partition,
    /// The victims hear the others, and are not heard.
    Mute,
    /// The victims are heard, and hear nothing.
    Deafen,
    /// One member reaches both sides of a partition.
    Bridge,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::Kill,
        Self::KillAll,
        Self::Pause,
        Self::Partition,
        Self::Mute,
        Self::Deafen,
        Self::Bridge,
    ];
}

pub struct Cluster {
    ensemble: Ensemble,
    killed: Vec<u8>,
    paused: Vec<u8>,
}

impl Cluster {
    pub fn start() -> Self {
        let ensemble =
            Ensemble::builder(Program::consort(env!("CARGO_BIN_EXE_consort-under-test")))
                .voters(VOTERS.into())
                .observers((MEMBERS - VOTERS).into())
                .config("snapCount=500")
                .apart()
                .start();
        Self { ensemble, killed: vec![], paused: vec![] }
    }

    pub fn addresses(&self) -> Vec<String> {
        self.ensemble.members().iter().map(Member::address).collect()
    }

    pub fn await_serving(&self) {
        self.ensemble.await_serving();
    }

    /// Gives each disk, and each direction of each link, a delay of its own. No round trip is over
    /// `longest`.
    pub fn scatter(&self, longest: Duration, rng: &mut Rng) {
        self.ensemble.network().change_all(|link| link.delay = longest.mul_f64(rng.f64()) / 2);
        // Most are then slow enough for their flushes to overlap.
        for member in self.ensemble.members() {
            member.set_flush_delay(Duration::from_millis(rng.u64(..10)));
        }
    }

    /// Strikes one or two members, most often the leader among them, and says which.
    pub fn inflict(&mut self, fault: Fault, rng: &mut Rng) -> Vec<u8> {
        let mut ids = Vec::from_iter(1..=MEMBERS);
        rng.shuffle(&mut ids);
        if rng.u8(..4) > 0 {
            ids.sort_by_cached_key(|&id| self.ensemble[id].mode().as_deref() != Some("leader"));
        }
        let count = if matches!(fault, Fault::KillAll) { ids.len() } else { rng.usize(1..=2) };
        let (victims, others) = ids.split_at(count);
        match fault {
            Fault::Kill | Fault::KillAll => {
                victims.iter().for_each(|&id| self.ensemble[id].kill());
                self.killed.extend(victims);
            }
            Fault::Pause => {
                victims.iter().for_each(|&id| self.ensemble[id].pause());
                self.paused.extend(victims);
            }
            Fault::Partition => self.partition(victims, others),
            Fault::Bridge => self.partition(victims, &others[1..]),
            Fault::Mute => self.block(victims, others),
            Fault::Deafen => self.block(others, victims),
        }
        victims.into()
    }

    /// Silently drops every packet from one of `senders` to one of `receivers`.
    fn block(&self, senders: &[u8], receivers: &[u8]) {
        self.ensemble.network().change(senders, receivers, |link| link.loss = 1.0);
    }

    fn partition(&self, one_side: &[u8], other_side: &[u8]) {
        self.block(one_side, other_side);
        self.block(other_side, one_side);
    }

    pub fn repair(&mut self) {
        self.ensemble.network().change_all(|link| link.loss = 0.0);
        self.paused.drain(..).for_each(|id| self.ensemble[id].resume());
        self.killed.drain(..).for_each(|id| self.ensemble[id].start());
    }

    /// A member that stopped by itself is a failure, even if a later fault hid it.
    pub fn assert_no_member_failed(&self) {
        for member in self.ensemble.members() {
            assert!(!member.log().contains("panicked"), "member {} panicked", member.id);
        }
    }
}
