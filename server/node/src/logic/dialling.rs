//! When to dial a peer, and which link to keep when there are two.
//!
//! Either side dials, so a member that has moved need not wait for others' DNS to catch up. When two
//! dials cross, both sides keep the link that the higher id dialled. So a dial that has said hello
//! is always seen through: the peer may have kept it, and dropped its own.

use std::collections::BTreeMap;
use std::time::Duration;

use consort_zab::MemberId;

/// A dial, or the answer to one, is given up after this long.
pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
const FIRST_REDIAL: Duration = Duration::from_millis(50);
const SLOWEST_REDIAL: Duration = Duration::from_secs(1);

/// Where a link whose handshake has ended came from.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Tells the peer's process from its earlier ones.
    pub boot: u64,
    /// The member that opened the connection.
    pub dialler: MemberId,
}

/// One member's links and dials. Times are on any clock that never goes back.
pub struct Dialling {
    me: MemberId,
    links: BTreeMap<MemberId, Origin>,
    dials: BTreeMap<MemberId, Dial>,
}

struct Dial {
    is_under_way: bool,
    due: Duration,
    pause: Duration,
}

impl Dialling {
    /// The links and dials of member `me`, which has none yet.
    pub fn new(me: MemberId) -> Self {
        Self { me, links: BTreeMap::new(), dials: BTreeMap::new() }
    }

    /// The peers among `wanted` to dial now. Each dial must end in [`Self::failed`] or
    /// [`Self::keeps`] within [`HANDSHAKE_LIMIT`].
    pub fn begin_due(
        &mut self,
        wanted: impl IntoIterator<Item = MemberId>,
        now: Duration,
    ) -> Vec<MemberId> {
        let mut peers = Vec::from_iter(wanted);
        peers.retain(|peer| !self.links.contains_key(peer));
        self.dials.retain(|peer, dial| peers.contains(peer) || dial.is_under_way);
        peers.retain(|&peer| {
            let first = Dial { is_under_way: false, due: now, pause: FIRST_REDIAL };
            let dial = self.dials.entry(peer).or_insert(first);
            let is_due = !dial.is_under_way && dial.due <= now;
            dial.is_under_way |= is_due;
            is_due
        });
        peers
    }

    /// The dial to `peer` has come to nothing.
    pub fn failed(&mut self, peer: MemberId, now: Duration) {
        if let Some(dial) = self.dials.get_mut(&peer) {
            (dial.is_under_way, dial.due) = (false, now + dial.pause);
            dial.pause = SLOWEST_REDIAL.min(dial.pause * 2);
        }
    }

    /// A handshake has ended. True if its link replaces any other, and false if it must be closed.
    pub fn keeps(&mut self, peer: MemberId, new: Origin) -> bool {
        if new.dialler == self.me
            && let Some(dial) = self.dials.get_mut(&peer)
        {
            dial.is_under_way = false;
        }
        let outranks_new = |old: &Origin| old.boot == new.boot && old.dialler > new.dialler;
        let is_kept = !self.links.get(&peer).is_some_and(outranks_new);
        if is_kept {
            self.links.insert(peer, new);
        }
        is_kept
    }

    /// The link to `peer` is gone, so it will be dialled again.
    pub fn link_closed(&mut self, peer: MemberId) {
        self.links.remove(&peer);
    }

    /// The peer has a new address. Any dial under way is given up, and the next one does not wait.
    pub fn moved(&mut self, peer: MemberId) {
        self.dials.remove(&peer);
    }
}
