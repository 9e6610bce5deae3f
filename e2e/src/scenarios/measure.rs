//! Figures for the docs, each with the bound that it must keep on an idle machine.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::harness::{Ensemble, Namespace, Writers, eventually, lab, metric, operator};

pub async fn apply_to_ready(namespace: &Namespace) -> Result<()> {
    for (name, observers) in [("voters", 0), ("mixed", 2)] {
        let start = Instant::now();
        Ensemble::apply(namespace, name, json!({"observers": {"replicas": observers}}))
            .await?
            .ready()
            .await?;
        report(
            namespace,
            &format!("3 voters and {observers} observers, apply to Ready"),
            start,
            30,
        )?;
    }
    Ok(())
}

pub async fn five_member_roll(namespace: &Namespace) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({"replicas": 5})).await?;
    let writers = Writers::start(&zk).await?;
    let (before, start) = (zk.lives().await?, Instant::now());
    zk.annotate("consort.dev/restart=1").await?;
    zk.replaced_since(&before).await?;
    report(namespace, "a roll of 5 voters", start, 90)?;
    namespace.note(&writers.summary());
    writers.ensure_undisturbed(&zk).await
}

pub async fn killed_leader_to_status(namespace: &Namespace) -> Result<()> {
    let zk = Ensemble::start(namespace, json!({})).await?;
    let leader = zk.leader().await?;
    let (epoch, start) = (leader.status().await?["epoch"].take(), Instant::now());
    lab::signal(&leader, "KILL").await?;
    eventually("status to show the election", async || {
        let status = zk.object().await?.data["status"].take();
        let mut members = status["members"].as_array().into_iter().flatten();
        ensure!(
            members.any(|member| member["state"] == "LEADING" && member["epoch"] != epoch),
            status
        );
        Ok(())
    })
    .await?;
    report(namespace, "a leader killed, to its successor in status", start, 2)
}

pub async fn two_hundred_ensembles_and_one_that_hangs(namespace: &Namespace) -> Result<()> {
    let hanging = Ensemble::start(namespace, json!({})).await?;
    let pending = json!({"pod": {"nodeSelector": {"example.com/node": "none"}}});
    let items: Vec<_> =
        (0..200).map(|n| Ensemble::manifest(&format!("pending-{n}"), pending.clone())).collect();
    namespace
        .submit("create", &json!({"apiVersion": "v1", "kind": "List", "items": items}))
        .await?;
    let mut peak = 0.0_f64;
    let mut sample_memory = async || {
        let text = operator::active(&namespace.cluster).await?.metrics().await?;
        peak = peak.max(metric(&text, "process_resident_memory_bytes", "")? / 1e6);
        anyhow::Ok(())
    };
    // Kubernetes' own controllers take minutes over this, so each step gets the full patience.
    for wanted in [200, 400, 603] {
        eventually(&format!("{wanted} pods"), async || {
            tokio::time::sleep(Duration::from_secs(5)).await;
            sample_memory().await?;
            let count = namespace.pods("consort.dev/role=voter").await?.len();
            ensure!(count >= wanted, "{count} exist");
            Ok(())
        })
        .await?;
    }

    // Until they have worked off their backlog, a new Ensemble would be timing them.
    for kind in ["statefulsets", "poddisruptionbudgets"] {
        eventually(&format!("Kubernetes to catch up with the {kind}"), async || {
            tokio::time::sleep(Duration::from_secs(5)).await;
            let objects = namespace.get(kind).await?["items"].take();
            let is_behind = |object: &&Value| {
                let status = &object["status"];
                status["observedGeneration"] != object["metadata"]["generation"]
                    || status["replicas"] == 0
            };
            let behind = objects.as_array().into_iter().flatten().filter(is_behind).count();
            ensure!(behind == 0, "{behind} are behind");
            Ok(())
        })
        .await?;
    }

    time_a_start(namespace, "beside-them").await?;
    for pod in hanging.pods().await? {
        lab::signal(&pod, "STOP").await?;
    }
    hanging.condition("Available", false).await?;
    time_a_start(namespace, "while-one-hangs").await?;
    sample_memory().await?;
    namespace.note(&format!("the operator with 203 Ensembles: at most {peak:.0} MB resident"));
    ensure!(peak < 100.0, "the operator should stay under 100 MB");
    Ok(())
}

async fn time_a_start(namespace: &Namespace, name: &str) -> Result<()> {
    let start = Instant::now();
    let ensemble = Ensemble::apply(namespace, name, json!({})).await?;
    eventually("its sets", async || namespace.get(&format!("statefulset {name}-voter-3")).await)
        .await?;
    report(namespace, &format!("{name}, apply to its StatefulSets"), start, 2)?;
    ensemble.ready().await?;
    report(namespace, &format!("{name}, apply to Ready"), start, 30)
}

fn report(namespace: &Namespace, what: &str, start: Instant, bound_in_seconds: u64) -> Result<()> {
    let took = start.elapsed();
    namespace.note(&format!("{what}: {took:.1?}"));
    ensure!(took.as_secs() < bound_in_seconds, "{what} should take under {bound_in_seconds} s");
    Ok(())
}
