//! What scenarios are written in: faults that come when told to, and steps that land late.

use std::collections::BTreeMap;

use consort_admin::Role;
use consort_operator::plan::{Fault, FaultKind, Plan, Reason, Step, View, plan};

use crate::{Intent, MOST_CALM_PASSES, Run};

impl Run {
    /// A new Ensemble of so many voters and one observer, with `storage.reclaim: Retain`.
    pub fn unstarted(voters: u8) -> Self {
        let mut run = Self::new(1);
        run.want.voters = voters;
        run.want.observers = 1;
        run.want.restore = None;
        run.want.may_delete_claims = false;
        run
    }

    /// As [`Self::unstarted`], once it has been serving for a while.
    pub fn settled(voters: u8) -> Self {
        let mut run = Self::unstarted(voters);
        run.until(Reason::Settled);
        // Long enough for every pod to count as having run for long.
        run.stays(Reason::Settled);
        run
    }

    /// Lets the operator work until it gives this reason.
    #[track_caller]
    pub fn until(&mut self, reason: Reason) -> Plan {
        for _ in 0..MOST_CALM_PASSES {
            let plan = self.pass(None);
            if plan.reason == reason && !self.cluster.is_behind() {
                return plan;
            }
        }
        panic!("{}\nit never comes to {reason:?}", self.story.join("\n"));
    }

    /// After many more passes, the operator waits for this reason.
    #[track_caller]
    pub fn stays(&mut self, reason: Reason) -> Plan {
        let last = (0..150).map(|_| self.pass(None)).last().unwrap();
        assert_eq!((last.reason, &last.step), (reason, &Step::Nothing), "{last:?}");
        last
    }

    pub fn damage(&mut self, id: u8) {
        self.cluster.claims.get_mut(&id).unwrap().disk.damaged = true;
        self.cluster.pods.get_mut(&id).unwrap().running = false;
    }

    pub fn lose_volume(&mut self, id: u8) {
        self.cluster.claims.remove(&id);
        self.cluster.pods.remove(&id);
    }

    pub fn claim_uids(&self) -> BTreeMap<u8, String> {
        self.cluster.claims.iter().map(|(&id, claim)| (id, claim.state.uid.clone())).collect()
    }

    pub fn pod_uids(&self) -> Vec<String> {
        self.cluster.pods.values().map(|pod| pod.state.uid.clone()).collect()
    }

    pub fn voters(&self) -> Vec<u8> {
        self.cluster.servers.ids(Role::Voter)
    }

    /// The operator looks and plans, while nothing moves. [`Self::take`] lets the step land.
    pub fn look(&self) -> Intent {
        let mut seen = self.cluster.objects();
        for (&id, pod) in &seen.pods {
            seen.answers.extend(self.cluster.ask(id, &pod.uid).map(|answer| (id, answer)));
        }
        let plan = plan(&View::new(&self.want, &seen));
        Intent { plan, want: self.want.clone(), seen, faults: self.faults }
    }

    /// Lets the operator work until it plans such a step, whether guarded or not. That step is
    /// returned instead of taken, as if the operator had stalled and lost its lease.
    #[track_caller]
    pub fn stall_before(&mut self, is_the_step: impl Fn(&Step) -> bool) -> Intent {
        for _ in 0..MOST_CALM_PASSES {
            let intent = self.look();
            let step = match &intent.plan.step {
                Step::Guarded { step, .. } => step,
                step => step,
            };
            if is_the_step(step) {
                return intent;
            }
            self.take(intent);
            self.cluster.tick(&mut self.rng);
        }
        panic!("{}\nthe step is never planned", self.story.join("\n"));
    }

    /// Time passes with no operator, for long enough that every pod's state counts as lasting.
    pub fn idle(&mut self) {
        for _ in 0..100 {
            self.cluster.tick(&mut self.rng);
        }
    }

    /// Someone deletes the member's claim, which stays for as long as its pod does.
    pub fn delete_claim(&mut self, id: u8) {
        self.cluster.claims.get_mut(&id).unwrap().state.terminating = true;
    }

    /// The member's server stops, and its node does nothing more until [`Self::thaw`].
    pub fn freeze(&mut self, id: u8) {
        let pod = self.cluster.pods.get_mut(&id).unwrap();
        pod.stranded = true;
        pod.running = false;
    }

    pub fn thaw(&mut self, id: u8) {
        self.cluster.pods.get_mut(&id).unwrap().stranded = false;
    }

    /// As [`Self::freeze`], and Kubernetes says that the server keeps crashing.
    pub fn crash_loop(&mut self, id: u8) {
        self.freeze(id);
        let fault = Fault { kind: FaultKind::Failing, message: "keeps crashing".into() };
        self.cluster.pods.get_mut(&id).unwrap().state.fault = Some(fault);
    }

    /// As [`Self::freeze`], and Kubernetes deletes the pod, which stays terminating.
    pub fn lose_node(&mut self, id: u8) {
        self.freeze(id);
        self.cluster.pods.get_mut(&id).unwrap().state.terminating = true;
    }

    /// The UID of the member's pod, unless it has none or that one is terminating.
    pub fn pod_uid(&self, id: u8) -> Option<String> {
        let pod = &self.cluster.pods.get(&id)?.state;
        (!pod.terminating).then(|| pod.uid.clone())
    }
}
