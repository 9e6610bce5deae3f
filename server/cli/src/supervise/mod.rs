//! Commands that run a program for as long as a node is theirs.

use std::ffi::OsString;

use anyhow::{Context, Result};
use tokio::time::timeout;
use zookeeper_client::{Client, Error as ZkError};

use crate::session::{check_session_alive, retry};
use crate::znode::AclList;

pub mod guard;
mod job;
pub mod lock;
pub mod register;

/// What `lock` and `register` take alike.
#[derive(clap::Args)]
#[group(skip)]
struct Common {
    /// The ACL of the nodes that it creates
    #[arg(long, default_value = AclList::OPEN)]
    acl: AclList,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// Returns once `path` does not exist.
async fn await_deletion(client: &Client, path: &str) -> Result<()> {
    loop {
        // Unlike `exists`, this leaves no watch on a node that has gone for good.
        match retry(|| client.get_and_watch_data(path)).await {
            Ok((_, _, watcher)) => check_session_alive(watcher.changed().await)?,
            Err(ZkError::NoNode) => return Ok(()),
            Err(error) => return Err(error).context(path.to_owned()),
        };
    }
}

/// Waits until the ensemble has a leader. A session cannot be closed during an election, so its
/// node would stay until the session expired.
async fn await_leader(client: &Client) {
    timeout(client.session_timeout() / 2, retry(|| client.sync("/"))).await.ok();
}

/// Finds out whether a create whose answer was lost took effect. The session has no other node.
async fn find_own_node(client: &Client) -> Result<Option<String>, ZkError> {
    let find = || async {
        client.sync("/").await?;
        client.list_ephemerals("/").await
    };
    Ok(retry(find).await?.pop())
}
