//! Takes packets from a TUN device, and gives each back when its link would have delivered it.
//!
//! This does the work of netem, which not every kernel has.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::net::Ipv4Addr;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tappers::{Interface, Tun};

use super::link::Line;

/// By sender and receiver.
pub(super) type Lines = Mutex<HashMap<(Ipv4Addr, Ipv4Addr), Line>>;

/// Packets are ordered by their arrival, and then as they were sent.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Packet {
    arrival: Instant,
    number: u64,
    bytes: Vec<u8>,
}

/// Creates the device, and forwards its packets until it is deleted.
pub(super) fn start(device: &str, lines: Arc<Lines>) {
    let tun = Interface::new(device).and_then(Tun::new_named);
    let tun = Arc::new(tun.expect("creating a TUN device, which needs access to /dev/net/tun"));
    let (reading_end, (sender, receiver)) = (tun.clone(), channel());
    thread::spawn(move || admit(&reading_end, &lines, &sender));
    thread::spawn(move || deliver(&tun, &receiver));
}

fn admit(tun: &Tun, lines: &Lines, in_flight: &Sender<Packet>) {
    let mut buffer = vec![0; usize::from(u16::MAX)];
    for number in 0.. {
        let Ok(length) = tun.recv(&mut buffer) else { return };
        let (now, bytes) = (Instant::now(), &buffer[..length]);
        let Some(ends) = sender_and_receiver(bytes) else { continue };
        let arrival = lines.lock().unwrap().entry(ends).or_default().arrival(now, length);
        if let Some(arrival) = arrival {
            let packet = Packet { arrival, number, bytes: bytes.to_vec() };
            in_flight.send(packet).expect("the delivering thread outlives this one");
        }
    }
}

/// `None` unless it is an IPv4 packet. The kernel also greets each new device in IPv6.
fn sender_and_receiver(packet: &[u8]) -> Option<(Ipv4Addr, Ipv4Addr)> {
    let address = |at: usize| Some(Ipv4Addr::from(*packet.get(at..)?.first_chunk::<4>()?));
    let version = packet.first()? >> 4;
    if version == 4 { address(12).zip(address(16)) } else { None }
}

fn deliver(tun: &Tun, admitted: &Receiver<Packet>) {
    let mut in_flight = BinaryHeap::<Reverse<Packet>>::new();
    loop {
        let until_next = match in_flight.peek() {
            Some(Reverse(next)) => next.arrival.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        if until_next.is_zero() {
            let Reverse(packet) = in_flight.pop().expect("a packet is due");
            // This fails only once the device has been deleted, which also closes the channel.
            tun.send(&packet.bytes).ok();
            continue;
        }
        match admitted.recv_timeout(until_next) {
            Ok(packet) => in_flight.push(Reverse(packet)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}
