//! A private network: each member in a namespace of its own, routed through the test's.
//!
//! What one member sends to another takes a detour through the [`forwarder`]. Clients run in the
//! test's namespace, so no delay or loss comes between them and any member.

mod forwarder;
mod link;

use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use self::forwarder::Lines;
pub use self::link::Link;
use crate::is_isolated;

/// The links between the members of one ensemble. A change applies to packets sent from then on.
#[derive(Debug)]
pub struct Network {
    /// Keeps its addresses, devices and routing table apart from other networks'.
    number: u8,
    ids: Vec<u8>,
    lines: Arc<Lines>,
}

/// A member's place on a network.
#[derive(Debug)]
pub(crate) struct Host {
    pub address: Ipv4Addr,
    /// The name of its namespace, and of the device that leads there.
    name: String,
}

impl Host {
    /// A command that runs its further arguments on this host.
    pub fn command(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/run/netns/{}", self.name));
        command
    }
}

impl Network {
    pub(crate) fn new() -> Self {
        static NEXT_NUMBER: AtomicU8 = AtomicU8::new(1);
        assert!(is_isolated(), "members can be apart only in an isolated run: see `isolated`");
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        assert!(number < 253, "the routing tables from 253 up are the kernel's own");
        let network = Self { number, ids: Vec::new(), lines: Arc::default() };
        let device = network.device();
        forwarder::start(&device, network.lines.clone());
        // Packets come back from the device with a member's address, which rp_filter would refuse.
        shell(&format!(
            "echo 1 >/proc/sys/net/ipv4/ip_forward
             echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter
             echo 0 >/proc/sys/net/ipv4/conf/{device}/rp_filter
             ip link set {device} txqueuelen 10000 up
             ip route add 10.{number}.0.0/16 dev {device} table {number}"
        ));
        network
    }

    fn device(&self) -> String {
        format!("links{}", self.number)
    }

    fn host(&self, id: u8) -> Host {
        let number = self.number;
        Host { address: Ipv4Addr::new(10, number, id, 2), name: format!("member{number}-{id}") }
    }

    /// Makes a namespace for one more member. It has a route to this network and to nothing else.
    pub(crate) fn attach(&mut self, id: u8) -> Host {
        let (number, host) = (self.number, self.host(id));
        let Host { address, name } = &host;
        let router = Ipv4Addr::new(10, number, id, 1);
        shell(&format!(
            "ip netns add {name}
             ip link add {name} up type veth peer name eth0 netns {name}
             ip address add {router}/24 dev {name}
             ip rule add iif {name} table {number}
             ip -n {name} address add {address}/24 dev eth0
             ip -n {name} link set eth0 up
             ip -n {name} link set lo up
             ip -n {name} route add 10.{number}.0.0/16 via {router}"
        ));
        self.ids.push(id);
        host
    }

    /// Changes the direction from each of `senders` to each of `receivers`.
    pub fn change(&self, senders: &[u8], receivers: &[u8], mut change: impl FnMut(&mut Link)) {
        let mut lines = self.lines.lock().unwrap();
        for &sender in senders {
            for &receiver in receivers {
                let ends = (self.host(sender).address, self.host(receiver).address);
                change(&mut lines.entry(ends).or_default().link);
            }
        }
    }

    /// Changes both directions of every link.
    pub fn change_all(&self, change: impl FnMut(&mut Link)) {
        self.change(&self.ids, &self.ids, change);
    }

    /// Sets the round trip of every link.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.change_all(|link| link.delay = round_trip / 2);
    }

    /// Sets the round trip between one member and each of the others.
    pub fn set_round_trip_of(&self, id: u8, round_trip: Duration) {
        self.change(&[id], &self.ids, |link| link.delay = round_trip / 2);
        self.change(&self.ids, &[id], |link| link.delay = round_trip / 2);
    }
}

impl Drop for Network {
    /// Stops the forwarder. The idle namespaces go when the isolated run ends.
    fn drop(&mut self) {
        Command::new("ip").args(["link", "delete", &self.device()]).status().ok();
    }
}

fn shell(script: &str) {
    let status = Command::new("sh").args(["-ec", script]).status().expect("running sh");
    assert!(status.success(), "{status} from:\n{script}");
}
