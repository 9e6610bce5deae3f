//! Taking a backup of a running ensemble.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use consort_admin::ADMIN_NAME;
use consort_testkit::{Authority, Credential, Ensemble, succeeded, wait_until};
use zookeeper_client::Client;

use super::{PERSISTENT, SUPER, add_noise, cli_at, connect, consorts, contents, restored, scratch};
use crate::harness::{cli_for, cli_of};

/// Three voters with admin ports.
struct Administered {
    ensemble: Ensemble,
    authority: Authority,
    admin: Credential,
    member: Credential,
}

impl Administered {
    fn start() -> Self {
        let authority = Authority::new("ensemble");
        let admin = authority.issue("admin", &[ADMIN_NAME]);
        let member = authority.issue("member", &[consort_admin::MEMBER_NAME, "127.0.0.1"]);
        let mut ensemble = consorts()
            .voters(3)
            .config("sslQuorum=true\nconsort.adminPortAddress=127.0.0.1")
            .config(format!("ssl.quorum.keyStore.location={}", member.key_store.display()))
            .config(format!("ssl.quorum.trustStore.location={}", authority.trust_store().display()))
            .build();
        for member in ensemble.members() {
            member.configure(format!("consort.adminPort={}", member.ports.admin));
        }
        ensemble.start();
        Self { ensemble, authority, admin, member }
    }

    fn backup_line(&self, ids: &[u8], caller: &Credential, out: &str) -> String {
        let ports: Vec<_> = ids.iter().map(|&id| self.ensemble[id].ports.admin.address()).collect();
        let (ca, identity) = (self.authority.trust_store().display(), caller.key_store.display());
        format!(
            "backup --admin {} --tls-ca {ca} --tls-cert {identity} --out {out}",
            ports.join(",")
        )
    }
}

/// Creates `/count/N` and sets `/count` to N, in one transaction, for N from 1 up.
async fn count_for_ever(client: Client, acknowledged: Arc<AtomicUsize>) {
    client.create("/count", b"0", &PERSISTENT).await.unwrap();
    for number in 1.. {
        let mut multi = client.new_multi_writer();
        multi.add_create(&format!("/count/{number}"), b"", &PERSISTENT).unwrap();
        multi.add_set_data("/count", number.to_string().as_bytes(), None).unwrap();
        multi.commit().await.unwrap();
        acknowledged.store(number, Ordering::SeqCst);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_from_a_lagging_member_is_one_instant_after_every_acknowledged_write() {
    let mut old = Administered::start();
    let (leader, follower) = (old.ensemble.leader(), old.ensemble.follower());
    add_noise(&old.ensemble[leader], 2).await;
    let acknowledged = Arc::new(AtomicUsize::new(0));
    let client = connect(&old.ensemble[leader]).await;
    let writer = tokio::spawn(count_for_ever(client, acknowledged.clone()));

    old.ensemble[follower].pause();
    wait_until("writes that the follower lacks", || acknowledged.load(Ordering::SeqCst) >= 50);
    let (before, file) = (acknowledged.load(Ordering::SeqCst), scratch(&old.ensemble, "backup"));
    let mut backup = cli_of(&old.ensemble).spawn(&old.backup_line(&[follower], &old.admin, &file));
    wait_until("the backup to be waiting", || acknowledged.load(Ordering::SeqCst) >= before + 50);
    old.ensemble[follower].resume();
    succeeded(backup.finish());
    assert!(!writer.is_finished(), "a write failed");
    writer.abort();

    let new = restored(consorts(), &file);
    let (count, stat) = connect(&new[1]).await.get_data("/count").await.unwrap();
    let count: usize = String::from_utf8(count).unwrap().parse().unwrap();
    assert!(count >= before, "the backup holds {count} of {before} writes");
    assert_eq!(stat.num_children as usize, count);
}

#[test]
fn the_admin_port_gives_a_backup_only_to_the_admin_and_only_within_a_quorum() {
    let mut servers = Administered::start();
    let (cli, file) = (cli_of(&servers.ensemble), scratch(&servers.ensemble, "backup"));
    cli.fails(&servers.backup_line(&[1], &servers.member, &file), 69, ADMIN_NAME);
    assert!(!fs::exists(&file).unwrap());

    servers.ensemble[1].stop();
    servers.ensemble.await_serving();
    cli.ok(&servers.backup_line(&[1, 2], &servers.admin, &file));

    servers.ensemble[3].kill();
    cli.fails(&servers.backup_line(&[2], &servers.admin, &file), 69, "quorum");
    cli.ok(&format!("backup verify {file}"));
}

#[test]
fn the_client_port_gives_a_backup_only_to_the_super_user() {
    let ensemble = consorts().config("skipACL=yes").start();
    let (cli, file) = (cli_of(&ensemble), scratch(&ensemble, "backup"));
    for caller in ["", "--auth digest:super:wrong", "--auth digest:other:secret"] {
        cli.fails(&format!("backup --out {file} {caller}"), 7, "needs the super user");
    }
    assert!(!fs::exists(&file).unwrap());
    assert_eq!(cli.json(&format!("backup --out {file} {SUPER}"))["znodes"], 3);
}

/// Passes one connection on to `server`, and cuts it after this many bytes of replies.
fn cutting_proxy(server: String, bytes: u64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(server).unwrap());
        drop(listener);
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            io::copy(&mut (&server).take(bytes), &mut &client).unwrap();
            client.shutdown(Shutdown::Both).unwrap();
        });
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_that_breaks_off_leaves_the_folder_as_it_was() {
    let ensemble = consorts().start();
    add_noise(&ensemble[1], 2).await;
    let folder = scratch(&ensemble, "backups/");
    let line = format!("backup --out {folder} --keep 1 {SUPER}");
    cli_at(&ensemble[1]).ok(&line);
    let before = contents(&folder);
    cli_for(cutting_proxy(ensemble[1].address(), 1_500_000)).fails(&line, 69, "none was kept");
    assert!(contents(&folder) == before);
}

