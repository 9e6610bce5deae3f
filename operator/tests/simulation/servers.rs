//! A model of the members: what the admin API promises, and no more.

use std::collections::{BTreeMap, BTreeSet};

use consort_admin::{
    Follower, Founding, Membership, MembershipChange, Problem, ProblemKind, Role, ServerState,
    Status,
};
use consort_operator::plan::majority;
use fastrand::Rng;

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub incarnation: String,
    pub ensemble: Option<String>,
    /// The last that it heard of, which may be long out of date.
    pub membership: Option<Membership>,
    pub epoch: u32,
    pub zxid: u64,
    pub damaged: bool,
}

/// The disks of the members that run.
pub type Running<'a> = BTreeMap<u8, &'a mut Disk>;

#[derive(Debug, Default)]
pub struct Servers {
    pub ensemble: Option<String>,
    pub committed: Membership,
    /// The voters from before the last change, who are needed too until it settles.
    previous: Membership,
    pub leader: Option<u8>,
    pub synced: BTreeSet<u8>,
    /// Members say only what they have applied, as those of release 0.1.0 do.
    pub hides_log_end: bool,
    favoured: Option<u8>,
    epoch: u32,
    zxid: u64,
    /// For each ensemble that a forced recovery has prepared, those that it is to replace.
    pub recoveries: BTreeMap<String, BTreeSet<String>>,
    /// The ensembles whose replacement has been founded.
    fenced: BTreeSet<String>,
    /// Their certificate lets no member link with another.
    pub isolated: bool,
    /// No member can reach another. Only scenarios set this.
    pub is_partitioned: bool,
}

fn is_quorum(membership: &Membership, holds: &impl Fn(u8, &str) -> bool) -> bool {
    let voters = Vec::from_iter(membership.members.iter().filter(|it| it.role == Role::Voter));
    let present =
        voters.iter().filter(|it| it.incarnation.as_ref().is_some_and(|disk| holds(it.id, disk)));
    present.count() >= majority(voters.len())
}

impl Servers {
    /// Whether the members that hold these data directories could commit a write.
    pub fn is_quorum(&self, holds: impl Fn(u8, &str) -> bool) -> bool {
        is_quorum(&self.committed, &holds)
            && (self.committed.settled || is_quorum(&self.previous, &holds))
    }

    pub fn ids(&self, role: Role) -> Vec<u8> {
        self.committed.members.iter().filter(|it| it.role == role).map(|it| it.id).collect()
    }

    pub fn tick(&mut self, mut running: Running, rng: &mut Rng) {
        if self.isolated || self.is_partitioned {
            let voters = self.ids(Role::Voter);
            running.retain(|id, _| voters == [*id]);
        }
        self.synced.retain(|id| running.contains_key(id));
        let ensemble = self.ensemble.clone();
        let seated = |id, seat: &str| running.get(&id).filter(|disk| disk.incarnation == seat);
        let ours = |id, seat: &str| seated(id, seat).is_some_and(|disk| disk.ensemble == ensemble);
        // A founder that missed the founding still has its vote, though it cannot lead.
        let votes = |id, seat: &str| {
            ours(id, seat) || seated(id, seat).is_some_and(|disk| disk.ensemble.is_none())
        };
        let has_quorum = self.is_quorum(votes);
        if !has_quorum || self.leader.is_some_and(|leader| !self.synced.contains(&leader)) {
            self.depose();
        }
        if self.leader.is_none() {
            if has_quorum && rng.bool() {
                let seats = self.committed.members.iter().filter(|it| it.role == Role::Voter);
                let seated = seats
                    .filter(|it| it.incarnation.as_ref().is_some_and(|seat| ours(it.id, seat)));
                let seated = Vec::from_iter(seated.map(|it| it.id));
                let favoured = self.favoured.take().filter(|id| seated.contains(id));
                self.leader = favoured.or(rng.choice(&seated).copied());
                self.synced.extend(seated);
                self.epoch += 1;
            }
        } else {
            self.committed.settled |= rng.bool();
            self.admit(&running, rng);
        }
        self.zxid += u64::from(self.leader.is_some());
        for (_, disk) in running.iter_mut().filter(|(id, _)| self.synced.contains(id)) {
            (disk.ensemble, disk.membership) =
                (self.ensemble.clone(), Some(self.committed.clone()));
            (disk.epoch, disk.zxid) = (self.epoch, self.zxid);
        }
    }

    /// Catches members up, and seats voters that have caught up on a new disk.
    fn admit(&mut self, running: &Running, rng: &mut Rng) {
        let mut next = self.committed.clone();
        self.synced.retain(|id| next.members.iter().any(|member| member.id == *id));
        for member in &mut next.members {
            let Some(disk) = running.get(&member.id).filter(|_| rng.u8(..3) == 0) else { continue };
            let may_join = disk.ensemble.is_none() || disk.ensemble == self.ensemble;
            if may_join && !self.synced.insert(member.id) && member.role == Role::Voter {
                member.incarnation = Some(disk.incarnation.clone());
            }
        }
        if self.committed.settled && next != self.committed {
            self.committed = Membership { version: next.version + 1, ..next };
        }
    }

