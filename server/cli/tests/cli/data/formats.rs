//! Files that an earlier release wrote, which every later one must open whole.
//!
//! Never rewrite a released format's files. For a new format, add a directory with
//! `FORMAT=3 cargo test --workspace --test cli write_a_fixture -- --ignored`, and a test of it.

use std::fs;
use std::path::{Path, PathBuf};

use consort_testkit::{Ensemble, wait_until};

use super::{SUPER, consorts, contents, restored};
use crate::harness::cli_of;

/// Thirty years.
const TTL: &str = "946080000000";

fn fixture(format: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cli/data/format-{format}"))
}

/// All that a client can see of the znodes under `/app`.
fn listing(ensemble: &Ensemble) -> String {
    let cli = cli_of(ensemble);
    let paths = cli.ok(&format!("ls -R /app {SUPER}"));
    let reads: String =
        paths.lines().map(|path| format!("get -s {path}\ngetAcl {path}\n")).collect();
    let script = format!("addauth digest super:secret\n{reads}listquota /app\n");
    paths + &cli.script(&script)
}

fn assert_whole(ensemble: &Ensemble, fixture: &Path) {
    assert_eq!(listing(ensemble), fs::read_to_string(fixture.join("listing.txt")).unwrap());
}

fn assert_directory_opens_whole(format: &str) {
    let mut ensemble = consorts().build();
    for (path, bytes) in contents(fixture(format).join("data")) {
        fs::write(ensemble[1].data_dir().join(path.file_name().unwrap()), bytes).unwrap();
    }
    ensemble.start();
    assert_whole(&ensemble, &fixture(format));
    assert!(!ensemble[1].log().contains("older snapshot"));
}

#[test]
fn a_data_directory_of_format_1_opens_whole() {
    assert_directory_opens_whole("1");
}

#[test]
fn a_data_directory_of_format_2_opens_whole() {
    assert_directory_opens_whole("2");
}

/// Its log is cut short after the first sectors that the file's former records left behind.
#[test]
fn a_reused_log_file_of_format_2_opens_whole() {
    assert_directory_opens_whole("reused-log-2");
}

#[test]
fn a_backup_of_format_1_opens_whole() {
    let backup = fixture("1").join("backup");
    assert_whole(&restored(consorts(), backup.to_str().unwrap()), &fixture("1"));
}

#[test]
#[ignore = "writes into the source tree"]
fn write_a_fixture() {
    let fixture = fixture(&std::env::var("FORMAT").unwrap());
    fs::create_dir(&fixture).unwrap();
    let write = |ensemble: &Ensemble, at: &str| {
        cli_of(ensemble).script(&format!(
            "create -p {at} first\nset {at} second\ncreate -s {at}/job- ''\ncreate -e {at}/gone\n\
             create -s {at}/job- é\ndelete {at}/job-0000000000\ncreate -c {at}/container\n\
             create -t {TTL} {at}/ttl\naddauth digest user:password\n\
             create {at}/secret hidden auth::cdrwa\nsetAcl {at}/ttl ip:10.0.0.0/8:r\nsync /"
        ))
    };
    let mut ensemble = consorts().config("snapCount=1").start();
    let data_dir = ensemble[1].data_dir();
    // So that the snapshot holds a session and an ephemeral node.
    let _holder = cli_of(&ensemble).spawn("lock /held -- sleep 600");
    cli_of(&ensemble).await_children("/held", 1);
    write(&ensemble, "/app/in-the-snapshot");
    cli_of(&ensemble).ok("setquota -n 100 /app");
    let last = u64::from_str_radix(&ensemble[1].srvr("Zxid").unwrap()[2..], 16).unwrap();
    let ends_in_last = |path: &PathBuf| path.to_str().unwrap().ends_with(&format!("{last:016x}"));
    wait_until("a snapshot", || {
        fs::read_dir(&data_dir).unwrap().any(|e| ends_in_last(&e.unwrap().path()))
    });
    ensemble[1].stop();
    ensemble[1].configure("snapCount=100000");
    ensemble.start();
    write(&ensemble, "/app/in-the-log");
    cli_of(&ensemble).ok(&format!("backup --out {}/backup {SUPER}", fixture.display()));
    fs::write(fixture.join("listing.txt"), listing(&ensemble)).unwrap();
    ensemble[1].stop();

    fs::create_dir(fixture.join("data")).unwrap();
    for (path, bytes) in contents(data_dir).into_iter().filter(|(path, _)| !path.ends_with("myid"))
    {
        // A log is followed by blank sectors, which mean nothing.
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;
        let bytes = &bytes[..used.next_multiple_of(512).min(bytes.len())];
        fs::write(fixture.join("data").join(path.file_name().unwrap()), bytes).unwrap();
    }
}
