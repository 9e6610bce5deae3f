//! Starting a new ensemble from a backup.

use std::fs;

use consort_testkit::{Ensemble, wait_for};

use super::{
    SUPER, add_noise, cli_at, consorts, contents, next_zxid, restore_line, restored, scratch,
};
use crate::harness::cli_of;

fn back_up(ensemble: &Ensemble) -> String {
    let file = scratch(ensemble, "backup");
    cli_of(ensemble).ok(&format!("backup --out {file} {SUPER}"));
    file
}

#[test]
fn a_restore_into_one_member_fills_a_plain_ensemble() {
    let old = consorts().start();
    let cli = cli_of(&old);
    cli.script(
        "create /app settings\ncreate -s /app/job- first\ndelete /app/job-0000000000\n\
         create -c /container\ncreate -t 86400000 /ttl\nsetquota -n 10 /app\n\
         create /secret hidden ip:10.1.2.3:r",
    );
    cli.ok("create /app/lock");
    let holder = cli.spawn("lock /app/lock -- sleep 600");
    cli.await_children("/app/lock", 1);
    let file = back_up(&old);

    let mut new = restored(consorts().voters(3).observers(1), &file);
    for member in new.members() {
        cli.ok(&format!("diff {} {} {SUPER}", old.connect_string(), member.address()));
    }
    drop(holder);
    new[1].kill();
    new.await_serving();
    let cli = cli_at(&new[2]);
    assert_eq!(cli.ok("ls /app/lock"), "");
    assert!(cli.ok("create -s /app/job-").contains("/app/job-0000000002"));
    cli.fails("get /secret", 7, "NoAuth");
    assert_eq!(cli.ok("config").matches("server.").count(), 4);
}

#[test]
fn zxids_begin_beyond_those_that_the_old_ensemble_went_on_to() {
    let mut old = consorts().start();
    let file = back_up(&old);
    for _ in 0..3 {
        old.kill();
        old.start();
    }
    let first = next_zxid(&cli_of(&restored(consorts(), &file)));
    assert!(first > next_zxid(&cli_of(&old)));

    let floor = first + (1000 << 32);
    let second = restored(consorts(), &format!("{file} --after-zxid {floor:#x}"));
    assert!(next_zxid(&cli_of(&second)) > floor);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_or_cut_off_backup_is_refused_with_nothing_changed() {
    let ensemble = consorts().start();
    add_noise(&ensemble[1], 1).await;
    let (cli, whole) = (cli_of(&ensemble), fs::read(back_up(&ensemble)).unwrap());
    let (file, target) = (scratch(&ensemble, "damaged"), ensemble.dir().join("target"));
    let refused = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        cli.fails(&format!("backup verify {file}"), 65, &file);
        cli.fails(&restore_line(&file, &target), 65, &file);
        assert!(!target.exists());
    };
    for offset in [0, 20, whole.len() / 2, whole.len() - 1] {
        refused(&whole[..offset]);
        refused(&[&whole[..offset], &[!whole[offset]], &whole[offset + 1..]].concat());
    }
}

#[test]
fn only_an_empty_directory_is_seeded() {
    let mut old = consorts().start();
    let (cli, file) = (cli_of(&old), back_up(&old));
    let refused = |dir: &std::path::Path, code, cause| {
        let before = contents(dir);
        cli.fails(&restore_line(&file, dir), code, cause);
        assert!(contents(dir) == before);
    };
    cli.fails(&restore_line(&file, &old[1].data_dir()), 78, "another process");
    old.kill();
    refused(&old[1].data_dir(), 6, "a member's data");

    // One voter of three never gets as far as having history.
    let mut new = consorts().voters(3).build();
    new[1].start();
    wait_for("the member to listen", || new[1].word("srvr").ok());
    new[1].stop();
    let dir = new[1].data_dir();
    fs::create_dir(dir.join("lost+found")).unwrap();
    fs::create_dir(dir.join("version-2")).unwrap();
    fs::write(dir.join("version-2/log.1"), "").unwrap();
    refused(&dir, 6, "version-2");
    fs::remove_file(dir.join("version-2/log.1")).unwrap();
    fs::write(dir.join("notes"), "").unwrap();
    refused(&dir, 6, "notes");
    fs::remove_file(dir.join("notes")).unwrap();
    cli.ok(&restore_line(&file, &dir));
    refused(&dir, 6, "a member's data");
}

#[test]
fn a_seed_may_have_a_log_directory_of_its_own() {
    let old = consorts().start();
    cli_of(&old).ok("create /kept");
    let log_dir = scratch(&old, "log");
    let plan = consorts().config(format!("dataLogDir={log_dir}"));
    cli_of(&restored(plan, &format!("{} --log-dir {log_dir}", back_up(&old)))).ok("stat /kept");
}

#[test]
fn a_folder_of_several_ensembles_backups_is_refused_with_a_list_of_them() {
    let mut old = consorts().start();
    let (cli, folder) = (cli_of(&old), scratch(&old, "backups/"));
    let back_up = || cli.json(&format!("backup --out {folder} {SUPER}"));
    back_up();
    cli.ok("create /precious");
    let real = back_up();
    old[1].wipe();
    old.start();
    let empty = back_up();

    let target = old.dir().join("target");
    let restore = restore_line(&folder, &target);
    let facts = |report: &serde_json::Value| {
        format!("({} B, taken {})", report["bytes"], report["takenAt"].as_str().unwrap())
    };
    for report in [&real, &empty] {
        let name = report["location"].as_str().unwrap().strip_prefix(&folder).unwrap();
        cli.fails(&restore, 2, &format!("{name} {}", facts(report)));
    }
    let renamed = format!("{folder}mine.backup");
    let whole = fs::read(real["location"].as_str().unwrap()).unwrap();
    for path in contents(&folder).keys().filter(|path| path.to_str() != empty["location"].as_str())
    {
        fs::remove_file(path).unwrap();
    }
    fs::write(&renamed, whole).unwrap();
    cli.fails(&restore, 2, &format!("mine.backup {}", facts(&real)));
    assert!(!target.exists());

    cli_of(&restored(consorts(), &renamed)).ok("stat /precious");
}
