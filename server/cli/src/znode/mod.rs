//! zkCli's commands, with `tree` and `du`. Each runs alone or in the shell.

use anyhow::Result;
use zookeeper_client::Client;

use crate::output::Format;
use crate::{connection, output};

mod acl;
mod events;
mod membership;
mod quota;
mod read;
mod stat;
mod survey;
pub mod value;
mod watches;
mod write;

pub use acl::AclList;
pub use events::Event;
use events::Watch;
pub use watches::{Removal, Watches};
pub use write::create_parents;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a node's children
    Ls(read::Ls),
    /// Print a node's value
    Get(read::Get),
    /// Print a node's metadata
    Stat(read::StatOf),
    /// Create a node, and print its path
    Create(write::Create),
    /// Replace a node's value
    Set(write::Set),
    /// Delete a node that has no children
    Delete(write::Delete),
    /// Delete a node and all below it
    Deleteall(write::DeleteAll),
    /// Draw a subtree
    Tree(survey::Tree),
    /// Count the znodes and bytes below a node, largest first
    Du(survey::Du),
    /// Print a node's ACL
    #[command(name = "getAcl")]
    GetAcl(acl::Get),
    /// Replace a node's ACL
    #[command(name = "setAcl")]
    SetAcl(acl::Set),
    /// Add an identity to the session
    Addauth(acl::AddAuth),
    /// List the session's identities
    Whoami,
    /// Wait until the server has caught up with the leader
    Sync {
        #[arg(default_value = "/")]
        path: String,
    },
    /// Print each event of a persistent watch
    #[command(name = "addWatch")]
    AddWatch(events::AddWatch),
    /// List the session's ephemeral nodes
    #[command(name = "getEphemerals")]
    GetEphemerals {
        #[arg(default_value = "/")]
        prefix: String,
    },
    /// Count a node's descendants
    #[command(name = "getAllChildrenNumber")]
    GetAllChildrenNumber { path: String },
    /// Print the ensemble's members
    Config(membership::Config),
    /// Change the ensemble's members
    Reconfig(membership::Reconfig),
    /// Limit the znodes or bytes in a subtree
    Setquota(quota::Set),
    /// Print a subtree's limits and usage
    Listquota { path: String },
    /// Remove some or all of a subtree's limits
    Delquota(quota::Delete),
}

/// What a command runs in.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub client: &'a Client,
    pub format: Format,
    /// The session ends with the command, which has stdin and stdout to itself.
    pub is_one_shot: bool,
}

impl Command {
    /// Adds any watches that the command sets to `watches`.
    pub async fn run(self, scope: Scope<'_>, watches: &mut Watches) -> Result<()> {
        match self {
            Self::Ls(ls) => ls.run(scope, watches).await?,
            Self::Get(get) => get.run(scope, watches).await?,
            Self::Stat(stat) => stat.run(scope, watches).await?,
            Self::Config(config) => config.run(scope, watches).await?,
            Self::AddWatch(add) => watches.add(add.run(scope).await?),
            Self::Create(create) => create.run(scope).await?,
            Self::Set(set) => set.run(scope).await?,
            Self::Delete(delete) => delete.run(scope).await?,
            Self::Deleteall(delete) => delete.run(scope).await?,
            Self::Tree(tree) => tree.run(scope).await?,
            Self::Du(du) => du.run(scope).await?,
            Self::GetAcl(get) => get.run(scope).await?,
            Self::SetAcl(set) => set.run(scope).await?,
            Self::Addauth(add) => add.run(scope).await?,
            Self::Whoami => acl::whoami(scope).await?,
            Self::Sync { path } => scope.client.sync(&path).await?,
            Self::GetEphemerals { prefix } => read::ephemerals(scope, &prefix).await?,
            Self::GetAllChildrenNumber { path } => read::descendants(scope, &path).await?,
            Self::Reconfig(reconfig) => reconfig.run(scope).await?,
            Self::Setquota(set) => set.run(scope).await?,
            Self::Listquota { path } => quota::list(scope, &path).await?,
            Self::Delquota(delete) => delete.run(scope).await?,
        }
        Ok(())
    }

    /// Runs in a session of its own, and then waits for the events of any watch that it has set.
    pub async fn run_alone(self, connection: &connection::Options, format: Format) -> Result<()> {
        let client = connection.connect().await?;
        let work = async {
            let mut watches = Watches::new(format);
            self.run(Scope { client: &client, format, is_one_shot: true }, &mut watches).await?;
            watches.print_until_done(output::line).await
        };
        let outcome = work.await;
        connection::close(client).await;
        outcome
    }
}
