//! An exhaustive check of election and membership change for three members, over the real
//! [`consort_zab::Zab`].
//!
//! From a [`StartingPoint`], stateright tries every run within the [`Bounds`]: every placing of
//! that many faults, with every way to take that many steps out of their usual order.

mod member;
mod world;

use bytes::Bytes;
use consort_zab::{Change, Input, MemberId, Role};
use stateright::{Checker, HasDiscoveries, Model, Property};

use self::world::{Fault, IDS, PAIRS, Step, World};
use crate::{CheckResult, Violation, ensure};

/// Elections that nothing interrupts must end, so epochs beyond this show a livelock.
const MAX_EPOCHS: u32 = 12;

/// The situation from which all runs are explored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum StartingPoint {
    /// Three blank voters start together.
    Founding,
    /// The leader proposes a write and loses power.
    Failover,
    /// The leader is told to stop while a follower writes.
    HandOver,
    /// An observer joins two voters.
    Promotion,
    /// The leader of three demotes itself.
    LeaderDemotion,
    /// A lone voter is replaced by its two observers.
    Replacement,
    /// A follower comes back with a blank disk.
    WipedVoter,
}

/// How far one run may stray from the usual course of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::Args)]
pub struct Bounds {
    /// Power cuts, cut links and isolated members in one run.
    #[arg(long, default_value_t = 1)]
    pub faults: u8,
    /// Steps taken out of their usual order in one run. Without it, every order is tried.
    #[arg(long)]
    pub reorderings: Option<u8>,
}

/// Explores every run, and returns how many distinct states there were.
pub fn explore(starting_point: StartingPoint, bounds: Bounds) -> Result<usize, Violation> {
    let start = ModelState { world: starting_point.world()?, remaining: bounds, violation: None };
    let checker =
        Exploration(start).checker().finish_when(HasDiscoveries::AnyFailures).spawn_dfs().join();
    if let Some(path) = checker.discovery(SAFE) {
        let violation = path.last_state().violation.clone().unwrap_or_default();
        return Err(Violation(format!("{violation}, after {:?}", path.into_actions())));
    }
    ensure!(
        checker.discovery(COMPLETE).is_some(),
        "no run of {starting_point:?} achieves anything"
    );
    Ok(checker.unique_state_count())
}

impl StartingPoint {
    /// Brings three members to this situation, with the requests that are yet to be made.
    fn world(self) -> Result<World, Violation> {
        let mut world = World::new(match self {
            Self::Promotion => &[1, 2],
            Self::Replacement => &[1],
            _ => &IDS,
        });
        for id in IDS {
            world.take(Step::Start(id))?;
        }
        for (a, b) in PAIRS {
            world.take(Step::Link(a, b))?;
        }
        while self != Self::Founding
            && let Some(&step) = world.steps().first()
        {
            world.take(step)?;
        }
        // Before a founding there is no leader, and any member will do.
        let leader = world.leader().unwrap_or(3);
        let follower = if leader == 1 { 2 } else { 1 };
        let write = Input::Submit { resets: 0, count: 1, payload: Bytes::new() };
        let mut script = vec![(follower, write.clone())];
        match self {
            Self::Founding => {}
            Self::Failover => {
                world.script.edit(|script| script.push((leader, write)));
                world.take(Step::Request)?;
                world.take(Step::Receive { from: leader, to: follower })?;
                world.inflict(Fault::PowerCut(leader, 1));
            }
            Self::HandOver => script.push((leader, Input::Retire)),
            Self::Promotion => script.push((leader, with_voters(&IDS))),
            Self::LeaderDemotion => {
                let others = Vec::from_iter(IDS.into_iter().filter(|&id| id != leader));
                script.push((leader, with_voters(&others)));
            }
            Self::Replacement => script.push((leader, with_voters(&[2, 3]))),
            Self::WipedVoter => world.wipe(follower),
        }
        world.script.edit(|pending| *pending = script);
        Ok(world)
    }
}

/// A request to make these members the voters, and the rest observers.
fn with_voters(voters: &[MemberId]) -> Input {
    let role = |id| if voters.contains(&id) { Role::Voter } else { Role::Observer };
    let set = IDS.map(|id| (id, (role(id), String::new()))).into();
    Input::Reconfigure { id: 0, change: Change { set, ..Change::default() } }
}

const SAFE: &str = "no invariant is broken";
const COMPLETE: &str = "a run comes to rest with more committed";

/// The model that stateright explores, from this first state.
struct Exploration(ModelState);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct ModelState {
    world: World,
    /// How many more faults and reorderings this run may have.
    remaining: Bounds,
    violation: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    InOrder(Step),
    OutOfOrder(Step),
    Inflict(Fault),
}

impl ModelState {
    fn apply(&mut self, action: Action) -> CheckResult {
        match action {
            Action::InOrder(step) => self.world.take(step)?,
            Action::OutOfOrder(step) => {
                self.remaining.reorderings =
                    self.remaining.reorderings.map(|remaining| remaining - 1);
                self.world.take(step)?;
            }
            Action::Inflict(fault) => {
                self.remaining.faults -= 1;
                self.world.inflict(fault);
            }
        }
        ensure!(self.world.highest_epoch() <= MAX_EPOCHS, "I6: elections go on for ever");
        if self.world.steps().is_empty() { self.world.check_at_rest() } else { Ok(()) }
    }
}

impl Model for Exploration {
    type State = ModelState;
    type Action = Action;

    fn init_states(&self) -> Vec<ModelState> {
        vec![self.0.clone()]
    }

    fn actions(&self, state: &ModelState, actions: &mut Vec<Action>) {
        if state.violation.is_some() {
            return;
        }
        let mut steps = state.world.steps().into_iter();
        actions.extend(steps.next().map(Action::InOrder));
        if state.remaining.reorderings != Some(0) {
            actions.extend(steps.map(Action::OutOfOrder));
        }
        if state.remaining.faults > 0 {
            actions.extend(state.world.faults().into_iter().map(Action::Inflict));
        }
    }

    fn next_state(&self, state: &ModelState, action: Action) -> Option<ModelState> {
        let mut next = state.clone();
        next.violation = next.apply(action).err().map(|violation| violation.0);
        Some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SAFE, |_, state: &ModelState| state.violation.is_none()),
            Property::sometimes(COMPLETE, |model: &Self, state: &ModelState| {
                state.world.history.last() > model.0.world.history.last()
                    && state.world.steps().is_empty()
            }),
        ]
    }
}
