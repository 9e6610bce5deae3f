//! Checks that all members log and deliver one and the same history (I1 to I5).
//!
//! The first member to log a zxid defines its entry, and the first to deliver it defines its place
//! in the committed history. Every other member is compared with that.

use std::collections::BTreeMap;
use std::sync::Arc;

use consort_zab::{Body, Entry, Incarnation, MemberId, Membership, Phase, Seats, Zxid};

use crate::{CheckResult, ensure};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct HistoryChecker {
    /// The member that proposed each epoch's entries.
    leaders: BTreeMap<u32, MemberId>,
    /// Every entry that any member has logged, including those that were later truncated.
    proposed: BTreeMap<Zxid, Arc<Entry>>,
    /// Every entry that any member has delivered, in order.
    committed: Vec<Arc<Entry>>,
    membership: Option<Arc<Membership>>,
    /// The last committed submission of each stream.
    sequences: BTreeMap<u64, u64>,
}

impl HistoryChecker {
    /// The end of the committed history.
    pub fn last(&self) -> Zxid {
        self.committed.last().map(|entry| entry.zxid).unwrap_or_default()
    }

    /// The committed membership.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        self.membership.as_ref()
    }

    pub fn is_committed(&self, zxid: Zxid) -> bool {
        zxid == Zxid::ZERO || self.committed.binary_search_by_key(&zxid, |entry| entry.zxid).is_ok()
    }

    pub fn has_committed(&self, membership: &Arc<Membership>) -> bool {
        self.committed.iter().rev().any(|entry| entry.body == Body::Membership(membership.clone()))
    }

    /// The proposal that follows the last committed one in its epoch.
    pub fn next_in_epoch(&self) -> Option<Arc<Entry>> {
        let (zxid, entry) = self.proposed.range(Zxid(self.last().0 + 1)..).next()?;
        (zxid.epoch() == self.last().epoch()).then(|| entry.clone())
    }

    /// A member has begun to write an entry to its log.
    pub fn logged(&mut self, member: MemberId, entry: &Arc<Entry>) -> CheckResult {
        let zxid = entry.zxid;
        if let Some(first) = self.proposed.get(&zxid) {
            ensure!(first == entry, "I1: {zxid:?} names both {first:?} and {entry:?}");
            return Ok(());
        }
        // Nobody can log an entry before its proposer does, so this member acts as the leader.
        let leader = *self.leaders.entry(zxid.epoch()).or_insert(member);
        ensure!(leader == member, "I1: {leader} and {member} both lead epoch {}", zxid.epoch());
        if zxid.counter() > 0 {
            let is_established = self.last().epoch() >= zxid.epoch();
            ensure!(is_established, "I4: {zxid:?} was proposed before its epoch was established");
            let previous = Zxid(entry.first_zxid().0 - 1);
            ensure!(self.proposed.contains_key(&previous), "I4: a hole precedes {zxid:?}");
        }
        self.proposed.insert(zxid, entry.clone());
        Ok(())
    }

    /// A member whose state was at `previous` has been handed an entry. `is_on_disk` says whether a
    /// directory has that entry on disk, or had until it was destroyed.
    pub fn delivered(
        &mut self,
        member: MemberId,
        previous: Zxid,
        entry: &Arc<Entry>,
        is_on_disk: impl Fn(MemberId, Incarnation) -> bool,
    ) -> CheckResult {
        let zxid = entry.zxid;
        let next = self.committed.partition_point(|entry| entry.zxid <= previous);
        if let Some(expected) = self.committed.get(next) {
            let due = expected.zxid;
            ensure!(
                expected == entry,
                "I2: {member} applies {zxid:?} where others applied {due:?}"
            );
            return Ok(());
        }
        // This member is the first to deliver the entry, which extends the committed history.
        ensure!(previous == self.last(), "I2: {member} was at {previous:?}, which never committed");
        for submission in entry.submissions() {
            let last = self.sequences.insert(submission.stream, submission.sequence);
            ensure!(last < Some(submission.sequence), "I5: {zxid:?} repeats {submission:?}");
        }
        self.committed.push(entry.clone());
        if let Body::Membership(membership) = &entry.body {
            self.membership = Some(membership.clone());
        }
        self.check_durable(entry, is_on_disk)
    }

    /// A newly committed entry must be on the disks of a majority (I3).
    fn check_durable(
        &self,
        entry: &Entry,
        is_on_disk: impl Fn(MemberId, Incarnation) -> bool,
    ) -> CheckResult {
        let zxid = entry.zxid;
        let required_sets = match &entry.body {
            Body::Membership(membership) => voter_sets(membership),
            // The outgoing voters are not required. The entry that ends a joint change takes effect
            // when it is logged, which it may be already.
            Body::Data(_) => {
                self.membership.iter().map(|latest| latest.seats().collect()).collect()
            }
        };
        for seats in required_sets {
            let holders =
                seats.iter().filter(|&(&id, seat)| seat.is_some_and(|i| is_on_disk(id, i)));
            let durable = holders.count() * 2 > seats.len();
            ensure!(durable, "I3: {zxid:?} committed without a majority of {seats:?} on disk");
        }
        Ok(())
    }
}

/// The sets of voters that must each have a majority: the voters, and during a change the outgoing
/// ones too.
pub(crate) fn voter_sets(membership: &Membership) -> Vec<Seats> {
    let outgoing = match &membership.phase {
        Phase::Joint(outgoing) => Some(outgoing.clone()),
        _ => None,
    };
    outgoing.into_iter().chain([membership.seats().collect()]).collect()
}
