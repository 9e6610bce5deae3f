//! The keys of the files that people already have.

use std::time::Duration;

use consort_config::{Deployment, HttpPort, Listen, Role};

use crate::{Home, ignored_keys};

const DOCKER: &str = "dataDir=$HOME\ndataLogDir=$HOME/datalog\ntickTime=2000\ninitLimit=5\n\
    syncLimit=2\nautopurge.snapRetainCount=3\nautopurge.purgeInterval=0\nmaxClientCnxns=60\n\
    standaloneEnabled=true\nadmin.enableServer=true\n";

#[test]
fn debian_runs_standalone_although_its_myid_holds_a_sentence() {
    let config = Home::with_id("put this server's id here (1-255)\n")
        .load("# ticks \ntickTime=2000\ninitLimit=10\nsyncLimit=5\ndataDir=$HOME\nclientPort=2181\n#maxClientCnxns=60\n\n")
        .unwrap();
    assert_eq!((config.deployment, config.id), (Deployment::Standalone, 1));
    assert_eq!(config.clients.plain, Some(Listen::new(None, 2181)));
    assert_eq!(config.clients.max_per_address, Some(60));
    assert_eq!(config.sessions.min_timeout, Duration::from_secs(4));
    assert_eq!(config.sessions.max_timeout, Duration::from_secs(40));
    assert_eq!(config.http, [HttpPort { listen: Listen::new(None, 8080), named: false }]);
    assert_eq!(ignored_keys(&config), ["initLimit", "syncLimit"]);
}

#[test]
fn the_docker_image_takes_its_client_port_from_its_only_server_line() {
    let home = Home::with_id("1\n");
    let config = home.load(&format!("{DOCKER}server.1=localhost:2888:3888;2181\n")).unwrap();
    assert_eq!(config.deployment, Deployment::Standalone);
    assert_eq!(config.clients.plain, Some(Listen::new(None, 2181)));
    assert_eq!(config.peers.listen, None);
    assert_eq!(config.storage.log_dir, home.0.path().join("datalog"));
}

#[test]
fn a_docker_compose_member_may_call_itself_by_the_wildcard_address() {
    let servers = "server.1=zoo1:2888:3888;2181\nserver.2=0.0.0.0:2888:3888;2181\n\
                   server.3=zoo3:2888:3888;2181\n";
    let config = Home::with_id("2\n").load(&format!("{DOCKER}{servers}")).unwrap();
    assert_eq!((config.deployment, config.id), (Deployment::Ensemble, 2));
    assert_eq!(config.peers.listen, Some(Listen::new(None, 2888)));
    assert_eq!(
        config.peers.servers[&3].line(3),
        "server.3=zoo3:2888:3888:participant;0.0.0.0:2181"
    );
}

#[test]
fn kafka_has_no_myid_no_connection_limit_and_no_http_port() {
    let text = "dataDir=$HOME/missing\nclientPort=2181\nmaxClientCnxns=0\nadmin.enableServer=false";
    let config = Home::new().load(text).unwrap();
    assert_eq!(config.clients.max_per_address, None);
    assert_eq!(config.sessions.tick, Duration::from_secs(3));
    assert_eq!((config.http, config.ignored, config.admin), (vec![], vec![], None));
}

#[test]
fn a_dynamic_file_gives_the_members_and_their_client_addresses() {
    let home = Home::with_id("255");
    let members = "server.1=[fd00::1]:2888:3888:participant;[::]:2181\n\
                   server.255=[fd00::ff]:2888:3888:observer;[fd00::ff]:2182\nversion=100000000";
    home.write("zoo.cfg.dynamic.100000000", members);
    let text = "dataDir=$HOME\nelectionAlg=3\ndynamicConfigFile=$HOME/zoo.cfg.dynamic.100000000";
    let config = home.load(text).unwrap();
    assert_eq!(config.peers.servers[&255].role, Role::Observer);
    assert_eq!(config.peers.listen, Some(Listen::new(Some("fd00::ff"), 2888)));
    assert_eq!(config.clients.plain, Some(Listen::new(Some("fd00::ff"), 2182)));
}
