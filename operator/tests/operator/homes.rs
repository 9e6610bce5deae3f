//! Secrets that came with a copy. The simulation has the rest of a copy's way.

use std::sync::Arc;

use consort_admin::MEMBER_NAME;
use consort_operator::observe::members::Answers;
use consort_operator::observe::{Snapshot, named};
use consort_operator::pki::{Certificate, peer_trust};
use consort_operator::plan::{Origin, Record, Step, View, plan};
use serde_json::json;

use crate::fixture::{blueprint, keep_up, kept_up, put};

fn store(snapshot: &mut Snapshot, record: &Record) {
    let object = blueprint(&snapshot.ensemble).record(record);
    put(&mut snapshot.objects.config_maps, object);
}

/// One pass, which returns the record if it wrote one.
fn pass(snapshot: &mut Snapshot) -> Option<Record> {
    let (want, seen) = (blueprint(&snapshot.ensemble).wanted(), snapshot.facts(Answers::new()));
    keep_up(snapshot, &Answers::new());
    let Step::Record(record) = plan(&View::new(&want, &seen)).step else { return None };
    store(snapshot, &record);
    Some(*record)
}

fn member_certificate(snapshot: &Snapshot) -> Certificate {
    let secret = named(&snapshot.objects.secrets, "zk-member-tls").unwrap();
    let text = str::from_utf8(&secret.data.as_ref().unwrap()["tls.crt"].0).unwrap();
    Certificate::all(text).next().unwrap()
}

#[test]
fn a_copy_of_what_the_released_operator_stored_gets_a_ca_that_trusts_nothing_of_the_original() {
    let mut original = kept_up(json!({}));
    let founded = Origin::Founded { ensemble: "aa".into() };
    store(&mut original, &Record { origin: founded, ..Record::default() });
    let (roots, issuer) = (peer_trust(&original).roots, member_certificate(&original).issuer);
    assert!(!peer_trust(&original).is_foreign);

    let mut ensemble = (*original.ensemble).clone();
    ensemble.metadata.namespace = Some("staging".into());
    let mut copy = Snapshot::new(Arc::new(ensemble), original.objects);
    // An operator that dies before it has written the record must leave the evidence standing.
    keep_up(&mut copy, &Answers::new());
    let arrived = pass(&mut copy).unwrap();
    assert_eq!(arrived.origin, Origin::Copied { ensemble: Some("aa".into()) });

    let is_done = |record: &Record| record.foreign_roots.is_empty();
    let mut record = (0..5).find_map(|_| pass(&mut copy).filter(is_done)).unwrap();
    assert!(peer_trust(&copy).roots.is_disjoint(&roots));
    assert_ne!(member_certificate(&copy).issuer, issuer);
    assert!(!member_certificate(&copy).names.contains(MEMBER_NAME));

    record.isolated = false;
    store(&mut copy, &record);
    keep_up(&mut copy, &Answers::new());
    assert!(member_certificate(&copy).names.contains(MEMBER_NAME));
}
