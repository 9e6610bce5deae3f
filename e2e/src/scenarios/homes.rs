//! An Ensemble that a backup tool puts back, elsewhere or in its place.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::repair::{POD, claim_uids, volume_path};
use crate::harness::{
    Ensemble, Namespace, PERSISTENT, Writers, connect, eventually, lab, throughout,
};

pub async fn a_copy_in_another_namespace_becomes_an_ensemble_of_its_own(
    namespace: &Namespace,
) -> Result<()> {
    let elsewhere = Namespace::create(&namespace.cluster, "homes::the_copy").await?;
    let outcome = copy_and_compare(namespace, &elsewhere).await;
    if outcome.is_err() {
        let evidence = elsewhere.save_evidence().await?;
        namespace.note(&format!("the copy's objects and logs are in {}", evidence.display()));
    }
    outcome.and(elsewhere.delete().await)
}

async fn copy_and_compare(namespace: &Namespace, elsewhere: &Namespace) -> Result<()> {
    let spec = json!({"networkPolicy": {"enabled": false}});
    let zk = Ensemble::start(namespace, spec.clone()).await?;
    let writers = Writers::start(&zk).await?;
    let (lives, claims) = (zk.lives().await?, claim_uids(namespace).await?);
    let (before, acknowledged) = (zk.pod(POD).await?.status().await?, writers.acknowledged());

    copy_volumes(&zk, elsewhere).await?;
    let parts = namespace.get("secrets,configmaps,statefulsets -l consort.dev/ensemble=zk").await?;
    for part in parts["items"].as_array().context("there is no list")? {
        elsewhere.submit("create", &as_restored(part)).await?;
    }
    // With no Ensemble yet, these pods run on the original's keys and addresses, unattended.
    let copy = Ensemble { namespace: elsewhere, name: "zk" };
    let links = async || {
        let mut links = Vec::new();
        for id in 1..=3 {
            let status = copy.pod(&format!("zk-voter-{id}-0")).await?.status().await?;
            links.extend(status["peers"].as_array().cloned().context("it lists no peers")?);
        }
        anyhow::Ok(links)
    };
    eventually("the copied members to run", links).await?;
    throughout(3, async || {
        ensure!(links().await?.is_empty(), "a copied member has linked with the original");
        Ok(())
    })
    .await?;

    let copied_claims = claim_uids(elsewhere).await?;
    Ensemble::apply(elsewhere, "zk", spec).await?;
    eventually("the copy to have an identity of its own", async || {
        let now = copy.pod(POD).await?.status().await?;
        ensure!(now["serving"] == true && now["ensemble"] != before["ensemble"], "it says {now}");
        Ok(())
    })
    .await?;
    copy.ready().await?;
    copy.ensure_holds("/", &acknowledged).await?;
    ensure!(claim_uids(elsewhere).await? == copied_claims, "a claim of the copy was replaced");
    let member = copy.pod(POD).await?;
    let now = member.status().await?;
    ensure!(!now["membership"].to_string().contains(&namespace.name), "it lists {now}");
    ensure!(now["trustedRoots"].as_array().map(Vec::len) == Some(1), "it trusts {now}");
    ensure!(now["trustedRoots"] != before["trustedRoots"], "it has the original's CA");
    connect(member.address("client")?).await?.create("/in-the-copy", b"", &PERSISTENT).await?;

    writers.ensure_sessions_survived(&zk).await?;
    zk.ready().await?;
    zk.ensure_no_restart_since(&lives).await?;
    ensure!(claim_uids(namespace).await? == claims, "a claim of the original was replaced");
    let member = zk.pod(POD).await?;
    ensure!(member.status().await?["membership"] == before["membership"], "its members changed");
    let stray = connect(member.address("client")?).await?.check_stat("/in-the-copy").await?;
    ensure!(stray.is_none(), "a write to the copy reached the original");
    Ok(())
}

/// Gives `elsewhere` a claim for each member, on a copy of its volume that is taken while it runs.
async fn copy_volumes(zk: &Ensemble<'_>, elsewhere: &Namespace) -> Result<()> {
    for pod in zk.pods().await? {
        let name = format!("data-{}", pod.name);
        let mut claim = as_restored(&zk.namespace.get(&format!("pvc/{name}")).await?);
        let original = claim["spec"]["volumeName"].as_str().context("it is unbound")?;
        let mut volume = as_restored(&zk.namespace.get(&format!("pv/{original}")).await?);

        let from = volume_path(zk.namespace, &pod.name).await?;
        let to = format!("{from}-copy");
        // A snapshot of the volume would never have the seal ahead of the log.
        let script = format!(
            "mkdir {to} && cp -a {from}/log-seal {to} && cp -a {from}/state {from}/log-0* {to}"
        );
        lab::shell(&pod.node()?, &script).await?;

        volume["metadata"]["name"] = format!("{original}-copy").into();
        volume["spec"]["local"]["path"] = to.into();
        volume["spec"]["claimRef"] = json!({"namespace": elsewhere.name, "name": name});
        claim["spec"]["volumeName"] = volume["metadata"]["name"].clone();
        claim["metadata"]["annotations"].take();
        elsewhere.submit("create", &volume).await?;
        elsewhere.submit("create", &claim).await?;
    }
    Ok(())
}

/// The object without what ties it to its namespace, its owner and its past.
fn as_restored(object: &Value) -> Value {
    let mut restored = object.clone();
    let kept = ["name", "labels", "annotations"].map(|key| (key, object["metadata"][key].clone()));
    restored["metadata"] = Value::from_iter(kept);
    restored.as_object_mut().map(|fields| fields.remove("status"));
    restored
}

pub async fn an_ensemble_at_home_restarts_for_no_change_of_record_or_object(
    namespace: &Namespace,
) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({"replicas": 1})).await?;
    let (lives, before) = (zk.lives().await?, zk.pod(POD).await?.status().await?);
    let has_its_home = async || {
        let stored = namespace.get("configmap/zk-record").await?;
        let text = stored["data"]["record.json"].as_str().context("there is no record")?;
        let record: Value = serde_json::from_str(text)?;
        ensure!(record["home"]["uid"] == json!(zk.object().await?.metadata.uid), "it is {record}");
        Ok(record)
    };

    // As the released operator left it.
    let mut record = has_its_home().await?;
    record["home"].take();
    let patch = json!({"data": {"record.json": record.to_string()}});
    namespace.kubectl(&format!("patch configmap zk-record --type merge -p '{patch}'")).await?;
    eventually("the record to get a home", has_its_home).await?;

    // A restore in place makes another Ensemble over the same record, Secrets and volumes.
    namespace.kubectl("delete ensemble zk --cascade=orphan").await?;
    Ensemble::start(namespace, json!({"replicas": 1})).await?;
    eventually("the record to name the new Ensemble", has_its_home).await?;
    ensure!(zk.pod(POD).await?.status().await?["ensemble"] == before["ensemble"], "it was moved");
    zk.ensure_no_restart_since(&lives).await
}
