//! The command line of `consort-operator`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result};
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
    /// How to write log lines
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
        Command::Crd => print_crd(),
        Command::Run(run) => operate(run),
    }
}

fn print_crd() -> Result<()> {
    let yaml = api::crd_yaml()?;
    std::io::stdout().write_all(yaml.as_bytes()).context("cannot print the definition")
}

#[tokio::main(worker_threads = 2)]
async fn operate(run: Run) -> Result<()> {
    start_logging(&run.log_level, run.log_format)?;
    let Run { image, namespace, identity, lease, watch, read_nodes, port, .. } = run;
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

fn start_logging(level: &str, format: LogFormat) -> Result<()> {
    // The controller's own span would open every line with much that is always the same.
    let filter = EnvFilter::try_new(format!("kube_runtime=warn,{level}"))
        .with_context(|| format!("cannot use the log level {level:?}"))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter);
    match format {
        LogFormat::Text => logs.with_ansi(false).with_target(false).init(),
        LogFormat::Json => logs.json().init(),
    }
    Ok(())
}

/// The cluster's DNS domain. The kubelet puts `svc.DOMAIN` in every pod's search list.
fn cluster_domain() -> String {
    let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let searched = resolver.lines().filter(|line| line.starts_with("search"));
    let domain = searched.flat_map(str::split_whitespace).find_map(|it| it.strip_prefix("svc."));
    domain.unwrap_or("cluster.local").trim_end_matches('.').to_owned()
}

/// Identifies the cluster by its API server's roots. The UID of `kube-system` is the usual choice,
/// but reading that takes a cluster-wide permission.
fn cluster_identity() -> BTreeSet<String> {
    let roots = std::fs::read_to_string("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt");
    Certificate::all(&roots.unwrap_or_default()).map(|root| root.fingerprint).collect()
}
