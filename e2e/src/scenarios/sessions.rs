//! Java sessions outlive a node, whichever address they were given.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::api::ListParams;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::harness::{
    Cluster, Ensemble, Namespace, Pod, command, eventually, lab, operator, output,
};

const SESSIONS_PER_ADDRESS: usize = 30;

pub async fn java_sessions_survive_the_node_of_the_leader_and_the_operator(
    namespace: &Namespace,
) -> Result<()> {
    let cluster = &namespace.cluster;
    let zk = Ensemble::start(namespace, json!({})).await?;
    let leader = zk.leader().await?;
    let node = leader.node()?;
    move_the_active_operator_to(&node, cluster).await?;
    let addresses = [format!("zk-client.{}:2181", namespace.name), connect_string(&zk).await?];
    let sessions = Sessions::open(&addresses).await?;
    ensure!(zk.ready().await?.leader.as_ref() == Some(&leader.name), "the leader has moved");
    ensure!(operator::active(cluster).await?.node()? == node, "the lease has moved");

    let start = Instant::now();
    let outage = async {
        eventually("the dead member to leave the Service", async || {
            let members = members_in_service(&zk).await?;
            ensure!(members.len() == 2 && !members.contains(&leader.name), "it has {members:?}");
            Ok(())
        })
        .await?;
        namespace.note(&format!("out of the Service after {:.1?}", start.elapsed()));
        eventually("status to show a new leader", async || {
            ensure!(zk.leader().await?.name != leader.name, "it still shows {}", leader.name);
            Ok(())
        })
        .await?;
        namespace.note(&format!("status was current after {:.1?}", start.elapsed()));
        let ready = r#"'jsonpath={.status.conditions[?(@.type=="Ready")].status}'"#;
        let node_is_ready = namespace.kubectl(&format!("get node {node} -o {ready}")).await?;
        ensure!(node_is_ready == "True", "Kubernetes noticed the dead node first");

        sessions.ensure_all_survived(namespace).await?;
        operator::begin_to_uninstall(cluster).await
    };
    lab::while_stopped(&node, outage).await?;

    operator::gone(cluster).await?;
    eventually("the member to return to the Service with no operator", async || {
        let members = members_in_service(&zk).await?;
        ensure!(members.len() == 3, "it has {members:?}");
        Ok(())
    })
    .await
}

/// On the way, this shows that both replicas run where one node alone takes pods, and that they
/// part when there are more.
async fn move_the_active_operator_to(node: &str, cluster: &Cluster) -> Result<()> {
    let replace = async |pods: &[Pod]| {
        let names = Vec::from_iter(pods.iter().map(|pod| pod.name.as_str())).join(" ");
        cluster.run(&format!("kubectl -n {} delete pods {names}", operator::NAMESPACE)).await?;
        operator::ready(cluster).await
    };
    let others = Vec::from_iter(lab::NODES.into_iter().filter(|other| *other != node)).join(" ");
    let replicas = operator::pods(cluster).await?;
    cluster.run(&format!("kubectl cordon {others}")).await?;
    let gathered = replace(&replicas).await;
    cluster.run(&format!("kubectl uncordon {others}")).await?;
    gathered?;

    let active = operator::active(cluster).await?;
    let mut standbys = operator::pods(cluster).await?;
    standbys.retain(|pod| pod.name != active.name);
    replace(&standbys).await?;
    let nodes = operator::pods(cluster).await?.iter().map(Pod::node).collect::<Result<Vec<_>>>()?;
    ensure!(nodes[0] != nodes[1], "both replicas are on {}", nodes[0]);
    Ok(())
}

/// What the status shows, which the ConfigMap must offer to pods without the namespace.
pub async fn connect_string(zk: &Ensemble<'_>) -> Result<String> {
    let offered = zk.namespace.get("configmap zk-connect").await?["data"]["connectString"].take();
    let shown = zk.object().await?.data["status"]["connectString"].take();
    let shown = shown.as_str().context("there is no connect string")?;
    let expected = shown.replace(&format!(".{}.svc:", zk.namespace.name), ":");
    ensure!(offered == expected, "the ConfigMap has {offered}, and the status has {shown}");
    Ok(shown.to_owned())
}

/// The pods that `zk-client` sends new clients to.
pub async fn members_in_service(zk: &Ensemble<'_>) -> Result<Vec<String>> {
    let Namespace { cluster, name, .. } = zk.namespace;
    let of_the_service = ListParams::default().labels("kubernetes.io/service-name=zk-client");
    let api = Api::<EndpointSlice>::namespaced(cluster.api.clone(), name);
    let endpoints = api.list(&of_the_service).await?.into_iter().flat_map(|slice| slice.endpoints);
    let ready = endpoints.filter(|endpoint| {
        endpoint.conditions.as_ref().is_some_and(|conditions| conditions.ready == Some(true))
    });
    Ok(ready.filter_map(|endpoint| endpoint.target_ref?.name).collect())
}

/// A run of `e2e/clients/JavaSessions.java`.
pub struct Sessions<'a> {
    addresses: &'a [String],
    process: Child,
    printed: Lines<BufReader<ChildStdout>>,
}

impl<'a> Sessions<'a> {
    pub async fn open(addresses: &'a [String]) -> Result<Self> {
        let jars = output(&mut command("bash scripts/zookeeper-jars")).await?;
        let mut java = command("java -XX:TieredStopAtLevel=1");
        java.args(["-cp", &format!("{jars}/*"), "e2e/clients/JavaSessions.java"]);
        java.arg(SESSIONS_PER_ADDRESS.to_string()).args(addresses);
        let mut process = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut printed = BufReader::new(process.stdout.take().context("no output")?).lines();
        ensure!(printed.next_line().await?.as_deref() == Some("open"), "the sessions did not open");
        Ok(Self { addresses, process, printed })
    }

    pub async fn ensure_all_survived(mut self, namespace: &Namespace) -> Result<()> {
        drop(self.process.stdin.take());
        for address in self.addresses {
            let line = self.printed.next_line().await?.context("the Java client failed")?;
            let (disconnected, expired) = line.split_once(' ').context("an odd result")?;
            let result = format!("{disconnected} sessions were cut off and {expired} expired");
            namespace.note(&format!("{result}, of {SESSIONS_PER_ADDRESS} by {address}"));
            ensure!(disconnected != "0" && expired == "0", "by {address}, {result}");
        }
        Ok(())
    }
}
