//! Running in new user, mount, process and network namespaces.
//!
//! In there a test needs no privilege, touches nothing of the host's and leaves nothing behind.

use std::io::{self, BufRead, BufReader};
use std::process::Command;
use std::{env, fs, thread};

use tempfile::NamedTempFile;

/// Set in an isolated run.
const ISOLATED: &str = "CONSORT_ISOLATED";
/// Names the file in which an isolated test says that it has run to its end.
const RECEIPT: &str = "CONSORT_ISOLATED_RECEIPT";

/// A directory of an isolated run whose files are in memory, so that a flush takes no time.
pub const MEMORY_DIR: &str = "/run";

/// Whether this process was started by [`isolated_self`].
pub fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some()
}

/// A command that runs this executable in isolation. Every process in there ends when it does,
/// or when the thread that started it does.
pub fn isolated_self() -> Command {
    let prepare = format!("mount -t tmpfs none {MEMORY_DIR}; ip link set lo up; exec \"$@\"");
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    let mut command = Command::new("setpriv");
    command
        .args(["--pdeathsig", "KILL"])
        .args(["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"])
        .args(["sh", "-ec", &prepare, "sh"])
        .arg(env::current_exe().expect("this executable's path"))
        .envs([(ISOLATED, "1"), ("PATH", &path)]);
    command
}

/// Runs the calling test again in isolation, and there runs `body`. Call it on the test's thread.
pub fn isolated(body: impl FnOnce()) {
    if let Some(receipt) = env::var_os(RECEIPT) {
        body();
        return fs::write(receipt, "passed").expect("writing the receipt");
    }
    // The test harness names each test's thread after the test.
    let test = thread::current().name().expect("a test's thread has a name").to_owned();
    let receipt = NamedTempFile::new().expect("a temporary file");
    let (output, input) = io::pipe().expect("a pipe");
    let mut run = isolated_self()
        .args([&test, "--exact", "--nocapture"])
        .env(RECEIPT, receipt.path())
        .stdout(input.try_clone().expect("a copy of the pipe"))
        .stderr(input)
        .spawn()
        .expect("running setpriv");
    // Printing it here lets the harness capture it, as it does any other test's output.
    for line in BufReader::new(output).split(b'\n') {
        println!("{}", String::from_utf8_lossy(&line.expect("reading the test's output")));
    }
    assert!(run.wait().expect("waitpid").success(), "the isolated run failed");
    // The harness also succeeds when no test has the name that it was given.
    let has_run = !fs::read(receipt.path()).expect("reading the receipt").is_empty();
    assert!(has_run, "the isolated run found no test named {test}");
}
