use std::collections::BTreeSet;
use std::io::Write;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use consort_operator::api::{self, OPERATOR};
use consort_operator::controller::{self, Options};
use consort_operator::pki::Certificate;
use consort_operator::render::Installation;
use tracing_subscriber::EnvFilter;

/// Runs Consort ensembles on Kubernetes
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Reconcile Ensembles
    Run(Run),
    /// Print the definition of the Ensemble resource
    Crd,
}

#[derive(clap::Args)]
struct Run {
    /// The image of members whose spec names none
    #[arg(long)]
    image: String,
    /// The operator's own namespace, which holds its lease
    #[arg(long, env = "POD_NAMESPACE")]
    namespace: String,
    /// This replica's name
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// The lease that replicas compete for
    #[arg(long, default_value = OPERATOR)]
    lease: String,
    /// Serve only these namespaces
    #[arg(long, value_name = "NAMESPACE,...", value_delimiter = ',')]
    watch: Vec<String>,
    /// Read nodes' zones, to warn when one zone holds a quorum
    #[arg(long)]
    read_nodes: bool,
    /// The port of /metrics and /healthz
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Which lines to log, as in RUST_LOG
    #[arg(long, env = "RUST_LOG", default_value = "info")]
    log_level: String,
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Crd => Ok(std::io::stdout().write_all(api::crd_yaml()?.as_bytes())?),
        Command::Run(run) => operate(run),
    }
}

#[tokio::main(worker_threads = 2)]
async fn operate(run: Run) -> Result<()> {
    let Run { image, namespace, identity, lease, watch, read_nodes, port, .. } = run;
    // The controller's own span would open every line with much that is always the same.
    let filter = EnvFilter::try_new(format!("kube_runtime=warn,{}", run.log_level))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter);
    match run.log_format {
        LogFormat::Text => logs.with_ansi(false).with_target(false).init(),
        LogFormat::Json => logs.json().init(),
    }
    // It fails only if a provider is installed already.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let installation = Installation {
        image,
        namespace,
        cluster_domain: cluster_domain(),
        cluster: cluster_identity(),
    };
    controller::run(Options { installation, namespaces: watch, read_nodes, identity, lease, port })
        .await
}

/// The kubelet puts `svc.DOMAIN` in every pod's search list.
fn cluster_domain() -> String {
    let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let searched = resolver.lines().filter(|line| line.starts_with("search"));
    let domain = searched.flat_map(str::split_whitespace).find_map(|it| it.strip_prefix("svc."));
    domain.unwrap_or("cluster.local").trim_end_matches('.').to_owned()
}

/// The API server's roots, which unlike the UID of `kube-system` take no right to read.
fn cluster_identity() -> BTreeSet<String> {
    let roots = std::fs::read_to_string("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt");
    Certificate::all(&roots.unwrap_or_default()).map(|root| root.fingerprint).collect()
}
