//! Carries the consensus layer's effects to the links, the disk and the service.

use std::collections::VecDeque;
use std::sync::Arc;

use consort_zab::{DiskOp, Effect, Event, Input, MemberId, Membership, Message, Refusal};

use crate::Fatal;
use crate::logic::disk::Done;
use crate::logic::replica::Replica;
use crate::logic::service::Service;

/// A member's links to its peers.
pub trait Links {
    /// Sends a message, or drops it if there is no link.
    fn send(&mut self, to: MemberId, message: Message);
    /// Closes the link to `peer`, if there is one.
    fn disconnect(&mut self, peer: MemberId);
}

/// Sorts effects by who carries them out.
#[derive(Default)]
pub struct Router {
    /// The states of installed snapshots, until the consensus layer calls for each.
    installed: VecDeque<Replica>,
}

/// What is left to do after one turn of the consensus layer, each kind in order.
#[derive(Default)]
pub struct Routed {
    /// For the disk.
    pub ops: Vec<DiskOp>,
    /// For the service.
    pub work: Vec<Work>,
    /// What became of each [`Input::Reconfigure`], by its id. Tell whoever asked only after `work`
    /// is done, so that they find the change in the tree.
    pub changes: Vec<(u64, Result<Arc<Membership>, Refusal>)>,
}

/// Something for the service to do.
pub enum Work {
    /// An event of the consensus layer.
    Event(Event),
    /// Replace the state with that of a snapshot from the leader.
    Reset(Box<Replica>),
}

impl Work {
    /// Hands the work to the service.
    pub fn carry_out(self, service: &Service) -> Result<(), Fatal> {
        match self {
            Self::Event(event) => service.handle(event)?,
            Self::Reset(replica) => service.reset(*replica),
        }
        Ok(())
    }
}

impl Router {
    /// Adds the disk's replies to the consensus layer's `inputs`.
    pub fn take_from_disk(&mut self, done: Done, inputs: &mut Vec<Input>) {
        self.installed.extend(done.installed);
        inputs.extend(done.replies.into_iter().map(Input::Disk));
    }

    /// Sends the messages among `effects`, and gives back the rest.
    pub fn route(
        &mut self,
        effects: impl IntoIterator<Item = Effect>,
        links: &mut impl Links,
    ) -> Routed {
        let mut routed = Routed::default();
        for effect in effects {
            match effect {
                Effect::Send(to, message) => links.send(to, message),
                Effect::Disconnect(peer) => links.disconnect(peer),
                Effect::Disk(op) => routed.ops.push(op),
                Effect::Event(Event::Reset) => {
                    let replica = self.installed.pop_front().expect("a reset follows an install");
                    routed.work.push(Work::Reset(Box::new(replica)));
                }
                Effect::Event(Event::Reconfigured { id, outcome }) => {
                    routed.changes.push((id, outcome));
                }
                Effect::Event(event) => routed.work.push(Work::Event(event)),
            }
        }
        routed
    }
}
