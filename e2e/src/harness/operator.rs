//! The one operator that serves every scenario.

use anyhow::{Context, Result, ensure};

use super::{Cluster, Pod, eventually};

pub const NAMESPACE: &str = "consort-system";
pub const SELECTOR: &str = "app.kubernetes.io/name=consort-operator";
/// The chart's default.
const REPLICAS: usize = 2;
/// A debug build that shares its cores with a whole cluster needs more than the default.
const CPU: &str = "resources.requests.cpu=500m";

pub async fn ensure_installed(cluster: &Cluster) -> Result<()> {
    install(cluster, "charts/consort-operator").await?;
    let restricted = "pod-security.kubernetes.io/enforce=restricted --warnings-as-errors";
    cluster.run(&format!("kubectl label namespace {NAMESPACE} {restricted}")).await?;
    ready(cluster).await
}

/// Installs a chart, or upgrades to it.
pub async fn install(cluster: &Cluster, chart: &str) -> Result<()> {
    let Cluster { repository, tag, .. } = cluster;
    let values = format!("image.repository={repository},image.tag={tag},{CPU}");
    let flags = format!("--install --create-namespace --namespace {NAMESPACE} --set {values}");
    cluster.run(&format!("helm upgrade consort {chart} {flags}")).await.map(drop)
}

/// Upgrades to a chart and the image under test, with the command that the docs give.
pub async fn upgrade(cluster: &Cluster, chart: &str) -> Result<()> {
    let Cluster { repository, tag, .. } = cluster;
    let image = format!("--set image.repository={repository} --set image.tag={tag}");
    let flags = format!("--namespace {NAMESPACE} --reset-then-reuse-values {image}");
    cluster.run(&format!("helm upgrade consort {chart} {flags}")).await.map(drop)
}

pub async fn uninstall(cluster: &Cluster) -> Result<()> {
    begin_to_uninstall(cluster).await?;
    gone(cluster).await
}

/// Does not wait for the pods to go, which those on a dead node cannot.
pub async fn begin_to_uninstall(cluster: &Cluster) -> Result<()> {
    cluster.run(&format!("helm uninstall consort --namespace {NAMESPACE}")).await.map(drop)
}

pub async fn gone(cluster: &Cluster) -> Result<()> {
    eventually("the operator to go", async || {
        ensure!(pods(cluster).await?.is_empty(), "it still has pods");
        Ok(())
    })
    .await
}

pub async fn ready(cluster: &Cluster) -> Result<()> {
    eventually("the operator", async || {
        let pods = pods(cluster).await?;
        let ready = pods.iter().filter(|pod| pod.is_ready()).count();
        ensure!(
            ready == REPLICAS && pods.len() == REPLICAS,
            "{ready} of {} pods are ready",
            pods.len()
        );
        active(cluster).await.map(drop)
    })
    .await
}

pub async fn pods(cluster: &Cluster) -> Result<Vec<Pod>> {
    Pod::list(cluster, NAMESPACE, SELECTOR).await
}

/// The replica that holds the lease.
pub async fn active(cluster: &Cluster) -> Result<Pod> {
    let holder = "-o jsonpath={.items[0].spec.holderIdentity}";
    let holder =
        cluster.run(&format!("kubectl --namespace {NAMESPACE} get leases {holder}")).await?;
    let found = pods(cluster).await?.into_iter().find(|pod| holder.starts_with(&pod.name));
    found.with_context(|| format!("the lease is held by '{holder}', which is no pod"))
}
