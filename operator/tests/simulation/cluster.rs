//! A model of Kubernetes: sets make pods, kubelets run them, and the budget guards evictions.

use std::collections::BTreeMap;

use consort_admin::MembershipChange;
use consort_operator::api::names::{FIRST_OBSERVER, Set, VOTER_IDS};
use consort_operator::plan::{
    self, Fault, FaultKind, JobState, Observed, Origin, PeerTrust, Removal, Seeding, SetAside,
    SetState, Step, Uptime, Wanted,
};
use fastrand::Rng;

use crate::servers::{Disk, Running, Servers};

/// Pods of a revision, and Jobs of a request, that start with this never run.
pub const BAD: &str = "bad";
/// The ticks after which an unready pod has been so for long, and a stopping one is overdue.
const LONG: u32 = 40;
/// The seconds in a tick, as far as the record's times go. A storm then lasts about two days.
const TICK: i64 = 300;

#[derive(Debug, Default)]
pub struct Pod {
    pub state: plan::Pod,
    pub running: bool,
    /// Its node is gone, so nothing about it changes but its readiness.
    pub stranded: bool,
    unready_for: u32,
    running_for: u32,
}

#[derive(Debug, Default)]
pub struct Claim {
    pub state: plan::Claim,
    pub disk: Disk,
    /// What was set aside on the volume, by the time that names it.
    pub set_aside: BTreeMap<i64, Disk>,
    /// It has no room to set anything aside.
    pub is_full: bool,
}

#[derive(Debug, Default)]
pub struct Cluster {
    pub record: Option<plan::Record>,
    pub budget: Option<u8>,
    pub sets: BTreeMap<Set, SetState>,
    pub pods: BTreeMap<u8, Pod>,
    pub claims: BTreeMap<u8, Claim>,
    pub job: Option<(Seeding, JobState)>,
    pub set_aside_jobs: BTreeMap<u8, (SetAside, JobState)>,
    pub peer_trust: PeerTrust,
    pub now: i64,
    pub servers: Servers,
    uids: u32,
}

fn running<'a>(pods: &BTreeMap<u8, Pod>, claims: &'a mut BTreeMap<u8, Claim>) -> Running<'a> {
    let runs = |id: &u8| pods.get(id).is_some_and(|pod| pod.running);
    claims.iter_mut().filter(|(id, _)| runs(id)).map(|(&id, claim)| (id, &mut claim.disk)).collect()
}

impl Cluster {
    pub fn uid(&mut self) -> String {
        self.uids += 1;
        self.uids.to_string()
    }

    fn is_kept(&self, id: u8) -> bool {
        self.sets.get(&Set::of(id)).is_some_and(|set| Set::ordinal(id) < set.replicas)
    }

    /// Whether the members that run, and are not about to stop, make a quorum.
    pub fn has_quorum(&self) -> bool {
        self.servers.is_quorum(|id, seat| {
            let stays = self.pods.get(&id).is_some_and(|pod| pod.running && !pod.state.terminating);
            stays && self.is_kept(id) && self.claims[&id].disk.incarnation == seat
        })
    }

