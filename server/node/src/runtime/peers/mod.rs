//! One TCP link to each other member, over the quorum port.

mod directory;
mod framing;
mod handshake;
pub(crate) mod hello;
mod home;
mod link;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use consort_config::Address;
use consort_zab::{Input, MemberId, Membership, Message, Version};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::directory::Directory;
use self::handshake::{Established, Handshaker};
use self::link::{Arrived, Link};
use crate::logic::dialling::Dialling;
use crate::logic::routing::Links;
use crate::runtime::net;
use crate::runtime::shared::Shared;

const MAX_HANDSHAKES: usize = 512;

#[derive(Serialize, Deserialize)]
pub(crate) enum Frame {
    Zab(Message),
    /// Someone asked to add this member. It must be let in to catch up first.
    Introduce {
        id: MemberId,
        address: String,
    },
}

/// What the tasks that dial and answer report.
enum HandshakeEvent {
    Established(Established),
    Loading(MemberId),
    DialFailed(MemberId),
}

pub(crate) struct Peers {
    handshaker: Arc<Handshaker>,
    directory: Arc<Mutex<Directory>>,
    handshake_events: mpsc::UnboundedSender<HandshakeEvent>,
    inbox: mpsc::UnboundedReceiver<HandshakeEvent>,
    links: BTreeMap<MemberId, Link>,
    dialling: Dialling,
    /// The latest dial to each peer, which may have ended.
    attempts: BTreeMap<MemberId, AbortOnDropHandle<()>>,
    started: Instant,
    /// The ensemble version of this member's log, as of the last [`Self::dial_missing`].
    version: Version,
    _accepting: Option<AbortOnDropHandle<()>>,
}

impl Links for Peers {
    /// Queues a message until [`Self::flush`].
    fn send(&mut self, to: MemberId, message: Message) {
        if let Some(link) = self.links.get_mut(&to) {
            link.queue(&Frame::Zab(message), self.version);
        }
    }

    fn disconnect(&mut self, peer: MemberId) {
        self.links.remove(&peer);
        self.dialling.link_closed(peer);
        self.directory.lock().set_linked(peer, false);
    }
}

impl Peers {
    pub fn new(shared: &Shared, listener: Option<TcpListener>) -> Self {
        let (handshake_events, inbox) = mpsc::unbounded_channel();
        let directory = Arc::new(Mutex::new(Directory::new(&shared.config)));
        let local = listener.as_ref().and_then(|listener| listener.local_addr().ok());
        let handshaker = Arc::new(Handshaker::new(shared, local, directory.clone()));
        let accepting =
            listener.map(|listener| accept(listener, handshaker.clone(), handshake_events.clone()));
        Self {
            handshaker,
            directory,
            handshake_events,
            inbox,
            links: BTreeMap::new(),
            dialling: Dialling::new(shared.config.id),
            attempts: BTreeMap::new(),
            started: Instant::now(),
            version: Version::OLDEST,
            _accepting: accepting.map(|task| AbortOnDropHandle::new(tokio::spawn(task))),
        }
    }

    pub fn linked(&self) -> Vec<MemberId> {
        self.links.keys().copied().collect()
    }

    pub fn flush(&mut self, cx: &mut Context) {
        self.links.values_mut().for_each(|link| link.send(cx));
    }

    pub fn hint(&mut self, addresses: BTreeMap<MemberId, SocketAddr>) {
        let mut directory = self.directory.lock();
        for (id, address) in addresses {
            if directory.hint(id, address) {
                self.dialling.moved(id);
                self.attempts.remove(&id);
            }
        }
    }

    pub fn expect_founding(&mut self) {
        self.directory.lock().expect_founding();
    }

    /// Has every member, the leader among them, link with one that is about to be added.
    pub fn introduce(&mut self, id: MemberId, address: Address) {
        let frame = Frame::Introduce { id, address: address.to_string() };
        self.links.values_mut().for_each(|link| link.queue(&frame, self.version));
        self.directory.lock().introduce(id, address);
    }

    /// Dials whoever should be linked and is not. `memberships` are in rising order of authority.
    pub fn dial_missing(&mut self, memberships: [Option<&Arc<Membership>>; 2]) {
        let mut directory = self.directory.lock();
        directory.update(memberships);
        self.version = directory.ensemble_version();
        let due = self.dialling.begin_due(directory.wanted(), self.started.elapsed());
        drop(directory);
        for id in due {
            let (handshaker, handshake_events) =
                (self.handshaker.clone(), self.handshake_events.clone());
            let attempt = tokio::spawn(async move {
                let is_loading = || _ = handshake_events.send(HandshakeEvent::Loading(id));
                let established = handshaker.dial(id, &is_loading).await;
                handshake_events
                    .send(
                        established
                            .map_or(HandshakeEvent::DialFailed(id), HandshakeEvent::Established),
                    )
                    .ok();
            });
            self.attempts.insert(id, AbortOnDropHandle::new(attempt));
        }
    }

    /// Adds to `inputs` what has happened on the links. `cx` hears when there is more.
    pub fn receive(&mut self, cx: &mut Context, inputs: &mut Vec<Input>) {
        while let Poll::Ready(Some(handshake_events)) = self.inbox.poll_recv(cx) {
            match handshake_events {
                HandshakeEvent::Established(established) => {
                    inputs.extend(self.link_up(established))
                }
                HandshakeEvent::Loading(id) => inputs.push(Input::Loading(id)),
                HandshakeEvent::DialFailed(id) => self.dialling.failed(id, self.started.elapsed()),
            }
        }
        self.links.retain(|&peer, link| {
            let outcome = link.receive(cx, |arrived| match arrived {
                Arrived::Part => inputs.push(Input::Heard(peer)),
                Arrived::Whole(Frame::Zab(message)) => inputs.push(Input::Message(peer, message)),
                Arrived::Whole(Frame::Introduce { id, address }) => {
                    if let Ok(address) = address.parse() {
                        self.directory.lock().introduce(id, address);
                    }
                }
            });
            if let Err(error) = &outcome {
                tracing::info!("the link to member {peer} has closed: {error}");
                inputs.push(Input::LinkDown(peer));
                self.dialling.link_closed(peer);
                self.directory.lock().set_linked(peer, false);
            }
            outcome.is_ok()
        });
    }

    fn link_up(&mut self, established: Established) -> Option<Input> {
        let Established { peer, origin, newest_version, .. } = established;
        if !self.dialling.keeps(peer, origin) {
            return None;
        }
        tracing::debug!("linked with member {peer}");
        self.links.insert(peer, Link::new(established));
        self.directory.lock().set_linked(peer, true);
        Some(Input::LinkUp { peer, boot: origin.boot, newest_version })
    }
}

async fn accept(
    listener: TcpListener,
    handshaker: Arc<Handshaker>,
    handshake_events: mpsc::UnboundedSender<HandshakeEvent>,
) {
    let mut handshakes = JoinSet::new();
    loop {
        let (stream, from) = net::accept(&listener).await;
        while handshakes.try_join_next().is_some() {}
        if handshakes.len() < MAX_HANDSHAKES {
            let (handshaker, handshake_events) = (handshaker.clone(), handshake_events.clone());
            handshakes.spawn(async move {
                if let Some(established) = handshaker.answer(stream, from).await {
                    handshake_events.send(HandshakeEvent::Established(established)).ok();
                }
            });
        }
    }
}
