//! Backups in a real S3 server, SeaweedFS.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Output};

use consort_testkit::{Cli, Port, Running, failed, succeeded, wait_until};
use serde_json::json;
use tempfile::TempDir;

use super::{SUPER, add_noise, consorts, restore_line};
use crate::harness::cli_of;

const KEY: &str = "tester";
const SECRET: &str = "not-a-secret";
const SERVICES: [&str; 4] = ["s3", "filer", "master", "volume"];

/// A server on loopback, with the bucket `backups`.
struct S3 {
    _process: Running,
    ports: [[Port; 2]; SERVICES.len()],
    _dir: TempDir,
}

impl S3 {
    fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let credentials = json!([{"accessKey": KEY, "secretKey": SECRET}]);
        let identity = json!({"name": KEY, "credentials": credentials, "actions": ["Admin"]});
        fs::write(dir.path().join("s3.json"), json!({"identities": [identity]}).to_string())
            .unwrap();
        let ports = SERVICES.map(|_| [Port::reserve(), Port::reserve()]);
        let mut weed = Command::new("weed");
        weed.current_dir(&dir).env("TMPDIR", dir.path());
        weed.args(["server", "-ip=127.0.0.1", "-dir=.", "-master.volumeSizeLimitMB=64"]);
        weed.args([
            "-master.peers=none",
            "-volume.minFreeSpace=0",
            "-filer.localSocket=filer.sock",
        ]);
        weed.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock"]);
        for (service, [http, grpc]) in SERVICES.iter().zip(&ports) {
            weed.args([format!("-{service}.port={http}"), format!("-{service}.port.grpc={grpc}")]);
        }
        let process = Running::start(weed);
        let [[s3, _], [filer, _], ..] = &ports;
        wait_until("the S3 server", || succeeds(s3, "GET /healthz"));
        wait_until("the bucket", || succeeds(filer, "POST /buckets/backups/"));
        Self { _process: process, ports, _dir: dir }
    }

    fn run(&self, cli: &Cli, line: &str, secret: &str) -> Output {
        let mut command = cli.command(line);
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.ports[0][0].address()));
        command.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", secret);
        command.output().unwrap()
    }
}

fn succeeds(port: &Port, request: &str) -> bool {
    let mut status = [0; b"HTTP/1.0 2".len()];
    let exchange = TcpStream::connect(port.socket_addr()).and_then(|mut stream| {
        stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_exact(&mut status)
    });
    exchange.is_ok() && status.ends_with(b" 2")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bucket_keeps_the_newest_backups_and_gives_them_back() {
    let (s3, old) = (S3::start(), consorts().start());
    let cli = cli_of(&old);
    let run = |line: &str| s3.run(&cli, line, SECRET);
    let backup = format!("--json backup --out s3://backups/zk/ --keep 2 {SUPER}");
    let back_up = || {
        let report: serde_json::Value = serde_json::from_str(&succeeded(run(&backup))).unwrap();
        report["location"].as_str().unwrap().to_owned()
    };
    let (first, second) = (back_up(), back_up());
    // Large enough to go up in parts.
    add_noise(&old[1], 9).await;
    back_up();
    failed(s3.run(&cli, &backup, "wrong"), 1, "cannot write s3://backups/zk/");
    failed(run(&format!("backup verify {first}")), 1, "not found");
    succeeded(run(&format!("backup verify {second}")));

    let mut new = consorts().build();
    failed(run(&restore_line("s3://backups/other/", &new[1].data_dir())), 1, "holds no consort-");
    succeeded(run(&restore_line("s3://backups/zk/", &new[1].data_dir())));
    new.start();
    cli.ok(&format!("diff {} {}", old.connect_string(), new.connect_string()));

    // The restored ensemble is another one.
    let back_up_new =
        |out: &str| s3.run(&cli_of(&new), &format!("backup --out {out} {SUPER}"), SECRET);
    failed(back_up_new(&second), 1, "is a backup of another ensemble");
    succeeded(back_up_new("s3://backups/zk/named.backup"));
    let restore = restore_line("s3://backups/zk/", &new.dir().join("target"));
    failed(run(&restore), 2, "named.backup (8.");
}
