//! What a member loads and checks before its threads start.

use std::sync::Arc;
use std::time::Instant;

use consort_config::{Config, Deployment};
use consort_store::{Options, RealFs};
use consort_zab::{Membership, Phase, Version};

use super::net;
use crate::Fatal;
use crate::logic::durable::{DataLocation, Opened};
use crate::logic::memory::Shares;
use crate::logic::replica::Replica;
use crate::logic::roster;

/// The latest ensemble version that this member agrees to.
pub(super) fn allowed_version(config: &Config, replica: &Replica, shares: &Shares) -> Version {
    if let Some(written) = config.max_ensemble_version {
        return Version(written).clamp(Version::OLDEST, Version::NEWEST);
    }
    // Version 2 would refuse every create, locks and registrations too, in an ensemble that works
    // today, and at the very moment when its upgrade can no longer be reverted.
    let is_founded = replica.membership.as_ref().is_some_and(|it| it.phase != Phase::Unfounded);
    let (bytes, capacity) = (replica.tree.footprint(), shares.tree);
    if is_founded && replica.version() == Version::V1 && bytes >= capacity {
        tracing::warn!(
            "this member holds the ensemble at version 1, because the tree takes {bytes} bytes and \
             version 2 would let it grow only to {capacity}. Give the member more memory, or \
             delete znodes and restart it"
        );
        return Version::V1;
    }
    Version::NEWEST
}

/// `None` for a standalone server.
pub(super) fn open_peer_port(config: &Config) -> Result<Option<std::net::TcpListener>, Fatal> {
    let Some(at) = &config.peers.listen else { return Ok(None) };
    let listener = net::listen(&format!("server.{}", config.id), at, None)?;
    tracing::info!("listening for peers on {at}");
    Ok(Some(listener))
}

pub(super) fn load(config: &Config) -> Result<Opened, Fatal> {
    let (storage, began) = (&config.storage, Instant::now());
    let location = DataLocation {
        fs: Arc::new(RealFs),
        data_dir: &storage.data_dir,
        log_dir: &storage.log_dir,
        options: Options { snapshots_kept: storage.snapshots_kept, ..Options::default() },
    };
    let opened = location.open(config.id, rand::random())?;
    tracing::info!("loaded the data up to {} in {:.2?}", opened.replica.zxid, began.elapsed());
    Ok(opened)
}

/// The replicated membership wins over `zoo.cfg`, which must not pass unnoticed.
pub(super) fn check_against_file(config: &Config, membership: &Membership) -> Result<(), Fatal> {
    if membership.phase == Phase::Unfounded {
        return Ok(());
    }
    let (was_alone, is_alone) =
        (roster::is_standalone(membership), config.deployment == Deployment::Standalone);
    if was_alone != is_alone {
        let name = |alone| if alone { "a standalone server" } else { "a member of an ensemble" };
        let dir = config.storage.data_dir.clone();
        return Err(Fatal::OtherDeployment {
            dir,
            written_by: name(was_alone),
            described: name(is_alone),
        });
    }
    let in_file = config.peers.servers.iter().map(|(&id, server)| (id, server.role));
    let in_force = roster::servers(membership).map(|(id, server)| (id, server.role));
    if config.deployment == Deployment::Ensemble && !in_file.eq(in_force) {
        tracing::warn!(
            "the server lines differ from the ensemble's membership, which only `reconfig` \
             changes. In force: {}",
            roster::config_text(membership).replace('\n', " ")
        );
    }
    Ok(())
}
