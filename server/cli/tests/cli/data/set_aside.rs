//! Emptying a member's directory without destroying what it held.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use consort_testkit::{Member, failed};

use super::{cli_at, consorts, contents};
use crate::harness::{cli_for, cli_of};

fn set_aside_line(member: &Member) -> String {
    format!("set-aside --name first --data-dir {}", member.data_dir().display())
}

/// The member's own files, by name.
fn files(dir: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let all = contents(dir).into_iter().filter(|(path, _)| !path.ends_with("myid"));
    all.map(|(path, bytes)| (path.file_name().unwrap().to_owned(), bytes)).collect()
}

#[test]
fn a_member_whose_data_is_set_aside_catches_up_and_the_data_stays_whole() {
    let mut ensemble = consorts().voters(3).start();
    let (cli, line) = (cli_at(&ensemble[1]), set_aside_line(&ensemble[1]));
    let (dir, place) = (ensemble[1].data_dir(), ensemble[1].data_dir().join("set-aside/first"));
    cli.ok("create /kept");
    cli.fails(&line, 78, "Stop the member first");

    let mut waiting = cli.spawn(&format!("{line} --wait 60"));
    ensemble[1].stop();
    assert!(waiting.finish().status.success());
    assert!(files(&dir).is_empty() && dir.join("myid").exists());
    let found = cli.json(&format!("recover --dry-run --data-dir {}", place.display()));
    assert_ne!(found["zxid"], "0x0");
    let kept = files(&place);

    ensemble[1].start();
    ensemble.await_serving();
    cli.ok("get /kept");
    ensemble[1].stop();
    let rebuilt = files(&dir);
    // A Job may run twice, whether or not its first run got as far as the last rename.
    cli.ok(&line);
    fs::rename(&place, place.with_extension("unfinished")).unwrap();
    cli.ok(&line);
    assert!(files(&place) == kept && files(&dir) == rebuilt);
}

#[test]
fn a_move_that_was_cut_short_starts_no_member_and_can_be_finished() {
    let mut ensemble = consorts().start();
    let (cli, dir) = (cli_of(&ensemble), ensemble[1].data_dir());
    cli.ok("create /kept");
    ensemble[1].stop();
    let before = files(&dir);
    let unfinished = dir.join("set-aside/first.unfinished");
    fs::create_dir_all(&unfinished).unwrap();
    fs::rename(dir.join("state"), unfinished.join("state")).unwrap();

    ensemble[1].start();
    assert_eq!(ensemble[1].await_exit().code(), Some(65));
    cli.ok(&set_aside_line(&ensemble[1]));
    assert!(files(&dir.join("set-aside/first")) == before);
}

#[test]
fn nothing_moves_unless_the_member_would_have_room_to_catch_up() {
    let ensemble = consorts().build();
    let dir = ensemble[1].data_dir();
    let script = format!(
        "mount -t tmpfs -o size=2m small {dir} && head -c 1500000 /dev/zero > {dir}/state || exit; \
         consort {line}; code=$?; test -s {dir}/state && exit $code",
        dir = dir.display(),
        line = set_aside_line(&ensemble[1]),
    );
    let mut unshare = cli_of(&ensemble).program("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]);
    failed(unshare.output().unwrap(), 74, "Grow the volume");
}

#[test]
fn a_volume_that_cannot_be_written_is_not_taken_for_a_full_one() {
    let ensemble = consorts().build();
    let dir = ensemble[1].data_dir();
    let script = format!(
        "mount -t tmpfs small {dir} && touch {dir}/state && mount -o remount,ro {dir} && \
         consort {line}",
        dir = dir.display(),
        line = set_aside_line(&ensemble[1]),
    );
    let mut unshare = cli_of(&ensemble).program("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]);
    failed(unshare.output().unwrap(), 78, "Read-only file system");
}

#[test]
fn a_name_cannot_lead_out_of_the_directory() {
    cli_for(String::new()).fails("set-aside --data-dir . --name ../up", 2, "only letters");
}
