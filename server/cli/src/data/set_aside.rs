//! `consort set-aside`.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use consort_admin::{EXIT_BAD_CONFIGURATION, EXIT_DISK_FAILURE};
use consort_node::offline::{Directories, SetAsideError};
use jiff::Timestamp;
use serde_json::json;

use crate::exit::failure;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// The member's dataDir
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// Its dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    /// The files go to DIR/set-aside/NAME. A name that was used before moves nothing [default: the time]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// Wait this long for the member to stop
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    wait: u32,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let now = || Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string();
        let name = self.name.unwrap_or_else(now);
        let log = self.log_dir.as_ref().unwrap_or(&self.data_dir);
        let directories = Directories { data: &self.data_dir, log };
        let patience = Duration::from_secs(self.wait.into());
        let places = directories.set_aside(&name, patience).map_err(refusal)?;
        let places = Vec::from_iter(places.iter().map(|place| place.display().to_string()));
        let lines = || places.iter().map(|place| format!("The member's files are in {place}"));
        format.print(&json!({"directories": places}), lines)
    }
}

fn refusal(error: SetAsideError) -> anyhow::Error {
    // The operator may delete a volume that has no room, so nothing else may look like that.
    let has_no_room = match &error {
        SetAsideError::NoRoom { .. } => true,
        SetAsideError::Disk { cause, .. } => cause.kind() == ErrorKind::StorageFull,
        SetAsideError::InUse { .. } => false,
    };
    let code = if has_no_room { EXIT_DISK_FAILURE } else { EXIT_BAD_CONFIGURATION };
    failure(code as u8, error)
}

fn parse_name(text: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    ensure!(
        !text.is_empty() && text.chars().all(is_plain),
        "a name holds only letters, digits, '-' and '_'"
    );
    Ok(text.to_owned())
}
