//! Results go to stdout and messages to stderr, and nothing stored reaches a terminal raw.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

/// Whoever reads stdout has seen enough, which is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ClosedPipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints `value` as JSON, or else the lines that `text` makes.
    pub fn print<L>(self, value: &impl Serialize, text: impl FnOnce() -> L) -> Result<()>
    where
        L: IntoIterator<Item: Display>,
    {
        match self {
            Self::Text => lines(text()),
            Self::Json => json(value),
        }
    }
}

fn write(results: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match results(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints bytes as they are.
pub fn raw(bytes: &[u8]) -> Result<()> {
    write(|out| out.write_all(bytes))
}

pub fn line(line: impl Display) -> Result<()> {
    lines([line])
}

pub fn lines(lines: impl IntoIterator<Item: Display>) -> Result<()> {
    let mut lines = lines.into_iter().map(|line| line.to_string());
    write(|out| lines.try_for_each(|line| writeln!(out, "{}", printable(line.as_bytes()))))
}

/// Prints one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    line(to_json(value)?)
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    // JSON itself lets DEL and the C1 controls through.
    for c in serde_json::to_string(value)?.chars() {
        if c.is_control() {
            write!(text, "\\u{:04x}", u32::from(c))?;
        } else {
            text.push(c);
        }
    }
    Ok(text)
}

/// A stored value as a field of a JSON object.
#[derive(Serialize)]
pub enum Data<'a> {
    #[serde(rename = "data")]
    Text(&'a str),
    #[serde(rename = "dataBase64")]
    Binary(String),
}

impl<'a> From<&'a [u8]> for Data<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::Binary(BASE64_STANDARD.encode(bytes)), Self::Text)
    }
}

/// Prints a message. A closed stderr is no reason to fail.
pub fn note(message: impl Display) {
    let line = format!("{}\n", printable(message.to_string().as_bytes()));
    io::stderr().write_all(line.as_bytes()).ok();
}

/// Escapes whatever a terminal would act on, but for line feeds and tabs, and invalid UTF-8.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    escape(bytes, |c| !c.is_control() || c == '\n' || c == '\t')
}

/// Escapes `bytes` into one line, which `printf %b` turns back into them.
pub fn one_line(bytes: &[u8]) -> Cow<'_, str> {
    escape(bytes, |c| !c.is_control() && c != '\\')
}

fn escape(bytes: &[u8], harmless: fn(char) -> bool) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && text.chars().all(harmless)
    {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                c if harmless(c) => text.push(c),
                c => write!(text, "{}", c.to_string().as_bytes().escape_ascii()).unwrap_or(()),
            }
        }
        write!(text, "{}", chunk.invalid().escape_ascii()).unwrap_or(());
    }
    text.into()
}

/// Aligns `rows` in columns: the first `words` of them to the left, and the rest to the right.
pub fn table(rows: &[Vec<String>], words: usize) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<_> = (0..).map_while(width).collect();
    let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
        if column < words { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
    };
    let align = |row: &Vec<String>| {
        let cells: Vec<_> = row.iter().zip(&widths).enumerate().map(pad).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(align).collect()
}
