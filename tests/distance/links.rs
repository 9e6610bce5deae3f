//! Links that are long, thin or down for a while.

use std::time::Duration;

use consort_testkit::distance::{self, Service};
use consort_testkit::isolated;

use crate::{assert_answered_within, members, ms};

/// An election takes a few round trips. Members that keep closing each other's links take minutes.
const ELECTION_LIMIT: Duration = Duration::from_secs(8);

#[test]
fn distant_members_write_again_after_losing_every_packet() {
    isolated(|| {
        let ensemble = members().voters(3).start();
        let recovery = distance::total_loss(&ensemble, ms(100), ms(1500));
        println!("writes again after {recovery:?}");
        assert!(recovery.is_some_and(|took| took < ELECTION_LIMIT), "took {recovery:?}");
    });
}

#[test]
fn distant_members_that_start_together_agree_on_their_links_and_serve() {
    const STARTS: usize = 3;
    isolated(|| {
        let mut ensemble = members().voters(3).build();
        for _ in 0..STARTS {
            let start = distance::start_together(&mut ensemble, ms(150));
            println!("all serve after {start:?}");
            assert!(start.is_some_and(|took| took < ELECTION_LIMIT), "took {start:?}");
            ensemble.kill();
        }
        // At each start a crossing may cost a member one link to each peer, and so may the kill.
        for member in ensemble.members() {
            let closed = member.log().matches("has closed").count();
            assert!(closed <= STARTS * 4, "member {} lost {closed} links", member.id);
        }
    });
}

/// Long enough for the members to have measured a round trip several times.
fn settling(round_trip: Duration) -> Duration {
    ms(1000) + 4 * round_trip
}

/// `round_trip` is that of the longest link.
#[track_caller]
fn assert_serves_with_local_reads(service: &Service, round_trip: Duration) {
    // A read that needed another member would take a round trip.
    assert_answered_within(round_trip, "reads", &service.reads);
    assert_answered_within(10 * round_trip, "writes", &service.writes);
    assert!(service.writes.slowest() >= Some(round_trip), "the links were not slow");
}

#[test]
fn every_member_serves_when_only_the_leaders_links_are_slow() {
    isolated(|| {
        let (ensemble, round_trip) = (members().voters(3).start(), ms(400));
        let leader = ensemble.leader();
        let service = distance::slow_links(&ensemble, settling(round_trip), |network| {
            network.set_round_trip_of(leader, round_trip);
        });
        assert_serves_with_local_reads(&service, round_trip);
    });
}

#[test]
fn distant_voters_and_a_more_distant_observer_serve() {
    isolated(|| {
        let ensemble = members().voters(3).observers(1).start();
        let service = distance::slow_links(&ensemble, settling(ms(600)), |network| {
            network.set_round_trip(ms(400));
            network.set_round_trip_of(4, ms(600));
        });
        assert_serves_with_local_reads(&service, ms(600));
        assert_answered_within(ms(400), "reads, beside the voters' round trip", &service.reads);
    });
}

#[test]
fn members_a_second_apart_serve() {
    isolated(|| {
        let (ensemble, round_trip) = (members().voters(3).observers(1).start(), ms(1000));
        let service = distance::slow_links(&ensemble, settling(round_trip), |network| {
            network.set_round_trip(round_trip);
        });
        assert_serves_with_local_reads(&service, round_trip);
    });
}

#[test]
fn large_writes_over_thin_links_drop_nobody() {
    isolated(|| {
        let ensemble = members().voters(3).start();
        let Service { reads, writes } = distance::large_writes(&ensemble, 12, 20_000_000);
        // Twelve megabytes take 4.8 s to cross a link, which a lease behind them would wait for.
        assert_answered_within(ms(2000), "reads", &reads);
        assert_answered_within(ms(30_000), "writes", &writes);
        assert!(writes.slowest() > Some(ms(3000)), "the links were not thin");
    });
}
