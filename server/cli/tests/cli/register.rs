use consort_testkit::failed;
use rustix::process::Signal;

use crate::harness::{cli_of, consort, servers};

const SERVICE: &str = "-- sh -c 'echo $CONSORT_NODE; exec sleep 600'";

#[test]
fn an_entry_lives_as_long_as_its_program() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let mut service = cli.spawn(&format!("register -s /services/web/n- host:80 {SERVICE}"));
    service.await_output("/services/web/n-0000000000\n");
    assert_eq!(cli.ok("get /services/web/n-0000000000"), "host:80");
    service.signal(Signal::TERM);
    failed(service.finish(), 143, "");
    assert_eq!(cli.ok("ls /services/web"), "");

    assert_eq!(cli.fails("register /services/web x -- echo ran", 4, "NodeExists"), "");
}

#[test]
fn an_entry_comes_back_after_a_deletion_and_after_its_session_expires() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let mut service = cli.spawn(&format!("--session-timeout 2s register /s/web up {SERVICE}"));
    service.await_output("/s/web\n");
    cli.ok("delete /s/web");
    cli.await_children("/s", 1);
    service.signal(Signal::STOP);
    cli.await_children("/s", 0);
    service.signal(Signal::CONT);
    cli.await_children("/s", 1);
    assert!(service.is_running());
}

#[test]
fn a_restarted_service_waits_for_its_old_entry_to_expire() {
    let server = servers(consort()).start();
    let cli = cli_of(&server);
    let crashed = cli.spawn(&format!("--session-timeout 2s register /web old {SERVICE}"));
    crashed.await_output("/web\n").signal(Signal::KILL);
    assert_eq!(cli.ok("register /web new -- consort get /web"), "new");
}
