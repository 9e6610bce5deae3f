//! Drives `plan` against a model cluster, through spec edits, faults, stale reads and operators
//! that die or overlap. No step may cost the quorum or the data, and every run must converge.
//!
//! `CONSORT_SEEDS=7..8 cargo test --workspace --test simulation` replays one run, and
//! prints its story if it fails. When a seed finds a fault, tell that story in `races`: any change
//! to the model gives every seed another meaning.

mod checks;
mod cluster;
mod copies;
mod races;
mod scenarios;
mod servers;
mod staging;

use std::mem::discriminant;
use std::panic::{AssertUnwindSafe, catch_unwind};

use consort_admin::Role;
use consort_operator::api::names::{Names, VOTER_IDS};
use consort_operator::plan::{
    Advice, Fault, FaultKind, Home, Observed, Origin, Plan, Reason, Removal, Step, View, Wanted,
    plan,
};
use fastrand::Rng;

use crate::cluster::{BAD, Cluster};
use crate::copies::{Copying, Original};

const SEEDS: &str = "0..200";
const STORMY_PASSES: u32 = 400;
const MOST_CALM_PASSES: u32 = 1500;

#[test]
fn no_step_costs_the_quorum_and_every_run_converges() {
    let seeds = std::env::var("CONSORT_SEEDS").unwrap_or(SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("CONSORT_SEEDS is of the form 0..100");
    let mut taken = Vec::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut run = Run::new(seed);
        if catch_unwind(AssertUnwindSafe(|| run.play())).is_err() {
            panic!("{}\n{:#?}\nseed {seed} fails", run.story.join("\n"), run.cluster);
        }
        taken.extend(run.taken);
    }
    if seeds == SEEDS {
        let kinds = std::collections::HashSet::<_>::from_iter(taken.iter().map(discriminant));
        assert_eq!(kinds.len(), 13, "some kind of step is no longer reached");
    }
}

/// A step, with what it was planned on.
struct Intent {
    plan: Plan,
    want: Wanted,
    seen: Observed,
    /// The number of faults before the operator began to look.
    faults: u32,
}

