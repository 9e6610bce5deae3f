//! Copying the cluster as a backup tool does, and what must hold of the copy.

use std::collections::BTreeSet;

use consort_operator::api::names::VOTER_IDS;
use consort_operator::plan::{Observed, Origin, PeerTrust, Plan, Reason, Step, Wanted};
use fastrand::Rng;

use crate::Run;

/// Where a copy goes, and what goes along with its volumes.
#[derive(Clone, Copy, Debug)]
pub struct Copying {
    pub to: Place,
    pub with_record: bool,
    pub with_secrets: bool,
    pub with_sets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Same,
    OtherNamespace,
    OtherCluster,
}

/// What a copy must not share with its original.
#[derive(Debug)]
pub struct Original {
    ensemble: Option<String>,
    roots: BTreeSet<String>,
    has_same_names: bool,
}

impl Copying {
    pub const WHOLE: Self =
        Self { to: Place::OtherNamespace, with_record: true, with_secrets: true, with_sets: true };

    /// `can_spare_record`: the volumes alone tell which history counts.
    pub fn any(rng: &mut Rng, can_spare_record: bool) -> Self {
        let to = [Place::Same, Place::OtherNamespace, Place::OtherCluster][rng.usize(..3)];
        // In another cluster, under the same names, only the record shows that it has moved.
        let needs_record = !can_spare_record || to == Place::OtherCluster;
        Self {
            to,
            with_record: needs_record || rng.bool(),
            with_secrets: rng.bool(),
            with_sets: rng.bool(),
        }
    }
}

impl Run {
    /// The model goes on as the copy.
    pub fn copy(&mut self, how: Copying) {
        let (cluster, want) = (&mut self.cluster, &mut self.want);
        if how.to != Place::Same {
            let (ensemble, roots) = (&cluster.servers.ensemble, &cluster.peer_trust.roots);
            self.original = Some(Original {
                ensemble: ensemble.clone(),
                roots: roots.clone(),
                has_same_names: how.to == Place::OtherCluster,
            });
        }
        want.home.uid = cluster.uid();
        match how.to {
            Place::Same => {}
            Place::OtherCluster => want.home.cluster = [cluster.uid()].into(),
            Place::OtherNamespace => {
                want.home.namespace = cluster.uid();
                want.names.namespace = want.home.namespace.clone();
                cluster.peer_trust.is_foreign = true;
            }
        }
        cluster.pods.clear();
        cluster.servers.depose();
        cluster.claims.retain(|_, claim| !claim.state.terminating);
        let suffix = cluster.uid();
        cluster.claims.values_mut().for_each(|claim| claim.state.uid += &format!("-{suffix}"));
        cluster.set_aside_jobs.clear();
        if !how.with_secrets {
            cluster.peer_trust = PeerTrust { roots: [cluster.uid()].into(), is_foreign: false };
        }
        if !how.with_sets {
            cluster.sets.clear();
            cluster.budget = None;
        }
        if !how.with_record {
            self.lose_record();
        }
        self.faults += 1;
        self.note(&format!("the Ensemble is copied: {how:?}"));
    }

    /// A copy under the same names is from then on taken for its original, if it still is that.
    pub fn lose_record(&mut self) {
        self.cluster.record = None;
        let ensemble = &self.cluster.servers.ensemble;
        self.original.take_if(|original| original.has_same_names && original.ensemble == *ensemble);
    }

    /// For a step that is about to be taken, with no fault since it was planned.
    pub fn check_step_of_copy(&self, plan: &Plan, want: &Wanted, seen: &Observed) {
        let (cluster, Some(original)) = (&self.cluster, &self.original) else { return };
        let voters = || cluster.claims.range(VOTER_IDS).map(|(&id, claim)| (id, &claim.disk));
        match &plan.step {
            Step::Scale(scales) if scales.iter().any(|&(_, replicas)| replicas > 0) => {
                let has_own_keys = original.roots.is_disjoint(&cluster.peer_trust.roots);
                assert!(has_own_keys, "{plan:?} started members with the original's keys");
            }
            Step::Record(next)
                if plan.reason == Reason::Moving && cluster.record == seen.record =>
            {
                if let Origin::Seeding(seeding) = &next.origin {
                    let survivor = &cluster.claims[&seeding.id].disk;
                    let mut sound = voters().filter(|(_, disk)| !disk.damaged);
                    let ahead = sound.find(|(_, disk)| {
                        disk.ensemble == survivor.ensemble && disk.zxid > survivor.zxid
                    });
                    assert!(ahead.is_none(), "{plan:?} passed over {ahead:?}");
                }
                if matches!(next.origin, Origin::Founded { .. }) && !next.isolated {
                    let mut wanted = voters().filter(|(id, _)| want.includes(*id));
                    let stale = wanted.find(|(_, disk)| disk.ensemble == original.ensemble);
                    let was_isolated = seen.record.as_ref().is_some_and(|it| it.isolated);
                    assert!(!was_isolated || stale.is_none(), "{plan:?} let {stale:?} link");
                }
            }
            _ => {}
        }
    }

    pub fn check_settled_copy(&self) {
        let (cluster, Some(original)) = (&self.cluster, &self.original) else { return };
        assert_ne!(cluster.servers.ensemble, original.ensemble);
        assert!(original.roots.is_disjoint(&cluster.peer_trust.roots));
        for member in &cluster.servers.committed.members {
            assert_eq!(member.address, self.want.names.peer_address(member.id));
        }
    }
}
