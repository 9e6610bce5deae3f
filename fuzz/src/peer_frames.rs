//! What other members send, through elections, catch-up and broadcast to the disk and the tree.
//!
//! The first piece names one member of three, and the rest are the steps that it takes.

use consort_store::MemDisk;
use consort_zab::MemberId;

use crate::member::{Member, Step};
use crate::{pieces, workload};

const VOTERS: MemberId = 3;

/// The member may stop with an error, as a peer can send a history that cannot be applied.
pub fn run(input: &[u8]) {
    let mut steps = pieces::split(input);
    let Some((number, _)) = steps.next() else { return };
    let mut member = start(number % VOTERS + 1);
    steps.try_for_each(|(tag, body)| member.step(tag, body)).ok();
}

fn start(id: MemberId) -> Member {
    Member::start(MemDisk::new(0), id, VOTERS).unwrap()
}

/// What each member saw at several points in the life of an ensemble.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut ensemble = Ensemble::new();
    ensemble.link(Step::LinkUp, 2, 3);
    ensemble.wait(6);
    let mut seeds = ensemble.recordings.clone();

    for (tag, body) in pieces::split(&workload::writes()).take(7) {
        ensemble.step(2, tag, body);
    }
    ensemble.step(3, Step::Snapshot.tag(0), &[]);
    ensemble.link(Step::LinkUp, 1, 2);
    ensemble.link(Step::LinkUp, 1, 3);
    ensemble.wait(2);
    let has_caught_up = ensemble.members[0].service.inspect(|it| it.tree.lookup("/a").is_some());
    assert!(has_caught_up, "the member that came late holds the others' writes");
    seeds.extend(ensemble.recordings.clone());

    ensemble.link(Step::LinkDown, 1, 3);
    ensemble.link(Step::LinkDown, 2, 3);
    ensemble.wait(6);
    ensemble.link(Step::LinkUp, 2, 3);
    seeds.extend(ensemble.recordings);
    seeds
}

/// Members that exchange messages, and the input that replays what each was given.
struct Ensemble {
    members: Vec<Member>,
    recordings: Vec<Vec<u8>>,
}

impl Ensemble {
    fn new() -> Self {
        let mut recordings = vec![Vec::new(); VOTERS.into()];
        for (number, recording) in (0..).zip(&mut recordings) {
            pieces::push(recording, number, &[]);
        }
        Self { members: (1..=VOTERS).map(start).collect(), recordings }
    }

    fn link(&mut self, step: Step, a: MemberId, b: MemberId) {
        self.give(a, step.tag(b), &[]);
        self.step(b, step.tag(a), &[]);
    }

    fn wait(&mut self, ticks: usize) {
        for _ in 0..ticks {
            (1..=VOTERS).for_each(|id| self.step(id, Step::Wait.tag(0), &[]));
        }
    }

    /// Gives one member a step, and delivers every message that follows from it.
    fn step(&mut self, id: MemberId, tag: u8, body: &[u8]) {
        self.give(id, tag, body);
        while let Some(index) = self.members.iter().position(|member| !member.sent.is_empty()) {
            let from = index as MemberId + 1;
            for (to, message) in std::mem::take(&mut self.members[index].sent) {
                self.give(to, Step::Message.tag(from), &postcard::to_stdvec(&message).unwrap());
            }
        }
    }

    fn give(&mut self, id: MemberId, tag: u8, body: &[u8]) {
        let index = usize::from(id) - 1;
        pieces::push(&mut self.recordings[index], tag, body);
        self.members[index].step(tag, body).unwrap();
    }
}
