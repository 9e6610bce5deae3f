//! `consort backup` and `consort backup verify`.

use std::io::{self, Cursor, Read};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use consort_admin::Credentials;
use consort_backup::location::Location;
use consort_backup::{CHUNK_PATH, Header, ReadError, Reader};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio_util::io::{StreamReader, SyncIoBridge};
use zookeeper_client::{Client, Error as ZkError};

use super::transfer::{self, IfMixed, Report, Tee};
use super::{DAMAGED, blocking};
use crate::connection::{self, TlsPems};
use crate::exit::{self, failure};
use crate::output::Format;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// A file or s3://BUCKET/KEY; if it ends in /, a folder in which the backup gets a dated name
    #[arg(long, required = true, value_name = "LOCATION")]
    out: Option<String>,
    /// After a success, remove all but the newest N of this ensemble's backups in the folder
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
    /// Use the first of these admin ports that serves, rather than be the super user on --server
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    admin: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Check that a backup is whole
    Verify {
        /// A file or s3://BUCKET/KEY, or a folder for its newest backup
        location: String,
    },
}

type Chunks = BoxStream<'static, io::Result<Cursor<Vec<u8>>>>;

impl Args {
    pub async fn run(self, connection: &connection::Options, format: Format) -> Result<()> {
        if let Some(Verb::Verify { location }) = self.verb {
            return blocking(move || {
                let location = transfer::find(&location, IfMixed::TakeNewest)?;
                let report = transfer::load(&location, |_| Ok(()))?;
                format.print(&report, || [format!("Verified {report}")])
            })
            .await;
        }
        let location = transfer::locate(self.out.as_deref().unwrap_or_default())?;
        if self.keep.is_some() && !location.is_folder() {
            bail!(failure(exit::USAGE, "--keep needs --out to be a folder, ending in /"));
        }
        if !self.admin.is_empty() {
            let chunks = from_admin_port(&self.admin, connection).await?;
            return self.store(chunks, location, format).await;
        }
        if !connection.chroot().is_empty() {
            bail!(failure(exit::USAGE, "a backup holds the whole tree: leave out the chroot"));
        }
        let client = connection.connect().await?;
        let stored = async { self.store(from_client_port(&client).await?, location, format).await };
        let outcome = stored.await;
        connection::close(client).await;
        outcome
    }

    async fn store(self, chunks: Chunks, mut location: Location, format: Format) -> Result<()> {
        let source = SyncIoBridge::new(StreamReader::new(chunks));
        blocking(move || {
            let report = copy_verified(source, &mut location)?;
            if let Some(keep) = self.keep {
                let context = || format!("wrote {location}, but cannot remove older backups");
                location.prune(keep.get()).with_context(context)?;
            }
            format.print(&report, || [format!("Wrote {report}")])
        })
        .await
    }
}

fn copy_verified(mut source: impl Read, location: &mut Location) -> Result<Report> {
    let failed = |error| match error {
        ReadError::Source(error) => {
            failure(exit::UNAVAILABLE, format!("the backup broke off, and none was kept: {error}"))
        }
        error => failure(DAMAGED, format!("nothing was kept of what the member sent: {error}")),
    };
    let header = Header::read(&mut source).map_err(failed)?;
    transfer::save(location, header, |copy| {
        let source = Cursor::new(header.encode()).chain(source);
        Reader::new(Tee { source, copy }).and_then(|file| file.visit(|_| Ok(()))).map_err(failed)
    })
}

async fn from_admin_port(addresses: &[String], connection: &connection::Options) -> Result<Chunks> {
    let Some(TlsPems { ca, identity: Some((certificate, key)) }) = connection.tls_pems()? else {
        bail!(failure(exit::USAGE, "--admin needs --tls-ca and the admin's --tls-cert"));
    };
    let credentials = Credentials::from_pem(certificate.as_bytes(), key.as_bytes(), ca.as_bytes())?;
    let mut reasons = Vec::new();
    for address in addresses {
        match consort_admin::Client::new(address.trim(), &credentials)?.backup().await {
            Ok(bytes) => {
                return Ok(bytes
                    .map_ok(|b| Cursor::new(b.into()))
                    .map_err(io::Error::other)
                    .boxed());
            }
            Err(consort_admin::Error::Refused(why)) => reasons.push(format!("{address}: {why}")),
            Err(error) => reasons.push(error.to_string()),
        }
    }
    Err(failure(exit::UNAVAILABLE, format!("no member gave a backup: {}", reasons.join("; "))))
}

async fn from_client_port(client: &Client) -> Result<Chunks> {
    client.sync("/").await.context("cannot begin a backup")?;
    let first = match client.get_data(&format!("{CHUNK_PATH}0")).await {
        Ok((chunk, _)) => chunk,
        Err(ZkError::NoAuth) => bail!(failure(
            exit::NOT_AUTHORIZED,
            "a backup bypasses ACLs, so it needs the super user (--auth, --sasl or --tls-cert), \
             or the admin certificate and --admin"
        )),
        Err(ZkError::NoNode) => {
            bail!("this server is not Consort. For Apache ZooKeeper, use `consort import`")
        }
        Err(error) => return Err(error).context("cannot begin a backup"),
    };
    let rest = stream::try_unfold((client.clone(), 1), async |(client, number): (Client, u64)| {
        let reply = client.get_data(&format!("{CHUNK_PATH}{number}")).await;
        let (chunk, _) = reply.map_err(|_| io::Error::other("the connection was lost"))?;
        Ok((!chunk.is_empty()).then(|| (chunk, (client, number + 1))))
    });
    Ok(stream::iter([Ok(first)]).chain(rest).map_ok(Cursor::new).boxed())
}
