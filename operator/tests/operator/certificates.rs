use std::collections::BTreeSet;
use std::sync::Arc;

use consort_admin::Status;
use consort_operator::observe::members::Answers;
use consort_operator::observe::{Snapshot, named};
use consort_operator::pki::Certificate;
use consort_operator::plan::Reason;
use fastrand::Rng;
use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::json;

use crate::fixture::{keep_up, kept_up, put, run_voter, upkeep};

fn stored(snapshot: &Snapshot, secret: &str, file: &str) -> Vec<Certificate> {
    let bytes =
        named(&snapshot.objects.secrets, secret).map(|it| &it.data.as_ref().unwrap()[file].0);
    bytes.iter().flat_map(|bytes| Certificate::all(str::from_utf8(bytes).unwrap())).collect()
}

fn published(snapshot: &Snapshot) -> Vec<Certificate> {
    let config = named(&snapshot.objects.config_maps, "zk-config").unwrap();
    Certificate::all(&config.data.as_ref().unwrap()["ca.crt"]).collect()
}

fn accepts(roots: &[Certificate], leaf: &Certificate, snapshot: &Snapshot) -> bool {
    let is_valid = |it: &Certificate| it.expires > snapshot.now.as_second();
    is_valid(leaf) && roots.iter().any(|root| root.subject == leaf.issuer && is_valid(root))
}

/// Three members, each of which gets each of its two files at a time of its own.
struct Members {
    snapshot: Snapshot,
    loaded: Vec<(Certificate, Vec<Certificate>)>,
    rng: Rng,
}

impl Members {
    fn start(lifetime: &str, ca_lifetime: &str) -> Self {
        let mut snapshot =
            kept_up(json!({"certificates": {"lifetime": lifetime, "caLifetime": ca_lifetime}}));
        (1..=3).for_each(|id| run_voter(&mut snapshot, id));
        let files = (stored(&snapshot, "zk-member-tls", "tls.crt").remove(0), published(&snapshot));
        Self { snapshot, loaded: vec![files; 3], rng: Rng::with_seed(1) }
    }

    fn answers(&self) -> Answers {
        let status = |(id, (leaf, roots)): (u8, &(Certificate, Vec<Certificate>))| {
            let trusted_roots = roots.iter().map(|root| root.fingerprint.clone()).collect();
            (
                id,
                Status {
                    id,
                    certificate_expiry: Some(leaf.expires),
                    trusted_roots,
                    ..Status::default()
                },
            )
        };
        (1..).zip(&self.loaded).map(status).collect()
    }

    fn pass(&mut self) {
        self.snapshot.now += SignedDuration::from_secs(20);
        let answers = self.answers();
        keep_up(&mut self.snapshot, &answers);
        for (leaf, roots) in &mut self.loaded {
            if let Some(new) =
                stored(&self.snapshot, "zk-member-tls", "tls.crt").pop().filter(|_| self.rng.bool())
            {
                *leaf = new;
            }
            if self.rng.bool() {
                *roots = published(&self.snapshot);
            }
        }
    }

    /// Every member accepts every other, and the operator.
    fn agree(&self) -> bool {
        let admin = stored(&self.snapshot, "zk-admin-tls", "tls.crt");
        let mut leaves = self.loaded.iter().map(|(leaf, _)| leaf).chain(&admin);
        leaves.all(|leaf| self.loaded.iter().all(|(_, roots)| accepts(roots, leaf, &self.snapshot)))
    }

    fn trusted(&self) -> BTreeSet<String> {
        self.answers().into_values().flat_map(|answer| answer.trusted_roots).collect()
    }
}

#[test]
fn members_accept_one_another_at_every_moment_of_several_cas() {
    let mut members = Members::start("20m", "1h");
    let mut roots = BTreeSet::new();
    for pass in 0..270 {
        members.pass();
        assert!(members.agree(), "at pass {pass}");
        roots.extend(members.trusted());
    }
    assert_eq!(roots.len(), 3);
}

#[test]
fn any_deleted_secrets_are_replaced_without_a_moment_of_distrust() {
    for deleted in 1..8 {
        let mut members = Members::start("24h", "240h");
        let before = members.trusted();
        let names = ["zk-ca", "zk-member-tls", "zk-admin-tls"].into_iter().enumerate();
        let gone =
            Vec::from_iter(names.filter(|(bit, _)| deleted >> bit & 1 == 1).map(|(_, name)| name));
        members
            .snapshot
            .objects
            .secrets
            .retain(|secret| !gone.contains(&secret.name_any().as_str()));
        for _ in 0..25 {
            members.pass();
            assert!(members.agree(), "after deleting {gone:?}");
        }
        assert_eq!(members.snapshot.objects.secrets.len(), 3);
        assert_eq!(members.trusted().len(), 1);
        assert_eq!(members.trusted() != before, gone.contains(&"zk-ca"));
    }
}

#[test]
fn certificates_that_expired_while_the_operator_was_off_are_replaced_with_no_member_heard() {
    let mut members = Members::start("1h", "2h");
    members.snapshot.now += SignedDuration::from_hours(3);
    assert!(!members.agree());
    (0..2).for_each(|_| assert_ne!(keep_up(&mut members.snapshot, &Answers::new()), 0));
    let leaf = stored(&members.snapshot, "zk-member-tls", "tls.crt").remove(0);
    assert!(accepts(&published(&members.snapshot), &leaf, &members.snapshot));
}

