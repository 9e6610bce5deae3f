//! Starts the servers, and the load generator against them.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};

use anyhow::{Context, Result, ensure};
use consort_testkit::{Builder, Ensemble, Program, zookeeper_classpath};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::Options;

/// ZooKeeper at its best: on few cores, doing without its worker pools doubles its reads.
const JVM_OPTIONS: [&str; 3] = [
    "-Xmx3g",
    "-Dzookeeper.nio.numWorkerThreads=0",
    "-Dzookeeper.commitProcessor.numWorkerThreads=0",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Server {
    Consort,
    Zookeeper,
}

impl Options {
    /// Three voters with empty disks, all serving.
    pub fn start(&self, server: Server) -> Ensemble {
        self.plan(server).start()
    }

    pub fn plan(&self, server: Server) -> Builder {
        let program = match server {
            Server::Consort => Program::consort(&self.consort),
            Server::Zookeeper => Program::ZooKeeper {
                classpath: zookeeper_classpath().into(),
                jvm_options: JVM_OPTIONS.map(String::from).into(),
            },
        };
        Ensemble::builder(program).voters(3).under(&self.out)
    }

    /// Starts `consort bench` with `arguments`, and returns once its load has begun.
    pub fn load(&self, hosts: &str, arguments: &str) -> Result<Load> {
        let mut command = Command::new(&self.consort);
        // No CONSORT_ variable may change the method.
        command.env_clear().args(["--json", "--server", hosts, "--timeout", "30s", "bench"]);
        command.args(arguments.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run {command:?}"))?;
        let stderr = BufReader::new(child.stderr.take().context("no stderr")?);
        let mut load = Load { child, stderr, messages: String::new() };
        load.stderr.read_line(&mut load.messages)?;
        Ok(load)
    }

    /// Fills `ensemble` with as many znodes as were asked for.
    pub fn fill(&self, ensemble: &Ensemble) -> Result<Report> {
        self.load(&ensemble.connect_string(), &format!("fill -n {}", self.znodes))?.finish()
    }
}

/// What `consort bench` says of one workload.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub root: String,
    pub connections: u32,
    pub in_flight: u32,
    pub seconds: f64,
    pub per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
    pub dropped: u32,
}

/// A running `consort bench`, which is killed when dropped.
pub struct Load {
    child: Child,
    stderr: BufReader<ChildStderr>,
    messages: String,
}

impl Load {
    /// Ends the measurement before its time.
    pub fn interrupt(self) -> Result<Report> {
        kill_process(Pid::from_child(&self.child), Signal::INT)?;
        self.finish()
    }

    pub fn finish(mut self) -> Result<Report> {
        self.stderr.read_to_string(&mut self.messages)?;
        ensure!(self.child.wait()?.success(), "consort bench failed:\n{}", self.messages);
        let [report] = serde_json::from_reader(self.child.stdout.take().context("no stdout")?)?;
        Ok(report)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
