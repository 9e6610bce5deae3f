//! The main job: real ZooKeeper clients use an Ensemble, whatever happens to its pods.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::sessions::{Sessions, connect_string};
use crate::harness::{
    Curator, Ensemble, Flink, JAVA, Namespace, classpath, command, eventually, lab,
};

pub async fn curator_and_flink_run_through_a_resize_a_roll_and_a_dead_node(
    namespace: &Namespace,
) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({})).await?;
    let hosts = connect_string(&zk).await?;
    let mut curator = Curator::start(namespace, &hosts).await?;
    let mut flink = Flink::start(namespace, &hosts).await?;
    let mut both_work = async |when: &str| {
        curator.progress().await.with_context(|| format!("Curator, {when}"))?;
        flink.progress().await.with_context(|| format!("Flink, {when}"))?;
        namespace.note(&format!("both work {when}"));
        anyhow::Ok(())
    };
    both_work("at the start").await?;
    zk.ensure_holds("/", &["curator".into(), "flink".into()]).await?;

    for voters in [5, 3] {
        zk.scale(voters).await?;
        zk.ready().await?;
    }
    ensure_status_is_right_through_the_service(&zk).await?;
    both_work("after a resize").await?;

    // These are shorter than Curator's sessions, and than the time that DNS keeps an old address.
    let sessions = Sessions::open(std::slice::from_ref(&hosts)).await?;
    let before = zk.lives().await?;
    zk.annotate("consort.dev/restart=now").await?;
    zk.replaced_since(&before).await?;
    sessions.ensure_all_survived(namespace).await?;
    both_work("after a roll").await?;

    let node = node_with_most_clients(&zk).await?;
    lab::while_stopped(&node, both_work("while a node is dead")).await?;
    namespace.kubectl(&format!("wait node/{node} --for condition=Ready --timeout=4m")).await?;
    zk.ready().await?;
    both_work("once the node is back").await
}

async fn ensure_status_is_right_through_the_service(zk: &Ensemble<'_>) -> Result<()> {
    let status = "exec zk-voter-1-0 -- consort --server zk-client --json status";
    let rows: Vec<Value> = serde_json::from_str(&zk.namespace.kubectl(status).await?)?;
    let pods = zk.pods().await?;
    ensure!(rows.len() == pods.len(), "`consort status` printed {rows:?}");
    for (row, pod) in rows.iter().zip(pods) {
        let own = pod.status().await?;
        let is_its_own = row["id"] == own["id"]
            && row["state"] == own["state"]
            && row["address"].as_str().is_some_and(|address| address.starts_with(&pod.name));
        ensure!(is_its_own, "`consort status` printed {row} for {own}");
    }
    Ok(())
}

async fn node_with_most_clients(zk: &Ensemble<'_>) -> Result<String> {
    let mut loads = Vec::new();
    for pod in zk.pods().await? {
        loads.push((pod.status().await?["connections"].as_u64(), pod.node()?));
    }
    Ok(loads.into_iter().max().context("there are no pods")?.1)
}

pub async fn kazoo_and_java_keep_their_writes_when_pods_are_deleted(
    namespace: &Namespace,
) -> Result<()> {
    let zk =
        Ensemble::start(namespace, json!({"replicas": 3, "observers": {"replicas": 2}})).await?;
    let mut kazoo = command("bash scripts/with-tools python e2e/clients/kazoo_writer.py");
    let mut java = command(JAVA);
    java.args(["-cp", &classpath(&["3.9.5"]).await?, "e2e/clients/JavaWriter.java"]);
    let mut writers = [
        Writer::start(&zk, "kazoo", &mut kazoo).await?,
        Writer::start(&zk, "java", &mut java).await?,
    ];

    let leader = zk.leader().await?.name;
    for target in [format!("pod {leader}"), "pods --all --now".to_owned()] {
        namespace.kubectl(&format!("delete {target}")).await?;
        zk.ready().await?;
        for writer in &mut writers {
            writer.progress().await?;
            zk.ensure_holds(&format!("/{}", writer.name), &writer.acknowledged()?).await?;
        }
    }
    for writer in writers {
        writer.read_back().await?;
    }
    Ok(())
}

/// A program from `e2e/clients`.
struct Writer {
    name: &'static str,
    process: Child,
    printed: std::path::PathBuf,
}

impl Writer {
    async fn start(zk: &Ensemble<'_>, name: &'static str, program: &mut Command) -> Result<Self> {
        let printed = zk.namespace.directory.join(name);
        program.arg(zk.service().await?.to_string());
        program
            .stdin(Stdio::piped())
            .stdout(std::fs::File::create(&printed)?)
            .stderr(Stdio::piped());
        let mut writer = Self {
            name,
            process: program.spawn().with_context(|| format!("cannot run {name}"))?,
            printed,
        };
        writer.progress().await?;
        Ok(writer)
    }

    fn acknowledged(&self) -> Result<Vec<String>> {
        Ok(std::fs::read_to_string(&self.printed)?.lines().map(str::to_owned).collect())
    }

    async fn progress(&mut self) -> Result<()> {
        let target = self.acknowledged()?.len() + 10;
        eventually(&format!("{} to write", self.name), async || {
            ensure!(
                self.acknowledged()?.len() >= target,
                "it is stuck, or ended with {:?}",
                self.process.try_wait()?
            );
            Ok(())
        })
        .await
    }

    async fn read_back(self) -> Result<()> {
        let ended = self.process.wait_with_output().await?;
        ensure!(
            ended.status.success(),
            "{} failed: {}",
            self.name,
            String::from_utf8_lossy(&ended.stderr)
        );
        Ok(())
    }
}
