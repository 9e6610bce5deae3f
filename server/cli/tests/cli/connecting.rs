use std::fs;

use consort_testkit::{Authority, Port, succeeded};

use crate::harness::{cli_for, cli_of, consort, servers};

#[test]
fn a_server_that_is_not_there_is_named_with_the_cause() {
    let port = Port::reserve();
    let cli = cli_for(port.address());
    cli.fails("--timeout 300ms ls /", 69, &format!("{}: Connection refused", port.address()));
    cli.fails("status", 69, "Connection refused");
    cli_for("host:port".into()).fails("ls /", 2, "is not HOST[:PORT]");
}

#[test]
fn a_member_without_a_quorum_says_so() {
    let mut ensemble = servers(consort()).voters(3).build();
    ensemble[1].start();
    consort_testkit::wait_until("the port to open", || ensemble[1].word("srvr").is_ok());
    cli_for(ensemble[1].address()).fails("--timeout 300ms ls /", 69, "it has no quorum");
}

#[test]
fn credentials_come_from_files_as_editors_save_them() {
    let server = servers(consort()).start();
    let file = server.dir().join("identities");
    fs::write(&file, "\u{feff}digest:ann:secret\r\n\r\ndigest:bob:pass:word\r\n").unwrap();
    let cli = cli_of(&server);
    cli.ok("--auth digest:bob:pass:word create /bobs x auth::r");
    let whoami = cli.command("whoami").env("CONSORT_AUTH_FILE", &file).output().unwrap();
    assert_eq!(succeeded(whoami), "digest: ann\ndigest: bob\nip: 127.0.0.1\n");
    assert_eq!(cli.ok(&format!("--auth-file {} get /bobs", file.display())), "x");
}

#[test]
fn the_super_users_password_file_logs_in_unless_another_login_is_given() {
    let mut server = servers(consort()).config("sessionRequireClientSASLAuth=true").build();
    let (users, password) = (server.dir().join("users"), server.dir().join("password"));
    fs::create_dir(&users).unwrap();
    fs::write(users.join("ann"), "secret").unwrap();
    fs::write(&password, "open:sesame\n").unwrap();
    server[1].configure(format!("consort.usersDir={}", users.display()));
    server[1].configure(format!("consort.superPasswordFile={}", password.display()));
    server.start();
    let cli = cli_of(&server);
    cli.fails("ls /", 7, "AuthFailed");
    cli.fails("--sasl ann:guess ls /", 7, "AuthFailed");
    let in_pod = |line| {
        succeeded(cli.command(line).env("CONSORT_SUPER_PASSWORD_FILE", &password).output().unwrap())
    };
    assert!(in_pod("whoami").contains("sasl: super\n"));
    assert!(in_pod("--sasl ann:secret whoami").contains("sasl: ann\n"));
}

#[test]
fn tls_carries_sessions_and_status() {
    let authority = Authority::new("ca");
    let [own, ann] = ["server", "ann"].map(|name| authority.issue(name, &["127.0.0.1"]));
    let mut server = servers(consort()).build();
    server[1].configure(format!(
        "secureClientPortAddress=127.0.0.1\nsecureClientPort={}\n\
         ssl.keyStore.location={}\nssl.trustStore.location={}",
        server[1].ports.secure,
        own.key_store.display(),
        authority.trust_store().display()
    ));
    server.start();
    let cli = cli_for(server[1].ports.secure.address());
    let identity = format!("--tls-cert {}", ann.key_store.display());
    let tls = format!("--tls-ca {} {identity}", authority.trust_store().display());
    assert!(cli.ok(&format!("{tls} whoami")).contains("x509: CN=ann"));
    assert_eq!(cli.json(&format!("{tls} status"))[0]["state"], "STANDALONE");

    cli.fails("--timeout 300ms ls /", 69, "may need TLS");
    let stranger = Authority::new("other");
    let distrust = format!("--tls-ca {} {identity}", stranger.trust_store().display());
    cli.fails(&format!("--timeout 300ms {distrust} ls /"), 69, "UnknownIssuer");
}

#[test]
fn bash_completes_commands() {
    let script = r#"source <(consort completions bash)
        COMP_WORDS=(consort getA) COMP_CWORD=1
        _consort consort getA consort
        echo "${COMPREPLY[@]}""#;
    let output = cli_for(String::new()).program("bash").args(["-c", script]).output().unwrap();
    assert_eq!(succeeded(output), "getAcl getAllChildrenNumber\n");
}
