//! What is shipped: the packaged chart, the upgrade from the last release, and the plain manifests.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::sessions::{connect_string, members_in_service};
use crate::harness::{
    Cluster, Curator, Ensemble, Namespace, ROOT, Writers, command, eventually, operator, output,
    throughout,
};

const CRD: &str = "crd/ensembles.consort.dev";
/// `e2e/run` loads the last release's image under this tag.
const RELEASED_TAG: &str = "released";

pub async fn a_released_ensemble_is_upgraded_and_outlives_the_chart(
    namespace: &Namespace,
) -> Result<()> {
    let cluster = &namespace.cluster;
    install_the_last_release(cluster).await?;
    let zk = Ensemble::start(namespace, json!({"tls": {}})).await?;
    let writers = Writers::start(&zk).await?;

    upgrade_the_operator(&zk).await?;
    upgrade_the_members(&zk).await?;
    writers.ensure_undisturbed(&zk).await?;
    namespace.note(&writers.summary());
    Curator::start(namespace, &connect_string(&zk).await?).await?.progress().await?;

    let before = zk.lives().await?;
    operator::uninstall(cluster).await?;
    ensure!(zk.lives().await? == before, "members went with the chart");
    writers.ensure_sessions_survived(&zk).await?;
    ensure_a_member_returns_unaided(&zk).await?;
    writers.ensure_sessions_survived(&zk).await
}

async fn install_the_last_release(cluster: &Cluster) -> Result<()> {
    let directory = output(&mut command("bash scripts/released-build")).await?;
    let mut released = cluster.clone();
    released.tag = RELEASED_TAG.into();
    operator::uninstall(cluster).await?;
    operator::install(&released, &format!("'{directory}/source/charts/consort-operator'")).await
}

/// The new operator takes the Ensemble over, and leaves its members as they are.
async fn upgrade_the_operator(zk: &Ensemble<'_>) -> Result<()> {
    let namespace = zk.namespace;
    let status = zk.object().await?.data["status"].take();
    ensure!(status["connectString"].is_null(), "the last release is not what runs: {status}");
    let before = zk.lives().await?;
    let key = namespace.get("secret zk-client-tls").await?["data"]["tls.key"].take();
    let ensure_members_are_untouched = async || {
        let members = members_in_service(zk).await?;
        ensure!(members.len() == 3, "the Service has only {members:?}");
        zk.ensure_no_restart_since(&before).await
    };

    operator::upgrade(&namespace.cluster, &package_the_chart(namespace).await?).await?;
    let takeover = async {
        operator::ready(&namespace.cluster).await?;
        // The API server would drop these fields, had the upgrade not brought their definition.
        ensure_version(zk, 1, &["zk-voter-1-0", "zk-voter-2-0", "zk-voter-3-0"]).await?;
        eventually("the connect string", async || connect_string(zk).await).await
    };
    tokio::select! {
        outcome = takeover => drop(outcome?),
        outcome = throughout(u64::MAX, &ensure_members_are_untouched) => outcome?,
    }
    throughout(5, &ensure_members_are_untouched).await?;

    ensure!(zk.object().await?.data["status"]["updateWaiting"] == true, "no update is offered");
    let secret = namespace.get("secret zk-client-tls").await?["data"].take();
    ensure!(secret["keystore.pem"].is_string(), "the clients' Secret has no key store");
    ensure!(secret["tls.key"] == key, "the clients' key was replaced");
    Ok(())
}

async fn upgrade_the_members(zk: &Ensemble<'_>) -> Result<()> {
    let before = zk.lives().await?;
    zk.annotate("consort.dev/restart=1").await?;
    zk.replaced_since(&before).await?;
    let image = Some(zk.namespace.cluster.image());
    for pod in zk.pods().await? {
        ensure!(pod.containers().all(|each| each.image == image), "{} has the old image", pod.name);
    }
    ensure_version(zk, 2, &[]).await
}

/// Waits for the status to show this ensemble version, held back by these pods.
async fn ensure_version(zk: &Ensemble<'_>, version: u32, older: &[&str]) -> Result<()> {
    let older = older.iter().map(|&pod| (pod, "OlderRelease"));
    let older = Value::from_iter(older);
    eventually(&format!("ensemble version {version}"), async || {
        let status = zk.object().await?.data["status"].take();
        ensure!(status["ensembleVersion"] == version, status);
        ensure!(status["versionHeldBackBy"] == older, status);
        Ok(())
    })
    .await
}

/// Returns the archive's quoted path.
async fn package_the_chart(namespace: &Namespace) -> Result<String> {
    let directory = namespace.directory.display();
    let package = format!("helm package charts/consort-operator --version 99.0.0 -d '{directory}'");
    namespace.cluster.run(&package).await?;
    Ok(format!("'{directory}/consort-operator-99.0.0.tgz'"))
}

async fn ensure_a_member_returns_unaided(zk: &Ensemble<'_>) -> Result<()> {
    let leader = zk.leader().await?.name;
    zk.namespace.kubectl(&format!("delete pod {leader}")).await?;
    eventually("a member to return with no operator", async || {
        ensure!(zk.pod(&leader).await?.is_ready(), "it is not ready");
        ensure!(members_in_service(zk).await?.contains(&leader), "it is not in the Service");
        Ok(())
    })
    .await
}

pub async fn the_plain_manifests_do_the_main_job(namespace: &Namespace) -> Result<()> {
    let cluster = &namespace.cluster;
    operator::uninstall(cluster).await?;
    cluster.run(&format!("kubectl delete {CRD}")).await?;

    let manifest = fs::read_to_string(Path::new(ROOT).join("manifests/install.yaml"))?;
    let file = namespace.directory.join("install.yaml");
    fs::write(&file, manifest.replace("localhost/consort:dev", &cluster.image()))?;
    cluster.run(&format!("kubectl apply -f '{}'", file.display())).await?;
    let main_job = async {
        cluster.run(&format!("kubectl wait {CRD} --for condition=Established")).await?;
        let zk = Ensemble::start(namespace, json!({})).await?;
        Writers::start(&zk).await?.ensure_nothing_lost(&zk).await
    }
    .await;
    cluster.run(&format!("kubectl delete -f '{}'", file.display())).await?;
    main_job.and(operator::gone(cluster).await)
}