    /// Whether the volumes that remain could make one.
    pub fn has_data(&self) -> bool {
        self.servers.is_quorum(|id, seat| {
            let claim = self.claims.get(&id).filter(|claim| !claim.state.terminating);
            claim.is_some_and(|claim| claim.disk.incarnation == seat && !claim.disk.damaged)
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.sets.range(..Set::Observers).any(|(_, set)| set.replicas == 0)
    }

    /// As [`Self::has_data`], counting the deleted claims that pods still hold on to.
    pub fn holds_data(&self) -> bool {
        self.servers
            .is_quorum(|id, seat| self.disk(id).is_some_and(|disk| disk.incarnation == seat))
    }

    /// The member's disk, unless it is damaged or about to go.
    pub fn disk(&self, id: u8) -> Option<&Disk> {
        let is_held =
            self.is_kept(id) && self.pods.get(&id).is_some_and(|pod| !pod.state.terminating);
        let claim = self.claims.get(&id).filter(|claim| is_held || !claim.state.terminating);
        claim.map(|claim| &claim.disk).filter(|disk| !disk.damaged)
    }

    /// Whether Kubernetes has yet to notice that some pod no longer serves.
    pub fn is_behind(&self) -> bool {
        let serves = |id, pod: &Pod| pod.running && self.servers.synced.contains(id);
        self.pods.iter().any(|(id, pod)| pod.state.ready && !serves(id, pod))
    }

    pub fn tick(&mut self, rng: &mut Rng) {
        for id in VOTER_IDS.chain(FIRST_OBSERVER..FIRST_OBSERVER + 3) {
            if rng.bool() {
                self.control(id);
            }
            self.run_pod(id, rng);
        }
        self.run_job(rng);
        self.run_set_aside_jobs(rng);
        self.keep_certificates(rng);
        self.now += TICK;
        self.servers.tick(running(&self.pods, &mut self.claims), rng);
    }

    fn control(&mut self, id: u8) {
        let is_kept = self.is_kept(id);
        if let Some(pod) = self.pods.get_mut(&id) {
            pod.state.terminating |= !is_kept;
        } else if self
            .job
            .as_ref()
            .is_some_and(|(it, state)| it.id == id && *state == JobState::Running)
        {
            // The Job's pod holds the claim.
        } else if self.claims.get(&id).is_some_and(|claim| claim.state.terminating) {
            self.claims.remove(&id);
        } else if is_kept {
            let (uid, revision) = (self.uid(), self.sets[&Set::of(id)].revision.clone());
            self.claims.entry(id).or_insert_with(|| Claim {
                state: plan::Claim { uid: uid.clone(), terminating: false },
                disk: Disk { incarnation: uid.clone(), ..Disk::default() },
                ..Claim::default()
            });
            let state = plan::Pod { uid, revision, scheduled: true, ..plan::Pod::default() };
            self.pods.insert(id, Pod { state, ..Pod::default() });
        }
    }

    fn run_pod(&mut self, id: u8, rng: &mut Rng) {
        let Some(pod) = self.pods.get_mut(&id) else { return };
        if rng.bool() {
            pod.state.ready = pod.running && self.servers.is_ready(id, &self.claims[&id].disk);
        }
        pod.unready_for = if pod.state.ready { 0 } else { pod.unready_for + 1 };
        pod.state.long_unready = pod.unready_for > LONG;
        pod.state.overdue = pod.stranded && pod.state.terminating && pod.state.long_unready;
        pod.running_for = if pod.running { pod.running_for + 1 } else { 0 };
        pod.state.uptime = match pod.running_for {
            0 => Uptime::None,
            1..=LONG => Uptime::Short,
            _ => Uptime::Long,
        };
        if pod.stranded || rng.u8(..3) > 0 {
            return;
        }
        if pod.state.terminating {
            self.pods.remove(&id);
            return;
        }
        let kind = match self.claims[&id].disk.damaged {
            _ if pod.state.revision.starts_with(BAD) => Some(FaultKind::Failing),
            true => Some(FaultKind::DamagedData),
            false => None,
        };
        if kind.is_none() && !pod.running {
            pod.state.uptime = Uptime::Short;
        }
        pod.running = kind.is_none();
        pod.state.fault = kind.map(|kind| Fault { kind, message: format!("{kind:?}") });
    }

    fn run_job(&mut self, rng: &mut Rng) {
        let fresh = self.uid();
        let Some((seeding, state)) = &mut self.job else { return };
        let origin = self.record.as_ref().map(|record| &record.origin);
        if origin != Some(&Origin::Seeding(seeding.clone())) {
            self.job = None;
        } else if *state == JobState::Pending {
            if !seeding.request.starts_with(BAD) && self.claims.contains_key(&seeding.id) {
                *state = JobState::Running;
            }
        } else if *state == JobState::Running && rng.u8(..4) == 0 {
            assert!(!self.pods.contains_key(&seeding.id), "a Job shares a volume with a member");
            let disk = &mut self.claims.get_mut(&seeding.id).expect("the Job has a claim").disk;
            assert_eq!(disk.ensemble, seeding.recovering, "the Job would refuse this volume");
            (disk.ensemble, disk.membership) = (Some(fresh.clone()), None);
            if let Some(source) = seeding.recovering.clone() {
                let replaced = self.servers.ensemble.clone().into_iter().chain([source]);
                self.servers.recoveries.insert(fresh, replaced.collect());
            }
            *state = JobState::Succeeded;
        }
    }

    fn run_set_aside_jobs(&mut self, rng: &mut Rng) {
        let fresh = self.uid();
        let tasks = self.record.as_ref().map(|record| &record.setting_aside);
        self.set_aside_jobs.retain(|id, (task, _)| {
            tasks.and_then(|it| it.get(id)).is_some_and(|it| it.since == task.since)
        });
        for (id, (task, state)) in &mut self.set_aside_jobs {
            let (pod, Some(claim)) = (self.pods.get(id), self.claims.get_mut(id)) else { continue };
            if rng.bool() || pod.is_some_and(|pod| pod.stranded) {
                continue;
            }
            let is_locked = pod.is_some_and(|pod| pod.running);
            match state {
                JobState::Pending if pod.is_some() => *state = JobState::Running,
                JobState::Running if is_locked => {}
                JobState::Running if claim.is_full => *state = JobState::Refused,
                JobState::Running => {
                    let empty = Disk { incarnation: fresh.clone(), ..Disk::default() };
                    let disk = &mut claim.disk;
                    let is_needed = !disk.damaged && disk.ensemble == self.servers.ensemble;
                    claim.set_aside.entry(task.since).or_insert_with(|| {
                        assert!(!is_needed, "member {id} lost sound data of the ensemble's");
                        std::mem::replace(disk, empty)
                    });
                    *state = JobState::Succeeded;
                }
                _ => {}
            }
        }
    }

    /// What upkeep does for certificates, given the record.
    fn keep_certificates(&mut self, rng: &mut Rng) {
        let record = self.record.clone().unwrap_or_default();
        let is_distrusted = !record.foreign_roots.is_disjoint(&self.peer_trust.roots);
        if self.peer_trust.roots.is_empty() || is_distrusted && rng.u8(..8) == 0 {
            self.peer_trust = PeerTrust { roots: [self.uid()].into(), is_foreign: false };
        }
        self.servers.isolated = record.isolated;
    }

    /// What the API server says now. Members are asked later.
    pub fn objects(&self) -> Observed {
        let pod = |(&id, pod): (&u8, &Pod)| {
            let terminating = pod.state.terminating || !self.is_kept(id);
            (id, plan::Pod { terminating, ..pod.state.clone() })
        };
        Observed {
            record: self.record.clone(),
            budget: self.budget,
            sets: self.sets.clone(),
            pods: self.pods.iter().map(pod).collect(),
            claims: self.claims.iter().map(|(&id, claim)| (id, claim.state.clone())).collect(),
            seed_job: self.job.as_ref().map(|(_, state)| *state),
            set_aside_jobs: self.set_aside_jobs.iter().map(|(&id, job)| (id, job.1)).collect(),
            peer_trust: self.peer_trust.clone(),
            now: self.now,
            answers: BTreeMap::new(),
        }
    }

    pub fn ask(&self, id: u8, uid: &str) -> Option<consort_admin::Status> {
        self.pods.get(&id).filter(|pod| pod.running && pod.state.uid == uid)?;
        Some(self.servers.status(id, &self.claims[&id].disk))
    }

    /// Applies as much of the step as its preconditions allow. `is_cut` says, before each of its
    /// writes but the first, whether the operator dies there.
    pub fn apply(
        &mut self,
        step: &Step,
        want: &Wanted,
        seen: &Observed,
        is_cut: &mut dyn FnMut() -> bool,
    ) {
        match step {
            Step::Nothing => {}
            Step::Record(record) | Step::BackUp(record) if self.record == seen.record => {
                let stored = serde_json::to_string(record).unwrap();
                self.record = Some(serde_json::from_str(&stored).unwrap());
            }
            Step::Budget(budget) if self.budget == seen.budget => self.budget = *budget,
            Step::Scale(_) if seen.budget.is_some() && self.budget != seen.budget => {}
            Step::Scale(scales) => {
                for &(set, replicas) in scales {
                    if self.sets.get(&set) != seen.sets.get(&set) {
                        return;
                    }
                    let revision = want.revision(set).to_owned();
                    self.sets.entry(set).or_insert(SetState { replicas, revision }).replicas =
                        replicas;
                    if is_cut() {
                        return;
                    }
                }
            }
            Step::Update(set) if self.sets.get(set) == seen.sets.get(set) => {
                self.sets.entry(*set).and_modify(|it| it.revision = want.revision(*set).into());
            }
            Step::Remove(set) => drop(self.sets.remove(set)),
            Step::Restart { id, how: Removal::Delete, .. } if self.has_changed(*id, seen) => {}
            Step::Restart { id, uid, how }
                if self.pods.get(id).is_some_and(|it| it.state.uid == *uid) =>
            {
                self.remove_pod(*id, *how);
            }
            Step::DeleteClaim { id, uid } => {
                let claim = self.claims.get_mut(id).filter(|claim| claim.state.uid == *uid);
                claim.into_iter().for_each(|claim| claim.state.terminating = true);
            }
            Step::Seed(seeding) => {
                self.job.get_or_insert((seeding.clone(), JobState::Pending));
            }
            Step::SetAside(id, task) => {
                self.set_aside_jobs.entry(*id).or_insert((task.clone(), JobState::Pending));
            }
            Step::Found(founding) => {
                for (id, disk) in running(&self.pods, &mut self.claims) {
                    self.servers.found(founding, id, disk);
                    if is_cut() {
                        return;
                    }
                }
            }
            Step::Reconfigure { leader, change } if self.servers.leader == Some(*leader) => {
                self.servers.reconfigure(change, &running(&self.pods, &mut self.claims));
            }
            Step::Guarded { leader, version, step } if self.servers.leader == Some(*leader) => {
                let change = MembershipChange { expected_version: *version, ..Default::default() };
                let running = running(&self.pods, &mut self.claims);
                if self.servers.reconfigure(&change, &running) && !is_cut() {
                    self.apply(step, want, seen, is_cut);
                }
            }
            Step::HandOver { leader, to } => self.servers.hand_over(*leader, to.first().copied()),
            Step::Record(_)
            | Step::BackUp(_)
            | Step::Budget(_)
            | Step::Update(_)
            | Step::Restart { .. }
            | Step::Guarded { .. }
            | Step::Reconfigure { .. } => {}
        }
    }

    /// Whether a kubelet has reported on the pod since it was seen.
    fn has_changed(&self, id: u8, seen: &Observed) -> bool {
        let status = |pod: &plan::Pod| (pod.ready, pod.uptime == Uptime::None, pod.fault.clone());
        self.pods.get(&id).map(|pod| status(&pod.state)) != seen.pods.get(&id).map(status)
    }

    pub fn remove_pod(&mut self, id: u8, how: Removal) {
        let is_healthy = |pod: &Pod| pod.state.ready && !pod.state.terminating;
        let healthy = self.pods.range(VOTER_IDS).filter(|(_, pod)| is_healthy(pod)).count();
        let Some(pod) = self.pods.get_mut(&id) else { return };
        let least = self.budget.filter(|_| VOTER_IDS.contains(&id)).unwrap_or(0);
        match how {
            Removal::Evict if healthy < usize::from(least) + usize::from(is_healthy(pod)) => {}
            Removal::Evict | Removal::Delete => pod.state.terminating = true,
            Removal::Force => drop(self.pods.remove(&id)),
        }
    }
}
