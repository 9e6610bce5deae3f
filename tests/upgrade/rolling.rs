//! A running ensemble changes release one member at a time, under a writing client.

use consort_admin::EXIT_BAD_CONFIGURATION;
use consort_testkit::{Ensemble, Program, wait_until};

use crate::writer::Writer;
use crate::{await_equal_trees, await_version, cli_for, consort, figure, released, restart_as};

fn roll(ensemble: &mut Ensemble, writer: &Writer, program: &Program, ids: &[u8]) {
    for &id in ids {
        restart_as(&mut ensemble[id], program.clone());
        writer.await_writes();
    }
}

#[track_caller]
fn await_held_back_by(ensemble: &Ensemble, ids: &str) {
    let leader = &ensemble[ensemble.leader()];
    wait_until(&format!("the version to be held back by {ids}"), || {
        figure(leader, "ensemble_version_held_back_by").as_deref() == Some(ids)
    });
    assert_eq!(figure(leader, "ensemble_version").unwrap(), "1");
}

#[test]
fn a_roll_loses_nothing_and_the_version_rises_with_its_last_member() {
    let mut ensemble = released().voters(3).observers(1).start();
    let writer = Writer::start(&ensemble);
    roll(&mut ensemble, &writer, &consort(), &[1, 2, 3]);
    await_held_back_by(&ensemble, "4");
    // Until the version rises, a write must fare the same through every member.
    let cli = cli_for(ensemble[1].address());
    cli.script("create /limited\nsetquota -N 1 /limited\ncreate /limited/before");

    roll(&mut ensemble, &writer, &consort(), &[4]);
    await_version(&ensemble, "2");
    assert!(!cli.feed("create /limited/after", "").status.success());
    writer.finish(&ensemble);
    await_equal_trees(&ensemble);
}

#[test]
fn a_roll_can_be_reverted_halfway_even_after_the_new_release_has_led() {
    let mut ensemble = released().voters(3).observers(1).start();
    let writer = Writer::start(&ensemble);
    ensemble.members().iter().for_each(|m| m.configure("znode.container.checkIntervalMs=1"));
    roll(&mut ensemble, &writer, &consort(), &[1, 2]);
    ensemble[3].stop();
    assert_ne!(ensemble.leader(), 3);

    // The older release must follow what the new one reaps, and install the snapshots it writes.
    let cli = cli_for(ensemble[4].address());
    cli.script("create -c /box\ncreate /box/item\ndelete /box/item");
    wait_until("the container to go", || !cli.ok("ls /").contains("box"));
    (0..12).for_each(|_| writer.await_writes());
    ensemble[3].wipe();
    ensemble[3].start();
    ensemble.await_serving();
    assert!(ensemble[3].log().contains("installed the leader's snapshot"));
    await_held_back_by(&ensemble, "3,4");

    roll(&mut ensemble, &writer, &Program::released_consort(), &[2, 1]);
    writer.finish(&ensemble);
    await_equal_trees(&ensemble);
}

#[test]
fn a_held_version_lets_a_finished_roll_be_reverted() {
    const HOLD: &str = "consort.maxEnsembleVersion=1\n";
    let mut ensemble = released().voters(3).start();
    let writer = Writer::start(&ensemble);
    let unheld = std::fs::read_to_string(ensemble[1].zoo_cfg()).unwrap();
    ensemble[1].configure(HOLD);
    roll(&mut ensemble, &writer, &consort(), &[1, 2, 3]);
    await_held_back_by(&ensemble, "1");

    std::fs::write(ensemble[1].zoo_cfg(), unheld).unwrap();
    roll(&mut ensemble, &writer, &Program::released_consort(), &[1, 2, 3]);
    writer.finish(&ensemble);
    await_equal_trees(&ensemble);
}

#[test]
fn once_the_version_has_risen_the_older_release_is_refused_with_the_reason() {
    let mut ensemble = released().voters(3).start();
    (1..=3).for_each(|id| restart_as(&mut ensemble[id], consort()));
    await_version(&ensemble, "2");

    ensemble[3].stop();
    ensemble[3].install(Program::released_consort());
    ensemble[3].start();
    // Not the code for damage, for which the operator would discard the volume.
    assert_eq!(ensemble[3].await_exit().code(), Some(EXIT_BAD_CONFIGURATION));
    assert!(ensemble[3].log().contains("has format version 2, and this release reads up to 1"));

    ensemble[3].wipe();
    ensemble[3].start();
    wait_until("both sides to say why they do not link", || {
        ensemble[1].log().contains("member 3 supports only up to version 1. Upgrade that member")
            && ensemble[3].log().contains("its peer protocol is version 2, not 1")
    });
    restart_as(&mut ensemble[3], consort());
    await_equal_trees(&ensemble);
}
