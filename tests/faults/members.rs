//! Real members that lose their disks, fall behind, come, go and hand over.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use consort_testkit::{Ensemble, Member, Program, Role, wait_until};
use consort_wire::ErrorCode;
use futures::future::{join, try_join_all};
use tokio::time::sleep;
use zookeeper_client::{Client, CreateMode, EnsembleUpdate, Error};

use crate::clients::options;

fn three_voters(config: &str) -> Ensemble {
    let program = Program::consort(env!("CARGO_BIN_EXE_consort-under-test"));
    Ensemble::builder(program).voters(3).config(config).start()
}

async fn connect(member: &Member) -> Client {
    member.await_serving();
    let connector = Client::connector().with_session_timeout(Duration::from_secs(30));
    connector.connect(&member.address()).await.unwrap()
}

/// Creates `count` more znodes through `member`.
async fn write(member: &Member, count: usize) {
    let (client, options) = (connect(member).await, options(CreateMode::PersistentSequential));
    try_join_all((0..count).map(|_| client.create("/n-", &[7; 1000], &options))).await.unwrap();
}

/// How many of those znodes `member` has.
async fn written(member: &Member) -> usize {
    let children = connect(member).await.list_children("/").await.unwrap();
    children.iter().filter(|name| name.starts_with("n-")).count()
}

async fn reconfig(member: &Member, joining: &[&str], leaving: &[&str]) -> Result<String, Error> {
    let (joinings, leavings) = (joining.iter().copied(), leaving.iter().copied());
    let update = EnsembleUpdate::Incremental { joinings, leavings };
    let (config, _) = connect(member).await.update_ensemble(update, None).await?;
    Ok(String::from_utf8(config).unwrap())
}

fn oldest_log_file(member: &Member) -> PathBuf {
    let files = member.data_dir().read_dir().unwrap().map(Result::unwrap);
    let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("log-"));
    logs.map(|file| file.path()).min().unwrap()
}

