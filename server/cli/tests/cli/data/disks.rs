//! Real processes on damaged and full disks. The store's own tests try every byte and every crash.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use consort_testkit::{Ensemble, Member, Program, wait_until};

use super::{
    PERSISTENT, SUPER, add_noise, cli_at, connect, consorts, contents, restored, scratch,
    servers_of,
};
use crate::harness::{BINARY, cli_of};

const SECTOR: usize = 512;

/// The file that holds `needle`, and where.
fn find(member: &Member, needle: &str) -> (PathBuf, usize) {
    let mut found = contents(member.data_dir()).into_iter().filter_map(|(path, bytes)| {
        Some((path, bytes.windows(needle.len()).position(|bytes| bytes == needle.as_bytes())?))
    });
    found.next().unwrap()
}

fn alter(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// It must name the file and the way out, and leave the evidence alone.
fn assert_stops_for_damage(member: &mut Member, file: &Path) {
    let (before, logged) = (contents(member.data_dir()), member.log().len());
    member.start();
    assert_eq!(member.await_exit().code(), Some(65));
    let said = member.log().split_off(logged);
    assert!(said.contains(file.to_str().unwrap()) && said.contains("restore a backup"), "{said}");
    assert!(contents(member.data_dir()) == before);
}

/// Kills a standalone server right after a write of several sectors. Gives that write's place, and
/// the seal from before it.
async fn killed_after_a_long_write() -> (Ensemble, (PathBuf, usize), Vec<u8>) {
    let mut ensemble = consorts().start();
    let client = connect(&ensemble[1]).await;
    client.create("/earlier", b"", &PERSISTENT).await.unwrap();
    let seal = fs::read(ensemble[1].data_dir().join("log-seal")).unwrap();
    client.create("/last", &[b'x'; 4 * SECTOR], &PERSISTENT).await.unwrap();
    ensemble.kill();
    let place = find(&ensemble[1], "/last");
    (ensemble, place, seal)
}

fn blank_sector_after(log: &Path, offset: usize) {
    alter(log, |bytes| bytes[offset.next_multiple_of(SECTOR)..][..SECTOR].fill(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_torn_tail_is_cut_off() {
    let (mut ensemble, (log, offset), seal) = killed_after_a_long_write().await;
    // What a power cut during the last flush leaves: a hole in it, and the seal not yet moved.
    blank_sector_after(&log, offset);
    fs::write(ensemble[1].data_dir().join("log-seal"), seal).unwrap();
    ensemble.start();
    cli_of(&ensemble).ok("create /later");
    ensemble.kill();
    ensemble.start();
    assert_eq!(cli_of(&ensemble).ok("ls /"), "earlier\nlater\nzookeeper\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_loss_of_an_acknowledged_tail_is_not_taken_for_a_torn_one() {
    let (mut ensemble, (log, offset), _) = killed_after_a_long_write().await;
    blank_sector_after(&log, offset);
    assert_stops_for_damage(&mut ensemble[1], &log);
    alter(&log, |bytes| bytes.truncate(offset / SECTOR * SECTOR));
    assert_stops_for_damage(&mut ensemble[1], &log);
}

#[test]
fn a_damaged_member_stops_and_is_rebuilt_from_the_others() {
    let mut ensemble = consorts().voters(3).start();
    cli_at(&ensemble[1]).script("create /first precious\ncreate /second");
    ensemble[1].stop();
    let (log, offset) = find(&ensemble[1], "precious");
    alter(&log, |bytes| bytes[offset] ^= 1);
    assert_stops_for_damage(&mut ensemble[1], &log);

    ensemble[1].wipe();
    ensemble[1].start();
    ensemble.await_serving();
    assert_eq!(cli_at(&ensemble[1]).ok("get /first").trim_end(), "precious");
}

/// Changes one byte in place, as a disk does to a file that is in use.
fn rot(path: &Path, offset: usize) {
    let byte = fs::read(path).unwrap()[offset];
    let file = fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(&[byte ^ 1], offset as u64).unwrap();
}

#[test]
fn a_leader_replaces_its_rotted_snapshot_and_fills_a_wiped_member() {
    let old = consorts().start();
    let file = scratch(&old, "backup");
    cli_of(&old).ok("create /first precious");
    cli_of(&old).ok(&format!("backup --out {file} {SUPER}"));
    // A restored ensemble's only snapshot is all that holds this data.
    let mut ensemble = restored(consorts().voters(3), &file);
    let (leader, follower) = (ensemble.leader(), ensemble.follower());
    let (snapshot, offset) = find(&ensemble[leader], "precious");
    rot(&snapshot, offset);

    ensemble[follower].wipe();
    ensemble[follower].start();
    ensemble.await_serving();
    assert_eq!(cli_at(&ensemble[follower]).ok("get /first").trim_end(), "precious");
    let said = ensemble[leader].log();
    assert!(said.contains(&format!("{}: a bad checksum", snapshot.display())), "{said}");
    wait_until("the damaged file to go", || !snapshot.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_with_a_rotted_log_record_fills_the_member_that_its_quorum_needs() {
    let mut ensemble = consorts().voters(3).start();
    let (leader, behind) = (ensemble.leader(), ensemble.follower());
    ensemble[behind].stop();
    cli_at(&ensemble[leader]).ok("create /first precious");
    // More than a leader keeps in memory.
    add_noise(&ensemble[leader], 3).await;
    let (log, offset) = find(&ensemble[leader], "precious");
    rot(&log, offset);

    let third = (1..=3).find(|id| ![leader, behind].contains(id)).unwrap();
    ensemble[third].kill();
    ensemble[behind].start();
    ensemble[behind].await_serving();
    assert_eq!(cli_at(&ensemble[behind]).ok("get /first").trim_end(), "precious");
    let said = ensemble[leader].log();
    assert!(said.contains(&format!("{}: a bad checksum", log.display())), "{said}");

    wait_until("the damaged file to go", || !log.exists());
    ensemble[leader].restart();
    ensemble[leader].await_serving();
}

#[test]
fn without_autocreate_a_volume_that_is_not_mounted_is_refused() {
    let mut ensemble = consorts().config("datadir.autocreate=false").build();
    let (data_dir, log_dir) = (ensemble[1].data_dir(), ensemble.dir().join("log"));
    ensemble[1].configure(format!("dataLogDir={}", log_dir.display()));
    let (cli, serve) = (cli_of(&ensemble), format!("serve {}", ensemble[1].zoo_cfg().display()));
    let refuses = |dir: &Path| {
        cli.fails(
            &format!("{serve} --check"),
            78,
            &format!("mkdir -p {}/version-2", dir.display()),
        );
        cli.fails(&serve, 78, "datadir.autocreate=false");
    };
    refuses(&data_dir);
    fs::create_dir(data_dir.join("version-2")).unwrap();
    refuses(&log_dir);
    assert!(!log_dir.exists());
    fs::create_dir_all(log_dir.join("version-2")).unwrap();
    ensemble.start();
    cli.ok("create /kept");

    // Once it has run, its own files show that the volume is there.
    ensemble.kill();
    fs::remove_dir(data_dir.join("version-2")).unwrap();
    fs::remove_dir(log_dir.join("version-2")).unwrap();
    ensemble.start();
    cli.ok("stat /kept");

    ensemble.kill();
    fs::rename(&data_dir, ensemble.dir().join("unmounted")).unwrap();
    fs::create_dir(&data_dir).unwrap();
    refuses(&data_dir);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_acknowledges_nothing_that_it_did_not_store() {
    let wrapper = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/data/on-a-small-disk.sh");
    let mut ensemble = servers_of(Program::consort(wrapper)).build();
    let data_dir = ensemble[1].data_dir();
    ensemble[1].start_with(|command| _ = command.env("CONSORT", BINARY).env("DATA", &data_dir));
    ensemble.await_serving();

    let (client, mut acknowledged) = (connect(&ensemble[1]).await, 0);
    while client.create(&format!("/{acknowledged}"), &[7; 100_000], &PERSISTENT).await.is_ok() {
        acknowledged += 1;
        assert!(acknowledged < 30, "more was acknowledged than the disk can hold");
    }
    assert_eq!(ensemble[1].await_exit().code(), Some(74));
    let said = ensemble[1].log();
    assert!(said.contains(data_dir.join("log-").to_str().unwrap()), "{said}");
    assert!(said.contains("No space left") && said.contains("grow the volume"), "{said}");

    ensemble[1].start_with(|command| _ = command.env("CONSORT", BINARY).env_remove("DATA"));
    ensemble.await_serving();
    let client = connect(&ensemble[1]).await;
    assert!(acknowledged > 10);
    for number in 0..acknowledged {
        assert!(client.get_data(&format!("/{number}")).await.unwrap().0 == [7; 100_000]);
    }
}
