//! Forced recovery, after a majority is lost.

use std::fs;

use consort_testkit::{Member, failed, wait_until};
use zookeeper_client::{Acls, CreateMode};

use super::{add_noise, cli_at, connect, consorts, contents, next_zxid};
use crate::harness::cli_of;

fn recover_line(member: &Member) -> String {
    format!("recover --data-dir {}", member.data_dir().display())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovered_survivor_starts_an_ensemble_that_fences_the_old_members_out() {
    let mut ensemble = consorts().voters(5).config("maxSessionTimeout=600000").start();
    let (cli, client) = (cli_at(&ensemble[1]), connect(&ensemble[1]).await);
    client
        .create("/lock", b"", &CreateMode::Ephemeral.with_acls(Acls::anyone_all()))
        .await
        .unwrap();
    cli.ok("create /kept before");
    cli.fails(&recover_line(&ensemble[1]), 78, "another process");

    // The others go on to history, and an epoch, of which the survivor knows nothing.
    ensemble[1].kill();
    ensemble[2].kill();
    ensemble[3].restart();
    ensemble.await_serving();
    cli_at(&ensemble[3]).ok("create /lost");
    let last_seen = next_zxid(&cli_at(&ensemble[3]));
    ensemble.kill();

    let before = contents(ensemble[1].data_dir());
    let found = cli.json(&format!("{} --dry-run", recover_line(&ensemble[1])));
    assert!(found["ephemerals"] == 1 && contents(ensemble[1].data_dir()) == before);
    // A job that is run again must not forget whom to fence out.
    cli.ok(&recover_line(&ensemble[1]));
    cli.ok(&recover_line(&ensemble[1]));
    ensemble[1].start();
    consort_testkit::wait_for("the seed to listen", || ensemble[1].word("srvr").ok());
    for id in [2, 3] {
        ensemble[id].wipe();
        ensemble[id].start();
    }
    ensemble.await_serving();
    assert_eq!(cli.ok("ls /"), "kept\nzookeeper\n");
    cli.ok("create /after");
    assert!(next_zxid(&cli) > last_seen);

    for id in [4, 5] {
        ensemble[id].start();
        wait_until("an old member to be fenced", || ensemble[id].log().contains("forced recovery"));
        assert_eq!(ensemble[id].mode(), None);
    }
    ensemble[4].wipe();
    ensemble[4].start();
    ensemble[4].await_serving();
    assert_eq!(cli_at(&ensemble[4]).ok("ls /"), "after\nkept\nzookeeper\n");
}

#[test]
fn a_fenced_member_stays_out_even_with_its_old_majority_at_hand() {
    let mut ensemble = consorts().voters(3).start();
    cli_of(&ensemble).ok("create /kept");
    ensemble.kill();
    cli_of(&ensemble).ok(&recover_line(&ensemble[1]));
    let state_file = ensemble[2].data_dir().join("state");
    let unfenced = fs::read(&state_file).unwrap();
    ensemble[1].start();
    ensemble[2].start();
    let refusals = |member: &Member| member.log().matches("forced recovery").count();
    wait_until("member 2 to record the fence", || fs::read(&state_file).unwrap() != unfenced);
    ensemble.kill();

    let before = refusals(&ensemble[2]);
    ensemble[2].start();
    ensemble[3].start();
    wait_until("member 2 to remember", || refusals(&ensemble[2]) > before);
    cli_of(&ensemble).fails("--timeout 3s create /split", 69, "cannot open a session");
}

#[test]
fn a_directory_without_history_is_not_recovered() {
    let ensemble = consorts().build();
    let before = contents(ensemble[1].data_dir());
    cli_of(&ensemble).fails(&recover_line(&ensemble[1]), 1, "nothing to recover");
    assert_eq!(contents(ensemble[1].data_dir()), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recovery_that_cannot_be_written_leaves_the_member_its_vote() {
    let mut ensemble = consorts().start();
    add_noise(&ensemble[1], 1).await;
    ensemble[1].stop();
    let (cli, state_file) = (cli_of(&ensemble), ensemble[1].data_dir().join("state"));
    let before = fs::read(&state_file).unwrap();
    let limited = format!("trap '' XFSZ; ulimit -f 100; consort {}", recover_line(&ensemble[1]));
    failed(cli.program("sh").args(["-c", &limited]).output().unwrap(), 74, "unfinished-");
    assert_eq!(fs::read(&state_file).unwrap(), before);
    ensemble.start();
    cli.ok("set /noise-1 written");
}
