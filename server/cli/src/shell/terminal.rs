//! Line editing and history.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Behavior, CompletionType, Config, Editor, ExternalPrinter};
use tokio::task::spawn_blocking;
use zookeeper_client::Client;

use super::completion::Completion;
use crate::output::{self, printable};
use crate::znode::Watches;

pub struct Terminal {
    /// Lent to a thread while that reads a line.
    editor: Option<Editor<Completion, DefaultHistory>>,
    /// Prints above the line being typed. A dumb terminal has none.
    printer: Option<Box<dyn ExternalPrinter>>,
    prompt: String,
    history: Option<PathBuf>,
}

impl Terminal {
    pub fn open(server: &str) -> Result<Self> {
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List)
            .history_ignore_space(true)
            .max_history_size(1000)?;
        let mut editor = Editor::with_config(config.build())?;
        let history = history_file();
        if let Some(file) = &history {
            // There is none at first.
            editor.load_history(file).ok();
        }
        let printer = editor.create_external_printer().ok().map(|p| Box::new(p) as Box<_>);
        Ok(Self { editor: Some(editor), printer, prompt: prompt(server), history })
    }

    /// Reads a line, printing watch events meanwhile. `None` at the end of input.
    pub async fn read(&mut self, client: &Client, watches: &mut Watches) -> Result<Option<String>> {
        let mut editor = self.editor.take().context("the terminal is gone")?;
        editor.set_helper(Some(Completion::new(client.clone())));
        let prompt = self.prompt.clone();
        let reading = spawn_blocking(move || (editor.readline(&prompt), editor));
        let print = |event: String| match &mut self.printer {
            Some(printer) => Ok(printer.print(format!("{}\n", printable(event.as_bytes())))?),
            None => output::line(event),
        };
        let (line, editor) = watches.during(reading, print).await??;
        let editor = self.editor.insert(editor);
        let line = match line {
            Err(ReadlineError::Eof) => return Ok(None),
            Err(ReadlineError::Interrupted) => String::new(),
            line => line?,
        };
        let holds_password = line.contains("addauth");
        if !holds_password
            && editor.add_history_entry(&line)?
            && let Some(file) = &self.history
        {
            // A member's container has nowhere to keep it.
            editor.append_history(file).ok();
        }
        Ok(Some(line))
    }
}

/// The first server, and the chroot.
fn prompt(server: &str) -> String {
    let (hosts, chroot) = server.split_at(server.find('/').unwrap_or(server.len()));
    match hosts.split_once(',') {
        Some((first, _)) => format!("{first},…{chroot}> "),
        None => format!("{server}> "),
    }
}

fn history_file() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let dir = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("consort");
    fs::create_dir_all(&dir).ok()?;
    Some(dir.join("history"))
}
