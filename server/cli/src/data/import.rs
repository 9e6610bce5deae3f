//! `consort import`.

use std::path::PathBuf;

use anyhow::Result;
use consort_backup::Header;
use consort_backup::import::{Error, Import, Options, Summary};
use indicatif::HumanCount;
use serde_json::json;

use super::DAMAGED;
use super::transfer::{self, Report};
use crate::exit::{self, failure};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// ZooKeeper's dataDir, which is only read
    #[arg(value_name = "ZOOKEEPER_DATA_DIR")]
    data_dir: PathBuf,
    /// The backup to write: a file or s3://BUCKET/KEY, or a folder if it ends in /
    #[arg(long, value_name = "FILE")]
    out: String,
    /// ZooKeeper's dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// Accept a directory that has snapshots and no log
    #[arg(long)]
    snapshot_only: bool,
    /// Carry on when ZooKeeper's digests show that the tree is not the one that it had
    #[arg(long)]
    ignore_digest: bool,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let Self { data_dir, out, log_dir, snapshot_only, ignore_digest } = self;
        let mut location = transfer::locate(&out)?;
        let import = read(&Options { data_dir, log_dir, snapshot_only, ignore_digest })?;
        let summary = import.summary();
        summary.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        for quota in &summary.exceeded_quotas {
            output::note(format!(
                "warning: {quota}, so Consort will refuse writes that count against it. Raise the \
                 limit, or serve with enforceQuota=false"
            ));
        }

        let header = Header::now(0, summary.zxid);
        let report = transfer::save(&mut location, header, |out| Ok(import.write(out, header)?))?;
        let mut json = json!(report);
        json["sessionsEnded"] = json!(summary.sessions_ended);
        json["ephemeralsDropped"] = json!(summary.ephemerals_dropped);
        json["ttlNodes"] = json!(summary.ttl_nodes);
        json["digestMatches"] = json!(summary.digest_matches);
        let exceeded = summary.exceeded_quotas.iter().map(|quota| {
            json!({"path": quota.path, "unit": quota.unit, "used": quota.used, "limit": quota.limit})
        });
        json["exceededQuotas"] = exceeded.collect();
        json["warnings"] = json!(summary.warnings);
        format.print(&json, || describe(summary, &report))
    }
}

fn read(options: &Options) -> Result<Import> {
    let bar = transfer::progress("{spinner} reading {wide_msg}");
    let import = Import::read(options, |path| {
        bar.set_message(output::one_line(path.as_os_str().as_encoded_bytes()).into_owned());
    });
    import.map_err(|error| match error {
        Error::Damaged { .. } => failure(DAMAGED, error),
        _ => failure(exit::FAILURE, error),
    })
}

fn describe(summary: &Summary, report: &Report) -> Vec<String> {
    let start = summary.snapshot.as_ref().map(|path| path.display().to_string());
    let start = start.unwrap_or_else(|| "an empty tree".into());
    let [transactions, sessions, ephemerals, ttl_nodes] = [
        summary.transactions,
        summary.sessions_ended,
        summary.ephemerals_dropped,
        summary.ttl_nodes,
    ]
    .map(HumanCount);
    let lines = [
        Some(format!("Replayed {transactions} transactions over {start}")),
        (summary.digest_matches == Some(true))
            .then(|| "The tree has the digest that ZooKeeper recorded".into()),
        Some(format!("Ended {sessions} sessions, and dropped their {ephemerals} ephemeral znodes")),
        (summary.ttl_nodes > 0).then(|| {
            format!("Kept {ttl_nodes} TTL znodes: serve them with extendedTypesEnabled=true")
        }),
        Some(format!("Wrote {report}")),
    ];
    lines.into_iter().flatten().collect()
}
