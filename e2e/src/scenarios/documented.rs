//! The examples of `docs/clients.md`, run as they are written there.

use std::fs;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;
use tokio::process::Command;

use super::sessions::connect_string;
use crate::harness::{Ensemble, JAVA, Namespace, classpath, command, eventually, output};

const PAGE: &str = include_str!("../../../docs/clients.md");
const JAVA_PROGRAM: &str = include_str!("../../clients/Documented.java.in");

/// An `auth` ACL is stored as the identities of the client that sets it.
const KAZOO_PRINTS_IDENTITIES: &str = "
from kazoo.security import CREATOR_ALL_ACL
acl, _ = zk.get_acls(zk.create('/kazoo-', acl=CREATOR_ALL_ACL, sequence=True))
print(*sorted(entry.id.scheme for entry in acl))
";

pub async fn java_curator_and_kazoo_connect_as_the_manual_says(
    namespace: &Namespace,
) -> Result<()> {
    let zk = start_the_ensemble(namespace).await?;
    let pod = ApplicationPod::beside(&zk).await?;

    let classpath = compile_the_java_examples(namespace).await?;
    let (tls, sasl) = (example("Java with TLS", "text")?, example("Java with SASL", "text")?);
    for (address, options, identities) in [
        ("connectString", String::new(), "ip"),
        ("connectString", sasl.to_owned(), "ip sasl"),
        ("secureConnectString", tls.to_owned(), "ip x509"),
        ("secureConnectString", format!("{tls}{sasl}"), "ip sasl x509"),
    ] {
        let mut java = pod.command(address, JAVA)?;
        java.env("JAVA_TOOL_OPTIONS", &options).args(["-cp", &classpath, "Documented"]);
        let printed = output(&mut java).await?;
        ensure!(
            printed.lines().eq([identities, identities]),
            "with the options {options:?}, Java and Curator had the identities {printed:?}"
        );
    }

    let kazoo = async |address: &str, heading: &str, sequel: &str| {
        let mut python = pod.command(address, "bash scripts/with-tools python -c")?;
        output(python.arg(format!("{}{sequel}", example(heading, "python")?))).await
    };
    let children = kazoo("connectString", "kazoo", "print(*zk.get_children('/'))").await?;
    ensure!(children == "zookeeper", "kazoo listed {children:?}");
    let identities =
        kazoo("secureConnectString", "kazoo with TLS and SASL", KAZOO_PRINTS_IDENTITIES).await?;
    ensure!(identities == "sasl x509", "kazoo had the identities {identities:?}");
    Ok(())
}

/// The first block of code in this language after a heading of the page.
fn example(heading: &str, language: &str) -> Result<&'static str> {
    let find = || {
        let (_, section) = PAGE.split_once(&format!("# {heading}\n"))?;
        let (_, block) = section.split_once(&format!("```{language}\n"))?;
        Some(block.split_once("```")?.0)
    };
    find().with_context(|| format!("the page has no {language} under '{heading}'"))
}

async fn start_the_ensemble(namespace: &Namespace) -> Result<Ensemble<'_>> {
    const HEADING: &str = "Turning on TLS and SASL";
    let in_the_namespace =
        format!(r#"kubectl() {{ command kubectl --namespace {} "$@"; }}"#, namespace.name);
    let script = format!("{in_the_namespace}\n{}", example(HEADING, "sh")?);
    output(namespace.cluster.command("bash -ec").arg(script)).await?;

    let spec = example(HEADING, "yaml")?.replace('\n', "\n  ");
    let manifest = format!(
        "apiVersion: consort.dev/v1alpha1\nkind: Ensemble\nmetadata: {{name: zk}}\n\
         spec:\n  replicas: 1\n  {spec}"
    );
    namespace.submit("apply", &manifest).await?;
    let zk = Ensemble { namespace, name: "zk" };
    zk.ready().await?;
    Ok(zk)
}

/// Returns the classpath that runs them.
async fn compile_the_java_examples(namespace: &Namespace) -> Result<String> {
    let program = JAVA_PROGRAM
        .replace("@JAVA@", example("Java", "java")?)
        .replace("@CURATOR@", example("Curator", "java")?);
    let source = namespace.directory.join("Documented.java");
    fs::write(&source, program)?;
    let jars = classpath(&["3.9.5", "curator"]).await?;
    output(command("javac -proc:none -cp").arg(&jars).arg(source)).await?;
    Ok(format!("{}:{jars}", namespace.directory.display()))
}

/// Stands in for the page's pod, as the lab has no image with Java or Python. Its programs get the
/// pod's variables, and see each Secret's keys as files under `/srv`.
struct ApplicationPod {
    mounts: std::path::PathBuf,
    addresses: Value,
    password: String,
    /// The first entry of a pod's DNS search list.
    search_domain: String,
}

impl ApplicationPod {
    async fn beside(zk: &Ensemble<'_>) -> Result<Self> {
        let namespace = zk.namespace;
        let mounts = namespace.directory.join("mounts");
        for name in ["zk-client-tls", "zk-login", "zk-users"] {
            let secret: Secret =
                serde_json::from_value(namespace.get(&format!("secret {name}")).await?)?;
            fs::create_dir_all(mounts.join(name))?;
            for (key, value) in secret.data.unwrap_or_default() {
                fs::write(mounts.join(name).join(key), value.0)?;
            }
        }
        let password = fs::read_to_string(mounts.join("zk-users/app"))?;
        let addresses = namespace.get("configmap zk-connect").await?["data"].take();

        // The examples do not retry, and a new pod's name takes a moment to appear in DNS.
        let voter = connect_string(zk).await?;
        eventually("the voter's name to resolve", async || {
            Ok(tokio::net::TcpStream::connect(&voter).await?)
        })
        .await?;
        let search_domain = format!("{}.svc.cluster.local", namespace.name);
        Ok(Self { mounts, addresses, password, search_domain })
    }

    /// A command whose `ZOOKEEPER_CONNECT` is this key of the ConfigMap.
    fn command(&self, key: &str, line: &str) -> Result<Command> {
        let hosts = self.addresses[key].as_str().with_context(|| format!("there is no {key}"))?;
        let mut program = command("timeout 120 unshare --mount sh -c");
        program.arg(format!(r#"mount --bind "$0" /srv && exec {line} "$@""#)).arg(&self.mounts);
        program.env("ZOOKEEPER_CONNECT", hosts).env("ZOOKEEPER_PASSWORD", &self.password);
        program.env("LOCALDOMAIN", &self.search_domain);
        Ok(program)
    }
}
