//! `consort restore` and `consort recover`.

use std::path::PathBuf;

use anyhow::Result;
use consort_node::offline::{Directories, Seed, SeedError};
use consort_tree::Builder;
use consort_zab::Zxid;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::transfer::{self, IfMixed};
use crate::exit::{self, failure};
use crate::output::Format;
use crate::serve::fatal_error;

#[derive(clap::Args)]
pub struct Restore {
    /// A file or s3://BUCKET/KEY, or a folder of one ensemble's backups for the newest
    #[arg(value_name = "FILE")]
    location: String,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct Recover {
    #[command(flatten)]
    target: Target,
    /// Only say how far this member got, to find the best survivor
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
struct Target {
    /// The member's dataDir
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Its dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// Begin beyond this zxid too, as is needed only if the clock is wrong
    #[arg(long, value_name = "ZXID", value_parser = parse_zxid)]
    after_zxid: Option<Zxid>,
}

impl Target {
    fn directories(&self) -> Directories<'_> {
        Directories { data: &self.data_dir, log: self.log_dir.as_ref().unwrap_or(&self.data_dir) }
    }

    fn floor(&self) -> Zxid {
        self.after_zxid.unwrap_or_default()
    }

    /// Adds `seed` to what is said of its source.
    fn announce(&self, seed: &Seed, mut json: Value, source: String, format: Format) -> Result<()> {
        let (dir, ensemble) = (self.data_dir.display(), format!("{:016x}", seed.ensemble));
        json["ensemble"] = json!(ensemble);
        json["beginsAfterZxid"] = json!(seed.zxid.to_string());
        let lines = [
            source,
            format!("{dir} is now the seed of ensemble {ensemble}, after zxid {}", seed.zxid),
            "Start this member first, then the others with empty data directories".to_owned(),
        ];
        format.print(&json, || lines)
    }
}

impl Restore {
    pub fn run(self, format: Format) -> Result<()> {
        let (target, mut tree) = (&self.target, Builder::new());
        target.directories().require_empty().map_err(refusal)?;
        let location = transfer::find(&self.location, IfMixed::Refuse)?;
        let report = transfer::load(&location, |z| tree.add(z).map_err(|e| e.to_string()))?;
        let seed = while_showing("writing the seed", || {
            target.directories().restore(&tree.finish(), report.header, target.floor())
        })?;
        target.announce(&seed, json!(report), format!("Restored {report}"), format)
    }
}

impl Recover {
    pub fn run(self, format: Format) -> Result<()> {
        let target = &self.target;
        let survivor = while_showing("reading the data", || target.directories().survivor())?;
        let (zxid, counts) = (survivor.zxid(), survivor.counts());
        let json = json!({
            "zxid": zxid.to_string(),
            "znodes": counts.znodes,
            "sessions": counts.sessions,
            "ephemerals": counts.ephemerals,
        });
        let [znodes, sessions, ephemerals] =
            [counts.znodes, counts.sessions, counts.ephemerals].map(|n| HumanCount(n as u64));
        let found = format!("Found {znodes} znodes at zxid {zxid}");
        if self.dry_run {
            return format.print(&json, || [found]);
        }
        let seed = while_showing("writing the seed", || survivor.recover(target.floor()))?;
        let ended = format!("Ended {sessions} sessions, with their {ephemerals} ephemeral znodes");
        target.announce(&seed, json, format!("{found}\n{ended}"), format)
    }
}

fn while_showing<T>(step: &str, work: impl FnOnce() -> Result<T, SeedError>) -> Result<T> {
    let _spinner = transfer::progress(&format!("{{spinner}} {step}"));
    work().map_err(refusal)
}

fn refusal(error: SeedError) -> anyhow::Error {
    match error {
        SeedError::Fatal(fatal) => fatal_error(fatal),
        SeedError::NotEmpty { .. } => failure(exit::NOT_EMPTY, error),
        _ => failure(exit::FAILURE, error),
    }
}

/// Hexadecimal after `0x`, as `srvr` prints it, or else decimal.
fn parse_zxid(text: &str) -> Result<Zxid> {
    let hex = text.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16));
    Ok(Zxid(hex.unwrap_or_else(|| text.parse())?))
}
