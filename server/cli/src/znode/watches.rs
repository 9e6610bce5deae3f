//! The watches of one session, whose events are reported as zkCli reports them.
//!
//! The server sends one notification for a change, however many of a session's watches it
//! triggers, and zkCli prints one line for it. The client library hands a copy to each watch, so
//! the copies are merged here.

use std::collections::{HashMap, HashSet};
use std::iter::from_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::stream::{self, LocalBoxStream, SelectAll, Stream, StreamExt};
use zookeeper_client::WatchedEvent;

use super::events::{Event, Kind, Watch};
use crate::exit;
use crate::output::Format;

/// The arguments of `removewatches`.
#[derive(clap::Args)]
pub struct Removal {
    /// Only those on its children
    #[arg(short, group = "kind")]
    children: bool,
    /// Only those on its data
    #[arg(short, group = "kind")]
    data: bool,
    /// Only those of addWatch in the mode PERSISTENT
    #[arg(short, group = "kind")]
    persistent: bool,
    /// Only those of addWatch in the mode PERSISTENT_RECURSIVE
    #[arg(short, group = "kind")]
    recursive: bool,
    /// All, which is the default
    #[arg(short, group = "kind")]
    any: bool,
    /// Even with no connection, which is always so
    #[arg(short)]
    local: bool,
    path: String,
}

impl Removal {
    fn covers(&self, watch: &ActiveWatch) -> bool {
        let flags = [
            (self.children, Kind::Children),
            (self.data, Kind::Data),
            (self.persistent, Kind::Persistent),
            (self.recursive, Kind::PersistentRecursive),
        ];
        let only = flags.into_iter().find_map(|(is_given, kind)| is_given.then_some(kind));
        watch.path == self.path && only.is_none_or(|kind| kind == watch.kind)
    }
}

/// A watch as a stream of its events, which ends when the watch does.
struct ActiveWatch {
    serial: u64,
    path: String,
    kind: Kind,
    events: LocalBoxStream<'static, Result<WatchedEvent>>,
}

/// What the watch with this serial number has received.
type Delivery = (u64, Result<WatchedEvent>);

impl Stream for ActiveWatch {
    type Item = Delivery;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Delivery>> {
        let serial = self.serial;
        self.events.poll_next_unpin(context).map(|event| Some((serial, event?)))
    }
}

/// The watches that a session's commands have set.
pub struct Watches {
    format: Format,
    active: SelectAll<ActiveWatch>,
    added: u64,
}

impl Watches {
    /// No watches yet. Their events will be rendered in `format`.
    pub fn new(format: Format) -> Self {
        Self { format, active: SelectAll::new(), added: 0 }
    }

    /// Reports this watch's events from now on.
    pub fn add(&mut self, watch: Watch) {
        let (path, kind) = (watch.path().to_owned(), watch.kind());
        let events = stream::unfold(Some(watch), |watch| async move {
            Some(match watch?.next().await {
                Ok((event, watch)) => (Ok(event), watch),
                Err(error) => (Err(error), None),
            })
        });
        self.added += 1;
        self.active.push(ActiveWatch {
            serial: self.added,
            path,
            kind,
            events: events.boxed_local(),
        });
    }

    /// Ends the watches that `removewatches` names, and fails if there are none.
    pub fn remove(&mut self, removal: &Removal) -> Result<()> {
        let exists = self.active.iter().any(|watch| removal.covers(watch));
        ensure!(exists, "{}: there is no such watch (NoWatcher)", removal.path);
        let all = std::mem::take(&mut self.active).into_iter();
        self.active = all.filter(|watch| !removal.covers(watch)).collect();
        Ok(())
    }

    /// For a command that runs alone: prints the first event, or every event of a persistent watch.
    pub async fn print_until_done(mut self, print: impl Fn(String) -> Result<()>) -> Result<()> {
        let is_endless = self.active.iter().any(|watch| watch.kind.is_persistent());
        while let Some((_, event)) = self.active.next().await {
            print(Event::from(event?).render(self.format)?)?;
            if !is_endless {
                break;
            }
        }
        Ok(())
    }

    /// The events that have arrived, as lines.
    pub fn fired(&mut self) -> Result<Vec<String>> {
        self.lines_from(None)
    }

    /// Prints events until `wait` is over.
    pub async fn during<T>(
        &mut self,
        wait: impl Future<Output = T>,
        mut print: impl FnMut(String) -> Result<()>,
    ) -> Result<T> {
        let mut wait = pin!(wait);
        loop {
            tokio::select! {
                outcome = &mut wait => return Ok(outcome),
                Some(first) = self.active.next() => {
                    self.lines_from(Some(first))?.into_iter().try_for_each(&mut print)?;
                }
            }
        }
    }

    /// Takes all that has arrived. The library runs on this thread, so it cannot be halfway
    /// through handing out the copies of a notification.
    fn lines_from(&mut self, first: Option<Delivery>) -> Result<Vec<String>> {
        let arrived = first.into_iter().chain(from_fn(|| self.active.next().now_or_never()?));
        let (mut copies, mut failure) = (Vec::new(), None);
        for (serial, event) in arrived {
            match event {
                Ok(event) => copies.push((serial, event)),
                Err(error) => failure = Some(error),
            }
        }
        // The end of a session ends all its watches, and is said once.
        if let Some(error) = failure {
            exit::print_error(&error.context("a watch has ended"));
        }
        let events = notifications(copies).into_iter();
        events.map(|event| Event::from(event).render(self.format)).collect()
    }
}

/// One event for each notification of the server's, in the order of their transactions.
fn notifications(copies: Vec<(u64, WatchedEvent)>) -> Vec<WatchedEvent> {
    // A multi can make the same change twice, so only each watch's first copies are one
    // notification, and its second copies are another.
    let mut received: HashMap<_, usize> = HashMap::new();
    let mut reported = HashSet::new();
    let mut events = Vec::new();
    for (serial, event) in copies {
        let change = (event.zxid, event.event_type as i32, event.path.clone());
        let count = received.entry((serial, change.clone())).or_default();
        *count += 1;
        if reported.insert((change, *count)) {
            events.push(event);
        }
    }
    events.sort_by_key(|event| event.zxid);
    events
}
