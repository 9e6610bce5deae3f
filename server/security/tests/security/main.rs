//! Key stores, handshakes and credentials, from settings and files as people make them.

mod handshakes;
mod jaas;
mod sasl;
mod stores;
mod trust;
mod users;

use std::io;
use std::path::Path;

use consort_config::{Config, Error};
use consort_security::{Certificate, Security, Tls};

fn load(settings: &[(&str, &str)]) -> Result<Security, Error> {
    let least = [("dataDir", "/nonexistent"), ("clientPort", "2181")];
    Security::load(&Config::from_pairs(least.iter().chain(settings).copied(), Some(1))?)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The client port's TLS.
fn try_tls(key_store: &Path, trust_store: &Path, more: &[(&str, &str)]) -> Result<Tls, Error> {
    let stores = [
        ("secureClientPort", "2281"),
        ("ssl.keyStore.location", text(key_store)),
        ("ssl.trustStore.location", text(trust_store)),
    ];
    Ok(load(&[&stores, more].concat())?.client_tls.unwrap())
}

#[track_caller]
fn tls(key_store: &Path, trust_store: &Path) -> Tls {
    try_tls(key_store, trust_store, &[]).unwrap()
}

/// The certificate that the server saw, or why either side gave up.
fn handshake(server: &Tls, client: &Tls) -> io::Result<Option<Certificate>> {
    let (near, far) = tokio::io::duplex(1 << 16);
    let both = async { tokio::join!(server.accept(near), client.connect(far)) };
    let (accepted, connected) =
        tokio::runtime::Builder::new_current_thread().build()?.block_on(both);
    match (accepted, connected) {
        (Ok((_, certificate)), Ok(_)) => Ok(certificate),
        (accepted, connected) => {
            Err(io::Error::other(format!("{:?}, {:?}", accepted.err(), connected.err())))
        }
    }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, expected: &str) {
    let message = outcome.map_err(|error| error.to_string()).expect_err(expected);
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, ..Default::default() }
}
