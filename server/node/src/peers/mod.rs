//! One TCP link to each other member, over the quorum port.
//!
//! Either side dials, so a member that has moved need not wait for others' DNS to catch up. When two
//! dials cross, both sides keep the link that the higher id dialled. So a dial that has said hello
//! is always seen through: the peer may have kept it, and dropped its own.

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
use std::time::Duration;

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
use self::handshake::{Greeted, Greeter};
use self::link::{Arrived, Link};
use crate::{Shared, net};

const FIRST_REDIAL: Duration = Duration::from_millis(50);
const SLOWEST_REDIAL: Duration = Duration::from_secs(1);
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
enum News {
    Greeted(Greeted),
    Loading(MemberId),
    DialFailed(MemberId),
}

pub(crate) struct Peers {
    me: MemberId,
    greeter: Arc<Greeter>,
    directory: Arc<Mutex<Directory>>,
    news: mpsc::UnboundedSender<News>,
    inbox: mpsc::UnboundedReceiver<News>,
    links: BTreeMap<MemberId, Link>,
    dials: BTreeMap<MemberId, Dial>,
    /// The ensemble version of this member's log, as of the last [`Self::tend`].
    version: Version,
    _accepting: Option<AbortOnDropHandle<()>>,
}

struct Dial {
    attempt: Option<AbortOnDropHandle<()>>,
    due: Instant,
    pause: Duration,
}

impl Peers {
    pub fn new(shared: &Shared, listener: Option<TcpListener>) -> Self {
        let (news, inbox) = mpsc::unbounded_channel();
        let directory = Arc::new(Mutex::new(Directory::new(&shared.config)));
        let local = listener.as_ref().and_then(|listener| listener.local_addr().ok());
        let greeter = Arc::new(Greeter::new(shared, local, directory.clone()));
        let accepting = listener.map(|listener| accept(listener, greeter.clone(), news.clone()));
        Self {
            me: shared.config.id,
            greeter,
            directory,
            news,
            inbox,
            links: BTreeMap::new(),
            dials: BTreeMap::new(),
            version: Version::OLDEST,
            _accepting: accepting.map(|task| AbortOnDropHandle::new(tokio::spawn(task))),
        }
    }

    pub fn linked(&self) -> Vec<MemberId> {
        self.links.keys().copied().collect()
    }

    /// Queues a message until [`Self::flush`].
    pub fn send(&mut self, to: MemberId, message: Message) {
        if let Some(link) = self.links.get_mut(&to) {
            link.queue(&Frame::Zab(message), self.version);
        }
    }

    pub fn flush(&mut self, cx: &mut Context) {
        self.links.values_mut().for_each(|link| link.send(cx));
    }

    pub fn disconnect(&mut self, peer: MemberId) {
        self.links.remove(&peer);
        self.directory.lock().set_linked(peer, false);
    }

    pub fn hint(&mut self, addresses: BTreeMap<MemberId, SocketAddr>) {
        let mut directory = self.directory.lock();
        for (id, address) in addresses {
            if directory.hint(id, address) {
                self.dials.remove(&id);
            }
        }
    }

    /// Has every member, the leader among them, link with one that is about to be added.
    pub fn introduce(&mut self, id: MemberId, address: Address) {
        let frame = Frame::Introduce { id, address: address.to_string() };
        self.links.values_mut().for_each(|link| link.queue(&frame, self.version));
        self.directory.lock().introduce(id, address);
    }

    /// Dials whoever should be linked and is not. `memberships` are in rising order of authority.
    pub fn tend(&mut self, memberships: [Option<&Arc<Membership>>; 2]) {
        let mut directory = self.directory.lock();
        directory.update(memberships);
        self.version = directory.ensemble_version();
        let wanted: Vec<_> = directory.wanted().filter(|id| !self.links.contains_key(id)).collect();
        drop(directory);
        self.dials.retain(|id, dial| wanted.contains(id) || dial.attempt.is_some());
        let now = Instant::now();
        for id in wanted {
            let fresh = || Dial { attempt: None, due: now, pause: FIRST_REDIAL };
            let dial = self.dials.entry(id).or_insert_with(fresh);
            if dial.attempt.is_none() && dial.due <= now {
                let (greeter, news) = (self.greeter.clone(), self.news.clone());
                dial.attempt = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    let is_loading = || _ = news.send(News::Loading(id));
                    let greeted = greeter.dial(id, &is_loading).await;
                    news.send(greeted.map_or(News::DialFailed(id), News::Greeted)).ok();
                })));
            }
        }
    }

    /// Adds to `inputs` what has happened on the links. `cx` hears when there is more.
    pub fn receive(&mut self, cx: &mut Context, inputs: &mut Vec<Input>) {
        while let Poll::Ready(Some(news)) = self.inbox.poll_recv(cx) {
            match news {
                News::Greeted(greeted) => inputs.extend(self.link_up(greeted)),
                News::Loading(id) => inputs.push(Input::Loading(id)),
                News::DialFailed(id) => self.put_off_dial(id),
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
                self.directory.lock().set_linked(peer, false);
            }
            outcome.is_ok()
        });
    }

    fn put_off_dial(&mut self, id: MemberId) {
        if let Some(dial) = self.dials.get_mut(&id) {
            (dial.attempt, dial.due) = (None, Instant::now() + dial.pause);
            dial.pause = SLOWEST_REDIAL.min(dial.pause * 2);
        }
    }

    fn link_up(&mut self, greeted: Greeted) -> Option<Input> {
        let Greeted { peer, newest_version, .. } = greeted;
        if greeted.dialler == self.me
            && let Some(dial) = self.dials.get_mut(&peer)
        {
            dial.attempt = None;
        }
        let outranked = |old: &Link| old.boot == greeted.boot && old.dialler > greeted.dialler;
        if self.links.get(&peer).is_some_and(outranked) {
            return None;
        }
        tracing::debug!("linked with member {peer}");
        self.links.insert(peer, Link::new(greeted));
        self.directory.lock().set_linked(peer, true);
        Some(Input::LinkUp(peer, newest_version))
    }
}

async fn accept(listener: TcpListener, greeter: Arc<Greeter>, news: mpsc::UnboundedSender<News>) {
    let mut handshakes = JoinSet::new();
    loop {
        let (stream, from) = net::accept(&listener).await;
        while handshakes.try_join_next().is_some() {}
        if handshakes.len() < MAX_HANDSHAKES {
            let (greeter, news) = (greeter.clone(), news.clone());
            handshakes.spawn(async move {
                if let Some(greeted) = greeter.answer(stream, from).await {
                    news.send(News::Greeted(greeted)).ok();
                }
            });
        }
    }
}
