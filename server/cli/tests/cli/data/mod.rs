//! Data on its way in and out, and on disks that fail.

mod backup;
mod disks;
mod formats;
mod migration;
mod quotas;
mod recovery;
mod restore;
mod s3;
mod set_aside;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use consort_testkit::{Builder, Cli, Ensemble, Member, Program};
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions};

use crate::harness::{BINARY, cli_for, cli_of, servers};

const SUPER: &str = "--auth digest:super:secret";
const PERSISTENT: CreateOptions = CreateMode::Persistent.with_acls(Acls::anyone_all());

/// Servers that know the super user.
fn servers_of(program: Program) -> Builder {
    servers(program)
        .config("DigestAuthenticationProvider.superDigest=super:lK75jTNcA+U9vtVEw5vB51mj/w4=")
        .config("extendedTypesEnabled=true")
}

fn consorts() -> Builder {
    servers_of(Program::consort(BINARY))
}

fn cli_at(member: &Member) -> Cli {
    cli_for(member.address())
}

async fn connect(member: &Member) -> Client {
    Client::connect(&member.address()).await.unwrap()
}

/// Adds data that does not compress, so that a backup has many parts.
async fn add_noise(member: &Member, megabytes: usize) {
    let (client, mut data) = (connect(member).await, vec![0; 500_000]);
    for number in 0..2 * megabytes {
        fastrand::fill(&mut data);
        client.create(&format!("/noise-{number}"), &data, &PERSISTENT).await.unwrap();
    }
}

fn restore_line(backup: &str, data_dir: &Path) -> String {
    format!("restore {backup} --data-dir {}", data_dir.display())
}

/// Starts the members that `plan` describes from a backup, as the manual says to.
fn restored(plan: Builder, backup: &str) -> Ensemble {
    let mut ensemble = plan.build();
    cli_of(&ensemble).ok(&restore_line(backup, &ensemble[1].data_dir()));
    start_from_seed(&mut ensemble, 1);
    ensemble
}

fn start_from_seed(ensemble: &mut Ensemble, seed: u8) {
    ensemble[seed].start();
    consort_testkit::wait_for("the seed to listen", || ensemble[seed].word("srvr").ok());
    ensemble.members_mut().iter_mut().filter(|m| m.id != seed).for_each(Member::start);
    ensemble.await_serving();
}

/// The zxid of a new write.
fn next_zxid(cli: &Cli) -> u64 {
    cli.ok("set / touched");
    u64::from_str_radix(&cli.json("stat /")["mZxid"].as_str().unwrap()[2..], 16).unwrap()
}

/// A path beside the members' directories.
fn scratch(ensemble: &Ensemble, name: &str) -> String {
    ensemble.dir().join(name).display().to_string()
}

/// Every file directly in `dir`, with its bytes.
fn contents(dir: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_file())
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}
