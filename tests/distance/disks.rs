//! Disks whose flushes take seconds.

use std::time::Duration;

use consort_testkit::distance::{self, Service, SlowFollower};
use consort_testkit::{Ensemble, isolated};

use crate::{assert_answered_within, members, ms};

#[test]
fn a_follower_with_a_slow_disk_answers_without_waiting_for_it() {
    isolated(|| {
        let (ensemble, flush) = (members().voters(3).start(), ms(4000));
        let SlowFollower { writes, watches } = distance::slow_follower(&ensemble, flush, ms(9000));
        assert_answered_within(flush / 2, "writes", &writes);
        assert_answered_within(flush / 2, "watches", &watches);
    });
}

/// The two writes together outlast the readers' session timeout.
fn assert_only_writes_wait_for_the_disks(ensemble: &Ensemble, through: u8) {
    const FLUSH: Duration = Duration::from_secs(6);
    let Service { reads, writes } = distance::slow_disks(ensemble, FLUSH, through);
    assert_answered_within(FLUSH / 3, "reads", &reads);
    assert_answered_within(2 * FLUSH, "writes", &writes);
    assert!(writes.quickest() >= Some(FLUSH), "a write was answered before any disk had it");
}

#[test]
fn an_ensemble_whose_disks_are_all_slow_keeps_serving() {
    isolated(|| {
        let ensemble = members().voters(3).start();
        assert_only_writes_wait_for_the_disks(&ensemble, ensemble.follower());
    });
}

#[test]
fn a_standalone_server_with_a_slow_disk_keeps_serving() {
    isolated(|| assert_only_writes_wait_for_the_disks(&members().start(), 1));
}

#[test]
fn a_write_does_not_wait_for_the_flush_in_progress() {
    isolated(|| {
        let flush = ms(3000);
        let write = distance::write_during_a_flush(&members().voters(3).start(), flush);
        assert_answered_within(flush * 3 / 2, "the write", &write);
        assert!(write.quickest() >= Some(flush), "it was answered on an earlier write's flush");
    });
}
