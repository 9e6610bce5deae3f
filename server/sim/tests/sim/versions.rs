//! When the ensemble version rises, and who is left out once it has.

use consort_sim::simulator::{Fault, Plan, Simulator};
use consort_zab::{HeldBackBy, ServerState, Version};

use crate::script::{Script, established, seconds};

/// Three voters and observer 4, all on the older release. Voter 3 leads.
fn on_the_older_release() -> Simulator {
    established(Plan { first_release: Version::V1, observers: 1, ..Plan::voters(3) })
}

fn in_force(sim: &Simulator) -> Version {
    sim.membership().unwrap().ensemble_version
}

fn roll(sim: &mut Simulator, version: Version, ids: &[u8]) {
    for &id in ids {
        sim.install_release(version, [id]);
        sim.write_through(id, 1);
    }
    sim.run_for(seconds(2));
}

fn held_back_by(sim: &mut Simulator) -> Vec<HeldBackBy> {
    let leader = sim.await_leader();
    sim.zab(leader).unwrap().version_held_back_by()
}

#[test]
fn the_version_rises_only_once_every_member_supports_it_observers_included() {
    let mut sim = on_the_older_release();
    roll(&mut sim, Version::V2, &[1, 2, 3]);
    assert_eq!(in_force(&sim), Version::V1);
    assert_eq!(held_back_by(&mut sim), [HeldBackBy::OlderRelease(4)]);

    roll(&mut sim, Version::V2, &[4]);
    assert_eq!(in_force(&sim), Version::V2);
    assert_eq!(held_back_by(&mut sim), []);
    sim.finish();
}

#[test]
fn a_member_that_is_down_holds_the_version_back_whatever_it_ran_last() {
    let mut sim = on_the_older_release();
    roll(&mut sim, Version::V2, &[4]);
    sim.inflict(Fault::Kill, [4]);
    roll(&mut sim, Version::V2, &[1, 2, 3]);
    assert_eq!(in_force(&sim), Version::V1);
    assert_eq!(held_back_by(&mut sim), [HeldBackBy::NotCaughtUp(4)]);

    roll(&mut sim, Version::V1, &[4, 1, 2, 3]);
    sim.finish();
    assert_eq!(in_force(&sim), Version::V1);
}

#[test]
fn a_new_ensemble_begins_at_the_version_that_all_its_founders_support() {
    let mut sim = Simulator::new(1, Plan::voters(3));
    sim.install_release(Version::V1, [1]);
    sim.finish();
    assert_eq!(in_force(&sim), Version::V1);

    let mut sim = Simulator::new(1, Plan::voters(3));
    sim.repair_all();
    sim.run_until("the founding", |sim| sim.membership().is_some());
    assert_eq!(in_force(&sim), Version::V2);
}

#[test]
fn a_member_that_is_downgraded_just_as_the_version_rises_is_left_out_and_blocks_nobody() {
    let mut sim = on_the_older_release();
    roll(&mut sim, Version::V2, &[1, 3, 4]);
    let leader = sim.await_leader();
    sim.install_release(Version::V2, [2]);
    let has_proposed = |sim: &Simulator| {
        sim.zab(leader).unwrap().membership().unwrap().ensemble_version == Version::V2
    };
    sim.run_until("the leader to propose the version", has_proposed);
    sim.install_release(Version::V1, [4]);

    sim.write_through(2, 1);
    sim.run_for(seconds(2));
    assert_eq!((in_force(&sim), sim.member_status(4).state), (Version::V2, ServerState::Looking));
    roll(&mut sim, Version::V2, &[4]);
    sim.finish();
}
