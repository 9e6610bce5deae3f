//! Who clients are, and what that lets them do.

use std::fs;
use std::os::unix::fs::symlink;

use consort_testkit::{Cli, Session, succeeded, wait_until};
use consort_wire::{Create, CreateMode, ErrorCode, Request};

use crate::support::{assert_contains, cli, page, server, write};

const JAAS: &str = r#"Server {
    org.apache.zookeeper.server.auth.DigestLoginModule required
    user_ann="ann-hunter2" user_root="root-hunter2";
};"#;
/// What ZooKeeper makes of `super:test`.
const SUPER_DIGEST: &str = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

#[track_caller]
pub fn assert_denied(cli: &Cli, line: &str) {
    cli.fails(line, 7, "NoAuth");
}

#[track_caller]
fn assert_turned_away(cli: &Cli, line: &str) {
    cli.fails(line, 7, "AuthFailed");
}

/// Reads and writes alike, since a write is judged on every member, from the log.
#[test]
fn each_scheme_admits_its_own_on_every_member() {
    let mut servers = server().voters(3).config("consort.hostAcl=true\nsuperUser=root").build();
    let jaas = write(servers.dir(), "jaas.conf", JAAS);
    for member in servers.members() {
        member.configure(format!("java.security.auth.login.config={}", jaas.display()));
        member.configure(format!("DigestAuthenticationProvider.superDigest={SUPER_DIGEST}"));
    }
    servers.start();
    let client = cli(&servers[servers.follower()]);
    let cases = [
        ("ip:127.0.0.1", "", true),
        ("ip:127.0.0.0/8", "", true),
        ("ip:10.0.0.0/8", "", false),
        ("ip:::1", "", false),
        ("host:localhost", "", true),
        ("host:host", "", false),
        ("sasl:ann", "--sasl ann:ann-hunter2", true),
        ("sasl:ann", "--auth digest:ann:ann-hunter2", false),
        ("sasl:bob", "--sasl ann:ann-hunter2", false),
        ("sasl:bob", "--sasl root:root-hunter2", true),
        ("sasl:bob", "--auth digest:super:test", true),
        ("sasl:bob", "--auth digest:super:guess", false),
    ];
    let mut expected = String::new();
    for (n, (id, login, is_admitted)) in cases.into_iter().enumerate() {
        client.ok(&format!("create /{n} old {id}:rw"));
        for line in [format!("{login} get /{n}"), format!("{login} set /{n} new")] {
            if is_admitted { drop(client.ok(&line)) } else { assert_denied(&client, &line) }
        }
        expected += if is_admitted { "new\n" } else { "old\n" };
    }
    assert_turned_away(&client, "--sasl ann:guess ls /");

    let reads: String = (0..cases.len()).map(|n| format!("get /{n}\n")).collect();
    for member in servers.members() {
        cli(member).ok("sync /");
        let read = cli(member).feed("--auth digest:super:test shell", &reads);
        assert_eq!(succeeded(read), expected);
    }
}

#[test]
fn the_host_scheme_is_off_by_default() {
    let servers = server().start();
    cli(&servers[1]).fails("create /a x host:localhost:r", 1, "InvalidACL");
}

#[test]
fn a_client_that_must_authenticate_can_do_nothing_before() {
    let mut servers = server().config("sessionRequireClientSASLAuth=true").build();
    let jaas = write(servers.dir(), "jaas.conf", JAAS);
    servers[1].configure(format!("java.security.auth.login.config={}", jaas.display()));
    servers.start();
    let requests = [
        Request::Exists { path: "/", watch: false },
        Request::Create(Create::new("/intruder", b"", CreateMode::Persistent)),
    ];
    for request in requests {
        let mut session = Session::open(&servers[1]).unwrap();
        session.call(Request::Auth { scheme: "digest", credential: b"ann:ann-hunter2" }).unwrap();
        assert_eq!(session.call(request), Err(ErrorCode::AuthRequired));
        assert_eq!(session.call(Request::Ping), Err(ErrorCode::ConnectionLoss));
    }
    assert_eq!(cli(&servers[1]).ok("--sasl ann:ann-hunter2 ls /"), "zookeeper\n");
}

