//! Watches that commands leave behind, and their events.

use anyhow::{Context, Result};
use serde::Serialize;
use zookeeper_client::{AddWatchMode, EventType, OneshotWatcher, WatchedEvent};

use super::Scope;
use crate::output::{self, Data, Format};
use crate::session::{Subscription, check_session_alive};

#[derive(clap::Args)]
pub struct AddWatch {
    /// Whether to watch the nodes below it too
    #[arg(short, value_enum, ignore_case = true, default_value = "PERSISTENT_RECURSIVE")]
    mode: Mode,
    path: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum Mode {
    Persistent,
    PersistentRecursive,
}

impl AddWatch {
    pub async fn run(self, scope: Scope<'_>) -> Result<Watch> {
        let (mode, watch): (_, fn(_, _) -> _) = match self.mode {
            Mode::Persistent => (AddWatchMode::Persistent, Watch::Persistent),
            Mode::PersistentRecursive => {
                (AddWatchMode::PersistentRecursive, Watch::PersistentRecursive)
            }
        };
        let subscription = Subscription::new(scope.client, &self.path, mode).await;
        let subscription = subscription.with_context(|| self.path.clone())?;
        if scope.is_one_shot {
            output::note(format_args!("Watching {}", self.path));
        }
        Ok(watch(self.path, subscription))
    }
}

/// A watch, with the path that it is on.
pub enum Watch {
    Data(String, OneshotWatcher),
    Children(String, OneshotWatcher),
    Persistent(String, Subscription),
    PersistentRecursive(String, Subscription),
}

/// The kinds of watch that `removewatches` tells apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Data,
    Children,
    Persistent,
    PersistentRecursive,
}

impl Kind {
    /// Whether it outlasts its first event.
    pub fn is_persistent(self) -> bool {
        matches!(self, Self::Persistent | Self::PersistentRecursive)
    }
}

impl Watch {
    /// The node that it was set on.
    pub fn path(&self) -> &str {
        match self {
            Self::Data(path, _) | Self::Children(path, _) => path,
            Self::Persistent(path, _) | Self::PersistentRecursive(path, _) => path,
        }
    }

    /// What it watches, and for how long.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Data(..) => Kind::Data,
            Self::Children(..) => Kind::Children,
            Self::Persistent(..) => Kind::Persistent,
            Self::PersistentRecursive(..) => Kind::PersistentRecursive,
        }
    }

    /// Waits for an event, and returns the watch with it unless that used it up.
    pub async fn next(mut self) -> Result<(WatchedEvent, Option<Self>)> {
        match self {
            Self::Data(_, watcher) | Self::Children(_, watcher) => {
                Ok((check_session_alive(watcher.changed().await)?, None))
            }
            Self::Persistent(ref path, ref mut subscription)
            | Self::PersistentRecursive(ref path, ref mut subscription) => loop {
                match subscription.next().await? {
                    Some(event) => return Ok((event, Some(self))),
                    None => output::note(format_args!(
                        "consort: reconnected; events of {path} may have been missed"
                    )),
                }
            },
        }
    }
}

pub struct Event {
    pub kind: EventType,
    pub path: String,
    /// The node's value, if that was read.
    pub data: Option<Vec<u8>>,
}

impl From<WatchedEvent> for Event {
    fn from(event: WatchedEvent) -> Self {
        Self { kind: event.event_type, path: event.path, data: None }
    }
}

impl Event {
    pub fn render(&self, format: Format) -> Result<String> {
        #[derive(Serialize)]
        struct Json<'a> {
            event: String,
            path: &'a str,
            #[serde(flatten)]
            data: Option<Data<'a>>,
        }
        let Self { kind, path, data } = self;
        Ok(match (format, data.as_deref()) {
            (Format::Text, None) => format!("{kind}\t{path}"),
            (Format::Text, Some(data)) => format!("{kind}\t{path}\t{}", output::one_line(data)),
            (Format::Json, data) => output::to_json(&Json {
                event: kind.to_string(),
                path,
                data: data.map(Data::from),
            })?,
        })
    }
}
