//! What several of these tests need, beyond the testkit.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use consort_testkit::{
    Authority, Builder, Cli, Credential, Ensemble, Member, PATIENCE, Port, Program, wait_until,
};

const BINARY: &str = env!("CARGO_BIN_EXE_consort-under-test");

pub fn server() -> Builder {
    Ensemble::builder(Program::consort(BINARY))
}

pub fn cli(member: &Member) -> Cli {
    Cli::new(BINARY, member.address())
}

/// The command line, pointed at a connect string.
pub fn cli_for(server: String) -> Cli {
    Cli::new(BINARY, server)
}

pub fn write(dir: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.join(name);
    fs::write(&path, content).unwrap();
    path
}

/// `prefix` is `ssl` or `ssl.quorum`.
pub fn stores(prefix: &str, key_store: &Path, trust_store: &Path) -> String {
    let (keys, roots) = (key_store.display(), trust_store.display());
    format!("{prefix}.keyStore.location={keys}\n{prefix}.trustStore.location={roots}")
}

pub fn peer_tls(own: &Credential, trusted: &Authority) -> String {
    format!("sslQuorum=true\n{}", stores("ssl.quorum", &own.key_store, trusted.trust_store()))
}

#[track_caller]
pub fn await_log(member: &Member, expected: &str) {
    wait_until(&format!("{expected:?} in the log"), || member.log().contains(expected));
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}

fn connect(port: &Port) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(port.socket_addr())?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// The status and body of the answer; `None` if there is none.
pub fn http(port: &Port, method: &str, path: &str) -> Option<(u16, String)> {
    let (mut stream, mut answer) = (connect(port).ok()?, String::new());
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok()?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
}

#[track_caller]
pub fn page(member: &Member, path: &str) -> String {
    let (status, body) = http(&member.ports.http, "GET", path).expect("an answer");
    assert_eq!(status, 200, "{path}: {body}");
    body
}

/// The value of one series, named as `/metrics` writes it.
pub fn metric(member: &Member, series: &str) -> Option<f64> {
    let (page, prefix) = (page(member, "/metrics"), format!("{series} "));
    page.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
}
