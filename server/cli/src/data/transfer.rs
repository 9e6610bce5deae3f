//! Reads and writes backups at a location, showing progress.

use std::fmt;
use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use consort_backup::location::{Candidate, Location};
use consort_backup::{Header, ReadError, Reader};
use consort_tree::Znode;
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

use super::DAMAGED;
use crate::exit::{self, failure};
use crate::output;

/// A whole backup.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub location: String,
    /// In hexadecimal, as many JSON readers round numbers that large.
    pub zxid: String,
    pub znodes: u64,
    pub bytes: u64,
    pub taken_at: String,
    #[serde(skip)]
    pub header: Header,
}

impl Report {
    fn new(location: &Location, header: Header, znodes: u64, bytes: u64) -> Self {
        let (location, taken_at) = (location.to_string(), time_of(header).to_string());
        Self { location, zxid: format!("{:#x}", header.zxid), znodes, bytes, taken_at, header }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { location, zxid, taken_at, .. } = self;
        let (znodes, size) = (HumanCount(self.znodes), HumanBytes(self.bytes));
        write!(f, "{location}: {znodes} znodes at zxid {zxid}, {size}, taken {taken_at}")
    }
}

fn time_of(header: Header) -> Timestamp {
    Timestamp::from_second(header.taken_at / 1000).unwrap_or_default()
}

pub fn locate(text: &str) -> Result<Location> {
    Location::parse(text).map_err(|error| failure(exit::USAGE, format!("{text}: {error}")))
}

/// Draws on stderr, if that is a terminal.
pub fn progress(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = ProgressBar::no_length().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// Stores what `write` produces, if it succeeds. It answers with the number of znodes.
pub fn save(
    location: &mut Location,
    header: Header,
    write: impl FnOnce(&mut dyn Write) -> Result<u64>,
) -> Result<Report> {
    let upload = location.create(header);
    let context = || format!("cannot write {location}");
    let mut upload = upload.map_err(flatten).with_context(context)?;
    let bar = progress("{spinner} writing {bytes}");
    let mut out = ErrorKeepingWriter { out: bar.wrap_write(&mut upload), failure: None };
    let znodes = write(&mut out);
    if let Some(error) = out.failure {
        return Err(flatten(error)).with_context(context);
    }
    let znodes = znodes?;
    upload.commit().map_err(flatten).with_context(context)?;
    Ok(Report::new(location, header, znodes, bar.position()))
}

/// What to do with a folder that holds backups of more than one ensemble.
#[derive(Clone, Copy)]
pub enum IfMixed {
    /// The newest may be of an ensemble that was made anew, and hold nothing.
    Refuse,
    TakeNewest,
}

/// The backup that `text` names, or the newest in the folder that it names.
pub fn find(text: &str, if_mixed: IfMixed) -> Result<Location> {
    let mut location = locate(text)?;
    if !location.is_folder() {
        return Ok(location);
    }
    let candidates = location.candidates().map_err(flatten);
    let candidates = candidates.with_context(|| format!("cannot read {location}"))?;
    let Some(newest) = candidates.last() else {
        bail!("cannot read {location}: the folder holds no consort-*.backup file");
    };
    if candidates.len() > 1 {
        let list = Vec::from_iter(candidates.iter().rev().map(describe)).join("\n  ");
        let message = format!(
            "{location} holds backups of several ensembles, so a restore needs the name of one \
             file in it. The newest of each:\n  {list}"
        );
        match if_mixed {
            IfMixed::Refuse => bail!(failure(exit::USAGE, message)),
            IfMixed::TakeNewest => output::note(format!("warning: {message}")),
        }
    }
    location.choose(newest);
    Ok(location)
}

fn describe(Candidate { name, header, bytes }: &Candidate) -> String {
    let name = output::one_line(name.as_bytes());
    let made = if header.is_import() { "imported" } else { "taken" };
    format!("{name} ({}, {made} {})", HumanBytes(*bytes), time_of(*header))
}

/// Reads a whole backup. What `visit` was given counts only if this succeeds.
pub fn load(location: &Location, visit: impl FnMut(Znode) -> Result<(), String>) -> Result<Report> {
    let opened = location.open().map_err(flatten);
    let (source, bytes) = opened.with_context(|| format!("cannot read {location}"))?;
    let bar = progress("reading {wide_bar} {bytes}/{total_bytes}");
    bar.set_length(bytes);
    let report = Reader::new(bar.wrap_read(source)).and_then(|reader| {
        let header = reader.header();
        Ok(Report::new(location, header, reader.visit(visit)?, bar.position()))
    });
    report.map_err(|error| match error {
        ReadError::Source(error) => flatten(error).context(format!("cannot read {location}")),
        error => failure(DAMAGED, format!("{location}: {error}")),
    })
}

/// The message of an S3 error already includes those of its causes.
fn flatten(error: io::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}

/// Keeps a write's error, which would otherwise come back as that of whatever was writing.
struct ErrorKeepingWriter<W> {
    out: W,
    failure: Option<io::Error>,
}

impl<W: Write> Write for ErrorKeepingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes).map_err(|error| self.failure.insert(error).kind())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Copies to `copy` whatever is read from `source`.
pub struct Tee<R, W> {
    pub source: R,
    pub copy: W,
}

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..count]).map(|()| count)
    }
}
