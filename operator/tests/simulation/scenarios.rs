//! Particular situations on the model cluster, with no other surprise.

use consort_operator::plan::{Advice, DAMAGE_WINDOW, JobState, Origin, Reason, Refusal, Uptime};

use crate::copies::{Copying, Place};
use crate::{MOST_CALM_PASSES, Run};

fn replace(pod: &str) -> Option<Advice> {
    Some(Advice::Replace { pod: pod.into() })
}

fn recover(pod: &str) -> Option<Advice> {
    Some(Advice::Recover { pod: pod.into(), observer_ahead: None })
}

impl Run {
    fn members_with_data_set_aside(&self) -> Vec<u8> {
        let claims = self.cluster.claims.iter();
        claims.filter(|(_, claim)| !claim.set_aside.is_empty()).map(|(&id, _)| id).collect()
    }

    /// Five voters, of which three have lost their volumes, and of which `behind` missed a write.
    fn without_quorum(behind: &[u8]) -> Self {
        let mut run = Self::settled(5);
        (1..=3).for_each(|id| run.lose_volume(id));
        for id in behind {
            run.cluster.claims.get_mut(id).unwrap().disk.zxid -= 1;
        }
        run
    }

    /// Leaves the record as the released operator wrote it.
    fn forget_home(&mut self) {
        self.cluster.record.as_mut().unwrap().home = None;
    }
}

#[test]
fn damaged_data_is_set_aside_on_its_volume() {
    let mut run = Run::settled(3);
    let claims = run.claim_uids();
    run.damage(2);
    run.damage(101);
    run.stays(Reason::Settled);
    assert_eq!((run.members_with_data_set_aside(), run.claim_uids()), (vec![2, 101], claims));
}

#[test]
fn a_volume_with_no_room_is_discarded_only_if_the_spec_allows_it() {
    let mut run = Run::settled(3);
    let claims = run.claim_uids();
    run.cluster.claims.get_mut(&2).unwrap().is_full = true;
    run.damage(2);
    assert_eq!(run.stays(Reason::RebuildHeld).advice, replace("zk-voter-2-0"));
    assert_eq!(run.cluster.set_aside_jobs[&2].1, JobState::Refused);
    assert_eq!(run.claim_uids(), claims);

    run.want.may_delete_claims = true;
    run.until(Reason::Settled);
    assert_ne!(run.claim_uids()[&2], claims[&2]);
}

#[test]
fn a_voter_that_is_damaged_soon_after_another_waits_for_a_person_however_long() {
    let mut run = Run::settled(3);
    run.damage(1);
    run.until(Reason::Rebuilding);
    run.until(Reason::Settled);
    run.damage(2);
    run.stays(Reason::RebuildHeld);
    run.cluster.now += 2 * DAMAGE_WINDOW;
    assert_eq!(run.stays(Reason::RebuildHeld).advice, replace("zk-voter-2-0"));
    assert!(run.cluster.claims[&2].disk.damaged);

    run.want.requests.replace = Some("zk-voter-2-0".into());
    run.until(Reason::Settled);
    run.damage(3);
    run.stays(Reason::Settled);
    assert_eq!(run.members_with_data_set_aside(), [1, 3]);
}

#[test]
fn of_two_voters_that_are_damaged_at_once_neither_is_rebuilt() {
    let mut run = Run::settled(5);
    run.damage(1);
    run.damage(2);
    (0..30).for_each(|_| run.cluster.tick(&mut run.rng));
    run.stays(Reason::RebuildHeld);
    assert_eq!(run.members_with_data_set_aside(), [0; 0]);
}

#[test]
fn a_survivor_that_is_behind_another_is_refused_unless_the_request_says_so() {
    let mut run = Run::without_quorum(&[4]);
    assert_eq!(run.stays(Reason::QuorumLost).advice, recover("zk-voter-5-0"));
    let claims = run.claim_uids();

    run.want.requests.recover = Some("zk-voter-4-0/2".into());
    let refusal = run.pass(None);
    assert_eq!(refusal.reason, Reason::RequestRefused);
    let Some(Refusal::SurvivorBehind { ahead, .. }) = refusal.refusal else {
        panic!("{refusal:?}")
    };
    assert_eq!(ahead, "zk-voter-5-0");

    run.want.requests.recover = Some("zk-voter-4-0/even-if-behind".into());
    run.until(Reason::Settled);
    assert_eq!((run.members_with_data_set_aside(), run.claim_uids()), (vec![5, 101], claims));
}

#[test]
fn the_advice_is_one_that_is_honoured_when_only_an_observer_is_ahead() {
    let mut run = Run::without_quorum(&[4, 5]);
    let advice = run.stays(Reason::QuorumLost).advice.unwrap();
    let observer_ahead = Some("zk-observer-0".into());
    assert_eq!(advice, Advice::Recover { pod: "zk-voter-4-0".into(), observer_ahead });
    run.want.requests.recover = advice.request();
    run.until(Reason::Settled);
}

