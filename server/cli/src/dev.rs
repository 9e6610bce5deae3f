//! `consort dev`: three members on loopback, in one process.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use consort_config::Config;
use consort_node::Member;
use futures::FutureExt;
use futures::future::try_join_all;

use crate::output;
use crate::serve::{LogFormat, block_on, fatal_error, start_logging, stop_requested};

const IDS: [u8; 3] = [1, 2, 3];
const READY_CHECK: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Args {
    /// The first of three consecutive client ports
    #[arg(long, default_value_t = 2181, value_parser = clap::value_parser!(u16).range(1..=65533))]
    port: u16,
    /// Keep the data here; by default it is deleted at the end
    #[arg(long)]
    data_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let scratch = tempfile::Builder::new().prefix("consort-dev-").tempdir()?;
    let root = args.data_dir.as_deref().unwrap_or(scratch.path());
    let peer_ports = free_ports().context("cannot find ports for the members to talk on")?;
    let client_port = |id: u8| args.port + u16::from(id - 1);
    start_logging("warn", LogFormat::Text);
    block_on(None, async {
        let stop = stop_requested()?.shared();
        let mut members = Vec::new();
        for id in IDS {
            let config = config(id, root, client_port, &peer_ports).map_err(fatal_error)?;
            members.push(Member::start(config).await.map_err(fatal_error)?);
        }
        let handles: Vec<_> = members.iter().map(|member| member.handle().clone()).collect();
        let hosts = IDS.map(|id| format!("127.0.0.1:{}", client_port(id))).join(",");
        let announce = async {
            while !handles.iter().all(|member| member.status().serving) {
                tokio::time::sleep(READY_CHECK).await;
            }
            output::raw(format!("{hosts}\n").as_bytes())?;
            output::note(format_args!(
                "Three members are serving, with their data in {}. Ctrl-C stops them. Try:\n  \
                 consort --server {hosts} status",
                root.display()
            ));
            std::future::pending().await
        };
        let running = try_join_all(members.into_iter().map(|member| member.run(stop.clone())));
        tokio::select! {
            outcome = running => outcome.map(drop).map_err(fatal_error),
            outcome = announce => outcome,
        }
    })
}

fn free_ports() -> std::io::Result<Vec<u16>> {
    let held = IDS.map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let held: Vec<_> = held.into_iter().collect::<Result<_, _>>()?;
    held.iter().map(|listener| Ok(listener.local_addr()?.port())).collect()
}

fn config(
    id: u8,
    root: &Path,
    client_port: impl Fn(u8) -> u16,
    peers: &[u16],
) -> Result<Config, consort_config::Error> {
    let settings = [
        ("dataDir", root.join(id.to_string()).display().to_string()),
        ("maxClientCnxns", "0".to_owned()),
        ("4lw.commands.whitelist", "*".to_owned()),
        ("admin.enableServer", "false".to_owned()),
    ];
    let line = |(id, port): (u8, &u16)| {
        (format!("server.{id}"), format!("127.0.0.1:{port}:1;127.0.0.1:{}", client_port(id)))
    };
    let lines = IDS.into_iter().zip(peers).map(line);
    Config::from_pairs(lines.chain(settings.map(|(key, value)| (key.to_owned(), value))), Some(id))
}