fn await_mode(member: &Member, mode: &str) {
    wait_until(&format!("member {} to be {mode}", member.id), || {
        member.mode().as_deref() == Some(mode)
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn every_voter_in_turn_rejoins_with_a_wiped_disk() {
    let mut ensemble = three_voters("");
    for id in 1..=3 {
        write(&ensemble[id], 10).await;
        ensemble[id].wipe();
        ensemble[id].start();
        assert_eq!(written(&ensemble[id]).await, 10 * usize::from(id));
    }
    // The other two are a quorum only if their new disks have been given their votes.
    ensemble[1].kill();
    write(&ensemble[2], 1).await;
    assert_eq!(written(&ensemble[3]).await, 31);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wiped_voter_and_a_stale_one_wait_for_the_member_that_has_the_writes() {
    let mut ensemble = three_voters("");
    write(&ensemble[1], 1).await;
    ensemble[1].kill();
    write(&ensemble[2], 10).await;
    ensemble[3].kill();
    ensemble[2].wipe();
    ensemble[1].start();
    ensemble[2].start();
    // Several times what an election takes.
    sleep(Duration::from_secs(3)).await;
    assert_eq!((ensemble[1].mode(), ensemble[2].mode()), (None, None));
    ensemble[3].start();
    assert_eq!(written(&ensemble[2]).await, 11);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_behind_the_log_catches_up_by_snapshot() {
    let mut ensemble = three_voters("snapCount=5");
    write(&ensemble[1], 1).await;
    ensemble[1].kill();
    write(&ensemble[2], 10).await;
    // Large znodes fill a log file quickly, and make a snapshot of several chunks.
    let (client, large) = (connect(&ensemble[2]).await, vec![7; 1_000_000]);
    for path in ["/a", "/b", "/c"] {
        client.create(path, &large, &options(CreateMode::Persistent)).await.unwrap();
    }
    let first_files = [2, 3].map(|id| oldest_log_file(&ensemble[id]));
    while first_files.iter().any(|file| file.exists()) {
        client.set_data("/a", &large, None).await.unwrap();
    }
    for _ in 0..2 {
        ensemble[1].restart();
        assert_eq!(written(&ensemble[1]).await, 11);
        assert_eq!(connect(&ensemble[1]).await.get_data("/c").await.unwrap().0, large);
    }
    assert!(ensemble[1].log().contains("installed the leader's snapshot"));
}

#[tokio::test(flavor = "multi_thread")]
async fn reconfig_adds_promotes_demotes_and_removes() {
    let mut ensemble = three_voters("reconfigEnabled=true\nskipACL=yes");
    write(&ensemble[1], 10).await;
    let newcomer = ensemble.add(Role::Observer);
    let as_observer = ensemble.server_line(newcomer);
    let as_voter = as_observer.replace("observer", "participant");
    let refused = reconfig(&ensemble[1], &[&as_voter], &[]).await;
    assert_eq!(
        refused,
        Err(Error::UnexpectedErrorCode(ErrorCode::NewConfigNoQuorum as i32)),
        "it must catch up before it votes"
    );

    ensemble[newcomer].start();
    assert!(reconfig(&ensemble[1], &[&as_observer], &[]).await.unwrap().contains(&as_observer));
    await_mode(&ensemble[newcomer], "observer");
    assert!(reconfig(&ensemble[1], &[&as_voter], &[]).await.unwrap().contains(&as_voter));
    await_mode(&ensemble[newcomer], "follower");

    let leader = ensemble.leader();
    let config = reconfig(&ensemble[newcomer], &[], &[&leader.to_string()]).await.unwrap();
    assert!(!config.contains(&format!("server.{leader}=")), "{config}");
    ensemble[leader].kill();

    let other = if leader == 1 { 2 } else { 1 };
    let demoted = ensemble.server_line(other).replace("participant", "observer");
    reconfig(&ensemble[newcomer], &[&demoted], &[]).await.unwrap();
    await_mode(&ensemble[other], "observer");
    ensemble[other].kill();

    // Of the first three voters only one is left, and zoo.cfg still names them all.
    ensemble[newcomer].restart();
    write(&ensemble[newcomer], 1).await;
    assert_eq!(written(&ensemble[newcomer]).await, 11);
}

/// Writes without a pause through a follower while `strike` takes the leader away. Any lost
/// connection, or any write that is lost or repeated, fails it.
async fn write_through(strike: fn(&mut Member)) -> (Ensemble, u8) {
    let mut ensemble = three_voters("");
    let (leader, client) = (ensemble.leader(), connect(&ensemble[ensemble.follower()]).await);
    client.create("/n", &[], &options(CreateMode::Persistent)).await.unwrap();
    let (version, last) = (Cell::new(0), Cell::new(i32::MAX));
    let writer = async {
        while version.get() < last.get() {
            let writes = (0..10).map(|_| client.set_data("/n", &[], None));
            for stat in try_join_all(writes).await.unwrap() {
                assert_eq!(stat.version, version.replace(stat.version) + 1);
            }
        }
    };
    let striker = async {
        while version.get() < 100 {
            sleep(Duration::from_millis(1)).await;
        }
        strike(&mut ensemble[leader]);
        let epoch = async || client.check_stat("/n").await.unwrap().unwrap().mzxid >> 32;
        let first_epoch = client.check_stat("/n").await.unwrap().unwrap().czxid >> 32;
        while epoch().await == first_epoch {}
        last.set(version.get() + 100);
    };
    join(writer, striker).await;
    (ensemble, leader)
}

#[tokio::test(flavor = "multi_thread")]
async fn on_sigterm_the_leader_hands_over_and_exits() {
    let (mut ensemble, old_leader) = write_through(Member::terminate).await;
    assert!(ensemble[old_leader].await_exit().success());
    assert!(ensemble[old_leader].log().contains("it has handed over"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_writes_through_the_death_of_the_leader() {
    let (ensemble, old_leader) = write_through(Member::kill).await;
    assert_ne!(ensemble.leader(), old_leader);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_writes_through_the_silence_of_the_leader() {
    let (mut ensemble, old_leader) = write_through(Member::pause).await;
    ensemble[old_leader].resume();
    await_mode(&ensemble[old_leader], "follower");
}
