//! What keys mean.

use consort_config::{ClientAuth, Config, Deployment, KeyUse, Listen, TlsVersion, check_key};

use crate::{Home, THREE, ignored_keys, load};

const PEER_TLS: &str = "sslQuorum=true\nssl.quorum.keyStore.location=k\n\
                        ssl.quorum.trustStore.location=t";

#[test]
fn defaults_are_safe() {
    let config = load(THREE);
    assert!(!config.peers.reconfig && !config.auth.skip_acl && !config.auth.host_acl);
    assert!(!config.clients.read_only_mode && config.admin.is_none());
    assert!(config.words.allows("srvr") && !config.words.allows("dump"));
    assert_eq!(config.peers.listen, Some(Listen::new(Some("zk1"), 2888)));
}

#[test]
fn a_system_property_is_the_same_key_with_or_without_its_prefix() {
    assert!(!load("zookeeper.extendedTypesEnabled=false").extended_types);
    assert_eq!(load("jute.maxbuffer=0x400000").clients.max_frame, 4 << 20);
}

#[test]
fn one_server_line_is_an_ensemble_only_if_standalone_is_off() {
    assert_eq!(load("server.1=zk1:2888:3888").deployment, Deployment::Standalone);
    assert_eq!(
        load("server.1=zk1:2888:3888\nstandaloneEnabled=false").deployment,
        Deployment::Ensemble
    );
}

#[test]
fn a_given_id_stands_in_for_myid() {
    let home = Home::new();
    let text = home.expand(&format!("dataDir=$HOME\nclientPort=2181\n{THREE}"));
    assert_eq!(Config::load(&home.write("zoo.cfg", text), Some(3)).unwrap().id, 3);
}

#[test]
fn a_managed_member_neither_founds_nor_takes_reconfig() {
    let config = load(&format!(
        "{PEER_TLS}\nconsort.managed=true\nconsort.peerPort=2888\nconsort.adminPort=2889\n\
         reconfigEnabled=true\ndb.autocreate=true"
    ));
    assert!(!config.peers.reconfig && config.storage.autocreate == Some(false));
    assert_eq!(config.admin, Some(Listen::new(None, 2889)));
}

#[test]
fn a_managed_member_starts_on_a_new_volume_whatever_datadir_autocreate_says() {
    assert!(!load("datadir.autocreate=false").storage.create_directories);
    let config = load(&format!(
        "{PEER_TLS}\nconsort.managed=true\nconsort.peerPort=2888\nconsort.adminPort=2889\n\
         datadir.autocreate=false"
    ));
    assert!(config.storage.create_directories);
}

#[test]
fn tls_verifies_both_sides_unless_told_not_to() {
    let peers = load(PEER_TLS).peers.tls.unwrap();
    assert!(peers.verify_server_names && peers.verify_client_names);
    assert_eq!((peers.min_version, peers.client_auth), (TlsVersion::V1_2, ClientAuth::Need));

    let lax = load(&format!("{PEER_TLS}\nssl.quorum.hostnameVerification=false"));
    assert!(lax.peers.tls.is_some_and(|tls| !tls.verify_server_names && !tls.verify_client_names));
}

#[test]
fn security_that_is_half_set_up_is_reported() {
    assert_eq!(ignored_keys(&load("ssl.quorum.keyStore.location=k")), ["ssl.quorum.*"]);
    let sasl = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
    assert_eq!(ignored_keys(&load(sasl)), ["the SASL authProvider"]);
}

#[test]
fn the_whitelist_takes_a_list_or_a_star() {
    let config = load("4lw.commands.whitelist=stat, ruok,nope\nreadonlymode.enabled=true");
    assert!(["stat", "ruok", "srvr", "isro"].iter().all(|word| config.words.allows(word)));
    assert!(!config.words.allows("mntr"));
    assert_eq!(ignored_keys(&config), ["nope in 4lw.commands.whitelist"]);
    assert!(load("4lw.commands.whitelist=*").words.allows("mntr"));
}

#[test]
fn the_prometheus_provider_opens_its_port_too() {
    let class = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider";
    let config = load(&format!("metricsProvider.className={class}"));
    assert_eq!(Vec::from_iter(config.http.iter().map(|port| port.listen.port)), [8080, 7000]);
}

#[test]
fn secrets_are_never_shown() {
    let config = load(
        "secureClientPort=2281\nssl.keyStore.location=k\nssl.keyStore.password=hunter2\n\
         ssl.trustStore.location=t\nssl.trustStore.password=hunter2\nunknown.password=hunter2\n\
         DigestAuthenticationProvider.superDigest=super:hunter2\n\
         SASLAuthenticationProvider.superPassword=hunter2",
    );
    let shown = format!("{config}{config:?}");
    assert!(shown.contains("ssl.keyStore.password=(hidden)") && !shown.contains("hunter2"));
}

#[test]
fn a_key_can_be_judged_alone() {
    assert_eq!(check_key("maxSessionTimeout", "60000").unwrap(), KeyUse::Used);
    assert_eq!(check_key("secureClientPort", "2281").unwrap(), KeyUse::Used);
    assert!(matches!(check_key("zookeeper.preAllocSize", "1").unwrap(), KeyUse::Ignored(_)));
    assert!(check_key("maxSessionTimeout", "1m").is_err());
    assert!(check_key("tickTime", "2000\nskipACL=yes").is_err());
}

#[test]
fn memory_is_written_as_in_kubernetes() {
    for size in ["2147483648", "2097152Ki", "2048Mi", "2Gi"] {
        assert_eq!(load(&format!("consort.memoryLimit={size}")).memory.limit, Some(2 << 30));
    }
    for size in ["512", "512m", "2G", "1.5Gi", "-1", "99999999999999Gi"] {
        let refused = crate::try_load(&format!("consort.memoryLimit={size}"));
        crate::assert_refused(refused, "is not a size of at least 32Mi, such as 512Mi");
    }
}