#[test]
fn clients_get_a_new_root_well_before_the_server_depends_on_it() {
    let lifetimes = json!({"lifetime": "6h", "caLifetime": "20h"});
    let mut snapshot =
        kept_up(json!({"tls": {"dnsNames": ["zk.example"]}, "certificates": lifetimes}));
    let names = stored(&snapshot, "zk-server-tls", "tls.crt").remove(0).names;
    for name in ["zk.example", "zk-client", "zk-client.apps.svc.corp.example"] {
        assert!(names.contains(name), "{names:?}");
    }
    let mut issuers = BTreeSet::new();
    for _ in 0..100 {
        let half_an_hour_old = stored(&snapshot, "zk-client-tls", "ca.crt");
        snapshot.now += SignedDuration::from_mins(30);
        keep_up(&mut snapshot, &Answers::new());
        let leaf = stored(&snapshot, "zk-server-tls", "tls.crt").remove(0);
        assert!(accepts(&half_an_hour_old, &leaf, &snapshot));
        let client = stored(&snapshot, "zk-client-tls", "tls.crt").remove(0);
        assert!(
            !accepts(&published(&snapshot), &client, &snapshot),
            "a client could pass for a peer"
        );
        issuers.insert(leaf.issuer);
    }
    assert!(issuers.len() >= 3);
}

fn client_file(snapshot: &Snapshot, file: &str) -> String {
    let secret = named(&snapshot.objects.secrets, "zk-client-tls").unwrap();
    String::from_utf8(secret.data.as_ref().unwrap()[file].0.clone()).unwrap()
}

#[test]
fn the_key_store_for_java_holds_the_current_key_and_certificate_through_renewals() {
    let mut snapshot = kept_up(json!({"tls": {}, "certificates": {"lifetime": "6h"}}));
    let mut key_stores = BTreeSet::new();
    for _ in 0..3 {
        let key_store = client_file(&snapshot, "keystore.pem");
        let parts = client_file(&snapshot, "tls.key") + &client_file(&snapshot, "tls.crt");
        assert_eq!(key_store, parts);
        // ZooKeeper reads only PKCS #8 keys, which have this header.
        assert!(key_store.starts_with("-----BEGIN PRIVATE KEY-----\n"));
        key_stores.insert(key_store);
        snapshot.now += SignedDuration::from_hours(5);
        keep_up(&mut snapshot, &Answers::new());
    }
    assert_eq!(key_stores.len(), 3);
}

#[test]
fn a_client_secret_that_lacks_the_key_store_gains_it_and_keeps_its_key() {
    let mut snapshot = kept_up(json!({"tls": {}}));
    let key_store = client_file(&snapshot, "keystore.pem");
    for secret in &mut snapshot.objects.secrets {
        Arc::make_mut(secret).data.as_mut().unwrap().remove("keystore.pem");
    }
    assert_eq!(keep_up(&mut snapshot, &Answers::new()), 1);
    assert_eq!(client_file(&snapshot, "keystore.pem"), key_store);
}

#[test]
fn a_leaked_clients_ca_is_dropped_though_its_secrets_are_deleted_one_by_one() {
    let mut snapshot = kept_up(json!({"tls": {"clientAuth": "Need"}}));
    let leaked = stored(&snapshot, "zk-client-tls", "tls.crt").remove(0);
    for name in ["zk-client-issuer", "zk-server-tls", "zk-client-tls"] {
        snapshot.objects.secrets.retain(|secret| secret.name_any() != name);
        assert_ne!(keep_up(&mut snapshot, &Answers::new()), 0);
    }
    // The last one comes back a pass after the other has lost the old root.
    assert_ne!(keep_up(&mut snapshot, &Answers::new()), 0);
    let roots = stored(&snapshot, "zk-server-tls", "ca.crt");
    assert!(!accepts(&roots, &leaked, &snapshot));
    assert!(accepts(&roots, &stored(&snapshot, "zk-client-tls", "tls.crt")[0], &snapshot));
}

#[test]
fn a_leaked_clients_ca_is_dropped_though_the_write_that_drops_it_fails_once() {
    let mut snapshot = kept_up(json!({"tls": {"clientAuth": "Need"}}));
    let leaked = stored(&snapshot, "zk-client-tls", "tls.crt").remove(0);
    for name in ["zk-client-issuer", "zk-server-tls"] {
        snapshot.objects.secrets.retain(|secret| secret.name_any() != name);
        keep_up(&mut snapshot, &Answers::new());
    }
    snapshot.objects.secrets.retain(|secret| secret.name_any() != "zk-client-tls");
    for write in upkeep(&snapshot, &Answers::new(), Reason::Settled) {
        if write.object["metadata"]["name"] == "zk-client-tls" {
            put(&mut snapshot.objects.secrets, write.object);
        }
    }
    keep_up(&mut snapshot, &Answers::new());
    assert!(!accepts(&stored(&snapshot, "zk-server-tls", "ca.crt"), &leaked, &snapshot));
}
