//! What the API server accepts and refuses, by the CRD alone.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::harness::{Ensemble, Namespace, refused};

pub async fn bad_specs_are_refused_with_the_reason(namespace: &Namespace) -> Result<()> {
    for (name, spec, reason) in [
        ("zk", json!({"replicas": 4}), "2N+1"),
        ("zk", json!({"replicas": 11}), "less than or equal to 9"),
        ("zk", json!({"replicas": -1}), "greater than or equal to 1"),
        ("zk", json!({"observers": {"replicas": 101}}), "less than or equal to 100"),
        ("zk", json!({"config": {"server.4": "elsewhere:2888:3888"}}), "the operator owns"),
        ("zk", json!({"config": {"zookeeper.dataDir": "/tmp"}}), "the operator owns"),
        ("zk", json!({"config": {"tickTime": "2000\ndataDir=/tmp"}}), "spec.config.tickTime"),
        ("zk", json!({"config": {"tickTime=1\ndataDir": "/tmp"}}), "a key may hold only"),
        ("zk", json!({"auth": {"required": true}}), "nobody could log in"),
        ("zk", json!({"backup": {"schedule": "0 * * * *"}}), "either s3 or claim"),
        ("1zk", json!({}), "must start with a letter"),
        ("zk.example", json!({}), "must start with a letter"),
        (&"z".repeat(60), json!({}), "at most 36"),
    ] {
        refused(
            namespace.submit("create --dry-run=server", &Ensemble::manifest(name, spec)).await,
            reason,
        )?;
    }

    let zk = Ensemble::apply(namespace, "zk", json!({"paused": true})).await?;
    ensure!(zk.object().await?.data["spec"]["replicas"] == 3, "the default is not three voters");
    refused(zk.scale(2).await, "2N+1")?;
    refused(zk.patch(json!({"storage": {"size": "1Mi"}})).await, "cannot shrink")?;
    refused(zk.patch(json!({"storage": {"storageClassName": "other"}})).await, "cannot change")?;
    // The released definition stored this in every Ensemble with TLS.
    zk.patch(json!({"tls": {"required": false}})).await?;
    refused(zk.patch(json!({"tls": {"clientAuth": "Need"}})).await, "leave port 2181 open")?;
    zk.patch(json!({"tls": {"clientAuth": "Need", "required": null}})).await?;
    let tls = zk.object().await?.data["spec"]["tls"].take();
    ensure!(tls["required"].is_null(), "required has a default: {tls}");
    zk.patch(json!({"tls": {"required": false}})).await?;
    zk.scale(5).await
}

pub async fn the_examples_are_accepted_and_the_fields_explained(
    namespace: &Namespace,
) -> Result<()> {
    namespace.kubectl("apply --dry-run=server --validate=strict -f manifests/examples").await?;
    let explanation = namespace.kubectl("explain ensemble.spec.replicas").await?;
    ensure!(explanation.contains("number of voters"), explanation);
    Ok(())
}
