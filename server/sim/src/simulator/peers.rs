//! A member's links: production's rules for dialling, on the simulated network.

use std::collections::BTreeMap;
use std::time::Duration;

use consort_node::logic::dialling::{Dialling, HANDSHAKE_LIMIT, Origin};
use consort_node::logic::routing::Links;
use consort_zab::{Input, MemberId, Message, Version};

use super::World;
use super::network::{ConnectionId, Packet};

pub(super) struct Peers {
    me: MemberId,
    boot: u64,
    newest_version: Version,
    dialling: Dialling,
    /// The dials that await an answer, and when each is given up.
    attempts: BTreeMap<MemberId, (ConnectionId, Duration)>,
    links: BTreeMap<MemberId, ConnectionId>,
}

impl Peers {
    pub fn new(me: MemberId, boot: u64, newest_version: Version) -> Self {
        Self {
            me,
            boot,
            newest_version,
            dialling: Dialling::new(me),
            attempts: BTreeMap::new(),
            links: BTreeMap::new(),
        }
    }

    /// Dials whoever is due. Only the members in `listening` take a connection.
    pub fn dial(&mut self, listening: &[MemberId], world: &mut World) {
        let (me, now) = (self.me, world.scheduler.now);
        for (peer, (connection, _)) in self.attempts.extract_if(.., |_, (_, limit)| *limit <= now) {
            world.network.close(me, connection, &mut world.scheduler);
            self.dialling.failed(peer, now);
        }
        for peer in self.dialling.begin_due(world.plan.ids().filter(|&id| id != me), now) {
            let connection =
                if listening.contains(&peer) { world.network.connect(me, peer) } else { None };
            match connection {
                Some(connection) => {
                    self.say_hello(connection, world);
                    self.attempts.insert(peer, (connection, now + HANDSHAKE_LIMIT));
                }
                None => self.dialling.failed(peer, now),
            }
        }
    }

    /// Adds to `inputs` what has happened on the links.
    pub fn receive(&mut self, world: &mut World, inputs: &mut Vec<Input>) {
        for (connection, peer) in world.network.connections_of(self.me) {
            while let Some(packet) = world.network.receive(self.me, connection, world.scheduler.now)
            {
                inputs.extend(self.on_packet(packet, peer, connection, world));
            }
        }
    }

    fn on_packet(
        &mut self,
        packet: Packet,
        peer: MemberId,
        connection: ConnectionId,
        world: &mut World,
    ) -> Option<Input> {
        let is_own_dial = self.attempts.get(&peer).is_some_and(|&(own, _)| own == connection);
        if is_own_dial {
            self.attempts.remove(&peer);
        }
        match packet {
            Packet::Message(message) => Some(Input::Message(peer, message)),
            Packet::Hello { boot, newest_version } => {
                if !is_own_dial {
                    self.say_hello(connection, world);
                }
                let dialler = if is_own_dial { self.me } else { peer };
                let is_kept = self.dialling.keeps(peer, Origin { boot, dialler });
                let unwanted =
                    if is_kept { self.links.insert(peer, connection) } else { Some(connection) };
                if let Some(unwanted) = unwanted {
                    world.network.close(self.me, unwanted, &mut world.scheduler);
                }
                is_kept.then_some(Input::LinkUp { peer, boot, newest_version })
            }
            Packet::Closed => {
                world.network.close(self.me, connection, &mut world.scheduler);
                if is_own_dial {
                    self.dialling.failed(peer, world.scheduler.now);
                }
                let was_the_link = self.links.get(&peer) == Some(&connection);
                was_the_link.then(|| {
                    self.links_on(world).disconnect(peer);
                    Input::LinkDown(peer)
                })
            }
        }
    }

    fn say_hello(&self, connection: ConnectionId, world: &mut World) {
        let hello = Packet::Hello { boot: self.boot, newest_version: self.newest_version };
        world.network.send(self.me, connection, hello, &mut world.scheduler);
    }

    /// These links, in the form in which production's router sends on them.
    pub fn links_on<'a>(&'a mut self, world: &'a mut World) -> impl Links {
        Connected { peers: self, world }
    }
}

struct Connected<'a> {
    peers: &'a mut Peers,
    world: &'a mut World,
}

impl Links for Connected<'_> {
    fn send(&mut self, to: MemberId, message: Message) {
        let (Peers { me, links, .. }, World { network, scheduler, .. }) =
            (&*self.peers, &mut *self.world);
        if let Some(&link) = links.get(&to) {
            network.send(*me, link, Packet::Message(message), scheduler);
        }
    }

    fn disconnect(&mut self, peer: MemberId) {
        self.peers.dialling.link_closed(peer);
        if let Some(link) = self.peers.links.remove(&peer) {
            self.world.network.close(self.peers.me, link, &mut self.world.scheduler);
        }
    }
}
