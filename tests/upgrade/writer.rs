//! A client that writes for as long as a test changes the members under it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use consort_testkit::{Ensemble, wait_until};
use zookeeper_client::{Acls, Client, CreateMode, Error};

use crate::cli_for;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    must_stop: AtomicBool,
}

pub struct Writer {
    progress: Arc<Progress>,
    /// Returns the names of the znodes whose creation was acknowledged.
    thread: JoinHandle<BTreeSet<String>>,
}

impl Writer {
    pub fn start(ensemble: &Ensemble) -> Self {
        let (progress, servers) = (Arc::<Progress>::default(), ensemble.connect_string());
        let shared = progress.clone();
        let thread = thread::spawn(move || write_until_stopped(&servers, &shared));
        let writer = Self { progress, thread };
        writer.await_writes();
        writer
    }

    /// Waits for a further thirty acknowledged writes.
    #[track_caller]
    pub fn await_writes(&self) {
        let count = || self.progress.acknowledged.load(Ordering::Relaxed);
        let target = count() + 30;
        wait_until("more writes", || {
            assert!(!self.thread.is_finished(), "the writer has failed");
            count() >= target
        });
    }

    /// Checks that its session lasted, and that every member holds every acknowledged write.
    #[track_caller]
    pub fn finish(self, ensemble: &Ensemble) {
        self.progress.must_stop.store(true, Ordering::Relaxed);
        let acknowledged = self.thread.join().unwrap();
        for member in ensemble.members() {
            let listing = cli_for(member.address()).script("sync /\nls /writes");
            let held = BTreeSet::from_iter(listing.lines().map(str::to_owned));
            let lost = Vec::from_iter(acknowledged.difference(&held));
            assert!(lost.is_empty(), "member {} lacks {lost:?}", member.id);
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn write_until_stopped(servers: &str, progress: &Progress) -> BTreeSet<String> {
    let connector = Client::connector().with_session_timeout(Duration::from_secs(30));
    let client = connector.connect(servers).await.unwrap();
    let options = |mode: CreateMode| mode.with_acls(Acls::anyone_all());
    client.create("/writes", b"", &options(CreateMode::Persistent)).await.unwrap();
    client.create("/alive", b"", &options(CreateMode::Ephemeral)).await.unwrap();
    let mut acknowledged = BTreeSet::new();
    while !progress.must_stop.load(Ordering::Relaxed) {
        match client.create("/writes/", b"value", &options(CreateMode::PersistentSequential)).await
        {
            Ok((_, sequence)) => {
                acknowledged.insert(sequence.to_string());
                progress.acknowledged.fetch_add(1, Ordering::Relaxed);
            }
            // Its member has stopped. The client moves to another with its session.
            Err(Error::ConnectionLoss | Error::Custom(_)) => {}
            Err(error) => panic!("a write failed: {error}"),
        }
    }
    let stat = client.check_stat("/alive").await.unwrap().expect("the ephemeral znode");
    assert_eq!(stat.ephemeral_owner, client.session_id().0);
    acknowledged
}
