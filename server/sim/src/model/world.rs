//! Three members, the links between them, and the steps that they can take.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use consort_zab::{
    DiskOp, Effect, Event, FoundingQuorum, Identity, Input, Member, MemberId, Membership, Now,
    Phase, Role, ServerState,
};

use super::member::ModelMember;
use crate::history_checker::HistoryChecker;
use crate::{CheckResult, ensure};

pub(super) const IDS: [MemberId; 3] = [1, 2, 3];
pub(super) const PAIRS: [(MemberId, MemberId); 3] = [(1, 2), (1, 3), (2, 3)];
const EPOCHS_BEFORE_FORCED_REPAIR: u32 = 4;

/// Something that happens sooner or later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The next request of the script is made.
    Request,
    /// `to` takes in all that has come from `from`.
    Receive { from: MemberId, to: MemberId },
    /// The member's disk does all that it has been given.
    Flush(MemberId),
    /// Two running members connect.
    Link(MemberId, MemberId),
    /// A member that is down starts.
    Start(MemberId),
}

/// Something that need never happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This many of the queued disk operations survive.
    PowerCut(MemberId, usize),
    /// The link breaks, and both ends notice.
    Cut(MemberId, MemberId),
    /// The others give up on this member, and it does not notice.
    Isolate(MemberId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct World {
    members: [Shared<ModelMember>; 3],
    /// What is on its way, by sender and receiver.
    inboxes: [[Shared<Vec<Input>>; 3]; 3],
    linked: [[bool; 3]; 3],
    founders: &'static [MemberId],
    /// The requests that are yet to be made, and the member that each goes to.
    pub script: Shared<Vec<(MemberId, Input)>>,
    pub history: Shared<HistoryChecker>,
}

fn index(id: MemberId) -> usize {
    usize::from(id - 1)
}

impl World {
    /// Blank members that are yet to start. Those that are not founders are observers.
    pub fn new(founders: &'static [MemberId]) -> Self {
        Self {
            members: IDS.map(|id| Shared::new(ModelMember::blank(id, id.into()))),
            inboxes: IDS.map(|_| IDS.map(|_| Shared::new(Vec::new()))),
            linked: Default::default(),
            founders,
            script: Shared::new(Vec::new()),
            history: Shared::new(HistoryChecker::default()),
        }
    }

    fn member(&self, id: MemberId) -> &ModelMember {
        &self.members[index(id)]
    }

    fn is_up(&self, id: MemberId) -> bool {
        self.member(id).zab.is_some()
    }

    fn is_linked(&self, a: MemberId, b: MemberId) -> bool {
        self.linked[index(a)][index(b)]
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.members.iter().find_map(|member| member.zab.as_ref()?.member_status().leader)
    }

    pub fn highest_epoch(&self) -> u32 {
        let running = self.members.iter().filter_map(|member| member.zab.as_ref());
        running.map(|zab| zab.notification().accepted_epoch).max().unwrap_or(0)
    }

    /// The steps that are possible, in their usual order: the network is quicker than a disk, and
    /// a disk is quicker than a repair.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.script.first().map(|_| Step::Request));
        for to in IDS {
            let senders =
                IDS.into_iter().filter(|&m| !self.inboxes[index(m)][index(to)].is_empty());
            steps.extend(senders.map(|from| Step::Receive { from, to }));
        }
        let busy = IDS.into_iter().filter(|&id| !self.member(id).queued.is_empty());
        steps.extend(busy.map(Step::Flush));
        let first_repair = steps.len();
        for (a, b) in PAIRS {
            if self.is_up(a) && self.is_up(b) && !self.is_linked(a, b) {
                steps.push(Step::Link(a, b));
            }
        }
        steps.extend(IDS.into_iter().filter(|&id| !self.is_up(id)).map(Step::Start));
        // A broken link may rightly keep elections going. If repairs always came last, they would
        // never happen, and the run would be taken for a livelock.
        if self.highest_epoch() > EPOCHS_BEFORE_FORCED_REPAIR {
            steps.rotate_left(first_repair);
        }
        steps
    }

    pub fn faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for id in IDS.into_iter().filter(|&id| self.is_up(id)) {
            faults.extend((0..=self.member(id).queued.len()).map(|n| Fault::PowerCut(id, n)));
            if IDS.iter().any(|&peer| self.is_linked(id, peer)) {
                faults.push(Fault::Isolate(id));
            }
        }
        let links = PAIRS.into_iter().filter(|&(a, b)| self.is_linked(a, b));
        faults.extend(links.map(|(a, b)| Fault::Cut(a, b)));
        faults
    }

    pub fn take(&mut self, step: Step) -> CheckResult {
        match step {
            Step::Request => {
                let (id, input) = self.script.edit(|script| script.remove(0));
                self.drive(id, [input])
            }
            Step::Receive { from, to } => {
                let inputs = self.inboxes[index(from)][index(to)].edit(std::mem::take);
                self.drive(to, inputs)
            }
            Step::Flush(id) => {
                let replies = self.members[index(id)].edit(ModelMember::flush);
                self.drive(id, replies.into_iter().map(Input::Disk))
            }
            Step::Link(a, b) => {
                self.set_link(a, b, true);
                self.drive(a, [self.member(b).link_up()])?;
                self.drive(b, [self.member(a).link_up()])
            }
            Step::Start(id) => {
                let founders = self.founders_as_seen_by(id);
                self.members[index(id)].edit(|member| {
                    member.start().allow_founding(founders, FoundingQuorum::Majority)
                });
                self.drive(id, [])
            }
        }
    }

    pub fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::PowerCut(id, completed_ops) => {
                self.members[index(id)].edit(|member| member.cut_power(completed_ops));
                self.inflict(Fault::Isolate(id));
                for peer in IDS {
                    self.inboxes[index(peer)][index(id)].edit(Vec::clear);
                }
            }
            Fault::Cut(a, b) => {
                self.hang_up(a, b);
                self.inboxes[index(b)][index(a)].edit(|inbox| inbox.push(Input::LinkDown(b)));
            }
            Fault::Isolate(id) => IDS.into_iter().for_each(|peer| self.hang_up(id, peer)),
        }
    }

    /// Replaces a member's disk with a blank one.
    pub fn wipe(&mut self, id: MemberId) {
        self.inflict(Fault::PowerCut(id, 0));
        self.members[index(id)].edit(|old| *old = ModelMember::blank(id, old.incarnation + 10));
    }

    /// As from a plain `zoo.cfg`, where each member draws an identity of its own.
    fn founders_as_seen_by(&self, me: MemberId) -> Membership {
        let founder = |id| {
            let role = if self.founders.contains(&id) { Role::Voter } else { Role::Observer };
            (id, Member { role, address: String::new(), incarnation: None })
        };
        let identity = Identity { ensemble: self.member(me).incarnation, predecessor: None };
        Membership::unfounded(identity, BTreeMap::from(IDS.map(founder)))
    }

    fn set_link(&mut self, a: MemberId, b: MemberId, linked: bool) {
        for (from, to) in [(index(a), index(b)), (index(b), index(a))] {
            self.linked[from][to] = linked;
            self.inboxes[from][to] = Shared::new(Vec::new());
        }
    }

    /// Breaks the link, and tells only `to`.
    fn hang_up(&mut self, from: MemberId, to: MemberId) {
        if self.is_linked(from, to) {
            self.set_link(from, to, false);
            self.inboxes[index(from)][index(to)].edit(|inbox| inbox.push(Input::LinkDown(from)));
        }
    }

    /// Gives a member these inputs, polls it, and checks and carries out its effects.
    fn drive(&mut self, id: MemberId, inputs: impl IntoIterator<Item = Input>) -> CheckResult {
        let mut delivered = self.member(id).delivered;
        let effects = self.members[index(id)].edit(|member| {
            let Some(zab) = &mut member.zab else { return Vec::new() };
            inputs.into_iter().for_each(|input| zab.handle(Now::default(), input));
            let effects = Vec::from_iter(zab.poll(Now::default()));
            for effect in &effects {
                match effect {
                    Effect::Disk(op) => member.queued.push(op.clone()),
                    Effect::Event(Event::Deliver(entry)) => member.delivered = entry.zxid,
                    _ => {}
                }
            }
            effects
        });
        for effect in effects {
            match effect {
                Effect::Send(to, message) if self.is_linked(id, to) => {
                    let inbox = &mut self.inboxes[index(id)][index(to)];
                    inbox.edit(|inbox| inbox.push(Input::Message(id, message)));
                }
                Effect::Disconnect(peer) => self.hang_up(id, peer),
                Effect::Disk(DiskOp::Append(entry)) => {
                    self.history.edit(|history| history.logged(id, &entry))?;
                }
                Effect::Event(Event::Deliver(entry)) => {
                    let holds = |holder, incarnation| {
                        let member = &self.members[index(holder)];
                        member.incarnation == incarnation && member.log.contains(&entry)
                    };
                    self.history.edit(|history| history.delivered(id, delivered, &entry, holds))?;
                    delivered = entry.zxid;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// What must hold once every fault is repaired and nothing is left to do (I6).
    pub fn check_at_rest(&self) -> CheckResult {
        let mut leaders = 0;
        for member in &self.members {
            let (id, state) = (member.id, member.zab.as_ref().map(|zab| zab.member_status().state));
            ensure!(state != Some(ServerState::Looking), "I6: {id} is left without a leader");
            ensure!(member.delivered == self.history.last(), "I6: {id} is left behind");
            leaders += usize::from(state == Some(ServerState::Leading));
        }
        ensure!(leaders == 1, "I1: {leaders} members are left leading");
        let settled = self.history.membership().is_some_and(|membership| {
            let mut seats = membership.seats();
            membership.phase == Phase::Settled
                && seats.all(|(id, holder)| holder == Some(self.member(id).incarnation))
        });
        ensure!(settled, "I6: the membership is left as {:?}", self.history.membership());
        Ok(())
    }
}

/// A part of the world that is copied and hashed only when a step changes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Shared<T> {
    fingerprint: u64,
    value: Arc<T>,
}

impl<T: Clone + Hash> Shared<T> {
    fn new(value: T) -> Self {
        Self { fingerprint: fingerprint(&value), value: Arc::new(value) }
    }

    pub fn edit<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(Arc::make_mut(&mut self.value));
        self.fingerprint = fingerprint(&self.value);
        result
    }
}

fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}
