//! `consort diff`.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Context, Result};
use futures::future::{try_join, try_join3};
use indicatif::HumanCount;
use serde::Serialize;
use zookeeper_client::{Acl, Client, Error as ZkError, Stat};

use crate::connection;
use crate::exit::{self, failure};
use crate::output::{self, Format, one_line};
use crate::walk::{IN_FLIGHT, child_path, progress_bar};

#[derive(clap::Args)]
pub struct Args {
    /// One ensemble, as HOST[:PORT],... with an optional /CHROOT
    #[arg(value_name = "HOSTS")]
    first: String,
    /// The other
    #[arg(value_name = "HOSTS")]
    second: String,
    /// Compare only data and ACLs, and not zxids, times, versions or sequence numbers
    #[arg(long)]
    ignore_stat: bool,
}

/// A node on one side. An ephemeral node counts as absent, because neither a backup nor an
/// import carries sessions over.
enum Side {
    Absent,
    Unreadable,
    Present(Node),
}

struct Node {
    data: Vec<u8>,
    acl: Vec<Acl>,
    stat: Stat,
    children: Vec<String>,
}

#[derive(Serialize)]
struct Difference<'a> {
    path: &'a str,
    difference: String,
}

#[derive(Default)]
struct Tally {
    same: u64,
    different: u64,
    unreadable: u64,
}

impl Args {
    pub async fn run(self, connection: &connection::Options, format: Format) -> Result<()> {
        let (first, second) = (connection.at(&self.first), connection.at(&self.second));
        let (first, second) = try_join(first.connect(), second.connect()).await?;
        let tally = self.compare(&first, &second, format).await;
        futures::join!(connection::close(first), connection::close(second));

        let Tally { same, different, unreadable } = tally?;
        let summary = format!("{} znodes are the same", HumanCount(same));
        match (different, unreadable) {
            (0, 0) if format == Format::Json => Ok(()),
            (0, 0) => output::line(format!("No differences: {summary}")),
            (_, 0) => Err(failure(exit::FAILURE, format!("{summary}, and {different} differ"))),
            _ => Err(failure(
                exit::NOT_AUTHORIZED,
                format!(
                    "{summary}, {different} differ, and ACLs hide {unreadable}. Pass the super \
                     user with --auth"
                ),
            )),
        }
    }

    async fn compare(&self, first: &Client, second: &Client, format: Format) -> Result<Tally> {
        try_join(first.sync("/"), second.sync("/")).await?;
        let system = format!("{}/", first.path().trim_end_matches('/'));
        let (progress, mut tally) = (progress_bar("comparing", 1), Tally::default());
        let (mut found, mut asked) = (vec!["/".to_owned()], VecDeque::new());
        loop {
            while asked.len() < IN_FLIGHT / 3
                && let Some(path) = found.pop()
            {
                asked.push_back((try_join(read(first, &path), read(second, &path)), path));
            }
            let Some((sides, path)) = asked.pop_front() else { return Ok(tally) };
            progress.inc(1);
            let difference = match sides.await.with_context(|| path.clone())? {
                (Side::Absent, Side::Absent) => continue,
                (Side::Unreadable, _) | (_, Side::Unreadable) => {
                    tally.unreadable += 1;
                    "the ACL does not allow reading".into()
                }
                (Side::Present(a), Side::Present(b)) => {
                    let fields = self.differing_fields(&format!("{system}{}", &path[1..]), &a, &b);
                    let names: BTreeSet<_> = a.children.into_iter().chain(b.children).collect();
                    progress.inc_length(names.len() as u64);
                    found.extend(names.iter().rev().map(|name| child_path(&path, name)));
                    if fields.is_empty() {
                        tally.same += 1;
                        continue;
                    }
                    tally.different += 1;
                    format!("differs in {}", fields.join(", "))
                }
                (a, _) => {
                    tally.different += 1;
                    let holder = if let Side::Absent = a { &self.second } else { &self.first };
                    format!("only in {holder}")
                }
            };
            let line = format!("{}: {difference}", one_line(path.as_bytes()));
            progress
                .suspend(|| format.print(&Difference { path: &path, difference }, || [line]))?;
        }
    }

    fn differing_fields(&self, full_path: &str, a: &Node, b: &Node) -> Vec<&'static str> {
        if full_path == "/zookeeper/config" {
            return Vec::new();
        }
        // These count ephemeral nodes too, as do `cversion`, `numChildren` and `pzxid`.
        let is_usage =
            full_path.starts_with("/zookeeper/quota/") && full_path.ends_with("/zookeeper_stats");
        let created = |stat: &Stat| stat.cversion.wrapping_add(stat.num_children);
        let contents = [("data", a.data != b.data && !is_usage), ("ACL", a.acl != b.acl)];
        let (a, b) = (&a.stat, &b.stat);
        let stat = [
            ("czxid", a.czxid != b.czxid),
            ("mzxid", a.mzxid != b.mzxid),
            ("ctime", a.ctime != b.ctime),
            ("mtime", a.mtime != b.mtime),
            ("version", a.version != b.version),
            ("aversion", a.aversion != b.aversion),
            ("next sequence number", created(a) != created(b)),
        ];
        let fields = contents.into_iter().chain(stat.into_iter().filter(|_| !self.ignore_stat));
        fields.filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}

/// Sends the requests at once, so that many can be in flight.
fn read<'a>(client: &'a Client, path: &str) -> impl Future<Output = Result<Side>> + use<'a> {
    let replies =
        try_join3(client.get_data(path), client.get_acl(path), client.list_children(path));
    async {
        match replies.await {
            Ok(((_, stat), _, _)) if stat.ephemeral_owner != 0 => Ok(Side::Absent),
            Ok(((data, stat), (acl, _), children)) => {
                Ok(Side::Present(Node { data, acl, stat, children }))
            }
            Err(ZkError::NoNode) => Ok(Side::Absent),
            Err(ZkError::NoAuth) => Ok(Side::Unreadable),
            Err(error) => Err(error.into()),
        }
    }
}
