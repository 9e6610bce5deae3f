//! Members that are far apart.

use std::time::Duration;

use consort_testkit::{Ensemble, Port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep_until};

use crate::support::{cli, server};

const ONE_WAY: Duration = Duration::from_millis(75);

/// Passes bytes on, and then the end of the stream, each [`ONE_WAY`] after it came.
async fn delay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let (queue, mut queued) = unbounded_channel();
    tokio::spawn(async move {
        loop {
            let mut bytes = Vec::with_capacity(64 << 10);
            let has_ended = from.read_buf(&mut bytes).await.unwrap_or(0) == 0;
            if queue.send((Instant::now() + ONE_WAY, bytes)).is_err() || has_ended {
                return;
            }
        }
    });
    while let Some((due, bytes)) = queued.recv().await {
        sleep_until(due).await;
        if to.write_all(&bytes).await.is_err() {
            return;
        }
    }
}

async fn relay(listener: TcpListener, to: Port) {
    while let Ok((caller, _)) = listener.accept().await {
        let Ok(member) = TcpStream::connect(to.socket_addr()).await else { continue };
        let (caller, member) = (caller.into_split(), member.into_split());
        tokio::spawn(delay(caller.0, member.1));
        tokio::spawn(delay(member.0, caller.1));
    }
}

/// Puts a slow relay on each member's peer port. The relays end with the runtime.
fn move_apart(servers: &Ensemble) -> Runtime {
    let runtime = Runtime::new().unwrap();
    for member in servers.members() {
        let behind = Port::reserve();
        member.configure(format!("consort.peerPort={behind}"));
        let listener = runtime.block_on(TcpListener::bind(member.ports.peer.socket_addr()));
        runtime.spawn(relay(listener.unwrap(), behind));
    }
    runtime
}

#[test]
fn members_whose_dials_cross_agree_on_one_link() {
    let mut servers = server().voters(3).build();
    let _relays = move_apart(&servers);
    for _ in 0..3 {
        servers.start();
        cli(&servers[1]).ok("create -s /started-");
        servers.kill();
    }
    // At each start a crossing may cost a member one link to each peer, and so may the kill.
    for member in servers.members() {
        let closed = member.log().matches("has closed").count();
        assert!(closed <= 3 * 4, "member {} lost {closed} links", member.id);
    }
}
