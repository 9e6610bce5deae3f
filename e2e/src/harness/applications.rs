//! Java applications that use an Ensemble throughout a scenario. Each is killed when dropped.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tokio::process::{Child, Command};

use super::{Namespace, command, eventually, output};

/// A JVM that starts quickly and stays small.
pub const JAVA: &str = "java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1";

/// The Java classpath of these sets of `scripts/zookeeper-jars`.
pub async fn classpath(sets: &[&str]) -> Result<String> {
    let mut entries = Vec::new();
    for set in sets {
        let directory = output(command("bash scripts/zookeeper-jars").arg(set)).await?;
        entries.push(format!("{directory}/*"));
    }
    Ok(entries.join(":"))
}

/// A run of `e2e/clients/CuratorApplication.java`: default Curator with a `LeaderLatch` and a
/// `CuratorCache`.
pub struct Curator(Process);

impl Curator {
    /// Launches it, without waiting for it to connect.
    pub async fn start(namespace: &Namespace, hosts: &str) -> Result<Self> {
        let mut java = command(JAVA);
        java.args(["-cp", &classpath(&["3.9.5", "curator"]).await?]);
        java.args(["e2e/clients/CuratorApplication.java", hosts]);
        Process::start(namespace, "curator", &mut java).map(Self)
    }

    /// Waits until it has led, written and seen its write some more times. Fails if it has ever
    /// had an unhandled error or lost its session.
    pub async fn progress(&mut self) -> Result<()> {
        self.0.await_more("round ", 10).await
    }
}

/// Apache Flink with ZooKeeper high availability: a JobManager and a TaskManager that run one job.
pub struct Flink {
    job_manager: Process,
    task_manager: Process,
}

impl Flink {
    /// Launches both processes, without waiting for the job.
    pub async fn start(namespace: &Namespace, hosts: &str) -> Result<Self> {
        let jars = classpath(&["flink"]).await?;
        let home = namespace.directory.join("flink");
        fs::create_dir(&home)?;
        let home = home.display();
        let mut javac = command("javac -proc:none e2e/clients/flink/EndlessJob.java");
        output(javac.args(["-cp", &jars, "-d", &home.to_string()])).await?;

        let launch = |name: &'static str, main: &str| {
            let mut java = command(&format!("{JAVA} -Dlog4j2.level=INFO"));
            java.arg(format!("-Djava.io.tmpdir={home}"));
            // Flink's start scripts open these packages too.
            for package in ["java.lang", "java.nio", "java.util", "sun.nio.ch"] {
                java.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
            }
            java.args(["-cp", &format!("{home}:{jars}")]).args(main.split(' '));
            java.args(["--configDir", "e2e/clients/flink"]).args([
                format!("-Dhigh-availability.zookeeper.quorum={hosts}"),
                format!("-Dhigh-availability.storageDir=file://{home}/recovery"),
                format!("-Dexecution.checkpointing.dir=file://{home}/checkpoints"),
            ]);
            Process::start(namespace, name, &mut java)
        };
        let job_manager = launch(
            "flink-job-manager",
            "org.apache.flink.container.entrypoint.StandaloneApplicationClusterEntryPoint \
             --job-classname EndlessJob",
        )?;
        let task_manager = launch(
            "flink-task-manager",
            "org.apache.flink.runtime.taskexecutor.TaskManagerRunner",
        )?;
        Ok(Self { job_manager, task_manager })
    }

    /// Waits until the job has completed more checkpoints. Fails if either process has ended,
    /// which is what Flink does on an unhandled error of Curator's.
    pub async fn progress(&mut self) -> Result<()> {
        let checkpoints = self.job_manager.await_more("Completed checkpoint", 2).await;
        self.task_manager.ensure_running().and(checkpoints)
    }
}

/// A process that should never end, and whose output goes to a file of the scenario's.
struct Process {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Process {
    fn start(namespace: &Namespace, name: &'static str, program: &mut Command) -> Result<Self> {
        let log = namespace.directory.join(format!("{name}.log"));
        let file = File::create(&log)?;
        let child = program.stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Self { name, child: child.with_context(|| format!("cannot run {name}"))?, log })
    }

    fn ensure_running(&mut self) -> Result<()> {
        const LINES_SHOWN: usize = 40;
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log)?;
        let lines = Vec::from_iter(log.lines());
        let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
        bail!("{} ended with {status}. The end of {}:\n{last}", self.name, self.log.display())
    }

    fn times_printed(&self, text: &str) -> Result<usize> {
        Ok(fs::read_to_string(&self.log)?.matches(text).count())
    }

    /// Waits until it has printed `text` this many more times.
    async fn await_more(&mut self, text: &str, times: usize) -> Result<()> {
        let target = self.times_printed(text)? + times;
        eventually(&format!("{} to print {text:?}", self.name), async || {
            let has_ended = self.child.try_wait()?.is_some();
            let has_printed = self.times_printed(text)? >= target;
            ensure!(has_ended || has_printed, "it is stuck; see {}", self.log.display());
            Ok(())
        })
        .await?;
        self.ensure_running()
    }
}
