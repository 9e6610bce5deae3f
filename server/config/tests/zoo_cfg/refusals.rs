//! What stops start-up, and what is then said.

use crate::{Home, THREE, assert_refused, ignored_keys, load, try_load};

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (lines, expected) in cases {
        assert_refused(try_load(lines), expected);
    }
}

#[test]
fn security_that_is_not_provided_is_named() {
    check(&[
        ("kerberos.removeHostFromPrincipal=true", "removeHostFromPrincipal: asks for Kerberos"),
        ("quorum.auth.enableSasl=true", "quorum.auth.enableSasl: asks for SASL between members"),
        ("ssl.crl=true", "ssl.crl: asks for certificate revocation"),
        ("group.1=1:2:3", "group.1: asks for a weighted"),
        ("audit.enable=true", "audit.enable: asks for an audit log"),
        ("authProvider.1=com.example.Ldap", "authProvider.1: \"com.example.Ldap\" is not"),
    ]);
    assert_eq!(ignored_keys(&load("quorum.auth.enableSasl=false")), ["quorum.auth.enableSasl"]);
}

#[test]
fn a_slip_in_a_protective_key_is_not_passed_over() {
    check(&[
        ("sslquorum=true", "sslquorum: is not a key; sslQuorum is"),
        ("ssl.keystore.location=k", "ssl.keyStore.location is"),
        ("sessionRequireClientSaslAuthentication=true", "check its spelling"),
        ("consort.hostAcls=true", "check its spelling"),
        ("sslQuorum=ture", "sslQuorum: \"ture\" is not one of"),
        ("skipACL=true", "skipACL: ZooKeeper takes \"true\" to mean no"),
    ]);
}

#[test]
fn a_key_that_needs_another_names_it() {
    check(&[
        ("secureClientPort=2281", "needs ssl.keyStore.location"),
        ("secureClientPort=2281\nssl.keyStore.location=k", "needs ssl.trustStore.location"),
        ("consort.adminPort=2889", "consort.adminPort: needs sslQuorum=true"),
        ("sessionRequireClientSASLAuth=true", "java.security.auth.login.config: is needed"),
        ("standaloneEnabled=false", "standaloneEnabled: is false, but there is no server.N line"),
        ("enforce.auth.enabled=true", "needs enforce.auth.schemes"),
        ("minSessionTimeout=9000\nmaxSessionTimeout=8000", "above maxSessionTimeout"),
        ("server.1=zk1:2888:3888;2182", "differs from *:2182, the client address in server.1"),
    ]);
    assert_refused(Home::new().load("clientPort=2181"), "dataDir: is not set");
    assert_refused(Home::new().load("dataDir=$HOME"), "clientPort: is not set");
}

#[test]
fn a_bad_value_is_quoted_with_what_was_expected() {
    check(&[
        ("tickTime=2s", "tickTime: \"2s\" is not a whole number"),
        ("clientPort=65536", "is not a port"),
        ("electionAlg=0", "electionAlg"),
        ("dataDir=/data # fast disk", "seems to end in a comment"),
        ("dataDir=\"/data\"", "is quoted"),
        ("ssl.enabledProtocols=TLSv1.1", "must include TLSv1.2 or TLSv1.3"),
        ("server.0=zk:2888:3888", "is not an id from 1 to 255"),
        ("server.256=zk:2888:3888", "is not an id from 1 to 255"),
        ("server.1=zk:2888", "is not of the form"),
        ("server.1=fd00::1:2888:3888", "IPv6 address without [ ]"),
        ("server.1=a:2888:3888\nserver.1=b:2888:3888", "is given twice"),
        ("server.1=a:2888:3888\nserver.2=a:2888:3889", "same id or address as server.1"),
        ("server.1=a:2888:3888:observer", "none is a participant"),
    ]);
}

#[test]
fn a_member_of_an_ensemble_must_know_which_it_is() {
    let text = format!("dataDir=$HOME\nclientPort=2181\n{THREE}");
    assert_refused(Home::new().load(&text), "myid: No such file");
    assert_refused(Home::with_id("one").load(&text), "myid: \"one\" is not an id");
    assert_refused(Home::with_id("4").load(&text), "myid: is 4, but there is no server.4");
}

#[test]
fn zookeepers_own_files_point_to_import() {
    for file in ["version-2/snapshot.0", "log/version-2/log.1"] {
        let home = Home::new();
        home.write(file, "");
        let outcome = home.load("dataDir=$HOME\ndataLogDir=$HOME/log\nclientPort=2181");
        assert_refused(outcome, "consort import");
    }
}

#[test]
fn a_file_that_is_not_settings_is_refused() {
    assert_refused(try_load(&"#\n".repeat(1 << 19)), "is over 1 MiB");
    assert_refused(try_load("\0\0"), "is not text");
}
