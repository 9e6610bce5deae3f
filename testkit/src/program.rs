//! Which server to run, and how.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Starts quickly and stays small, which suits a test but not a benchmark.
const FRUGAL_JVM: [&str; 3] = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"];

/// The server that a member runs. Both kinds take the same `zoo.cfg`.
#[derive(Clone, Debug)]
pub enum Program {
    /// `consort serve`.
    Consort {
        /// The path of the `consort` executable.
        binary: PathBuf,
    },
    /// Apache ZooKeeper's `QuorumPeerMain`, on the `java` that is on `PATH`.
    ZooKeeper {
        /// The jars of a release, as `java -cp` takes them.
        classpath: String,
        /// Arguments for `java` itself, such as the size of the heap.
        jvm_options: Vec<String>,
    },
}

impl Program {
    /// The build of Consort at `binary`. A test takes that path from Cargo's `CARGO_BIN_EXE_*`
    /// variable, so that it never runs a stale build.
    pub fn consort(binary: impl Into<PathBuf>) -> Self {
        Self::Consort { binary: binary.into() }
    }

    /// The last release of Consort, which the first call on a machine builds.
    pub fn released_consort() -> Self {
        Self::consort(released_binary())
    }

    /// Apache ZooKeeper 3.9.5.
    pub fn zookeeper() -> Self {
        Self::zookeeper_from(zookeeper_classpath())
    }

    /// Whichever Apache ZooKeeper is on `classpath`.
    pub fn zookeeper_from(classpath: impl Into<String>) -> Self {
        let jvm_options = FRUGAL_JVM.map(String::from).into();
        Self::ZooKeeper { classpath: classpath.into(), jvm_options }
    }

    pub(crate) fn command(&self, zoo_cfg: &Path) -> Command {
        match self {
            Self::Consort { binary } => {
                let mut command = Command::new(binary);
                command.arg("serve").arg(zoo_cfg);
                command
            }
            Self::ZooKeeper { classpath, jvm_options } => {
                let mut command = Command::new("java");
                command.args(jvm_options).args(["-cp", classpath]);
                command.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain").arg(zoo_cfg);
                command
            }
        }
    }
}

/// The Java classpath of Apache ZooKeeper 3.9.5: server, client and command line.
pub fn zookeeper_classpath() -> &'static str {
    static CLASSPATH: LazyLock<String> = LazyLock::new(|| classpath_of("3.9.5"));
    &CLASSPATH
}

/// The Java classpath of a release that `scripts/zookeeper-jars` knows.
pub fn classpath_of(release: &str) -> String {
    format!("{}/*", output_of_script("zookeeper-jars", &[release]))
}

/// The `consort` binary of the last release.
pub fn released_binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> =
        LazyLock::new(|| Path::new(&output_of_script("released-build", &[])).join("consort"));
    &BINARY
}

fn output_of_script(name: &str, arguments: &[&str]) -> String {
    let script = format!("{}/../scripts/{name}", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(&script).args(arguments).stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {script}: {error}"));
    assert!(output.status.success(), "{script} failed: {}", output.status);
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}
