//! The directories and backups that one release writes, in the hands of the other.

use std::fs;
use std::path::Path;

use consort_testkit::{Builder, Ensemble, Member, Program, released_binary, succeeded};

use crate::{BINARY, await_equal_trees, await_version, cli_of, consort, released};

const CONTENT: &str = "create -p /app/settings first\nset /app/settings second\n\
    create -s /app/job- one\ncreate -s /app/job- two\ndelete /app/job-0000000001\n\
    create -c /app/container\ncreate -t 946080000000 /app/ttl\n\
    create /app/readable text ip:127.0.0.0/8:ra";

/// All that a client can see of the znodes under `/app`.
fn listing(ensemble: &Ensemble) -> String {
    let cli = cli_of(ensemble);
    let paths = cli.ok("ls -R /app");
    let reads = paths.lines().map(|path| format!("get -s {path}\ngetAcl {path}\n"));
    let details = cli.script(&String::from_iter(reads));
    paths + &details
}

/// Whether one of its log files has been written over, and so has format 2.
fn has_reused_a_log_file(member: &Member) -> bool {
    let files = fs::read_dir(member.data_dir()).unwrap().flatten();
    files.filter_map(|file| fs::File::open(file.path()).ok()).any(|mut file| {
        let mut start = [0; 12];
        std::io::Read::read_exact(&mut file, &mut start).is_ok() && start == *b"CNSRTLOG\x02\0\0\0"
    })
}

#[test]
fn stopped_members_start_on_their_directories_reused_log_files_included() {
    let mut ensemble = released().voters(3).config("snapCount=3").start();
    let cli = cli_of(&ensemble);
    cli.ok("create /filler");
    let filler = format!("set /filler {}\n", "x".repeat(1_000_000));
    for megabytes in 0.. {
        if ensemble.members().iter().all(has_reused_a_log_file) {
            break;
        }
        assert!(megabytes < 200, "no log file was reused. Has the disk 1 GiB free?");
        cli.script(&filler);
    }
    cli.script(CONTENT);
    let before = listing(&ensemble);

    ensemble.kill();
    ensemble.members_mut().iter_mut().for_each(|member| member.install(consort()));
    ensemble.start();
    await_version(&ensemble, "2");
    assert_eq!(listing(&ensemble), before);
    await_equal_trees(&ensemble);
}

fn with_super_user(program: Program) -> Builder {
    Ensemble::builder(program)
        .config("DigestAuthenticationProvider.superDigest=super:lK75jTNcA+U9vtVEw5vB51mj/w4=")
}

/// Takes a backup with one binary, and restores it with the other.
fn assert_backup_carries_over(from: &Path, to: &Path) {
    let source = with_super_user(Program::consort(from)).start();
    let cli = cli_of(&source);
    cli.script(CONTENT);
    let run = |binary: &Path, line: String| {
        let mut command = cli.program(binary.to_str().unwrap());
        succeeded(command.args(line.split(' ')).output().unwrap())
    };
    let backup = source.dir().join("backup");
    run(from, format!("backup --out {} --auth digest:super:secret", backup.display()));

    let mut target = with_super_user(Program::consort(to)).build();
    run(to, format!("restore {} --data-dir {}", backup.display(), target[1].data_dir().display()));
    target.start();
    assert_eq!(listing(&target), listing(&source));
    let next_job = |ensemble| cli_of(ensemble).ok("create -s /app/job-");
    assert_eq!(next_job(&target), next_job(&source));
}

#[test]
fn a_backup_of_the_last_release_is_restored_by_this_one() {
    assert_backup_carries_over(released_binary(), BINARY.as_ref());
}

#[test]
fn a_backup_of_this_release_is_the_way_back_to_the_last() {
    assert_backup_carries_over(BINARY.as_ref(), released_binary());
}
