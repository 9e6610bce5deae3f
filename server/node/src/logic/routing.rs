//! Sorts the consensus layer's effects by who carries them out: the links, the disk or the service.

use std::sync::Arc;

use consort_zab::{DiskOp, Effect, Event, MemberId, Membership, Message, Refusal};

/// A member's links to its peers.
pub trait Links {
    /// Sends a message, or drops it if there is no link.
    fn send(&mut self, to: MemberId, message: Message);
    /// Closes the link to `peer`, if there is one.
    fn disconnect(&mut self, peer: MemberId);
}

/// What is left to do after one turn of the consensus layer, each kind in order.
#[derive(Default)]
pub struct Routed {
    /// For the disk.
    pub ops: Vec<DiskOp>,
    /// For the service.
    pub events: Vec<Event>,
    /// What became of each change of membership, by the id that it was asked for under. Tell
    /// whoever asked only once `events` are handled, so that they find the change in the tree.
    pub changes: Vec<(u64, Result<Arc<Membership>, Refusal>)>,
}

/// Sends the messages among `effects`, and gives back the rest.
pub fn route(effects: impl IntoIterator<Item = Effect>, links: &mut impl Links) -> Routed {
    let mut routed = Routed::default();
    for effect in effects {
        match effect {
            Effect::Send(to, message) => links.send(to, message),
            Effect::Disconnect(peer) => links.disconnect(peer),
            Effect::Disk(op) => routed.ops.push(op),
            Effect::Event(Event::Reconfigured { id, outcome }) => {
                routed.changes.push((id, outcome))
            }
            Effect::Event(event) => routed.events.push(event),
        }
    }
    routed
}
