//! The first bytes on a link, which every release can read.
//!
//! ```text
//! magic [8]  oldest version u32  length u32  |  Greeting  Extension
//! ```
//!
//! A reader ignores whatever follows the parts that it knows, so a release may add a further part
//! at the end. Release 0.1.0 sends no extension, and links only with an oldest version of 1.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use consort_wire::frame;
use consort_zab::{MemberId, Version};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::logic::codec;

const MAGIC: [u8; 8] = *b"CNSRTPER";
const MAX_BYTES: u32 = 16 << 10;

#[derive(Debug, PartialEq)]
pub(crate) struct Hello {
    /// The version of the sender's log. It cannot work with a peer that knows only earlier ones.
    pub oldest_version: Version,
    pub greeting: Greeting,
    pub extension: Extension,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub from: MemberId,
    pub to: MemberId,
    /// Tells a restarted process from the one that held the last link.
    pub boot: u64,
    pub port: u16,
    /// Where the sender last saw others. It is used only over TLS, where the sender is known.
    pub hints: BTreeMap<MemberId, SocketAddr>,
}

/// What version 2 added.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extension {
    /// The latest version that the sender supports.
    pub newest_version: Version,
    /// The DNS domain that the sender lives in, if it has been given one.
    pub home: Option<String>,
}

impl Hello {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &self.oldest_version.0.to_be_bytes()].concat();
        frame(&mut bytes, |out| codec::append(&(&self.greeting, &self.extension), out));
        bytes
    }

    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        if stream.read_u64().await?.to_be_bytes() != MAGIC {
            return Err(io::Error::other(
                "it does not speak Consort's peer protocol, or only one side uses TLS",
            ));
        }
        let (oldest_version, length) =
            (Version(stream.read_u32().await?), stream.read_u32().await?);
        if length > MAX_BYTES {
            return Err(io::Error::other(format!("its hello is {length} bytes long")));
        }
        let mut bytes = vec![0; length as usize];
        stream.read_exact(&mut bytes).await?;
        let (greeting, rest) = postcard::take_from_bytes(&bytes).map_err(io::Error::other)?;
        let extension = if rest.is_empty() {
            Extension { newest_version: Version::V1, home: None }
        } else {
            postcard::from_bytes(rest).map_err(io::Error::other)?
        };
        Ok(Self { oldest_version, greeting, extension })
    }

    /// Fails unless the sender and this member have a version in common, and says what to do.
    pub fn check_versions(&self, own_oldest: Version, own_newest: Version) -> io::Result<()> {
        let (peer, oldest, newest) =
            (self.greeting.from, self.oldest_version, self.extension.newest_version);
        if newest < own_oldest {
            return Err(io::Error::other(format!(
                "the ensemble is at version {own_oldest}, and member {peer} supports only up to \
                 version {newest}. Upgrade that member, or remove its consort.maxEnsembleVersion"
            )));
        }
        if own_newest < oldest {
            return Err(io::Error::other(format!(
                "member {peer} is at ensemble version {oldest}, and this member supports only up \
                 to version {own_newest}. Upgrade it, or remove its consort.maxEnsembleVersion"
            )));
        }
        Ok(())
    }
}
