//! Data outlives the objects that hold it.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::harness::{Ensemble, Namespace, Writers, eventually, lab, throughout};

/// The first voter is the one that a careless bootstrap would let found a new, empty ensemble.
pub const POD: &str = "zk-voter-1-0";

pub async fn a_wiped_volume_is_rebuilt_from_the_quorum(namespace: &Namespace) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({})).await?;
    let wipe = format!("delete pvc/data-{POD} pod/{POD} --wait=false");
    ensure_rebuilt_after(&zk, async || namespace.kubectl(&wipe).await.map(drop)).await
}

pub async fn a_damaged_log_is_set_aside_and_a_second_waits_for_a_person(
    namespace: &Namespace,
) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({})).await?;
    let claims = claim_uids(namespace).await?;
    ensure_rebuilt_after(&zk, async || damage(&zk, POD).await).await?;
    let (node, path) = (zk.pod(POD).await?.node()?, volume_path(namespace, POD).await?);
    lab::shell(&node, &format!("ls {path}/set-aside/*/log-0*")).await?;

    damage(&zk, "zk-voter-2-0").await?;
    zk.says(&["consort.dev/replace=zk-voter-2-0"]).await?;
    throughout(3, async || {
        let trouble = zk.status().await?.has("Degraded", true)?;
        ensure!(trouble.starts_with("RebuildHeld"), "it says {trouble}");
        Ok(())
    })
    .await?;
    ensure!(claim_uids(namespace).await? == claims, "a claim went unasked");
    zk.annotate("consort.dev/replace=zk-voter-2-0").await?;
    zk.ready().await.map(drop)
}

async fn damage(zk: &Ensemble<'_>, pod: &str) -> Result<()> {
    let (path, pod) = (volume_path(zk.namespace, pod).await?, zk.pod(pod).await?);
    lab::scramble(&pod.node()?, &path, "log-[0-9]*").await?;
    lab::signal(&pod, "KILL").await
}

/// Where a member's volume is on its node.
pub async fn volume_path(namespace: &Namespace, pod: &str) -> Result<String> {
    let volume = format!("get pvc/data-{pod} -o jsonpath={{.spec.volumeName}}");
    let volume = namespace.kubectl(&volume).await?;
    namespace.kubectl(&format!("get pv/{volume} -o jsonpath={{.spec.local.path}}")).await
}

/// Changes when any claim is replaced.
pub async fn claim_uids(namespace: &Namespace) -> Result<String> {
    namespace.kubectl("get pvc -o jsonpath={.items[*].metadata.uid}").await
}

async fn ensure_rebuilt_after(
    zk: &Ensemble<'_>,
    loss: impl AsyncFnOnce() -> Result<()>,
) -> Result<()> {
    let writers = Writers::start(zk).await?;
    let before = zk.pod(POD).await?.status().await?;

    loss().await?;
    eventually("the new disk to get the old one's vote", async || {
        let now = zk.pod(POD).await?.status().await?;
        ensure!(now["incarnation"] != before["incarnation"], "it has its old disk");
        ensure!(
            now["membership"]["members"][0]["incarnation"] == now["incarnation"],
            "it says {now}"
        );
        ensure!(now["ensemble"] == before["ensemble"], "it is in another ensemble");
        Ok(())
    })
    .await?;
    zk.ready().await?;
    writers.ensure_sessions_survived(zk).await
}

pub async fn a_deleted_ensemble_comes_back_with_its_data(namespace: &Namespace) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({"tls": {}})).await?;
    let old_writers = Writers::start(&zk).await?;
    let identity = async || {
        let clients_files = namespace.get("secret/zk-client-tls").await?["data"].take();
        anyhow::Ok((zk.pod(POD).await?.status().await?["ensemble"].take(), clients_files))
    };
    let before = identity().await?;

    namespace.kubectl("delete ensemble zk").await?;
    zk.gone().await?;
    let acknowledged = old_writers.acknowledged();
    drop(old_writers);

    Ensemble::start(namespace, json!({"tls": {}})).await?;
    ensure!(identity().await? == before, "it has another identity, or its clients another CA");
    zk.ensure_holds("/", &acknowledged).await
}

pub async fn a_lost_quorum_waits_for_a_request_to_recover(namespace: &Namespace) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({"observers": {"replicas": 1}})).await?;
    let acknowledged = Writers::start(&zk).await?.acknowledged();
    zk.ensure_holds("/", &acknowledged).await?;

    let lost =
        ["zk-voter-1-0", "zk-voter-2-0"].map(|pod| format!("pvc/data-{pod} pod/{pod}")).join(" ");
    namespace.kubectl(&format!("delete {lost} --now --wait=false")).await?;
    eventually("two blank members to run", async || {
        for pod in ["zk-voter-1-0", "zk-voter-2-0"] {
            ensure!(
                zk.pod(pod).await?.status().await?["membership"].is_null(),
                "{pod} is not blank"
            );
        }
        Ok(())
    })
    .await?;
    zk.says(&["consort.dev/recover"]).await?;
    throughout(5, async || zk.status().await?.has("Available", false).map(drop)).await?;

    // The observer holds the old history too, and has to be rid of it without losing its claim.
    let claims = claim_uids(namespace).await?;
    let advice = zk.condition("Degraded", true).await?;
    let request = advice.rsplit(' ').next().unwrap_or_default();
    ensure!(request.starts_with("consort.dev/recover=zk-voter-3-0"), "it says {advice}");
    zk.annotate(request).await?;
    zk.ready().await?;
    ensure!(claim_uids(namespace).await? == claims, "a claim was deleted despite reclaim: Retain");
    zk.ensure_holds("/", &acknowledged).await
}
