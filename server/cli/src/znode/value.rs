//! Values on their way in and out.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Read, stdin, stdout};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use zookeeper_client::{Error as ZkError, Stat};

use super::{Scope, stat};
use crate::client_error::is_connection_loss;
use crate::exit::{self, failure};
use crate::output::{self, Data, Format};

/// Far past what any server is set to take.
const LARGEST: u64 = 64 << 20;
/// Near enough to the default `jute.maxbuffer` for a request to exceed it.
const NEAR_MAX_BUFFER: usize = 1_000_000;

#[derive(clap::Args)]
#[group(skip)]
pub struct Source {
    /// The value, or - to read it from standard input
    #[arg(allow_negative_numbers = true)]
    data: Option<OsString>,
    /// Read the value from this file
    #[arg(short, long, conflicts_with = "data")]
    file: Option<PathBuf>,
}

impl Source {
    /// `None` if no value was given.
    pub fn read(self, stdin_is_free: bool) -> Result<Option<Vec<u8>>> {
        let file = match (self.data, self.file) {
            (None, None) => return Ok(None),
            (Some(data), _) if data != "-" => return Ok(Some(data.into_vec())),
            (_, file) => file.filter(|file| file.as_os_str() != "-"),
        };
        let value = match file {
            Some(file) => File::open(&file)
                .map_err(Into::into)
                .and_then(read_all)
                .with_context(|| format!("cannot read {}", file.display())),
            None if stdin_is_free => read_all(stdin()).context("cannot read standard input"),
            None => Err(failure(exit::USAGE, "the shell is using standard input; use --file")),
        };
        value.map(Some)
    }
}

fn read_all(source: impl Read) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    let size = source.take(LARGEST + 1).read_to_end(&mut value)?;
    ensure!(size as u64 <= LARGEST, "a value is limited to {} MiB", LARGEST >> 20);
    Ok(value)
}

/// Explains a failed write. A server's only answer to one that is too large is to hang up.
pub fn write_error(error: ZkError, path: &str, value: &[u8]) -> anyhow::Error {
    let size = value.len();
    let context = if is_connection_loss(&error) && size >= NEAR_MAX_BUFFER {
        format!("{path}: {size} bytes may be more than the server's jute.maxbuffer allows")
    } else {
        path.to_owned()
    };
    anyhow::Error::new(error).context(context)
}

/// Prints a value: byte for byte into a file or pipe, and escaped to a terminal.
pub fn print(
    scope: Scope,
    path: &str,
    data: &[u8],
    stat: &Stat,
    options: ReadOptions,
) -> Result<()> {
    #[derive(Serialize)]
    struct Json<'a> {
        path: &'a str,
        #[serde(flatten)]
        data: Data<'a>,
        stat: serde_json::Value,
    }
    if scope.format == Format::Json {
        return output::json(&Json { path, data: data.into(), stat: stat::json(stat) });
    }
    let line = data.strip_suffix(b"\n").unwrap_or(data);
    if stdout().is_terminal() {
        output::line(output::printable(line))?;
    } else if options.stat || options.watch || !scope.is_one_shot {
        output::raw(&[line, b"\n"].concat())?;
    } else {
        output::raw(data)?;
    }
    output::lines(stat::lines_if(options.stat, stat))
}

/// What may follow a result.
#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct ReadOptions {
    /// Print the node's metadata too
    #[arg(short)]
    pub stat: bool,
    /// Then wait for a change, and print its event
    #[arg(short)]
    pub watch: bool,
}
