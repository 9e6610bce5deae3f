//! The secure client port.

use std::fs;

use consort_testkit::{Authority, Credential, Profile, wait_until};

use crate::access::assert_denied;
use crate::support::{assert_contains, await_log, cli_for, metric, server, stores, write};

const LOOPBACK: &[&str] = &["127.0.0.1"];

/// The command line's flags.
fn flags(trusted: &Authority, own: Option<&Credential>) -> String {
    let own = own.map(|own| format!("--tls-cert {}", own.key_store.display()));
    format!("--tls-ca {} {}", trusted.trust_store().display(), own.unwrap_or_default())
}

#[test]
fn a_certificate_is_demanded_and_becomes_an_identity() {
    let (authority, other) = (Authority::new("ca"), Authority::new("other"));
    let [own, ann, bob, root] = ["own", "ann", "bob", "root"].map(|n| authority.issue(n, LOOPBACK));
    let mut servers = server().config("X509AuthenticationProvider.superUser=CN=root").build();
    servers[1].configure(format!("secureClientPort={}", servers[1].ports.secure));
    servers[1].configure(stores("ssl", &own.key_store, authority.trust_store()));
    servers.start();
    let cli = cli_for(servers[1].ports.secure.address());
    let [ann, bob, root] = [&ann, &bob, &root].map(|own| flags(&authority, Some(own)));

    cli.ok(&format!("{ann} create /anns x x509:CN=ann:r"));
    cli.ok(&format!("{ann} get /anns"));
    cli.ok(&format!("{root} get /anns"));
    assert_denied(&cli, &format!("{bob} get /anns"));
    assert_denied(&cli_for(servers.connect_string()), "get /anns");

    let impostor = other.issue("ann", LOOPBACK);
    let strangers =
        [(None, "did not return a certificate"), (Some(&impostor), "its certificate was refused")];
    for (own, cause) in strangers {
        let attempt = cli.spawn(&format!("{} get /anns", flags(&authority, own)));
        await_log(&servers[1], cause);
        assert_eq!(attempt.stdout(), "");
    }
}

#[test]
fn new_certificates_take_effect_without_a_restart_or_a_lost_connection() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let first = old.issue("own", LOOPBACK);
    let profile = Profile { subject: &[("CN", "own")], names: LOOPBACK, expires_in: Some(200) };
    let second = new.issue_as(&profile);
    let mut servers = server().config("ssl.clientAuth=none").build();
    let key_store = write(servers.dir(), "keys.pem", fs::read(&first.key_store).unwrap());
    servers[1].configure(format!("secureClientPort={}", servers[1].ports.secure));
    servers[1].configure(format!("ssl.keyStore.location={}", key_store.display()));
    servers.start();
    let (member, cli) = (&servers[1], cli_for(servers[1].ports.secure.address()));
    let expiry =
        || metric(member, r#"consort_certificate_expiry_timestamp_seconds{port="client"}"#);
    cli.ok(&format!("{} create /a before", flags(&old, None)));
    let watcher = cli.spawn(&format!("{} watch /a", flags(&old, None)));
    wait_until("the watch", || metric(member, "consort_watches") > Some(0.0));

    fs::write(&key_store, "half written").unwrap();
    wait_until("the damage to be noticed", || {
        assert_eq!(expiry(), Some(first.expiry as f64));
        member.log().contains("keeping what was loaded before")
    });
    cli.ok(&format!("{} get /a", flags(&old, None)));

    fs::copy(&second.key_store, &key_store).unwrap();
    wait_until("the new certificate", || expiry() == Some(second.expiry as f64));
    cli.ok(&format!("{} set /a after", flags(&new, None)));
    // It trusts only the old authority, so it cannot have connected again.
    watcher.await_output("after");
    assert_contains(&member.log(), "reloaded");
}