struct Run {
    rng: Rng,
    cluster: Cluster,
    want: Wanted,
    faults: u32,
    /// The step of a second operator, which lands after the first one's next.
    overlapping: Option<Intent>,
    /// What the cluster was last copied from, if anything.
    original: Option<Original>,
    taken: Vec<Step>,
    story: Vec<String>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let want = Wanted {
            names: Names { ensemble: "zk".into(), namespace: "apps".into() },
            home: Home { cluster: ["first".into()].into(), ..Home::default() },
            voters: 1 + 2 * rng.u8(..3),
            observers: rng.u8(..3),
            restore: (rng.u8(..5) == 0).then(|| if rng.bool() { "backup" } else { BAD }.into()),
            can_back_up: true,
            may_delete_claims: rng.bool(),
            ..Wanted::default()
        };
        Self {
            rng,
            cluster: Cluster::default(),
            want,
            faults: 0,
            overlapping: None,
            original: None,
            taken: Vec::new(),
            story: Vec::new(),
        }
    }

    fn play(&mut self) {
        // Each run has its own pace, from one surprise in a long while to several in each change.
        let calm = self.rng.u32(3..40);
        for _ in 0..STORMY_PASSES {
            self.pass(Some(calm));
        }
        self.note("the storm ends");
        self.want.stopped = false;
        self.revise("good");
        self.want.restore.iter_mut().for_each(|request| *request = "backup".into());
        self.cluster.pods.values_mut().for_each(|pod| pod.stranded = false);
        let mut last = None;
        for _ in 0..MOST_CALM_PASSES {
            let plan = self.pass(None);
            if plan.reason == Reason::Settled && !self.cluster.is_behind() {
                return self.check_settled();
            }
            self.follow_advice(&plan);
            let is_beyond_recovery = !self.cluster.has_data()
                && plan.step == Step::Nothing
                && matches!(plan.reason, Reason::QuorumLost | Reason::ClaimDeleted)
                && !matches!(plan.advice, Some(Advice::Recover { .. }));
            if is_beyond_recovery {
                return;
            }
            last = Some(plan);
        }
        panic!("it does not converge: {last:?}");
    }

    /// Plays the person on call, who gives up writes only if they are in fact lost.
    fn follow_advice(&mut self, plan: &Plan) {
        let Some(advice) = &plan.advice else { return };
        let is_waiting = plan.step == Step::Nothing;
        let has_data = self.cluster.has_data();
        // A suffix makes each request a new one.
        let request = format!("{}/", advice.request().unwrap_or_default());
        match advice {
            Advice::DeleteRecord { .. } if has_data => self.lose_record(),
            Advice::Replace { .. } if is_waiting => {
                self.want.requests.replace = Some(self.unique(&request));
            }
            Advice::Recover { .. } if is_waiting && !has_data => {
                self.want.requests.recover = Some(self.unique(&request));
            }
            _ => {}
        }
    }

    /// One pass of the operator. In a storm, about one moment in `calm` brings a surprise.
    fn pass(&mut self, calm: Option<u32>) -> Plan {
        let (want, faults) = (self.want.clone(), self.faults);
        let mut seen = self.cluster.objects();
        for (&id, pod) in &seen.pods {
            if self.rng.u8(..8) == 0 {
                self.moment(calm);
            }
            let is_heard = calm.is_none() || self.rng.u8(..25) > 0;
            seen.answers
                .extend(self.cluster.ask(id, &pod.uid).filter(|_| is_heard).map(|it| (id, it)));
        }
        let plan = plan(&View::new(&want, &seen));
        self.moment(calm);
        let intent = Intent { plan: plan.clone(), want, seen, faults };
        let late = self.overlapping.take();
        if calm.is_some() && self.rng.u8(..10) == 0 {
            self.overlapping = Some(intent);
        } else {
            self.take(intent);
        }
        late.into_iter().for_each(|intent| self.take(intent));
        plan
    }

    /// Lets the step land, and checks what it did.
    fn take(&mut self, intent: Intent) {
        let Intent { plan, want, seen, faults } = &intent;
        if want.home != self.want.home {
            // It was planned for the original, and only the copy is followed from here on.
            return;
        }
        self.note(&format!("{:?}: {plan}", plan.reason));
        checks::claim_goes_only_if_allowed(&intent);
        // A fault that comes after the look is no fault of the step's.
        let is_accountable = *faults == self.faults;
        if is_accountable {
            self.check_step_of_copy(plan, want, seen);
        }
        let before = self.before_step(seen);
        self.cluster.apply(&plan.step, want, seen, &mut || self.rng.u8(..5) == 0);
        if is_accountable {
            self.check_step(&intent, &before);
        }
        match intent.plan.step {
            Step::Nothing => {}
            Step::Guarded { step, .. } => self.taken.push(*step),
            step => self.taken.push(step),
        }
    }

    fn moment(&mut self, calm: Option<u32>) {
        self.cluster.tick(&mut self.rng);
        if calm.is_some_and(|calm| self.rng.u32(..calm) == 0) {
            match self.rng.u8(..5) {
                0 | 1 => self.edit(),
                2 | 3 => self.fault(),
                _ => self.drain(),
            }
        }
    }

    fn edit(&mut self) {
        let pod =
            self.rng.choice(Vec::from_iter(self.want.ids())).map(|id| self.want.names.pod(id));
        let request = Some(self.unique(&format!("{}/", pod.unwrap())));
        self.want.stopped = false;
        match self.rng.u8(..14) {
            0..=3 => self.want.voters = 1 + 2 * self.rng.u8(..5),
            4 | 5 => self.want.observers = self.rng.u8(..4),
            6 | 7 => self.revise("good"),
            8 => self.revise(BAD),
            // A revert, to the revision of the first pods.
            9 => (self.want.voter_revision, self.want.observer_revision) = Default::default(),
            10 => self.want.stopped = true,
            11 => self.want.requests.replace = request,
            12 => self.want.requests.backup = request,
            _ => self.want.requests.recover = request,
        }
        self.note(&format!("the spec becomes {:?}", self.want));
    }

    fn revise(&mut self, quality: &str) {
        self.want.voter_revision = self.unique(quality);
        self.want.observer_revision = self.want.voter_revision.clone();
    }

    fn fault(&mut self) {
        let Some(&id) = self.rng.choice(self.cluster.pods.keys()) else { return };
        let has_data = self.cluster.has_data();
        // Until a recovery has rebuilt the other voters, only the record tells which history counts.
        let mut held = self.cluster.claims.range(VOTER_IDS).flat_map(|(_, it)| &it.disk.ensemble);
        let recoveries = self.cluster.servers.recoveries.values();
        let is_recovering =
            held.any(|held| recoveries.clone().any(|replaced| replaced.contains(held)));
        let Cluster { pods, claims, record, servers, .. } = &mut self.cluster;
        let (pod, claim) = (pods.get_mut(&id).unwrap(), claims.get_mut(&id).unwrap());
        let is_founded =
            matches!(record.as_ref().map(|it| &it.origin), Some(Origin::Founded { .. }));
        let what = match self.rng.u8(..22) {
            0 | 1
                if is_founded
                    || record
                        .as_ref()
                        .is_some_and(|it| matches!(it.origin, Origin::Founding { .. })) =>
            {
                (claim.state.terminating, pod.state.terminating) = (true, true);
                "loses its volume"
            }
            2 if is_founded => {
                (claim.disk.damaged, pod.running) = (true, false);
                claim.is_full = self.rng.u8(..4) == 0;
                "is damaged"
            }
            3 if is_founded => {
                (pod.stranded, pod.running, pod.state.terminating) = (true, false, true);
                "loses its node"
            }
            4 if is_founded && has_data && !is_recovering => return self.recreate(),
            5 if is_founded => {
                claim.state.terminating = true;
                "has its claim deleted"
            }
            20 if is_founded => {
                let how = Copying::any(&mut self.rng, has_data && !is_recovering);
                return self.copy(how);
            }
            21 if is_founded => {
                (claim.disk.damaged, pod.running) = (true, false);
                "is damaged"
            }
            6 | 7 => {
                pod.running = false;
                pod.state.fault =
                    Some(Fault { kind: FaultKind::Failing, message: "keeps crashing".into() });
                "keeps crashing for a while"
            }
            8..=10 => {
                servers.depose();
                "sees an election"
            }
            11..=14 => {
                pod.state.terminating = true;
                "is deleted"
            }
            _ => {
                pod.running = false;
                "crashes"
            }
        };
        self.faults += 1;
        self.note(&format!("member {id} {what}"));
    }

    fn recreate(&mut self) {
        let Cluster { pods, sets, budget, .. } = &mut self.cluster;
        (*pods, *sets, *budget) = Default::default();
        self.lose_record();
        self.faults += 1;
        self.note("the Ensemble is deleted and created again");
    }

    /// Evicts whatever the budget lets go, which must leave a quorum.
    fn drain(&mut self) {
        let is_guarded = self.cluster.has_quorum()
            && !self.cluster.is_behind()
            && !self.cluster.is_stopping()
            && self.cluster.servers.ids(Role::Voter).len() > 1;
        let mut ids = Vec::from_iter(self.cluster.pods.keys().copied());
        self.rng.shuffle(&mut ids);
        ids.into_iter().for_each(|id| self.cluster.remove_pod(id, Removal::Evict));
        self.faults += 1;
        self.note("every node is drained");
        assert!(!is_guarded || self.cluster.has_quorum(), "the budget let a drain take the quorum");
    }

    fn unique(&mut self, prefix: &str) -> String {
        format!("{prefix}{}", self.rng.u32(..))
    }

    fn note(&mut self, line: &str) {
        if self.story.last().is_none_or(|last| last != line) {
            self.story.push(line.into());
        }
    }
}