#[test]
fn a_copy_becomes_an_ensemble_of_its_own_whatever_came_along() {
    for parts in 0..16 {
        let has = |bit: u8| parts >> bit & 1 == 1;
        let mut run = Run::settled(3);
        if has(3) {
            run.forget_home();
        }
        run.cluster.claims.get_mut(&1).unwrap().disk.zxid -= 1;
        let to = Place::OtherNamespace;
        run.copy(Copying { to, with_record: has(0), with_secrets: has(1), with_sets: has(2) });
        run.until(Reason::Settled);
        run.check_settled();
        assert_eq!(
            run.members_with_data_set_aside().len(),
            3,
            "all but the survivor keep the original's data"
        );
    }
}

#[test]
fn a_copy_in_another_cluster_becomes_an_ensemble_of_its_own() {
    let mut run = Run::settled(3);
    run.copy(Copying { to: Place::OtherCluster, ..Copying::WHOLE });
    run.until(Reason::Settled);
    run.check_settled();
}

#[test]
fn a_copy_of_a_minority_of_the_volumes_waits_for_a_request() {
    let mut run = Run::settled(3);
    run.copy(Copying::WHOLE);
    run.lose_volume(1);
    run.lose_volume(2);
    assert_eq!(run.stays(Reason::QuorumLost).advice, recover("zk-voter-3-0"));
    run.want.requests.recover = Some("zk-voter-3-0".into());
    run.until(Reason::Settled);
    run.check_settled();
}

#[test]
fn a_restore_in_place_keeps_its_identity_and_its_keys() {
    for has_home in [true, false] {
        let mut run = Run::settled(3);
        let before = (run.cluster.servers.ensemble.clone(), run.cluster.peer_trust.clone());
        if !has_home {
            run.forget_home();
        }
        run.copy(Copying { to: Place::Same, ..Copying::WHOLE });
        run.until(Reason::Settled);
        assert_eq!((run.cluster.servers.ensemble, run.cluster.peer_trust), before);
    }
}

#[test]
fn no_member_restarts_for_a_first_home_or_for_a_new_cluster_ca() {
    let mut run = Run::settled(3);
    let pods = run.pod_uids();
    // Its data came from another namespace under the released operator, and it has run since.
    run.want.names.namespace = "later".into();
    run.forget_home();
    run.stays(Reason::Settled);
    run.want.home.cluster = ["renewed".into()].into();
    run.stays(Reason::Settled);
    assert_eq!(run.cluster.record.as_ref().unwrap().home.as_ref(), Some(&run.want.home));
    assert_eq!(run.pod_uids(), pods);
}

#[test]
fn a_restore_in_place_keeps_its_identity_after_the_cluster_has_gained_a_root() {
    let mut run = Run::settled(3);
    let before = run.cluster.servers.ensemble.clone();
    run.copy(Copying { to: Place::Same, ..Copying::WHOLE });
    run.want.home.cluster.insert("added".into());
    run.until(Reason::Settled);
    assert_eq!(run.cluster.servers.ensemble, before);
}

#[test]
fn a_copy_whose_members_do_not_say_how_far_their_logs_reach_waits_for_a_request() {
    let mut run = Run::settled(3);
    run.copy(Copying::WHOLE);
    run.cluster.servers.hides_log_end = true;
    let advice = run.stays(Reason::QuorumLost).advice;
    assert_eq!(advice, recover("zk-voter-1-0"));
    run.want.requests.recover = advice.unwrap().request();
    run.until(Reason::Settled);
}

#[test]
fn a_copy_of_an_observers_volume_alone_waits_instead_of_starting_over() {
    let mut run = Run::settled(3);
    let copied = Origin::Copied { ensemble: None };
    run.cluster.record.as_mut().unwrap().origin = copied.clone();
    (1..=3).for_each(|id| run.lose_volume(id));
    run.stays(Reason::QuorumLost);
    assert_eq!(run.cluster.record.unwrap().origin, copied);
}

#[test]
fn a_job_that_fails_without_having_looked_for_room_costs_no_volume() {
    let mut run = Run::settled(3);
    let claims = run.claim_uids();
    run.want.may_delete_claims = true;
    run.damage(2);
    while run.cluster.set_aside_jobs.is_empty() {
        run.pass(None);
    }
    run.cluster.set_aside_jobs.get_mut(&2).unwrap().1 = JobState::Failed;
    run.stays(Reason::RebuildHeld);
    assert_eq!(run.claim_uids(), claims);
}

#[test]
fn a_roll_always_leaves_a_voter_whose_name_is_current_in_every_dns_cache() {
    for voters in [3, 5, 7] {
        let mut run = Run::settled(voters);
        let before = run.pod_uids();
        run.revise("good");
        for _ in 0..MOST_CALM_PASSES {
            run.pass(None);
            let pods = run.cluster.pods.range(..=voters);
            let established = pods.filter(|(_, pod)| pod.state.uptime == Uptime::Long).count();
            assert!(established >= usize::from(voters / 2), "{}", run.story.join("\n"));
        }
        assert!(run.pod_uids().iter().all(|uid| !before.contains(uid)), "the roll never ends");
    }
}
