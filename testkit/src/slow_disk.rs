//! A disk whose flushes take as long as a test says, with no help from the server.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

/// The program of `slow_disk.c`. It lies in the isolated run's own `/run`, and goes with it.
static LAUNCHER: LazyLock<&str> = LazyLock::new(|| {
    let (source, launcher) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/src/slow_disk.c"), "/run/slow-disk");
    let status = Command::new("cc").args(["-Wall", "-o", launcher, source]).status();
    assert!(status.expect("running cc").success(), "{source} does not compile");
    launcher
});

#[derive(Debug)]
pub(crate) struct SlowDisk {
    delay_file: PathBuf,
}

impl SlowDisk {
    /// Keeps its setting in `dir`, and starts with no delay.
    pub fn new(dir: &Path) -> Self {
        // Compiling it now keeps the compiler out of the time that a member takes to start.
        LazyLock::force(&LAUNCHER);
        let disk = Self { delay_file: dir.join("flush-delay") };
        disk.set_delay(Duration::ZERO);
        disk
    }

    pub fn set_delay(&self, delay: Duration) {
        // A flush may read the file at any moment, so it is replaced in one step.
        let draft = self.delay_file.with_extension("new");
        fs::write(&draft, delay.as_micros().to_string()).expect("writing the flush delay");
        fs::rename(&draft, &self.delay_file).expect("replacing the flush delay");
    }

    /// What must come before a program and its arguments for it to run on this disk.
    pub fn launcher(&self) -> [&Path; 2] {
        [Path::new(*LAUNCHER), &self.delay_file]
    }
}
