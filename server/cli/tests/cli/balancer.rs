//! A TCP load balancer, as a Kubernetes Service is one.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use consort_testkit::Ensemble;

/// Returns an address that gives each connection to the next member in turn, and closes the
/// connection if that member is down. It serves until the process ends.
pub fn round_robin(ensemble: &Ensemble) -> String {
    let members = Vec::from_iter(ensemble.members().iter().map(|member| member.address()));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for (client, member) in listener.incoming().zip(members.iter().cycle()) {
            let (Ok(client), Ok(member)) = (client, TcpStream::connect(member)) else { continue };
            forward(client.try_clone().unwrap(), member.try_clone().unwrap());
            forward(member, client);
        }
    });
    address
}

fn forward(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        // Either side may hang up at any time, which ends the connection as it would end anyway.
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Write).ok();
    });
}
