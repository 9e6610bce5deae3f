//! Open connections, when the trust store changes under them.

use std::fs;
use std::path::Path;

use consort_security::{Tls, TlsStream};
use consort_testkit::{Authority, PATIENCE};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

use crate::{assert_fails, tls};

type End = TlsStream<DuplexStream>;

fn trust(path: &Path, authorities: &[&Authority]) {
    let roots = authorities.iter().flat_map(|ca| fs::read(ca.trust_store()).unwrap());
    let next = path.with_extension("next");
    fs::write(&next, Vec::from_iter(roots)).unwrap();
    fs::rename(next, path).unwrap();
}

/// The server's end, and the client's.
async fn connect(server: &Tls, client: &Tls) -> (End, End) {
    let (near, far) = tokio::io::duplex(1 << 16);
    let (accepted, connected) = tokio::join!(server.accept(near), client.connect(far));
    (accepted.unwrap().0, connected.unwrap().0)
}

#[tokio::test]
async fn only_connections_that_lost_their_root_are_closed_whichever_side_dialled() {
    let (leaked, sound) = (Authority::new("leaked"), Authority::new("sound"));
    let branch = sound.intermediate("branch");
    let dir = tempfile::tempdir().unwrap();
    let roots = dir.path().join("roots.pem");
    trust(&roots, &[&leaked, &branch]);
    let credential = sound.issue("own", &[]);
    let own = tls(&credential.key_store, &roots);
    let [thief, friend] =
        [&leaked, &branch].map(|ca| tls(&ca.issue("other", &[]).key_store, sound.trust_store()));
    let (answered, _caller) = connect(&own, &thief).await;
    let (_callee, dialled) = connect(&thief, &own).await;
    let (mut kept, mut friends_end) = connect(&own, &friend).await;

    // The friend's chain was verified only as far as the branch, and leads to the new root too.
    trust(&roots, &[&sound]);
    for mut end in [answered, dialled] {
        assert_fails(timeout(PATIENCE, end.read_u8()).await.unwrap(), "no longer trusted");
        assert_fails(end.write_u8(1).await, "no longer trusted");
    }
    friends_end.write_u8(7).await.unwrap();
    assert_eq!(kept.read_u8().await.unwrap(), 7);
}