#[test]
fn users_and_the_super_user_come_from_mounted_secrets_and_follow_them() {
    let mut servers = server().config("sessionRequireClientSASLAuth=true").build();
    let users = servers.dir().join("users");
    fs::create_dir_all(users.join("..data")).unwrap();
    for (user, password) in [("ann", "a \"b\"\n"), ("bob", "b"), ("blank", "")] {
        write(&users.join("..data"), user, password);
        symlink(format!("..data/{user}"), users.join(user)).unwrap();
    }
    let super_file = write(servers.dir(), "super", "first\n");
    servers[1].configure(format!("consort.usersDir={}", users.display()));
    servers[1].configure(format!("consort.superPasswordFile={}", super_file.display()));
    servers.start();
    let client = cli(&servers[1]);
    client.ok(r#"--sasl 'ann:a "b"' create /anns x sasl:ann:r"#);
    assert_denied(&client, "--sasl bob:b get /anns");
    client.ok("--sasl bob:b --auth digest:super:first get /anns");
    client.ok("--sasl super:first get /anns");
    assert_turned_away(&client, "--sasl blank: ls /");

    let logs_in = |login: &str| client.feed(&format!("--sasl {login} ls /"), "").status.success();
    write(&users.join("..data"), "ann", "changed");
    wait_until("ann's new password", || logs_in("ann:changed"));
    fs::remove_file(users.join("bob")).unwrap();
    wait_until("bob to be gone", || !logs_in("bob:b"));
    fs::write(super_file, "second").unwrap();
    wait_until("the new super password", || logs_in("super:second"));
    assert_turned_away(&client, "--sasl super:first ls /");
}

#[test]
fn no_secret_reaches_a_log_a_page_or_a_word() {
    let mut servers = server().config("4lw.commands.whitelist=*").build();
    let jaas = write(servers.dir(), "jaas.conf", JAAS);
    servers[1].configure(format!(
        "java.security.auth.login.config={}\n\
         DigestAuthenticationProvider.superDigest={SUPER_DIGEST}\n\
         SASLAuthenticationProvider.superPassword=super-hunter2\n\
         ssl.keyStore.password=store-hunter2\n\
         some.other.password=unknown-hunter2",
        jaas.display()
    ));
    servers[1].start_with(|command| _ = command.env("CONSORT_LOG", "trace"));
    servers.await_serving();
    let (member, client) = (&servers[1], cli(&servers[1]));
    client.ok("--sasl ann:ann-hunter2 --auth digest:bob:bob-hunter2 create /a data-hunter2");
    client.ok("--auth digest:super:test get /a");
    assert_turned_away(&client, "--sasl ann:wrong-hunter2 ls /");
    assert_turned_away(&client, "--auth nonsense:odd-hunter2 ls /");
    fs::write(jaas, JAAS.replace("=\"root-hunter2\"", " root-hunter2")).unwrap();
    wait_until("the damaged file to be noticed", || {
        client.ok("--sasl ann:ann-hunter2 ls /");
        member.log().contains("keeping what was loaded before")
    });
    let refusal = client.feed(&format!("serve --check {}", member.zoo_cfg().display()), "");
    write(servers.dir(), "jaas.conf", JAAS);

    let mut said = member.log() + &String::from_utf8(refusal.stderr).unwrap();
    assert_contains(&said, "refused a SASL login");
    said += &client.ok(&format!("serve --check {}", member.zoo_cfg().display()));
    said.extend(["/status", "/metrics"].map(|path| page(member, path)));
    said.extend(consort_config::WORDS.map(|word| member.word(word).unwrap()));
    for secret in ["hunter2", "D/InIH"] {
        assert_eq!(said.lines().find(|line| line.contains(secret)), None);
    }
}
