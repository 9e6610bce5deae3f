//! Faults that only the lab cluster can produce.

use anyhow::{Context, Result};
use tokio::process::Command;

use super::{Pod, command, output};

/// Where pods can reach this process.
pub const HUB: &str = "10.200.0.1";
pub const NODES: [&str; 3] = ["node1", "node2", "node3"];

fn lab_command(verb: &str, nodes: &[&str]) -> Command {
    let mut lab = command(&format!("bash e2e/lab/cluster {verb}"));
    lab.args(nodes.iter().map(|node| node.trim_start_matches("node")));
    lab
}

async fn lab(verb: &str, nodes: &[&str]) -> Result<()> {
    output(&mut lab_command(verb, nodes)).await.map(drop)
}

async fn ctr(node: &str, arguments: &[&str]) -> Result<()> {
    output(lab_command("node", &[node]).args(["ctr", "--namespace", "k8s.io"]).args(arguments))
        .await
        .map(drop)
}

/// Overwrites the first 2 KiB of each file of a node whose name matches `pattern`.
pub async fn scramble(node: &str, directory: &str, pattern: &str) -> Result<()> {
    let shred = ["-exec", "shred", "--iterations=1", "--size=2K", "{}", "+"];
    let mut find = lab_command("node", &[node]);
    output(find.args(["find", directory, "-name", pattern]).args(shred)).await.map(drop)
}

/// Runs a shell script on a node, and returns what it prints.
pub async fn shell(node: &str, script: &str) -> Result<String> {
    output(lab_command("node", &[node]).args(["sh", "-c", script])).await
}

/// Signals a pod's container. `KILL` gives it no warning, which deleting the pod cannot do.
pub async fn signal(pod: &Pod, signal: &str) -> Result<()> {
    let id = pod
        .container_statuses()
        .find_map(|status| status.container_id.as_ref()?.strip_prefix("containerd://"));
    ctr(&pod.node()?, &["task", "kill", "--signal", signal, id.context("it has no container")?])
        .await
}

/// Runs `scenario` while a node and its pods are dead, and then boots the node again.
pub async fn while_stopped<T>(node: &str, scenario: impl Future<Output = Result<T>>) -> Result<T> {
    lab("stop", &[node]).await?;
    let outcome = scenario.await;
    lab("start", &[node]).await?;
    outcome
}

/// Runs `scenario` while a node hears nothing from the others. The API server and this process still reach it.
pub async fn while_cut_off<T>(node: &str, scenario: impl Future<Output = Result<T>>) -> Result<T> {
    for other in NODES.into_iter().filter(|other| *other != node) {
        lab("cut", &[node, other]).await?;
    }
    let outcome = scenario.await;
    lab("heal", &[]).await?;
    outcome
}