#[test]
fn a_folder_keeps_its_newest_backups_and_whatever_else_is_there() {
    let ensemble = consorts().start();
    let (cli, folder) = (cli_of(&ensemble), scratch(&ensemble, "not/yet/there/"));
    let back_up =
        || cli.json(&format!("backup --out {folder} --keep 2 {SUPER}"))["location"].take();
    back_up();
    let notes = format!("{folder}notes");
    fs::write(&notes, "not a backup").unwrap();
    let kept = [back_up(), back_up(), notes.clone().into()];
    assert!(contents(&folder).keys().map(|path| path.to_str()).eq(kept.iter().map(|k| k.as_str())));
    assert_eq!(cli.json(&format!("backup verify {folder}"))["location"], kept[1]);
    cli.fails(&format!("backup --out {notes} {SUPER}"), 1, "is not a backup");
    assert_eq!(fs::read_to_string(notes).unwrap(), "not a backup");
}

#[test]
fn an_ensemble_made_anew_does_not_push_out_the_old_ones_backups() {
    let mut ensemble = consorts().start();
    let (cli, folder) = (cli_of(&ensemble), scratch(&ensemble, "backups/"));
    let line = format!("backup --out {folder} --keep 1 {SUPER}");
    let real = cli.json(&line)["location"].take();
    ensemble[1].wipe();
    ensemble.start();
    cli.ok(&line);
    cli.ok(&line);
    assert!(contents(&folder).len() == 2 && fs::exists(real.as_str().unwrap()).unwrap());
    cli.spawn(&format!("backup verify {folder}")).await_output("several ensembles");
}

#[test]
fn an_ensemble_made_anew_does_not_overwrite_the_old_ones_backup() {
    let mut ensemble = consorts().start();
    let (cli, file) = (cli_of(&ensemble), scratch(&ensemble, "backup"));
    let line = format!("backup --out {file} {SUPER}");
    cli.ok(&line);
    cli.ok("create /precious");
    assert_eq!(cli.json(&line)["znodes"], 4, "an ensemble may replace its own backup");
    ensemble[1].wipe();
    ensemble.start();
    cli.fails(&line, 1, "is a backup of another ensemble");
    assert_eq!(cli.json(&format!("backup verify {file}"))["znodes"], 4);
}