    /// A voter on a new disk is not ready until it has its seat again.
    pub fn is_ready(&self, id: u8, disk: &Disk) -> bool {
        let outgoing = self.previous.members.iter().filter(|_| !self.committed.settled);
        let own = self.committed.members.iter().chain(outgoing).filter(|it| it.id == id);
        self.synced.contains(&id)
            && own.flat_map(|it| &it.incarnation).all(|seat| *seat == disk.incarnation)
    }

    pub fn depose(&mut self) {
        self.leader = None;
        self.synced.clear();
    }

    pub fn hand_over(&mut self, leader: u8, to: Option<u8>) {
        if self.leader == Some(leader) {
            let voters = self.ids(Role::Voter);
            let other =
                || self.synced.iter().copied().find(|id| *id != leader && voters.contains(id));
            self.favoured = to.or_else(other);
            self.depose();
        }
    }

    pub fn found(&mut self, founding: &Founding, id: u8, disk: &mut Disk) {
        let own = Some(&disk.incarnation);
        let is_named =
            founding.members.iter().any(|it| it.id == id && it.incarnation.as_ref() == own);
        let is_free = disk.ensemble.as_ref().is_none_or(|it| *it == founding.ensemble);
        if !is_named || !is_free || disk.membership.is_some() {
            return;
        }
        let first = Membership { version: 1, settled: true, members: founding.members.clone() };
        (disk.ensemble, disk.membership) = (Some(founding.ensemble.clone()), Some(first.clone()));
        if self.ensemble != disk.ensemble {
            self.fenced
                .extend(self.recoveries.get(&founding.ensemble).into_iter().flatten().cloned());
            let earlier = std::mem::replace(&mut self.ensemble, disk.ensemble.clone());
            assert!(
                earlier.is_none_or(|it| self.fenced.contains(&it)),
                "a second ensemble was founded"
            );
            self.committed = first;
        }
    }

    /// Unlike a real leader, it commits a change that costs the quorum, so that the checks see it.
    /// False if it refuses.
    pub fn reconfigure(&mut self, change: &MembershipChange, running: &Running) -> bool {
        let is_current =
            change.expected_version == self.committed.version && self.committed.settled;
        let is_absent = |id| !self.synced.contains(id) || !running.contains_key(id);
        let is_early = change.set.iter().any(|it| it.role == Role::Voter && is_absent(&it.id));
        if self.leader.is_none() || !is_current || is_early {
            return false;
        }
        let voters = self.ids(Role::Voter).len();
        self.previous = self.committed.clone();
        let members = &mut self.committed.members;
        members.retain(|it| {
            !change.remove.contains(&it.id) && change.set.iter().all(|new| new.id != it.id)
        });
        for mut member in change.set.iter().cloned() {
            member.incarnation =
                (member.role == Role::Voter).then(|| running[&member.id].incarnation.clone());
            members.push(member);
        }
        members.sort_by_key(|member| member.id);
        self.committed.version += 1;
        self.committed.settled = false;
        assert!(
            self.ids(Role::Voter).len().abs_diff(voters) <= 1,
            "voters changed by more than one"
        );
        assert!(
            self.leader.is_some_and(|id| self.ids(Role::Voter).contains(&id)),
            "the leader lost its vote"
        );
        true
    }

    pub fn status(&self, id: u8, disk: &Disk) -> Status {
        let (serving, leads) = (self.synced.contains(&id), self.leader == Some(id));
        let followers = self.synced.iter().filter(|&&other| leads && other != id);
        let is_fenced = disk.ensemble.as_ref().is_some_and(|it| self.fenced.contains(it));
        Status {
            id,
            state: match serving {
                false => ServerState::Looking,
                true if leads => ServerState::Leading,
                true => ServerState::Following,
            },
            serving,
            epoch: disk.epoch,
            // What it has applied says little of a log whose end it does not know to be committed.
            zxid: disk.zxid / 8 * 8,
            logged_zxid: (!self.hides_log_end).then_some(disk.zxid),
            incarnation: disk.incarnation.clone(),
            ensemble: disk.ensemble.clone(),
            membership: if leads { Some(self.committed.clone()) } else { disk.membership.clone() },
            followers: followers.map(|&id| Follower { id, synced: true, lag: 0 }).collect(),
            problem: (is_fenced && self.leader.is_some() && !self.isolated)
                .then(|| Problem { kind: ProblemKind::Fenced, message: String::new() }),
            ..Status::default()
        }
    }
}
